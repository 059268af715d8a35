"""What every reader gives: raw inputs, their labels, and what it understood."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Literal

import attrs
import numpy as np
from numpy.typing import NDArray

from qgt.errors import DataError


@attrs.frozen(eq=False)
class Rows:
    """Inputs as they were read.

    Attributes:
        inputs: By `kind`: one string of running text; texts, (rows,); token ids, (ids,) or
            (rows, tokens); floats, (rows, features) or (rows, tokens, features); or RGB bytes,
            (rows, 32, 32, 3).
        labels: Each row's label as it was written, if there are labels.
        names: Where each row came from, such as its file.
        lines: The line on which each row starts, if it is of a text file.
        columns: The names of the features, if they have names.
    """

    kind: Literal["running text", "texts", "token ids", "features", "images"]
    inputs: Any
    labels: Sequence[str] | None = None
    notes: tuple[str, ...] = ()
    names: Sequence[str] = ()
    lines: Sequence[int] = ()
    columns: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.inputs)

    def take(self, places: NDArray[np.int64]) -> "Rows":
        """Return some of the rows."""
        labels = None if self.labels is None else [self.labels[place] for place in places]
        return attrs.evolve(self, inputs=self.inputs[places], labels=labels, names=(), lines=())


def text_rows(texts: Sequence[str], labels: Sequence[str] | None = None, **rest: Any) -> Rows:
    """Return texts as rows, each with its spaces and line breaks reduced to single spaces."""
    return Rows("texts", np.array([" ".join(t.split()) for t in texts], object), labels, **rest)


def read_text(path: Path, encoding: str) -> str:
    """Return a file's text with plain line breaks, composed accents and no byte-order mark."""
    remedy = "If it is text, set data.encoding to its encoding, such as cp1252 or utf-16."
    try:
        text = path.read_text(encoding=encoding).removeprefix("\ufeff")
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except LookupError:
        raise DataError(
            f"data.encoding must be a text encoding, such as utf-8 or cp1252, not {encoding!r}."
        ) from None
    except UnicodeError as error:
        raise DataError(f"{path} is not {encoding} text: {error}. {remedy}") from None
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise DataError(f"Line {line} of {path}, read as {encoding}, holds a NUL. {remedy}")
    return unicodedata.normalize("NFC", text)


def fold(name: str) -> str:
    """Return what the spellings of one label or column name have in common.

    >>> fold(" Very  GOOD. "), fold("1.0")
    ('very good', '1')
    """
    plain = " ".join(unicodedata.normalize("NFKC", name).casefold().split())
    return re.sub(r"^(-?\d+)\.0+$|(\w)\.$", r"\1\2", plain)


def listing(items: Iterable[object], most: int = 10) -> str:
    """Return the first few items for a message."""
    words = list(map(str, items))
    rest = f" and {len(words) - most:,} more" if len(words) > most else ""
    return ", ".join(words[:most]) + rest
