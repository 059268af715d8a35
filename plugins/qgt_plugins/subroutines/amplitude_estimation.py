"""Amplitude estimation of the mean of Z on one qubit, with flags (section 8.4)."""

import functools
import math

import torch
from torch import Tensor

from qgt import Circuit, ops
from qgt_plugins.subroutines.reflections import Reflection, phase_estimation


@functools.lru_cache(maxsize=64)
def amplitude_estimation(
    state: Circuit, qubit: int, flags: tuple[int, ...], bits: int, index: int = 0
) -> Circuit:
    """Return a circuit whose `bits` last qubits read y, with `estimates(bits)[y]` near <Z>.

    A branch in which a flag is not 0 must count as zero, so there a fair coin is read instead.
    The `index` first qubits may pick among several states.
    """
    core = [ops.Z(qubit)]
    if flags:
        coin, zeros = state.qubits, dict.fromkeys(flags, 0)
        state = state.then(ops.H(coin))
        core = [ops.CX(qubit, coin), ops.Z(coin).controlled(zeros), ops.CX(qubit, coin)]
        core.append(ops.Z(coin))
    observable = Reflection(Circuit(state.qubits), tuple(core))
    return phase_estimation(state, observable, bits, index=index, tapered=True)


def estimates(bits: int) -> Tensor:
    """Return each outcome's estimate of <Z>. Its mean is exactly <Z>, from 2 bits up."""
    step = math.pi / 2**bits
    return torch.cos(2 * step * torch.arange(2**bits, dtype=torch.float64)) / math.cos(step)
