"""How a check says that its subject is wrong, or is excused."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

EXACT = 1e-10
"""The largest error of an exact result in float64."""

RISK = 1e-9
"""The chance that one statistical comparison fails a subject that is right."""


class Failure(Exception):
    """The subject broke the contract."""


class Unsupported(Exception):
    """Something that the subject declares excuses it from this check."""


def expect(holds: object, otherwise: str) -> None:
    """Fail with the message unless the condition holds."""
    if not holds:
        raise Failure(otherwise)


def requires(declared: object, otherwise: str) -> None:
    """Report the check as unsupported unless the subject declares what it needs."""
    if not declared:
        raise Unsupported(otherwise)


def expect_close(
    got: Tensor | ArrayLike, want: Tensor | ArrayLike, what: str, tolerance: ArrayLike = EXACT
) -> None:
    """Fail, naming the worst entry, unless shapes are equal and all entries are close."""
    ours, theirs = (
        x.numpy(force=True) if isinstance(x, Tensor) else np.asarray(x) for x in (got, want)
    )
    expect(ours.shape == theirs.shape, f"{what}: shape {ours.shape}, expected {theirs.shape}.")
    bounds = np.broadcast_to(tolerance, ours.shape)
    excess = np.abs(ours - theirs) - bounds
    if not (excess <= 0).all():
        worst = tuple(map(int, np.unravel_index(excess.argmax(), excess.shape)))
        raise Failure(
            f"{what}: {f'entry {list(worst)} is ' if worst else ''}{ours[worst]:.12g}, "
            f"expected {theirs[worst]:.12g} ± {bounds[worst]:.2g}."
        )


def shot_bound(shots: int, values: int = 1) -> float:
    """Return how far any of `values` means of outcomes in [-1, 1] may stray (Hoeffding)."""
    return math.sqrt(2 * math.log(2 * values / RISK) / shots)


def share_bounds(shots: int, chances: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return how far each outcome's share of the shots may stray from its chance (Bernstein)."""
    level = math.log(2 * chances.size / RISK) / shots
    return level / 3 + np.sqrt(level**2 / 9 + 2 * level * chances * (1 - chances))
