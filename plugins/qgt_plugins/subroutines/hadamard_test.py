"""The Hadamard test of two encoded states (Algorithm 2), on one data register."""

import functools
import math

from qgt import Circuit, Encoded, ops
from qgt.circuit import select


def hadamard_test(first: Encoded, second: Encoded, *, imaginary: bool = False) -> Encoded:
    """Return a state whose scale x <Z> on its data qubit is Re <first|second>, scales included.

    The two must come from circuits of one shape, and their batches must broadcast. The ancilla
    picks which is prepared, and shots in which a flag is not 0 count as zero. With
    `imaginary`, a phase gate on the ancilla makes it Im <first|second>.
    """
    circuit = _circuit(first.circuit, second.circuit, len(first.inputs), imaginary)
    return Encoded(
        circuit=circuit,
        inputs=(*first.inputs, *second.inputs),
        data=(circuit.qubits - 1,),
        flags=first.flags,
        scale=first.scale * second.scale,
        width=1,
        kind="features",
    )


def hoeffding_shots(epsilon: float, delta: float) -> int:
    """Return shots that put <Z> within `epsilon` of its mean, with a chance of 1 - `delta`.

    >>> hoeffding_shots(0.1, 0.05)
    738
    """
    return math.ceil(2 * (math.log(2) - math.log(delta)) / epsilon**2)


@functools.lru_cache(maxsize=256)
def _circuit(first: Circuit, second: Circuit, groups: int, imaginary: bool) -> Circuit:
    ancilla = first.qubits
    both = select([ancilla], [first, second.on(range(second.qubits), first_group=groups)])
    phase = [ops.S(ancilla).inverse()] if imaginary else []
    return Circuit(ancilla + 1, [ops.H(ancilla), *phase, *both.operations, ops.H(ancilla)])
