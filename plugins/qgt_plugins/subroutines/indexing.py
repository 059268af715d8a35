"""Put a batch axis of encoded states into superposition, on an index register."""

import functools

from torch import Tensor

from qgt import Circuit, Encoded
from qgt.circuit import select_items


def index_qubits(count: int) -> int:
    """Return how many qubits number `count` items; at least one."""
    return max(1, (count - 1).bit_length())


def indexed(x: Encoded) -> tuple[Circuit, tuple[Tensor, ...]]:
    """Return a circuit that prepares item j of `x`'s last batch axis where an index holds j.

    The index is the first `index_qubits(items)` qubits, and the qubits of `x` follow. The inputs
    that are returned have the other batch axes. The scale is left to the caller.
    """
    inputs = [group if group.ndim > 1 else group[None] for group in x.inputs]
    strides = tuple(group.shape[-1] if group.shape[-2] > 1 else 0 for group in inputs)
    return _circuit(x.circuit, x.shape[-2], strides), tuple(group.flatten(-2) for group in inputs)


@functools.lru_cache(maxsize=64)
def _circuit(circuit: Circuit, items: int, strides: tuple[int, ...]) -> Circuit:
    bits = index_qubits(items)
    return select_items(range(bits), circuit.on(range(bits, bits + circuit.qubits)), items, strides)
