"""Delimited text to cells. Python's `csv` parses; this finds the separator and stray quotes."""

import contextlib
import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence

import attrs

SEPARATORS = {"\t": "tabs", ";": "semicolons", ",": "commas", "|": "bars", " ": "spaces"}

_SAMPLE, _SPREAD = 200, 5000
_DECIMALS = re.compile(r"(?=.*\d\.\d)[-+.\deE ]+")
_LONGEST_CELL = 2**30


@attrs.frozen
class Record:
    """A row's first line, counted from 1, and its cells. `literal` if its quotes are plain text."""

    line: int
    cells: list[str]
    literal: bool = False


def find_separator(lines: Sequence[str]) -> tuple[str, float]:
    """Return the separator that cuts the most rows into one number of cells, and their share."""
    if all(map(_DECIMALS.fullmatch, filter(str.strip, lines[:_SAMPLE]))):
        candidates = " "
    else:
        candidates = "\t;,|"
    shares = {}
    for separator in candidates:
        widths = Counter(len(record.cells) for record in records(lines[:_SAMPLE], separator))
        alike = max((count for width, count in widths.items() if width > 1), default=0)
        shares[separator] = alike / max(1, widths.total())
    return max(shares.items(), key=lambda item: item[1])


def records(lines: Sequence[str], separator: str) -> list[Record]:
    r"""Return the rows that are not blank, with their cells stripped.

    Quotes follow RFC 4180. Where they do not, or would swallow whole rows, they are text.

    >>> [record.cells for record in records(['"Oh;1', 'no";0', '"a;', 'b";1', "c;0"], ";")]
    [['"Oh', '1'], ['no"', '0'], ['a;\nb', '1'], ['c', '0']]
    """
    csv.field_size_limit(_LONGEST_CELL)
    literal = [_stripped(line.split(None if separator == " " else separator)) for line in lines]
    spread = literal[:: 1 + len(literal) // _SPREAD]
    usual = Counter(pair for cells in spread for pair in enumerate(cells) if pair[1])

    def is_row(cells: list[str], width: int) -> bool:
        seen = (usual[column, cell] > 1 or cell.isdigit() for column, cell in enumerate(cells))
        return len(cells) == width > 1 and any(seen)

    found, at = [], 0
    while at < len(lines):
        record, span = Record(at + 1, literal[at]), 1
        if '"' in lines[at]:
            cells, span = _quoted(lines, at, separator)
            spanned = [row for row in literal[at : at + span] if any(row)]
            if not cells or (span > 1 and all(is_row(row, len(cells)) for row in spanned)):
                record, span = Record(at + 1, literal[at], literal=True), 1
            else:
                record = Record(at + 1, _stripped(cells))
        if any(record.cells):
            found.append(record)
        at += span
    return found


def _quoted(lines: Sequence[str], start: int, separator: str) -> tuple[list[str], int]:
    """Return the cells of the record at `start` and its number of lines; no cells if malformed."""

    def rest(tighten: bool) -> Iterator[str]:
        for at in range(start, len(lines)):
            yield (
                re.sub(f'" +(?=[{separator}]|$)', '"', lines[at]) if tighten else lines[at]
            ) + "\n"

    for tighten in (False, True):
        reader = csv.reader(rest(tighten), delimiter=separator, skipinitialspace=True, strict=True)
        with contextlib.suppress(csv.Error):
            return next(reader), reader.line_num
    return [], 1


def _stripped(cells: list[str]) -> list[str]:
    return [cell.strip() for cell in cells]
