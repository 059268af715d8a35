"""`select`: run one of several circuits of the same shape, picked by an index register."""

import itertools
from collections.abc import Sequence

import attrs

from qgt.circuit.circuit import Circuit
from qgt.circuit.operation import Operation, as_qubits
from qgt.circuit.parameters import Input, Symbol, symbols_of
from qgt.errors import CircuitError


def select(index: Sequence[int], branches: Sequence[Circuit]) -> Circuit:
    """Return a circuit that runs `branches[j]` where the `index` qubits hold j.

    The branches may differ in their parameters alone. Each rotation or state preparation that
    differs becomes a multiplexed one; operations common to all branches stay as they are.

    >>> from qgt import ops
    >>> both = select([0], [Circuit(2, [ops.RY(angle, 1), ops.H(1)]) for angle in (0.1, 0.2)])
    >>> [(op.name, op.index) for op in both.operations]
    [('RY', (0,)), ('H', ())]
    """
    index = as_qubits(index)
    if len(branches) != 2 ** len(index) or len(set(index)) < len(index):
        raise CircuitError(
            f"select needs distinct index qubits and a branch for each of their values: "
            f"{index} has {2 ** len(index)} values for {len(branches)} branches."
        )
    if len({len(branch.operations) for branch in branches}) > 1:
        raise CircuitError("The branches of select differ in length. Control each one instead.")
    steps = zip(*(branch.operations for branch in branches), strict=True)
    width = max([*(branch.qubits for branch in branches), *(qubit + 1 for qubit in index)])
    return Circuit(width, [_merge(index, step) for step in steps])


def select_items(
    index: Sequence[int], circuit: Circuit, items: int, strides: Sequence[int]
) -> Circuit:
    """Return a circuit that runs `circuit` on item j of its inputs where the `index` holds j.

    Item j of group g starts at column j x `strides[g]`, so all items share a group whose stride
    is 0. Values of the index from `items` on take item 0.

    >>> from qgt import Input, ops
    >>> pair = select_items([0], Circuit(2, [ops.RY(Input(0), 1)]), items=2, strides=[3])
    >>> [symbol.index for symbol in pair.operations[0].parameters]
    [0, 3]
    """
    moves = [
        any(isinstance(p, Input) and strides[p.group] for p in symbols_of(op.parameters))
        for op in circuit.operations
    ]
    moving = Circuit(circuit.qubits, itertools.compress(circuit.operations, moves))

    def branch(item: int) -> Circuit:
        def moved(s: Symbol) -> Symbol:
            stride = isinstance(s, Input) and strides[s.group]
            return attrs.evolve(s, index=s.index + item * stride) if stride else s

        own = iter(moving.substitute(moved).operations)  # A shared matrix is not copied.
        pairs = zip(circuit.operations, moves, strict=True)
        return Circuit(circuit.qubits, [next(own) if move else op for op, move in pairs])

    return select(index, [*map(branch, range(items)), *[circuit] * (2 ** len(index) - items)])


def _merge(index: tuple[int, ...], step: tuple[Operation, ...]) -> Operation:
    first = step[0]
    if len({(op.name, op.targets, op.controls, op.index) for op in step}) > 1:
        raise CircuitError(
            f"The branches of select differ in shape at {first.label} on {first.qubits}: only "
            "parameters may differ. Control each branch instead."
        )
    if set(index) & set(first.qubits):
        raise CircuitError(f"A branch acts on the index qubits {index}. Move it to other qubits.")
    if all(op == first for op in step):
        return first
    parameters = [parameter for op in step for parameter in op.parameters]
    return attrs.evolve(first, parameters=parameters, index=(*index, *first.index))
