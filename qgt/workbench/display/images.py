"""What all plots share: their look, and the way from a figure to bytes."""

import io
import warnings

from matplotlib.axes import Axes
from matplotlib.figure import Figure


def tidy(axes: Axes) -> None:
    """Give a plot an open frame and a faint grid."""
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)


def render(figure: Figure, kind: str = "png") -> bytes:
    """Return the figure as a file. Users' text may hold glyphs that the font lacks."""
    image = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure.savefig(image, format=kind)
    return image.getvalue()
