"""Carry out a plan: build the matrix-product states of a batch of rows.

A site's tensor is (rows, left bond, 2, right bond). It has one row while all rows agree on it.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from qgt_backends.mps.isometries import column_basis, leading_basis
from qgt_backends.mps.planner import Apply, Plan, Shift


def evolve(plan: Plan, parameters: Sequence[Tensor], like: Tensor) -> tuple[list[Tensor], Tensor]:
    """Return the sites' tensors, and the share of each row's weight that truncation discarded.

    Args:
        plan: The steps.
        parameters: For each of its batches, (operations, rows or 1, the parameters of one).
        like: A real tensor with the precision and the device to use.
    """
    operators = [b.operator.tensors(p) for b, p in zip(plan.batches, parameters, strict=True)]
    chain = _Chain(len(plan.bonds) - 1, like)
    for step in plan.steps:
        if isinstance(step, Apply):
            for site, tensor in enumerate(operators[step.batch][step.position], step.first):
                chain.apply(site, tensor)
        else:
            chain.shift(step)
    return [chain.settled(site) for site in range(len(chain.sites))], chain.discarded


class _Chain:
    """The state. Operators that all rows share are multiplied together before they meet a row."""

    def __init__(self, qubits: int, like: Tensor) -> None:
        zero = torch.tensor([1, 0], dtype=like.dtype.to_complex(), device=like.device)
        self.sites = [zero.view(1, 1, 2, 1)] * qubits
        self.waiting: dict[int, Tensor] = {}
        self.discarded = like.new_zeros(1)

    def apply(self, site: int, operator: Tensor) -> None:
        if len(operator) > 1:
            self.sites[site] = _applied(operator, self.settled(site))
        elif site in self.waiting:
            product = torch.einsum("bxoky,blkir->bxloiyr", operator, self.waiting[site])
            self.waiting[site] = product.flatten(5).flatten(1, 2)
        else:
            self.waiting[site] = operator

    def settled(self, site: int) -> Tensor:
        if site in self.waiting:
            self.sites[site] = _applied(self.waiting.pop(site), self.sites[site])
        return self.sites[site]

    def shift(self, step: Shift) -> None:
        here, there = self.settled(step.site), self.settled(step.towards)
        if step.towards > step.site:
            basis, rest = self._split(here.flatten(1, 2), step.keep)
            self.sites[step.site] = basis.unflatten(1, (-1, 2))
            self.sites[step.towards] = (rest @ there.flatten(2)).unflatten(2, (2, -1))
        else:
            basis, rest = self._split(here.flatten(2).mT, step.keep)
            self.sites[step.site] = basis.mT.unflatten(2, (2, -1))
            self.sites[step.towards] = (there.flatten(1, 2) @ rest.mT).unflatten(1, (-1, 2))

    def _split(self, matrices: Tensor, keep: int) -> tuple[Tensor, Tensor]:
        """Return an isometry of `keep` columns and a rest, whose product is nearest `matrices`."""
        _, height, width = matrices.shape
        if keep == height:
            return torch.eye(keep, dtype=matrices.dtype, device=matrices.device)[None], matrices
        if keep == width:
            basis = column_basis(matrices)
            return basis, basis.mH @ matrices
        basis, dropped = leading_basis(matrices, keep)
        self.discarded = self.discarded + (1 - self.discarded) * dropped
        rest = basis.mH @ matrices
        return basis, rest * (_weight(matrices) / _weight(rest)).sqrt()  # The norm is kept.


def _applied(operator: Tensor, site: Tensor) -> Tensor:
    return torch.einsum("bxoiy,blir->bxloyr", operator, site).flatten(4).flatten(1, 2)


def _weight(matrices: Tensor) -> Tensor:
    """Return the squared norms, (rows, 1, 1), with 1 for a state that post-selection emptied."""
    weight = (matrices.real.square() + matrices.imag.square()).sum((1, 2), keepdim=True)
    return weight.masked_fill(weight < torch.finfo(weight.dtype).tiny ** 0.5, 1)
