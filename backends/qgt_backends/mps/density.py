"""Gate noise, exactly: the density matrix as a matrix product of its Pauli coefficients.

A site's tensor is real, (rows, left bond, 4, right bond), with an entry for each of I, X, Y and Z.
A noisy CX multiplies the bonds that it crosses by 4, or by 5 if it depolarizes. A bond of more
than four times a neighbouring bond is redundant, and is folded away exactly.
"""

import functools
import math
from collections.abc import Sequence

import attrs
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from qgt import Circuit, Noise
from qgt.circuit import GATES, Parameter
from qgt_backends.mps.planner import TooEntangledError

Reals = NDArray[np.float64]

_PAULIS = np.array([np.eye(2), *(GATES[name].matrix for name in "XYZ")])
_SHOT_NUMBERS = 2**20  # Shots are drawn in blocks of about this many numbers.


@attrs.frozen
class _Cx:
    control: int
    target: int


@attrs.frozen
class _Fold:
    site: int
    towards: int


class DensityPlan:
    """The steps that make a noisy circuit's state, and the real numbers that one row needs.

    Attributes:
        steps: A CX, a fold, or the number of the qubit that takes the next of `channels`.
        angles: The angle of each channel on one qubit.
        channels: The matrices by which 1, its angle's cosine and its sine enter each of those.
        bonds, largest_bond, peak, written: As for `Plan`.
    """

    def __init__(self, circuit: Circuit, noise: Noise, most_numbers: int) -> None:
        self.steps: list[_Cx | _Fold | int] = []
        self.angles: list[Parameter] = []
        self.bonds, self.largest_bond = [1] * (circuit.qubits + 1), 1
        self.halves = _halves_of_cx(noise.after_gate(2)[0])
        self.peak = self.written = self._held = 4 * circuit.qubits + 64 * len(circuit.operations)
        channels = []
        for op, errors in zip(circuit.operations, noise.errors(circuit), strict=True):
            if op.controls:
                self._cross(op.controls[0][0], op.targets[0], most_numbers)
            kept = 1 if op.controls else 1 - errors.depolarizing
            for qubit, *rates in zip(op.qubits, errors.damping, errors.dephasing, strict=True):
                gate = np.diag([1, kept, kept, kept]) @ _harmonics(None if op.controls else op.name)
                channels.append(_relaxation(*rates) @ gate)
                self.steps.append(qubit)
                self.angles.append(op.parameters[0] if op.parameters else 0.0)
        self.channels = np.reshape(channels, (len(channels), 3, 4, 4))

    def _cross(self, control: int, target: int, most_numbers: int) -> None:
        self.steps.append(_Cx(control, target))
        inner = range(min(control, target) + 1, max(control, target) + 1)
        sites, bonds = range(inner[0] - 1, inner[-1] + 1), self.bonds
        self._held -= sum(self._sizes(sites))
        for bond in inner:
            bonds[bond] *= len(self.halves[0])
            self.largest_bond = max(self.largest_bond, bonds[bond])
        grown = self._sizes(sites)
        self.peak = max(self.peak, self._held + sum(grown) + 2 * max(grown))
        self.written += 4 * sum(grown)
        if self.peak > most_numbers:
            raise TooEntangledError(self.largest_bond)
        folds = [(b, b - 1, _Fold(b - 1, b)) for b in inner]
        folds += [(b, b + 1, _Fold(b, b - 1)) for b in reversed(inner)]
        for bond, neighbour, fold in folds:
            if bonds[bond] > 4 * bonds[neighbour]:
                bonds[bond] = 4 * bonds[neighbour]
                self.steps.append(fold)
        self._held += sum(self._sizes(sites))

    def _sizes(self, sites: range) -> list[int]:
        return [4 * self.bonds[site] * self.bonds[site + 1] for site in sites]


plan_density = functools.lru_cache(maxsize=64)(DensityPlan)


def outcome_sites(plan: DensityPlan, angles: Tensor, read: Sequence[int]) -> list[Tensor]:
    """Return the chances of the outcomes as a matrix product, for `angles` of (rows, channels).

    A site has two entries, for 0 and 1, if it is in `read`, and otherwise one.
    """
    waves = torch.stack([torch.ones_like(angles), angles.cos(), angles.sin()], -1)
    channels = iter(torch.einsum("bnw,nwoi->nboi", waves, angles.new_tensor(plan.channels)))
    of_control, of_target = map(angles.new_tensor, plan.halves)
    qubits, unit = len(plan.bonds) - 1, angles.new_tensor(np.eye(4))[None]
    sites, waiting = [angles.new_tensor([1, 0, 0, 1]).view(1, 1, 4, 1)] * qubits, [unit] * qubits

    def take(site: int, matrices: Tensor) -> Tensor:
        """Apply the channels that wait at a site and then each matrix, to (rows, l, k, o, r)."""
        before, waiting[site] = waiting[site], unit
        return torch.einsum("bkoi,blir->blkor", matrices @ before[:, None], sites[site])

    for step in plan.steps:
        if isinstance(step, int):
            waiting[step] = next(channels) @ waiting[step]
        elif isinstance(step, _Cx):
            halves = {step.control: of_control, step.target: of_target}
            first, last = sorted(halves)
            sites[first] = take(first, halves[first]).permute(0, 1, 3, 4, 2).flatten(3)
            sites[last] = take(last, halves[last]).flatten(1, 2)
            passed = angles.new_tensor(np.eye(len(of_control)))
            for site in range(first + 1, last):
                both = torch.einsum("blir,km->blkirm", sites[site], passed)
                sites[site] = both.flatten(4).flatten(1, 2)
        else:
            here, there = take(step.site, unit)[:, :, 0], sites[step.towards]
            sites[step.site], sites[step.towards] = _folded(here, there, step.towards > step.site)
    bits, trace = angles.new_tensor([[0.5, 0, 0, 0.5], [0.5, 0, 0, -0.5]]), unit[0, :1]
    return [take(site, (bits if site in read else trace)[None])[:, :, 0] for site in range(qubits)]


def _folded(here: Tensor, there: Tensor, rightwards: bool) -> tuple[Tensor, Tensor]:
    """Return an identity in the place of `here`, and its neighbour times `here`."""
    _, left, _, right = here.shape
    unit = torch.eye(4 * (left if rightwards else right), dtype=here.dtype, device=here.device)
    if rightwards:
        joined = (here.flatten(1, 2) @ there.flatten(2)).unflatten(2, (4, -1))
        return unit.view(1, left, 4, -1), joined
    joined = (there.flatten(1, 2) @ here.flatten(2)).unflatten(1, (-1, 4))
    return unit.view(1, -1, 4, right), joined


def draw(
    sites: Sequence[Tensor], read: Sequence[int], bits: Tensor, generator: np.random.Generator
) -> None:
    """Fill `bits`, (rows, shots, qubits), with independent shots from `outcome_sites`."""
    rows, rights = len(bits), [sites[0].new_ones(1, 1, 1)]
    for site in reversed(sites[1:]):
        rights.insert(0, site.sum(2) @ rights[0])
    width = max(1, _SHOT_NUMBERS // (rows * 2 * max(site.shape[-1] for site in sites)))
    for block in bits.split(width, 1):
        vectors, drawn = sites[0].new_ones(rows, block.shape[1], 1), {}
        for qubit, (site, right) in enumerate(zip(sites[: max(read) + 1], rights, strict=False)):
            if site.shape[2] == 1:
                vectors = vectors @ site[:, :, 0]
                continue
            options = [vectors @ half for half in site.unbind(2)]
            zero, one = ((option @ right).clamp(min=0) for option in options)
            chance = torch.from_numpy(generator.random(zero.shape)).to(zero)
            drawn[qubit] = bit = (chance * (zero + one) >= zero) & (one > 0)
            vectors = torch.where(bit, options[1] / one, options[0] / zero)
        block.copy_(torch.cat([drawn[qubit] for qubit in read], -1))


def _transfer(unitary: NDArray[np.complex128], words: NDArray[np.complex128]) -> Reals:
    """Return how a unitary maps the coefficients of Pauli words, [out, in]."""
    turned = unitary @ words @ unitary.conj().T
    matrix: Reals = np.einsum("oab,iba->oi", words, turned).real / len(unitary)
    return matrix


@functools.cache
def _harmonics(name: str | None) -> Reals:
    """Return the matrices by which 1, cos and sin of its angle enter a gate, or the identity."""
    gate = GATES[name] if name else None
    if gate and gate.generator:
        rates, vectors = np.linalg.eigh(gate.generator)
        turns = [vectors * np.exp(0.5j * math.pi * k * rates) @ vectors.conj().T for k in range(3)]
    else:
        turns = [np.array(gate.matrix if gate else np.eye(2), dtype=complex)] * 3
    none, quarter, half = (_transfer(turn, _PAULIS) for turn in turns)
    return np.array([(none + half) / 2, (none - half) / 2, quarter - (none + half) / 2])


def _relaxation(damping: float, dephasing: float) -> Reals:
    coherence = math.sqrt((1 - damping) * (1 - dephasing))
    matrix = np.diag([1, coherence, coherence, 1 - damping])
    matrix[3, 0] = damping
    return matrix


def _halves_of_cx(depolarizing: float) -> tuple[Reals, Reals]:
    """Write a depolarizing CX as a sum of products: its matrices on the control and the target."""
    words = np.array([np.kron(a, b) for a in _PAULIS for b in _PAULIS], dtype=np.complex128)
    whole = _transfer(np.eye(4, dtype=complex)[[0, 1, 3, 2]], words)
    whole[1:] *= 1 - depolarizing
    by_qubit = whole.reshape(4, 4, 4, 4).transpose(0, 2, 1, 3).reshape(16, 16)
    left, values, right = np.linalg.svd(by_qubit)
    roots = np.sqrt(values[values > 1e-13])[:, None, None]
    control, target = (side[: len(roots)].reshape(-1, 4, 4) * roots for side in (left.T, right))
    return control, target
