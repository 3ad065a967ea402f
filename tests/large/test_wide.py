"""Sparse X with too many columns for XᵀX: the same optimum by iteration, and tuning on held-out rows."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Ridge

from steadfit import LinearSVR, RobustRegressor
from steadfit.losses import (
    Absolute,
    EpsilonInsensitive,
    Huber,
    Power,
    Quantile,
    Squared,
    SquaredEpsilonInsensitive,
)
from steadfit.solvers import conjugate, corners, solve

NOISE = 0.5


def table(count, width, entries=10, seed=0):
    rng = np.random.default_rng(seed)
    X = sparse.random_array((count, width), density=entries / width, format="csr", rng=rng)
    truth = X @ rng.normal(size=width)
    truth = 5 + 2 * truth / truth.std()
    return X, truth + NOISE * rng.normal(size=count), truth


def distance(first, second):
    return np.sqrt(np.mean((first - second) ** 2))


@pytest.fixture
def no_factorising(monkeypatch):
    for module in (conjugate, corners, solve):
        monkeypatch.setattr(module, "FACTORISABLE", 0)


@pytest.mark.usefixtures("no_factorising")
@pytest.mark.parametrize("count", [150, 900])
@pytest.mark.parametrize(
    "settings",
    [
        {"loss": Squared(), "alpha": 0.01},
        {"loss": Huber(0.3), "alpha": 0.01, "fit_intercept": False},
        {"loss": Power(4), "alpha": 0.01, "penalty": "lq"},
        {"loss": Huber(0.5), "alpha": 0.1, "link": "log"},
        {"loss": Squared(), "alpha": 0.002, "penalty": "elastic_net"},
        {"loss": EpsilonInsensitive(0.2), "alpha": 0.05},
        {"loss": SquaredEpsilonInsensitive(0.5), "alpha": 0.01},
        {"loss": Quantile(0.8), "alpha": 0.003, "penalty": "elastic_net"},
        {"loss": Absolute(), "alpha": 0.1, "penalty": "lq"},
    ],
    ids=str,
)
def test_iterating_reaches_the_dense_fit(settings, count):
    X, y, _ = table(count, 320)
    weights = np.arange(count) % 3
    ours, dense = (RobustRegressor(**settings).fit(given, y, weights) for given in (X, X.toarray()))
    np.testing.assert_allclose(ours.predict(X), dense.predict(X), atol=2e-4)


@pytest.mark.parametrize("loss", [Squared(), Absolute()], ids=str)
def test_a_slow_iteration_gives_way_to_a_factorisation(loss):
    X, y, _ = table(360, 320)
    ours, dense = (RobustRegressor(loss, alpha=1e-7).fit(given, y) for given in (X, X.toarray()))
    np.testing.assert_allclose(ours.predict(X), dense.predict(X), atol=1e-4)


def test_the_reported_gap_is_a_true_duality_gap():
    X, y, _ = table(8000, 4000, 40)
    model = LinearSVR(epsilon=0.1, fit_intercept=False, tol=1e-5).fit(X, y)
    duals, coef = model.dual_coef_[0], model.coef_
    primal = coef @ coef / 2 + np.maximum(np.abs(y - X @ coef) - 0.1, 0).sum()
    dual = (
        duals @ y[model.support_] - 0.1 * np.abs(duals).sum() - np.sum((duals @ X[model.support_]) ** 2) / 2
    )
    assert np.abs(duals).max() <= 1
    assert 0 <= 1 - dual / primal == pytest.approx(model.solution_.gap, rel=1e-3)
    assert model.solution_.gap <= 1e-5
    with pytest.warns(ConvergenceWarning):
        LinearSVR(max_iter=2).fit(X, y)


def test_a_fill_value_in_y_does_not_loosen_the_solve():
    X, y, _ = table(1000, 3000)
    fits = [LinearSVR().fit(X, np.where(np.arange(1000) % 20, y, fill)).predict(X) for fill in (1e3, 1e20)]
    np.testing.assert_allclose(*fits, atol=1e-3)


@pytest.mark.usefixtures("no_factorising")
def test_a_timestamp_or_a_heavy_row_does_not_starve_the_rest():
    X, y, truth = table(3000, 400)
    stamp, weights = np.random.default_rng(1).normal(size=3000), np.r_[1e6, np.ones(2999)]
    X = sparse.hstack([X, 1.75e9 + 6e5 * stamp[:, None]], format="csr")
    for model in (LinearSVR(C=10), RobustRegressor(standardize=False)):
        assert distance(model.fit(X, y + stamp, weights).predict(X), truth + stamp) < 0.6 * NOISE


@pytest.mark.usefixtures("no_factorising")
def test_the_size_of_y_does_not_matter():
    X, y, _ = table(500, 400)
    fits = [RobustRegressor("absolute", alpha=0.1 / k).fit(X, k * y).coef_ / k for k in (1, 1e-100, 1e100)]
    np.testing.assert_allclose(fits[1:], [fits[0]] * 2, atol=1e-5)


@pytest.mark.parametrize("trouble", ["none", "labels", "fill values", "a quarter", "cells"])
def test_the_default_matches_the_best_ridge_on_clean_rows(trouble):
    X, y, truth = table(7000, 800)
    new, X, y = X[6000:], X[:6000], y[:6000]
    bad = np.random.default_rng(1).random(6000) < {"none": 0, "a quarter": 0.25}.get(trouble, 0.04)
    bad &= np.diff(X.indptr) > 0
    best = min(
        distance(Ridge(alpha).fit(X[~bad], y[~bad]).predict(new), truth[6000:]) for alpha in (0.1, 0.3, 1)
    )
    if trouble == "cells":
        X.data[X.indptr[:-1][bad]] = 9999
    else:
        y[bad] += 1e20 if trouble == "fill values" else 10
    model = RobustRegressor().fit(X, y)
    assert distance(model.predict(new), truth[6000:]) < 1.1 * best
    assert np.mean(model.inlier_mask_ == bad) < 0.003
    assert model.scale_ == pytest.approx(NOISE, rel=0.1)


@pytest.mark.parametrize("noise", ["uniform", "skewed"])
def test_a_better_loss_than_squared_is_found_and_aims_at_the_mean(noise):
    X, _, truth = table(6000, 500)
    rng = np.random.default_rng(1)
    y = truth + (rng.uniform(-1, 1, 6000) if noise == "uniform" else rng.exponential(size=6000) - 1)
    chosen, squared = (RobustRegressor(loss).fit(X, y).predict(X) for loss in ("auto", "squared"))
    assert distance(chosen, truth) < 0.9 * distance(squared, truth)
    assert abs(np.mean(chosen - truth)) < 0.05


def test_units_order_and_repeated_rows_do_not_matter():
    X, y, _ = table(3000, 500)
    y[::30] += 10
    rng = np.random.default_rng(1)
    weights, units = rng.integers(0, 3, 3000), sparse.diags_array(10 ** rng.uniform(-4, 4, 500))
    expected = RobustRegressor().fit(X, y, weights + 1).predict(X)
    rows = rng.permutation(np.repeat(np.arange(3000), weights + 1))
    found = RobustRegressor().fit((X @ units)[rows], 1e6 * y[rows] + 1e9).predict(X @ units)
    assert distance((found - 1e9) / 1e6, expected) < 0.01 * NOISE


@pytest.mark.parametrize(
    "settings",
    [
        {"loss": "huber"},
        {"loss": "bisquare"},
        {"loss": EpsilonInsensitive("cv")},
        {"loss": EpsilonInsensitive("smola")},
        {"penalty": "l1"},
        {"penalty": "lq"},
    ],
    ids=str,
)
def test_named_losses_and_penalties_are_tuned(settings):
    X, y, truth = table(3400, 320, 5)
    y[::30] += 10
    assert distance(RobustRegressor(**settings).fit(X, y).predict(X), truth) < 0.55 * NOISE


def test_exact_and_constant_targets():
    X, _, truth = table(4000, 400)
    spoilt = truth + 50 * (np.arange(4000) % 10 == 0)
    assert distance(RobustRegressor().fit(X, spoilt).predict(X), truth) < 1e-5
    for model in (RobustRegressor(), RobustRegressor("quantile"), LinearSVR(epsilon="smola")):
        np.testing.assert_allclose(model.fit(X, np.full(4000, 3.7)).predict(X), 3.7)


def test_nothing_is_made_dense():
    X, y, _ = table(1000, 20_000)
    RobustRegressor().fit(X[:200], y[:200])  # Loads the compiled loops.
    tracemalloc.start()
    model = RobustRegressor().fit(X, y)
    fitting = tracemalloc.get_traced_memory()[1]
    model.predict_interval(X)
    diagnosing = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert fitting < 0.05 * 8 * 1000 * 20_000
    assert diagnosing < 0.1 * 8 * 1000 * 20_000


def one_hot(rng, count, levels):
    places = rng.integers(0, levels, count)
    return places, sparse.csr_array((np.ones(count), (np.arange(count), places)), (count, levels))


def test_the_few_rows_of_a_far_level_vouch_for_each_other():
    rng = np.random.default_rng(0)
    places, X = one_hot(rng, 6000, 1200)
    effects, sizes = rng.normal(size=1200), np.bincount(places)
    far = np.flatnonzero((sizes == 2) | (sizes == 3))[:6]
    effects[far] = [40, -90, 300, 1e3, 5e3, 6e4]
    y = effects[places] + rng.normal(size=6000)
    wrong = np.unique(places, return_index=True)[1][sizes[sizes > 0] > 5][:20]
    y[wrong] += 500
    model = RobustRegressor().fit(X, y)
    assert model.inlier_mask_[np.isin(places, far)].all()
    assert not model.inlier_mask_[wrong].any()


def test_errors_that_meet_in_a_rare_column_by_chance_are_still_found():
    rng = np.random.default_rng(0)
    X = sparse.hstack([sparse.random(4000, 4000, 3 / 4000, rng=rng), rng.normal(size=(4000, 3))]).tocsr()
    wrong = rng.random(4000) < 0.1
    y = X[:, -3:] @ np.ones(3) + rng.normal(size=4000) + 50 * wrong
    assert RobustRegressor().fit(X, y).inlier_mask_[wrong].mean() < 0.02
