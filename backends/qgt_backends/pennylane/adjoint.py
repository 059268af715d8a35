"""Probabilities and states by Lightning's adjoint method, which differentiates expectations only.

A row's gradient is that of one sparse observable, made from the upstream gradient.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pennylane as qml
import torch
from pennylane.tape import QuantumScript
from scipy import sparse
from torch import Tensor

from qgt import Probabilities
from qgt.execution import Job, first_order
from qgt_backends.pennylane.translation import operations
from qgt_backends.sdk import Array


class Adjoint(torch.autograd.Function):
    """Give `values`, the job's results at `angles`, a backward pass on `device(wires)`."""

    @staticmethod
    def forward(
        ctx: Any, angles: Tensor, values: Tensor, job: Job, device: Callable[[int], Any]
    ) -> Tensor:
        ctx.save_for_backward(angles)
        ctx.job, ctx.device = job, device
        return values.clone()

    @staticmethod
    @first_order
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None, None, None]:
        with torch.enable_grad():
            angles = ctx.saved_tensors[0].detach().requires_grad_()
            pulls = upstream.numpy(force=True)
            tapes = [_tape(ctx.job, row, pull) for row, pull in zip(angles, pulls, strict=True)]
            device = ctx.device(len(tapes[0].wires))
            means = qml.execute(tapes, device, diff_method="adjoint", interface="torch")
            (gradient,) = torch.autograd.grad(sum(means), angles)
        return gradient, None, None, None


def _tape(job: Job, angles: Tensor, pull: Array) -> QuantumScript:
    """Return a tape whose expectation is Re <pull|result>."""
    steps, wires = operations(job.circuit, angles), job.circuit.qubits
    if isinstance(job.measurement, Probabilities):
        bits = np.unravel_index(np.arange(2**wires), [2] * wires)
        outcomes = tuple(bits[qubit] for qubit in job.measurement.qubits)
        matrix = sparse.diags(pull.reshape([2] * len(outcomes))[outcomes].astype(complex))
    else:  # A phase shows only against another branch: one more wire keeps |0...0> in it.
        steps = [qml.H(wires), *(qml.ctrl(step, wires) for step in steps)]
        wires += 1
        places = 2 * np.arange(len(pull)) + 1, np.zeros(len(pull), dtype=int)
        half = sparse.coo_matrix((pull, places), shape=(2**wires, 2**wires))
        matrix = half + half.conj().T
    return QuantumScript(steps, [qml.expval(qml.SparseHamiltonian(matrix.tocsr(), range(wires)))])
