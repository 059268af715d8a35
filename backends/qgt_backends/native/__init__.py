"""qgt's own state-vector simulator."""

from qgt_backends.native.backend import NativeBackend

__all__ = ["NativeBackend"]
