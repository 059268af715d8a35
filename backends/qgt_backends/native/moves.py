"""Planning for wide rows: an instruction as what it does at any one address.

An instruction lists the addresses that it visits. A *move* says instead, by parities of an address,
whether it acts there and with which coefficients. So it can be applied to any part of the state,
and it is plain to see which moves commute.
"""

from collections.abc import Iterator

import attrs
import numpy as np

from qgt_backends.native import parities
from qgt_backends.native.planner import Plan
from qgt_backends.native.program import GATE, GROW, MATRIX, MEAN, ODD, SCALE, SHRINK

_FEWEST_BITS = 8  # A smaller state is too quickly done to be worth a sweep.
_MOST_BRANCHES = 256  # Each branch's coefficients are copied into every lane.


@attrs.frozen(eq=False)
class Move:
    """One instruction, in parities.

    Attributes:
        kind: GATE, SCALE for every diagonal gate, or MEAN.
        mask: The address bits that it flips.
        conditions: It acts where these parities are all 0.
        choices: The values of these, the first least significant, give a row of `slots`.
        slots: Where the coefficients stand among the row's numbers: four a row for a GATE,
            as seen from the address and then from its partner, and otherwise one.
    """

    kind: int
    mask: int
    conditions: list[int]
    choices: list[int]
    slots: np.ndarray

    @property
    def parities(self) -> list[int]:
        """All that it depends on."""
        return self.choices + self.conditions


@attrs.frozen
class Placed:
    """An instruction, with its state's address bits before and after it and its move, if any."""

    position: int
    region: int
    bits_before: int
    bits: int
    move: Move | None


def as_moves(plan: Plan) -> Iterator[Placed]:
    """Yield each instruction of a plan, with the move that does the same if there is one.

    A MEAN has one number for each branch. They follow the plan's coefficients, in order.
    """
    formulas = {formula[2]: formula for formula in plan.formulas.formulas}
    bits = _address_bits(plan)
    widest = {op["region"]: size for op, size in zip(plan.instructions, bits, strict=False)}
    widest |= {
        op["region"]: size
        for op, size in zip(plan.instructions, bits[1:], strict=True)
        if op["kind"] != SHRINK
    }
    reading = plan.formulas.size
    for position, op in enumerate(plan.instructions):
        kind, move = op["kind"], None
        if bits[position] >= _FEWEST_BITS and op["branches"] <= _MOST_BRANCHES:
            if kind == MEAN:
                move = _mean(plan, op, widest[op["region"]], reading)
            elif kind in (GATE, SCALE) or (kind == GROW and formulas[op["slot"]][0] == MATRIX):
                slots = range(op["slot"], op["slot"] + 4 * op["branches"], 4)
                diagonal = kind == GATE and all(_is_diagonal(plan, formulas[s]) for s in slots)
                move = _gate(plan, op, widest[op["region"]], diagonal)
        reading += op["branches"] * (kind == MEAN)
        yield Placed(position, op["region"], bits[position], bits[position + 1], move)


def _address_bits(plan: Plan) -> list[int]:
    """Return the address bits of the state before each instruction, and after the last."""
    sizes = [1]
    for op in plan.instructions:
        grown = sizes[-1] * (op["size"] if op["kind"] == GROW else 1)
        sizes.append(op["branches"] * op["count"] if op["kind"] == SHRINK else grown)
    return [size.bit_length() - 1 for size in sizes]


def _gate(plan: Plan, op: dict[str, int], bits: int, diagonal: bool) -> Move:
    """A qubit that joins the state is a gate on amplitudes of which one half are zeros."""
    firsts = op["slot"] + 4 * np.arange(op["branches"])[:, None]
    if op["kind"] == SCALE:
        return Move(SCALE, 0, *_parities(plan, op, bits, []), firsts)
    found = _parities(plan, op, bits, [op["mask"]])
    slots = (firsts + np.array([0, 1, 2, 3, 3, 2, 1, 0])).reshape(-1, 4)
    return (
        Move(SCALE, 0, *found, slots[:, :1]) if diagonal else Move(GATE, op["mask"], *found, slots)
    )


def _mean(plan: Plan, op: dict[str, int], bits: int, first: int) -> Move:
    slots = first + np.arange(op["branches"])[:, None]
    return Move(MEAN, op.get("mask", 0), *_parities(plan, op, bits, []), slots)


def _parities(
    plan: Plan, op: dict[str, int], bits: int, target: list[int]
) -> tuple[list[int], list[int]]:
    """Return an instruction's conditions, and the parities that give its target and its branch."""
    chosen = target + parities.columns_of(plan.steps, op["branch_walk"], op["branches"])
    visited = chosen + parities.columns_of(plan.steps, op["walk"], op["count"])
    found = [
        parity | ODD * parities.value(parity, op.get("base", 0))
        for parity in parities.duals(parities.completed(visited, bits))
    ]
    return found[len(visited) :], found[: len(chosen)]


def _is_diagonal(plan: Plan, formula: tuple[int, ...]) -> bool:
    *_, first, count = formula
    constants = plan.formulas.constants
    return not any(
        constants[matrices + entry]
        for _, _, matrices, _, rate in plan.formulas.terms[first : first + count]
        for entry in ((1, 2, 9, 10) if rate else (1, 2))  # A and C; B is I - A.
    )
