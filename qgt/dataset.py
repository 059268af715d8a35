"""The interface of a data set, and the values that it hands to training."""

import abc
import functools
import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Literal

import attrs
import numpy as np
import torch
from torch import Tensor

from qgt.config import DataConfig
from qgt.errors import QgtError

__all__ = ["DataError", "Dataset", "Examples", "Score", "Splits", "Vocabulary", "tokenize"]

Tokenizer = Literal["char", "word"]

_UNKNOWN = "<unk>"
# Anything but space and punctuation, so that combining marks stay with their letters.
_LETTER = r"[^\s!-/:-@\[-`{-~\xa1\xab\xbb\xbf\u2010-\u205e\u3001-\u3011]"
_WORD = re.compile(rf"{_UNKNOWN}|{_LETTER}+(?:['\u2019-]{_LETTER}+)*|\S|\n")


class DataError(QgtError, ValueError):
    """Data that cannot be found, read or used."""


def tokenize(text: str, tokenizer: Tokenizer) -> Sequence[str]:
    r"""Cut text into characters, or into words, punctuation marks and line breaks.

    >>> tokenize("Nay, 'tis well-met\n", "word")
    ['Nay', ',', "'", 'tis', 'well-met', '\n']
    """
    return text if tokenizer == "char" else _WORD.findall(text)


@attrs.frozen
class Vocabulary:
    """Tokens in the order of their ids. The token "<unk>", if there, stands for all others."""

    tokens: tuple[str, ...]
    tokenizer: Tokenizer

    @classmethod
    def fit(cls, tokens: Iterable[str], tokenizer: Tokenizer, size: int) -> "Vocabulary":
        """Return at most `size` tokens: the most frequent first, and "<unk>" last."""
        counts = Counter(tokens)
        del counts[_UNKNOWN]
        return cls((*(token for token, _ in counts.most_common(size - 1)), _UNKNOWN), tokenizer)

    def __len__(self) -> int:
        return len(self.tokens)

    @functools.cached_property
    def ids(self) -> dict[str, int]:
        """The id of each token."""
        return {token: index for index, token in enumerate(self.tokens)}

    @property
    def unknown_id(self) -> int | None:
        """The id of "<unk>", or None if the vocabulary is closed."""
        return self.ids.get(_UNKNOWN)

    def lookup(self, tokens: Sequence[str]) -> Tensor:
        """Return the ids of tokens, shape (tokens,)."""
        ids, unknown = self.ids, self.unknown_id
        if unknown is None and (strange := [token for token in tokens if token not in ids]):
            raise DataError(
                f"{strange[0]!r} is not among the {len(self)} tokens of this vocabulary. "
                f"Use tokens such as {self.decode(range(min(5, len(self))))!r}."
            )
        found = (ids.get(token, unknown) for token in tokens)
        return torch.from_numpy(np.fromiter(found, np.int64, len(tokens)))

    def encode(self, text: str) -> Tensor:
        """Return the ids of a text's tokens, shape (tokens,)."""
        return self.lookup(tokenize(text, self.tokenizer))

    def decode(self, ids: Iterable[int]) -> str:
        """Return the text of some ids. Words are joined by spaces."""
        tokens = [self.tokens[index] for index in ids]
        if self.tokenizer == "char":
            return "".join(tokens)
        return re.sub(" ?\n ?", "\n", " ".join(tokens))


@attrs.frozen
class Score:
    """Mean cross-entropy in nats, and the share of predictions that are right."""

    loss: float
    accuracy: float

    def as_dict(self) -> dict[str, float]:
        """Return loss, accuracy and perplexity, which is exp(loss) capped to stay finite."""
        return {**attrs.asdict(self), "perplexity": math.exp(min(self.loss, 700))}


@attrs.frozen(eq=False)
class Examples:
    """One split. The tensors may be views of a longer sequence.

    Attributes:
        inputs: Token ids, (examples, tokens).
        targets: The id that follows each input token, (examples, tokens).
        bayes_loss: The loss of the true distribution on these examples, where it is known.
    """

    inputs: Tensor
    targets: Tensor
    bayes_loss: float | None = None

    def __attrs_post_init__(self) -> None:
        if not len(self.inputs) == len(self.targets) > 0:
            raise DataError(
                "A split needs one or more inputs and as many targets, "
                f"not {len(self.inputs)} and {len(self.targets)}."
            )

    def __len__(self) -> int:
        return len(self.inputs)


@attrs.frozen(eq=False)
class Splits:
    """A loaded data set.

    Attributes:
        bayes: The best score that any model can expect, where it is known.
        notes: What a user should know before training, a sentence each.
    """

    train: Examples
    valid: Examples
    test: Examples
    vocabulary: Vocabulary
    bayes: Score | None = None
    notes: tuple[str, ...] = ()

    def sizes(self) -> dict[str, int]:
        """Return the number of examples in each split."""
        return {"train": len(self.train), "valid": len(self.valid), "test": len(self.test)}


class Dataset(abc.ABC):
    """A source of examples. Subclasses are attrs classes whose fields are `data.options`."""

    @abc.abstractmethod
    def load(self, config: DataConfig, context: int, seed: int) -> Splits:
        """Return examples of at most `context` tokens. The same arguments give the same splits."""
