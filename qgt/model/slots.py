"""The seven slots. Each has one method to write."""

import abc
from typing import ClassVar

from torch import Tensor

from qgt.model.component import Component
from qgt.model.encoded import Kind, Vectors
from qgt.model.scores import Scores


class Loader(Component, abc.ABC):
    """The component that puts a vector into a circuit, for example as amplitudes or as angles.

    Attributes:
        gives: The kind of state that it makes, "vector" or "features". It is None for a classical
            loader, which gives tensors.
    """

    slot = "loader"
    gives: ClassVar[Kind | None] = None

    @abc.abstractmethod
    def forward(self, x: Tensor) -> Vectors:
        """Return the states that hold the vectors `x`, (..., width). It must take any width."""


class Projection(Component, abc.ABC):
    """The component that makes the queries, the keys, the values or the attention's output."""

    slot = "projection"

    @abc.abstractmethod
    def forward(self, x: Tensor) -> Vectors:
        """Project each token, and split it among the heads.

        Treat each token by itself, because a padded batch arrives as one sequence of its real
        tokens.

        Args:
            x: The tokens, (batch, tokens, width). With `coherent_heads`, an output projection of
                the family "qla" is given an `Encoded`.

        Returns:
            A tensor or an `Encoded`, (batch, heads, tokens, head width).
        """


class Scorer(Component, abc.ABC):
    """The component that scores each query against each key."""

    slot = "scorer"

    @abc.abstractmethod
    def forward(self, q: Vectors, k: Vectors) -> Scores:
        """Return the scores of all pairs, (batch, heads, queries, keys).

        Args:
            q: The queries, (batch, heads, queries, head width).
            k: The keys, (batch, heads, keys, head width).
        """


class Selector(Component, abc.ABC):
    """The component that decides how much of each key a query keeps."""

    slot = "selector"

    @abc.abstractmethod
    def forward(self, scores: Scores, visible: Tensor) -> Tensor:
        """Choose among the keys of each query.

        Args:
            scores: The scores, (batch, heads, queries, keys). Only the pairs that are asked for are
                computed.
            visible: Booleans of that shape, False where a mask hides the key. A query may have no
                visible key.

        Returns:
            Weights from 0 to 1 of that shape, which are 0 where `visible` is False. Booleans will
            do for a hard choice.
        """


class Combiner(Component, abc.ABC):
    """The component that sums the values, weighted by the scores."""

    slot = "combiner"

    @abc.abstractmethod
    def forward(self, scores: Scores, keep: Tensor, v: Vectors) -> Vectors:
        """Combine the values for each query.

        Args:
            scores: The scores, (batch, heads, queries, keys).
            keep: The selector's weights, of the same shape.
            v: The values, (batch, heads, keys, head width).

        Returns:
            The sums, (batch, heads, queries, head width), with zeros for a query that keeps no key.
        """


class FFN(Component, abc.ABC):
    """The feed-forward step: the component that transforms each token by itself."""

    slot = "ffn"

    @abc.abstractmethod
    def forward(self, x: Tensor) -> Tensor:
        """Return the transformed tokens `x`, in the same shape (..., width)."""


class Mixer(Component, abc.ABC):
    """The component that lets tokens exchange information, as attention does."""

    slot = "mixer"

    @abc.abstractmethod
    def forward(self, x: Tensor, padding_mask: Tensor | None = None) -> Tensor:
        """Return the mixed tokens, in the same shape.

        Args:
            x: The tokens, (batch, tokens, width).
            padding_mask: Booleans, (batch, tokens), which are True at padding.
        """
