"""Bytes to text, and texts to rows."""

import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from bs4.dammit import UnicodeDammit

from qgt.errors import DataError
from qgt.limits import amount, limit, refusal, require_memory
from qgt.reader import Rows

_BYTES_A_BYTE = 8  # Reading text takes at least this much memory for each byte of the file.


def text_rows(texts: Iterable[str], labels: Sequence[str] | None = None, **rest: Any) -> Rows:
    """Return texts as rows, each with its spaces and line breaks reduced to single spaces."""
    return Rows("texts", np.array([" ".join(t.split()) for t in texts], object), labels, **rest)


def read_text(path: Path, encoding: str) -> str:
    """Return a file's text with plain line breaks, composed accents and no byte-order mark.

    Args:
        path: The file.
        encoding: Its encoding. "utf-8" also covers UTF-16 with a byte-order mark and
            Windows-1252, the other two that Excel and Windows write.

    Returns:
        The text.

    Raises:
        DataError: If the file cannot be opened or is not text in that encoding.
        LimitError: If it would not fit in memory, or has a line past QGT_MAX_FILE_MIB.
    """
    remedy = "If it is text, set data.encoding to its encoding, such as gbk or utf-16-le."
    try:
        _check_size(path)
        data = path.read_bytes()
        if encoding == "utf-8" and data:
            text = (
                UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""
            )
        else:
            text = data.decode(encoding)
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except LookupError:
        raise DataError(
            f"data.encoding must be a text encoding, such as utf-8 or cp1252, not {encoding!r}."
        ) from None
    except UnicodeError as error:
        raise DataError(f"{path} is not {encoding} text: {error}. {remedy}") from None
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise DataError(f"Line {line} of {path}, read as {encoding}, holds a NUL. {remedy}")
    return unicodedata.normalize("NFC", text)


def _check_size(path: Path) -> None:
    size, longest = path.stat().st_size, limit("FILE_MIB") * 2**20
    require_memory(_BYTES_A_BYTE * size, f"Reading {path}", "Train on a part of the file")
    if size <= longest:
        return
    with path.open(encoding="latin-1") as file:
        while line := file.readline(int(longest) + 1):
            if len(line) > longest:
                cause = f"A line of {path} holds more than {amount(longest / 2**20)} MiB"
                raise refusal("FILE_MIB", cause, "Break it into lines")
