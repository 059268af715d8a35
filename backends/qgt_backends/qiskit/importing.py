"""Bring circuits in from Qiskit and from OpenQASM."""

import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from qiskit import QuantumCircuit, qasm2, qasm3, transpile
from qiskit.circuit import CircuitInstruction, Parameter, ParameterExpression
from qiskit.exceptions import QiskitError

from qgt import Circuit, Input, Weight, ops
from qgt.circuit import GATES as TABLE
from qgt.circuit import Operation, Symbol
from qgt.errors import CircuitError, LimitError
from qgt_backends.qiskit.translation import GATES
from qgt_backends.sdk import needing

_LABELS = {name: label for label, name in GATES.items()} | {
    "ch": "CH",
    "crx": "CRX",
    "cry": "CRY",
    "crz": "CRZ",
    "cp": "CPhase",
    "cswap": "CSWAP",
    "ccz": "CCZ",
}
_MOST_INSTRUCTIONS = 10**6


def from_qiskit(circuit: QuantumCircuit, *, inputs: Sequence[Parameter] = ()) -> Circuit:
    """Return the circuit with the same unitary, global phase included. Qubit i stays qubit i.

    Final measurements, barriers and delays are dropped. Other measurements, resets and classical
    control are refused. An angle may be linear in the parameters.

    Args:
        circuit: Qiskit's circuit.
        inputs: The parameters that become `Input(0)`, `Input(1)` and so on. The others become
            `Weight`s, in the order of `circuit.parameters`.
    """
    if not isinstance(circuit, QuantumCircuit):
        raise CircuitError(f"from_qiskit takes a QuantumCircuit, not a {type(circuit).__name__}.")
    known, inputs = list(circuit.parameters), list(inputs)
    if len(set(inputs).intersection(known)) < len(inputs):
        raise CircuitError(f"inputs must be distinct parameters of the circuit, not {inputs}.")
    symbols: dict[Parameter, Symbol] = {p: Input(i) for i, p in enumerate(inputs)}
    symbols |= {p: Weight(j) for j, p in enumerate([p for p in known if p not in symbols])}
    reader = _Reader(symbols)
    return Circuit(circuit.num_qubits, list(reader.circuit(circuit, range(circuit.num_qubits))))


def from_qasm(source: str | Path) -> Circuit:
    """Return the circuit of an OpenQASM 2 or 3 program, as `from_qiskit` does.

    A string is the program's text, and a `Path` a UTF-8 file that holds it. Only the standard
    gate libraries can be included.

    >>> bell = 'OPENQASM 2.0; include "qelib1.inc"; qreg q[2]; h q[0]; cx q[0], q[1];'
    >>> [op.label for op in from_qasm(bell).operations]
    ['H', 'CX']
    """
    try:
        text = source.read_text(encoding="utf-8-sig") if isinstance(source, Path) else source
    except (OSError, UnicodeError) as error:
        raise CircuitError(f"Cannot read {source}: {error}. Give a UTF-8 file.") from None
    if not isinstance(text, str):
        raise CircuitError(f"from_qasm takes text or a Path, not a {type(source).__name__}.")
    code = re.sub(r"//.*", "", text)
    if re.match(r"\s*OPENQASM\s+2", code):
        own = re.findall(r"\bgate\s+(\w+)", code)  # These must not give way to Qiskit's namesakes.
        legacy = [gate for gate in qasm2.LEGACY_CUSTOM_INSTRUCTIONS if gate.name not in own]
        load, options = qasm2.loads, {"include_path": (), "custom_instructions": legacy}
    else:
        with needing("qiskit-qasm3-import", "OpenQASM 3"):
            import qiskit_qasm3_import  # noqa: F401
        load, options = qasm3.loads, {}
    try:
        circuit = load(text, **options)
    except Exception as error:  # The reader lets errors of several libraries through.
        raise CircuitError(
            f"Qiskit cannot read this as OpenQASM: {str(error) or 'its syntax is wrong'}. "
            "Mend the program. To read a file, give a pathlib.Path."
        ) from error
    return from_qiskit(circuit)


class _Reader:
    def __init__(self, symbols: dict[Parameter, Symbol]) -> None:
        self._symbols = symbols
        self._measured: set[int] = set()
        self._count = 0

    def circuit(self, circuit: QuantumCircuit, qubits: Sequence[int]) -> Iterator[Operation]:
        for angle in self._terms(circuit.global_phase):
            yield ops.GlobalPhase(angle)
        places = dict(zip(circuit.qubits, qubits, strict=True))
        for step in circuit.data:
            yield from self._instruction(step, [places[qubit] for qubit in step.qubits])

    def _instruction(self, step: CircuitInstruction, qubits: list[int]) -> Iterator[Operation]:
        self._count += 1
        if self._count > _MOST_INSTRUCTIONS:
            raise LimitError(f"Import a circuit of at most {_MOST_INSTRUCTIONS:,} instructions.")
        if step.is_control_flow() or step.name in ("reset", "store"):
            kind = "A reset" if step.name == "reset" else f"Classical control ({step.name})"
            raise CircuitError(f"{kind} is not supported: qgt's circuits are unitary. Remove it.")
        if step.name == "measure":
            self._measured.update(qubits)
        elif step.is_standard_gate():
            yield from self._standard(step, qubits)
        elif step.name not in ("barrier", "delay"):
            yield from self.circuit(_definition(step.operation), qubits)

    def _standard(self, step: CircuitInstruction, qubits: list[int]) -> Iterator[Operation]:
        if step.name == "id":
            return
        if again := self._measured.intersection(qubits):
            raise CircuitError(
                f"Mid-circuit measurement is not supported: qubit {min(again)} is measured "
                f"before the gate {step.name!r}. Measure it at the end."
            )
        if step.name == "u":
            for name, place in (("Phase", 2), ("RY", 0), ("Phase", 1)):
                yield from (Operation(name, qubits, [a]) for a in self._terms(step.params[place]))
        elif step.name in _LABELS:
            name = _LABELS[step.name].lstrip("C")
            split = len(qubits) - (TABLE[name].targets or 0)
            for angles in [[a] for a in self._terms(step.params[0])] if step.params else [[]]:
                yield Operation(name, qubits[split:], angles).controlled(qubits[:split])
        else:
            yield from self.circuit(step.operation.definition, qubits)

    def _terms(self, angle: Any) -> list[Any]:
        """Return scaled symbols and a constant that add up to the angle, leaving out a zero."""
        if not isinstance(angle, ParameterExpression) or not angle.parameters:
            return [float(angle)] if float(angle) else []
        used = sorted(angle.parameters, key=lambda parameter: parameter.name)
        try:
            slopes = [float(angle.gradient(parameter)) for parameter in used]
            offset = float(angle.bind(dict.fromkeys(used, 0)))
            probe = float(angle.bind(dict.fromkeys(used, -1)))
        except (ArithmeticError, QiskitError, RuntimeError, TypeError, ValueError):
            slopes, offset, probe = [], 0, math.nan
        if not math.isclose(probe, offset - sum(slopes), abs_tol=1e-9):
            raise CircuitError(
                f"The angle {angle} is not linear in its parameters. Give it a parameter of its "
                "own, and compute that in torch."
            )
        scaled = [self._symbols[p] * slope for p, slope in zip(used, slopes, strict=True)]
        return [*scaled, *self._terms(offset)]


def _definition(operation: Any) -> QuantumCircuit:
    if getattr(operation, "definition", None) is not None:
        return operation.definition
    alone = QuantumCircuit(operation.num_qubits, operation.num_clbits)
    alone.append(operation, alone.qubits, alone.clbits)
    try:
        done = transpile(
            alone, basis_gates=["u", "cx"], optimization_level=0, qubits_initially_zero=False
        )
    except QiskitError:
        done = alone
    if any(not step.is_standard_gate() for step in done.data):
        raise CircuitError(f"The instruction {operation.name!r} has no gates in it. Remove it.")
    return done
