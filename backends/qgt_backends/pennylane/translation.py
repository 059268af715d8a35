"""qgt's circuits and measurements as PennyLane's."""

import functools
from collections.abc import Callable, Iterable
from typing import Any

import pennylane as qml

from qgt import Circuit, Expectations, Probabilities
from qgt.execution import Measurement
from qgt_backends.sdk import gates

GATES: dict[str, Callable[..., Any]] = {
    "X": qml.X,
    "Y": qml.Y,
    "Z": qml.Z,
    "H": qml.H,
    "S": qml.S,
    "Sdg": lambda wires: qml.adjoint(qml.S(wires)),
    "T": qml.T,
    "Tdg": lambda wires: qml.adjoint(qml.T(wires)),
    "RX": qml.RX,
    "RY": qml.RY,
    "RZ": qml.RZ,
    "Phase": qml.PhaseShift,
    "GlobalPhase": lambda angle, wires: qml.GlobalPhase(-angle),
    "CX": qml.CNOT,
    "CY": qml.CY,
    "CZ": qml.CZ,
    "CRX": qml.CRX,
    "CRY": qml.CRY,
    "CRZ": qml.CRZ,
    "CPhase": qml.ControlledPhaseShift,
    "SWAP": qml.SWAP,
    "CCX": qml.Toffoli,
    "CSWAP": qml.CSWAP,
}


def operations(circuit: Circuit, values: Iterable[Any]) -> list[Any]:
    """Return PennyLane's operations, with one of `values` for each symbol."""
    used = {qubit for op in circuit.operations for qubit in op.qubits}
    steps = [qml.Identity(idle) for idle in range(circuit.qubits) if idle not in used]
    for op, angles in gates(circuit, values):
        steps.append(GATES[op.label](*angles, wires=op.qubits))
    return steps


@functools.lru_cache(maxsize=128)
def measurements(measurement: Measurement, *, samples: bool = False) -> list[Any]:
    """Return what a tape must measure. With `samples`, it returns bits in place of chances."""
    if isinstance(measurement, Expectations):
        return [qml.expval(qml.pauli.string_to_pauli_word(word)) for word in measurement.paulis]
    if isinstance(measurement, Probabilities):
        return [(qml.sample if samples else qml.probs)(wires=measurement.qubits)]
    return [qml.state()]
