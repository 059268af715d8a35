"""Vectors in unary, one qubit an entry, and the orthogonal matrices that RBS gates make on them.

The vector x is the state sum_i x_i |e_i> / |x|, where qubit i alone holds 1 in |e_i>. See
Cherrat et al., arXiv:2209.08167.
"""

import functools
import math
from collections.abc import Iterable, Sequence

import attrs
import torch
from torch import Tensor, nn

from qgt import Circuit, Input, ops
from qgt.circuit import Operation, Parameter, unit
from qgt.options import within
from qgt_plugins.subroutines.head_ansatz import ForEachHead


@functools.lru_cache(maxsize=256)
def unary_loading(width: int) -> Circuit:
    """Return a tree of width - 1 RBS gates, which loads a vector from its `unary_angles`."""
    tree = [ops.RBS(Input(i), low, middle) for i, (low, middle, _) in enumerate(_splits(0, width))]
    return Circuit(width, [ops.X(0), *(op.marked(entangler=False) for op in tree)])


def unary_angles(x: Tensor) -> Tensor:
    """Return the angles (..., width - 1) that load vectors (..., width), signs included.

    Each gate shares an amplitude between the halves of a range of entries: by their norms, or by
    the entry itself where a half has only one. A zero vector loads as |e_0>.
    """
    x = unit(x)
    members, single = (table.to(x.device) for table in _halves(x.shape[-1]))
    sums, squares = (values @ members.to(x.dtype) for values in (x, x.square()))
    empty = squares < torch.finfo(x.dtype).tiny
    norms = squares.masked_fill(empty, 1).sqrt().masked_fill(empty, 0)
    left, right = torch.where(single, sums, norms).chunk(2, -1)
    return torch.atan2(right, left.masked_fill(torch.logical_and(*empty.chunk(2, -1)), 1))


@attrs.frozen(kw_only=True)
class Butterfly(ForEachHead):
    """Trained RBS gates between the qubits whose numbers differ in one bit, highest bit first.

    On d qubits in unary, each of its `layers` is an orthogonal matrix of (d / 2) log2 d angles.
    """

    layers: int = attrs.field(default=1, validator=within(1))

    def size(self, qubits: int) -> int:
        return self.layers * len(_wings(qubits))

    def new_angles(self, qubits: int, *batch: int) -> nn.Parameter:
        """Return angles that are uniformly random: these circuits have no plateau to avoid."""
        return nn.Parameter(torch.empty(*batch, self.size(qubits)).uniform_(-math.pi, math.pi))

    def operations(self, qubits: Sequence[int], angles: Iterable[Parameter]) -> list[Operation]:
        supply, pairs = iter(angles), _wings(len(qubits)) * self.layers
        return [ops.RBS(next(supply), qubits[first], qubits[second]) for first, second in pairs]


def _wings(qubits: int) -> list[tuple[int, int]]:
    strides = [1 << bit for bit in reversed(range((qubits - 1).bit_length()))]
    return [(q, q + s) for s in strides for q in range(qubits - s) if not q & s]


def _splits(low: int, high: int) -> list[tuple[int, int, int]]:
    """Return the start, middle and end of each range that the tree halves, the root first."""
    if high - low < 2:
        return []
    middle = (low + high + 1) // 2
    return [(low, middle, high), *_splits(low, middle), *_splits(middle, high)]


@functools.lru_cache(maxsize=256)
def _halves(width: int) -> tuple[Tensor, Tensor]:
    """Return which entries are in each left half and then each right one, and which hold one."""
    splits = _splits(0, width)
    ranges = [range(a, b) for a, b, _ in splits] + [range(b, c) for _, b, c in splits]
    with torch.inference_mode(False):
        members = torch.tensor([[i in half for half in ranges] for i in range(width)], device="cpu")
        return members, members.sum(0) == 1
