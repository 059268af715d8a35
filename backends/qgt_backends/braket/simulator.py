"""Run a batch on Braket's local simulator, row by row.

Its time goes into parsing each program: `run_batch` is no faster on a core, and `inputs=` slower.
"""

import numpy as np
from braket.circuits import Circuit, Observable, observables
from braket.devices import LocalSimulator
from braket.tasks import GateModelQuantumTaskResult

from qgt import Expectations, Probabilities
from qgt.execution import Job, Measurement
from qgt_backends.braket.translation import build
from qgt_backends.sdk import Array, marginal, shares


def simulate(job: Job, angles: Array) -> Array:
    """Return the job's results for the rows of `angles`."""
    simulator, rows = LocalSimulator("braket_sv"), []
    for row in angles.tolist():
        program = build(job.circuit, row)
        if job.shots is None:
            _ask(program, job.measurement)
        rows.append(_read(simulator.run(program, shots=job.shots or 0).result(), job))
    return np.array(rows)


def _read(result: GateModelQuantumTaskResult, job: Job) -> Array:
    """Return one task's result as the row that the job's measurement asks for."""
    measurement = job.measurement
    if isinstance(measurement, Probabilities) and job.shots is not None:
        columns = [result.measured_qubits.index(qubit) for qubit in measurement.qubits]
        return shares(result.measurements[:, columns])
    if isinstance(measurement, Probabilities):
        return marginal(result.values[0], sorted(measurement.qubits), measurement.qubits)
    if isinstance(measurement, Expectations):
        means = dict(zip(dict.fromkeys(measurement.paulis), result.values, strict=True))
        return np.array([means[word] for word in measurement.paulis], dtype=float)
    return np.asarray(result.values[0], dtype=complex)


def _ask(program: Circuit, measurement: Measurement) -> None:
    if isinstance(measurement, Expectations):
        for word in dict.fromkeys(measurement.paulis):
            program.expectation(*_observable(word))
    elif isinstance(measurement, Probabilities):
        program.probability(sorted(measurement.qubits))  # It permutes other orders wrongly.
    else:
        program.state_vector()


def _observable(word: str) -> tuple[Observable, list[int]]:
    qubits = [qubit for qubit, letter in enumerate(word) if letter != "I"] or [0]
    factors = [getattr(observables, word[qubit])() for qubit in qubits]
    return observables.TensorProduct(factors) if factors[1:] else factors[0], qubits
