"""The PennyLane backend, and circuits from PennyLane."""

from qgt_backends.sdk import needing

with needing("pennylane", "Backend 'pennylane'"):
    from qgt_backends.pennylane.backend import PennyLaneBackend
    from qgt_backends.pennylane.importing import from_pennylane

__all__ = ["PennyLaneBackend", "from_pennylane"]
