"""Count a circuit's gates after lowering."""

import functools

import attrs

from qgt.circuit.circuit import Circuit
from qgt.circuit.lowering import lower


@attrs.frozen
class Cost:
    """The size of a circuit in one-qubit gates and CX, with any two qubits wired together."""

    qubits: int
    one_qubit_gates: int
    two_qubit_gates: int
    depth: int


@functools.lru_cache(maxsize=4096)
def count(circuit: Circuit) -> Cost:
    """Return the cost of `circuit`, counted on its lowered gates.

    >>> from qgt import ops
    >>> count(Circuit(3, [ops.CCX(0, 1, 2)])).two_qubit_gates
    6
    """
    gates, depths = [0, 0, 0], [0] * circuit.qubits
    for op in lower.__wrapped__(circuit).circuit.operations:
        qubits = op.qubits
        gates[len(qubits)] += 1
        depth = 1 + max((depths[qubit] for qubit in qubits), default=0)
        for qubit in qubits:
            depths[qubit] = depth
    return Cost(circuit.qubits, gates[1], gates[2], max(depths))
