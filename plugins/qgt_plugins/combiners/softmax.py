"""The classical combiner."""

from torch import Tensor

from qgt.model import Combiner, Scores, Vectors
from qgt_plugins.subroutines.attention_weights import attention_weights


class SoftmaxCombiner(Combiner):
    """The values, weighted by the softmax of the scores over the kept keys."""

    cacheable = True

    def forward(self, scores: Scores, keep: Tensor, v: Vectors) -> Tensor:
        return attention_weights(scores, keep) @ self.read(v)
