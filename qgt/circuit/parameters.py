"""What a gate's number can be: a constant, an input, a shared weight, or a function of those."""

import math
import numbers
from collections.abc import Callable, Iterable
from typing import Any, ClassVar, Self

import attrs
import torch
from torch import Tensor

from qgt.errors import CircuitError, LimitError, suggest

_BINARY = ("add", "sub", "mul", "div", "pow")
_UNARY = ("abs", "acos", "asin", "atan", "cos", "exp", "log", "sigmoid", "sin", "tan", "tanh")
_MOST_NODES = 200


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
    """A placeholder for a number that differs from row to row of a batch, such as a feature.

    Attributes:
        index: The column of the input tensor that holds it.
        group: Which input tensor that is, if the circuit is given several.
        scale: A constant factor. Multiplying, dividing or negating the input changes it.

    >>> -Input(3) / 2
    Input(index=3, group=0, scale=-0.5)
    """

    index: int = attrs.field(converter=natural)
    group: int = attrs.field(default=0, converter=natural)
    scale: float = attrs.field(default=1.0, converter=_constant, kw_only=True)


@attrs.frozen
class Weight(_Scalable):
    """A placeholder for a number that all rows of a batch share, such as a trained angle.

    Attributes:
        index: Its place in the tensor of weights.
        scale: A constant factor. Multiplying, dividing or negating the weight changes it.
    """

    index: int = attrs.field(converter=natural)
    scale: float = attrs.field(default=1.0, converter=_constant, kw_only=True)
    group: ClassVar[int] = -1


Symbol = Input | Weight


def _arguments(values: Iterable[Any]) -> tuple["Parameter", ...]:
    return tuple(map(as_parameter, values))


@attrs.frozen
class Expression(_Scalable):
    """An angle that is a function of inputs and weights.

    It is computed in torch before the circuit runs, so it works on every backend and with every
    gradient method.

    Attributes:
        function: "add", "sub", "mul", "div" or "pow" of two arguments, or "abs", "acos", "asin",
            "atan", "cos", "exp", "log", "sigmoid", "sin", "tan" or "tanh" of one.
        arguments: Numbers, inputs, weights and other expressions.
        scale: A constant factor of the function's value.

    Raises:
        CircuitError: If the function is unknown, or takes another number of arguments.
        LimitError: If the expression has too many terms.

    >>> Expression("mul", [Input(0), Expression("sin", [Weight(2)])]).symbols
    (Input(index=0, group=0, scale=1.0), Weight(index=2, scale=1.0))
    """

    function: str
    arguments: tuple["Parameter", ...] = attrs.field(converter=_arguments)
    scale: float = attrs.field(default=1.0, converter=_constant, kw_only=True)

    def __attrs_post_init__(self) -> None:
        if self.function not in _BINARY + _UNARY:
            hint = suggest(str(self.function), _BINARY + _UNARY)
            raise CircuitError(f"An angle cannot use the function {self.function!r}. {hint}")
        if len(self.arguments) != (wanted := 1 + (self.function in _BINARY)):
            raise CircuitError(f"{self.function} takes {wanted} arguments, not {self.arguments}.")
        if self._nodes() > _MOST_NODES:
            raise LimitError(
                f"An angle may have at most {_MOST_NODES} terms and functions. Compute it in "
                "torch, and pass it as an input."
            )

    @property
    def symbols(self) -> tuple[Symbol, ...]:
        """Every occurrence of an `Input` or a `Weight`, in order."""
        return symbols_of(self.arguments)

    def _nodes(self) -> int:
        return 1 + sum(a._nodes() if isinstance(a, Expression) else 1 for a in self.arguments)


Parameter = float | Input | Weight | Expression


def as_parameter(value: Any) -> Parameter:
    """Return `value` as a symbol, an expression of symbols or a finite float."""
    if isinstance(value, Symbol):
        return value
    if isinstance(value, Expression):
        return value if value.symbols else _constant(float(evaluate(value, _number)))
    return _constant(value)


def symbols_of(parameters: Iterable[Parameter]) -> tuple[Symbol, ...]:
    """Return every occurrence of an `Input` or a `Weight`, those inside expressions included."""
    found: list[Symbol] = []
    for parameter in parameters:
        if isinstance(parameter, Symbol):
            found.append(parameter)
        elif isinstance(parameter, Expression):
            found += parameter.symbols
    return tuple(found)


def substituted(parameter: Parameter, replace: Callable[[Symbol], Parameter]) -> Parameter:
    """Return the parameter with each occurrence of a symbol replaced, in order."""
    if isinstance(parameter, Expression):
        arguments = [substituted(argument, replace) for argument in parameter.arguments]
        return attrs.evolve(parameter, arguments=arguments)
    return replace(parameter) if isinstance(parameter, Symbol) else parameter


def evaluate(parameter: Parameter, value_of: Callable[[Any], Tensor]) -> Tensor:
    """Return a parameter's value, given a function that returns those of symbols and numbers."""
    if not isinstance(parameter, Expression):
        return value_of(parameter)
    values = [evaluate(argument, value_of) for argument in parameter.arguments]
    result: Tensor = getattr(torch, parameter.function)(*values)
    return result * parameter.scale


def _number(value: float) -> Tensor:
    return torch.tensor(value, dtype=torch.float64, device="cpu")


def input_range(count: int, group: int = 0) -> tuple[Input, ...]:
    """Return the first `count` inputs of a `group`, from `Input(0, group)` on."""
    return tuple(Input(index, group) for index in range(count))
