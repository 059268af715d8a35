"""The classical softmax over the keys that a selector keeps."""

import torch
from torch import Tensor

from qgt.model import Scores


def attention_weights(scores: Scores, keep: Tensor) -> Tensor:
    """Return keep x exp(score), normalised over the keys; zeros for a query that keeps none."""
    soft = keep.is_floating_point()
    kept = keep > 0 if soft else keep
    values = scores.at(kept)
    if soft:
        values = values + torch.where(kept, keep, 1).log().to(values)
    return torch.where(kept, values, torch.finfo(values.dtype).min).softmax(-1) * kept
