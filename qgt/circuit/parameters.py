"""What a gate's number can be: a constant, a column of the inputs, or a shared weight."""

import math
import numbers
from typing import Any, ClassVar, Self

import attrs

from qgt.errors import CircuitError


def natural(value: Any, what: str = "An index") -> int:
    """Return `value` as an int, if it is a whole number from 0 up."""
    if type(value) is int and value >= 0:
        return value
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or value < 0:
        raise CircuitError(f"{what} must be a whole number from 0 up, not {value!r}.")
    return int(value)


def _constant(value: Any) -> float:
    if type(value) is float and math.isfinite(value):
        return value
    if not isinstance(value, numbers.Real) or not math.isfinite(value):
        raise CircuitError(
            f"A parameter must be a finite real number, Input(i) or Weight(j), not {value!r}. "
            "Pass tensors to qgt.run as inputs or weights."
        )
    return float(value)


class _Scalable:
    __slots__ = ()
    scale: float

    def __mul__(self, factor: float) -> Self:
        return attrs.evolve(self, scale=self.scale * _constant(factor))  # type: ignore[misc]

    __rmul__ = __mul__

    def __truediv__(self, divisor: float) -> Self:
        return self * (1 / divisor)

    def __neg__(self) -> Self:
        return self * -1


@attrs.frozen
class Input(_Scalable):
    """Column `index` of input tensor number `group`, times `scale`. It differs by row.

    >>> -Input(3) / 2
    Input(index=3, group=0, scale=-0.5)
    """

    index: int = attrs.field(converter=natural)
    group: int = attrs.field(default=0, converter=natural)
    scale: float = attrs.field(default=1.0, converter=_constant, kw_only=True)


@attrs.frozen
class Weight(_Scalable):
    """Entry `index` of the weights, times `scale`. All rows share it."""

    index: int = attrs.field(converter=natural)
    scale: float = attrs.field(default=1.0, converter=_constant, kw_only=True)
    group: ClassVar[int] = -1


Symbol = Input | Weight
Parameter = float | Input | Weight


def as_parameter(value: Any) -> Parameter:
    """Return `value` as a symbol or a finite float."""
    return value if isinstance(value, Symbol) else _constant(value)


def input_range(count: int, group: int = 0) -> tuple[Input, ...]:
    """Return `Input(0, group)` to `Input(count - 1, group)`."""
    return tuple(Input(index, group) for index in range(count))
