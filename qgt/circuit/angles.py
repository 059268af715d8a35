"""The arithmetic that lowering needs to turn amplitudes and multiplexed angles into angles."""

import math

import torch
from torch import Tensor

_TINY = 1e-5
_SMALL_SHARE = 0.01  # Of the weight that each pair has in a uniform vector.
_MANY_TURNS = 100.0  # In radians.


def wrapped(angles: Tensor) -> Tensor:
    """Take whole periods of 4 pi off large angles, so that adding to them loses no digits."""
    reduced = 2 * torch.atan2((angles / 2).sin(), (angles / 2).cos())
    return torch.where(angles.abs() > _MANY_TURNS, reduced, angles)


def unit(vectors: Tensor) -> Tensor:
    """Return `vectors`, (..., width), divided by their norms. All zeros give (1, 0, ..., 0)."""
    largest = vectors.detach().abs().amax(-1, keepdim=True)
    first = vectors.new_zeros(vectors.shape[-1])
    first[0] = 1
    scaled = torch.where(largest == 0, first, vectors / largest.masked_fill(largest == 0, 1))
    return scaled / scaled.square().sum(-1, keepdim=True).sqrt()


def singular(units: Tensor, sampled: bool = False) -> Tensor:
    """Mark the amplitudes in which the tree's angles have no usable derivative.

    Those are the ones in a pair of leaves that is zero, or so small that rounding would show.
    The angle of a pair of size r magnifies shot noise by 1/r, so `sampled` marks small pairs too.
    """
    pairs: Tensor = units.detach().unflatten(-1, (-1, 2)).square().sum(-1)
    return (pairs < (_SMALL_SHARE / pairs.shape[-1] if sampled else _TINY**2)).repeat_interleave(
        2, -1
    )


def tree_angles(amplitudes: Tensor, qubits: int, sampled: bool = False) -> Tensor:
    """Return the RY angles of the rotation tree, level by level from the root.

    An angle is 2 atan2(right, left), of signed entries at the leaves and of norms above them.
    Every level but an unmultiplexed root is followed by a CX, so its odd entries are pi - angle.
    No gradient reaches `singular` amplitudes; execution finds theirs by shifting them.
    """
    vectors = amplitudes.unflatten(-1, (-1, 2**qubits))
    vectors = torch.where(singular(unit(vectors), sampled), vectors.detach(), vectors)
    nodes, levels = unit(vectors).flatten(-2), []
    for _ in range(qubits):
        left, right = nodes[..., 0::2], nodes[..., 1::2]
        empty = left.square() + right.square() < torch.finfo(nodes.dtype).tiny
        left = left.masked_fill(empty, 1)
        angles = 2 * torch.atan2(right, left)
        odd = torch.arange(angles.shape[-1], device=angles.device) % 2 == 1
        levels.append(torch.where(odd, math.pi - angles, angles))
        nodes = torch.hypot(left, right).masked_fill(empty, 0)
    return torch.cat(levels[::-1], -1)


def gray_angles(angles: Tensor, bits: int) -> Tensor:
    """Return the angles of a multiplexor's plain rotations, in the order of its Gray code."""
    spectrum = wrapped(angles).unsqueeze(-2)
    for _ in range(bits):
        even, odd = spectrum[..., 0::2], spectrum[..., 1::2]
        spectrum = torch.stack([even + odd, even - odd], -2).flatten(-3, -2) / 2
    steps = torch.arange(2**bits, device=angles.device)
    return spectrum[..., steps ^ (steps >> 1), 0]


def diagonal_angles(phases: Tensor, bits: int) -> Tensor:
    """Split a diagonal gate's phases into the differences and the means of neighbours."""
    even, odd = wrapped(phases).unflatten(-1, (2 ** (bits - 1), 2)).unbind(-1)
    return torch.cat([odd - even, (odd + even) / 2], -1)
