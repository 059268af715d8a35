"""The layered circuits that the benchmarks share."""

import itertools

import qgt
from qgt.circuit import Operation, ops


def ring(qubits):
    return [(qubit, (qubit + 1) % qubits) for qubit in range(qubits)]


def turns(entangler):
    """Tell whether a two-qubit gate has an angle."""
    return "R" in entangler


def layered(qubits, layers, gates=("RY", "RZ"), entangler="CX", pairs=ring):
    """Return RY loading and layers of rotations and two-qubit gates, and the words of every <Z>."""
    weights = map(qgt.Weight, itertools.count())
    steps = [ops.RY(qgt.Input(q), q) for q in range(qubits)]
    for _ in range(layers):
        steps += [Operation(gate, [q], [next(weights)]) for q in range(qubits) for gate in gates]
        angles = [[next(weights)] if turns(entangler) else [] for _ in pairs(qubits)]
        steps += [
            getattr(ops, entangler)(*angle, *pair)
            for angle, pair in zip(angles, pairs(qubits), strict=True)
        ]
    words = ["I" * q + "Z" + "I" * (qubits - 1 - q) for q in range(qubits)]
    return qgt.Circuit(qubits, steps), qgt.Expectations(words)
