"""Softmax from QSVT polynomials for exp and 1/x (appendix A.1.3)."""

import math

import attrs
from torch import Tensor

from qgt.execution import Runner
from qgt.model import read
from qgt_plugins.subroutines.polynomials import Approximation, approximate
from qgt_plugins.subroutines.qsvt import elementwise


def polynomial_softmax(scores: Tensor, kept: Tensor, error: float, runner: Runner) -> Tensor:
    """Return the softmax over the `kept` scores, each weight within `error`, from two circuits.

    The largest score is subtracted classically, so each exponential is at most 1 and their sum
    S is from 1 to n. A weight is then off by at most (1 + n) d_exp + d_inv. Those two get half
    of `error` each, and half of d_exp goes to clipping very low scores.
    """
    keys = max(8, 1 << (scores.shape[-1] - 1).bit_length())
    share = error / (4 * (1 + keys))
    exp = approximate("exp", math.log(share), 0.25, share)
    reciprocal = approximate("reciprocal", 0.75, keys + 1, error / 2)
    lowered = (scores - scores.amax(-1, keepdim=True)).masked_fill(~kept, exp.low)

    def applied(polynomial: Approximation, x: Tensor) -> Tensor:
        y = elementwise(polynomial, x)  # A query that keeps no key runs no circuit.
        return read(attrs.evolve(y, scale=y.scale * kept.any(-1)), runner)

    powers = applied(exp, lowered) * kept
    return powers * applied(reciprocal, powers.sum(-1, keepdim=True))
