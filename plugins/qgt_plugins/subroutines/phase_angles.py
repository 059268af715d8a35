"""Phase angles for quantum signal processing.

Newton's method on symmetric phases (Dong, Lin, Ni and Wang, "Robust iterative method for
symmetric quantum signal processing in all parameter regimes", 2024).
"""

import math

import numpy as np
from numpy.polynomial.chebyshev import chebval

from qgt.errors import ConfigError

_MOST_STEPS = 50


def phase_angles(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
    """Return an outer phase and the inner phases for a polynomial p, by Chebyshev coefficients.

    p must have the parity of its degree, and stay below 1 in size on [-1, 1]. With R the
    reflection [[x, s], [s, -x]], s^2 = 1 - x^2, used as often as the degree:

        p(x) = Re exp(i outer) <0| R exp(i inner[0] Z) R exp(i inner[1] Z) ... R |0>
    """
    degree = len(coefficients) - 1
    free = degree // 2 + 1
    nodes = np.cos((2 * np.arange(free) + 1) * math.pi / (4 * free))
    wanted, places = chebval(nodes, coefficients), np.arange(degree + 1)
    mirror = np.eye(free)[np.minimum(places, degree - places)]
    phases = np.zeros(degree + 1)
    for _ in range(_MOST_STEPS):
        values, slopes = _response(phases, nodes)
        phases -= mirror @ np.linalg.solve(slopes @ mirror, values - wanted)
        if np.abs(values - wanted).max() < 1e-11:  # The step just taken has squared this error.
            ends = phases[0] + phases[-1] - math.pi / 2 if degree else phases[0]
            return float(ends + (degree - 1) * math.pi / 2), phases[1:-1] - math.pi / 2
    raise ConfigError("No phases give this polynomial. Scale it to stay below 1 on [-1, 1].")


def _response(phases: np.ndarray, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return Im <0| exp(i a Z) W exp(i b Z) W ... |0>, W = exp(i arccos(x) X), and its slopes.

    The phases are symmetric, so the product after one of them is a transposed product before.
    """
    z, sines = np.array([1, -1]), 1j * np.sqrt(1 - nodes**2)[:, None]
    turns = np.exp(1j * phases[:, None, None] * z)
    before = np.zeros((len(phases), len(nodes), 2), complex)
    before[0, :, 0] = 1
    for k in range(len(phases) - 1):
        row = before[k] * turns[k]
        before[k + 1] = nodes[:, None] * row + sines * row[:, ::-1]
    paths = before * turns * before[::-1]
    return paths[0].sum(-1).imag, (paths @ z).real.T
