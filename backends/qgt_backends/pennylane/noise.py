"""The noise model on PennyLane's `default.mixed`."""

import functools
import itertools
from typing import Any

import numpy as np
import pennylane as qml
from pennylane.tape import QuantumScript

from qgt import Circuit, Noise
from qgt_backends.pennylane.translation import GATES
from qgt_backends.sdk import Array, gates, pauli_error


def density(circuit: Circuit, qubits: tuple[int, ...], noise: Noise, angles: Array) -> Array:
    """Return the exact outcomes of `qubits` for the rows of `angles`, from one broadcast tape."""
    steps = []
    for (op, values), errors in zip(gates(circuit, angles.T), noise.errors(circuit), strict=True):
        steps.append(GATES[op.label](*values, wires=op.qubits))
        depolarizing = errors.depolarizing
        if depolarizing and len(op.qubits) == 1:
            steps.append(qml.DepolarizingChannel(pauli_error(depolarizing, 1), wires=op.qubits))
        elif depolarizing:
            steps.append(qml.QubitChannel(_two_qubit_kraus(depolarizing), wires=op.qubits))
        for wire, damping, blur in zip(op.qubits, errors.damping, errors.dephasing, strict=True):
            steps += [qml.AmplitudeDamping(damping, wires=wire)] if damping else []
            steps += [qml.PhaseDamping(blur, wires=wire)] if blur else []
    tape = QuantumScript(steps, [qml.probs(wires=qubits)])
    device = qml.device("default.mixed", wires=circuit.qubits)
    (chances,) = qml.execute([tape], device, diff_method=None, cache=False)
    return np.broadcast_to(chances, (len(angles), 2 ** len(qubits))).copy()


@functools.lru_cache(maxsize=16)
def _two_qubit_kraus(depolarizing: float) -> list[Any]:
    """PennyLane has no two-qubit depolarizing channel of its own."""
    paulis = [gate.compute_matrix() for gate in (qml.Identity, qml.X, qml.Y, qml.Z)]
    error, words = pauli_error(depolarizing, 2), itertools.product(paulis, repeat=2)
    chances = [1 - error, *[error / 15] * 15]
    return [chance**0.5 * np.kron(*word) for chance, word in zip(chances, words, strict=True)]
