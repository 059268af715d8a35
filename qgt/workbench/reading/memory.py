"""Data in memory to rows: a DataFrame, `(X, y)`, a torch data set, or inputs alone."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import attrs
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from PIL import Image

from qgt.errors import DataError, listing
from qgt.reader import Layout, Request, Rows, Table
from qgt.workbench.reading.arrays import answer_columns, array_rows
from qgt.workbench.reading.cells import columns_of
from qgt.workbench.reading.images import image_rows
from qgt.workbench.reading.inputs import given_inputs
from qgt.workbench.reading.tables import assemble, table_rows


def read_memory(data: Any, request: Request) -> Rows:
    """Return the rows of a DataFrame, a pair `(X, y)`, a data set of items, or inputs alone.

    A DataFrame's columns get their roles as a file's do. Of a pair, every column of `X` is used.
    """
    if isinstance(data, Rows):
        return data
    if isinstance(data, pd.DataFrame):
        return table_rows(as_table(data), "the DataFrame", request)
    if isinstance(data, str) and not request.predicting:
        return Rows("running text", data, layout=Layout("running text"))
    if isinstance(data, tuple) and len(data) == 2 and not request.predicting:
        return _pair(*data, request)
    if isinstance(data, pd.Series) and request.target == "series":
        return table_rows(as_table(data.to_frame()), "the Series", request)
    if isinstance(data, str | Image.Image):
        return _pair([data], None, request)
    first = data[0] if isinstance(data, list | tuple) and data else None
    numbers = isinstance(first, tuple) and isinstance(first[0], int | float) and request.predicting
    if hasattr(data, "shape") or numbers or (request.target == "series" and first is not None):
        return _pair(data, None, request)
    return read_items(items_of(data), request, "the data set")


def items_of(source: Any) -> list[tuple[Any, ...]]:
    """Return the items of a torch data set or any sequence: all `(input, answer)` or `(input,)`."""
    indexed = hasattr(source, "__len__") and not hasattr(source, "__iter__")
    if not (indexed or hasattr(source, "__iter__")) or isinstance(source, dict):
        raise DataError(
            f"Cannot read a {type(source).__name__} as data. Give a path, a data set's name, a "
            "DataFrame, (X, y) or a torch Dataset."
        )
    items = [source[at] for at in range(len(source))] if indexed else list(source)
    items = [item if isinstance(item, tuple) else (item,) for item in items]
    if {len(item) for item in items} not in ({1}, {2}):
        raise DataError("A data set needs items that are all (input, label), or all inputs.")
    return items


def read_items(items: Sequence[tuple[Any, ...]], request: Request, name: str) -> Rows:
    """Return the rows of what `items_of` gave."""
    inputs, *labels = zip(*items, strict=True)
    if request.predicting:
        return _pair(list(inputs), None, request)
    wanted = labels and (request.target != "none" or request.config.lines)
    return _arrays(inputs, _stack(labels[0]) if wanted else None, request, f"Read {name}")


def as_table(frame: pd.DataFrame) -> Table:
    """Return a DataFrame as a table. Columns numbered from 0 count as having no names."""
    numbered = frame.columns.equals(pd.RangeIndex(frame.shape[1]))
    return Table(
        frame if frame.index.name == "line" else frame.reset_index(drop=True), header=not numbered
    )


def _pair(x: Any, y: Any, request: Request) -> Rows:
    layout, answers = request.layout, None if y is None else _array(y)
    if not isinstance(x, pd.DataFrame):
        listed = isinstance(x, list | tuple) and len(x) and isinstance(x[0], Image.Image | Path)
        inputs = x if listed else _array(x)
        if layout and layout.kind == "images" and len(inputs) and isinstance(inputs[0], str):
            inputs, listed = [Path(name) for name in inputs], True
        if listed or not _is_table(inputs, x, request):
            return _arrays(inputs, answers, request, "Read X", _names(y))
        x = pd.DataFrame(_split_cells(inputs, layout) if inputs.ndim == 1 else inputs)
    if answers is None:
        return table_rows(as_table(x), "X", request)
    table = as_table(x)
    columns = columns_of(table, request)
    targets = answer_columns(answers, len(x), request, _names(y))
    targets = [attrs.evolve(target, place=len(columns) + target.place) for target in targets]
    roles = given_inputs(columns, targets, request)
    return assemble(table, [*columns, *targets], roles, "X and y", request)


def _is_table(inputs: NDArray[Any], given: Any, request: Request) -> bool:
    """Tell rows of features from token ids, which are a tensor of whole numbers, and the rest."""
    if request.layout:
        return (
            bool(request.layout.inputs) and request.layout.kind != "texts" and inputs.ndim in (1, 2)
        )
    ids = inputs.dtype.kind in "iu" and (hasattr(given, "detach") or request.target == "none")
    return inputs.ndim == 2 and not ids and request.target != "series"


def _split_cells(rows: NDArray[Any], layout: Layout | None) -> Any:
    """Return rows that were typed as "1, 2, 3" as their cells. Other values make one column."""
    if layout is None or not len(rows) or not isinstance(rows[0], str):
        return rows
    cells = [
        re.split(r"\s*[,;\t]\s*" if re.search("[,;\t]", r) else r"\s+", r.strip()) for r in rows
    ]
    if any(len(row) != len(layout.inputs) for row in cells):
        what = "values" if layout.categories else "numbers"
        raise DataError(
            f"Each input must be {len(layout.inputs)} {what} with commas between, or use --data."
        )
    return cells


def _arrays(
    inputs: Any,
    answers: NDArray[Any] | None,
    request: Request,
    said: str,
    names: Sequence[str] = (),
) -> Rows:
    pictures = len(inputs) and isinstance(inputs[0], Image.Image | Path)
    inputs = image_rows(inputs, request) if pictures else _array(inputs)
    return array_rows(inputs, answers, request, said, names)


def _names(y: Any) -> list[str]:
    if isinstance(y, pd.DataFrame):
        return [str(name) for name in y.columns]
    return [str(y.name)] if isinstance(y, pd.Series) and y.name is not None else []


def _array(values: Any) -> NDArray[Any]:
    if isinstance(values, list | tuple) and values:
        return _stack(values)
    if hasattr(values, "toarray"):  # a sparse matrix
        values = values.toarray()
    return np.asarray(values.detach().cpu() if hasattr(values, "detach") else values)


def _stack(values: Sequence[Any]) -> NDArray[Any]:
    if isinstance(values[0], str) or any(value is None for value in values):
        return np.array(values, object)
    arrays = [np.asarray(v.detach().cpu() if hasattr(v, "detach") else v) for v in values]
    if len(shapes := {array.shape for array in arrays}) > 1:
        raise DataError(f"Items have the shapes {listing(sorted(shapes), 3)}. Give them one shape.")
    return np.stack(arrays)
