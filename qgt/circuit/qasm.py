"""Write a bound circuit as OpenQASM 3."""

from collections.abc import Iterator, Sequence

from qgt.circuit.bindings import Bindings
from qgt.circuit.circuit import Circuit
from qgt.circuit.lowering import lower

_NAMES = {"Phase": "p", "GlobalPhase": "gphase"}


def qasm_programs(circuit: Circuit, bindings: Bindings, measured: Sequence[int]) -> Iterator[str]:
    """Yield a program for each row that is run, in the lowered gates that `count` counts.

    Qubit i is `q[i]`, and `measured[j]` is read into `c[j]`.

    >>> import torch
    >>> from qgt import Weight, ops
    >>> circuit = Circuit(2, [ops.RY(Weight(0), 0), ops.CX(0, 1)])
    >>> print(*qasm_programs(circuit, Bindings((), torch.tensor([0.5]), ()), [1]), end="")
    OPENQASM 3.0;
    include "stdgates.inc";
    qubit[2] q;
    bit[1] c;
    ry(0.5) q[0];
    cx q[0], q[1];
    c[0] = measure q[1];
    """
    lowered = lower(circuit)
    lines = ["OPENQASM 3.0;", 'include "stdgates.inc";', f"qubit[{circuit.qubits}] q;"]
    lines += [f"bit[{len(measured)}] c;"] * bool(measured)
    for op in lowered.circuit.operations:
        gate = _NAMES.get(op.name, op.label.lower()) + "({!r})" * len(op.parameters)
        lines.append(f"{gate} {', '.join(f'q[{qubit}]' for qubit in op.qubits)}".strip() + ";")
    lines += [f"c[{bit}] = measure q[{qubit}];" for bit, qubit in enumerate(measured)]
    template = "\n".join([*lines, ""])
    angles = [angle for op in lowered.circuit.operations for angle in op.parameters]
    for row in lowered.bind(bindings).table(angles):
        yield template.format(*row.tolist())
