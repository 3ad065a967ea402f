"""What the default and the named losses choose, against known truths."""

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from steadfit import LinearSVR, RobustRegressor, losses, rules

NOISES = {
    "gaussian": lambda rng, n: rng.normal(size=n),
    "uniform": lambda rng, n: rng.uniform(-2, 2, n),
    "laplace": lambda rng, n: rng.laplace(size=n),
    "cauchy": lambda rng, n: rng.standard_cauchy(n),
    "skewed": lambda rng, n: rng.exponential(size=n) - 1,
}


def simulated(noise, count=1000, width=6, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(count, width))
    truth = 5 + X @ np.resize([2, -1, 0.5], width)
    return X, truth + NOISES[noise](rng, count), truth


def risk(model, X, truth):
    return np.mean((model.predict(X) - truth) ** 2)


@parametrize_with_checks([RobustRegressor(), LinearSVR()])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_loss_parameters_can_be_searched_in_a_pipeline():
    X, y, _ = simulated("cauchy", 300)
    grid = {"robustregressor__loss__delta": [1e3, 1.0]}
    pipeline = make_pipeline(StandardScaler(), RobustRegressor(losses.Huber()))
    search = GridSearchCV(pipeline, grid, scoring="neg_median_absolute_error").fit(X, y)
    assert search.best_estimator_[-1].loss_ == losses.Huber(1.0)


@pytest.mark.parametrize("count", [1000, 6000])
@pytest.mark.parametrize(
    ("noise", "chosen", "most"),
    [
        ("gaussian", {"squared", "huber"}, 1.05),
        ("uniform", {"power"}, 0.3),
        ("laplace", {"huber", "student_t"}, 0.8),
        ("cauchy", {"huber", "student_t"}, 0.02),
        ("skewed", {"one_sided_huber"}, 0.5),
    ],
)
def test_default_suits_the_noise(noise, chosen, most, count):
    ours = least_squares = 0
    for seed in range(6):
        X, y, truth = simulated(noise, count, seed=seed)
        model = RobustRegressor().fit(X, y)
        assert model.loss_.name in chosen
        ours += risk(model, X, truth)
        least_squares += risk(LinearRegression().fit(X, y), X, truth)
    assert ours < most * least_squares


@pytest.mark.parametrize("count", [60, 400, 5000])
@pytest.mark.parametrize("noise", NOISES)
def test_refitting_the_kept_rows_gives_the_same_slopes(noise, count):
    X, y, _ = simulated(noise, count)
    y[::17] += 100
    X[1::50, 0] += 9999
    model = RobustRegressor().fit(X, y)
    again = RobustRegressor(model.loss_, alpha=model.alpha_).fit(X[model.inlier_mask_], y[model.inlier_mask_])
    assert again.coef_ == pytest.approx(model.coef_, abs=1e-5)


def test_clean_gaussian_rows_are_kept():
    shapes = [(30, 2), (30, 20), (200, 5), (5000, 3)]
    for count, width in shapes:
        fits = [
            RobustRegressor().fit(*simulated("gaussian", count, width, seed)[:2])
            for seed in range(1 + 4000 // count)
        ]
        assert np.mean([~fit.inlier_mask_ for fit in fits]) < 0.001
    assert fits[0].scale_ == pytest.approx(1, abs=0.08)


@pytest.mark.parametrize("filled", [0, 100])
@pytest.mark.parametrize("zeros", [None, 0.7, 0.95])
@pytest.mark.parametrize("seed", range(3))
def test_a_skewed_or_mostly_zero_target_keeps_its_mean(seed, zeros, filled):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(5000, 3))
    y = rng.exponential(size=5000) * (rng.random(5000) > zeros) if zeros else rng.lognormal(0.3 * X[:, 0])
    model = RobustRegressor().fit(X, np.r_[np.full(filled, 9999), y[filled:]])
    assert model.predict(X).mean() == pytest.approx(y[filled:].mean(), rel=0.05)
    assert not model.inlier_mask_[:filled].any()


def test_curved_data_are_not_given_a_loss_that_predicts_worse():
    rng = np.random.default_rng(0)
    for count in (1000, 50_000):
        X = rng.exponential(size=(count, 2))
        y = X[:, 0] * (1 + rng.exponential(size=count)) + X[:, 1]
        assert RobustRegressor().fit(X, y).coef_ == pytest.approx([2, 1], abs=0.3 if count == 1000 else 0.06)


def test_rare_categories_that_the_sample_misses_are_kept():
    X, y, _ = simulated("gaussian", 60_000, 2)
    dummies = np.arange(60_000)[:, None] // 6 == np.arange(10)
    y += 9 * dummies.sum(axis=1)
    y[3] = 60
    model = RobustRegressor().fit(np.c_[X, dummies], y)
    assert np.flatnonzero(~model.inlier_mask_[:60]).tolist() == [3]
    assert model.coef_[2:] == pytest.approx(np.full(10, 9), abs=1.5)


@pytest.mark.parametrize("damage", ["above", "shifted", "tight"])
@pytest.mark.parametrize(("count", "width"), [(100, 2), (500, 10), (4000, 4)])
def test_mm_estimate_survives_forty_percent(count, width, damage):
    X, y, truth = simulated("gaussian", count, width)
    rng, bad = np.random.default_rng(1), slice(int(0.4 * count))
    dummy, clean = rng.random((count, 1)) < 0.3, X.copy()
    if damage == "above":
        y[bad] += 30
    elif damage == "shifted":
        X[bad, 0] += 15
    else:
        X[bad] = 0.3 * X[bad] + 10 * (np.arange(width) == 0)
        y[bad] = 0.1 * y[bad]
    model = RobustRegressor("bisquare", alpha=0).fit(np.c_[X, dummy], y, rng.integers(2, 4, count))
    assert risk(model, np.c_[clean, dummy], truth) < 0.2


@pytest.mark.parametrize("kind", [losses.Huber, losses.Power, losses.EpsilonInsensitive])
def test_named_losses_follow_the_noise(kind):
    light, heavy = (
        RobustRegressor(kind()).fit(*simulated(noise)[:2]).loss_ for noise in ("uniform", "laplace")
    )
    assert light.get_params()[kind.tunable] > 3 * heavy.get_params()[kind.tunable]


def test_named_losses_keep_all_rows_unless_told():
    X, y, truth = simulated("gaussian", 200)
    y[:10] += 1000
    kept, rejected = (RobustRegressor("squared", reject=reject).fit(X, y) for reject in ("auto", True))
    assert risk(kept, X, truth) > 1000 > 0.1 > risk(rejected, X, truth)
    assert np.flatnonzero(~kept.inlier_mask_).tolist() == list(range(10))


@pytest.mark.parametrize("sigma", [None, 0.7])
def test_published_rules_use_the_noise_level(sigma):
    X, y, _ = simulated("gaussian", 100)
    level = sigma or np.sqrt(np.sum((y - LinearRegression().fit(X, y).predict(X)) ** 2) / 93)
    for loss, expected in [
        (losses.EpsilonInsensitive("cherkassky_ma"), rules.cherkassky_ma_epsilon(level, 100)),
        (losses.Huber("wang"), rules.wang_delta(level)),
        (losses.Power("wang"), rules.wang_power(level)),
    ]:
        assert RobustRegressor(loss, sigma=sigma).fit(X, y).loss_.get_params()[loss.tunable] == pytest.approx(
            expected
        )
    svr = LinearSVR(C="cherkassky_ma", epsilon="smola", sigma=sigma).fit(X, y)
    assert (svr.C_, svr.epsilon_) == pytest.approx(
        (abs(y.mean()) + 3 * y.std(ddof=1), 0.612 * level), rel=1e-3
    )


def test_cross_validation_picks_a_wide_tube_for_uniform_noise():
    assert (
        1.4
        < RobustRegressor(losses.EpsilonInsensitive("cv")).fit(*simulated("uniform", 400)[:2]).loss_.epsilon
        < 2.4
    )


@pytest.mark.parametrize("loss", ["auto", "huber", "absolute", "bisquare"])
@pytest.mark.parametrize("penalty", ["l1", "elastic_net", "lq", "entropy"])
def test_other_penalties_tune_their_strength(penalty, loss):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(120, 40))
    truth = X[:, :3] @ [3, 2, 1]
    y, weights = truth + rng.standard_t(3, 120), rng.integers(1, 3, 120)
    model = RobustRegressor(loss, penalty=penalty).fit(X, y, weights)
    others = [
        RobustRegressor(model.loss_, penalty=penalty, alpha=model.alpha_ * factor)
        for factor in (0.1, 0.3, 3, 10)
    ]
    assert risk(model, X, truth) < 1.5 * min(risk(other.fit(X, y, weights), X, truth) for other in others)
    assert np.count_nonzero(model.coef_) < 25 if penalty == "l1" else model.coef_[:3].all()
    assert penalty != "entropy" or model.coef_.min() > 0


@pytest.mark.parametrize("count", [300, 5000])
@pytest.mark.parametrize(("link", "inverse"), [("log", np.exp), ("logit", lambda z: 1 / (1 + np.exp(-z)))])
def test_default_works_under_a_link(link, inverse, count):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(count, 2))
    y = inverse(0.5 + X @ [0.8, -0.5]) + 0.03 * rng.normal(size=count)
    y[::20] += 5
    model = RobustRegressor(link=link).fit(X, y)
    assert np.r_[model.intercept_, model.coef_] == pytest.approx([0.5, 0.8, -0.5], abs=0.04)
    assert not model.inlier_mask_[::20].any()


@pytest.mark.parametrize("seed", range(5))
def test_the_large_end_of_a_fanning_curve_is_not_set_aside_whole(seed):
    rng = np.random.default_rng(seed)
    size = rng.lognormal(0, 0.8, (80, 1))
    y = size[:, 0] ** 1.5 * rng.lognormal(0, 0.3, 80)
    assert RobustRegressor().fit(size, y).inlier_mask_.mean() > 0.92
