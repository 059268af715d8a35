"""Rewrite the docs' generated tables from the study results that are stored beside this file.

A page asks for a table with a comment, which the table follows:

    <!-- results STUDY PART: METRIC [METRIC ...] [across KEY] -->

`fit` in place of `across` gives each metric's exponent in KEY, and `against` its paired difference
from the first value of KEY. To store new results, copy a study's results.csv to STUDY.csv.
"""

import collections
import csv
import re
from pathlib import Path

from qgt.workbench.display.figures import error_bars
from qgt.workbench.display.tables import Table
from qgt.workbench.statistics import difference, estimate, exponent

HERE = Path(__file__).parent
HEADLINE = {"entanglement": "accuracy", "mini-ptb": "perplexity", "cifar10-patches": "accuracy"}
REQUEST = re.compile(
    r"(<!-- results (\S+) (.+?): (.+?)(?: (across|fit|against) (\S+))? -->\n)(?:\|.*\n)*"
)


def stored(study, part):
    with (HERE / f"{study}.csv").open(newline="") as file:
        return [run for run in csv.DictReader(file) if run["part"] == part]


def headline():
    """Return the README's picture: the presets beside their twins."""
    panels = {}
    for part, metric in HEADLINE.items():
        scores = collections.defaultdict(lambda: collections.defaultdict(list))
        for run in stored("baselines", part):
            size, _, twin = run["variant"].partition(" ")
            scores["classical twin" if twin else "quantum"][size].append(
                float(run[f"test.{metric}"])
            )
        panels[f"{part}: test {metric}"] = {
            kind: {size: estimate(values) for size, values in sizes.items()}
            for kind, sizes in scores.items()
        }
    return error_bars(panels, "", "").png


def table(study, part, metrics, mode, key):
    runs = stored(study, part)
    columns = list(runs[0])
    axes = [c for c in columns[1 : columns.index("seed")] if runs[0][c] and c != key]
    lines = collections.defaultdict(list)
    for run in runs:
        lines[tuple(run[axis] for axis in axes)].append(run)
    header, metrics = [axis.split(".")[-1] for axis in axes], metrics.split()
    values = list(dict.fromkeys(run[key] for run in runs)) if key else [None]

    def column(runs, metric, value=None):
        return [float(run[metric]) for run in runs if value is None or run[key] == value]

    if mode == "fit":
        rows = [
            [*line, metric.split(".")[-1], *exponent(column(runs, key), column(runs, metric))]
            for line, runs in lines.items()
            for metric in metrics
        ]
        return Table("", [*header, "of", f"exponent in {key}", "standard error"], rows)
    if mode == "against":
        (metric,), count = metrics, len(lines) * (len(values) - 1)
        pairs = {
            (*line, value): (column(runs, metric, value), column(runs, metric, values[0]))
            for line, runs in lines.items()
            for value in values[1:]
        }
        tests = {name: difference(*pair, count) for name, pair in pairs.items()}
        rows = [[*name, estimate(pairs[name][0]), t.mean, t.p] for name, t in tests.items()]
        rows[:0] = [
            [*line, values[0], estimate(column(runs, metric, values[0])), None, None]
            for line, runs in lines.items()
        ]
        named = [key.split(".")[-1], metric, f"minus that of {values[0]}", "p"]
        return Table("", [*header, *named], rows)
    cells = [(metric, value) for metric in metrics for value in values]
    names = [
        f"{metric.split('.')[-1]}, {key.split('.')[-1]} {value}" if key else _short(metric)
        for metric, value in cells
    ]
    rows = [[*line, *(estimate(column(runs, *c)) for c in cells)] for line, runs in lines.items()]
    return Table("", [*header, *names], rows)


def _short(metric):
    return metric.removeprefix("gradients.layer1.ffn.circuit.")


def refreshed(text):
    return REQUEST.sub(lambda found: found[1] + table(*found.groups()[1:]).markdown(), text)


if __name__ == "__main__":
    (HERE / "headline.png").write_bytes(headline())
    for page in HERE.parent.glob("*.md"):
        page.write_text(refreshed(page.read_text("utf-8")), "utf-8")
