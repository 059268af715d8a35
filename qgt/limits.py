"""The limits past which input is refused, and reading files within them.

A limit belongs to a machine and not to a run, so an environment variable sets it.
"""

import contextlib
import json
import math
import os
import re
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

import psutil

from qgt.errors import ConfigError, LimitError

__all__ = ["read_bounded", "require_gates", "require_memory"]

Limit = Literal["MEMORY_GIB", "GATES", "LAYERS", "FILE_MIB"]

_DEFAULTS = {"GATES": 1_000_000, "LAYERS": 1024, "FILE_MIB": 256}
_MOST_DEPTH = 64
_TOO_DEEP = f"it is nested more than {_MOST_DEPTH} levels deep"
_KEY_PART = r"""[\w-]++|"[^"\n]*+"|'[^'\n]*+'"""
_LONG_KEY = re.compile(rf"(?:\.[ \t]*+(?:{_KEY_PART})[ \t]*+){{{_MOST_DEPTH}}}")


def limit(name: Limit) -> float:
    """Return the value of the environment variable QGT_MAX_`name`, or else the default."""
    text = os.environ.get(f"QGT_MAX_{name}")
    if not text:
        return _machine_bytes() / 2**30 if name == "MEMORY_GIB" else _DEFAULTS[name]
    with contextlib.suppress(ValueError):
        if float(text) > 0:
            return float(text)
    raise ConfigError(f"QGT_MAX_{name} must be a number above 0, not {text!r}.")


def refusal(name: Limit, cause: str, remedy: str) -> LimitError:
    """Return the error for input past a limit. `cause` and `remedy` are clauses."""
    unit = {"MEMORY_GIB": " GiB", "FILE_MIB": " MiB"}.get(name, "")
    return LimitError(
        f"{cause}, and the limit is {amount(limit(name))}{unit}. {remedy}, or raise the "
        f"environment variable QGT_MAX_{name}."
    )


def require_memory(size: float, what: str, remedy: str) -> None:
    """Refuse work that needs more memory than the limit. Call it before allocating.

    Args:
        size: The bytes that the work needs at least.
        what: The subject of the message, such as "Drawing 1,000 sequences".
        remedy: What to change, such as "Lower data.options.train".

    Raises:
        LimitError: If `size` is more than QGT_MAX_MEMORY_GIB, by default the machine's memory.
    """
    if size > limit("MEMORY_GIB") * 2**30:
        needed = amount(min(size, 1e300) / 2**30)
        raise refusal("MEMORY_GIB", f"{what} needs at least {needed} GiB of memory", remedy)


def require_gates(gates: float, what: str, remedy: str) -> None:
    """Refuse a circuit of more gates than the limit. Call it before building the circuit.

    Args:
        gates: How many it would have.
        what: The subject of the message, such as "The layered circuit".
        remedy: What to change, such as "Lower its layers".

    Raises:
        LimitError: If `gates` is more than QGT_MAX_GATES.
    """
    if gates > limit("GATES"):
        raise refusal("GATES", f"{what} has about {amount(min(gates, 1e300))} gates", remedy)


def require_layers(layers: int, key: str) -> None:
    """Refuse a model of more layers than the limit. `key` is the setting that gave the number."""
    if layers > limit("LAYERS"):
        raise refusal("LAYERS", f"{key} is {layers:,}", f"Lower {key}")


def amount(value: float) -> str:
    """Return a number for a message.

    >>> amount(7.629), amount(1234567.8), amount(3e40)
    ('7.63', '1,234,568', '3e+40')
    """
    return f"{value:,.0f}" if 100 <= value < 1e15 else f"{value:.3g}"


def read_bounded(path: Path) -> bytes:
    """Return the bytes of the file at `path`, unless it is too large to be parsed whole.

    Raises:
        LimitError: If it is larger than QGT_MAX_FILE_MIB.
        OSError: If it cannot be read.
    """
    most = limit("FILE_MIB") * 2**20
    if (size := path.stat().st_size) > most:
        raise refusal("FILE_MIB", f"{path} holds {amount(size / 2**20)} MiB", "Check the file")
    if not path.is_file():  # A device or a pipe may never end.
        raise OSError(0, "it is not a plain file")
    return path.read_bytes()


def read_json(path: Path) -> Any:
    """Return the value of a JSON file. One that is nested too deeply raises `ValueError`."""
    return _shallow(json.loads, read_bounded(path))


def parse_toml(text: str) -> dict[str, Any]:
    """Return the table of a TOML text. One that is nested too deeply raises `ValueError`."""
    if _LONG_KEY.search(text):  # The parser's time grows with the square of a key's parts.
        raise ValueError(_TOO_DEEP)
    return dict(_shallow(tomllib.loads, text))


def check_depth(value: Any) -> None:
    """Raise `ValueError` if tables and lists are nested too deeply for recursive code."""
    level = _nests([value])
    for _ in range(_MOST_DEPTH):
        members = (item.values() if isinstance(item, dict) else item for item in level)
        if not (level := _nests([member for group in members for member in group])):
            return
    raise ValueError(_TOO_DEEP)


def _shallow(parse: Callable[[Any], Any], text: str | bytes) -> Any:
    try:
        value = parse(text)
    except RecursionError:
        raise ValueError(_TOO_DEEP) from None
    check_depth(value)
    return value


def _nests(values: list[Any]) -> list[Any]:
    return [value for value in values if isinstance(value, dict | list)]


def _machine_bytes() -> float:
    """Return the physical memory, or the cap that `ulimit -v` puts on this process if lower."""
    cap = psutil.Process().rlimit(psutil.RLIMIT_AS)[0] if psutil.LINUX else -1
    return float(min(psutil.virtual_memory().total, cap if cap > 0 else math.inf))
