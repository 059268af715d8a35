"""Gradients by Lightning's adjoint method, which differentiates expectations only.

A row's gradient is that of one observable, made from the upstream gradient. PennyLane's own bridge
to torch is not used, because it rounds Lightning's results to float32.
"""

from typing import Any

import numpy as np
import pennylane as qml
import torch
from pennylane.tape import QuantumScript
from scipy import sparse
from torch import Tensor

from qgt import Expectations, Probabilities
from qgt.circuit import Symbol
from qgt.execution import Job, first_order
from qgt_backends.pennylane.translation import measurements, operations
from qgt_backends.sdk import Array


class Adjoint(torch.autograd.Function):
    """Give `values`, the job's results at `angles`, a backward pass on the device of that name."""

    @staticmethod
    def forward(ctx: Any, angles: Tensor, values: Tensor, job: Job, name: str) -> Tensor:
        ctx.save_for_backward(angles)
        ctx.job, ctx.device_name = job, name
        return values.clone()

    @staticmethod
    @first_order
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None, None, None]:
        (angles,) = ctx.saved_tensors
        rows = zip(angles.tolist(), upstream.numpy(force=True), strict=True)
        tapes = [_tape(ctx.job, row, pull) for row, pull in rows]
        device = qml.device(ctx.device_name, wires=len(tapes[0].wires))
        config = device.setup_execution_config(
            qml.devices.ExecutionConfig(gradient_method="adjoint")
        )
        slopes = np.array(device.compute_derivatives(tapes, config))
        return torch.from_numpy(slopes).reshape(angles.shape), None, None, None


def _tape(job: Job, angles: list[float], pull: Array) -> QuantumScript:
    """Return a tape whose expectation is Re <pull|result>."""
    steps, wires = operations(job.circuit, angles), job.circuit.qubits
    if isinstance(job.measurement, Expectations):
        observable = qml.dot(pull.tolist(), [mean.obs for mean in measurements(job.measurement)])
    elif isinstance(job.measurement, Probabilities):
        bits = np.unravel_index(np.arange(2**wires), [2] * wires)
        outcomes = tuple(bits[qubit] for qubit in job.measurement.qubits)
        diagonal = pull.reshape([2] * len(outcomes))[outcomes].astype(complex)
        observable = qml.SparseHamiltonian(sparse.diags(diagonal, format="csr"), range(wires))
    else:  # A phase shows only against another branch: one more wire keeps |0...0> in it.
        steps = [qml.H(wires), *(qml.ctrl(step, wires) for step in steps)]
        places = 2 * np.arange(len(pull)) + 1, np.zeros(len(pull), dtype=int)
        half = sparse.csr_matrix((pull, places), shape=[2 * len(pull)] * 2)
        observable = qml.SparseHamiltonian(half + half.conj().T, range(wires + 1))
    parameters = [p for op in job.circuit.operations for p in op.parameters]
    trainable = [place for place, p in enumerate(parameters) if isinstance(p, Symbol)]
    return QuantumScript(steps, [qml.expval(observable)], trainable_params=trainable)
