"""The plots of a run. Users' text is drawn as it is."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from qgt.dataset import Score
from qgt.workbench.display.images import render, tidy
from qgt.workbench.training.loop import History

_MOST_NAMED = 10


def loss_plot(history: History, title: str, bayes: Score | None) -> bytes:
    """Return a PNG of training and validation loss by step. The title is drawn as it is."""
    figure = Figure(figsize=(7, 4), dpi=150, layout="constrained")
    axes = figure.subplots()
    axes.plot(*zip(*history.train, strict=True), linewidth=1.2, label="training")
    axes.plot(*zip(*history.valid, strict=True), "o-", markersize=4, label="validation")
    if bayes:
        axes.axhline(bayes.loss, color="0.3", linestyle="--", linewidth=1, label="Bayes limit")
    axes.set_title(title, parse_math=False, usetex=False)
    axes.set(xlabel="step", ylabel="cross-entropy (nats)", xlim=(0, None))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    tidy(axes)
    axes.legend(frameon=False)
    return render(figure)


def class_plots(classes: Sequence[Mapping[str, Any]], confusion: Sequence[Sequence[int]]) -> bytes:
    """Return a PNG of each class's precision-recall curve, and the confusion matrix."""
    figure = Figure(figsize=(11, 4.4), dpi=130, layout="constrained")
    curves, matrix = figure.subplots(1, 2)
    lines = [
        curves.step([0, *kind["recall"]], [kind["precision"][0], *kind["precision"]])[0]
        for kind in classes
    ]
    curves.set(xlabel="recall", ylabel="precision", xlim=(0, 1), ylim=(0, 1.02))
    tidy(curves)
    matrix.imshow(confusion, cmap="Blues", vmin=0)
    matrix.set(xlabel="predicted", ylabel="true")
    if len(classes) <= _MOST_NAMED:
        names, places = [kind["name"][:20] for kind in classes], range(len(classes))
        titles = [f"{k['average_precision']:.2f}  {k['name'][:20]}" for k in classes]
        legend = curves.legend(
            lines, titles, title="average precision", loc=(1.02, 0), frameon=False
        )
        for text in legend.get_texts():
            text.set_parse_math(False)
        matrix.set_xticks(places, names, rotation=45, ha="right", parse_math=False)
        matrix.set_yticks(places, names, parse_math=False)
        dark = max(map(max, confusion)) / 2
        for row, column in itertools.product(places, places):
            count = confusion[row][column]
            colour = "white" if count > dark else "black"
            matrix.text(column, row, str(count), color=colour, ha="center", va="center", size=8)
    return render(figure)
