"""The Qiskit backend."""

from qgt_backends.sdk import needing

with needing("qiskit qiskit-aer", "Backend 'qiskit'"):
    from qgt_backends.qiskit.backend import QiskitBackend

__all__ = ["QiskitBackend"]
