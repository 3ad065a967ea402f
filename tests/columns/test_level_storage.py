"""A category gives the same answers whatever its size, and however it is stored."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import sparse
from statsmodels.stats.anova import anova_lm

from steadfit import RobustKernelRegressor, RobustRegressor, load, losses
from steadfit.losses.families import Family
from steadfit.terms import columns

ALPHA = 1e-5
LOSSES = [
    losses.Squared(),
    losses.Absolute(),
    losses.Huber(0.3),
    losses.EpsilonInsensitive(0.2),
    losses.Quantile(0.8),
    losses.Expectile(0.8),
    losses.Power(1.5),
    losses.StudentT(2.0, 4.0),
    losses.Bisquare(8.0),
    losses.Poisson(),
    losses.Gamma(),
    losses.Tweedie(1.5),
    losses.Bernoulli(),
]


def shops(rows, levels, seed=0):
    """With x, each row's shop as a number, and each row's effect of that shop."""
    rng = np.random.default_rng(seed)
    shop = rng.permutation(np.arange(rows) % levels)
    X = pd.DataFrame({"x": rng.normal(size=rows), "shop": [f"s{at:04}" for at in shop]})
    return X, shop, rng.normal(size=levels)[shop], rng


def rms(values):
    return float(np.sqrt(np.mean(np.square(values))))


@pytest.fixture
def coded(monkeypatch):
    monkeypatch.setattr(columns, "MANY_LEVELS", 10)


@pytest.mark.parametrize("loss", LOSSES, ids=lambda loss: loss.name)
def test_every_loss_is_at_its_minimum_within_each_level(monkeypatch, loss):
    X, shop, effects, rng = shops(420, 20)
    y = X["x"].to_numpy() + effects + rng.normal(size=420) * (0.3 + shop % 2)
    if isinstance(loss, Family):
        y = 1 / (1 + np.exp(-y)) if loss.name == "bernoulli" else np.exp(y / 2)
    model, ones = RobustRegressor(loss, alpha=ALPHA, standardize=False), pd.get_dummies(X, dtype=float)
    found = {"dummies": model.fit(X, y).predict(X)}
    found["sparse"] = model.fit(sparse.csr_array(ones), y).predict(sparse.csr_array(ones))
    monkeypatch.setattr(columns, "MANY_LEVELS", 10)
    found["codes"] = model.fit(X, y).predict(X)
    table = dd.from_pandas(X.assign(y=y), npartitions=2)
    found["dask"] = model.fit(table[["x", "shop"]], table["y"]).predict(X)
    assert model.model_.encoding.coded and model.solution_.converged

    def by_level(fitted, step):
        if isinstance(loss, Family):
            linear = np.log(fitted / (1 - fitted) if loss.name == "bernoulli" else fitted)
            return np.bincount(shop, loss.deviance_terms(y, linear + step)[0])
        return np.bincount(shop, loss.terms(y - fitted - step)[0])

    for fitted in found.values():
        assert_allclose(fitted, found["dummies"], atol=1e-3)
        for step in (-0.01, 0.01):  # No level gains more by a move than the penalty could take back.
            assert (by_level(fitted, step) - by_level(fitted, 0.0) > -0.01 * 5 * ALPHA * len(y)).all()


@pytest.mark.parametrize("levels", [60, 1001])
def test_a_quantile_holds_in_quiet_and_in_noisy_shops(levels):
    X, shop, _, rng = shops(40 * levels, levels)
    y, new = X["x"].to_numpy() + rng.normal(size=(2, len(X))) * np.where(shop % 2, 4.0, 0.5)
    below = new < RobustRegressor(losses.Quantile(0.9)).fit(X, y).predict(X)
    # The best that 40 rows can do is 36 or 37 in 41.
    assert_allclose(np.bincount(shop % 2, below) / np.bincount(shop % 2), 0.89, atol=0.035)


def test_few_rows_in_a_level_do_not_cost_a_quantile_its_share():
    X, shop, effects, rng = shops(6000, 1200)
    y, new = effects + rng.normal(size=(2, len(X))) * np.where(shop % 2, 2.0, 0.5)
    below = new[:, None] < RobustRegressor(losses.Quantile([0.1, 0.9])).fit(X, y).predict(X)
    assert_allclose(below.mean(axis=0), [0.1, 0.9], atol=0.035)


@pytest.mark.parametrize("settings", [{}, {"cov_type": "classical"}, {"loss": "poisson"}])
def test_means_and_comparisons_are_those_of_dummies(monkeypatch, settings):
    X, shop, effects, rng = shops(320, 16)
    X["x"] += 5 + shop % 3
    X["day"] = X.groupby("shop").cumcount().mod(5).map("d{}".format)  # Balanced, so that its terms cancel.
    y = rng.poisson(np.exp(1 + 0.2 * X["x"] + 0.3 * effects))
    found = []
    for many in (300, 10):
        monkeypatch.setattr(columns, "MANY_LEVELS", many)
        model = RobustRegressor(**{"loss": "squared"} | settings).fit(X, y)
        found.append([model.means("shop"), model.compare("shop", against="s0003")])
    assert model.model_.encoding.coded
    for dummies, codes in zip(*found, strict=True):
        assert_allclose(codes[["estimate", "std_error"]], dummies[["estimate", "std_error"]], rtol=1e-5)
        assert_allclose((codes["high"] - codes["low"]) / (dummies["high"] - dummies["low"]), 1, atol=0.06)


def test_tweedie_tunes_its_power_beside_hundreds_of_levels():
    X, _, effects, rng = shops(5000, 400)
    mean = np.exp(0.3 * X["x"] + 0.4 * effects)
    model = RobustRegressor("tweedie").fit(X, rng.gamma(2 * rng.poisson(mean), 0.5))
    assert 1.1 < model.loss_.power < 1.7 and model.coef_[0] == pytest.approx(0.3, abs=0.05)
    assert rms(np.log(model.predict(X) / mean)) < 0.3


@pytest.mark.parametrize(
    "settings", [{}, {"loss": "huber"}, {"loss": losses.Quantile(0.5)}, {"penalty": "l1"}]
)
def test_pooling_does_not_bend_a_slope(settings):
    X, _, effects, rng = shops(2000, 500)
    X["x"] = 0.5 * X["x"] + effects
    model = RobustRegressor(**settings).fit(X, 0.5 * X["x"] + effects + rng.normal(size=2000))
    assert model.coef_[0] == pytest.approx(0.5, abs=0.15)  # Pooled alone, it is over 1.


@pytest.mark.parametrize("terms", ["x + shop", "x*shop", "x + shop + day", "x:shop"])
def test_the_table_is_that_of_statsmodels(coded, terms):
    X, shop, effects, rng = shops(600, 30)
    X["x"], X["day"] = X["x"] + 2, [f"d{at:02}" for at in rng.permutation(np.arange(600) % 15)]
    y = X["x"] + effects + rng.normal(size=600) * (0.5 + shop % 2)
    model, peer = RobustRegressor("squared", terms=terms).fit(X, y), smf.ols(f"y ~ {terms}", X.assign(y=y))
    fit, table = peer.fit(cov_type="HC2"), model.coef_table().set_index("term")
    names = [name.replace("[T.", "=").replace("[", "=").replace("]", "") for name in fit.params.index]
    table = table.loc[["intercept", *names[1:]]]
    assert_allclose(table["estimate"], fit.params, atol=1e-8)
    assert_allclose(table["std_error"], fit.bse, rtol=1e-6)
    tests = model.set_params(cov_type="classical").fit(X, y).term_table().set_index("term")
    expected = anova_lm(peer.fit(), typ=2).loc[tests.index]
    assert_allclose(tests[["df", "statistic"]], expected[["df", "F"]], rtol=1e-6)


def test_nothing_jumps_between_dummies_and_codes(monkeypatch):
    X, _, effects, rng = shops(1200, 80)
    X["kind"] = rng.choice(["a", "b", "c"], 1200)
    y = X["x"] + effects + (X["kind"] == "b") + rng.normal(size=1200)
    X.loc[::30, "shop"] = None
    dummies = RobustRegressor().fit(X, y)
    monkeypatch.setattr(columns, "MANY_LEVELS", 79)
    codes = RobustRegressor().fit(X, y)
    assert codes.model_.encoding.coded and not dummies.model_.encoding.coded
    assert (codes.row_table()["used"] == X["shop"].notna()).all()
    known = ~codes.coef_table()["term"].str.contains("missing")
    for name in ("estimate", "std_error"):
        assert_allclose(codes.coef_table()[name][known], dummies.coef_table()[name][known], atol=1e-8)
        assert_allclose(codes.means("kind")[name], dummies.means("kind")[name], atol=0.01)
    assert rms(codes.predict(X) - dummies.predict(X)) < 0.02


def test_the_average_slope_of_a_coded_product_is_that_of_its_columns(monkeypatch, tmp_path):
    X, shop, effects, rng = shops(600, 40)
    y = (2 + rng.normal(size=40)[shop]) * X["x"] + effects + rng.normal(size=600)
    expected = RobustRegressor(terms="x*shop").fit(X, y).compare("x")[["estimate", "std_error"]]
    monkeypatch.setattr(columns, "MANY_LEVELS", 10)
    (model := RobustRegressor(terms="x*shop").fit(X, y)).save(tmp_path / "model.json")
    for each in (model, load(tmp_path / "model.json")):
        assert_allclose(each.compare("x")[["estimate", "std_error"]], expected, rtol=1e-3)


def test_slopes_for_over_a_thousand_levels(tmp_path):
    X, shop, effects, rng = shops(16_000, 1100)
    mean = (2 + rng.normal(size=1100)[shop]) * X["x"] + effects
    model = RobustRegressor(terms="x*shop").fit(X, mean + 0.5 * rng.normal(size=len(X)))
    assert rms(model.predict(X) - mean) < 0.21  # Two free coefficients for each level have 0.19.
    assert_allclose(model.term_table().set_index("term")["spread"][["shop", "x:shop"]], 1.0, atol=0.1)
    model.save(tmp_path / "model.json")
    assert_allclose(load(tmp_path / "model.json").predict_interval(X[:50]), model.predict_interval(X[:50]))
    assert (tmp_path / "model.json").stat().st_size < 500_000


def test_a_kernel_beside_over_a_thousand_levels():
    X, _, effects, rng = shops(6600, 1100)
    mean = 2 * np.sin(2 * X["x"].to_numpy()) + effects
    y = mean + 0.3 * rng.normal(size=len(X)) + 30 * (np.arange(len(X)) % 100 == 0)
    model = RobustKernelRegressor().fit(X, y)
    assert rms(model.predict(X) - mean) < 0.15  # The effects alone have an error of 0.3/√6 = 0.12.
    assert np.array_equal(model.inlier_mask_, np.arange(len(X)) % 100 != 0)


def test_the_default_on_partitions_with_thousands_of_levels():
    X, _, effects, rng = shops(24_000, 4000)
    wrong = np.arange(len(X)) % 100 == 0
    y = X["x"] + 3 * effects + rng.normal(size=len(X)) + 20 * wrong
    table = dd.from_pandas(X.assign(y=y), npartitions=3)
    model, whole = RobustRegressor().fit(table[["x", "shop"]], table["y"]), RobustRegressor().fit(X, y)
    assert np.array_equal(model.inlier_mask_.compute(), ~wrong)
    assert rms(model.predict(X) - whole.predict(X)) < 0.01
    assert_allclose(model.standard_errors_, whole.standard_errors_)
