"""Write docs/gates.md from the gate table: python docs/gate_reference.py"""

import inspect
from pathlib import Path

import numpy as np
import torch

import qgt
from qgt.circuit import Circuit, Operation, count, draw, lower, ops

PAGE = Path(__file__).with_name("gates.md")
ANGLE = 0.5
INTRODUCTION = f"""# Gates

This page lists every constructor in `qgt.ops`. `docs/gate_reference.py` writes it from the gate
table, and a test fails if the two differ.

Qubit 0 is the most significant bit, so a matrix's rows and columns run through |00⟩, |01⟩, |10⟩
and |11⟩. Global phase is kept. Each matrix is that of the example above it, in which an angle is
{ANGLE}. A gate on several qubits is *lowered* to one-qubit gates and CX before it is counted, and
the drawing shows how. [Circuits](circuits.md) explains controls, multiplexing and parameters.
"""
_SPECIAL = {"QFT": [[0, 1]], "Prepare": [[1, 2, 2, -4], [0, 1]]}


def example(name: str) -> tuple[str, Operation]:
    """Return the text of a call of a constructor, and the operation that it gives."""
    make = getattr(ops, name)
    needed = [p.name for p in inspect.signature(make).parameters.values() if p.default is p.empty]
    angles = [ANGLE] * ("angle" in needed)
    arguments = _SPECIAL.get(name, [*angles, *range(len(needed) - len(angles))])
    return f"ops.{name}({', '.join(map(str, arguments))})", make(*arguments)


def matrix(circuit: Circuit) -> str:
    """Return a circuit's matrix, whose columns are what it makes of each basis state."""
    columns = []
    for state in np.ndindex(*[2] * circuit.qubits):
        flips = Circuit(circuit.qubits, [ops.X(q) for q, bit in enumerate(state) if bit])
        no_weights = torch.zeros(0, dtype=torch.float64)
        columns.append(qgt.run(flips.then(circuit), qgt.Statevector(), weights=no_weights))
    cells = [[_entry(value) for value in row] for row in torch.stack(columns, 1).tolist()]
    width = max(len(cell) for row in cells for cell in row)
    return "\n".join("  ".join(cell.rjust(width) for cell in row) for row in cells)


def _entry(value: complex) -> str:
    real, imaginary = round(value.real, 3) + 0.0, round(value.imag, 3) + 0.0
    if not imaginary:
        return f"{real:g}"
    return f"{real:g}{imaginary:+g}i" if real else f"{imaginary:g}i"


def section(name: str) -> str:
    call, operation = example(name)
    circuit = Circuit(max(operation.qubits, default=0) + 1, [operation])
    meaning = " ".join(inspect.getdoc(getattr(ops, name)).split("\n\n")[0].split())
    meaning = meaning.replace("Return ", f"`{name}` is ", 1)
    parts = [f"## {name}", meaning, f"```text\n{call}\n\n{matrix(circuit)}\n```"]
    if circuit.qubits > 1 and name != "CX":
        drawing = "\n".join(map(str.rstrip, draw(lower(circuit).circuit).splitlines()))
        parts += [f"It takes {count(circuit).two_qubit_gates} CX:", f"```text\n{drawing}\n```"]
    return "\n\n".join(parts)


def reference() -> str:
    """Return the page, with the gates on the fewest qubits first."""
    names = sorted(ops.__all__, key=lambda name: (len(example(name)[1].qubits), name))
    return "\n".join([INTRODUCTION, *(f"{section(name)}\n" for name in names)])


if __name__ == "__main__":
    PAGE.write_text(reference(), "utf-8")
