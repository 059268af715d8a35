"""The gate table. It is the specification of every matrix, sign and phase."""

import cmath
import math

import attrs

Matrix = tuple[tuple[complex, ...], ...]


@attrs.frozen
class Gate:
    """One row of the table.

    Attributes:
        targets: How many target qubits it has; None for one or more.
        inverse: The gate that undoes it, with the angle negated if it has one.
        matrix: The matrix of a fixed one-qubit gate.
        generator: G of a gate exp(i angle G).
        amplitudes: Whether its parameters are the amplitudes of a state.
    """

    targets: int | None
    inverse: str
    matrix: Matrix | None = None
    generator: Matrix | None = None
    amplitudes: bool = False


_ROOT = math.sqrt(0.5)
_EIGHTH = cmath.exp(0.25j * math.pi)
_XX: Matrix = ((0, 0, 0, -0.5), (0, 0, -0.5, 0), (0, -0.5, 0, 0), (-0.5, 0, 0, 0))
_YY: Matrix = ((0, 0, 0, 0.5), (0, 0, -0.5, 0), (0, -0.5, 0, 0), (0.5, 0, 0, 0))
_ZZ: Matrix = ((-0.5, 0, 0, 0), (0, 0.5, 0, 0), (0, 0, 0.5, 0), (0, 0, 0, -0.5))
_HOP: Matrix = ((0, 0, 0, 0), (0, 0, -1j, 0), (0, 1j, 0, 0), (0, 0, 0, 0))

GATES: dict[str, Gate] = {
    "X": Gate(1, "X", matrix=((0, 1), (1, 0))),
    "Y": Gate(1, "Y", matrix=((0, -1j), (1j, 0))),
    "Z": Gate(1, "Z", matrix=((1, 0), (0, -1))),
    "H": Gate(1, "H", matrix=((_ROOT, _ROOT), (_ROOT, -_ROOT))),
    "S": Gate(1, "Sdg", matrix=((1, 0), (0, 1j))),
    "Sdg": Gate(1, "S", matrix=((1, 0), (0, -1j))),
    "T": Gate(1, "Tdg", matrix=((1, 0), (0, _EIGHTH))),
    "Tdg": Gate(1, "T", matrix=((1, 0), (0, _EIGHTH.conjugate()))),
    "RX": Gate(1, "RX", generator=((0, -0.5), (-0.5, 0))),
    "RY": Gate(1, "RY", generator=((0, 0.5j), (-0.5j, 0))),
    "RZ": Gate(1, "RZ", generator=((-0.5, 0), (0, 0.5))),
    "Phase": Gate(1, "Phase", generator=((0, 0), (0, 1))),
    "GlobalPhase": Gate(0, "GlobalPhase", generator=((1, 0), (0, 1))),
    "SWAP": Gate(2, "SWAP"),
    "RXX": Gate(2, "RXX", generator=_XX),
    "RYY": Gate(2, "RYY", generator=_YY),
    "RZZ": Gate(2, "RZZ", generator=_ZZ),
    "RBS": Gate(2, "RBS", generator=_HOP),
    "QFT": Gate(None, "InverseQFT"),
    "InverseQFT": Gate(None, "QFT"),
    "Prepare": Gate(None, "Unprepare", amplitudes=True),
    "Unprepare": Gate(None, "Prepare", amplitudes=True),
}

REQUIRED = frozenset({"RY", "RZ", "GlobalPhase", "CX"})
"""What every backend must take: all else can be lowered to these."""

BASIS = REQUIRED | {name for name, gate in GATES.items() if gate.targets == 1}
"""One-qubit gates, global phase and CX: what circuits are counted in."""
