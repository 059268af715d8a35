"""Run a batch on Aer, which binds all rows to one circuit inside its own kernel."""

import functools

import attrs
import numpy as np
from qiskit import QuantumCircuit
from qiskit.quantum_info import Pauli
from qiskit_aer import AerSimulator

from qgt import Circuit, Expectations, Probabilities
from qgt.errors import LimitError
from qgt.execution import Job, Measurement
from qgt_backends.qiskit.translation import measure, symbolic
from qgt_backends.sdk import Array

_FEW_QUBITS = 6


def simulate(job: Job, angles: Array) -> Array:
    """Return the job's results for the rows of `angles`."""
    measurement, qubits = job.measurement, job.circuit.qubits
    if isinstance(measurement, Expectations) and (signs := _signs(measurement)) is not None:
        return simulate(attrs.evolve(job, measurement=Probabilities(range(qubits))), angles) @ signs
    program = _template(job.circuit, measurement, job.shots is not None)
    columns = zip(program.parameters, angles.T, np.ptp(angles, axis=0), strict=True)
    fixed, bound = {}, {}  # Aer binds row by row, so it is given only the angles that vary.
    for parameter, column, varies in columns:
        if varies:
            bound[parameter] = column.tolist()
        else:
            fixed[parameter] = column[0]
    program = program.assign_parameters(fixed)
    running = _simulator().run(
        program if bound else [program] * len(angles),
        parameter_binds=[bound] if bound else None,
        runtime_parameter_bind_enable=bool(bound),
        shots=job.shots or 1,
        seed_simulator=job.seed,
    )
    result = running.result()
    if not result.success:
        raise LimitError(f"Aer could not run this circuit: {result.status}. Use a smaller one.")
    rows = [row.data for row in result.results]
    if job.shots is not None:
        counts = np.zeros((len(rows), measurement.size(qubits)))
        for counted, row in zip(counts, rows, strict=True):
            counted[[int(outcome, 16) for outcome in row.counts]] = list(row.counts.values())
        return counts / job.shots
    if isinstance(measurement, Probabilities):
        return np.array([row.probabilities for row in rows])
    if isinstance(measurement, Expectations):
        return np.array([[getattr(row, word) for word in measurement.paulis] for row in rows])
    states = np.array([row.statevector.data for row in rows]).reshape(-1, *[2] * qubits)
    return states.transpose(0, *range(qubits, 0, -1)).reshape(len(rows), -1)


@functools.lru_cache(maxsize=128)
def _signs(measurement: Expectations) -> Array | None:
    """Return the eigenvalues of short words of Z: one saved result costs less than one for each."""
    words = measurement.paulis
    if len(words[0]) > _FEW_QUBITS or not set("".join(words)) <= {"I", "Z"}:
        return None
    return measurement.eigenvalues(range(len(words[0]))).astype(float)


@functools.cache
def _simulator() -> AerSimulator:
    return AerSimulator(method="statevector")


@functools.lru_cache(maxsize=128)
def _template(circuit: Circuit, measurement: Measurement, sampled: bool) -> QuantumCircuit:
    program = symbolic(circuit)
    if isinstance(measurement, Probabilities) and sampled:
        measure(program, measurement.qubits)
    elif isinstance(measurement, Probabilities):
        program.save_probabilities(measurement.qubits[::-1])
    elif isinstance(measurement, Expectations):
        for word in dict.fromkeys(measurement.paulis):
            program.save_expectation_value(Pauli(word[::-1]), range(circuit.qubits), label=word)
    else:
        program.save_statevector()
    return program
