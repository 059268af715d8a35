"""Carry out a plan: build the matrix-product states of a batch of rows.

A site's tensor is (rows, left bond, 2, right bond). It has one row while all rows agree on it.
"""

import functools
import itertools
from collections.abc import Iterable, Sequence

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
                chain.waiting[site].append(tensor)
        else:
            chain.shift(step)
    chain.settle(range(len(chain.sites)))
    return chain.sites, chain.discarded


class _Chain:
    """The state, with the operators that wait at each site until its tensor is needed."""

    def __init__(self, qubits: int, like: Tensor) -> None:
        zero = torch.tensor([1, 0], dtype=like.dtype.to_complex(), device=like.device)
        self.sites = [zero.view(1, 1, 2, 1)] * qubits
        self.waiting: list[list[Tensor]] = [[] for _ in range(qubits)]
        self.discarded = like.new_zeros(1)

    def settle(self, sites: Iterable[int]) -> None:
        """Apply the waiting operators, at once for all sites whose tensors have the same shapes."""
        alike: dict[tuple[torch.Size, ...], list[int]] = {}
        for site in sites:
            if self.waiting[site]:
                shapes = (tensor.shape for tensor in (self.sites[site], *self.waiting[site]))
                alike.setdefault(tuple(shapes), []).append(site)
        for group in alike.values():
            columns = zip(*([self.sites[site], *self.waiting[site]] for site in group), strict=True)
            stacks = (torch.stack(column) if group[1:] else column[0][None] for column in columns)
            for site, tensor in zip(group, _applied(*stacks).unbind(), strict=True):
                self.sites[site], self.waiting[site] = tensor, []

    def shift(self, step: Shift) -> None:
        self.settle([step.site, step.towards])
        here, there = self.sites[step.site], self.sites[step.towards]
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


def _applied(sites: Tensor, *operators: Tensor) -> Tensor:
    """Apply operators to stacked sites. Those that all rows share are first multiplied together."""
    for shared, run in itertools.groupby(operators, lambda operator: operator.shape[1] == 1):
        for operator in [functools.reduce(_product, run)] if shared else run:
            sites = torch.einsum("gbxoiy,gblir->gbxloyr", operator, sites).flatten(5).flatten(2, 3)
    return sites.contiguous()  # Or else every product with a site would first copy it.


def _product(first: Tensor, second: Tensor) -> Tensor:
    return torch.einsum("gbxoky,gblkir->gbxloiyr", second, first).flatten(6).flatten(2, 3)


def _weight(matrices: Tensor) -> Tensor:
    """Return the squared norms, (rows, 1, 1), with 1 for a state that post-selection emptied."""
    weight = (matrices.real.square() + matrices.imag.square()).sum((1, 2), keepdim=True)
    return weight.masked_fill(weight < torch.finfo(weight.dtype).tiny ** 0.5, 1)
