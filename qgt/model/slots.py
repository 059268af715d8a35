"""The seven slots. Each has one method to write."""

import abc
from typing import ClassVar

from torch import Tensor

from qgt.model.component import Component
from qgt.model.encoded import Kind, Vectors
from qgt.model.scores import Scores


class Loader(Component, abc.ABC):
    """Puts vectors into circuits. `gives` is the kind of state; None if it gives tensors."""

    slot = "loader"
    gives: ClassVar[Kind | None] = None

    @abc.abstractmethod
    def forward(self, x: Tensor) -> Vectors:
        """Load (..., width), for any width."""


class Projection(Component, abc.ABC):
    """Makes the queries, keys, values or the layer's output."""

    slot = "projection"

    @abc.abstractmethod
    def forward(self, x: Tensor) -> Vectors:
        """Map (batch, tokens, width) to (batch, heads, tokens, head width).

        Treat each token by itself: a padded batch arrives as one sequence of its real tokens.
        With `coherent_heads`, the output projection of family "qla" is given an `Encoded`.
        """


class Scorer(Component, abc.ABC):
    """Scores each query against each key."""

    slot = "scorer"

    @abc.abstractmethod
    def forward(self, q: Vectors, k: Vectors) -> Scores:
        """Map two (batch, heads, tokens, head width) to (batch, heads, queries, keys)."""


class Selector(Component, abc.ABC):
    """Decides how much of each key a query keeps."""

    slot = "selector"

    @abc.abstractmethod
    def forward(self, scores: Scores, visible: Tensor) -> Tensor:
        """Return weights in [0, 1] of the scores' shape, 0 where `visible` is False.

        Booleans will do for a hard choice. A query may have no visible key.
        """


class Combiner(Component, abc.ABC):
    """Sums the values, weighted by the scores."""

    slot = "combiner"

    @abc.abstractmethod
    def forward(self, scores: Scores, keep: Tensor, v: Vectors) -> Vectors:
        """Return (batch, heads, queries, head width); zeros for a query that keeps no key."""


class FFN(Component, abc.ABC):
    """Transforms each token by itself."""

    slot = "ffn"

    @abc.abstractmethod
    def forward(self, x: Tensor) -> Tensor:
        """Map (..., width) to the same shape."""


class Mixer(Component, abc.ABC):
    """The whole token-mixing sub-layer."""

    slot = "mixer"

    @abc.abstractmethod
    def forward(self, x: Tensor, padding_mask: Tensor | None = None) -> Tensor:
        """Map (batch, tokens, width) to the same shape. True in the mask marks padding."""
