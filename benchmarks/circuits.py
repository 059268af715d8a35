"""The layered circuits that the benchmarks share."""

import qgt
from qgt.circuit import Operation, ops


def ring(qubits):
    return [(qubit, (qubit + 1) % qubits) for qubit in range(qubits)]


def layered(qubits, layers, gates=("RY", "RZ"), entangler="CX", pairs=ring):
    """Return RY loading and layers of rotations and two-qubit gates, and the words of every <Z>."""
    weights = map(qgt.Weight, range(layers * qubits * len(gates)))
    steps = [ops.RY(qgt.Input(q), q) for q in range(qubits)]
    for _ in range(layers):
        steps += [Operation(gate, [q], [next(weights)]) for q in range(qubits) for gate in gates]
        steps += [getattr(ops, entangler)(*pair) for pair in pairs(qubits)]
    words = ["I" * q + "Z" + "I" * (qubits - 1 - q) for q in range(qubits)]
    return qgt.Circuit(qubits, steps), qgt.Expectations(words)
