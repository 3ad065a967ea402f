"""Counts, amounts and shares, through the estimator."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import sparse
from scipy.special import expit

import steadfit
from steadfit import RobustRegressor
from steadfit.losses import Tweedie

SLOPES = np.array([0.5, -0.4, 0.3])
DRAWS = {
    "poisson": lambda rng, mean: rng.poisson(mean) * 1.0,
    "gamma": lambda rng, mean: rng.gamma(2, mean / 2),
    "tweedie": lambda rng, mean: rng.gamma(rng.poisson(mean**0.5), mean**0.5),
    "bernoulli": lambda rng, mean: 1.0 * (rng.random(len(mean)) < mean / (1 + mean)),
}
PEERS = {
    "poisson": sm.families.Poisson(),
    "gamma": sm.families.Gamma(sm.families.links.Log()),
    "tweedie": sm.families.Tweedie(var_power=1.5),
    "bernoulli": sm.families.Binomial(),
}


def drawn(name, rows=800, seed=0, exposure=1.0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 3))
    return X, DRAWS[name](rng, exposure * np.exp(0.5 + X @ SLOPES))


def stated(name, **settings):
    return RobustRegressor(Tweedie(1.5) if name == "tweedie" else name, alpha=0, **settings)


def link_of(name):
    return "logit" if name == "bernoulli" else "log"


@pytest.mark.parametrize("name", DRAWS)
def test_a_stated_family_is_the_glm(name):
    exposure = None if name == "bernoulli" else np.linspace(0.5, 3, 800)
    X, y = drawn(name, exposure=1.0 if exposure is None else exposure)
    peer = sm.GLM(y, sm.add_constant(X), PEERS[name], exposure=exposure).fit(tol=1e-13, cov_type="HC0")
    model = stated(name).fit(X, y, exposure=exposure)
    np.testing.assert_allclose(np.append(model.intercept_, model.coef_), peer.params, atol=1e-7)
    np.testing.assert_allclose(model.predict(X, exposure), peer.fittedvalues, rtol=1e-6)
    np.testing.assert_allclose(model.standard_errors_, peer.bse, rtol=0.08)


@pytest.mark.parametrize("rows", [800, 5000])
@pytest.mark.parametrize("name", DRAWS)
def test_the_default_finds_the_family_beside_fill_values(name, rows):
    X, y = drawn(name, rows)
    filled = np.arange(rows) % 50 == 0
    model = RobustRegressor(link=link_of(name)).fit(X, np.where(filled, -999, y))
    right = stated(name).fit(X[~filled], y[~filled])
    assert model.loss_.name == name
    np.testing.assert_array_equal(model.inlier_mask_, ~filled)
    assert (np.abs(model.coef_ - right.coef_) < 0.5 * right.standard_errors_[1:]).all()


def test_noise_of_one_size_keeps_a_loss_on_the_residuals():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 3))
    model = RobustRegressor(link="log").fit(X, np.exp(2 + X @ SLOPES) + 0.3 * rng.normal(size=500))
    assert model.loss_.name not in DRAWS
    np.testing.assert_allclose(model.coef_, SLOPES, atol=0.005)


@pytest.mark.parametrize(("link", "mean"), [("log", 0.01), ("log", 0.1), ("logit", 0.03), ("logit", 0.5)])
def test_rare_events_keep_their_rate(link, mean):
    rng = np.random.default_rng(1)
    X, y = rng.normal(size=(600, 4)), rng.poisson(mean, 600) if link == "log" else rng.random(600) < mean
    model = RobustRegressor(link=link).fit(X, y)
    assert model.predict(X).mean() == pytest.approx(y.mean(), rel=1e-4)
    assert model.inlier_mask_.all()


def test_growth_that_quickens_has_no_suspects():
    x = np.arange(1.0, 11)
    y = 20 * np.exp(0.02 * x**2 + 0.1 * x)
    model = RobustRegressor(link="log").fit(x[:, None], y)
    assert model.inlier_mask_.all()
    assert model.coef_[0] == pytest.approx(np.polyfit(x, np.log(y), 1)[0], rel=0.05)


def test_full_dummies_and_large_targets_fit_under_the_log_link():
    rng = np.random.default_rng(2)
    level, x = rng.integers(4, size=400), rng.normal(size=400)
    mean = 1e6 * np.exp(0.3 * level + 0.5 * x)
    X = np.column_stack([x, np.eye(4)[level]])
    model = RobustRegressor(link="log").fit(X, mean * rng.lognormal(0, 0.3, 400))
    np.testing.assert_allclose(model.predict(X), mean, rtol=0.15)


@pytest.mark.parametrize("penalty", ["l2", "l1", "elastic_net", "lq"])
@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array, lambda X: da.from_array(X, 900)])
def test_every_penalty_and_storage(penalty, store):
    exposure = np.linspace(0.5, 3, 2500)
    X, y = drawn("poisson", 2500, exposure=exposure)
    model = RobustRegressor("poisson", penalty=penalty).fit(store(X), y, exposure=exposure)
    np.testing.assert_allclose(model.coef_, SLOPES, atol=0.03)
    predicted = np.asarray(model.predict(store(X), exposure))
    np.testing.assert_allclose(predicted, model.predict(X, 1) * exposure)
    assert predicted.sum() == pytest.approx(y.sum(), rel=1e-4)


def test_wide_sparse_counts():
    rng = np.random.default_rng(0)
    X = sparse.random_array((3000, 1200), density=0.01, rng=rng, format="csr")
    mean = np.exp(1 + X @ rng.normal(0, 0.3, 1200))
    model = RobustRegressor(link="log").fit(X, rng.poisson(mean))
    assert model.loss_.name in ("poisson", "tweedie")
    assert np.corrcoef(model.predict(X), mean)[0, 1] > 0.8


@pytest.mark.parametrize("name", ["poisson", "gamma", "tweedie"])
def test_bands_suit_the_target_and_survive_saving(name, tmp_path):
    exposure = np.linspace(0.2, 5, 1500)
    RobustRegressor().fit(*drawn(name, 1500, 0, exposure), exposure=exposure).save(tmp_path / "model.json")
    X, y = drawn(name, 1500, 1, exposure)
    limits = steadfit.load(tmp_path / "model.json").predict_interval(X, 0.9, exposure)
    assert 0.88 < np.mean((limits[:, 0] <= y) & (y <= limits[:, 1])) < 0.97
    assert (limits.min() > 0) if name == "gamma" else (limits.min() == 0)
    assert (limits == limits.round()).all() == (name == "poisson")


def test_the_summary_gives_ratios_and_names_separation():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"age": rng.normal(size=400), "exempt": np.arange(400) < 30})
    y = (rng.random(400) < expit(X.age)) & ~X.exempt
    model = RobustRegressor("bernoulli").fit(X, y)
    text = " ".join(model.summary("fined").split())
    assert f"age {np.exp(model.coef_table().estimate[1]):.4g}" in text.partition("Odds ratios")[2]
    assert "an effect that separation sends to infinity" in text
    assert "In 30 rows, fined is separated by exempt" in text


@pytest.mark.parametrize("store", [np.asarray, lambda X: da.from_array(X, 7)])
@pytest.mark.parametrize(
    ("argument", "wrong", "message"),
    [
        ("y", -1, "needs y to be zero or more, but it is -1 in row 12"),
        ("exposure", 0, "exposure must be above zero, but is 0 in row 12"),
        ("time", np.nan, "time is missing.* in row 12"),
        ("groups", np.nan, "groups is missing in row 12"),
        ("groups", 1, "groups must hold two or more groups"),
    ],
)
def test_bad_values_are_named(store, argument, wrong, message):
    X, y = drawn("poisson", 20)
    given = {"y": y, argument: np.where(np.arange(20) == 12, wrong, 1.0)}
    with pytest.raises(ValueError, match=message):
        RobustRegressor("poisson").fit(store(X), **given)


def test_an_exposure_needs_the_log_link():
    X, y = drawn("bernoulli", 50)
    with pytest.raises(ValueError, match="needs the log link"):
        RobustRegressor("bernoulli").fit(X, y, exposure=np.ones(50))
    with pytest.raises(ValueError, match="give the exposure to fit too"):
        RobustRegressor().fit(X, y).predict(X, np.ones(50))
