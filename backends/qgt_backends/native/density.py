"""Exact results under gate noise: feed a batch to the density kernel, and differentiate it."""

from typing import Any

import attrs
import numpy as np
import torch
from torch import Tensor

from qgt import Noise, Probabilities
from qgt.errors import LimitError
from qgt.execution import Job, first_order
from qgt_backends.native.density_kernel import evolve
from qgt_backends.native.density_planner import DensityPlan, plan_density
from qgt_backends.native.packs import prototype
from qgt_backends.native.threads import together
from qgt_backends.native.trajectories import average_trajectories

MOST_QUBITS = 12
"""The widest circuit whose density matrix is simulated."""

_TILE_BYTES = 64  # A pack's size: one AVX-512 register, or two of AVX2.
_WIDE_LIMIT = 2**29  # Past this many bytes for a tile, rows are taken one at a time.
_THREAD_WORK = 2**19  # Less is not worth a thread.
_REMEDY = "Set the noise's trajectories, say to 200, for a seeded estimate from pure states"


def noisy_outcomes(job: Job, noise: Noise, budget: int) -> Tensor:
    """Return (rows, outcomes) under gate noise, within `budget` bytes."""
    assert isinstance(job.measurement, Probabilities)
    circuit, read, bindings = job.circuit, job.measurement.qubits, job.bindings
    if circuit.qubits > MOST_QUBITS and noise.trajectories is None:
        raise LimitError(
            f"The native backend simulates noise exactly on up to {MOST_QUBITS} qubits, and this "
            f"circuit has {circuit.qubits}. {_REMEDY}."
        )
    if bindings.rows * 8 << len(read) > budget:
        raise LimitError(
            f"The outcomes of {len(read)} qubits for {bindings.rows} rows pass the native "
            "backend's budget. Use fewer qubits or rows, or raise the backend's option memory_gib."
        )
    angles = bindings.table(circuit.symbols).cpu()
    if noise.trajectories is not None:
        return average_trajectories(circuit, read, angles, noise, job.seed, budget)
    plan = plan_density(circuit, read, noise)
    differentiate = job.gradient is not None and angles.requires_grad
    row_bytes = _packs(plan, differentiate) * angles.itemsize
    if row_bytes > budget:
        instead = "Use the gradient 'parameter-shift'" if differentiate else _REMEDY
        raise LimitError(
            f"The native backend would need {row_bytes / 2**30:.4g} GiB for one row of this noisy "
            f"circuit, and its budget is {budget / 2**30:.4g} GiB. {instead}, or raise the "
            "backend's option memory_gib."
        )
    batch = _Batch(plan, noise, budget)
    result: Tensor = _Density.apply(angles, batch) if differentiate else batch.forward(angles)  # type: ignore[no-untyped-call]
    return result


def _packs(plan: DensityPlan, differentiate: bool) -> int:
    return 24 + plan.peak + (plan.peak + plan.tape) * differentiate


@attrs.frozen
class _Batch:
    plan: DensityPlan
    noise: Noise
    budget: int

    def forward(self, angles: Tensor) -> Tensor:
        results = angles.new_zeros(len(angles), len(self.plan.outcomes))
        return self._run(angles, results, differentiate=False)[:, self.plan.outcomes].clamp(0, 1)

    def backward(self, angles: Tensor, upstream: Tensor) -> Tensor:
        return self._run(angles, upstream[:, self.plan.outcomes.argsort()], differentiate=True)

    def _run(self, angles: Tensor, results: Tensor, *, differentiate: bool) -> Tensor:
        plan, rows, packs = self.plan, len(angles), _packs(self.plan, differentiate)
        wide = packs * _TILE_BYTES <= min(_WIDE_LIMIT, self.budget)
        lanes = _TILE_BYTES // angles.itemsize if wide else 1
        tiles, size = -(-rows // lanes), packs * lanes * angles.itemsize
        tables = [
            torch.nn.functional.pad(table, (0, 0, 0, tiles * lanes - rows)).contiguous().numpy()
            for table in (angles.detach().cos(), angles.detach().sin(), results)
        ]
        tables.append(np.zeros_like(tables[0][: tiles * lanes * differentiate]))
        dtype, work = tables[0].dtype, tiles * int(plan.steps["size"].sum())
        threads = max(1, min(torch.get_num_threads(), self.budget // size, work // _THREAD_WORK))
        threads = min(threads, tiles)

        def share(thread: int) -> None:
            own = slice(tiles * thread // threads * lanes, tiles * (thread + 1) // threads * lanes)
            evolve(
                plan.steps,
                plan.constants,
                *self.noise.after_gate(2),
                plan.peak,
                *(table[own] for table in tables),
                np.empty(size + 64, np.uint8),
                np.outer([angles.shape[1], results.shape[1]], range(lanes)),
                prototype(dtype, 1, lanes),
            )

        waiting = iter(range(threads))
        together(lambda: share(next(waiting)), threads)
        return torch.from_numpy(tables[3 if differentiate else 2][:rows])


class _Density(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, angles: Tensor, batch: _Batch) -> Tensor:
        ctx.save_for_backward(angles)
        ctx.batch = batch
        return batch.forward(angles)

    @staticmethod
    @first_order
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None]:
        return ctx.batch.backward(*ctx.saved_tensors, upstream), None
