"""The circuits under the assumptions of the paper's Theorem 6.1."""

import functools
from collections.abc import Mapping

from qgt.circuit import GATES, Circuit, count
from qgt.execution import Charge, CostModel


class Oracles(CostModel):
    """Counts two-qubit gates as if a quantum memory loaded every vector and matrix."""

    remarks = (
        "A state preparation or a multiplexor is taken to cost as many gates as it has qubits. "
        "No device has such a memory.",
    )

    def price(self, charge: Charge) -> Mapping[str, float | None]:
        return {"oracle_gates": charge.circuits * oracle_gates(charge.circuit)}


@functools.lru_cache(maxsize=256)
def oracle_gates(circuit: Circuit) -> int:
    """Return the two-qubit gates under the assumptions of Theorem 6.1.

    A state preparation or a multiplexor is one call of a quantum memory, which costs as many
    gates as it has qubits. That makes a block encoding logarithmic too. The rest is as built.

    >>> from qgt import ops
    >>> oracle_gates(Circuit(10, [ops.Prepare([1.0] * 1024, range(10)), ops.CX(0, 1)]))
    11
    """
    calls = [op.index or GATES[op.name].amplitudes for op in circuit.operations]
    pairs = list(zip(circuit.operations, calls, strict=True))
    rest = Circuit(circuit.qubits, [op for op, call in pairs if not call])
    return count(rest).two_qubit_gates + sum(len(op.qubits) for op, call in pairs if call)
