"""Planning for wide rows: which instructions run in sweeps, and which one amplitude at a time."""

import functools
import itertools
from collections.abc import Iterator

import attrs
import numpy as np

from qgt_backends.native.moves import Placed, as_moves
from qgt_backends.native.planner import Plan, work_of
from qgt_backends.native.program import GATE, MEAN, UNITARY
from qgt_backends.native.sweeps import Sweep, SweepWriter, group_into_sweeps

_CALL_WORK = 3 * 2**13  # What a call from Python costs, in the units of a plan's work.


@attrs.frozen(eq=False)
class Stage:
    """A sweep over the state at `region`, of which `written` packs have values before it."""

    sweep: Sweep
    region: int
    written: int

    @functools.cached_property
    def work(self) -> int:
        """Its work, in the units of a plan's."""
        sweep = self.sweep
        return len(sweep.origins) * len(sweep.offsets) * (2 + 2 * len(sweep.passes))


@attrs.frozen(eq=False)
class Schedule:
    """How to run a plan on one row. A slice stands for instructions that no sweep can run.

    The row's *numbers* are the plan's coefficients, one for each branch of a mean, a 0 and a 1.

    Attributes:
        gates: The steps that prepare the state.
        readings: Those that measure it: one slice, or else only stages.
        formulas: The plan's formulas. A sweep sums every gradient as a GATE does.
        shares: What to multiply the gradient of each number by.
        columns, factors: A mean's number times its factor is added to this column of the results.
        work: For one row, comparable to the plan's for one tile.
    """

    gates: list[Stage | slice]
    readings: list[Stage | slice]
    formulas: np.ndarray
    shares: np.ndarray
    columns: np.ndarray
    factors: np.ndarray
    work: int


@functools.lru_cache(maxsize=64)
def schedule(plan: Plan, lanes: int, planes: int) -> Schedule:
    """Return the schedule of a plan, for packs of this many amplitudes."""
    placed, count = list(as_moves(plan)), sum(op["kind"] < MEAN for op in plan.instructions)
    means = plan.instructions[count:]
    if not all(one.move for one in placed[count:]):
        placed[count:], means = [attrs.evolve(one, move=None) for one in placed[count:]], []
    columns = [op["target"] + branch for op in means for branch in range(op["branches"])]
    factors = [plan.formulas.constants[op["slot"]] for op in means for _ in range(op["branches"])]
    idle = plan.formulas.size + len(columns)
    gates, readings = (
        list(_steps(part, lanes.bit_length() - 1, idle, planes))
        for part in (placed[:count], placed[count:])
    )
    formulas, shares = plan.tables[np.dtype("f4")].formulas.copy(), np.ones((idle + 2, 1), "f4")
    swept = [one.move for one in placed[:count] if one.move]
    if swept:
        slots = np.concatenate([move.slots.ravel() for move in swept])
        formulas["kind"][np.isin(formulas["slot"], slots)] = UNITARY
    for move in swept:
        if move.kind == GATE and move.mask < lanes:  # It meets each pair from both of its sides.
            shares[move.slots] = 0.5
    work = len(plan.formulas.terms) + sum(
        _CALL_WORK + (step.work if isinstance(step, Stage) else work_of(plan.instructions[step]))
        for step in gates + readings
    )
    return Schedule(gates, readings, formulas, shares, np.array(columns), np.array(factors), work)


def _steps(placed: list[Placed], lane_bits: int, idle: int, planes: int) -> Iterator[Stage | slice]:
    for scalar, group in itertools.groupby(placed, lambda one: one.move is None):
        run = list(group)
        if scalar:
            yield slice(run[0].position, run[-1].position + 1)
            continue
        needs, bits = {one.move: one.bits for one in run if one.move}, run[0].bits_before
        for moves in group_into_sweeps(list(needs), lane_bits):
            written, bits = 1 << bits - lane_bits, max(bits, *(needs[move] for move in moves))
            sweep = SweepWriter(moves, bits, lane_bits, idle).sweep
            yield Stage(sweep._replace(places=sweep.places * planes), run[0].region, written)
