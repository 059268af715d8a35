"""Users' text, made safe for a terminal."""

import re

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Return a text with escapes in place of the characters that a terminal would act on."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)
