import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse, stats

from steadfit import RobustRegressor
from steadfit.losses import Absolute, EpsilonInsensitive, Expectile, Huber, Power, Quantile

# NIST Statistical Reference Datasets.
LONGLEY_ERRORS = [
    890420.383607373,
    84.9149257747669,
    0.0334910077722432,
    0.488399681651699,
    0.214274163161675,
    0.22607320006937,
    455.478499142212,
]


def test_longley_has_its_certified_standard_errors():
    data = sm.datasets.longley.load_pandas()
    model = RobustRegressor("squared", alpha=0, cov_type="classical").fit(data.exog, data.endog)
    assert_allclose(model.standard_errors_, LONGLEY_ERRORS, rtol=1e-9)


@pytest.mark.parametrize("intercept", [True, False])
def test_least_squares_matches_statsmodels_on_repeated_rows(dirty, rng, intercept):
    X, y = dirty
    weights = rng.integers(0, 4, len(y))
    settings = {"fit_intercept": intercept, "weights": "frequency", "cov_type": "classical"}
    model = RobustRegressor("squared", alpha=0, **settings).fit(X, y, weights)
    repeated = X.repeat(weights, axis=0)
    peer = sm.OLS(y.repeat(weights), sm.add_constant(repeated) if intercept else repeated).fit()
    assert_allclose(model.conf_int(0.9), peer.conf_int(0.1))
    assert_allclose(model.covariance_, peer.cov_params(), atol=1e-14)
    assert_allclose(model.p_values_, peer.pvalues, rtol=1e-6)
    shares = (model.leverage_ / np.maximum(weights, 1)).repeat(weights)
    assert_allclose(shares, peer.get_influence().hat_matrix_diag)


def test_unequal_variances_give_the_sandwich_in_large_samples(rng):
    X = rng.normal(size=(20_000, 2))
    y = X.sum(axis=1) + np.abs(X[:, 0]) * rng.normal(size=len(X))
    peer = sm.OLS(y, sm.add_constant(X)).fit(cov_type="HC2")
    assert_allclose(RobustRegressor("squared").fit(X, y).standard_errors_, peer.bse, rtol=0.01)


def test_log_link_matches_a_gaussian_glm(rng):
    X = rng.uniform(size=(5000, 2))
    y = np.exp(2 + X @ [1, -0.5]) + rng.normal(size=len(X))
    peer = sm.GLM(y, sm.add_constant(X), sm.families.Gaussian(sm.families.links.Log())).fit()
    assert_allclose(RobustRegressor(link="log").fit(X, y).conf_int(), peer.conf_int(), atol=1e-3)


@pytest.mark.parametrize(
    ("loss", "variance"),
    [
        (Absolute(), np.pi / 2),
        (Quantile(0.9), 0.09 / stats.norm.pdf(stats.norm.ppf(0.9)) ** 2),
        (EpsilonInsensitive(0.612), 2 * stats.norm.sf(0.612) / (2 * stats.norm.pdf(0.612)) ** 2),
        (Huber(1.345), 1 / 0.95),
        ("bisquare", 1 / 0.95),
        (Power(4), 15 / 9),
        (Expectile(0.5), 1.0),
    ],
    ids=str,
)
def test_each_loss_has_its_known_variance_under_gaussian_noise(rng, loss, variance):
    X = rng.normal(size=(20_000, 2))
    model = RobustRegressor(loss, alpha=0).fit(X, X.sum(axis=1) + rng.normal(size=len(X)))
    assert_allclose(model.standard_errors_, np.sqrt(variance / len(X)), rtol=0.08)
    assert_allclose(model.conf_int().mean(axis=1)[1:], model.coef_)


@pytest.mark.parametrize("penalty", ["l2", "l1", "elastic_net", "lq", "entropy"])
def test_intervals_are_centred_on_the_fit_without_its_penalty(dirty, penalty):
    shrunk = RobustRegressor(Huber(1.0), penalty=penalty, alpha=0.7).fit(*dirty)
    free = RobustRegressor(Huber(1.0), alpha=0).fit(*dirty)
    assert np.abs(shrunk.coef_ - free.coef_).max() > 0.3
    assert_allclose(shrunk.conf_int(), free.conf_int(), atol=1e-4)


@pytest.mark.parametrize("noise", ["uniform", "exponential", "standard_cauchy"])
def test_coverage_survives_tuning(rng, noise):
    covered = []
    for _ in range(50):
        X = rng.uniform(size=(150, 6))
        model = RobustRegressor().fit(X, X.sum(axis=1) + getattr(rng, noise)(size=len(X)))
        low, high = model.conf_int(0.95)[1:].T
        covered.append((low < 1) & (high > 1))
    assert 0.91 < np.mean(covered) < 0.99


def test_slopes_of_the_mean_are_covered_when_skewed_noise_fans_out(rng):
    covered = 0
    for _ in range(30):
        X = rng.uniform(size=(200, 2))
        y = X.sum(axis=1) + (rng.exponential(size=200) - 1) * (0.7 + 0.6 * X[:, 0])
        low, high = RobustRegressor().fit(X, y).conf_int()[1]
        covered += low < 1 < high
    assert covered >= 25


def test_a_bad_cell_that_the_loss_ignores_adds_no_precision(dirty):
    X, y = dirty
    before = RobustRegressor("bisquare", alpha=0).fit(X, y).standard_errors_
    X[20, 0] = 9999
    assert_allclose(RobustRegressor("bisquare", alpha=0).fit(X, y).standard_errors_, before, rtol=0.05)


def test_a_far_cell_in_a_column_of_no_effect_adds_no_precision(dirty, rng):
    X, y = np.c_[dirty[0], rng.normal(size=200)], dirty[1]
    before = RobustRegressor().fit(X, y).standard_errors_
    X[20:26, 3] = 30
    assert_allclose(RobustRegressor().fit(X, y).standard_errors_, before, rtol=0.15)


def test_a_level_with_one_row_is_as_uncertain_as_the_noise(dirty):
    X, y = dirty
    model = RobustRegressor().fit(np.c_[X, np.arange(200) == 50], y)
    assert model.standard_errors_[-1] == pytest.approx(0.5, rel=0.2)


def test_collinear_columns_have_no_interval_and_spoil_no_other(dirty):
    X, y = dirty
    plain = RobustRegressor("squared", alpha=0).fit(X, y).conf_int()
    found = RobustRegressor("squared", alpha=0).fit(np.c_[X, 2 * X[:, 0], np.full(200, 0.1)], y).conf_int()
    assert np.isnan(found[[1, 4, 5]]).all()
    assert_allclose(found[[0, 2, 3]], plain[[0, 2, 3]])


@pytest.mark.parametrize("unit", [1e-100, 1e100])
def test_errors_follow_the_units(dirty, unit):
    X, y = dirty
    factors = np.array([1e-6, 1, 1e6])
    scaled = RobustRegressor().fit((X + 1e4) * factors, y * unit).standard_errors_
    assert_allclose(scaled[1:] * factors / unit, RobustRegressor().fit(X, y).standard_errors_[1:], rtol=1e-4)


def test_sparse_columns_give_the_same_errors(dirty):
    X, y = dirty
    X[np.abs(X) < 0.1] = 0
    dense, thin = (RobustRegressor().fit(given, y) for given in (X, sparse.csr_array(X)))
    assert_allclose(thin.conf_int(), dense.conf_int(), rtol=1e-5)
    assert_allclose(thin.predict_interval(sparse.csr_array(X)), dense.predict_interval(X), atol=1e-5)


def test_several_levels_have_intervals_each(dirty):
    together = RobustRegressor(Quantile([0.25, 0.75]), alpha=0).fit(*dirty).conf_int()
    assert together.shape == (2, 4, 2)
    assert_allclose(together[1], RobustRegressor(Quantile(0.75), alpha=0).fit(*dirty).conf_int())


def test_a_tube_that_holds_every_row_still_gives_intervals(dirty):
    found = RobustRegressor(EpsilonInsensitive(100.0)).fit(*dirty).conf_int()
    assert_allclose(found, RobustRegressor("squared").fit(*dirty).conf_int(), atol=1e-6)


def test_too_few_rows_or_too_many_columns_are_named(rng):
    with pytest.raises(ValueError, match="too few rows"):
        RobustRegressor().fit(rng.normal(size=(8, 7)), rng.normal(size=8)).conf_int()
    with pytest.raises(ValueError, match="more than 2,000 columns"):
        RobustRegressor().fit(rng.normal(size=(20, 2100)), rng.normal(size=20)).conf_int()


@pytest.mark.parametrize("level", [0, 1, 95, "0.9"])
def test_levels_must_be_shares(dirty, level):
    model = RobustRegressor().fit(*dirty)
    with pytest.raises(ValueError, match="level"):
        model.conf_int(level)
    with pytest.raises(ValueError, match="level"):
        model.predict_interval(dirty[0], level)
