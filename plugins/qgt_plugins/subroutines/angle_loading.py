"""The circuit that loads numbers as rotation angles."""

import functools

from qgt import Circuit, Input, ops


@functools.lru_cache(maxsize=256)
def angle_loading(width: int, qubits: int, *, entangle: bool = True) -> Circuit:
    """Load `width` inputs, one rotation each, in rounds of one a qubit.

    Rounds alternate RY and RZ. With `entangle`, a chain of CX comes before each later RY round,
    so that two inputs never merely add up.
    """
    steps = []
    for column in range(width):
        turn, qubit = divmod(column, qubits)
        if entangle and turn and turn % 2 == 0 and qubit == 0:
            steps += [ops.CX(control, control + 1) for control in range(qubits - 1)]
        steps.append((ops.RZ if turn % 2 else ops.RY)(Input(column), qubit))
    return Circuit(qubits, steps)
