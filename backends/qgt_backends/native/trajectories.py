"""Gate noise as an average over random pure states: unbiased, in the memory of one state.

After each gate a trajectory takes a random Pauli word with the depolarizing chance, and each
qubit decays with the damping chance times its chance of being 1. Dephasing is a random Z.
"""

import math
from typing import Any

import numpy as np
import torch
from numba import njit
from torch import Tensor

from qgt import Circuit, Noise
from qgt.errors import LimitError
from qgt_backends.native.compiling import helper, kernel
from qgt_backends.native.density_planner import PAULIS, unitaries


def average_trajectories(
    circuit: Circuit,
    read: tuple[int, ...],
    angles: Tensor,
    noise: Noise,
    seed: int | None,
    budget: int,
) -> Tensor:
    """Return (rows, outcomes) for a circuit in the basis. Each row has its own trajectories."""
    if 24 << circuit.qubits > budget:
        raise LimitError(
            f"One trajectory on {circuit.qubits} qubits passes the native backend's budget of "
            f"{budget / 2**30:.4g} GiB. Use fewer qubits, or raise the backend's option memory_gib."
        )
    gates = [op for op in circuit.operations if op.qubits]
    bits = [[1 << circuit.qubits - 1 - qubit for qubit in op.qubits] for op in gates]
    masks = np.array([[0, *pair][-2:] for pair in bits], np.int64).reshape(-1, 2)
    names = np.array([op.name for op in gates])
    values = np.zeros((len(angles), len(gates)))
    symbols = iter(angles.detach().double().numpy().T)
    at = 0
    for op in circuit.operations:
        value = next((p if isinstance(p, float) else next(symbols) for p in op.parameters), 0)
        if op.qubits:
            values[:, at], at = value, at + 1
    rates = np.zeros((len(gates), 5))  # Depolarizing, then damping and a Z for each of `masks`.
    for row, errors in zip(rates, noise.errors(Circuit(circuit.qubits, gates)), strict=True):
        row[0], row[3 - len(errors.damping) : 3] = errors.depolarizing, errors.damping
        row[5 - len(errors.damping) :] = [(1 - math.sqrt(1 - p)) / 2 for p in errors.dephasing]
    generator = np.random.default_rng([seed or 0, 1])  # Apart from the stream that draws shots.
    state, matrices = np.empty(1 << circuit.qubits, complex), np.empty((len(gates), 2, 2), complex)
    axes = [*read, *(qubit for qubit in range(circuit.qubits) if qubit not in read)]
    results = np.empty((len(angles), 1 << len(read)))
    for result, row in zip(results, values, strict=True):
        for name in set(names):
            matrices[names == name] = unitaries(name, row[names == name])
        total = _average(masks, matrices, rates, noise.trajectories, state, PAULIS, generator)
        result[:] = total.reshape([2] * len(axes)).transpose(axes).reshape(len(result), -1).sum(1)
    return torch.from_numpy(results).to(angles.dtype)


@helper
def _apply(state: Any, m: Any, control: int, target: int) -> None:
    a, b, c, d = m[0, 0], m[0, 1], m[1, 0], m[1, 1]
    at, skipped = 0, control | target
    while at < len(state):
        x, y = state[at | control], state[at | skipped]
        state[at | control], state[at | skipped] = a * x + b * y, c * x + d * y
        at = ((at | skipped) + 1) & ~skipped


@njit(error_model="numpy")  # type: ignore[untyped-decorator]
def _damp(state: Any, target: int, damping: float, draw: float) -> None:
    excited = 0.0
    for at in range(len(state)):
        if at & target:
            excited += state[at].real ** 2 + state[at].imag ** 2
    kraus = np.zeros((2, 2), np.complex128)
    if draw < damping * excited:
        kraus[0, 1] = 1 / math.sqrt(excited)
    else:
        kraus[0, 0] = 1 / math.sqrt(1 - damping * excited)
        kraus[1, 1] = kraus[0, 0] * math.sqrt(1 - damping)
    _apply(state, kraus, np.int64(0), target)


@kernel(allocates=True)
def _average(
    masks: Any, matrices: Any, rates: Any, count: int, state: Any, paulis: Any, generator: Any
) -> Any:
    total = np.zeros(len(state))
    for _ in range(count):
        state[:] = 0
        state[0] = 1
        for n in range(len(masks)):
            pair = int(masks[n, 0] > 0)
            _apply(state, matrices[n], masks[n, 0], masks[n, 1])
            mixed = generator.random() < rates[n, 0]
            for k in range(1 - pair, 2):
                target = masks[n, k]
                if mixed:
                    _apply(state, paulis[int(4 * generator.random())], np.int64(0), target)
                if rates[n, 1 + k]:
                    _damp(state, target, rates[n, 1 + k], generator.random())
                if rates[n, 3 + k] and generator.random() < rates[n, 3 + k]:
                    _apply(state, paulis[3], np.int64(0), target)
        for at in range(len(state)):
            total[at] += (state[at].real ** 2 + state[at].imag ** 2) / count
    return total
