"""The short cuts that many rows allow change no answer."""

from dataclasses import replace

import numpy as np
import pytest
import statsmodels.api as sm

from steadfit import RobustRegressor


def table(count, noise=1.0):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(count, 4))
    return X, X.sum(axis=1) + noise * rng.normal(size=count) + 30 * (rng.random(count) < 0.02)


@pytest.mark.parametrize(("noise", "apart"), [(1.0, 1.0), (1e-7, 1.0), (1.0, 1e-4)])
def test_the_sums_from_tuning_give_least_squares_on_the_sound_rows(noise, apart):
    X, y = table(30_000, noise)
    X[:, 0], X[:, 1] = (X[:, 0] + X[:, 1]) / 2, (X[:, 0] + X[:, 1]) / 2 + apart * X[:, 1]
    y -= apart * (X[:, 1] - X[:, 0])
    model = RobustRegressor("squared", alpha=0, reject=True).fit(X, y)
    exact = sm.OLS(y[model.inlier_mask_], sm.add_constant(X[model.inlier_mask_])).fit()
    assert (np.abs(model.coef_ - exact.params[1:]) < 1e-4 * exact.bse[1:]).all()
    assert model.standard_errors_ == pytest.approx(exact.bse, rel=1e-5)


def test_the_sums_do_not_outlive_their_rows():
    problem = RobustRegressor().fit(*table(30_000)).model_.training.estimates[0].problem
    assert replace(problem, strength=0.0).normal
    assert replace(problem, data=problem.data.sample(100)).normal is None
