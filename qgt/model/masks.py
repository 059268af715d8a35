"""Attention masks, biases and dropout, on scores that are computed only where they are needed."""

import sys

import attrs
import torch
from torch import Tensor

from qgt.errors import ConfigError
from qgt.execution.transforms import traced
from qgt.model.scores import Scores

_HIDDEN = 5000  # An entry this far below its row's highest, such as -1e4 or -1e9, is a mask too.


def as_additive(mask: Tensor, like: Tensor, *, true_hides: bool) -> Tensor:
    """Return any attention mask as numbers to add to the scores, with -inf where it hides."""
    biases = sys.modules.get("torch.nn.attention.bias")  # Importing it would load the compiler.
    if biases is not None and isinstance(mask, biases.CausalBias):
        mask, true_hides = mask._materialize(like.device), False
    if not isinstance(mask, Tensor) or not (mask.dtype == torch.bool or mask.is_floating_point()):
        kind = getattr(mask, "dtype", type(mask).__name__)
        raise ConfigError(f"attn_mask must be boolean or floating point, not {kind}.")
    if mask.is_floating_point():
        return mask
    return torch.where(mask if true_hides else ~mask, -torch.inf, 0.0)


def by_head(mask: Tensor, shape: tuple[int, int, int, int], like: Tensor) -> Tensor:
    """Return a layer's mask as numbers to add, (batch, heads, queries, keys)."""
    mask, (batch, heads, *pairs) = as_additive(mask, like, true_hides=True), shape
    given = tuple(mask.shape)
    if mask.ndim == 3:
        mask = mask.unflatten(0, (batch, heads) if len(mask) == batch * heads else (-1, 1))
    try:
        return mask.expand(shape)
    except RuntimeError:
        raise ConfigError(
            f"attn_mask must have shape {tuple(pairs)} or {(batch * heads, *pairs)}, or broadcast "
            f"to {shape}; it has {given}."
        ) from None


def split_additive(mask: Tensor, visible: Tensor, like: Tensor) -> tuple[Tensor, Tensor | None]:
    """Return the pairs that a float mask leaves visible, and what it adds to them, if anything."""
    if mask.numel():
        highest = mask.detach().masked_fill(~visible, -torch.inf).amax(-1, keepdim=True)
        visible = visible & ~(mask.isneginf() | (highest - mask > _HIDDEN))
    bias = torch.where(visible, mask, 0).to(like)
    return visible, bias if traced() or bias.requires_grad or bias.any() else None


def adjusted(scores: Scores, factor: float, bias: Tensor | None) -> Scores:
    """Return factor x scores + bias. With a bias, no circuit gives the score any more."""
    if bias is not None:
        return Scores(scores.shape, lambda pairs: scores.at(pairs) * factor + bias)
    test = scores.test and attrs.evolve(scores.test, scale=scores.test.scale * factor)
    return Scores(scores.shape, lambda pairs: scores.at(pairs) * factor, test)


def drop_keys(scores: Scores, keep: Tensor, chance: float) -> tuple[Tensor, Tensor]:
    """Drop keys, and return the factor that undoes the combiner's renormalising over the rest."""
    weights = scores.softmax(keep)
    survivors = torch.nn.functional.dropout(torch.ones_like(weights), chance)
    return keep * (survivors > 0), (weights * survivors).sum(-1, keepdim=True)
