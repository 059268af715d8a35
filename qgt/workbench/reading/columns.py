"""Which columns of a table are the inputs and the label."""

import math
import re
import statistics
from collections.abc import Sequence
from pathlib import Path

import attrs
import numpy as np

from qgt.config import DataConfig
from qgt.errors import DataError, suggest
from qgt.workbench.reading.delimited import Record
from qgt.workbench.reading.rows import Rows, fold, listing, text_rows

TEXT_NAMES = ("text", "sentence", "review", "content", "message", "tweet", "comment", "body")
LABEL_NAMES = ("label", "labels", "class", "target", "sentiment", "category")

_ID_NAMES = ("id", "index", "idx", "row", "", "unnamed: 0")
_GROUPED = re.compile(r"-?\d+([,.\s]\d{3})*([,.]\d+)?")
_NEGATIVE = re.compile(r"\(([\d.,]+)\)|([\d.,]+)-")
_SAMPLE = 5000


def is_number(cell: str) -> bool:
    """Tell whether a cell is a finite number."""
    try:
        return math.isfinite(float(cell))
    except ValueError:
        return False


def _signed(cell: str) -> str:
    """Give a negative number a plain minus in front. Spreadsheets have other ways to mark one.

    >>> _signed("(1.5)"), _signed("1.5-"), _signed("\N{MINUS SIGN}1.5")
    ('-1.5', '-1.5', '-1.5')
    """
    negative = _NEGATIVE.fullmatch(cell)
    return "-" + "".join(negative.groups("")) if negative else cell.replace("\u2212", "-")


@attrs.frozen
class Table:
    """Rows of equal width. `header` is empty if the columns have no names."""

    path: Path
    form: str
    header: Sequence[str]
    rows: Sequence[Record]
    notes: tuple[str, ...] = ()
    decimal_comma: bool = False

    def looks_labelled(self) -> bool:
        """Tell a table of varied rows and a few labels from prose that happens to hold commas."""
        if not self.rows:
            return False
        kinds = [len({*self._sample(column)}) for column in self._columns()]
        named = set(map(fold, self.header)) & {*LABEL_NAMES}
        return bool(named or (self._label_like() and max(kinds) > len(self._sample(0)) // 10 + 2))

    def looks_numeric(self) -> bool:
        """Tell whether every column holds numbers."""
        return bool(self.rows) and all(map(self._numeric, self._columns()))

    def as_rows(self, config: DataConfig, *, labelled: bool | None) -> Rows:
        """Return the inputs, and the labels if `labelled`. With None, labels are set aside."""
        if not self.rows:
            raise DataError(f"{self.path} has no rows of data. Check that it was saved whole.")
        only_text = len(self.header) == 1 and fold(self.header[0]) in TEXT_NAMES
        if labelled and only_text and (config.task, config.label) == (None, None):
            labelled = False
        label = None if labelled is False else self._label(config, required=bool(labelled))
        inputs, numeric = self._inputs(config, label)
        used = [*inputs, label] if labelled and label is not None else inputs

        def is_whole(row: Record) -> bool:
            numbers = (is_number(self._digits(row.cells[c])) for c in inputs if numeric)
            return all(row.cells[column] for column in used) and all(numbers)

        rows = [row for row in self.rows if is_whole(row)]
        role = "features" if numeric else "text"
        said = f"Read {self.path.name} as {self.form}: {len(rows):,} rows; "
        said += f"{role} from {self._titles(inputs)}"
        said += f"; labels from {self._titles([label])}" if labelled and label is not None else ""
        unused = [column for column in self._columns() if column not in used]
        notes = [said + (f"; not used: {self._titles(unused)}." if unused else "."), *self.notes]
        if len(rows) < len(self.rows):
            skipped = [row.line for row in self.rows if not is_whole(row)]
            notes.append(
                f"Rows skipped for a missing value: {len(skipped):,} (line {listing(skipped)})."
            )
        if not rows:
            raise DataError(f"{' '.join(notes)} Set data.text and data.label to other columns.")
        labels = [row.cells[label] for row in rows] if labelled and label is not None else None
        lines = [row.line for row in rows]
        if not numeric:
            texts = [row.cells[inputs[0]] for row in rows]
            return text_rows(texts, labels, notes=tuple(notes), lines=lines)
        values = np.array([[float(self._digits(row.cells[c])) for c in inputs] for row in rows])
        columns = tuple(fold(self.header[column]) for column in inputs if self.header)
        return Rows("features", values, labels, tuple(notes), lines=lines, columns=columns)

    def _label(self, config: DataConfig, *, required: bool) -> int | None:
        if config.label is not None and (required or self._has(config.label)):
            return self._find(config.label, "label")
        text = None if config.text is None else self._find(config.text, "text")
        named = [c for name in LABEL_NAMES for c in self._named(name) if c != text]
        if named or not required:
            return named[0] if named else None
        columns = [column for column in self._columns() if column != text]
        found = [column for column in self._label_like() if column != text]
        if not found and len(self._columns()) == 2 and len(self.rows) < 20:
            found = [min(reversed(columns), key=self._length)]
        if len(found) > 1 and found[-1] == columns[-1] and all(map(self._numeric, columns[:-1])):
            return found[-1]
        if len(found) != 1:
            cause = f"could be {self._titles(found)}" if found else "cannot be found"
            raise DataError(
                f"The labels of {self.path} {cause}. Set data.label to "
                "a column's name or its index from 0, or data.task=language to learn the text."
            )
        return found[0]

    def _inputs(self, config: DataConfig, label: int | None) -> tuple[list[int], bool]:
        """Return one column of text, or else the columns of numbers."""
        if config.text is not None:
            if (text := self._find(config.text, "text")) == label:
                raise DataError("data.text and data.label name one column. Change one of them.")
            return [text], False
        if named := [c for name in TEXT_NAMES for c in self._named(name) if c != label]:
            return named[:1], False
        ids = {column for name in _ID_NAMES for column in self._named(name)}
        others = [column for column in self._columns() if column != label and column not in ids]
        numbers = [column for column in others if self._numeric(column)]
        for column in set(others) - set(numbers):
            cells = self._sample(column)
            if numbers and all(_GROUPED.fullmatch(_signed(cell)) for cell in cells if cell):
                raise DataError(
                    f"The numbers in {self._titles([column])} of {self.path}, such as "
                    f"{max(cells, key=len)!r}, can be read in two ways. Save them with a decimal "
                    "point and no thousands separator."
                )
        text = max((c for c in others if c not in numbers), key=self._length, default=-1)
        if text >= 0 and (len(numbers) < 2 or self._length(text) > 20):
            return [text], False
        if not numbers:
            raise DataError(f"{self.path} has no column of text or numbers. Set data.text to one.")
        return numbers, True

    def _label_like(self) -> list[int]:
        samples = {column: [c for c in self._sample(column) if c] for column in self._columns()}
        return [
            column
            for column, cells in samples.items()
            if 2 <= len(set(map(fold, cells))) <= min(len(cells) / 2, 2 * len(cells) ** 0.5)
            and len(cells) > len(self._sample(column)) / 2
            and self._length(column) <= 40
        ]

    def _find(self, column: str | int, key: str) -> int:
        width = len(self.rows[0].cells)
        if isinstance(column, int) and -width <= column < width:
            return column % width
        if isinstance(column, str) and len(found := self._named(fold(column))) == 1:
            return found[0]
        hint = suggest(str(column), self.header, "Columns") if self.header else "It has no header."
        raise DataError(
            f"data.{key} is {column!r}, and {self.path} has no single such column. {hint} "
            f"An index from 0 to {width - 1} works too."
        )

    def _has(self, column: str | int) -> bool:
        return isinstance(column, str) and bool(self._named(fold(column)))

    def _named(self, name: str) -> list[int]:
        return [column for column, title in enumerate(self.header) if fold(title) == name]

    def _columns(self) -> list[int]:
        every = range(len(self.rows[0].cells))
        return [column for column in every if any(row.cells[column] for row in self.rows)]

    def _sample(self, column: int) -> list[str]:
        return [row.cells[column] for row in self.rows[:: 1 + len(self.rows) // _SAMPLE]]

    def _length(self, column: int) -> float:
        return statistics.fmean(map(len, self._sample(column)))

    def _numeric(self, column: int) -> bool:
        cells = [cell for cell in self._sample(column) if cell]
        return sum(is_number(self._digits(cell)) for cell in cells) > 0.8 * len(cells)

    def _digits(self, cell: str) -> str:
        return _signed(cell).replace(",", ".") if self.decimal_comma else _signed(cell)

    def _titles(self, columns: Sequence[int]) -> str:
        titles = [repr(self.header[c]) if self.header and self.header[c] else c for c in columns]
        return f"column{'s' * (len(columns) > 1)} {listing(titles)}"
