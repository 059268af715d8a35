"""Scores from the Hadamard test."""

import attrs
import torch
from torch import Tensor

from qgt import Encoded, Expectations
from qgt.model import Scorer, Scores, Vectors, pauli_word
from qgt_plugins.subroutines.hadamard_test import hadamard_test


class HadamardScorer(Scorer):
    """|q| |k| <Z> / sqrt(head width), with <Z> from one Hadamard test a pair (Algorithm 2).

    On amplitude-loaded vectors this equals `dot` in exact mode. The circuit is run all the
    same; the two differ only under shots and noise.
    """

    family = "qla"
    twin = "dot"
    equals_twin = True
    takes = ("vector", "features")

    def forward(self, q: Vectors, k: Vectors) -> Scores:
        q, k = self.load(q), self.load(k)
        factor = q.width**-0.5
        test = hadamard_test(q.unsqueeze(-2), k.unsqueeze(-3))  # (batch, heads, queries, keys)
        test = attrs.evolve(test, scale=test.scale * factor)
        ancilla = pauli_word(test.circuit.qubits, {test.data[0]: "Z"})
        measurement = Expectations([ancilla], flags=test.flags)

        def compute(pairs: Tensor) -> Tensor:
            z = self.site.runner.run(test.circuit, measurement, test.inputs, where=pairs)
            scores = z.squeeze(-1) * test.scale
            if q.tangent is not None:
                scores = scores + q.tangent @ self._constant(k).mT * factor
            if k.tangent is not None:
                scores = scores + self._constant(q) @ k.tangent.mT * factor
            return scores

        return Scores(test.shape[:-1], compute, test)

    def _constant(self, x: Encoded) -> Tensor:
        """Read one side out: it is the score's derivative in a zero vector on the other."""
        with torch.no_grad():
            return self.read(x)
