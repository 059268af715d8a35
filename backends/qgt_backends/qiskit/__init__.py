"""The Qiskit backend, and circuits from Qiskit and OpenQASM."""

from qgt_backends.sdk import needing

with needing("qiskit qiskit-aer", "Backend 'qiskit'"):
    from qgt_backends.qiskit.backend import QiskitBackend
    from qgt_backends.qiskit.devices import fake_device
    from qgt_backends.qiskit.importing import from_qiskit
    from qgt_backends.qiskit.noise import noise_from_device
    from qgt_backends.qiskit.qasm import from_qasm, qasm_parameters

__all__ = [
    "QiskitBackend",
    "fake_device",
    "from_qasm",
    "from_qiskit",
    "noise_from_device",
    "qasm_parameters",
]
