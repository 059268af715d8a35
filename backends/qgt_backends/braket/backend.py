"""The Braket backend's options and capabilities."""

from collections.abc import Iterable
from typing import Any

import attrs
from braket import circuits
from torch import Tensor

from qgt import Circuit
from qgt.execution import Capabilities, Job
from qgt_backends.braket.simulator import simulate
from qgt_backends.braket.translation import GATES, build
from qgt_backends.sdk import Array, SdkBackend

_SIMULATOR = Capabilities(
    operations=GATES,
    measurements={"Statevector", "Probabilities", "Expectations"},
    shots=True,
    max_qubits=26,
)


@attrs.frozen
class BraketBackend(SdkBackend[circuits.Circuit]):
    """Braket's local state-vector simulator. It takes no seed."""

    @property
    def capabilities(self) -> Capabilities:
        return _SIMULATOR

    def _build(self, circuit: Circuit, values: Iterable[Any]) -> circuits.Circuit:
        return build(circuit, values)

    def _run(self, job: Job, angles: Tensor) -> Array:
        return simulate(job, angles.numpy(force=True))
