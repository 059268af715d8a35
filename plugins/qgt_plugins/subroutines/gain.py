"""A scorer's trained gain: one factor for each head, which sets how sharp its softmax can be."""

import attrs
import torch
from torch import Tensor, nn

from qgt.model import Encoded, Scorer, Site, resolve_choice
from qgt.options import within

HINT = (
    "The scorer is given states of unit length, so its scores are small and attention stays almost "
    "uniform. If the task needs sharp attention, train a gain: --set model.scorer.gain=16."
)


@attrs.frozen(kw_only=True)
class Gain:
    """With `gain`, each head's scores are multiplied by a trained factor that starts there."""

    gain: float | None = attrs.field(default=None, validator=within(0, exclusive=True))


def new_gain(scorer: Scorer, start: float | None) -> nn.Parameter | None:
    """Return a gain (heads, 1, 1) that starts at `start`. Without one, hint where it is needed.

    The twin's gain starts at 1, since its vectors have lengths of their own.
    """
    if start is None:
        scorer.hints = (HINT,) if _gets_unit_states(scorer) else ()
        return None
    scorer.twin_options = {"gain": 1.0} if scorer.twin else {}
    return nn.Parameter(torch.full((scorer.site.heads, 1, 1), start))


def gained(scores: Tensor, gain: Tensor | None) -> Tensor:
    """Return scores (batch, heads, queries, keys) times the gain, if there is one."""
    return scores if gain is None else scores * gain


def _gets_unit_states(scorer: Scorer) -> bool:
    site = scorer.site
    if any(_passes_unit_states(site, place) for place in ("query", "key")):
        return True
    if not scorer.takes or site.loader is None:
        return False
    state = site.loader(torch.full((1, site.head_width), 2.0))
    return isinstance(state, Encoded) and bool((state.scale == 1).all())


def _passes_unit_states(site: Site, place: str) -> bool:
    choice = site.choices.get(place, site.choices.get("projection", "linear"))
    projection = resolve_choice("projection", choice)
    return projection["name"] == "ansatz" and not projection["features"]
