"""NumPy files and torch data sets as rows. Nothing is unpickled."""

import re
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from qgt.config import DataConfig
from qgt.dataset import Dataset, Splits
from qgt.errors import DataError
from qgt.workbench.reading.encoding import fitting_context
from qgt.workbench.reading.images import shrink
from qgt.workbench.reading.rows import Rows, listing, text_rows
from qgt.workbench.reading.splitting import make_splits

_INPUTS = ("x", "inputs", "features", "tokens", "ids", "input_ids", "images", "data", "arr_0")
_LABELS = ("y", "labels", "label", "targets", "target", "arr_1")
_PARTS = {"train": "train", "val": "valid", "valid": "valid", "dev": "valid", "test": "test"}
_KEY = re.compile(rf"(?:({'|'.join(_PARTS)})_)?(.*?)(?:_({'|'.join(_PARTS)}))?", re.S)


def parts_of(path: Path) -> list[str]:
    """Return the splits that an .npz file names in its keys, as `x_test` does."""
    return sorted({part for part, _ in map(_parse, _load(path)) if part})


def read_arrays(path: Path, config: DataConfig, part: str, *, labels: bool) -> Rows:
    """Read the inputs of an .npy file, or the inputs and labels of an .npz file."""
    arrays = _load(path)
    keys = {name: key for key in arrays for of, name in [_parse(key)] if of in (part, None)}

    def pick(given: str | int | None, usual: Sequence[str]) -> str | None:
        names = [_parse(given)[1]] if isinstance(given, str) else usual
        return next((keys[name] for name in names if name in keys), None)

    x = next(iter(arrays)) if len(arrays) == 1 else pick(config.text, _INPUTS)
    y = pick(config.label, _LABELS) if labels and config.task != "language" else None
    column = config.label if labels and isinstance(config.label, int) else None
    wanted = labels and (config.task == "classify" or config.label is not None)
    if x is None or (y is None and column is None and wanted):
        raise DataError(
            f"Cannot tell the {part} inputs and labels among the arrays of {path}: "
            f"{listing(arrays)}. Save them with numpy.savez(file, x=inputs, y=labels), or name "
            "them with data.text and data.label."
        )
    inputs, answers = arrays[x], arrays.get(y or "")
    said = f"Read {path.name}: inputs from {x!r}" + (f", labels from {y!r}" if y else "")
    if column is not None:
        if inputs.ndim != 2 or not -inputs.shape[1] <= column < inputs.shape[1]:
            raise DataError(f"{path} has shape {inputs.shape}, and no column {column}.")
        inputs, answers = np.delete(inputs, column, 1), inputs[:, column]
        said += f", labels from its column {column}"
    return _rows(inputs, answers, said)


def dataset_from_torch(train: Any, valid: Any = None, test: Any = None) -> type[Dataset]:
    """Return a data set to register, made of torch data sets or any other sequences.

    An item is `(input, label)`, or token ids alone. An input is a text, an image, token ids,
    or floats of shape (features,) or (tokens, features). Splits not given are cut from `train`.
    """
    given = {"train": train, "valid": valid, "test": test}
    parts = {part: _items(items, part) for part, items in given.items() if items is not None}

    @attrs.frozen
    class FromTorch(Dataset):
        def default_context(self) -> int:
            return fitting_context(parts["train"], DataConfig(tokenizer="word"))

        def load(self, config: DataConfig, context: int, seed: int) -> Splits:
            return make_splits(parts, config, context, seed)

    return FromTorch


def _items(source: Any, part: str) -> Rows:
    indexed = hasattr(source, "__len__") and not hasattr(source, "__iter__")
    items = [source[at] for at in range(len(source))] if indexed else list(source)
    items = [item if isinstance(item, tuple) else (item,) for item in items]
    if {len(item) for item in items} not in ({1}, {2}):
        raise DataError(f"The {part} set needs items that are all (input, label), or all inputs.")
    inputs, *labels = zip(*items, strict=True)
    said, answers = f"Read the {part} set", _stack(labels[0]) if labels else None
    if isinstance(inputs[0], Image.Image):
        return _rows(np.stack(list(map(shrink, inputs))), answers, said)
    return _rows(_stack(inputs), answers, said)


def _stack(values: Sequence[Any]) -> NDArray[Any]:
    if isinstance(values[0], str):
        return np.array(values, object)
    arrays = [np.asarray(v.detach().cpu() if hasattr(v, "detach") else v) for v in values]
    if len(shapes := {array.shape for array in arrays}) > 1:
        raise DataError(f"Items have the shapes {listing(sorted(shapes), 3)}. Give them one shape.")
    return np.stack(arrays)


def _rows(inputs: NDArray[Any], labels: NDArray[Any] | None, said: str) -> Rows:
    names = None
    if labels is not None:
        if labels.shape not in (inputs.shape[:1], (*inputs.shape[:1], 1)):
            raise DataError(
                f"{said}. The labels have shape {labels.shape} and the inputs {inputs.shape}. "
                "Give one label for each row."
            )
        if labels.dtype.kind == "f" and not np.isfinite(labels).all():
            raise DataError(f"{said}. Some labels are NaN or infinite. Remove those rows.")
        names = list(map(str, labels.ravel().tolist()))
    kind, shape, rows = inputs.dtype.kind, inputs.shape, None
    if kind in "OU" and inputs.ndim == 1 and all(isinstance(text, str) for text in inputs):
        rows = text_rows(inputs.tolist(), names)
    elif (pixels := _pixels(inputs)) is not None:
        rows = Rows("images", np.stack([shrink(Image.fromarray(x)) for x in pixels]), names)
    elif kind in "iu" and inputs.ndim in (1, 2) and inputs.size and inputs.min() >= 0:
        rows = Rows("token ids", inputs.astype(np.int64), names)
        rows = attrs.evolve(rows, inputs=rows.inputs.reshape(len(rows), -1)) if names else rows
    elif kind == "f" and inputs.ndim in (2, 3) and np.isfinite(inputs).all():
        rows = Rows("features", inputs, names)
    if rows is None or not inputs.size:
        raise DataError(
            f"{said}. Cannot use {inputs.dtype} values of shape {shape}. Give token ids from 0, "
            "(ids,) or (rows, tokens); finite floats, (rows, features) or (rows, tokens, "
            "features); or images, uint8 or from 0 to 1, with 1 or 3 channels first or last."
        )
    return attrs.evolve(rows, notes=(f"{said}; {inputs.dtype} {shape} taken as {rows.kind}.",))


def _pixels(inputs: NDArray[Any]) -> NDArray[np.uint8] | None:
    """Return an array of images as bytes with any channels last, or None if it holds no images."""
    if inputs.ndim == 4 and inputs.size:
        if inputs.shape[3] not in (1, 3):
            inputs = np.moveaxis(inputs, 1, 3)
        if inputs.dtype.kind == "f" and 0 <= inputs.min() <= inputs.max() <= 1:
            inputs = (255 * inputs).round().astype(np.uint8)
        inputs = inputs[..., 0] if inputs.shape[3] == 1 else inputs
    is_image = inputs.ndim > 2 and inputs.shape[3:] in ((), (3,)) and inputs.size
    return inputs if is_image and inputs.dtype == np.uint8 else None


def _parse(key: str) -> tuple[str | None, str]:
    match = _KEY.fullmatch(key.lower())
    assert match is not None
    return _PARTS.get(match[1] or match[3]), match[2]


def _load(path: Path) -> dict[str, NDArray[Any]]:
    try:
        with path.open("rb") as file:
            loaded = np.load(file, allow_pickle=False)
            return {path.stem: loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    except (OSError, ValueError, EOFError, zipfile.BadZipFile):
        raise DataError(
            f"{path} is missing or damaged, or holds pickled objects, which qgt never loads. "
            "Save plain arrays with numpy.save or numpy.savez."
        ) from None
