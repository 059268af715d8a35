"""Orthonormal bases of a batch of matrices, with gradients that stay finite.

A state depends only on the space that such a basis spans, so the backward passes leave out
rotations within it. Those are the terms that make torch's own gradients of QR and SVD infinite
where singular values tie or vanish. The terms that remain are dropped only where the truncation
itself has no derivative: at a tie across the cut, and for kept singular values of zero.
"""

from typing import Any

import torch
from torch import Tensor

from qgt.execution import first_order

_ZERO = 1e-12  # Singular values below this share of the largest are rounding errors.
_TIE = 1e-5  # Two that differ by less than this share are equal, as far as float32 angles tell.


def column_basis(matrices: Tensor) -> Tensor:
    """Return orthonormal columns that span those of tall matrices, (rows, m, n)."""
    basis: Tensor = _ColumnBasis.apply(matrices)  # type: ignore[no-untyped-call]
    return basis


def leading_basis(matrices: Tensor, keep: int) -> tuple[Tensor, Tensor]:
    """Return the first `keep` left singular vectors, and the share of the weight outside them."""
    basis, dropped = _LeadingBasis.apply(matrices, keep)  # type: ignore[no-untyped-call]
    return basis, dropped


class _ColumnBasis(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, matrices: Tensor) -> Tensor:
        basis: Tensor
        basis, triangle = torch.linalg.qr(matrices)
        ctx.save_for_backward(basis, triangle)
        return basis

    @staticmethod
    @first_order
    def backward(ctx: Any, upstream: Tensor) -> Tensor:
        basis, triangle = ctx.saved_tensors
        outside = upstream - basis @ (basis.mH @ upstream)
        gradient: Tensor = outside @ torch.linalg.pinv(triangle, rtol=_ZERO).mH
        return gradient


class _LeadingBasis(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, matrices: Tensor, keep: int) -> tuple[Tensor, Tensor]:
        left, values, right = torch.linalg.svd(matrices, full_matrices=False)
        ctx.save_for_backward(left, values, right)
        weights = values.square()
        dropped = (weights[:, keep:].sum(-1) / weights.sum(-1)).nan_to_num(0)
        ctx.mark_non_differentiable(dropped)
        return left[..., :keep].clone(), dropped

    @staticmethod
    @first_order
    def backward(ctx: Any, upstream: Tensor, _: Tensor) -> tuple[Tensor, None]:
        left, values, right = ctx.saved_tensors
        keep, zero = upstream.shape[-1], _ZERO * values[:, :1, None]
        kept, cut = values[:, None, :keep], values[:, keep:, None]
        overlaps = left.mH @ upstream
        # First-order perturbation theory for the eigenvectors of M M^H, (rows, cut, kept).
        apart = kept - cut > _TIE * kept + zero
        mixing = overlaps[:, keep:] * torch.where(apart, 1 / (kept.square() - cut.square()), 0)
        outside = (upstream - left @ overlaps) * torch.where(kept > zero, 1 / kept, 0)
        along_kept = (left[..., keep:] @ (mixing * kept) + outside) @ right[:, :keep]
        along_cut = left[..., :keep] @ (mixing * cut).mH @ right[:, keep:]
        return along_kept + along_cut, None
