"""Cutoffs on residuals whose law and errors are known."""

import numpy as np
import pytest
from scipy import stats

from steadfit.tuning.tails import cutoffs, skew_of


def quantiles(law, count=1000):
    return law.ppf((np.arange(count) + 0.5) / count) - law.median()


def beyond(residuals):
    counts = np.ones(len(residuals))
    low, high = cutoffs(residuals, counts, skew_of(residuals, counts))
    return np.flatnonzero((residuals < low) | (residuals > high))


@pytest.mark.parametrize("sigma", [0.3, 0.8, 1.5])
def test_tukeys_g_of_a_lognormal_is_its_sigma(sigma):
    values = quantiles(stats.lognorm(sigma))
    assert skew_of(values, np.ones(1000)) == pytest.approx(sigma, rel=0.02)
    assert skew_of(-values, np.ones(1000)) == pytest.approx(-sigma, rel=0.02)


@pytest.mark.parametrize(
    "law", [stats.norm(), stats.laplace(), stats.t(3), stats.expon(), stats.lognorm(1.5)]
)
def test_a_real_tail_loses_no_row(law):
    assert not len(beyond(quantiles(law)))


@pytest.mark.parametrize("errors", [[40.0], [-12.0, 15.0, 300.0], np.linspace(9, 11, 150)])
def test_errors_beside_gaussian_noise_are_all_beyond_the_cutoff(errors):
    found = beyond(np.append(errors, quantiles(stats.norm())))
    assert found.tolist() == list(range(len(errors)))


def test_a_miss_that_is_an_error_under_gaussian_noise_is_real_in_a_long_tail():
    assert beyond(np.append(12.0, quantiles(stats.norm()))).tolist() == [0]
    assert not len(beyond(np.append(12.0, quantiles(stats.lognorm(1.0)))))


def test_cutoffs_follow_the_unit_and_the_sign():
    residuals, counts = np.append(quantiles(stats.expon(), 200), 90.0), np.ones(201)
    low, high = cutoffs(residuals, counts, 0.5)
    assert cutoffs(-1e3 * residuals, counts, -0.5) == pytest.approx((-1e3 * high, -1e3 * low))
