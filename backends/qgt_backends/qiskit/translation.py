"""qgt's circuits as Qiskit's. Qubit i stays qubit i, which Qiskit counts as bit i of a state."""

from collections.abc import Iterable
from typing import Any

from qiskit import ClassicalRegister, QuantumCircuit
from qiskit.circuit import ParameterVector

from qgt import Circuit
from qgt_backends.sdk import gates

# Controlled rotations are left to lowering, because Aer does not bind their symbols.
GATES = {
    "X": "x",
    "Y": "y",
    "Z": "z",
    "H": "h",
    "S": "s",
    "Sdg": "sdg",
    "T": "t",
    "Tdg": "tdg",
    "RX": "rx",
    "RY": "ry",
    "RZ": "rz",
    "Phase": "p",
    "CX": "cx",
    "CY": "cy",
    "CZ": "cz",
    "SWAP": "swap",
    "CCX": "ccx",
}
OPERATIONS = frozenset({*GATES, "GlobalPhase"})
KEY = "outcome"


def build(circuit: Circuit, values: Iterable[Any]) -> QuantumCircuit:
    """Return Qiskit's circuit, with one of `values` for each symbol."""
    program = QuantumCircuit(circuit.qubits)
    for op, angles in gates(circuit, values):
        if op.name == "GlobalPhase":
            program.global_phase += angles[0]
        else:
            getattr(program, GATES[op.label])(*angles, *op.qubits)
    return program


def symbolic(circuit: Circuit) -> QuantumCircuit:
    """Return Qiskit's circuit, whose `parameters` are in the order of `circuit.symbols`."""
    return build(circuit, ParameterVector("p", len(circuit.symbols)))


def measure(program: QuantumCircuit, qubits: tuple[int, ...]) -> None:
    """Measure into a new register, so that the first of `qubits` is its most significant bit."""
    register = ClassicalRegister(len(qubits), KEY)
    program.add_register(register)
    program.measure(qubits[::-1], register)
