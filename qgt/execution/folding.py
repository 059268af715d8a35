"""Gate folding: G becomes G G^-1 G, which keeps the unitary and triples the noise."""

import functools

from qgt.circuit import Circuit


@functools.lru_cache(maxsize=256)
def fold(circuit: Circuit, scale: int) -> Circuit:
    """Return a lowered circuit with an odd number, `scale`, of gates for each of its own.

    >>> from qgt import ops
    >>> [op.name for op in fold(Circuit(1, [ops.S(0)]), 3).operations]
    ['S', 'Sdg', 'S']
    """
    if scale == 1:
        return circuit
    runs = [[op, *[op.inverse(), op] * (scale // 2 * bool(op.qubits))] for op in circuit.operations]
    return Circuit(circuit.qubits, [step for run in runs for step in run])
