"""What a study does with each config."""

import abc
from collections.abc import Mapping
from typing import Any

import attrs

from qgt.config import Config
from qgt.errors import ConfigError, PluginError
from qgt.options import structure
from qgt.registry import installed

Results = Mapping[str, Any]
"""Numbers and short texts by name. Nested tables become dotted names, and lists are joined."""


class Measure(abc.ABC):
    """A plugin of the slot `measure`. As an attrs class, its fields are a study's `options`."""

    def check(self, config: Config) -> None:  # noqa: B027
        """Raise a `QgtError` if the config cannot be measured. It is called before any run."""

    @abc.abstractmethod
    def __call__(self, config: Config) -> Results:
        """Measure one config. All randomness must follow from `config.train.seed`."""


def make_measure(name: str, options: Mapping[str, Any]) -> Measure:
    """Return the registered measure with these options."""
    cls = installed().get("measure", name)
    if not (isinstance(cls, type) and issubclass(cls, Measure)):
        raise PluginError(f"The measure {name!r} is {cls!r}. Register a subclass of Measure.")
    if options and not attrs.has(cls):
        raise ConfigError(f"The measure {name!r} takes no options, but got {', '.join(options)}.")
    measure: Any = structure(cls, options, "options") if attrs.has(cls) else cls()
    return measure  # type: ignore[no-any-return]


def flatten(results: Results, prefix: str = "") -> dict[str, float | str]:
    """Return results as one row of plain numbers and texts.

    >>> flatten({"test": {"loss": 0.5}, "emulated": ["a", "b"], "bayes": None})
    {'test.loss': 0.5, 'emulated': 'a, b'}
    """
    row: dict[str, float | str] = {}
    for key, value in results.items():
        if isinstance(value, Mapping):
            row |= flatten(value, f"{prefix}{key}.")
        elif isinstance(value, list | tuple):
            row[f"{prefix}{key}"] = ", ".join(map(str, value))
        elif value is not None:
            row[f"{prefix}{key}"] = value if isinstance(value, str | int) else float(value)
    return row
