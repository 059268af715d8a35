"""Find and remove the gates that entangle a trainable circuit."""

import functools

from qgt.circuit.circuit import Circuit
from qgt.circuit.gates import GATES
from qgt.circuit.operation import Operation


@functools.lru_cache(maxsize=256)
def without_entanglers(circuit: Circuit, flags: tuple[int, ...]) -> Circuit:
    """Return a trainable circuit without the plain two-qubit gates that touch no flag."""
    ancillas = set(flags) if len(flags) < circuit.qubits else set()
    kept = [op for op in circuit.operations if not _is_plain_pair(op) or ancillas & {*op.qubits}]
    return Circuit(circuit.qubits, kept)


def _is_plain_pair(op: Operation) -> bool:
    """Tell a gate on two qubits from a loader, a multiplexor or a QFT that happens to span two."""
    return len(op.qubits) == 2 and not op.index and GATES[op.name].targets is not None
