"""Draw a circuit as text."""

from qgt.circuit.circuit import Circuit
from qgt.circuit.operation import Operation
from qgt.circuit.parameters import Input, Parameter, Symbol


def draw(circuit: Circuit, width: int = 100) -> str:
    """Return a drawing, one line a qubit, folded at about `width` characters.

    Closed controls are ●, open ones ○ and index qubits ◇. `x2` is `Input(2)`, `x1[2]` is
    `Input(2, group=1)` and `w0` is `Weight(0)`.

    >>> from qgt import Input, Weight, ops
    >>> print(draw(Circuit(2, [ops.RY(Input(0), 0), ops.RZ(Weight(0), 1), ops.CX(0, 1)])))
    0: ─RY(x0)──●─
    1: ─RZ(w0)──X─
    """
    columns: list[dict[int, str]] = []
    free = [0] * circuit.qubits
    for op in circuit.operations:
        cells = _cells(op)
        span = range(min(cells), max(cells) + 1)
        place = max(free[qubit] for qubit in span)
        if place == len(columns):
            columns.append({})
        for qubit in span:
            columns[place][qubit], free[qubit] = cells.get(qubit, "┼"), place + 1
    names = [f"{qubit}: ".rjust(len(f"{circuit.qubits - 1}: ")) for qubit in range(circuit.qubits)]
    pages = [list(names)]
    for column in columns:
        size = 2 + max(map(len, column.values()))
        if pages[-1] != names and len(pages[-1][0]) + size > width:
            pages.append(list(names))
        for qubit in range(circuit.qubits):
            pages[-1][qubit] += column.get(qubit, "").center(size, "─")
    return "\n\n".join("\n".join(page) for page in pages)


def _cells(op: Operation) -> dict[int, str]:
    shown = [_text(p) for p in op.parameters]
    values = ",".join(shown if len(shown) <= 2 else [shown[0], "…", shown[-1]])
    label = f"{op.name}({values})" if values else op.name
    cells = {qubit: "○●"[bit] for qubit, bit in op.controls} | dict.fromkeys(op.index, "◇")
    if not op.targets:
        anchor = min(cells, default=0)
        return cells | {anchor: cells.get(anchor, "") + label}
    return cells | dict.fromkeys(op.targets, op.name) | {op.targets[0]: label}


def _text(parameter: Parameter) -> str:
    if not isinstance(parameter, Symbol):
        return f"{parameter:.3g}"
    factor = {1.0: "", -1.0: "-"}.get(parameter.scale, f"{parameter.scale:.3g}*")
    if not isinstance(parameter, Input):
        return f"{factor}w{parameter.index}"
    if parameter.group:
        return f"{factor}x{parameter.group}[{parameter.index}]"
    return f"{factor}x{parameter.index}"
