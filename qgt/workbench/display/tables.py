"""A table in several formats. In each of them, whatever a cell holds stays text."""

import csv
import html
import io
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

import attrs

from qgt.workbench.statistics import Estimate, number

if TYPE_CHECKING:
    import pandas as pd

Cell = str | float | Estimate | None

_LATEX = {
    **{mark: rf"\{mark}" for mark in "#$%&_{}"},
    **{mark: f"{{{mark}}}" for mark in "[]*"},  # After a line's end, these would be options.
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
}


@attrs.frozen
class Table:
    """A titled table. A cell is text, a number, an estimate with its interval, or empty."""

    title: str
    header: list[str]
    rows: list[list[Cell]]

    def csv(self) -> str:
        """Return CSV with exact numbers, and three columns for an estimate.

        Text that a spreadsheet would run as a formula gets a leading apostrophe.
        """
        header, rows = self._exact()
        text = io.StringIO()
        lines: list[Sequence[Cell]] = [header, *rows]
        csv.writer(text).writerows(map(_inert, line) for line in lines)
        return text.getvalue()

    def frame(self) -> "pd.DataFrame":
        """Return a DataFrame with exact numbers, and three columns for an estimate."""
        import pandas as pd

        header, rows = self._exact()
        return pd.DataFrame(rows, columns=header)

    def plain(self) -> str:
        """Return the title and aligned columns, as plain text."""
        lines = self._lines()
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        sides = [str.rjust if right else str.ljust for right in self._numeric()]
        rows = (zip(sides, row, widths, strict=True) for row in lines)
        aligned = ("  ".join(side(cell, width) for side, cell, width in row) for row in rows)
        return "\n".join([self.title, *map(str.rstrip, aligned)])

    def markdown(self) -> str:
        """Return a pipe table."""
        header, *rows = ("| " + " | ".join(map(_markdown, row)) + " |" for row in self._lines())
        rule = "|" + "".join("--:|" if right else "---|" for right in self._numeric())
        return "\n".join([header, rule, *rows, ""])

    def latex(self) -> str:
        """Return a `tabular` that needs no package."""
        header, *rows = (" & ".join(map(_latex, row)) + r" \\" for row in self._lines())
        columns = "".join("r" if right else "l" for right in self._numeric())
        start = rf"\begin{{tabular}}{{{columns}}}"
        return "\n".join(
            [start, r"\hline", header, r"\hline", *rows, r"\hline", r"\end{tabular}", ""]
        )

    def html(self) -> str:
        """Return a `table` element."""
        styles = [' class="number"' if right else "" for right in self._numeric()]
        rows = [
            "".join(
                f"<{tag}{style}>{html.escape(cell)}</{tag}>"
                for cell, style in zip(row, styles, strict=True)
            )
            for tag, row in zip(["th"] + ["td"] * len(self.rows), self._lines(), strict=True)
        ]
        body = "\n".join(f"<tr>{row}</tr>" for row in rows)
        return f"<table><caption>{html.escape(self.title)}</caption>\n{body}\n</table>"

    def texts(self, *, intervals: bool = True) -> list[list[str]]:
        """Return the rows as they are shown."""
        return [[_text(cell, intervals) for cell in row] for row in self.rows]

    def _exact(self) -> tuple[list[str], list[list[Cell]]]:
        wide = [any(isinstance(cell, Estimate) for cell in column) for column in self._columns()]
        header = [
            name + suffix
            for name, triple in zip(self.header, wide, strict=True)
            for suffix in (("", " low", " high") if triple else ("",))
        ]
        rows = [
            [part for cell, triple in zip(row, wide, strict=True) for part in _parts(cell, triple)]
            for row in self.rows
        ]
        return header, rows

    def _lines(self) -> list[list[str]]:
        lines = [self.header, *self.texts()]
        return [[re.sub(r"[\s\x00-\x1f\x7f]+", " ", cell) for cell in row] for row in lines]

    def _columns(self) -> list[list[Cell]]:
        return [[row[place] for row in self.rows] for place in range(len(self.header))]

    def _numeric(self) -> list[bool]:
        return [not any(isinstance(cell, str) for cell in column) for column in self._columns()]


def _text(cell: Cell, interval: bool) -> str:
    if isinstance(cell, Estimate) and not interval:
        return number(cell.value)
    if cell is None:
        return ""
    return str(cell) if isinstance(cell, str | bool | Estimate) else number(cell)


def _parts(cell: Cell, triple: bool) -> list[Cell]:
    if isinstance(cell, Estimate):
        return [cell.value, cell.low, cell.high]
    return [cell, None, None] if triple else [cell]


def _inert(cell: Cell) -> Cell:
    return f"'{cell}" if isinstance(cell, str) and re.match(r"\s*[=+\-@]|[\t\r]", cell) else cell


def _latex(text: str) -> str:
    """Escape the active characters, and keep hyphens from joining into a dash."""
    return re.sub("-(?=-)", "-{}", text.translate(str.maketrans(_LATEX)))


def _markdown(text: str) -> str:
    """Escape what could start markup. A lone bracket or an underscore in a word cannot."""
    return re.sub(r"[\\`*|<>&~$]|(?<![^\W_])_|_(?![^\W_])|\](?=[(\[:])", r"\\\g<0>", text)
