"""Inputs that break other robust regressors, each with the result it should give."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import r2_score

from steadfit import LinearSVR, RobustRegressor
from steadfit.losses import LOSSES, Bisquare, EpsilonInsensitive, Quantile
from steadfit.losses.families import Family

SIGMA = 0.5
NAMES = ["auto", *(kind().name for kind in LOSSES if not issubclass(kind, Family))]
seeds = pytest.mark.parametrize("seed", range(3))
properties = settings(max_examples=40, deadline=None, derandomize=True, database=None)
any_fit = {"seed": st.integers(0, 10_000), "loss": st.sampled_from(["auto"] * 8 + NAMES)}


def base(seed, count=200):
    """Three columns, and a twentieth of y moved by twenty noise scales."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(count, 3))
    truth = 5 + X @ [2, -1, 0.5]
    y = truth + SIGMA * rng.normal(size=count)
    y[-count // 20 :] += rng.choice([-10, 10], -(-count // 20))
    return X, y, truth, rng


def fitted(X, y, weights=None, loss="auto", at=None):
    return RobustRegressor(loss).fit(X, y, weights).predict(X if at is None else at)


def assert_same(first, second):
    assert np.abs(first - second).max() < 0.01 * SIGMA


def assert_accurate(predictions, truth):
    assert np.sqrt(np.mean((predictions - truth) ** 2)) < 0.5 * SIGMA


@properties
@given(
    **any_fit,
    column=st.sampled_from([(2010, 4), (1.75e9, 600), (1.75e12, 6e5), (1.75e18, 6e11), (0, -1e-6)]),
    factor=st.sampled_from([1, 1e-9, 1e9, 1e-100, 1e100]),
    offset=st.sampled_from([0, 1e8]),
)
def test_units_and_offsets(seed, loss, column, factor, offset):
    X, y, _, _ = base(seed)
    changed = X * [column[1], 1e-6, 1e6] + [column[0], 0, 0]
    assert_same(fitted(changed, (y + offset) * factor, loss=loss) / factor - offset, fitted(X, y, loss=loss))


@properties
@given(**any_fit)
def test_row_order_and_weights_against_repeated_rows(seed, loss):
    X, y, _, rng = base(seed)
    weights = rng.integers(0, 5, len(y))
    rows = rng.permutation(np.repeat(np.arange(len(y)), weights))
    assert_same(fitted(X[rows], y[rows], loss=loss, at=X), fitted(X, y, weights, loss))


@properties
@given(seed=any_fit["seed"], kind=st.sampled_from([np.float32, np.uint8, np.int64, bool]))
def test_types(seed, kind):
    X, y, _, _ = base(seed)
    if kind is np.float32:
        X, y = (X + 1e4).astype(kind), (y + 1e4).astype(kind)
    else:
        X, y = (
            X > 0 if kind is bool else (128 + 40 * X).clip(0, 255).astype(kind),
            (100 + 4 * y).astype(np.uint8),
        )
    assert_same(fitted(X, y), fitted(X.astype(float), y.astype(float)))


def test_discrete_rows_that_repeat_are_separate_observations():
    rng = np.random.default_rng(0)
    X = rng.integers(0, 2, (1500, 1))
    y = rng.random(1500) < 0.3 + 0.3 * X[:, 0]
    assert RobustRegressor().fit(X, y).predict([[0], [1]]) == pytest.approx([0.3, 0.6], abs=0.04)


@seeds
@pytest.mark.parametrize(
    "loss", ["auto", "huber", "absolute", "student_t", "bisquare", "epsilon_insensitive"]
)
def test_fill_value_in_y(seed, loss):
    X, y, truth, _ = base(seed)
    small, large = (fitted(X, np.r_[np.full(10, fill), y[10:]], loss=loss) for fill in (1e9, 1e20))
    assert_accurate(small, truth)
    assert_same(small, large)


@seeds
@pytest.mark.parametrize("loss", ["auto", "bisquare", "student_t"])
@pytest.mark.parametrize(("rows", "cell", "lift"), [(4, 9999, 0), (50, 0, 30), (50, 6, 30)])
def test_fill_value_in_x_and_errors_on_one_side(seed, loss, rows, cell, lift):
    X, y, truth, _ = base(seed)
    X[:rows, 0] += cell
    y[:rows] += lift
    assert_accurate(fitted(X, y, loss=loss)[rows:], truth[rows:])


@seeds
@pytest.mark.parametrize("count", [200, 5000])
@pytest.mark.parametrize(
    ("loss", "share"), [*((name, 0) for name in NAMES), ("auto", 0.1), ("bisquare", 0.1)]
)
def test_exact_fit(seed, loss, share, count):
    X, _, truth, _ = base(seed, count)
    moved = np.arange(count) < share * count
    model = RobustRegressor(loss).fit(X, truth + 50 * moved)
    assert np.abs(model.predict(X) - truth).max() < 1e-6 * truth.std()
    assert np.array_equal(~model.inlier_mask_, moved)


@seeds
def test_ties_in_y(seed):
    X, y, truth, rng = base(seed)
    tied = rng.exponential(size=200) * (np.arange(200) >= 140)
    assert np.abs(fitted(X, tied, loss=Quantile(0.5))).max() < 1e-6
    assert fitted(X, tied, loss=Quantile(0.9)).min() > 0
    assert_accurate(fitted(X, y.round()), truth)


@pytest.mark.parametrize("loss", [*NAMES, EpsilonInsensitive(100.0)], ids=str)
@pytest.mark.parametrize("constant", [3.7, 0.0])
def test_constant_y(loss, constant):
    X, _, _, _ = base(0)
    assert fitted(X, np.full(200, constant), loss=loss) == pytest.approx(np.full(200, constant), abs=1e-9)


def test_a_tube_wider_than_y_has_no_support_vectors():
    X, y, _, _ = base(0)
    model = pickle.loads(pickle.dumps(LinearSVR(epsilon=100).fit(X, y)))
    assert len(model.support_) == 0
    assert np.ptp(model.predict(X)) < 1e-8
    assert np.abs(y - model.predict(X)).max() <= 100


@seeds
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("constant", [0.1, 1e6])
def test_constant_columns(seed, constant, weighted):
    X, y, _, rng = base(seed)
    weights = rng.uniform(1, 3, 200) if weighted else None
    column = np.where(np.arange(200) % 7, constant, np.nextafter(constant, np.inf))
    model = RobustRegressor().fit(np.c_[X, column], y, weights)
    assert model.coef_[-1] == 0
    assert_same(model.predict(np.c_[X, column]), fitted(X, y, weights))
    y[:10] = 1e9
    assert fitted(np.full((200, 2), constant), y, weights) == pytest.approx(
        np.full(200, np.median(y)), abs=0.6
    )


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("loss", ["auto", "bisquare"])
def test_rare_dummy_levels(seed, loss):
    X, y, truth, _ = base(seed)
    dummies = np.arange(200)[:, None] // 4 == [0, 1]
    effect = dummies @ [8, -8]
    predictions = fitted(np.c_[X, dummies, np.arange(200) == 9], y + effect, loss=loss)
    assert np.abs(predictions - truth - effect)[:8].max() < 3 * SIGMA


@seeds
@pytest.mark.parametrize(
    "settings", [{}, {"loss": "huber", "alpha": 0}, {"loss": "bisquare", "alpha": 0}], ids=str
)
def test_collinear_columns(seed, settings):
    X, y, truth, rng = base(seed)
    for extra in (
        X[:, 0],
        X[:, 0] + X[:, 1],
        np.eye(3)[np.arange(200) % 3],
        X[:, 0] + 1e-10 * rng.normal(size=200),
    ):
        model = RobustRegressor(**settings).fit(np.c_[X, extra], y)
        assert_accurate(model.predict(np.c_[X, extra]), truth)
        assert np.abs(model.coef_).max() < 3


@seeds
@pytest.mark.parametrize("loss", ["auto", "huber", "epsilon_insensitive", "bisquare"])
def test_more_columns_than_rows(seed, loss):
    rng = np.random.default_rng(seed)
    factors = rng.normal(size=(230, 2))
    X = factors @ rng.normal(size=(2, 200)) + 0.1 * rng.normal(size=(230, 200))
    y = factors @ [2, -1] + 0.2 * rng.normal(size=230)
    assert r2_score(y[30:], fitted(X[:30], y[:30], loss=loss, at=X[30:])) > 0.8


@pytest.mark.parametrize("loss", NAMES)
@pytest.mark.parametrize("count", [1, 2, 3])
def test_tiny_samples(loss, count):
    X, y, _, _ = base(0)
    assert np.abs(fitted(X[:count], y[:count], loss=loss, at=X)).max() < 100


@seeds
def test_zero_weights(seed):
    X, y, _, rng = base(seed)
    order = rng.permutation(500)
    padded = np.r_[X, np.full((300, 3), 1e3)][order], np.r_[y, np.full(300, 1e12)][order], order < 200
    model, plain = RobustRegressor().fit(*padded), RobustRegressor().fit(X, y)
    assert_same(model.predict(X), plain.predict(X))
    assert np.array_equal(model.inlier_mask_[order.argsort()[:200]], plain.inlier_mask_)
    assert set(order[LinearSVR(epsilon=1).fit(*padded).support_]) == set(
        LinearSVR(epsilon=1).fit(X, y).support_
    )


@seeds
@pytest.mark.parametrize("count", [200, 5000])
def test_huge_and_fractional_weights(seed, count):
    X, y, truth, _ = base(seed, count)
    for weight in (1e8, 1 / count):
        assert_accurate(fitted(X, y, np.full(count, weight)), truth)
    model = RobustRegressor().fit(X, y, np.r_[1e6, np.ones(count - 1)])
    assert abs(model.predict(X)[0] - y[0]) < 0.05 * SIGMA
    assert model.inlier_mask_.mean() > 0.94


@pytest.mark.parametrize("estimator", [RobustRegressor, LinearSVR])
@pytest.mark.parametrize(
    "weights", [np.zeros(200), np.r_[-1, np.ones(199)], np.r_[np.nan, np.ones(199)], np.ones(9)]
)
def test_invalid_weights(estimator, weights):
    with pytest.raises(ValueError, match="sample_weight"):
        estimator().fit(*base(0)[:2], weights)


@pytest.mark.parametrize("estimator", [RobustRegressor, LinearSVR])
def test_read_only_and_strided_arrays(estimator, tmp_path):
    X, y, _, _ = base(0)
    expected = estimator().fit(X, y).predict(X)
    np.save(tmp_path / "X.npy", X)
    y.flags.writeable = False
    views = (
        np.load(tmp_path / "X.npy", mmap_mode="r"),
        np.asfortranarray(X),
        X.repeat(2, 0)[::2],
        X[::-1].copy()[::-1],
    )
    for view in views:
        assert_same(estimator().fit(view, y, np.broadcast_to(1.0, 200)).predict(view), expected)
        assert np.array_equal(view, X)


@pytest.mark.parametrize("estimator", [RobustRegressor, LinearSVR])
def test_frame_columns_must_match(estimator):
    X, y, _, _ = base(0)
    frame = pd.DataFrame(X, columns=list("abc"))
    model = estimator().fit(frame, y)
    for other in (frame[list("cab")], frame.rename(columns={"a": "z"})):
        with pytest.raises(ValueError, match="names"):
            model.predict(other)


@pytest.mark.parametrize("estimator", [lambda: RobustRegressor(missing="refuse"), LinearSVR])
def test_missing_and_masked_values(estimator):
    X, y, _, _ = base(0)
    model = estimator().fit(X, y)

    def spoiled(array):
        first = (np.arange(array.size) == 0).reshape(array.shape)
        yield from (np.where(first, value, array) for value in (np.nan, np.inf))
        yield np.ma.array(np.where(first, 1e20, array), mask=first)
        yield (pd.DataFrame if array.ndim == 2 else pd.Series)(array, dtype="Float64").mask(first)

    for bad in spoiled(X):
        with pytest.raises(ValueError, match="X"):
            estimator().fit(bad, y)
        with pytest.raises(ValueError, match="X"):
            model.predict(bad.to_numpy(float, na_value=np.nan) if isinstance(bad, pd.DataFrame) else bad)
    for bad in (*spoiled(y), y[1:]):
        with pytest.raises(ValueError, match=r"\by\b"):
            estimator().fit(X, bad)


@pytest.mark.parametrize("estimator", [RobustRegressor, LinearSVR])
@pytest.mark.parametrize("intercept", [True, False])
def test_one_column(estimator, intercept):
    X, _, _, rng = base(0)
    model = estimator(fit_intercept=intercept).fit(X[:, :1], 2 * X[:, 0] + 0.1 * rng.normal(size=200))
    assert model.coef_.shape == model.predict(X[:1, :1]).shape == (1,)
    assert model.coef_[0] == pytest.approx(2, abs=0.05)


@seeds
def test_huge_c_on_huge_columns(seed):
    X, y, truth, _ = base(seed)
    assert_accurate(LinearSVR(C=1e8).fit(X * 1000, y).predict(X * 1000), truth)


@seeds
def test_quantile_levels(seed):
    rng = np.random.default_rng(seed)
    X, levels = rng.uniform(size=(50, 1)), [0.1, 0.45, 0.5, 0.9]
    y = X[:, 0] * (1 + rng.normal(size=50))
    assert (np.diff(fitted(X, y, loss=Quantile(levels), at=np.linspace(-3, 3)[:, None])) >= 0).all()
    for level in levels:
        below = y < RobustRegressor(Quantile(level), alpha=0).fit(X, y).predict(X)
        assert abs(below.mean() - level) <= 2 / 50 + 1e-12


@pytest.mark.parametrize("count", [200, 5000])
def test_repeatability(count):
    X, y, _, _ = base(0, count)
    state = pickle.dumps(np.random.get_state())  # noqa: NPY002
    model = RobustRegressor()
    first = model.fit(X, y).predict(X)
    assert np.array_equal(model.fit(*base(1)[:2]).fit(X, y).predict(X), first)
    assert pickle.dumps(np.random.get_state()) == state  # noqa: NPY002


def test_a_tube_that_holds_every_tied_row_of_a_long_table():
    X = np.random.default_rng(0).normal(size=(4000, 1))
    model = RobustRegressor(EpsilonInsensitive(0.8), link="logit", alpha=0.1).fit(X, X[:, 0] > 0)
    assert np.abs(model.predict(X) - (X[:, 0] > 0)).max() <= 0.8 + 1e-9


def test_a_bounded_loss_that_reaches_no_row_says_so():
    rng = np.random.default_rng(0)
    with pytest.raises(ValueError, match="none holds the fit"):
        RobustRegressor(Bisquare(1e-9), link="log", alpha=1).fit(rng.normal(size=(30, 2)), rng.random(30))
