"""The ripple-carry comparator of a register with a classical number (section 9.4)."""

import math
from collections.abc import Sequence

from qgt import Circuit, ops
from qgt.circuit import Parameter
from qgt_plugins.subroutines.reflections import Reflection


def comparator(
    register: Sequence[int], carries: Sequence[int], bound: Sequence[Parameter]
) -> Reflection:
    """Return the reflection that is -1 where `register` holds a number above `bound`.

    That is where register - bound - 1 is not negative: the carry out of register + NOT bound.
    Each carry is the majority of a bit of each and the carry before, which takes one Toffoli
    gate because one of the three is classical. The last carry is only a phase.

    Args:
        register: Two or more qubits, least significant first.
        carries: Qubits in |0>, one fewer.
        bound: The bits of NOT bound, least significant first, each 0 or 1.
    """
    flips = [bit * math.pi for bit in bound]
    steps = [ops.CRY(flips[0], register[0], carries[0])]
    for place in range(1, len(register)):
        # majority(a, t, c) = t XOR ((a XOR t) AND (c XOR t))
        steps += [ops.RY(flips[place], register[place]), ops.RY(flips[place], carries[place - 1])]
        if place < len(carries):
            steps.append(ops.CCX(register[place], carries[place - 1], carries[place]))
            steps.append(ops.RY(flips[place], carries[place]))
    core = (ops.CZ(register[-1], carries[-1]), ops.GlobalPhase(flips[-1]))
    return Reflection(Circuit(max(*register, *carries) + 1, steps), core)
