"""Delimited text, JSON Lines and fastText lines, each to a table of cells."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from qgt.config import DataConfig
from qgt.errors import DataError
from qgt.workbench.reading.columns import LABEL_NAMES, TEXT_NAMES, Table, is_number
from qgt.workbench.reading.delimited import SEPARATORS, Record, records
from qgt.workbench.reading.rows import fold, listing

FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__(\S*[^\s,])(?: ?,(?!\S))?")

_HEAD = 20


def fasttext_table(path: Path, lines: Sequence[str]) -> Table:
    """Read lines that each hold one `__label__NAME`."""
    rows = []
    for number, line in enumerate(lines, 1):
        labels = FASTTEXT_LABEL.findall(line)
        if len(set(labels)) > 1:
            raise DataError(
                f"Line {number} of {path} has {len(labels)} labels, and a row takes one. "
                "Keep one label on each line."
            )
        if line.strip():
            rows.append(Record(number, [FASTTEXT_LABEL.sub("", line).strip(), "".join(labels[:1])]))
    return Table(path, "fastText lines", ["text", "label"], rows)


def json_table(path: Path, lines: Sequence[str]) -> Table:
    """Read one JSON object a line, or one array of objects. Their keys are the columns."""
    if "".join(lines[:_HEAD]).lstrip().startswith("["):
        form, objects = "a JSON array", dict(enumerate(_json(path, 1, "\n".join(lines)), 1))
    else:
        filled = ((number, line) for number, line in enumerate(lines, 1) if line.strip())
        form, objects = "JSON Lines", {number: _json(path, number, line) for number, line in filled}
    for number, value in objects.items():
        if not isinstance(value, dict):
            raise DataError(
                f"Row {number} of {path} is not a JSON object. "
                'Write each row like {"text": "...", "label": "..."}.'
            )
    folded = {n: {fold(key): value for key, value in row.items()} for n, row in objects.items()}
    header = list(dict.fromkeys(key for row in folded.values() for key in row))
    rows = [Record(n, [_cell(row.get(key)) for key in header]) for n, row in folded.items()]
    return Table(path, form, header, rows)


def delimited_table(
    path: Path, lines: Sequence[str], separator: str, config: DataConfig, *, trial: bool = False
) -> Table:
    """Read delimited text. Rows above the header, and repeats of it, are left out and named.

    A `trial` only shows what the table would look like, and cuts rows that are too long.
    """
    rows = records(lines, separator)
    start, has_header = _find_start(rows, config)
    header = rows[start].cells if has_header else []
    above, rows = rows[:start], rows[start + has_header :]
    repeats = {row.line for row in rows if row.cells == header}
    rows = [row for row in rows if row.line not in repeats]
    widths = Counter(len(row.cells) for row in rows)
    width = len(header) or max(widths, key=widths.__getitem__, default=0)
    long = [row for row in rows if any(row.cells[width:])]
    endings = Counter(row.cells[-1] for row in rows if len(row.cells) == width)
    for row in [] if trial else long:
        # A row that ends as others do is whole, unless another such ending follows.
        if endings[row.cells[width - 1]] < 2 or endings[row.cells[-1]] > 1:
            raise DataError(
                f"Line {row.line} of {path} has {len(row.cells)} cells, and the table has {width} "
                f"columns. Put quotes around a text that holds {SEPARATORS[separator]}, or add "
                "the column to the header."
            )
    for row in rows:
        row.cells[:] = (row.cells + [""] * width)[:width]
    lists = {
        "Left out above the table": [row.line for row in above],
        "Left out as repeats of the header": sorted(repeats),
        "Cells beyond the last column were left out": [row.line for row in long],
        "Quotes that enclose no cell were kept as text": [row.line for row in rows if row.literal],
    }
    notes = tuple(f"{what}: line {listing(found)}." for what, found in lists.items() if found)
    cut = SEPARATORS[separator] if width > 1 else "one column"
    form = f"a table with {cut} and {'a' if header else 'no'} header"
    return Table(path, form, header, rows, notes, decimal_comma=separator == ";")


def _find_start(rows: Sequence[Record], config: DataConfig) -> tuple[int, bool]:
    """Return the first row of the table, and whether it is a header."""
    if not rows:
        return 0, False
    named = {fold(name) for name in (config.text, config.label) if isinstance(name, str)}
    head = [row.cells for row in rows[:_HEAD]]
    distinct = {tuple(map(fold, row.cells)) for row in rows[: 50 * _HEAD]}
    usual = Counter(pair for cells in distinct for pair in enumerate(cells) if pair[1])
    repeats = [any(usual[pair] > 1 for pair in enumerate(map(fold, cells))) for cells in head]
    known = [len({*map(fold, cells)} & {*named, *TEXT_NAMES, *LABEL_NAMES}) for cells in head]
    is_data = [r or any(map(is_number, cells)) for r, cells in zip(repeats, head, strict=True)]
    if config.header is not False:
        rank = [0 if repeat else count for count, repeat in zip(known, repeats, strict=True)]
        best = max(range(len(head)), key=lambda at: (rank[at], sum(map(bool, head[at]))))
        if rank[best] and not any(repeats[:best]):
            return best, True
    wide = [at for at, cells in enumerate(head) if sum(map(bool, cells)) > 1] or [0]
    data = next((at for at in wide if is_data[at]), wide[0])
    above = [at for at in wide if at < data]
    if config.header is not None:
        return (above[-1] if above and config.header else wide[0]), config.header
    if above and _are_names(head[above[-1]], head[data]):
        return above[-1], True
    return wide[0], False


def _are_names(cells: Sequence[str], below: Sequence[str]) -> bool:
    """Tell a header from a row of a rare class: its cells are short, or stand above numbers."""
    over_number = any(a and is_number(b) for a, b in zip(cells, below, strict=False))
    return over_number or all(len(cell.split()) <= 3 for cell in cells)


def _json(path: Path, number: int, text: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise DataError(
            f"Line {number + error.lineno - 1} of {path} is not JSON: {error.msg} at column "
            f"{error.colno}. Write one object on each line, with no comments or trailing commas."
        ) from None
    except (RecursionError, ValueError):
        raise DataError(f"Line {number} of {path} is too deep or long. Give flat rows.") from None


def _cell(value: Any) -> str:
    if value is None:
        return ""
    text = value.strip() if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text.encode(errors="replace").decode()  # JSON can spell half a surrogate pair
