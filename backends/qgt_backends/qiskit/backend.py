"""The Qiskit backend's options and capabilities."""

from collections.abc import Iterable
from typing import Any

import attrs
from qiskit import QuantumCircuit
from torch import Tensor

from qgt import Circuit
from qgt.execution import Capabilities, Job
from qgt_backends.qiskit.aer import simulate
from qgt_backends.qiskit.translation import OPERATIONS, build
from qgt_backends.sdk import MOST_QUBITS, Array, SdkBackend

_AER = Capabilities(
    operations=OPERATIONS,
    measurements={"Statevector", "Probabilities", "Expectations"},
    shots=True,
    seeding=True,
    max_qubits=MOST_QUBITS,
)


@attrs.frozen
class QiskitBackend(SdkBackend[QuantumCircuit]):
    """Aer's state-vector simulator."""

    @property
    def capabilities(self) -> Capabilities:
        return _AER

    def _build(self, circuit: Circuit, values: Iterable[Any]) -> QuantumCircuit:
        return build(circuit, values)

    def _run(self, job: Job, angles: Tensor) -> Array:
        return simulate(job, angles.numpy(force=True))
