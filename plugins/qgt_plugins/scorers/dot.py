"""The classical scorer."""

from qgt.model import Scorer, Scores, Vectors


class DotScorer(Scorer):
    """q . k / sqrt(head width)."""

    def forward(self, q: Vectors, k: Vectors) -> Scores:
        return Scores.of(self.read(q) @ self.read(k).mT * q.shape[-1] ** -0.5)
