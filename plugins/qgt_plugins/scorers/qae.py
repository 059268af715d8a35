"""Scores from amplitude estimation."""

from collections.abc import Mapping
from typing import Any, ClassVar

import attrs
import torch
from torch import Tensor

from qgt import Encoded, Probabilities
from qgt.model import Scorer, Scores, Site, Vectors
from qgt.options import within
from qgt_plugins.scorers.hadamard import HadamardScorer
from qgt_plugins.subroutines.amplitude_estimation import amplitude_estimation, estimates
from qgt_plugins.subroutines.gain import Gain


class QAEScorer(Scorer):
    """The Hadamard test's score, by amplitude estimation on `bits` more qubits (section 8.4).

    A shot runs the test 2^(bits + 1) - 1 times in a row, and its error falls as 2^-bits: depth
    in place of shots. The estimate is unbiased, so in exact mode it equals `dot`. Its mean being
    the test's, the gradient comes from the plain test, which is then run and billed too.
    """

    family = "qla"
    twin = "dot"
    cacheable = True
    takes = ("vector", "features")
    example: ClassVar[Mapping[str, Any]] = {"bits": 2}

    @attrs.frozen
    class Options(Gain):
        bits: int = attrs.field(default=3, validator=within(2, 12))

    def __init__(self, site: Site, options: Options) -> None:
        super().__init__(site, options)
        self.plain = HadamardScorer(site, HadamardScorer.Options(gain=options.gain))
        self.equals_twin, self.twin_options = self.plain.equals_twin, self.plain.twin_options

    def forward(self, q: Vectors, k: Vectors) -> Scores:
        plain, bits = self.plain(q, k), self.options.bits
        test: Encoded = plain.test
        circuit = amplitude_estimation(test.circuit, test.data[0], test.flags, bits)
        outcomes = Probabilities(range(circuit.qubits)[-bits:])

        def compute(pairs: Tensor) -> Tensor:
            with torch.no_grad():
                runner = self.site.runner.scaled(test.scale, values=estimates(bits))
                chances = runner.run(circuit, outcomes, test.inputs, where=pairs)
                scores = chances @ estimates(bits).to(chances) * test.scale
            if torch.is_grad_enabled() and any(x.requires_grad for x in (test.scale, *test.inputs)):
                shallow: Tensor = plain.at(pairs)
                scores = scores + (shallow - shallow.detach())
            return scores

        return Scores(plain.shape, compute, test)
