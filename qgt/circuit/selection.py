"""`select`: run one of several circuits of the same shape, picked by an index register."""

import itertools
from collections.abc import Sequence

import attrs

from qgt.circuit.circuit import Circuit
from qgt.circuit.operation import Operation, as_qubits
from qgt.circuit.parameters import Input, Symbol, symbols_of
from qgt.errors import CircuitError


def select(index: Sequence[int], branches: Sequence[Circuit]) -> Circuit:
    """Return a circuit that runs one of several circuits, chosen by the value of some qubits.

    Each rotation or state preparation that differs between the branches becomes a multiplexed one.
    Operations that are common to all branches stay as they are.

    Args:
        index: The qubits that choose, most significant first.
        branches: One circuit for each value of those qubits. They may differ in their parameters
            alone.

    Raises:
        CircuitError: If the number of branches is wrong, or they differ in their gates.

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
    """Return a circuit that runs another on one item of its inputs, chosen by some qubits.

    Args:
        index: The qubits whose value j picks item j. Values from `items` on pick item 0.
        circuit: The circuit for item 0.
        items: The number of items.
        strides: For each group of inputs, the number of columns from one item to the next. All
            items share a group whose stride is 0.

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
