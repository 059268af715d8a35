"""Count a circuit's gates after lowering, without writing the lowered circuit out.

Lowering depends on an operation's shape alone, so each shape is decomposed once. The Gray code of
a multiplexor, which holds nearly all gates of a large circuit, is kept as a single step.
"""

import functools
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

import attrs

from qgt.circuit.circuit import Circuit
from qgt.circuit.decompositions import Formula, decompose
from qgt.circuit.gates import BASIS, GATES
from qgt.circuit.lowering import cancel
from qgt.circuit.operation import Operation
from qgt.circuit.parameters import Input, Parameter, Symbol, symbols_of

_SYMBOL, _CONSTANT = Input(0), Input(1)  # Stand-ins for the two kinds of parameter.
_GRAY = "Gray"  # On n index qubits and a target: 2^n rotations with a CX between each two.


@attrs.frozen
class Cost:
    """The size of a circuit in one-qubit gates and CX, with any two qubits wired together.

    Attributes:
        qubits: The number of qubits.
        one_qubit_gates: The number of gates on one qubit.
        two_qubit_gates: The number of CX gates.
        depth: The length of the longest chain of gates that must run one after another.
    """

    qubits: int
    one_qubit_gates: int
    two_qubit_gates: int
    depth: int


class _Step(NamedTuple):
    name: str
    qubits: tuple[int, ...]
    symbolic: bool = False


@functools.lru_cache(maxsize=4096)
def count(circuit: Circuit) -> Cost:
    """Return the size of `circuit` once it is rewritten in one-qubit gates and CX.

    >>> from qgt import ops
    >>> count(Circuit(3, [ops.CCX(0, 1, 2)])).two_qubit_gates
    6
    """
    gates, depths = [0, 0, 0], [0] * circuit.qubits
    steps = (step for op in circuit.operations for step in _steps(op, False))
    basic = all(op.label in BASIS and not op.index for op in circuit.operations)
    for name, qubits, _ in steps if basic else cancel(steps):
        if name == _GRAY:
            rotations = 2 ** (len(qubits) - 1)
            gates[1] += rotations
            gates[2] += rotations - 1
            _deepen(depths, qubits)
        else:
            gates[len(qubits)] += 1
            depth = 1 + max((depths[qubit] for qubit in qubits), default=0)
            for qubit in qubits:
                depths[qubit] = depth
    return Cost(circuit.qubits, gates[1], gates[2], max(depths))


def count_angles(circuit: Circuit, groups: Collection[int]) -> int:
    """Return how many rotations depend on some of a circuit's inputs or on its weights.

    Args:
        circuit: The circuit. It is counted in one-qubit gates and CX.
        groups: The numbers of the groups of inputs. The weights are group -1.

    >>> from qgt import Weight, ops
    >>> count_angles(Circuit(2, [ops.RY(Input(0), 0), ops.CRY(Weight(0), 0, 1)]), [-1])
    2
    """
    return sum(
        2 ** (len(step.qubits) - 1)
        for op in circuit.operations
        if any(symbol.group in groups for symbol in symbols_of(op.parameters))
        for step in _steps(op, True)
        if step.symbolic and step.qubits
    )


def _steps(op: Operation, symbolic: bool) -> Iterator[_Step]:
    qubits, bits = op.qubits, tuple(bit for _, bit in op.controls)
    for step in _lowered(op.name, bits, len(op.index), len(op.targets), symbolic):
        yield _Step(step.name, tuple([qubits[q] for q in step.qubits]), step.symbolic)


@functools.lru_cache(maxsize=4096)
def _lowered(
    name: str, bits: tuple[int, ...], index: int, targets: int, symbolic: bool
) -> tuple[_Step, ...]:
    """Lower an operation whose control, index and target qubits are numbered in that order."""
    gate, qubits = GATES[name], tuple(range(len(bits) + index + targets))
    if "C" * len(bits) + name in BASIS and all(bits) and not index:
        return (_Step(name, qubits, symbolic),)
    if name in ("Unprepare", "InverseQFT"):
        return _lowered(gate.inverse, bits, index, targets, symbolic)[::-1]
    if name in ("RY", "RZ") and not bits:
        return _Step(_GRAY, qubits, symbolic), _Step("X", qubits[-2:])
    each = 2**targets if gate.amplitudes else int(gate.generator is not None)
    op = Operation(
        name,
        qubits[len(bits) + index :],
        (_SYMBOL if symbolic else _CONSTANT,) * (each << index),
        enumerate(bits),
        qubits[len(bits) : len(bits) + index],
    )
    parts = decompose(op, _stand_in)
    return tuple(step for part in parts for step in _steps(part, _any_symbol(part.parameters)))


def _stand_in(
    formula: Formula, argument: int, sources: tuple[Parameter, ...], count: int
) -> tuple[Parameter, ...]:
    return (_SYMBOL if _any_symbol(sources) else _CONSTANT,) * count


def _any_symbol(parameters: Iterable[Parameter]) -> bool:
    """Tell whether any parameter is `_SYMBOL` or a multiple of it."""
    return any(p is not _CONSTANT and isinstance(p, Symbol) and p.index == 0 for p in parameters)


def _deepen(depths: list[int], qubits: tuple[int, ...]) -> None:
    """Pass a Gray code. Its gates all touch the target, and read the same in both directions."""
    *index, target = qubits
    first = {qubit: 2 << place for place, qubit in enumerate(index)}  # its first CX's position
    start = max(depths[target], *(depths[qubit] + 1 - at for qubit, at in first.items()))
    depths[target] = start + 2 ** len(qubits) - 1
    for qubit, at in first.items():
        depths[qubit] = depths[target] + 1 - at
