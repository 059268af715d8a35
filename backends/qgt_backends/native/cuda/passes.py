"""Turn a plan's instructions into passes: sweeps over a row's state that many threads share.

Addresses are vectors of bits, and a walk spans a subspace of them. Its *columns* are a basis: the
threads take the first columns, and each thread loops over the rest.
"""

import itertools
import operator
from collections.abc import Iterable, Sequence

import attrs
import numpy as np

from qgt_backends.native.cuda.compiler import Variant
from qgt_backends.native.cuda.tables import Tables
from qgt_backends.native.planner import Plan
from qgt_backends.native.program import GATE, GROW, MEAN, SHRINK

_Instruction = dict[str, int]
_WARP_BITS = 5
_BANK_BYTES = 128  # Shared memory serves this many neighbouring bytes at once.


def log2(number: int) -> int:
    """Return the place of the highest bit."""
    return number.bit_length() - 1


@attrs.frozen
class Passes:
    """A plan's passes, for rows that `threads` threads share and up to `fuse` gates a pass."""

    plan: Plan
    variant: Variant
    threads: int
    fuse: int

    def encode(self, tables: Tables) -> np.ndarray:
        """Return a row for each `Pass` of states.cuh, and place their coefficients in `tables`."""
        return np.array([self._encode(group, tables) for group in self._groups()], np.int32)

    def _groups(self) -> list[list[_Instruction]]:
        """Group gates on different qubits of one subspace, which a thread applies in registers."""
        groups: list[list[_Instruction]] = []
        last_span = None
        for op in self.plan.instructions:
            span = None
            if op["kind"] == GATE and op["branches"] == 1 and not op.get("base"):
                span = op["region"], _echelon([*self._visits(op), op["mask"]])
            fits = span is not None and span == last_span and len(groups[-1]) < self.fuse
            if fits and all(self._apart(op, other) for other in groups[-1]):
                groups[-1].append(op)
            else:
                groups.append([op])
            last_span = span
        return groups

    def _apart(self, one: _Instruction, other: _Instruction) -> bool:
        return not self._is_set(one, other["mask"]) and not self._is_set(other, one["mask"])

    def _is_set(self, gate: _Instruction, address: int) -> bool:
        """Whether a gate's qubit is 1 at an address."""
        return _residue(address, _echelon(self._visits(gate))) != 0

    def _visits(self, op: _Instruction) -> list[int]:
        return self._columns(op["walk"], op["count"])

    def _columns(self, walk: int, count: int) -> list[int]:
        steps = self.plan.steps[walk : walk + log2(count)]
        return [before ^ step for before, step in zip([0, *steps], steps, strict=False)]

    @property
    def _bank_bits(self) -> int:
        return log2(_BANK_BYTES // self.variant.number_bytes)

    def _swizzle(self, address: int) -> int:
        if self.variant.wide:
            return address
        bits = self._bank_bits
        return address ^ (address >> bits ^ address >> 2 * bits) % (1 << bits)

    def _banks_first(self, columns: list[int]) -> list[int]:
        """Order columns so that neighbouring threads reach different banks of shared memory."""
        first: list[int] = []
        reached: list[int] = []
        for column in () if self.variant.wide else columns:
            bank = self._swizzle(column) % (1 << self._bank_bits)
            if _residue(bank, reached):
                first.append(column)
                reached = _echelon([*reached, bank])
        return first + [column for column in columns if column not in first]

    def _ranges(self, group: list[_Instruction]) -> tuple[list[int], list[int], list[int]]:
        """Return the columns of a pass's entries, visits and branches."""
        op = group[0]
        visits, branches = self._visits(op), self._columns(op["branch_walk"], op["branches"])
        if op["kind"] == SHRINK:  # The order of its visits gives the addresses that it writes.
            return self._columns(op["size_walk"], op["size"]), visits, branches
        for other in group[1:]:
            visits = _echelon(c ^ other["mask"] if self._is_set(other, c) else c for c in visits)
        added = log2(op["size"]) if op["kind"] == GROW else 0
        return [op["mask"] << bit for bit in range(added)], self._banks_first(visits), branches

    def _encode(self, group: list[_Instruction], tables: Tables) -> list[int]:
        op, swizzle, free = group[0], self._swizzle, log2(self.threads)
        entries, visits, branches = self._ranges(group)
        wanted = len(visits) + (len(branches) if len(entries) < 3 else 0)
        k = min(len(entries), _WARP_BITS, max(0, free - wanted))  # Entries are summed in a warp.
        i = min(len(visits), free - k)
        b = min(len(branches), free - k - i)
        placed = [tables.place(one) for one in group if one["kind"] < MEAN]
        places = [place for one in placed for place in one.places]
        factor = self.plan.formulas.constants[op["slot"]] if op["kind"] == MEAN else 0j
        loops = entries[k:], visits[i:], branches[b:]
        steps = [itertools.accumulate(map(swizzle, columns), operator.xor) for columns in loops]
        return [
            *(op["kind"], op["region"], op.get("target", 0)),
            *(swizzle(op.get("base", 0)), swizzle(op.get("mask", 0)), op["count"]),
            *(k, i, b, *(1 << len(columns) for columns in loops)),
            *(len(group), sum(one.varies << n for n, one in enumerate(placed))),
            *(placed[0].pitch if placed else 0, len(places) > len(placed)),
            *(round(factor.real), round(factor.imag)),
            *_padded((table for table, _ in places), 4),
            *_padded((offset for _, offset in places), 4),
            *_padded((swizzle(one.get("mask", 0)) for one in group), 4),
            *_padded(map(swizzle, (*entries[:k], *visits[:i], *branches[:b])), 16),
            *(step for own in steps for step in _padded(own, 32)),
        ]


def _padded(values: Iterable[int], length: int) -> list[int]:
    given = list(values)
    return given + [0] * (length - len(given))


def _residue(vector: int, basis: Sequence[int]) -> int:
    """Return what is left of a vector outside the span of an echelon basis."""
    for column in basis:
        vector = min(vector, vector ^ column)
    return vector


def _echelon(vectors: Iterable[int]) -> list[int]:
    """Return the one reduced basis of the vectors' span."""
    basis: list[int] = []
    for vector in vectors:
        if rest := _residue(vector, basis):
            basis = [*(min(column, column ^ rest) for column in basis), rest]
    return sorted(basis)
