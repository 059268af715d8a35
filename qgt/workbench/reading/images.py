"""Images to tokens: 32x32 pixels, 16 patches of 8x8, and the nearest of 64 k-means codes."""

import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image, ImageOps
from scipy.cluster.vq import kmeans2, vq
from torch import Tensor

from qgt.errors import DataError
from qgt.workbench.reading.rows import Rows, listing, read_text

PATCHES = 16

Pixels = NDArray[np.uint8]

_SIDE, _PATCH = 32, 8
_CODES = 64
_FITTED_PATCHES = 50_000
_RECORD = 1 + 3 * _SIDE**2
_SUFFIXES = (".bmp", ".gif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp")


def is_image(path: Path) -> bool:
    """Tell whether a path has the suffix of an image."""
    return path.suffix.lower() in _SUFFIXES


def shrink(image: Image.Image) -> Pixels:
    """Return an image as RGB bytes, (32, 32, 3)."""
    if image.mode.startswith("I;16"):  # Pillow would clip these to 255
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    return np.asarray(image.convert("RGB").resize((_SIDE, _SIDE)))


def read_images(paths: Sequence[Path]) -> Rows:
    """Read image files of any size, upright."""
    pixels = []
    for path in paths:
        try:
            with Image.open(path) as image:
                pixels.append(shrink(ImageOps.exif_transpose(image)))
        except (OSError, ValueError, Image.DecompressionBombError) as error:
            raise DataError(f"Cannot read the image {path}: {error}. Mend or remove it.") from None
    return Rows("images", np.stack(pixels), names=list(map(str, paths)))


def read_folder(folder: Path, *, labels: bool) -> Rows:
    """Read the images under a folder. Each one's label is the top subfolder that holds it."""
    files = [path.relative_to(folder) for path in sorted(folder.glob("*"))]
    files += [p.relative_to(folder) for top in files for p in sorted((folder / top).rglob("*"))]
    files = [f for f in files if (folder / f).is_file() and "/." not in f"/{f.as_posix()}"]
    kept = {file: file.parts[0] for file in files if is_image(file) and len(file.parts) > labels}
    if not kept:
        raise DataError(
            f"{folder} holds neither a folder of images for each class nor files named as splits, "
            "such as train.csv. Give one of its files."
        )
    notes = [f"Read {len(kept):,} images from {folder.name}."]
    if skipped := [file for file in files if file not in kept]:
        notes.append(f"Files skipped: {len(skipped):,} ({listing(skipped, 5)}).")
    rows = read_images([folder / file for file in kept])
    return Rows("images", rows.inputs, [*kept.values()] if labels else None, (*notes,), rows.names)


def cifar_batches(folder: Path, part: str) -> list[Path]:
    """Return the files of a split in a folder of CIFAR-10's binary version."""
    return sorted(folder.glob("test_batch.bin" if part == "test" else "data_batch_*.bin"))


def read_cifar(paths: Sequence[Path]) -> Rows:
    """Read CIFAR-10's binary batches, with class names from the `batches.meta.txt` beside them."""
    meta = paths[0].with_name("batches.meta.txt")
    classes = read_text(meta, "utf-8").split() if meta.exists() else list("0123456789")
    batches = []
    for path in paths:
        data = np.fromfile(path, np.uint8)
        if not len(data) or len(data) % _RECORD or data[::_RECORD].max() >= len(classes):
            raise DataError(
                f"{path} is not a CIFAR-10 batch: records of {_RECORD:,} bytes, each starting "
                f"with a label below {len(classes)}. Use the binary version, unpacked and whole."
            )
        batches.append(data.reshape(-1, _RECORD))
    records = np.concatenate(batches)
    pixels = records[:, 1:].reshape(-1, 3, _SIDE, _SIDE).transpose(0, 2, 3, 1)
    note = f"Read {len(records):,} CIFAR-10 images from {listing(path.name for path in paths)}."
    return Rows("images", pixels, [classes[label] for label in records[:, 0]], (note,))


def fit_codes(images: Pixels, size: int | None, seed: int) -> tuple[tuple[int, ...], ...]:
    """Return at most `size` k-means centres of the images' patches, rounded to whole pixels."""
    rng = np.random.default_rng(seed)
    patches = _patches(rng.permutation(images)[: _FITTED_PATCHES // PATCHES])
    distinct = np.unique(patches[: 20 * (size or _CODES)], axis=0)
    first = rng.permutation(distinct)[: size or _CODES]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "One of the clusters is empty")
        centres, _ = kmeans2(patches, first, iter=20, minit="matrix")
    return tuple(map(tuple, centres.round().astype(int).tolist()))


def patch_ids(images: Pixels, codes: Sequence[Sequence[int]]) -> Tensor:
    """Return the nearest code of each patch, in reading order, (images, 16)."""
    book = np.array(codes, np.float64)
    ids = [vq(_patches(images[at : at + 1000]), book)[0] for at in range(0, len(images), 1000)]
    return torch.from_numpy(np.concatenate(ids)).long().reshape(-1, PATCHES)


def _patches(images: Pixels) -> NDArray[np.float64]:
    grid = images.reshape(-1, _SIDE // _PATCH, _PATCH, _SIDE // _PATCH, _PATCH, 3)
    return grid.swapaxes(2, 3).reshape(-1, 3 * _PATCH**2).astype(np.float64)
