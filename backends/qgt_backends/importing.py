"""What the importers of circuits share: their limits, and arithmetic on parameters."""

import numbers
from collections.abc import Iterable
from typing import Any, NoReturn

from qgt import Circuit, ops
from qgt.circuit import Expression, Operation, Parameter, Symbol
from qgt.errors import CircuitError, LimitError

MOST_QUBITS = 10**5
MOST_INSTRUCTIONS = 10**6
MOST_NESTING = 100


def check_width(qubits: int) -> None:
    """Refuse a register that is too large to import."""
    if qubits > MOST_QUBITS:
        raise LimitError(f"Import at most {MOST_QUBITS:,} qubits or bits, not {qubits:,}.")


def reading_all(qubits: int, steps: list[Operation], symbols: Iterable[Symbol]) -> Circuit:
    """Return the circuit, made to take a column for each of `symbols`, unused ones included."""
    circuit, last = Circuit(qubits, steps), {symbol.group: symbol for symbol in symbols}
    unread = [s for s in last.values() if circuit.widths.get(s.group, 0) <= s.index]
    return circuit.then(*(ops.GlobalPhase(symbol * 0) for symbol in unread)) if unread else circuit


def _method(function: str, *, reflected: bool = False) -> Any:
    def apply(*operands: Any) -> Any:
        values = [o.item() if getattr(o, "shape", None) == () else o for o in operands]
        if not all(isinstance(value, Angle | numbers.Real) for value in values):
            return NotImplemented
        parts = [value.parameter if isinstance(value, Angle) else float(value) for value in values]
        first, *rest = parts[::-1] if reflected else parts
        if function == "mul" and isinstance(parts[1], float):
            return Angle(parts[0] * parts[1])
        if function == "div" and isinstance(rest[0], float):
            return Angle(first / rest[0])
        return Angle(Expression(function, [first, *rest]))

    return apply


class Angle:
    """A stand-in for a number that records the arithmetic done on it, NumPy's functions included.

    >>> from qgt import Input
    >>> (Angle(Input(0)) / 2).parameter
    Input(index=0, group=0, scale=0.5)
    """

    def __init__(self, parameter: Parameter) -> None:
        self.parameter = parameter

    __add__, __radd__ = _method("add"), _method("add", reflected=True)
    __sub__, __rsub__ = _method("sub"), _method("sub", reflected=True)
    __mul__, __rmul__ = _method("mul"), _method("mul", reflected=True)
    __truediv__, __rtruediv__ = _method("div"), _method("div", reflected=True)
    __pow__, __rpow__ = _method("pow"), _method("pow", reflected=True)
    __abs__, exp, log, tanh = map(_method, ("abs", "exp", "log", "tanh"))
    sin, cos, tan = map(_method, ("sin", "cos", "tan"))
    arcsin, arccos, arctan = map(_method, ("asin", "acos", "atan"))

    def __neg__(self) -> Any:
        return self * -1

    def sqrt(self) -> Any:
        """Return the square root, as `numpy.sqrt` asks."""
        return self**0.5

    def _unknown(self, *_: object) -> NoReturn:
        raise CircuitError(
            "This circuit needs a parameter's value to choose its gates. A parameter may only "
            "set angles; to load amplitudes, put qgt.ops.Prepare before the imported circuit."
        )

    __bool__ = __float__ = __complex__ = __lt__ = __le__ = __gt__ = __ge__ = _unknown
    __eq__ = __ne__ = conjugate = _unknown
    __hash__ = object.__hash__
