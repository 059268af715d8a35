"""One exact decomposition, global phase included, for every operation above the basis."""

import math
from collections.abc import Callable, Sequence

import attrs
from torch import Tensor

from qgt.circuit import ops
from qgt.circuit.angles import diagonal_angles, gray_angles, tree_angles
from qgt.circuit.gates import GATES
from qgt.circuit.operation import Operation
from qgt.circuit.parameters import Parameter
from qgt.errors import LimitError

Formula = Callable[[Tensor, int], Tensor]
Derive = Callable[[Formula, int, tuple[Parameter, ...], int], tuple[Parameter, ...]]
"""Given a formula, its argument, its sources and a count, name that many computed parameters."""

_PHASES = {"Z": 1, "S": 0.5, "Sdg": -0.5, "T": 0.25, "Tdg": -0.25}
_WIDEST_QFT = 200
_MOST_FOLDED = 7  # With more controls, splitting them costs fewer CX than a multiplexor's 2^n.


def decompose(op: Operation, derive: Derive) -> list[Operation]:
    """Return simpler operations whose product is `op`. Inverse-only gates are not handled."""
    if flips := [ops.X(qubit) for qubit, bit in op.controls if not bit]:
        if op.parameters and len(op.controls) <= _MOST_FOLDED and GATES[op.name].generator:
            return [_fold_controls(op)]
        return [*flips, attrs.evolve(op, controls=[(q, 1) for q, _ in op.controls]), *flips]
    controls = [qubit for qubit, _ in op.controls]
    before, middle = _conjugate(op, controls, derive)
    return [*before, *middle, *(step.inverse() for step in reversed(before))]


def _conjugate(
    op: Operation, controls: list[int], derive: Derive
) -> tuple[list[Operation], list[Operation]]:
    """Return A and B such that `op` is A, then B, then the inverse of A."""

    def under(*steps: Operation) -> list[Operation]:
        return [step.controlled(controls) for step in steps]

    if op.name == "Prepare":
        return [], under(*_tree(op, derive))
    if op.name == "QFT":
        return [], under(*_fourier(op.targets))
    if op.name == "GlobalPhase":
        return [], _phase(op, controls, derive)
    if len(op.targets) == 2 and op.parameters:
        return _two_qubit_rotation(op)
    target = op.targets[-1]
    match op.name, len(controls):
        case "SWAP", _:
            return [ops.CX(target, op.targets[0])], under(ops.CX(op.targets[0], target))
        case "Y", _:
            return [ops.S(target).inverse()], under(ops.X(target))
        case "H", _:
            return [ops.RY(math.pi / 4, target)], under(ops.X(target))
        case "X", 0:
            return [], [ops.Z(target), ops.RY(math.pi, target)]
        case "X", _:
            return [ops.H(target)], under(ops.Z(target))
        case "Z", 1:
            return [ops.H(target)], under(ops.X(target))
        case "RX", _:
            return [ops.H(target)], [attrs.evolve(op, name="RZ")]
        case "Phase", _:
            half = ops.GlobalPhase([angle / 2 for angle in op.parameters], index=op.index)
            return [], [attrs.evolve(op, name="RZ"), *under(half)]
        case "RY" | "RZ", 0:
            return [], _gray_code(op, derive)
        case "RY" | "RZ", _:
            return [], [_fold_controls(op)] if len(controls) <= _MOST_FOLDED else _split(op)
    return [], under(ops.Phase(_PHASES[op.name] * math.pi, target))


def _two_qubit_rotation(op: Operation) -> tuple[list[Operation], list[Operation]]:
    """Return a change of basis with one CX, and the one-qubit rotations that `op` is in it."""
    first, second = op.targets
    join = ops.CX(first, second)

    def turn(name: str, target: int) -> Operation:
        return attrs.evolve(op, name=name, targets=[target])

    match op.name:
        case "RXX":
            return [join], [turn("RX", first)]
        case "RYY":
            return [ops.S(first).inverse(), ops.S(second).inverse(), join], [turn("RX", first)]
        case "RZZ":
            return [join], [turn("RZ", second)]
    return [ops.H(first), join], [turn("RY", first), turn("RY", second)]


def _fold_controls(op: Operation) -> Operation:
    """Turn controls into index qubits, with the angle 0 wherever they do not hold."""
    size, count = len(op.parameters), len(op.controls)
    active = sum(bit << place for place, (_, bit) in enumerate(reversed(op.controls)))
    angles: list[Parameter] = [0.0] * (size << count)
    angles[active * size : (active + 1) * size] = op.parameters
    return Operation(op.name, op.targets, angles, index=op.qubits[: count + len(op.index)])


def _gray_code(op: Operation, derive: Derive) -> list[Operation]:
    """Alternate 2^n rotations with 2^n CX. The last CX is controlled by the last index qubit."""
    bits, target = len(op.index), op.targets[0]
    steps = []
    for step, angle in enumerate(derive(gray_angles, bits, op.parameters, 2**bits), start=1):
        changed = min((step & -step).bit_length(), bits) - 1
        steps += [Operation(op.name, [target], [angle]), ops.CX(op.index[changed], target)]
    return steps


def _phase(op: Operation, controls: list[int], derive: Derive) -> list[Operation]:
    if controls:
        return [ops.Phase(op.parameters, controls[-1], index=op.index).controlled(controls[:-1])]
    half = len(op.parameters) // 2
    angles = derive(diagonal_angles, len(op.index), op.parameters, 2 * half)
    return [
        ops.RZ(angles[:half], op.index[-1], index=op.index[:-1]),
        ops.GlobalPhase(angles[half:], index=op.index[:-1]),
    ]


def _tree(op: Operation, derive: Derive) -> list[Operation]:
    """One multiplexor a level. The CX after each cancels the multiplexor's own last one."""
    count = len(op.parameters) - 2 ** len(op.index)
    angles = derive(tree_angles, len(op.targets), op.parameters, count)
    steps = []
    for level, target in enumerate(op.targets):
        index = (*op.index, *op.targets[:level])
        steps.append(ops.RY(angles[: 2 ** len(index)], target, index=index))
        steps += [ops.CX(control, target) for control in index[-1:]]
        angles = angles[2 ** len(index) :]
    return steps


def _fourier(qubits: Sequence[int]) -> list[Operation]:
    if len(qubits) > _WIDEST_QFT:
        raise LimitError(
            f"A QFT on {len(qubits):,} qubits takes {len(qubits) * (len(qubits) - 1) // 2:,} "
            f"controlled phases. Use at most {_WIDEST_QFT} qubits."
        )
    steps = []
    for place, target in enumerate(qubits):
        steps.append(ops.H(target))
        for distance, control in enumerate(qubits[place + 1 :], start=1):
            steps.append(ops.CPhase(math.pi / 2**distance, control, target))
    return steps + [ops.SWAP(qubits[i], qubits[-1 - i]) for i in range(len(qubits) // 2)]


def _split(op: Operation) -> list[Operation]:
    """Rotate by quarters between flips on each half of the controls: linear in their number."""
    controls, target = [qubit for qubit, _ in op.controls], op.targets[0]
    first, second = controls[: len(controls) // 2], controls[len(controls) // 2 :]
    turn = Operation(op.name, [target], [p / 4 for p in op.parameters], index=op.index)
    flips = _ladder(first, second, target), _ladder(second, first, target)
    return [turn, *flips[0], turn.inverse(), *flips[1]] * 2


def _ladder(controls: list[int], spare: list[int], target: int) -> list[Operation]:
    """Flip `target` if all controls hold, borrowing spare qubits in whatever state they are."""
    chain = [*spare[: len(controls) - 2], target]
    down = [ops.CCX(controls[i + 2], chain[i], chain[i + 1]) for i in range(len(chain) - 1)][::-1]
    bottom = ops.CCX(controls[0], controls[1], chain[0])
    return [*down, bottom, *down[::-1], *down[1:], bottom, *down[:0:-1]]
