"""The classical softmax over the keys that a selector keeps."""

import torch
from torch import Tensor

from qgt.model import Scores

_FEW_KEYS = 16  # torch's softmax is several times slower on rows shorter than a SIMD register.


def attention_weights(scores: Scores, keep: Tensor) -> Tensor:
    """Return keep x exp(score), normalised over the keys; zeros for a query that keeps none."""
    values, kept = kept_scores(scores, keep)
    if (keys := values.shape[-1]) < _FEW_KEYS:
        padded = torch.nn.functional.pad(values, (0, _FEW_KEYS - keys), value=-torch.inf)
        return padded.softmax(-1)[..., :keys] * kept
    return values.softmax(-1) * kept


def kept_scores(scores: Scores, keep: Tensor) -> tuple[Tensor, Tensor]:
    """Return score + log(keep), the lowest float where keep is 0, and where keep is above 0."""
    soft = keep.is_floating_point()
    kept = keep > 0 if soft else keep
    values = scores.at(kept)
    if soft:
        values = values + torch.where(kept, keep, 1).log().to(values)
    return torch.where(kept, values, torch.finfo(values.dtype).min), kept
