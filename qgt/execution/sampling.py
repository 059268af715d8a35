"""Shots from an exact distribution, for simulators."""

import numpy as np
import torch
from torch import Tensor


def sample(probabilities: Tensor, shots: int, seed: int | None) -> Tensor:
    """Return each outcome's share of `shots` independent shots, for each row.

    What a row lacks of 1 is the chance that a shot is discarded. The draw is multinomial, so
    its cost does not grow with `shots`. A row with a NaN stays NaN.
    """
    kept = probabilities.detach().cpu().double().numpy().clip(0)
    total = kept.sum(-1, keepdims=True)
    chances = np.concatenate([kept / np.maximum(total, 1), 1 - np.minimum(total, 1)], -1)
    broken = ~np.isfinite(total)
    counts = np.random.default_rng(seed).multinomial(shots, np.where(broken, 0, chances))
    return torch.from_numpy(np.where(broken, np.nan, counts[..., :-1] / shots)).to(probabilities)
