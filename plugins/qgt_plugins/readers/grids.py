"""Find the table among the records of a file or a sheet, and let pandas read it."""

import csv
import functools
import io
import re
import warnings
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import attrs
import pandas as pd

from qgt.errors import DataError, listing
from qgt.reader import LABEL_NAMES, TEXT_NAMES, Request, Table, fold
from qgt_plugins.readers.records import CELL, Record, is_number

_HEAD = 20
_SAMPLED_ROWS, _SAMPLED_CELLS = 1000, 20_000
_NARROW = 32
_EXACT_BYTES = 20_000_000
_TOTAL = re.compile(r"((grand |sub)?totals?|sum(me)?|mean|average):?", re.I)
_FIGURE = re.compile(r"[-+(\u2212]?[$€£]?\d[\d.,\s']*[%€)-]?")
_NAME = re.compile(r"(?!(na|nan|n/a|null|none|inf|missing)$)[^\W\d]", re.I)
_UNIT = re.compile(r"[(\[].*[)\]]|\W*|[kmcµn]?[gmslLVWAJN]|°.|h|min|years?|\w+/\w+|[A-Z]{3}")
_END = "\x1e"


def grid_table(path: Path, rows: Sequence[Record], request: Request, form: str) -> Table:
    """Return the table in some records. Titles, totals and the like are left out and named."""
    start, has_header = find_start(rows, request)
    header = rows[start].cells if has_header else []
    above, rows = rows[:start], rows[start + has_header :]
    mark = max((name for name in header if not is_number(name)), key=len, default="")
    repeats = {row.line for row in rows if mark and mark in row.text and row.cells == header}
    rows = [row for row in rows if row.line not in repeats]
    widths = [row.width for row in rows]
    if header and _has_row_names(rows, len(header)):
        header = ["", *header]
    width = len(header) or max(counts := Counter(widths), key=counts.__getitem__, default=1)
    long = [
        row for row, n in zip(rows, widths, strict=True) if n > width and any(row.cells[width:])
    ]
    if long:
        _check_whole(path, long, rows, width)
    totals = [] if request.first_rules else [row for row in rows[-1:] if _is_total(row, rows)]
    rows = [
        row if n == width else attrs.evolve(row, text=CELL.join((row.cells + [""] * width)[:width]))
        for row, n in zip(rows[: len(rows) - len(totals)], widths, strict=False)
    ]
    lists = {
        "Left out above the table": [row.line for row in above],
        "Left out as repeats of the header": sorted(repeats),
        "Left out as a total": [row.line for row in totals],
        "Cells beyond the last column were left out": [row.line for row in long],
        "Quotes that enclose no cell were kept as text": [row.line for row in rows if row.literal],
    }
    notes = tuple(f"{what}: line {listing(found)}." for what, found in lists.items() if found)
    form = (
        f"{form if width > 1 else 'a table with one column'} and {'a' if header else 'no'} header"
    )
    return Table(_frame(rows, header, width, request), form, bool(header), notes)


def find_start(rows: Sequence[Record], request: Request) -> tuple[int, bool]:
    """Return the first row of the table, and whether it is a header."""
    if not rows:
        return 0, False
    config, key = request.config, functools.cache(fold)
    given = [config.text, config.label, *(request.layout.names if request.layout else ())]
    given = [name for one in given for name in (one if isinstance(one, tuple) else [one])]
    names = {key(name) for name in given if isinstance(name, str) and not is_number(name)} - {""}
    head = [row.cells for row in rows[:_HEAD]]
    sample = rows[: min(_SAMPLED_ROWS, _HEAD + _SAMPLED_CELLS // max(map(len, head)))]
    distinct = {tuple(map(key, row.cells)) for row in sample}
    usual = Counter(pair for cells in distinct for pair in enumerate(cells) if pair[1])
    repeats = [any(usual[pair] > 1 for pair in enumerate(map(key, cells))) for cells in head]
    known = [len({*map(key, cells)} & {*names, *TEXT_NAMES, *LABEL_NAMES}) for cells in head]
    number = is_number if request.first_rules else _is_figure
    is_data = [r or any(map(number, cells)) for r, cells in zip(repeats, head, strict=True)]
    wide = [at for at, cells in enumerate(head) if sum(map(bool, cells)) > 1] or [0]
    if config.header is not False:
        if not request.first_rules and _numbers_columns(head[wide[0]], head[wide[0] + 1 :]):
            return wide[0], True
        rank = [0 if repeat else count for count, repeat in zip(known, repeats, strict=True)]
        best = max(range(len(head)), key=lambda at: (rank[at], sum(map(bool, head[at]))))
        if rank[best] and not any(repeats[:best]):
            return best, True
    data = next((at for at in wide if is_data[at]), wide[0])
    above = [at for at in wide if at < data]
    if len(above) > 1 and _are_units(head[above[-1]], head[above[-2]], head[data]):
        above = above if request.first_rules else above[:-1]
    if config.header is not None:
        return (above[-1] if above and config.header else wide[0]), config.header
    if above and _are_names(head[above[-1]], head[data]):
        return above[-1], True
    if request.first_rules:
        return wide[0], False
    return _start_by_types(head, wide[0])


def _start_by_types(head: Sequence[Sequence[str]], first: int) -> tuple[int, bool]:
    """Find a header that holds numbers, or follows a title that does, by what stands below it."""
    last = [dict(enumerate(cells)) for cells in head[-3:]]
    numeric = [at for at in last[-1] if all(_is_figure(row.get(at, "")) for row in last)]
    for at in reversed(range(min(len(head) - 3, _HEAD // 2))):
        words = sum(bool(_NAME.match(cell)) for n, cell in enumerate(head[at]) if n in numeric)
        if words > len(numeric) / 2 and (at <= first or len(numeric) > 1):
            return at, True
    return first, False


def _is_figure(cell: str) -> bool:
    return is_number(cell) or bool(_FIGURE.fullmatch(cell))


def _are_units(cells: Sequence[str], above: Sequence[str], below: Sequence[str]) -> bool:
    """Tell a row such as `cm, kg, -` from the header above it."""
    units = [cell for cell, value in zip(cells, below, strict=False) if _is_figure(value)]
    named = len(above) == len(cells) and all(above[1:])
    return named and bool(units) and all(map(_UNIT.fullmatch, units))


def _numbers_columns(cells: Sequence[str], below: Sequence[Sequence[str]]) -> bool:
    """Tell whether a row is `0,1,2,...`, as pandas names the columns of an array."""
    numbers = [cell for cell in cells if is_number(cell)]
    counted = any(numbers == [str(n + at) for at in range(len(numbers))] for n in (0, 1))
    if not counted or len(numbers) < max(2, len(cells) - 2) or not below:
        return False
    under = [row[at] for row in below for at, c in enumerate(cells[: len(row)]) if c in numbers[:3]]
    others = [(at, cell) for at, cell in enumerate(cells) if cell and cell not in numbers]
    if any(row[at : at + 1] == [cell] for row in below for at, cell in others):
        return False
    return len(numbers) > 3 or not cells[0] or sum(not c.isdigit() for c in under) >= len(below) / 2


def _are_names(cells: Sequence[str], below: Sequence[str]) -> bool:
    """Tell a header from a row of a rare class: its cells are short, or stand above numbers."""
    over_number = any(a and _is_figure(b) for a, b in zip(cells, below, strict=False))
    return over_number or all(len(cell.split()) <= 3 for cell in cells)


def _has_row_names(rows: Sequence[Record], named: int) -> bool:
    """Tell whether each row starts with a name that the header has no cell for, as R writes it."""
    sample = [row.cells for row in rows[: 5 * _HEAD]]
    longer = [cells for cells in sample if len(cells) == named + 1]
    if not sample or len(longer) < len(sample) or not any(cells[-1] for cells in longer):
        return False
    return len({cells[0] for cells in longer if cells[0].count(" ") < 3}) == len(longer)


def _is_total(row: Record, rows: Sequence[Record]) -> bool:
    first = next(cell for cell in row.cells if cell)
    alike = any(first in other.cells for other in rows[-5 * _HEAD : -1] if first in other.text)
    return bool(_TOTAL.fullmatch(first)) and not alike and len(rows) > _HEAD / 2


def _check_whole(path: Path, long: Sequence[Record], rows: Sequence[Record], width: int) -> None:
    endings = Counter(row.text.rpartition(CELL)[2].strip() for row in rows if row.width == width)
    for row in long:
        # A row that ends as others do is whole, unless another such ending follows.
        if endings[row.cells[width - 1]] < 2 or endings[row.cells[-1]] > 1:
            raise DataError(
                f"Line {row.line} of {path} has {row.width} cells, and the table has {width} "
                "columns. Put quotes around a text that holds the separator, or add the column to "
                "the header."
            )


def _frame(
    rows: Sequence[Record], header: Sequence[str], width: int, request: Request
) -> pd.DataFrame:
    """Return the cells. In a wide table, those that cannot be labels are typed by pandas."""
    if not rows:
        return pd.DataFrame()
    label = request.config.label
    labels = {*LABEL_NAMES, fold(str(label))}
    written = {*range(width)} if width <= _NARROW else {0, width - 1}
    written |= {at for at, name in enumerate(header) if fold(name) in labels}
    written |= {label % width} if isinstance(label, int) else set()
    data = "".join([row.text + _END for row in rows]).encode(errors="replace")
    with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
        frame = pd.read_csv(
            io.BytesIO(data),
            sep=CELL,
            lineterminator=_END,
            quoting=csv.QUOTE_NONE,
            skip_blank_lines=False,
            header=None,
            dtype=dict.fromkeys(written, object),
            keep_default_na=False,
            na_values=[""],
            float_precision="round_trip"
            if len(data) < _EXACT_BYTES or request.first_rules
            else None,
        )
    frame.index = pd.Index([row.line for row in rows], name="line")
    frame.columns = pd.Index(header or range(width))
    return frame
