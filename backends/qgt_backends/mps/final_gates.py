"""Move a circuit's last CX and CZ gates into the Pauli words that are measured after them.

Such a gate turns one Pauli word into another, up to a sign. So the expectations stay exactly the
same, while the state keeps half the bond dimension and the words grow a little longer.
"""

import functools

import numpy as np

from qgt import Circuit, Expectations
from qgt.circuit import Operation


@functools.lru_cache(maxsize=256)
def absorb_final_gates(
    circuit: Circuit, measurement: Expectations
) -> tuple[Circuit, Expectations, tuple[int, ...]]:
    """Return the circuit without those gates, the words to measure on it, and their signs."""
    letters = np.array([list(word) for word in measurement.paulis]).T  # (qubits, words)
    x, z = np.isin(letters, ["X", "Y"]), np.isin(letters, ["Z", "Y"])
    negated = np.zeros(letters.shape[1], dtype=bool)
    blocked, kept = set(measurement.flags), []
    for op in reversed(circuit.operations):
        if not _is_cx_or_cz(op) or not blocked.isdisjoint(op.qubits):
            blocked.update(op.qubits)
            kept.append(op)
            continue
        control, target = op.controls[0][0], op.targets[0]
        if op.name == "X":
            negated ^= x[control] & z[target] & (x[target] == z[control])
            x[target] ^= x[control]
            z[control] ^= z[target]
        else:
            negated ^= x[control] & x[target] & (z[control] ^ z[target])
            z[target] ^= x[control]
            z[control] ^= x[target]
    words = ["".join(word) for word in np.array(list("IXZY"))[x + 2 * z].T]
    return (
        Circuit(circuit.qubits, kept[::-1]),
        Expectations(words, flags=measurement.flags),
        tuple((1 - 2 * negated).tolist()),
    )


def _is_cx_or_cz(op: Operation) -> bool:
    return op.name in ("X", "Z") and [bit for _, bit in op.controls] == [1]
