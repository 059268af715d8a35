"""The noise model on Braket's local density simulator."""

import functools

import numpy as np
from braket import circuits
from braket.circuits.serialization import IRType
from braket.devices import LocalSimulator
from braket.ir.openqasm import Program

from qgt import Circuit, Noise
from qgt_backends.braket.translation import GATES
from qgt_backends.sdk import Array, gates, marginal, pauli_error


def density(circuit: Circuit, qubits: tuple[int, ...], noise: Noise, angles: Array) -> Array:
    """Return the exact outcomes of `qubits` for the rows of `angles`."""
    program, names = _template(circuit, qubits, noise)
    simulator, rows = LocalSimulator("braket_dm"), []
    for row in angles.tolist():
        bound = program.copy(update={"inputs": dict(zip(names, row, strict=True))})
        (chances,) = simulator.run(bound, shots=0).result().values
        rows.append(marginal(chances, sorted(qubits), qubits))
    return np.array(rows)


@functools.lru_cache(maxsize=128)
def _template(circuit: Circuit, qubits: tuple[int, ...], noise: Noise) -> tuple[Program, list[str]]:
    names = [f"p_{column}" for column in range(len(circuit.symbols))]
    program = circuits.Circuit().i(range(circuit.qubits))  # Braket would drop idle qubits.
    steps = gates(circuit, map(circuits.FreeParameter, names))
    for (op, angles), errors in zip(steps, noise.errors(circuit), strict=True):
        getattr(program, GATES[op.label])(*op.qubits, *angles)
        if errors.depolarizing:
            mix = program.two_qubit_depolarizing if op.controls else program.depolarizing
            mix(*op.qubits, probability=pauli_error(errors.depolarizing, len(op.qubits)))
        for qubit, damping, blur in zip(op.qubits, errors.damping, errors.dephasing, strict=True):
            if damping:
                program.amplitude_damping(qubit, gamma=damping)
            if blur:
                program.phase_damping(qubit, gamma=blur)
    program.probability(sorted(qubits))  # It permutes other orders wrongly.
    return program.to_ir(IRType.OPENQASM), names
