"""Run a batch on Braket's local simulator, row by row: `run_batch` is no faster on a core."""

import functools

import numpy as np
from braket.circuits import FreeParameter, Observable, observables
from braket.circuits.serialization import IRType
from braket.devices import LocalSimulator
from braket.ir.openqasm import Program
from braket.tasks import GateModelQuantumTaskResult

from qgt import Circuit, Expectations, Probabilities
from qgt.execution import Job, Measurement
from qgt_backends.braket.translation import build
from qgt_backends.sdk import Array, marginal, shares


def simulate(job: Job, angles: Array) -> Array:
    """Return the job's results for the rows of `angles`."""
    program, names = _template(job.circuit, job.measurement, job.shots is not None)
    simulator, rows = LocalSimulator("braket_sv"), []
    for row in angles.tolist():
        bound = program.copy(update={"inputs": dict(zip(names, row, strict=True))})
        rows.append(read(simulator.run(bound, shots=job.shots or 0).result(), job))
    return np.array(rows)


def read(result: GateModelQuantumTaskResult, job: Job) -> Array:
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


@functools.lru_cache(maxsize=128)
def _template(
    circuit: Circuit, measurement: Measurement, sampled: bool
) -> tuple[Program, list[str]]:
    names = [f"p_{column}" for column in range(len(circuit.symbols))]
    program = build(circuit, map(FreeParameter, names))
    if isinstance(measurement, Expectations):
        for word in dict.fromkeys(measurement.paulis):
            program.expectation(*_observable(word))
    elif not isinstance(measurement, Probabilities):
        program.state_vector()
    elif not sampled:
        program.probability(sorted(measurement.qubits))  # It permutes other orders wrongly.
    return program.to_ir(IRType.OPENQASM), names


def _observable(word: str) -> tuple[Observable, list[int]]:
    qubits = [qubit for qubit, letter in enumerate(word) if letter != "I"] or [0]
    factors = [getattr(observables, word[qubit])() for qubit in qubits]
    return observables.TensorProduct(factors) if factors[1:] else factors[0], qubits
