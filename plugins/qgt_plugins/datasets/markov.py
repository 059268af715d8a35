"""The toy autoregressive sequences of the paper's section 11.1, with a stated chain."""

import math

import attrs
import numpy as np
import torch

from qgt.config import DataConfig
from qgt.dataset import Dataset, Examples, Score, Splits, Vocabulary
from qgt.options import within

__all__ = ["Markov"]

_STATES = 32
_FOLLOW = 0.952


def _score(followed: float) -> Score:
    """Return the true chain's score on steps of which this share go to the successor."""
    stray = (1 - _FOLLOW) / (_STATES - 1)
    return Score(-followed * math.log(_FOLLOW) - (1 - followed) * math.log(stray), followed)


@attrs.frozen
class Markov(Dataset):
    """Walks on a chain of 32 tokens, from a uniform start.

    Token t is followed by (5t + 3) mod 32 with probability 0.952, and otherwise by one of the
    other 31, uniformly. So the Bayes accuracy is 95.2% and the Bayes perplexity 1.43.

    Attributes:
        train: The number of training sequences; likewise `valid` and `test`.
    """

    train: int = attrs.field(default=10_000, validator=within(1, 10**7))
    valid: int = attrs.field(default=2_000, validator=within(1, 10**7))
    test: int = attrs.field(default=2_000, validator=within(1, 10**7))

    def load(self, config: DataConfig, context: int, seed: int) -> Splits:
        """Draw each split from its own random stream, so that its size changes no other."""
        streams = np.random.default_rng(seed).spawn(3)
        sizes = (self.train, self.valid, self.test)
        train, valid, test = (_walk(n, context, r) for n, r in zip(sizes, streams, strict=True))
        vocabulary = Vocabulary(tuple(map(str, range(_STATES))), "word")
        return Splits(train, valid, test, vocabulary, bayes=_score(_FOLLOW))


def _walk(count: int, steps: int, rng: np.random.Generator) -> Examples:
    follows = rng.random((count, steps)) < _FOLLOW
    offsets = np.where(follows, 0, rng.integers(1, _STATES, (count, steps)))
    walks = np.empty((count, steps + 1), np.int64)
    walks[:, 0] = rng.integers(_STATES, size=count)
    for step in range(steps):
        walks[:, step + 1] = (5 * walks[:, step] + 3 + offsets[:, step]) % _STATES
    ids = torch.from_numpy(walks)
    return Examples(ids[:, :-1], ids[:, 1:], bayes_loss=_score(float(follows.mean())).loss)
