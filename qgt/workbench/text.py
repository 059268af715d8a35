"""Plain text files as next-token data."""

from collections.abc import Sequence
from pathlib import Path

from torch import Tensor

from qgt.config import DataConfig
from qgt.dataset import DataError, Examples, Splits, Vocabulary, tokenize

__all__ = ["read_text", "text_examples", "text_splits"]

_ENOUGH_WINDOWS = 50_000


def read_text(path: Path, encoding: str) -> str:
    """Return a file's text with plain line breaks and no byte-order mark."""
    remedy = "If it is text, set data.encoding to its encoding, such as cp1252 or utf-16."
    try:
        text = path.read_text(encoding=encoding).removeprefix("\ufeff")
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}. Give a text file.") from None
    except LookupError:
        raise DataError(
            f"data.encoding must be a text encoding, such as utf-8 or cp1252, not {encoding!r}."
        ) from None
    except UnicodeError as error:
        raise DataError(f"{path} is not {encoding} text: {error}. {remedy}") from None
    if "\0" in text:
        raise DataError(f"{path} holds NUL characters when read as {encoding}. {remedy}")
    return text


def text_splits(config: DataConfig, context: int, vocabulary: Vocabulary | None = None) -> Splits:
    """Cut a text into training, validation and test parts, in that order, that share no token.

    Unless a vocabulary is given, it is fitted to the training part alone.
    """
    tokens = _tokens(config.source, config)
    parts: dict[str, Sequence[str]] = {}
    end = len(tokens)
    for name, share in (("test", config.test), ("valid", config.valid)):
        if isinstance(share, str):
            parts[name] = _tokens(share, config)
        else:
            start = max(0, end - round(share * len(tokens)))
            parts[name], end = tokens[start:end], start
    parts["train"] = tokens[:end]
    for name, part in reversed(parts.items()):
        if len(part) <= context:
            raise DataError(
                f"The {name} split of {config.source} has {len(part)} tokens, and one example "
                f"needs {context + 1}. Give more text, lower model.context, or change the shares "
                "data.valid and data.test."
            )
    vocabulary = vocabulary or Vocabulary.fit(parts["train"], config.tokenizer, config.vocabulary)
    ids = {name: vocabulary.lookup(part) for name, part in parts.items()}
    stride = config.stride or max(1, min(context, end // _ENOUGH_WINDOWS))
    return Splits(
        train=_windows(ids["train"], context, stride),
        valid=_windows(ids["valid"], context, context),
        test=_windows(ids["test"], context, context),
        vocabulary=vocabulary,
        notes=(
            f"Read as plain text: {len(tokens):,} {config.tokenizer} tokens.",
            *_unknown_share(ids["test"], vocabulary),
        ),
    )


def text_examples(
    config: DataConfig, context: int, vocabulary: Vocabulary
) -> tuple[Examples, tuple[str, ...]]:
    """Return the whole of a text as test examples for a trained model, and notes on it."""
    ids = vocabulary.encode(read_text(Path(config.source), config.encoding))
    if len(ids) < 2:
        raise DataError(f"{config.source} has {len(ids)} tokens. Give a text of two or more.")
    length = min(context, len(ids) - 1)
    return _windows(ids, length, length), _unknown_share(ids, vocabulary)


def _tokens(path: str, config: DataConfig) -> Sequence[str]:
    return tokenize(read_text(Path(path), config.encoding), config.tokenizer)


def _windows(ids: Tensor, length: int, stride: int) -> Examples:
    windows = ids.unfold(0, length + 1, stride)  # a view, (examples, length + 1)
    return Examples(windows[:, :-1], windows[:, 1:])


def _unknown_share(ids: Tensor, vocabulary: Vocabulary) -> tuple[str, ...]:
    count = 0 if vocabulary.unknown_id is None else int((ids == vocabulary.unknown_id).sum())
    return (f"{count:,} test tokens ({count / len(ids):.1%}) are read as <unk>.",) if count else ()
