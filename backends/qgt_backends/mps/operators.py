"""Write one operation as a matrix-product operator, exactly and without a decomposition.

Each qubit of an operation has a short list of 2 x 2 matrices, its *basis*, and the operation is
a sum of products of them. One qubit, the *pivot*, holds the sum's coefficients; the others only
pass on which of their matrices was taken. So only the pivot depends on the parameters, and the
bonds are known before any number is. Controls add one more term, for where they do not hold.
"""

import functools
import itertools
import math
import operator

import attrs
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from qgt.circuit import GATES, Operation, unit

Matrices = NDArray[np.complex128]

_IDENTITY = np.eye(2, dtype=complex)
_UNITS = np.eye(4, dtype=complex).reshape(2, 2, 2, 2)  # [a, b] is |a><b|.
_PROJECTORS = _UNITS[[0, 1], [0, 1]]
_PAULIS = np.array([_IDENTITY, *(GATES[name].matrix for name in "XYZ")])


class Operator:
    """The operator of every operation of one kind and shape, on sites that count from 0.

    Attributes:
        bonds: The bond dimension before each site, and after the last.
        pivot: The site whose tensor depends on the parameters.
    """

    def __init__(self, op: Operation) -> None:
        self._op, self._gate = op, GATES[op.name]
        # One control picks between the gate and the identity. Several add (gate - identity).
        self._subtracts = len(op.controls) > 1
        bases = {qubit: _PROJECTORS[[bit]] for qubit, bit in op.controls}
        bases |= dict.fromkeys(op.index, _PROJECTORS)
        bases |= dict.fromkeys(op.targets, self._target_basis()) if op.targets else {}
        sites = range(max(op.qubits, default=0) + 1)
        self._bases = [bases.get(site, _IDENTITY[None]) for site in sites]
        before = [1, *itertools.accumulate(map(len, self._bases), operator.mul)]
        self._terms = [min(count, before[-1] // count) for count in before]
        self.pivot = next(site for site in sites if before[site + 1] ** 2 >= before[-1])
        self.bonds = [1, *(count + bool(op.controls) for count in self._terms[1:-1]), 1]

    def tensors(self, parameters: Tensor) -> list[list[Tensor]]:
        """Return each operation's site tensors, (rows or 1, left, out, in, right).

        Args:
            parameters: Real numbers, (operations, rows or 1, the parameters of one).
        """
        like = parameters.new_empty(0, dtype=parameters.dtype.to_complex())
        sites = range(len(self._bases))
        before = [self._passing(site, like) for site in sites[: self.pivot]]
        after = [self._passing(site, like) for site in sites[self.pivot + 1 :]]
        pivots = self._pivots(self._coefficients(parameters).to(like))
        return [[*before, pivot, *after] for pivot in pivots.unbind()]

    def _target_basis(self) -> Matrices:
        if self._gate.amplitudes:
            return _UNITS[:, 0] if self._op.name == "Prepare" else _UNITS[0]
        if self._gate.generator:
            return _spectrum(self._op.name).basis
        if self._op.name == "SWAP":
            return _PAULIS
        basis: NDArray[np.complex128] = np.array([self._gate.matrix]) - self._subtracts * _IDENTITY
        return basis

    def _coefficients(self, parameters: Tensor) -> Tensor:
        """Return (operations, rows, terms), with the terms in order of index and then targets."""
        if self._gate.amplitudes:
            vectors = unit(parameters.unflatten(-1, (-1, 2 ** len(self._op.targets))))
            first = torch.eye(1, vectors.shape[-1]).to(vectors)
            return (vectors - first * self._subtracts).flatten(-2)
        if self._gate.generator:
            spectrum = _spectrum(self._op.name)
            angles = parameters[..., None] * parameters.new_tensor(spectrum.rates)
            phases = torch.complex(angles.cos() - int(self._subtracts), angles.sin())
            return (phases @ phases.new_tensor(spectrum.projectors)).flatten(-2)
        fixed = np.diag([0.5 - self._subtracts, 0.5, 0.5, 0.5]) if self._op.name == "SWAP" else [1]
        return parameters.new_tensor(fixed).flatten().expand(*parameters.shape[:2], -1)

    def _pivots(self, coefficients: Tensor) -> Tensor:
        qubits, batch = (*self._op.index, *self._op.targets), coefficients.shape[:2]
        cube = coefficients.reshape(math.prod(batch), *(len(self._bases[q]) for q in qubits))
        by_site = cube.permute(0, *(1 + np.argsort(qubits)).tolist())
        left, right = self._terms[self.pivot : self.pivot + 2]
        basis = coefficients.new_tensor(self._bases[self.pivot])
        terms = torch.einsum(
            "batc,toi->baoic", by_site.reshape(len(cube), left, len(basis), right), basis
        )
        tensor: Tensor = self._with_idle_term(self.pivot, terms).unflatten(0, batch)
        return tensor

    def _passing(self, site: int, like: Tensor) -> Tensor:
        """Return the tensor of a site that hands its choice of matrix on towards the pivot."""
        basis, (left, right) = like.new_tensor(self._bases[site]), self._terms[site : site + 2]
        carried = torch.eye(min(left, right), dtype=like.dtype, device=like.device)
        pattern = "ac,toi->aoict" if site < self.pivot else "ac,toi->taoic"
        terms = torch.einsum(pattern, carried, basis).reshape(1, left, 2, 2, right)
        return self._with_idle_term(site, terms)

    def _with_idle_term(self, site: int, terms: Tensor) -> Tensor:
        """Add the term that acts where the controls do not hold, at the last index of each bond."""
        if not self._op.controls:
            return terms
        matrix, controls = _IDENTITY, dict(self._op.controls)
        if site in controls and not self._subtracts:
            matrix = _PROJECTORS[1 - controls[site]]
        if site in self._op.targets and self._gate.amplitudes:
            matrix = _PROJECTORS[0]  # Such qubits start in |0>, or are flags.
        left, right = self.bonds[site : site + 2]
        whole = terms.new_zeros(len(terms), left, 2, 2, right)
        whole[:, : terms.shape[1], :, :, : terms.shape[4]] = terms
        whole[:, -1, :, :, -1] += terms.new_tensor(matrix)
        return whole


@attrs.frozen(eq=False)
class _Spectrum:
    """A rotation as the sum of exp(i angle rate) times a projector, for each of its rates.

    Attributes:
        basis: The Pauli matrices that the projectors need on each target.
        projectors: Their coefficients in products of those, (rates, products).
    """

    basis: Matrices
    rates: NDArray[np.float64]
    projectors: Matrices


@functools.cache
def _spectrum(name: str) -> _Spectrum:
    targets = GATES[name].targets or 0
    generator = np.array(GATES[name].generator, dtype=complex)[: 2**targets, : 2**targets]
    rates, vectors = np.linalg.eigh(generator)
    words = itertools.product(_PAULIS, repeat=targets)
    products = np.array([functools.reduce(np.kron, word, np.eye(1)) for word in words])  # type: ignore[arg-type]
    parts = np.einsum("ar,wab,br->rw", vectors.conj(), products, vectors) / len(rates)
    # The rotation is a sum of powers of its generator, so it needs only the letters of those.
    powers = (np.vander(rates).T @ parts).reshape(-1, *[4] * targets)
    letters = np.unique(np.argwhere(abs(powers) > 1e-12)[:, 1:])
    chosen = parts.reshape(-1, *[4] * targets)[np.ix_(np.arange(len(rates)), *[letters] * targets)]
    return _Spectrum(_PAULIS[letters], rates, chosen.reshape(len(rates), -1))


def locate(op: Operation) -> tuple[int, Operator]:
    """Return the operation's first site, and its operator from there on."""
    first = min(op.qubits, default=0)
    shape = attrs.evolve(
        op,
        targets=[qubit - first for qubit in op.targets],
        parameters=[0.0] * len(op.parameters),
        controls=[(qubit - first, bit) for qubit, bit in op.controls],
        index=[qubit - first for qubit in op.index],
    )
    return first, _operator(shape)


_operator = functools.lru_cache(maxsize=1024)(Operator)
