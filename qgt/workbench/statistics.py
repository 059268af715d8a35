"""The statistics of the paper's section 11.5, from SciPy."""

import math
from collections.abc import Sequence

import attrs
import numpy as np
from scipy import stats

_ROUNDING = 1e-6  # Models work in float32, so a smaller relative gap is no gap.


@attrs.frozen
class Estimate:
    """A value and its 95% interval. One sample gives no interval: both ends are NaN."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        value = number(self.value)
        return (
            f"{value} [{number(self.low)}, {number(self.high)}]" if self.low < self.high else value
        )


@attrs.frozen
class Difference:
    """A paired comparison.

    Attributes:
        mean: The mean difference, with the t interval of one comparison.
        p: The paired t-test's two-sided p-value, times the number of comparisons (Bonferroni).
        d: Cohen's d for paired samples: the mean difference over its standard deviation.
    """

    mean: Estimate
    p: float
    d: float


def number(value: float) -> str:
    """Return four significant digits, or a whole number with separators.

    >>> number(0.952381), number(23424.2), number(float("nan"))
    ('0.9524', '23,424', '')
    """
    if math.isnan(value):
        return ""
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"


def estimate(values: Sequence[float]) -> Estimate:
    """Return the mean with a percentile bootstrap interval. On few values it is too narrow."""
    mean = float(np.mean(values))
    if len(values) < 2:
        return Estimate(mean, math.nan, math.nan)
    if min(values) == max(values):
        return Estimate(values[0], values[0], values[0])
    seeded = np.random.default_rng(0)
    interval = stats.bootstrap(
        (values,), np.mean, n_resamples=2000, method="percentile", random_state=seeded
    ).confidence_interval
    return Estimate(mean, float(interval.low), float(interval.high))


def difference(
    first: Sequence[float], second: Sequence[float], comparisons: int = 1, spread: float = math.nan
) -> Difference:
    """Return first minus second, pair by pair, as one of that many `comparisons`.

    Equal gaps show nothing of their scatter. Unless they are zero, they are tested as if their
    standard deviation were `spread`; without one, the interval, p and d are NaN.
    """
    gaps, rounding = np.subtract(first, second), _ROUNDING * np.abs([first, second]).max()
    mean = 0.0 if abs(gaps.mean()) <= rounding else float(gaps.mean())
    if len(gaps) < 2:
        return Difference(Estimate(mean, math.nan, math.nan), math.nan, math.nan)
    if np.ptp(gaps) > rounding:
        spread = float(gaps.std(ddof=1))
    elif not mean:
        return Difference(Estimate(0.0, 0.0, 0.0), 1.0, 0.0)
    student, error = stats.t(len(gaps) - 1), spread / math.sqrt(len(gaps))
    reach, p = float(student.ppf(0.975)) * error, 2 * student.sf(abs(mean) / error)
    interval = Estimate(mean, mean - reach, mean + reach)
    return Difference(interval, float(np.minimum(1, p * comparisons)), mean / spread)


def exponent(x: Sequence[float], y: Sequence[float]) -> tuple[float, float]:
    """Fit y = c x^a by least squares on the logarithms, and return a and its standard error.

    >>> round(exponent([1, 4, 16], [3, 6, 12])[0], 6)
    0.5
    """
    line = stats.linregress(np.log(x), np.log(y))
    return float(line.slope), float(line.stderr)
