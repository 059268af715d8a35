"""The statistics against values worked out by hand."""

import math

import numpy as np
import pytest

from qgt.workbench.statistics import difference, estimate, exponent


def test_a_paired_difference_of_three_seeds():
    # Gaps 1, 2, 3: t = 2 sqrt(3) on 2 degrees of freedom, where p = 1 - t / sqrt(2 + t^2).
    test = difference([11, 22, 33], [10, 20, 30], comparisons=3)
    assert (test.mean.value, test.d) == (2, 2)
    assert test.p == pytest.approx(3 * (1 - math.sqrt(12 / 14)))
    assert test.mean.high - 2 == pytest.approx(4.302653 / math.sqrt(3))


def test_equal_samples_do_not_differ_and_one_sample_tells_nothing():
    assert difference([0.3, 0.5], [0.3, 0.5]).p == 1
    assert math.isnan(difference([1], [0]).p)
    assert str(estimate([0.5])) == "0.5"


def test_equal_gaps_are_tested_only_with_a_spread_from_elsewhere():
    unknown = difference([0.3, 0.5, 0.9], [0.2, 0.4, 0.8])
    assert str(unknown.mean) == "0.1"
    assert np.isnan([unknown.p, unknown.d, unknown.mean.low]).all()
    assert difference([2, 3, 4], [0, 1, 2], spread=1).p == pytest.approx(1 - math.sqrt(12 / 14))
    assert difference([2.0000002, 2.1000003], [2, 2.1]).p == 1


def test_the_bootstrap_interval_of_many_values_is_the_normal_one():
    values = np.random.default_rng(0).normal(size=400)
    found, error = estimate(list(values)), values.std() / 20
    # A 2.5% quantile of 2,000 resamples has a standard error of 0.06 sigma; allow five of them.
    assert found.low == pytest.approx(values.mean() - 1.96 * error, abs=0.3 * error)
    assert found.high == pytest.approx(values.mean() + 1.96 * error, abs=0.3 * error)


def test_an_exponent_and_its_error():
    # Logs (-1, 0, 1) against (-1, 1, 1): slope 1, residuals -1/3, 2/3, -1/3.
    assert exponent(np.exp([-1, 0, 1]), np.exp([-1, 1, 1])) == pytest.approx((1, 3**-0.5))
