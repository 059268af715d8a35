"""The weighted sum of the values in a circuit."""

from typing import Literal

import attrs
from torch import Tensor

from qgt.model import Combiner, Scores, Site, Vectors
from qgt.options import within
from qgt_plugins.subroutines.amplification import amplified
from qgt_plugins.subroutines.polynomial_softmax import polynomial_softmax
from qgt_plugins.subroutines.weighted_sum import weighted_sum


class LCUCombiner(Combiner):
    """Sums the values as a linear combination of their circuits (Algorithm 4).

    The values' norms go into the weights. Shots that fail post-selection count as zero and
    nothing is divided by their number, so a circuit that never succeeds reads as zeros.

    Options:
        softmax: "classical", or "qsvt" for polynomials in circuits, each weight within `error`.
        amplify: Rounds of amplitude amplification.
    """

    family = "qla"
    twin = "softmax"
    cacheable = True
    takes = ("vector",)

    @attrs.frozen
    class Options:
        softmax: Literal["classical", "qsvt"] = "classical"
        error: float = attrs.field(default=1e-3, validator=within(1e-10, 0.5))
        amplify: int = attrs.field(default=0, validator=within(0, 100))

    def __init__(self, site: Site, options: Options) -> None:
        super().__init__(site, options)
        # The polynomials depend on the number of keys, masked ones included.
        self.equals_twin = self.cacheable = options.softmax == "classical"

    def forward(self, scores: Scores, keep: Tensor, v: Vectors) -> Vectors:
        options, runner = self.options, self.site.runner
        if not scores.shape[-1]:
            return scores.softmax(keep) @ self.read(v)
        if options.softmax == "qsvt":
            weights = polynomial_softmax(scores.logits(keep), keep > 0, options.error, runner)
        else:
            weights = scores.softmax(keep)
        total = weighted_sum(weights, self.load(v))
        return amplified(total, options.amplify, runner) if options.amplify else total
