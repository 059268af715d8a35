"""SPSA gradients: two circuits a row, whatever the number of parameters.

Each row moves all of its m lowered angles at once, by a step of random sign. The estimate is
noisy, and the step shrinks its mean by about m step^2 / 2: 4.5% with shots.
"""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from qgt.devices import sent

_REACH_SAMPLED, _REACH_EXACT = 0.3, 0.01  # The length of the whole move, in radians.


def spsa(
    shifted: Callable[[Tensor], Tensor],
    angles: Tensor,
    columns: list[int],
    upstream: Tensor,
    generator: np.random.Generator,
    *,
    sampled: bool,
) -> Tensor:
    """Estimate the gradient in `columns` of `angles`, (rows, angles), which `shifted` runs."""
    step = (_REACH_SAMPLED if sampled else _REACH_EXACT) / math.sqrt(len(columns))
    signs = torch.zeros_like(angles)
    drawn = generator.choice([-1, 1], (len(angles), len(columns)))
    signs[:, sent(columns, angles, torch.int64)] = sent(drawn, angles)
    above, below = shifted(torch.stack([angles + step * signs, angles - step * signs]))
    slopes = ((above - below) * upstream.conj()).real.sum(-1, keepdim=True) / (2 * math.sin(step))
    return torch.mul(slopes, signs)
