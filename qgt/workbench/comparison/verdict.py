"""Judge a stored comparison."""

import collections
import math
from pathlib import Path
from typing import Any

from qgt.errors import RunError
from qgt.workbench.comparison.rivals import CONTROL, FLOOR, MATCHED, NEAREST, OTHER, OWN, TWIN
from qgt.workbench.display.figures import error_bars
from qgt.workbench.display.page import Block, Heading
from qgt.workbench.display.result import Result
from qgt.workbench.display.tables import Cell, Table
from qgt.workbench.evaluation.attention import model_maps
from qgt.workbench.statistics import Difference, difference, estimate
from qgt.workbench.studies.store import Row, Stored
from qgt.workbench.studies.summary import caveats, closing_blocks

_RISK = 0.05
_BILL = ("circuits", "shots", "qubits", "two_qubit_gates")
_SAME = "no detectable difference"
_UNKNOWN = "too few runs to tell"
_METHOD = (
    "Every model saw the same splits and seeds and the same learning rates. For each seed, the "
    "rate with the lowest validation loss was kept. A difference counts if a paired t-test gives "
    "p below 0.05 after Bonferroni's correction. The intervals are not corrected. "
    "No detectable difference is not proof of equality."
)


class Comparison(Result):
    """Each model's tuned runs, and this config's difference from each rival.

    Models are judged on the test split, by the metric that their task names.

    Attributes:
        report: The page that was written, if the comparison has a folder.
    """

    report: Path | None = None

    def __init__(self, stored: Stored) -> None:
        self.stored, self.notes = stored, [*filter(None, [stored.description]), *caveats(stored)]
        self.runs: dict[str, dict[int, Row]] = collections.defaultdict(dict)
        for row in (row for row in stored.rows if not row.error):
            best = self.runs[_label(row)]
            best[row.seed] = min(best.get(row.seed, row), row, key=_validation_loss)
        causes = {_label(row): row.error for row in stored.rows if row.error}
        self.lost = {label: cause for label, cause in causes.items() if label not in self.runs}
        if OWN not in self.runs or OTHER in self.lost:
            who = OTHER if OWN in self.runs else OWN
            raise RunError(f"No run of {who} worked. {causes.get(who, 'None has finished.')}")
        self.notes += [f"No run of {label!r} worked. {cause}" for label, cause in self.lost.items()]
        self.sample = next(iter(self.runs[OWN].values())).results
        earlier = "loss" if "test.perplexity" in self.sample else "accuracy"  # Format 1 names none.
        self.metric = f"test.{self.sample.get('metric.name', earlier)}"
        self.rising = bool(self.sample.get("metric.higher_is_better", earlier == "accuracy"))
        rivals = [label for label in self.runs if label != OWN]
        self.tests = {label: self._test(label, len(rivals)) for label in rivals}
        self.notes += self._unmatched()

    def outcome(self, label: str) -> str:
        """Return whether this config is "better" or "worse" than a rival, or neither."""
        test = self.tests[label]
        if math.isnan(test.p):
            return _UNKNOWN
        if test.p >= _RISK:
            return _SAME
        return "better" if (test.mean.value > 0) == self.rising else "worse"

    def verdict(self) -> str:
        """Return the result in plain words."""
        outcomes = {label: self.outcome(label) for label in self.tests}
        outcomes |= dict.fromkeys(self.lost, _UNKNOWN)
        classical = {outcomes[label] for label in (TWIN, MATCHED, NEAREST) if label in outcomes}
        if OTHER in outcomes:
            words = {"better": "this config won", "worse": "this config is worse"}
            head = words.get(outcomes[OTHER], outcomes[OTHER])
        elif "worse" in classical or (classical and outcomes.get(FLOOR) == "worse"):
            head = "classical won"
        elif classical == {"better"}:
            head = "the quantum model won"
        else:
            head = max(classical - {"better"}, default="there is no classical twin to compare with")
        links = {"better": "better than", "worse": "worse than", _SAME: "not detectably unlike"}
        names = {FLOOR: f"the {self._floor_name()} floor", CONTROL: "itself without entanglement"}
        names |= {TWIN: "its classical twin", MATCHED: "a classical model of its size"}
        names |= {NEAREST: "the classical model nearest in size"}
        details = [
            f"{link} {_joined(found)}"
            for outcome, link in links.items()
            if (found := [names.get(k, k) for k, v in outcomes.items() if v == outcome])
        ]
        return f"Verdict: {head}." + (f" This config is {'; '.join(details)}." if details else "")

    def scores(self) -> Table:
        """Return each model's score, and this config's lead over it."""
        rows: list[list[Cell]] = []
        for label in self.runs:
            test = self.tests.get(label)
            tested: list[Cell] = [test.mean, test.p, test.d] if test else [None] * 3
            name = f"{self._floor_name()} floor" if label == FLOOR else label
            rows.append([name, self._size(label), estimate(self._values(label)), *tested])
        header = ["model", "parameters", self.metric, "this config minus it", "p", "d"]
        return Table(f"Means over {len(self.runs[OWN])} seeds", header, rows)

    def bill(self) -> Table:
        """Return what one run of this config cost, on average."""
        cells: list[Cell] = list(self._mean_bill().values())
        return Table("The quantum bill of one run: training and testing", list(_BILL), [cells])

    def as_dict(self) -> dict[str, Any]:
        """Return the verdict, each model's scores and tests, and the bill, as JSON data."""
        models = {
            label: {"parameters": self._size(label), "scores": self._values(label)}
            for label in self.runs
        }
        for label, test in self.tests.items():
            figures = {"difference": test.mean.value, "p": test.p, "d": test.d}
            models[label] |= {k: v if math.isfinite(v) else None for k, v in figures.items()}  # type: ignore[misc]
            models[label] |= {"outcome": self.outcome(label)}  # type: ignore[dict-item]
        return {
            "verdict": self.verdict(),
            "metric": self.metric,
            "models": models,
            "notes": self.notes,
            "bill": self._mean_bill(),
            "emulated": [name for name in self.sample.get("emulated", "").split(", ") if name],
            "report": self.report and str(self.report),
        }

    def blocks(self, watts: float) -> list[Block]:
        """Return the report."""
        head: list[Block] = [Heading("Result"), self.verdict(), *self.notes]
        body: list[Block] = [*self._pictures(), self.scores(), _METHOD, self.bill()]
        rows = ((label, row) for label, runs in self.runs.items() for row in runs.values())
        if maps := model_maps({label: row.attention for label, row in rows if row.attention}):
            body += [Heading("Attention"), maps]
        return [*head, *body, *closing_blocks(self.stored, watts)]

    def _main_table(self) -> Table:
        return self.scores()

    def _blocks(self) -> list[Block]:
        return [self.scores(), *self.notes, self.verdict()]

    def _pictures(self) -> list[Block]:
        means: dict[str | float, Any] = {str(row[0]): row[2] for row in self.scores().rows}
        return [error_bars({self.metric: {"": means}}, "", "Means with 95% bootstrap intervals.")]

    def _unmatched(self) -> list[str]:
        """Say so if no classical rival has this config's size."""
        own = self._size(OWN) or 0
        gaps = [(self._size(label) or 0) - own for label in (TWIN, NEAREST) if label in self.runs]
        if MATCHED in self.runs or not (gap := min(gaps, key=abs, default=0)):
            return []
        return [
            f"No classical model is matched in size: the nearest has {abs(gap):,} parameters "
            f"{'more' if gap > 0 else 'fewer'} than this config."
        ]

    def _test(self, label: str, comparisons: int) -> Difference:
        seeds = [seed for seed in self.runs[OWN] if seed in self.runs[label]]
        own, other = (
            [self.runs[who][s].results[self.metric] for s in seeds] for who in (OWN, label)
        )
        spread = math.nan
        if seeds and self.metric == "test.accuracy" and (size := self.sample.get("examples.test")):
            # Accuracies are counts, so gaps can tie. Their binomial error then gives the spread.
            shares = [(scores[0] * size + 1) / (size + 2) for scores in (own, other)]
            spread = math.sqrt(sum(share * (1 - share) for share in shares) / size)
        return difference(own or [math.nan], other or [math.nan], comparisons, spread)

    def _values(self, label: str) -> list[float]:
        return [row.results[self.metric] for row in self.runs[label].values()]

    def _size(self, label: str) -> int | None:
        results = next(iter(self.runs[label].values())).results
        return sum(v for k, v in results.items() if k.startswith("parameters.")) or None

    def _floor_name(self) -> str:
        return next((row.results["model"] for row in self.runs.get(FLOOR, {}).values()), "")

    def _mean_bill(self) -> dict[str, int]:
        runs = [row.results for row in self.runs[OWN].values()]
        return {key: sum(run[f"bill.{key}"] for run in runs) // len(runs) for key in _BILL}


def _joined(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def _label(row: Row) -> str:
    return str(row.point.get("variant", FLOOR))


def _validation_loss(row: Row) -> float:
    return float(row.results.get("valid.loss", 0))
