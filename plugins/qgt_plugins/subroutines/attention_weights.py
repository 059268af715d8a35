"""The classical softmax over the keys that a selector keeps."""

import torch
from torch import Tensor

from qgt.model import Scores

_FEW_KEYS = 16  # On a last axis shorter than a SIMD register, torch's softmax is 5 times slower.


def attention_weights(scores: Scores, keep: Tensor) -> Tensor:
    """Return keep x exp(score), normalised over the keys; zeros for a query that keeps none."""
    values, kept = kept_scores(scores, keep)
    if values.shape[-1] < _FEW_KEYS:
        return values.movedim(-1, 0).softmax(0).movedim(0, -1).contiguous() * kept
    return values.softmax(-1) * kept


def kept_scores(scores: Scores, keep: Tensor) -> tuple[Tensor, Tensor]:
    """Return score + log(keep), the lowest float where keep is 0, and where keep is above 0."""
    soft = keep.is_floating_point()
    kept = keep > 0 if soft else keep
    values = scores.at(kept)
    if soft:
        values = values + torch.where(kept, keep, 1).log().to(values)
    return torch.where(kept, values, torch.finfo(values.dtype).min), kept
