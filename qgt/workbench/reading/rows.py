"""What every reader gives: raw inputs, their labels, and what it understood."""

import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from qgt.errors import DataError, listing
from qgt.reader import Rows, fold

__all__ = ["Rows", "fold", "listing", "read_text", "text_rows"]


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
