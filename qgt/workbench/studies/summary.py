"""A stored study as tables and plots: means, paired differences and fitted exponents."""

import collections
import fnmatch
import math
from collections.abc import Iterable
from typing import Any

from qgt.workbench.display.figures import Picture, error_bars
from qgt.workbench.display.page import Block, Heading, provenance
from qgt.workbench.display.tables import Cell, Table
from qgt.workbench.evaluation.attention import model_maps
from qgt.workbench.statistics import Estimate, difference, estimate, exponent
from qgt.workbench.studies.store import Row, Stored
from qgt.workbench.studies.trials import Label

Point = tuple[Label, ...]

_USUAL = ("test.loss", "test.accuracy", "bill.circuits")
_METHOD = (
    "A cell is the mean over seeds with its 95% bootstrap interval, which few seeds make too "
    "narrow. Differences are paired by seed, with t intervals, Bonferroni-corrected p-values and "
    "Cohen's d; the same gap in every seed gives none of these."
)


def describe(labels: Iterable[Label]) -> str:
    """Return the labels that are not empty as one."""
    return ", ".join(text for text in map(str, labels) if text)


def all_runs(stored: Stored) -> Table:
    """Return a row for each finished run."""
    keys = list(dict.fromkeys(key for row in stored.rows for key in row.point))
    names = list(dict.fromkeys(name for row in stored.rows for name in row.results))
    rows: list[list[Cell]] = [
        [row.part, *map(row.point.get, keys), row.seed, "failed" if row.error else "ok"]
        for row in stored.rows
    ]
    for cells, row in zip(rows, stored.rows, strict=True):
        cells += [*map(row.results.get, names), row.cpu_seconds, row.error]
    return Table("Runs", ["part", *keys, "seed", "status", *names, "cpu_seconds", "error"], rows)


class Grid:
    """The runs of one part that worked, by point."""

    def __init__(self, stored: Stored, part: dict[str, Any]) -> None:
        rows = [row for row in stored.rows if row.part == part["name"] and not row.error]
        self.name, self.fit, self.limits = part["name"] or "Results", part["fit"], part["limits"]
        self.keys = list(rows[0].point) if rows else []
        self.points: dict[Point, list[Row]] = collections.defaultdict(list)
        for row in rows:
            self.points[tuple(row.point.values())].append(row)
        numeric = dict.fromkeys(k for r in rows for k, v in _results(r).items() if _is_number(v))
        usual = [name for name in _USUAL if name in numeric] or list(numeric)[:6]
        matches = {name: fnmatch.filter(numeric, name) for name in part["metrics"] or usual}
        self.metrics = [name for found in matches.values() for name in found]
        absent = [name for name in (*self.fit, *self.limits) if name not in numeric]
        self.unknown = [*(name for name, found in matches.items() if not found), *absent]
        self.limits = {name: bound for name, bound in self.limits.items() if name in numeric}

    def values(self, point: Point, metric: str) -> dict[int, float]:
        """Return a metric's value for each seed that has it."""
        found = {row.seed: _results(row).get(metric) for row in self.points.get(point, [])}
        return {seed: value for seed, value in found.items() if _is_number(value)}  # type: ignore[misc]

    def mean(self, point: Point, metric: str) -> Estimate | None:
        """Return a metric's mean and interval at a point, if any seed has it."""
        values = list(self.values(point, metric).values())
        return estimate(values) if values else None

    def means(self) -> Table:
        """Return each metric at each point."""
        rows: list[list[Cell]] = [
            [*point, len(runs), *(self.mean(point, metric) for metric in self.metrics)]
            for point, runs in self.points.items()
        ]
        return Table(f"{self.name}: means", [*self.keys, "seeds", *self.metrics], rows)

    def differences(self) -> Table | None:
        """Set each value of the first key against its first value, all else being equal."""
        if not self.keys:
            return None
        first, metric, pairs = next(iter(self.points))[0], self.metrics[0], {}
        for point in self.points:
            own, base = self.values(point, metric), self.values((first, *point[1:]), metric)
            seeds = [seed for seed in own if seed in base]
            if point[0] != first and len(seeds) > 1:
                pairs[point] = [own[seed] for seed in seeds], [base[seed] for seed in seeds]
        tests = {point: difference(*pair, len(pairs)) for point, pair in pairs.items()}
        rows: list[list[Cell]] = [[*point, t.mean, t.p, t.d] for point, t in tests.items()]
        title = f"{self.name}: {metric} minus that of {self.keys[0]} = {first}"
        return Table(title, [*self.keys, "difference", "p", "d"], rows) if rows else None

    def exponents(self) -> Table | None:
        """Fit each `fit` metric as a power of the last key, over all runs."""
        rows: list[list[Cell]] = []
        for metric in self.fit if self.keys else ():
            for line in dict.fromkeys(point[:-1] for point in self.points):
                samples = [
                    (x, y)
                    for *rest, x in self.points
                    if tuple(rest) == line and not isinstance(x, str)
                    for y in self.values((*line, x), metric).values()
                    if x > 0 and y > 0
                ]
                if len({x for x, _ in samples}) > 2:
                    rows.append([*line, metric, *exponent(*zip(*samples, strict=True))])
        if not rows:
            return None
        header = [*self.keys[:-1], "metric", "exponent", "standard error"]
        return Table(f"{self.name}: growth with {self.keys[-1]}", header, rows)

    def crossings(self) -> Table | None:
        """Give the value of the last key from which on each mean stays within its limit."""
        rows: list[list[Cell]] = []
        for metric, bound in self.limits.items() if self.keys else ():
            for line in dict.fromkeys(point[:-1] for point in self.points):
                start: Label = "nowhere in the grid"
                for point in reversed([point for point in self.points if point[:-1] == line]):
                    if not (mean := self.mean(point, metric)) or mean.value > bound:
                        break
                    start = point[-1]
                rows.append([*line, metric, bound, start])
        if not rows:
            return None
        header = [*self.keys[:-1], "metric", "at most", f"from {self.keys[-1]}"]
        return Table(f"{self.name}: limits", header, rows)

    def picture(self) -> Picture | None:
        """Plot each metric over the last key, with a line for each value of the others."""
        if not self.keys:
            return None
        panels: dict[str, dict[str, dict[Label, Estimate]]] = {name: {} for name in self.metrics}
        for metric, series in panels.items():
            for point in self.points:
                line = series.setdefault(self._label(point[:-1]), {})
                if mean := self.mean(point, metric):
                    line[point[-1]] = mean
        return error_bars(panels, self.keys[-1], f"{self.name}: means with 95% intervals.")

    def attention(self) -> Picture | None:
        """Draw the attention map of each point that has one."""
        rows = ((point, row) for point, runs in self.points.items() for row in runs)
        return model_maps({self._label(p): row.attention for p, row in rows if row.attention})

    def _label(self, values: Point) -> str:
        pairs = zip(self.keys, values, strict=False)
        return describe(v if k == "variant" else f"{k.split('.')[-1]} = {v}" for k, v in pairs)


def study_blocks(stored: Stored, watts: float) -> list[Block]:
    """Return the report of a study."""
    blocks: list[Block | None] = [stored.description or None, _METHOD, *caveats(stored)]
    for part in stored.parts:
        grid = Grid(stored, part)
        if grid.points:
            blocks += [Heading(grid.name), part["description"] or None]
        if grid.metrics:
            blocks += [grid.picture(), grid.means(), grid.differences()]
            blocks += [grid.exponents(), grid.crossings()]
        blocks.append(grid.attention())
    return [*filter(None, blocks), *closing_blocks(stored, watts)]


def caveats(stored: Stored) -> list[str]:
    """Return what a reader must know before the figures."""
    notes, failed = list(stored.notes), sum(bool(row.error) for row in stored.rows)
    if len(stored.rows) < stored.planned:
        notes.append(f"Unfinished: {len(stored.rows)} of {stored.planned} runs are done.")
    if failed:
        notes.append(f"{failed} of {stored.planned} runs failed, and are in no mean.")
    for grid in (Grid(stored, part) for part in stored.parts):
        if grid.points and grid.unknown:
            names = ", ".join(dict.fromkeys(grid.unknown))
            notes.append(f"{grid.name}: no run gave {names}. See results.csv for the names.")
    if emulated := {row.results.get("emulated", "") for row in stored.rows} - {""}:
        notes.append(f"Emulated in closed form, in some runs: {'; '.join(sorted(emulated))}.")
    lost = [row.results.get("bill.truncation.discarded_weight") for row in stored.rows]
    if weights := [float(weight) for weight in lost if weight is not None]:
        most = max(weights)
        notes.append(f"Some runs truncated states; the largest discarded weight was {most:.3g}.")
    if any(row.results.get("bill.simulator_only") for row in stored.rows):
        notes.append("Simulator only: in some runs, gradients were exact and not billed.")
    return notes


def closing_blocks(stored: Stored, watts: float) -> list[Block]:
    """Return the failed runs, the bill of all runs together, and the environment."""
    blocks: list[Block] = []
    failed: list[list[Cell]] = [
        [describe([row.part, *row.point.values()]), row.seed, row.error]
        for row in stored.rows
        if row.error
    ]
    if failed:
        blocks += [Heading("Failed runs"), Table("Failed runs", ["run", "seed", "error"], failed)]
    if billed := [row.results for row in stored.rows if "bill.circuits" in row.results]:
        totals = {"circuits": sum, "shots": sum, "qubits": max, "two_qubit_gates": sum}
        cells = [add(run.get(f"bill.{key}", 0) for run in billed) for key, add in totals.items()]  # type: ignore[operator]
        blocks += [Heading("The bill"), Table("All runs together", list(totals), [cells])]
    ran = [row for row in stored.rows if row.hardware]
    seconds = sum(row.cpu_seconds for row in ran)
    return blocks + provenance((r.versions for r in ran), (r.hardware for r in ran), seconds, watts)


def _results(row: Row) -> dict[str, Any]:
    return row.results | {"cpu_seconds": row.cpu_seconds}


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and math.isfinite(value)
