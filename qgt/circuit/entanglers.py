"""Find and remove the gates that entangle a trainable circuit."""

import functools

from qgt.circuit.circuit import Circuit
from qgt.circuit.gates import GATES
from qgt.circuit.operation import Operation


@functools.lru_cache(maxsize=256)
def with_marks(circuit: Circuit, flags: tuple[int, ...], *, trainable: bool) -> Circuit:
    """Return the circuit with every unmarked gate marked as an entangler or as none.

    In a `trainable` circuit, the entanglers are the plain two-qubit gates that touch no flag.
    Where every qubit is a flag, as when an overlap is read as the chance of all zeros, the flags
    are the data and protect nothing. A circuit that is not trainable has no entanglers.
    """
    ancillas = set(flags) if len(flags) < circuit.qubits else set()

    def marked(op: Operation) -> Operation:
        if op.entangler is not None:
            return op
        found = trainable and _is_plain_pair(op) and ancillas.isdisjoint(op.qubits)
        return op.marked(entangler=found)

    return Circuit(circuit.qubits, map(marked, circuit.operations))


@functools.lru_cache(maxsize=256)
def without_entanglers(circuit: Circuit) -> Circuit:
    """Return the circuit without the gates that are marked as entanglers.

    >>> from qgt import ops
    >>> circuit = Circuit(2, [ops.H(0), ops.CX(0, 1).marked(entangler=True), ops.CZ(0, 1)])
    >>> [op.label for op in without_entanglers(circuit).operations]
    ['H', 'CZ']
    """
    return Circuit(circuit.qubits, [op for op in circuit.operations if not op.entangler])


def _is_plain_pair(op: Operation) -> bool:
    """Tell a gate on two qubits from a loader, a multiplexor or a QFT that happens to span two."""
    return len(op.qubits) == 2 and not op.index and GATES[op.name].targets is not None
