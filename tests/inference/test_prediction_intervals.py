import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from steadfit import RobustKernelRegressor, RobustRegressor, load
from steadfit.inference.left_out import Neighbourhood, by_curvature
from steadfit.losses import Quantile


def share_inside(model, X, y, level=0.9):
    low, high = model.predict_interval(X, level).T
    return np.mean((low <= y) & (y <= high))


def test_left_out_residuals_are_those_of_refitting_without_each_row(rng):
    X, y = rng.normal(size=(12, 30)), rng.normal(size=12)
    training = RobustRegressor("squared", alpha=2.0, standardize=False).fit(X, y).model_.training
    (estimate,) = training.estimates
    around = Neighbourhood(estimate.problem, estimate.coef)
    found = by_curvature(around, estimate.coef, training.rows, lambda rows: rows, False).studentised
    refit = RobustRegressor("squared", alpha=2.0 * 12 / 11, standardize=False)
    missed = [
        y[at] - refit.fit(np.delete(X, at, 0), np.delete(y, at)).predict(X[[at]])[0] for at in range(12)
    ]
    assert_allclose(np.sort(found), np.sort(missed))


def test_skewed_noise_gets_its_own_quantiles(rng):
    X = rng.uniform(size=(8000, 2))
    model = RobustRegressor().fit(X, X.sum(axis=1) + rng.exponential(size=len(X)))
    assert_allclose(model.predict_interval([[0.5, 0.5]])[0], 1 + stats.expon.ppf([0.05, 0.95]), atol=0.12)


@pytest.mark.parametrize(
    "spread", [lambda x: 0.2 + 1.6 * x, lambda x: 0.2 + 3 * np.abs(x - 0.5)], ids=["fan", "bow"]
)
def test_the_band_follows_a_column_that_has_no_effect_on_the_mean(rng, spread):
    X = rng.uniform(size=(12_000, 4))
    y = X[:, :3].sum(axis=1) * 3 + spread(X[:, 3]) * rng.normal(size=len(X))
    model = RobustRegressor().fit(X[:2000], y[:2000])
    assert model.noise_.follows[0] == 3
    for third in range(3):
        new = (np.arange(len(X)) >= 2000) & ((3 * X[:, 3]).astype(int) == third)
        assert 0.86 < share_inside(model, X[new], y[new]) < 0.94


def test_the_band_follows_the_fitted_value_under_a_link(rng):
    X = rng.uniform(size=(12_000, 4))
    mean = np.exp(1 + X.sum(axis=1))
    y = mean * rng.gamma(16, 1 / 16, len(X))
    model = RobustRegressor(link="log").fit(X[:2000], y[:2000])
    assert model.noise_.follows[0] is None
    for new in np.array_split(2000 + mean[2000:].argsort(), 3):
        assert 0.86 < share_inside(model, X[new], y[new]) < 0.94


@pytest.mark.parametrize("levels", [1, 3])
def test_groups_of_equal_predictions_do_not_fake_a_trend(rng, levels):
    X = np.eye(levels)[rng.integers(levels, size=900)]
    model = RobustRegressor().fit(X, X[:, 0] + rng.normal(size=900))
    assert_allclose(np.diff(model.predict_interval(np.eye(levels))), 3.29, rtol=0.1)


@pytest.mark.parametrize(
    ("width", "parameters"),
    [
        (15, {}),
        (15, {"loss": "absolute", "alpha": 0}),
        (15, {"loss": Quantile([0.2, 0.8])}),
        (15, {"loss": "huber", "penalty": "l1"}),
        (100, {}),
        (2100, {}),
    ],
    ids=str,
)
def test_coverage_holds_when_the_fit_has_many_columns_to_overfit_with(rng, width, parameters):
    shares = []
    for _ in range(8):
        factors = rng.normal(size=(450, 3))
        X = factors @ rng.normal(size=(3, width)) + rng.normal(size=(450, width))
        y = factors.sum(axis=1) + rng.normal(size=450)
        shares.append(share_inside(RobustRegressor(**parameters).fit(X[:50], y[:50]), X[50:], y[50:]))
    assert 0.85 < np.mean(shares) < 0.95


def test_a_kernel_band_covers_fanning_noise_and_widens_beyond_the_data(rng):
    X = rng.uniform(size=(6600, 1))
    y = 3 * np.sin(9 * X[:, 0]) + (0.2 + 1.6 * X[:, 0]) * rng.normal(size=len(X))
    model = RobustKernelRegressor().fit(X[:600], y[:600])
    for new in np.array_split(600 + X[600:, 0].argsort(), 3):
        assert 0.84 < share_inside(model, X[new], y[new]) < 0.96
    edge, beyond = np.diff(model.predict_interval([[0], [-0.3]])).ravel()
    assert beyond > 2 * edge


def test_gross_errors_do_not_widen_the_band_but_distance_does(dirty):
    near, far = np.diff(RobustRegressor().fit(*dirty).predict_interval([[0, 0, 0], [40, 0, 0]])).ravel()
    assert near == pytest.approx(3.29 * 0.5, rel=0.12)
    assert far == pytest.approx(near * np.sqrt(1 + 40**2 / 190), rel=0.15)


def test_bands_keep_growing_beyond_the_most_extreme_residual(dirty):
    model = RobustRegressor().fit(*dirty)
    widths = [
        np.diff(model.predict_interval([[0, 0, 0]], level)).item() for level in (0.5, 0.99, 0.999, 0.9999)
    ]
    assert (np.diff(widths) > 0.1).all()
    assert widths[-1] == pytest.approx(2 * 0.5 * stats.norm.isf(0.00005), rel=0.25)


def test_weights_equal_repeated_rows(dirty, rng):
    X, y = dirty
    weights = rng.integers(0, 5, len(y))
    weighted = RobustRegressor().fit(X, y, weights)
    repeated = RobustRegressor().fit(X.repeat(weights, axis=0), y.repeat(weights))
    assert_allclose(weighted.predict_interval(X), repeated.predict_interval(X), atol=1e-4)
    counted = RobustRegressor(weights="frequency").fit(X, y, weights)
    assert_allclose(counted.conf_int(), repeated.conf_int(), atol=1e-4)


def test_an_exact_fit_has_a_band_without_width(dirty):
    X, _ = dirty
    model = RobustRegressor().fit(X, X[:, 0])
    assert model.noise_.shape == "none"
    assert_allclose(model.predict_interval(X), X[:, [0, 0]], atol=1e-6)


def test_shares_get_a_band_between_zero_and_one(rng):
    X = rng.normal(size=(200, 1))
    model = RobustRegressor(link="logit").fit(X, rng.binomial(10, 1 / (1 + np.exp(-X[:, 0]))) / 10)
    band = model.predict_interval([[-9], [9]], 0.99)
    assert (band[0, 0], band[1, 1]) == (0, 1)


def test_too_few_rows_are_named():
    with pytest.raises(ValueError, match="too few rows"):
        RobustRegressor().fit([[0], [1], [2]], [0, 2, 1]).predict_interval([[1]])


@pytest.mark.parametrize(
    ("noise", "shape"),
    [
        (stats.norm(), "gaussian"),
        (stats.uniform(), "light-tailed"),
        (stats.laplace(), "heavy-tailed"),
        (stats.dgamma(10), "two-peaked"),
        (stats.expon(), "right-skewed"),
        (stats.gumbel_l(), "left-skewed"),
    ],
)
def test_the_shape_of_the_noise_is_named(rng, noise, shape):
    X = rng.uniform(size=(1000, 2))
    found = RobustRegressor().fit(X, X.sum(axis=1) + noise.rvs(1000, random_state=rng)).noise_
    assert (found.shape, found.follows) == (shape, ())


@pytest.mark.parametrize("kind", ["zeros", "near zero"])
def test_bands_stop_at_zero_where_y_piles_up_there(kind):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6000, 2))
    y = np.maximum(X[:, 0] + rng.normal(size=6000), 0.0)
    y = y if kind == "zeros" else y + rng.uniform(0, 0.05, 6000)
    model = RobustRegressor("squared").fit(X[:1000], y[:1000])
    assert model.predict_interval(X).min() == 0
    assert share_inside(model, X[1000:], y[1000:]) > 0.88


@pytest.mark.parametrize("count", [12, 40, 1000])
def test_a_trend_that_starts_at_zero_may_go_on_below_it(count):
    rng = np.random.default_rng(0)
    x = np.linspace(0, 10, count)
    y = x + rng.normal(size=count)
    model = RobustRegressor().fit(x[:, None], y - y.min())
    assert model.predict_interval([[-20.0]]).max() < 0


@pytest.mark.parametrize(("low", "high"), [(0, np.inf), (-np.inf, 1.3), (-np.inf, np.log(3)), (-1, 1)])
def test_bands_hold_all_along_a_target_that_meets_a_floor_or_a_ceiling(low, high, tmp_path):
    rng = np.random.default_rng(0)
    x = rng.uniform(-3, 3, (21_500, 1))
    y = (0.3 + x[:, 0] + rng.normal(size=len(x))).clip(low, high)
    RobustRegressor().fit(x[:1500], y[:1500]).save(tmp_path / "model.json")
    lower, upper = load(tmp_path / "model.json").predict_interval(x, 0.9).T
    inside, stretch = (lower <= y) & (y <= upper), (x[:, 0] + 3).astype(int)
    assert (np.bincount(stretch, inside) / np.bincount(stretch) > 0.86).all()
    assert inside[np.isin(stretch, (0, 5))].mean() < 0.97


@pytest.mark.parametrize("loss", ["squared", "poisson"])
@pytest.mark.parametrize("related", ["groups", "time"])
def test_whole_blocks_are_left_out_of_the_fit_that_kept_its_suspects(loss, related):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 2))
    y = 100 + X.sum(axis=1) + rng.normal(size=4000)
    wrong = y[:2000] * np.where(np.arange(2000) % 100, 1, 10)
    model = RobustRegressor(loss).fit(X[:2000], wrong, **{related: np.arange(2000) // 20})
    error = np.sqrt(np.mean((model.predict(X[2000:]) - y[2000:]) ** 2))
    assert error > 8 and model.quality_.rmse == pytest.approx(error, rel=0.1)
    low, high = model.predict_interval(X[2000:]).T
    assert np.mean((low < y[2000:]) & (y[2000:] < high)) > 0.85
