"""The PennyLane backend."""

from qgt_backends.sdk import needing

with needing("pennylane", "Backend 'pennylane'"):
    from qgt_backends.pennylane.backend import PennyLaneBackend

__all__ = ["PennyLaneBackend"]
