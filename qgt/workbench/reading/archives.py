"""Compressed files and zip archives, unpacked for as long as they are read."""

import bz2
import contextlib
import gzip
import lzma
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from qgt.errors import DataError, LimitError

_OPENERS: dict[str, Callable[[Path], Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_DAMAGE = (OSError, EOFError, RuntimeError, zipfile.BadZipFile, lzma.LZMAError, zlib.error)
_MOST_BYTES, _CHUNK = 2**31, 2**22


@contextlib.contextmanager
def unpacked(path: Path) -> Iterator[Path]:
    """Give the file or folder that a compressed file holds, or else the path itself."""
    suffix = path.suffix.lower()
    if path.is_dir() or suffix not in (*_OPENERS, ".zip"):
        yield path
        return
    with tempfile.TemporaryDirectory() as folder:
        inner = Path(folder, path.stem)
        try:
            inner = _unzip(path, inner) if suffix == ".zip" else _inflate(path, inner)
        except _DAMAGE as error:
            raise DataError(f"Cannot unpack {path}: {error}. Check that it is whole.") from None
        try:
            yield inner
        except DataError as error:
            raise DataError(str(error).replace(str(inner), str(path))) from None


def visible(folder: Path) -> list[Path]:
    """Return a folder's entries in order, without those that a system hides there."""
    return [
        path for path in sorted(folder.iterdir()) if not path.name.startswith((".", "__MACOSX"))
    ]


def _inflate(path: Path, target: Path) -> Path:
    with _OPENERS[path.suffix.lower()](path) as source, target.open("wb") as file:
        while chunk := source.read(_CHUNK):
            _check_size(path, file.tell() + len(chunk))
            file.write(chunk)
    return target


def _unzip(path: Path, target: Path) -> Path:
    with zipfile.ZipFile(path) as archive:
        _check_size(path, sum(member.file_size for member in archive.infolist()))
        target.mkdir()
        archive.extractall(target)
    while target.is_dir() and len(entries := visible(target)) == 1:
        target = entries[0]
    return target


def _check_size(path: Path, size: int) -> None:
    if size > _MOST_BYTES:
        raise LimitError(f"{path} holds more than the limit of 2 GiB. Unpack it first.")
