"""Reflections, and phase estimation of the rotation that two of them make."""

import functools
import math
from collections.abc import Sequence

import attrs

from qgt import Circuit, ops
from qgt.circuit import Operation


@attrs.frozen(cache_hash=True)
class Reflection:
    """`frame`, then `core`, then `frame` undone. To control it is to control its core alone."""

    frame: Circuit
    core: tuple[Operation, ...]

    @functools.cached_property
    def _undo(self) -> Circuit:
        return self.frame.inverse()

    def operations(self, control: int | None = None) -> list[Operation]:
        """Return its operations, under `control` if there is one."""
        core = self.core if control is None else [op.controlled(control) for op in self.core]
        return [*self.frame.operations, *core, *self._undo.operations]


def about(state: Circuit, index: int = 0) -> Reflection:
    """Return 2|s><s| - 1 for the circuit that prepares |s>, whatever `index` first qubits hold."""
    minus = ops.GlobalPhase(math.pi)
    zeros = dict.fromkeys(range(index, state.qubits), 0)
    return Reflection(state.inverse(), (minus, minus.controlled(zeros)))


def phase_estimation(
    state: Circuit, observable: Reflection, bits: int, *, index: int = 0, tapered: bool = False
) -> Circuit:
    """Prepare `state` and estimate the angle a with cos(a) = <observable> on `bits` last qubits.

    They read y with 2 pi y / 2^bits near a or -a (Brassard, Hoyer, Mosca and Tapp). It takes
    2^bits - 1 uses of the observable. The `index` first qubits may pick among several states.

    With `tapered` they start in a sine window and not the uniform state. The mean of
    cos(2 pi y / 2^bits) is then exactly cos(pi / 2^bits) <observable>, and the tails are short.
    """
    first, size = max(state.qubits, observable.frame.qubits), 2**bits
    register, mirror = range(first, first + bits), about(state, index)
    steps = [*state.operations, *_window(register, tapered)]
    for place, control in enumerate(register, start=1):
        steps += [*observable.operations(control), *mirror.operations(control)] * (size >> place)
    return Circuit(first + bits, [*steps, ops.QFT(register).inverse()])


def _window(register: Sequence[int], tapered: bool) -> list[Operation]:
    if not tapered:
        return [ops.H(qubit) for qubit in register]
    size = 2 ** len(register)
    return [ops.Prepare([math.sin(math.pi * y / size) for y in range(size)], register)]
