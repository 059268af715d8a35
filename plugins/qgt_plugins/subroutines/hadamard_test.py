"""The Hadamard test of two encoded states (Algorithm 2), on one data register."""

import functools

from qgt import Circuit, Encoded, ops
from qgt.circuit import select


def hadamard_test(first: Encoded, second: Encoded) -> Encoded:
    """Return a state whose scale x <Z> on its data qubit is Re <first|second>, scales included.

    The two must come from circuits of one shape, and their batches must broadcast. The ancilla
    picks which is prepared, and shots in which a flag is not 0 count as zero.
    """
    circuit = _circuit(first.circuit, second.circuit, len(first.inputs))
    return Encoded(
        circuit=circuit,
        inputs=(*first.inputs, *second.inputs),
        data=(circuit.qubits - 1,),
        flags=first.flags,
        scale=first.scale * second.scale,
        width=1,
        kind="features",
    )


@functools.lru_cache(maxsize=256)
def _circuit(first: Circuit, second: Circuit, groups: int) -> Circuit:
    ancilla = first.qubits
    both = select([ancilla], [first, second.on(range(second.qubits), first_group=groups)])
    return Circuit(ancilla + 1, [ops.H(ancilla), *both.operations, ops.H(ancilla)])
