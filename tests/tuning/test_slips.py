"""Slipped decimal points among long-tailed targets, where each alone could be real."""

from types import SimpleNamespace

import numpy as np
import pytest

from steadfit import RobustRegressor
from steadfit.tuning.noise import Noise, Residuals
from steadfit.tuning.slips import with_slips
from steadfit.tuning.verdict import Reason, Verdict


def rejected(fitted, multiples):
    """Which rows go, under noise of size 1 whose upper tail reaches to 200."""
    fitted = np.array(fitted, float)
    y, ones = fitted * multiples, np.ones(len(fitted))
    residuals = Residuals(y, fitted, y - fitted, 0 * ones, ones, np.empty((0, len(y))))
    verdict = Verdict(None, None, Noise(0.0, 1.0, 4.0, -4.0, 200.0), np.nan, np.empty(0), ())
    verdict = with_slips(verdict, residuals, SimpleNamespace(origin=0.0, noise_counts=ones))
    return np.flatnonzero(verdict.by_target(residuals) != Reason.SOUND).tolist()


def test_slips_within_the_tail_go_when_others_are_beyond_it():
    assert rejected([50, 40, 10, 8, 10], [10, 10, 10, 10, 1]) == [0, 1, 2, 3]


def test_they_stay_when_few_others_are():
    assert rejected([50, 12, 10, 8, 10], [10, 10, 10, 10, 1]) == [0]


def test_they_stay_when_smaller_multiples_are_as_common():
    assert rejected([50, 40, 10, 8, 10, 10, 10], [10, 10, 10, 10, 3, 3, 4]) == [0, 1]


@pytest.mark.parametrize("seed", range(4))
def test_a_tail_that_reaches_tenfold_stays(seed):
    rng = np.random.default_rng(seed)
    X = rng.lognormal(size=(600, 1))
    y = 10 * X[:, 0] * rng.lognormal(size=600)
    assert RobustRegressor().fit(X, y).inlier_mask_.mean() > 0.99
