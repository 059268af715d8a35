"""Chebyshev approximations, and the Bernstein bounds on their degree (appendix A.1)."""

import functools
import math
from collections.abc import Callable
from typing import Any

import attrs
import numpy as np
from scipy import fft, special

from qgt.errors import ConfigError, LimitError, suggest

__all__ = ["Approximation", "approximate", "bernstein_degree"]

MOST_DEGREE = 512

# Each function of a complex number, with its singularity nearest to the real line.
_FUNCTIONS: dict[str, tuple[Callable[[Any], Any], complex | None]] = {
    "exp": (np.exp, None),
    "gelu": (lambda x: x * special.ndtr(x), None),
    "reciprocal": (np.reciprocal, 0j),
    "silu": (lambda x: x * (1 + np.tanh(x / 2)) / 2, 1j * math.pi),
    "tanh": (np.tanh, 0.5j * math.pi),
}


@attrs.frozen
class Approximation:
    """A polynomial that approximates a function on an interval.

    Attributes:
        coefficients: Its Chebyshev coefficients, from degree 0 up.
        low, high: The ends of the interval.
        error: Its largest distance from the function there.
    """

    coefficients: tuple[float, ...]
    low: float
    high: float
    error: float

    @property
    def degree(self) -> int:
        """How many times QSVT calls a block encoding to apply it."""
        return len(self.coefficients) - 1


@functools.lru_cache(maxsize=256)
def approximate(function: str, low: float, high: float, error: float) -> Approximation:
    """Return the shortest start of a function's Chebyshev series that is close enough to it.

    Args:
        function: "exp", "gelu", "reciprocal", "silu" or "tanh".
        low, high: The ends of the interval.
        error: The largest error allowed. It is measured at 4,097 Chebyshev points.

    Raises:
        ConfigError: If the function is unknown, or the interval or the error is not usable.
        LimitError: If the degree would be too high.

    >>> approximate("exp", -1, 1, 1e-6).degree
    7
    """
    angles = np.linspace(0, math.pi, 8 * MOST_DEGREE + 1)
    values = _on_unit_interval(function, low, high, error)(np.cos(angles))
    series = fft.dct(values, type=1) / (len(angles) - 1)
    series[0] /= 2
    rest = values - series[0]
    for degree in range(1, MOST_DEGREE + 1):
        rest -= series[degree] * np.cos(degree * angles)
        if (worst := float(np.abs(rest).max())) <= error:
            return Approximation(tuple(series[: degree + 1].tolist()), low, high, worst)
    raise LimitError(
        f"No polynomial of degree up to {MOST_DEGREE} is within {error:g} of {function} on "
        f"[{low:g}, {high:g}]. Allow a larger error or use a shorter interval."
    )


def bernstein_degree(
    function: str, low: float, high: float, error: float, rho: float | None = None
) -> int:
    """Return a degree of polynomial that is sure to approximate a function well enough.

    It is the least D with 2 M / (rho^D (rho - 1)) <= `error`, where M is the function's largest
    modulus on the Bernstein ellipse `rho`.

    Args:
        function, low, high, error: As for `approximate`.
        rho: The size of the ellipse. By default, the best one that holds no singularity is taken.

    Raises:
        ConfigError: If `rho` is not above 1, or its ellipse holds a singularity.
        LimitError: If the function overflows on the ellipse.

    >>> bernstein_degree("exp", -1, 1, 1e-6, rho=1.5), bernstein_degree("exp", -1, 1, 1e-6)
    (41, 8)
    """
    mapped, widest = _on_unit_interval(function, low, high, error), 1000.0
    if (pole := _FUNCTIONS[function][1]) is not None:
        at = (2 * pole - low - high) / (high - low)
        widest = abs(at + np.sqrt(at - 1) * np.sqrt(at + 1))
    if rho is not None and not 1 < rho < widest:
        raise ConfigError(f"rho must be above 1 and below {widest:.4g} here, not {rho!r}.")
    rhos = np.geomspace(1, widest, 400)[1:-1] if rho is None else np.array([rho])
    circles = rhos[:, None] * np.exp(1j * np.linspace(0, math.pi, 129))
    with np.errstate(all="ignore"):
        largest = np.abs(mapped((circles + 1 / circles) / 2)).max(-1)
        degrees = np.log(2 * largest / ((rhos - 1) * error)) / np.log(rhos)
    if not np.isfinite(degrees).any():
        raise LimitError(f"{function} overflows around [{low:g}, {high:g}]. Use a smaller rho.")
    return max(0, math.ceil(np.nanmin(degrees)))


def _on_unit_interval(function: str, low: float, high: float, error: float) -> Callable[[Any], Any]:
    if function not in _FUNCTIONS:
        raise ConfigError(f"Unknown function {function!r}. {suggest(function, _FUNCTIONS)}")
    if not (-math.inf < low < high < math.inf and error > 0):
        raise ConfigError(f"Give low below high and an error above 0, not {low, high, error}.")
    evaluate, pole = _FUNCTIONS[function]
    if pole == 0 and low <= 0 <= high:
        raise ConfigError(f"1/x is unbounded on [{low:g}, {high:g}]. Keep 0 out of the interval.")
    return lambda t: evaluate((high + low + (high - low) * t) / 2)
