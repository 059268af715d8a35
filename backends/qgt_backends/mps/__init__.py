"""The matrix-product-state backend, for wide circuits with little entanglement."""

from qgt_backends.mps.backend import MpsBackend

__all__ = ["MpsBackend"]
