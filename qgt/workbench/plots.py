"""The loss plot of a run."""

import io
import warnings

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from qgt.dataset import Score
from qgt.workbench.training import History

__all__ = ["loss_plot"]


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
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    axes.legend(frameon=False)
    image = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure.savefig(image, format="png")
    return image.getvalue()
