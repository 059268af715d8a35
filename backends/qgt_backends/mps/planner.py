"""Decide every step and every bond dimension from the circuit alone, before anything is allocated.

Site k is qubit k, and bond k lies before it. An operation multiplies the bonds that it crosses.
A bond of more than twice a neighbouring bond is redundant, and is folded away exactly.
"""

import functools

import attrs

from qgt.circuit import GATES, Circuit, Operation, Parameter, Symbol, Weight
from qgt_backends.mps.operators import Operator, locate


@attrs.frozen
class Apply:
    """Apply operation number `position` of batch number `batch`, from site `first` on."""

    first: int
    batch: int
    position: int


@attrs.frozen
class Shift:
    """Make `site` an isometry with a bond of `keep`, and move the rest into site `towards`."""

    site: int
    towards: int
    keep: int


@attrs.frozen(eq=False)
class Batch:
    """Operations of one kind and shape, whose tensors are computed together.

    Attributes:
        shared: Whether they are the same in all rows.
        parameters: Those of each operation.
    """

    operator: Operator
    shared: bool
    parameters: list[tuple[Parameter, ...]] = attrs.Factory(list)


class TooEntangledError(Exception):
    """A plan that was given up, because a bond reached `bond`."""

    def __init__(self, bond: int) -> None:
        self.bond = bond


class Plan:
    """The steps that make a circuit's state, and the complex numbers that one row needs for them.

    Attributes:
        bonds: The final bond dimensions, one more than there are qubits.
        largest_bond: The largest bond dimension at any time.
        truncates: Whether any bond is cut down to the limit.
        peak: The most numbers held at once.
        written: All numbers ever written, which a backward pass keeps.
    """

    def __init__(self, circuit: Circuit, limit: int | None, most_numbers: int) -> None:
        self.steps: list[Apply | Shift] = []
        self.batches: list[Batch] = []
        self.bonds = [1] * (circuit.qubits + 1)
        self.largest_bond, self.truncates = 1, False
        self.peak = self.written = self._held = 2 * circuit.qubits
        self._batch_of: dict[tuple[Operator, bool], int] = {}
        # Sites before `_left` are left isometries, and those from `_right` on are right ones.
        self._left, self._right = circuit.qubits, 0
        for op in circuit.operations:
            inner = self._apply(op)
            if self.peak > most_numbers:
                raise TooEntangledError(self.largest_bond)
            self._fold(inner)
            if oversized := [bond for bond in inner if limit and self.bonds[bond] > limit]:
                self._truncate(oversized[0], oversized[-1], limit or 0)

    def _apply(self, op: Operation) -> range:
        """Plan an operation, and return the bonds that it crosses."""
        first, operator = locate(op)
        shared = all(isinstance(p, Weight) or not isinstance(p, Symbol) for p in op.parameters)
        number = self._batch_of.setdefault((operator, shared), len(self.batches))
        if number == len(self.batches):
            self.batches.append(Batch(operator, shared))
        self.steps.append(Apply(first, number, len(self.batches[number].parameters)))
        self.batches[number].parameters.append(op.parameters)
        if not shared:  # The pivots of a batch are all held until the state is made.
            pivot = 4 * operator.bonds[operator.pivot] * operator.bonds[operator.pivot + 1]
            self._held += pivot
            self.written += 2 * pivot + 4 * len(op.parameters)
        sites = range(first, first + len(operator.bonds) - 1)
        self._rewrite(sites, [self.bonds[first + k] * w for k, w in enumerate(operator.bonds)])
        if len(sites) > 1 or GATES[op.name].amplitudes:  # One-qubit unitaries keep isometries.
            self._left, self._right = min(self._left, first), max(self._right, sites.stop)
        return sites[1:]

    def _fold(self, inner: range) -> None:
        for bond in inner:
            if self.bonds[bond] > 2 * self.bonds[bond - 1]:
                self._shift(bond - 1, bond)
        for bond in reversed(inner):
            if self.bonds[bond] > 2 * self.bonds[bond + 1]:
                self._shift(bond, bond - 1)

    def _truncate(self, first: int, last: int, limit: int) -> None:
        """Cut bonds `first` to `last`, each between isometries, where the cut is the best one."""
        self.truncates = True
        for site in range(self._right - 1, first - 1, -1):
            self._shift(site, site - 1)
        for site in range(self._left, first - 1):
            self._shift(site, site + 1)
        for site in range(first - 1, last):
            self._shift(site, site + 1, limit)

    def _shift(self, site: int, towards: int, limit: int | None = None) -> None:
        first = min(site, towards)
        left, between, right = self.bonds[first : first + 3]
        keep = min(between, 2 * (left if towards > site else right), limit or between)
        self.steps.append(Shift(site, towards, keep))
        self._rewrite(range(first, first + 2), [left, keep, right])
        self.written += 2 * between * (left + right)  # What the decomposition keeps.
        if towards > site:
            self._left = min(self._left, site) + (self._left >= site)
            self._right = max(self._right, towards + 1)
        else:
            self._right = max(self._right, site + 1) - (self._right <= site + 1)
            self._left = min(self._left, towards)

    def _rewrite(self, sites: range, bonds: list[int]) -> None:
        """Count that these sites get new tensors, with these bonds."""
        old = sum(2 * self.bonds[site] * self.bonds[site + 1] for site in sites)
        self.bonds[sites.start : sites.stop + 1] = bonds
        new = [2 * self.bonds[site] * self.bonds[site + 1] for site in sites]
        self._held += sum(new) - old
        self.written += sum(new)
        self.peak = max(self.peak, self._held + 3 * max(new))  # A contraction makes copies.
        self.largest_bond = max(self.largest_bond, *bonds)


plan = functools.lru_cache(maxsize=256)(Plan)
