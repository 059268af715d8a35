"""Run one wide row: lanes hold neighbouring amplitudes, and threads share the state's blocks."""

import numpy as np

from qgt_backends.native import wide_kernel as code
from qgt_backends.native.packs import prototype
from qgt_backends.native.planner import Plan
from qgt_backends.native.schedule import Schedule, Stage
from qgt_backends.native.threads import CHUNK_WORK, MOST_THREADS, together

_MOST_SUMS = 2**20  # Chunks have their own sums, of at most this many numbers in all.


class WideRow:
    """One row's coefficients and state.

    Each sweep is split into chunks by its work alone, and the chunks' sums are added in order, so
    results do not depend on the number of threads.

    Args:
        plan, schedule: What to run.
        lanes: The amplitudes in a pack, as in the schedule.
        data: All groups, flat.
        starts: Where this row starts in each group, the weights first.
        threads: How many may work on this row.
    """

    def __init__(
        self,
        plan: Plan,
        schedule: Schedule,
        lanes: int,
        data: np.ndarray,
        starts: np.ndarray,
        threads: int,
    ) -> None:
        self.plan, self.schedule, self.lanes, self.threads = plan, schedule, lanes, threads
        self.dtype, self.planes = data.dtype, 1 if plan.formulas.real else 2
        self.starts = np.array([0, *starts], np.int64)
        steps = schedule.gates + schedule.readings
        chunks = max((_chunks(step) for step in steps if isinstance(step, Stage)), default=1)
        count = len(schedule.shares)
        self.numbers = self._empty(count).reshape(count, self.planes)
        self.sums = self._empty(count * min(chunks, max(2, _MOST_SUMS // count)))
        self.sums = self.sums.reshape(-1, count, self.planes)
        self.state, self.adjoints = self._empty(plan.amplitudes), np.empty(0, self.dtype)
        self.numbers[:], self.state[: self.planes] = 0, 0
        self.numbers[-1, 0] = self.state[0] = 1
        self._scalar(code.FILL, slice(0), data)
        for step in schedule.gates:
            self._step(step, code.FORWARD, data)

    def measure(self, results: np.ndarray) -> None:
        """Add the measurement to the row's results."""
        self.sums[:] = 0
        for step in self.schedule.readings:
            self._step(step, code.MEASURE, results)
        if len(self.schedule.columns):
            sums = self.sums[:, self.plan.formulas.size : -2].sum(0, np.float64)
            means = (sums * np.array([1, 1j])[: self.planes]).sum(1) * self.schedule.factors
            results += np.bincount(self.schedule.columns, means.real, len(results))

    def differentiate(self, upstream: np.ndarray, gradient: np.ndarray) -> None:
        """Add the row's share to the gradient of the data. This uses up the state."""
        schedule = self.schedule
        self.sums[:], self.adjoints = 0, self._empty(self.plan.amplitudes)
        if len(schedule.columns):
            pulls = 2 * schedule.factors * upstream[schedule.columns]
            planes = np.stack([pulls.real, pulls.imag][: self.planes], 1)
            self.numbers[self.plan.formulas.size : -2] = planes
        for place, step in enumerate(schedule.readings):
            self._step(step, code.UNMEASURE, upstream, blank=place == 0)
        for step in reversed(schedule.gates):
            self._step(step, code.BACKWARD, upstream)
        self.sums[0] = self.sums.sum(0) * schedule.shares
        self._scalar(code.DRAIN, slice(0), gradient)

    def _step(
        self, step: Stage | slice, task: int, values: np.ndarray, *, blank: bool = False
    ) -> None:
        if isinstance(step, slice):
            self._scalar(task, step, values)
        else:
            self._sweep(step, 0 if blank else step.written)

    def _scalar(self, task: int, instructions: slice, values: np.ndarray) -> None:
        tables = self.plan.tables[self.dtype]
        code.run_scalar(
            task,
            *tables._replace(
                instructions=tables.instructions[instructions], formulas=self.schedule.formulas
            ),
            self.numbers,
            self.sums,
            self.state,
            self.adjoints,
            values,
            self.starts,
            prototype(self.dtype, self.planes, 1),
        )

    def _sweep(self, stage: Stage, written: int) -> None:
        sweep, start = stage.sweep, stage.region * self.planes
        blocks, chunks = len(sweep.origins), min(_chunks(stage), len(self.sums))
        packs = 2 * (len(sweep.offsets) + len(sweep.places))
        waiting = iter(range(chunks))

        def work() -> None:
            memory = np.empty(packs * self.planes * self.lanes * self.dtype.itemsize + 64, np.uint8)
            for chunk in waiting:
                code.run_sweep(
                    *sweep,
                    blocks * chunk // chunks,
                    blocks * (chunk + 1) // chunks,
                    written,
                    self.numbers,
                    self.sums[chunk],
                    self.state[start:],
                    self.adjoints[start:],
                    memory,
                    prototype(self.dtype, self.planes, self.lanes),
                )

        together(work, min(self.threads, chunks))

    def _empty(self, count: int) -> np.ndarray:
        """Return room for this many real or complex numbers, from a 64-byte boundary on."""
        size = count * self.planes * self.dtype.itemsize
        memory = np.empty(size + 64, np.uint8)
        return memory[-memory.ctypes.data % 64 :][:size].view(self.dtype)


def _chunks(stage: Stage) -> int:
    """A power of two, so that threads get equal shares."""
    wanted = min(len(stage.sweep.origins), 4 * stage.work // CHUNK_WORK, MOST_THREADS)
    return 1 << max(1, wanted).bit_length() - 1
