"""Spreadsheets."""

from pathlib import Path
from unicodedata import normalize

import attrs
import pandas as pd

from qgt.errors import DataError, listing
from qgt.reader import Reader, Request, Table
from qgt_plugins.readers.grids import grid_table
from qgt_plugins.readers.records import CELL, Record

_PACKAGES = {".xlsx": "openpyxl", ".xlsm": "openpyxl", ".xls": "xlrd", ".ods": "odfpy"}


class ExcelReader(Reader):
    """The first sheet that holds a table: one with at least half the cells of the fullest."""

    suffixes = tuple(_PACKAGES)

    def read(self, path: Path, request: Request) -> Table:
        """Read the table. A formula counts as the value that was saved with it."""
        try:
            sheets = pd.read_excel(path, None, header=None, dtype=object, keep_default_na=False)
        except ImportError:
            package = _PACKAGES.get(path.suffix.lower(), "openpyxl")
            raise DataError(f"Reading {path} needs {package}. Run: pip install {package}") from None
        except Exception as error:  # Each of pandas' engines has errors of its own.
            raise DataError(
                f"Cannot read {path} as a spreadsheet: {error} Open it and save it as CSV."
            ) from None
        sizes = {name: int((sheet != "").to_numpy().sum()) for name, sheet in sheets.items()}
        name = next(name for name in sizes if sizes[name] >= max(sizes.values()) / 2)
        sheet = sheets[name].loc[:, (sheets[name] != "").any().cummax()]
        texts = (CELL.join("" if pd.isna(c) else str(c) for c in row) for row in sheet.to_numpy())
        rows = [
            Record(line, normalize("NFC", text))
            for line, text in enumerate(texts, 1)
            if text.strip()
        ]
        table = grid_table(path, rows, request, f"a table on the sheet {name!r}")
        others = [repr(other) for other in sizes if sizes[other] and other != name]
        notes = (f"Sheets that were not read: {listing(others)}.",) if others else ()
        return attrs.evolve(table, notes=(*table.notes, *notes))
