"""Planning for wide rows: gather moves into sweeps, and write the tables of each.

A *sweep* goes through memory once. It copies the state, a *block* at a time, into a buffer that
fits the cache, and applies all of its moves there. A block is closed under their masks. The lanes
of a pack hold neighbouring amplitudes, so the lowest address bits are the *lane bits*.

A *pass* goes through the buffer once, for one gate or for several diagonal gates or means. It takes
the packs class by class. A *class* is a set of packs on which its moves' parities are constant.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from qgt_backends.native import parities
from qgt_backends.native.moves import Move
from qgt_backends.native.program import GATE, MEAN, ODD

BLOCK_BITS = 10  # With 128 bytes a pack, a block and its gradient take 256 KiB.
_RUN_BITS = 2  # A block is made of runs of four packs, which memory delivers faster than one.
_CLASS_BITS = 4  # Moves share a pass as long as it has at most this many parities on the buffer.
_LOOKAHEAD = 256  # How many moves a sweep may leave for later before it stops looking.

# `mask` flips packs and `twist` flips lanes. The moves are `moves` from `first` on.
PASS = np.dtype(
    [
        (name, np.int64)
        for name in (
            *("kind", "mask", "twist", "first", "moves"),
            *("classes", "class_walk", "count", "walk"),
        )
    ]
)

# From `first` on, the words hold a move's conditions and then its choices. They pick `size` packs.
MOVE = np.dtype([(name, np.int64) for name in ("first", "conditions", "choices", "slot", "size")])


class Sweep(NamedTuple):
    """A sweep as the kernel takes it.

    Attributes:
        passes, moves: Records of PASS and MOVE.
        words: Their walks and parities. An address is a block's number, then a place in it.
        places: (packs, lanes), where each lane of each coefficient stands in the row's numbers.
        origins, offsets: A block is the packs at its origin XOR each of the offsets.
    """

    passes: np.ndarray
    moves: np.ndarray
    words: np.ndarray
    places: np.ndarray
    origins: np.ndarray
    offsets: np.ndarray


def group_into_sweeps(moves: list[Move], lane_bits: int) -> Iterator[list[Move]]:
    """Yield the moves of each sweep. A move may overtake those with which it commutes."""
    while moves:
        taken: list[Move] = []
        left: list[Move] = []
        inner, flipped, read = _block_basis([], lane_bits), list[int](), list[int]()
        for move in moves:
            if len(left) == _LOOKAHEAD:
                break
            wider = parities.independent([*inner, move.mask >> lane_bits])
            clash = _feels(read, [move.mask]) or _feels(move.parities, flipped)
            if len(wider) <= BLOCK_BITS and (move.kind == MEAN or not clash):
                inner = wider
                taken.append(move)
            else:
                flipped = parities.independent([*flipped, move.mask])
                read = parities.independent([*read, *move.parities])
                left.append(move)
        yield taken
        moves = left + moves[len(taken) + len(left) :]


def _feels(read: Sequence[int], masks: Sequence[int]) -> bool:
    return any(parities.value(parity, mask) for mask in masks for parity in read)


def _block_basis(moves: list[Move], lane_bits: int) -> list[int]:
    runs = (1 << bit for bit in range(_RUN_BITS))
    return parities.independent([*runs, *(move.mask >> lane_bits for move in moves)])


class SweepWriter:
    """Writes the tables of one sweep over a state of `bits` address bits.

    `idle` is where the row's numbers hold a 0 and then a 1, for lanes in which a move does nothing.
    """

    def __init__(self, moves: list[Move], bits: int, lane_bits: int, idle: int) -> None:
        self.lane_bits, self.idle, self.bits = lane_bits, idle, bits - lane_bits
        self.block_bits = min(BLOCK_BITS, self.bits)
        basis = parities.completed(_block_basis(moves, lane_bits), self.bits)
        inner, outer = parities.echelon(basis[: self.block_bits]), basis[self.block_bits :]
        self.basis, self.coordinates = inner + outer, parities.duals(inner + outer)
        self.passes: list[tuple[int, ...]] = []
        self.moves: list[tuple[int, ...]] = []
        self.words: list[int] = []
        self.places: list[np.ndarray] = []
        self.packs = 0
        for group in self._group_into_passes(moves):
            self._add_pass(group)
        self.sweep = Sweep(
            np.array(self.passes, PASS),
            np.array(self.moves, MOVE),
            np.array(self.words, np.int64),
            np.concatenate(self.places),
            _span(outer),
            _span(inner),
        )

    def _group_into_passes(self, moves: list[Move]) -> Iterator[list[Move]]:
        """Diagonal gates and means wait as long as they can, to share passes with later ones."""
        waiting: list[tuple[list[Move], list[int]]] = []
        for move in moves:
            if move.kind != GATE:
                self._join(waiting, move)
                continue
            if any(_feels(one.parities, [move.mask]) for group, _ in waiting for one in group):
                yield from (group for group, _ in waiting)
                waiting = []
            yield [move]
        yield from (group for group, _ in waiting)

    def _join(self, waiting: list[tuple[list[Move], list[int]]], move: Move) -> None:
        own = self._on_buffer([move])
        for group, read in waiting:
            both = parities.independent(read + own)
            if group[0].mask == move.mask and len(both) <= _CLASS_BITS:
                group.append(move)
                read[:] = both
                return
        waiting.append(([move], own))

    def _add_pass(self, group: list[Move]) -> None:
        kind, (packs, twist) = group[0].kind, divmod(group[0].mask, 1 << self.lane_bits)
        mask, read = _values(self.coordinates, packs), self._on_buffer(group)
        halves = []
        if kind == GATE and mask:  # A gate visits one pack of each pair: where this parity is 0.
            halves = [next((one for one in read if parities.value(one, mask)), mask & -mask)]
        fixed = parities.independent(halves + read)
        columns = parities.duals(parities.completed(fixed, self.block_bits))
        classes, each = columns[len(halves) : len(fixed)], parities.echelon(columns[len(fixed) :])
        walks = (*self._add_walk(classes), *self._add_walk(each))
        self.passes.append((kind, mask, twist, len(self.moves), len(group), *walks))
        for move in group:
            self._add_move(move)

    def _add_walk(self, columns: list[int]) -> tuple[int, int]:
        start = len(self.words)
        self.words += parities.walk(columns)
        return 1 << len(columns), start

    def _add_move(self, move: Move) -> None:
        """Conditions that differ from lane to lane become choices, of coefficients that idle."""
        in_lanes, whole = self._split_conditions(move)
        choices, size = move.choices + in_lanes, move.slots.shape[1]
        idle = [1, 0, 0, 1] if move.kind == GATE else [move.kind != MEAN]
        slots = np.vstack([move.slots, self.idle + np.array(idle)])
        by_lane = [_values(choices, lane) for lane in range(1 << self.lane_bits)]
        chosen = np.arange(1 << len(choices))[:, None] ^ np.array(by_lane)
        places = slots[np.minimum(chosen, len(move.slots))].swapaxes(1, 2)
        self.moves.append((len(self.words), len(whole), len(choices), self.packs, size))
        self.words += map(self._on_packs, whole + choices)
        self.places.append(places.reshape(-1, len(by_lane)))
        self.packs += len(self.places[-1])

    def _split_conditions(self, move: Move) -> tuple[list[int], list[int]]:
        """Return equivalent conditions: the fewest that read lane bits, and those that do not."""
        lanes = (1 << self.lane_bits) - 1
        ranked = parities.echelon((one & lanes) << 64 | one for one in move.conditions)
        conditions = [one % (1 << 64) for one in ranked]
        whole = [one for one in conditions if not one & lanes and self._on_packs(one)]
        return [one for one in conditions if one & lanes], whole

    def _on_buffer(self, moves: list[Move]) -> list[int]:
        """Return the moves' parities as far as they vary from pack to pack within a block."""
        inner = self.basis[: self.block_bits]
        read = (parity >> self.lane_bits for move in moves for parity in move.parities)
        return parities.independent(_values(inner, parity) for parity in read)

    def _on_packs(self, parity: int) -> int:
        return _values(self.basis, parity >> self.lane_bits) | parity & ODD


def _values(vectors: Sequence[int], other: int) -> int:
    """Return the number whose bits are the values of `other` on each of the vectors."""
    return sum(parities.value(vector, other) << place for place, vector in enumerate(vectors))


def _span(columns: list[int]) -> np.ndarray:
    addresses = np.zeros(1, np.int64)
    for column in columns:
        addresses = np.concatenate([addresses, addresses ^ column])
    return addresses
