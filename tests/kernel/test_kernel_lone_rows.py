"""Tables in which most rows repeat a neighbour exactly, and the quality of a tuned kernel."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import KFold, cross_val_predict

from steadfit import RobustKernelRegressor


def fleet(seed, count=900):
    """y is a property of the model, and a third of the models occur once or twice."""
    rng = np.random.default_rng(seed)
    model = np.minimum(rng.zipf(1.5, count), 90)
    maker = model % 6
    seats = (60 + 40 * np.arange(91) % 6 * 10 + 50 * rng.standard_t(4, 91).clip(-1, 4)).round()[model]
    X = pd.DataFrame(
        {"model": model.astype(str), "maker": maker.astype(str), "year": rng.uniform(size=count)}
    )
    return X, seats


@pytest.mark.parametrize("seed", range(3))
def test_the_only_rows_of_their_kind_are_kept_and_predictions_stay_in_range(seed):
    X, y = fleet(seed)
    model = RobustKernelRegressor().fit(X[:700], y[:700])
    assert model.inlier_mask_.all()
    np.testing.assert_allclose(model.predict(X[:700]), y[:700], atol=0.05 * np.ptp(y))
    assert np.abs(model.predict(X[700:]) - y.mean()).max() < np.ptp(y)


@pytest.mark.parametrize("seed", range(3))
def test_errors_do_not_bend_an_exact_surface(seed):
    rng = np.random.default_rng(seed)
    X = rng.lognormal(size=(700, 3), sigma=0.5)
    truth, wrong = X[:, 0] * X[:, 1] + 5, rng.random(500) < 0.1
    errors = np.where(rng.random(500) < 0.5, 9 * truth[:500], rng.uniform(4, 12, 500) * truth.std())
    model = RobustKernelRegressor().fit(X[:500], truth[:500] + wrong * errors)
    assert not model.inlier_mask_[wrong].any()
    assert np.sqrt(np.mean((model.predict(X[500:]) - truth[500:]) ** 2)) < 0.1 * truth.std()


def test_far_cells_that_belong_to_one_level_are_real():
    rng = np.random.default_rng(0)
    country = rng.integers(30, size=900)
    X = pd.DataFrame({"country": country.astype(str), "trade": rng.uniform(1, 2, 900)})
    X.loc[country == 0, "trade"] *= 1000
    truth = rng.uniform(0, 100, 30)[country]
    model = RobustKernelRegressor().fit(X, truth + 0.1 * rng.normal(size=900))
    assert model.inlier_mask_[country == 0].all()
    np.testing.assert_allclose(model.predict(X), truth, atol=0.3)


def test_a_rare_event_that_the_sample_lacks_is_fitted():
    rng = np.random.default_rng(0)
    x, event = rng.normal(size=40_000), np.arange(40_000) % 4000 == 7
    truth = np.sin(x) + 100 * event
    model = RobustKernelRegressor().fit(X := np.c_[x, event], truth + rng.normal(size=40_000))
    assert model.inlier_mask_[event].all()
    np.testing.assert_allclose(model.predict(X[event]), truth[event], atol=3)


def test_quality_on_few_rows_is_that_of_cross_validating_the_whole_fit():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(80, 12))
    y = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] + 0.3 * rng.normal(size=80)
    model = RobustKernelRegressor().fit(X, y)
    errors = y - cross_val_predict(RobustKernelRegressor(), X, y, cv=KFold(10))
    unasked = pickle.loads(pickle.dumps(model))
    assert model.quality_.rmse == pytest.approx(np.sqrt(np.mean(errors[model.inlier_mask_] ** 2)), rel=0.15)
    assert model.quality_.r2 == pytest.approx(1 - (model.quality_.rmse / model.quality_.rmse_of_mean) ** 2)
    assert unasked.quality_ == model.quality_
