"""The PennyLane backend's options and capabilities, and its batches as broadcast tapes."""

from collections.abc import Iterable
from typing import Any

import attrs
import pennylane as qml
import torch
from pennylane.tape import QuantumScript
from torch import Tensor

from qgt import Circuit, Expectations, Weight
from qgt.execution import Capabilities, Job
from qgt_backends.pennylane.translation import GATES, measurements, operations
from qgt_backends.sdk import MOST_QUBITS, SdkBackend

_SIMULATOR = Capabilities(
    operations=GATES,
    measurements={"Statevector", "Probabilities", "Expectations"},
    shots=True,
    seeding=True,
    gradients=("backprop",),
    max_qubits=MOST_QUBITS,
)


@attrs.frozen
class PennyLaneBackend(SdkBackend[QuantumScript]):
    """PennyLane's `default.qubit`."""

    @property
    def capabilities(self) -> Capabilities:
        return _SIMULATOR

    def _build(self, circuit: Circuit, values: Iterable[Any]) -> QuantumScript:
        return QuantumScript(operations(circuit, values))

    def _run(self, job: Job, angles: Tensor) -> Tensor:
        device = qml.device("default.qubit", wires=job.circuit.qubits, seed=job.seed)
        return _broadcast(device, job, angles)


def _broadcast(device: Any, job: Job, angles: Tensor) -> Tensor:
    """Run all rows as one tape, in which a weight is one number and an input an array."""
    table = angles.T.contiguous() if job.gradient else angles.T.numpy(force=True)
    shared = [isinstance(symbol, Weight) for symbol in job.circuit.symbols]
    values = [column[0] if same else column for column, same in zip(table, shared, strict=True)]
    tape = QuantumScript(operations(job.circuit, values), measurements(job.measurement), job.shots)
    copies = len(angles) if job.shots is not None and all(shared) else 1
    results = qml.execute(
        [tape] * copies,
        device,
        diff_method=job.gradient,
        interface="torch" if job.gradient else None,
        cache=False,
    )
    return torch.cat([_rows(result, job) for result in results]).expand(len(angles), -1)


def _rows(result: Any, job: Job) -> Tensor:
    if isinstance(job.measurement, Expectations):
        means = result if len(job.measurement.paulis) > 1 else [result]
        result = torch.stack(torch.broadcast_tensors(*map(torch.as_tensor, means)), -1)
    return torch.as_tensor(result).reshape(-1, job.measurement.size(job.circuit.qubits))
