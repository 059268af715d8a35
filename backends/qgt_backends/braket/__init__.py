"""The Amazon Braket backend."""

from qgt_backends.sdk import needing

with needing("amazon-braket-sdk", "Backend 'braket'"):
    from qgt_backends.braket.backend import BraketBackend

__all__ = ["BraketBackend"]
