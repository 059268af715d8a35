"""Compile kernels with numba, and keep them on disk where that is possible.

The disk cache only saves time. If it is stale, damaged or cannot be written, the kernel is compiled
again and the run goes on.
"""

import contextlib
import functools
import hashlib
import logging
import pickle
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numba import njit
from numba.core import caching

Function = Callable[..., Any]

_BARE = {"_nrt": False, "no_cfunc_wrapper": True, "error_model": "numpy"}
_IMPORT = re.compile(rb"^from qgt_backends\.native(?:\.| import )(\w+)", re.MULTILINE)
_LOG = logging.getLogger("qgt")

helper: Callable[[Function], Function] = njit(no_cpython_wrapper=True, forceinline=True, **_BARE)
"""Compiles a function that only kernels call. It cannot allocate."""


def kernel(*, allocates: bool = False) -> Callable[[Function], Function]:
    """Return a decorator that compiles a function on its first call, to run without the GIL."""

    def compile_lazily(function: Function) -> Function:
        dispatcher = njit(nogil=True, **_BARE | {"_nrt": allocates})(function)
        try:
            dispatcher._cache = _DiskCache(function)
        except RuntimeError:  # numba found no folder that it may write to.
            dispatcher._cache = _NoCache()
        compiled: Function = dispatcher
        return compiled

    return compile_lazily


class _NoCache(caching.NullCache):  # type: ignore[misc]
    def load_overload(self, *_: Any) -> None:
        _announce()

    def save_overload(self, *_: Any) -> None:
        _warn_unsaved("neither its own folder nor the user's cache folder can be written")


class _DiskCache(caching.FunctionCache):  # type: ignore[misc]
    """numba notices a change to a kernel's own file alone. This follows its imports too."""

    def __init__(self, function: Function) -> None:
        super().__init__(function)
        stamp = _digest(Path(function.__code__.co_filename))
        self._cache_file = _CheckedFiles(self.cache_path, self._impl.filename_base, stamp)

    def load_overload(self, *arguments: Any) -> Any:
        if (loaded := super().load_overload(*arguments)) is None:
            _announce()
        return loaded

    def save_overload(self, *arguments: Any) -> None:
        try:
            super().save_overload(*arguments)
        except OSError as error:
            _warn_unsaved(f"writing to {self.cache_path} failed ({error.strerror})")


class _CheckedFiles(caching.IndexDataCacheFile):  # type: ignore[misc]
    """Stores a checksum and the key with each kernel: two processes may pick one file name."""

    def save(self, key: Any, data: Any) -> None:
        stored = self._dump((key, data))
        super().save(key, (hashlib.sha256(stored).digest(), stored))

    def load(self, key: Any) -> Any:
        with contextlib.suppress(Exception):  # Damaged pickles raise errors of any kind.
            checksum, stored = super().load(key)
            if checksum == hashlib.sha256(stored).digest():
                own_key, data = pickle.loads(stored)
                return data if own_key == key else None
        return None

    def _load_index(self) -> Any:
        try:
            return super()._load_index()
        except Exception:
            return {}


def _digest(path: Path) -> bytes:
    """Return a digest of a module and of all that it imports from this package."""
    source = path.read_bytes()
    imported = (_digest(path.with_stem(name.decode())) for name in _IMPORT.findall(source))
    return hashlib.sha256(b"".join([source, *imported])).digest()


def _announce() -> None:
    _LOG.warning(
        "Compiling the native simulator for this kind of circuit and precision. "
        "It takes some seconds, once; later runs load it from disk."
    )


@functools.cache
def _warn_unsaved(cause: str) -> None:
    _LOG.warning(
        f"The compiled simulator was not saved, because {cause}. Each process will compile it "
        "again. To keep it, set the environment variable NUMBA_CACHE_DIR to a writable folder."
    )
