"""Backends to compare with."""

import attrs
import torch
from torch import Tensor

from qgt.circuit import BASIS, GATES
from qgt.execution import Backend, Capabilities, Job
from qgt_conformance import oracle


class OracleBackend(Backend):
    """The NumPy oracle as a backend. It takes operations whole, with any controls and index."""

    capabilities = Capabilities(
        operations={*GATES, "CX", "controlled", "multiplexed"},
        measurements={"Statevector", "Probabilities", "Expectations"},
        flags=True,
    )

    def execute(self, job: Job) -> Tensor:
        bindings = job.bindings
        inputs = [bindings.flatten(group).numpy(force=True) for group in bindings.inputs]
        weights = bindings.weights.numpy(force=True)
        values = oracle.measure(job.circuit, job.measurement, inputs, weights)
        return torch.from_numpy(values).expand(bindings.rows, -1)


@attrs.frozen
class InBasis(Backend):
    """Another backend, given only one-qubit gates and CX: the circuits that the bill counts."""

    inner: Backend

    @property
    def capabilities(self) -> Capabilities:
        return attrs.evolve(self.inner.capabilities, operations=BASIS)

    def execute(self, job: Job) -> Tensor:
        return self.inner.execute(job)
