"""Join encoded vectors into one longer vector, without measuring them."""

import functools

import attrs
import torch

from qgt.circuit import Circuit, input_range, ops, select_items
from qgt.model.encoded import Encoded


def concatenate(x: Encoded, dim: int) -> Encoded:
    """Join several vectors into one longer vector, without measuring them.

    New qubits are loaded with the vectors' scales and pick which vector is prepared. They come
    first among the data qubits.

    Args:
        x: The vectors. Each keeps its padding up to a power of two.
        dim: The batch axis to join along. It counts from the end, and is below -1.

    Returns:
        The joined vectors, whose batch lacks that axis.

    >>> from qgt.execution import Runner
    >>> from qgt.model import read
    >>> rows = Encoded.from_vectors(torch.tensor([[1.0, -2.0], [3.0, 4.0]]))
    >>> read(concatenate(rows, -2), Runner())
    tensor([ 1.0000, -2.0000,  3.0000,  4.0000])
    """
    shape, stride = x.shape, 2 ** len(x.data)
    groups = [group if group.ndim < -dim else group.movedim(dim, -2) for group in x.inputs]
    steps = tuple(g.shape[-1] if g.ndim >= -dim and g.shape[-2] > 1 else 0 for g in groups)
    scales = x.scale.expand(shape[:-1]).movedim(dim + 1, -1)
    circuit = _circuit(x.circuit, shape[dim], steps)
    tangent = x.tangent
    if tangent is not None:
        tangent = torch.nn.functional.pad(tangent.expand(shape), (0, stride - x.width))
        tangent = tangent.movedim(dim, -2).flatten(-2)
    return attrs.evolve(
        x,
        circuit=circuit,
        inputs=(*(g if g.ndim < -dim else g.flatten(-2) for g in groups), scales),
        data=(*range(x.circuit.qubits, circuit.qubits), *x.data),
        scale=torch.linalg.vector_norm(scales, dim=-1),
        width=shape[dim] * stride,
        tangent=tangent,
    )


@functools.lru_cache(maxsize=256)
def _circuit(circuit: Circuit, count: int, steps: tuple[int, ...]) -> Circuit:
    index = range(circuit.qubits, circuit.qubits + max(1, (count - 1).bit_length()))
    spare = 2 ** len(index) - count
    load = ops.Prepare([*input_range(count, len(steps)), *[0.0] * spare], index)
    return Circuit(index.stop, [load]).then(select_items(index, circuit, count, steps))
