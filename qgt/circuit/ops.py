"""Constructors of operations. Qubit 0 is the most significant bit; global phase is kept.

A rotation takes one angle, or with `index` one angle for each value of those qubits.
`.controlled(...)` adds closed or open controls to any operation.

>>> RY([0.1, 0.2], 1, index=[0]).branches
[(0.1,), (0.2,)]
>>> X(2).controlled({0: 0, 1: 1}).label
'CCX'
"""

from collections.abc import Iterable

from qgt.circuit.operation import Operation
from qgt.circuit.parameters import Parameter

__all__ = [
    "CCX",
    "CRX",
    "CRY",
    "CRZ",
    "CSWAP",
    "CX",
    "CY",
    "CZ",
    "QFT",
    "RBS",
    "RX",
    "RXX",
    "RY",
    "RYY",
    "RZ",
    "RZZ",
    "SWAP",
    "CPhase",
    "GlobalPhase",
    "H",
    "Phase",
    "Prepare",
    "S",
    "T",
    "X",
    "Y",
    "Z",
]

Angles = Parameter | Iterable[Parameter]


def _turn(name: str, angle: Angles, targets: list[int], index: Iterable[int]) -> Operation:
    several = isinstance(angle, Iterable) and getattr(angle, "ndim", 1) > 0
    return Operation(name, targets, angle if several else [angle], index=index)  # type: ignore[arg-type]


def X(qubit: int) -> Operation:
    """Pauli X."""
    return Operation("X", [qubit])


def Y(qubit: int) -> Operation:
    """Pauli Y."""
    return Operation("Y", [qubit])


def Z(qubit: int) -> Operation:
    """Pauli Z."""
    return Operation("Z", [qubit])


def H(qubit: int) -> Operation:
    """The Hadamard gate."""
    return Operation("H", [qubit])


def S(qubit: int) -> Operation:
    """diag(1, i)."""
    return Operation("S", [qubit])


def T(qubit: int) -> Operation:
    """diag(1, exp(i pi / 4))."""
    return Operation("T", [qubit])


def RX(angle: Angles, qubit: int, *, index: Iterable[int] = ()) -> Operation:
    """exp(-i angle X / 2)."""
    return _turn("RX", angle, [qubit], index)


def RY(angle: Angles, qubit: int, *, index: Iterable[int] = ()) -> Operation:
    """exp(-i angle Y / 2)."""
    return _turn("RY", angle, [qubit], index)


def RZ(angle: Angles, qubit: int, *, index: Iterable[int] = ()) -> Operation:
    """exp(-i angle Z / 2)."""
    return _turn("RZ", angle, [qubit], index)


def Phase(angle: Angles, qubit: int, *, index: Iterable[int] = ()) -> Operation:
    """diag(1, exp(i angle))."""
    return _turn("Phase", angle, [qubit], index)


def GlobalPhase(angle: Angles, *, index: Iterable[int] = ()) -> Operation:
    """Multiply the state by exp(i angle). With `index` it is any diagonal gate."""
    return _turn("GlobalPhase", angle, [], index)


def RXX(angle: Angles, first: int, second: int, *, index: Iterable[int] = ()) -> Operation:
    """exp(-i angle XX / 2)."""
    return _turn("RXX", angle, [first, second], index)


def RYY(angle: Angles, first: int, second: int, *, index: Iterable[int] = ()) -> Operation:
    """exp(-i angle YY / 2)."""
    return _turn("RYY", angle, [first, second], index)


def RZZ(angle: Angles, first: int, second: int, *, index: Iterable[int] = ()) -> Operation:
    """exp(-i angle ZZ / 2)."""
    return _turn("RZZ", angle, [first, second], index)


def RBS(angle: Angles, first: int, second: int, *, index: Iterable[int] = ()) -> Operation:
    """The reconfigurable beam splitter: |10> becomes cos(angle) |10> + sin(angle) |01>.

    It is a rotation in the plane of |01> and |10>, and leaves |00> and |11> as they are.
    """
    return _turn("RBS", angle, [first, second], index)


def SWAP(first: int, second: int) -> Operation:
    """Exchange two qubits."""
    return Operation("SWAP", [first, second])


def CX(control: int, target: int) -> Operation:
    """Controlled X."""
    return Operation("X", [target], controls=[(control, 1)])


def CY(control: int, target: int) -> Operation:
    """Controlled Y."""
    return Y(target).controlled(control)


def CZ(control: int, target: int) -> Operation:
    """Controlled Z."""
    return Z(target).controlled(control)


def CCX(first: int, second: int, target: int) -> Operation:
    """The Toffoli gate."""
    return CX(second, target).controlled(first)


def CSWAP(control: int, first: int, second: int) -> Operation:
    """The Fredkin gate."""
    return SWAP(first, second).controlled(control)


def CRX(angle: Parameter, control: int, target: int) -> Operation:
    """Controlled RX."""
    return RX(angle, target).controlled(control)


def CRY(angle: Parameter, control: int, target: int) -> Operation:
    """Controlled RY."""
    return RY(angle, target).controlled(control)


def CRZ(angle: Parameter, control: int, target: int) -> Operation:
    """Controlled RZ."""
    return RZ(angle, target).controlled(control)


def CPhase(angle: Parameter, control: int, target: int) -> Operation:
    """diag(1, 1, 1, exp(i angle))."""
    return Phase(angle, target).controlled(control)


def QFT(qubits: Iterable[int]) -> Operation:
    """Send |j> to the sum over k of exp(2 pi i j k / N) |k> / sqrt(N)."""
    return Operation("QFT", qubits)


def Prepare(
    amplitudes: Iterable[Parameter], qubits: Iterable[int], *, index: Iterable[int] = ()
) -> Operation:
    """Send |0...0> to the signed real `amplitudes`, divided by their norm.

    With `index`, the vectors for each value of those qubits follow one another. An all-zero
    vector prepares |0...0> and gets a zero gradient.

    What it does to other states is fixed by its rotation tree: the same on every backend, but
    not smooth where two neighbouring amplitudes are zero, and not the same with an index as
    without. Block encodings and amplitude amplification do not depend on that part, and get
    exact gradients everywhere.
    """
    return Operation("Prepare", qubits, amplitudes, index=index)
