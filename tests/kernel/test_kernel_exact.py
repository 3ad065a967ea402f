"""With fixed settings the kernel model solves the textbook problem; and it behaves as an estimator."""

import numpy as np
import pytest
from convex import excess
from sklearn.metrics.pairwise import pairwise_kernels, rbf_kernel
from sklearn.svm import SVR
from sklearn.utils.estimator_checks import parametrize_with_checks

import steadfit
from steadfit import RobustKernelRegressor, losses
from steadfit.kernel_model.blend import Blend
from steadfit.kernel_model.low_rank import Tolerance, choose_centres
from steadfit.kernels import Kernel
from steadfit.penalties import L2

RNG = np.random.default_rng(0)
X = RNG.normal(size=(60, 3)) + np.array([0, 1, 2])
Y = np.sin(2 * X[:, 0]) + X[:, 1] + 0.3 * RNG.standard_t(3, 60)
WEIGHTS = RNG.integers(1, 4, 60).astype(float)


def kernel_excess(model, gram):
    """Over Clarabel's optimum, on columns made from scikit-learn's kernel matrix."""
    sizes, directions = np.linalg.eigh(gram)
    kept = sizes > 1e-11 * sizes[-1]
    columns = directions[:, kept] * np.sqrt(sizes[kept])
    intercept = model.model_.intercept
    coef = np.linalg.lstsq(columns, model.predict(X) - intercept, rcond=None)[0]
    np.testing.assert_allclose(columns @ coef + intercept, model.predict(X), atol=1e-6)
    return excess(columns, Y, WEIGHTS, model.loss_, L2(), model.alpha_, coef, intercept)


@pytest.mark.parametrize(
    "loss",
    [
        losses.Squared(),
        losses.Absolute(),
        losses.EpsilonInsensitive(0.2),
        losses.SquaredEpsilonInsensitive(0.2),
        losses.Huber(0.3),
        losses.Quantile(0.8),
        losses.Expectile(0.2),
        losses.Power(1.5),
        losses.Power(4.0),
    ],
    ids=repr,
)
def test_every_convex_loss_is_solved_exactly(loss):
    model = RobustKernelRegressor(loss, gamma=0.4, alpha=0.003).fit(X, Y, WEIGHTS)
    assert kernel_excess(model, rbf_kernel(X, gamma=0.4)) < 1e-7


@pytest.mark.parametrize("name", ["laplacian", "poly"])
def test_other_kernels_are_solved_exactly(name):
    model = RobustKernelRegressor(losses.Huber(0.3), kernel=name, gamma=0.4, alpha=0.01).fit(X, Y, WEIGHTS)
    assert kernel_excess(model, pairwise_kernels(X, metric=name, gamma=0.4)) < 1e-7


def test_epsilon_insensitive_loss_is_libsvms_svr():
    gammas = np.array([0.8, 0.2, 0.05])
    ours = RobustKernelRegressor(losses.EpsilonInsensitive(0.1), gamma=gammas, alpha=1 / (5 * 60)).fit(X, Y)
    theirs = SVR(C=5, epsilon=0.1, gamma=1.0, tol=1e-8).fit(X * gammas**0.5, Y)
    np.testing.assert_allclose(ours.predict(X + 0.3), theirs.predict((X + 0.3) * gammas**0.5), atol=1e-4)
    np.testing.assert_allclose(ours.gamma_, gammas)


@pytest.mark.parametrize("name", ["rbf", "laplacian", "poly", "linear"])
def test_every_kernel_tunes_itself(name):
    assert RobustKernelRegressor(kernel=name).fit(X, Y).score(X, np.sin(2 * X[:, 0]) + X[:, 1]) > 0.6


@pytest.mark.parametrize("variance", [1e-2, 1e-6])
def test_the_rank_follows_the_tolerance(variance):
    points = np.random.default_rng(1).normal(size=(800, 2))
    blend = Blend.plain(Kernel("rbf", 0.5), np.zeros(2), sparse=False)
    basis = choose_centres(blend, points, np.ones(800), Tolerance(variance), 800, seed=0)
    columns = basis.columns(points)[1:]
    left_out = np.trace(rbf_kernel(points, gamma=0.5) - columns.T @ columns) / 800
    assert 0 <= left_out <= variance
    assert basis.rank < 200
    assert choose_centres(blend, points, np.ones(800), Tolerance(variance), 7, seed=0).rank == 7


@pytest.mark.parametrize(
    "wrong",
    [
        {"kernel": "sigmoid"},
        {"gamma": -1},
        {"gamma": "wide"},
        {"gamma": [1, 2]},
        {"rank": 0},
        {"degree": 1.5},
    ],
)
def test_bad_parameters_are_named(wrong):
    with pytest.raises(ValueError, match=next(iter(wrong))):
        RobustKernelRegressor(**wrong).fit(X, Y)


def test_kernel_overflow_is_an_error():
    with pytest.raises(ValueError, match="overflows"):
        RobustKernelRegressor("squared", kernel="poly", degree=9, gamma=1.0, alpha=1).fit(X * 1e40, Y)


def test_a_saved_model_predicts_the_same(tmp_path):
    model = RobustKernelRegressor().fit(np.exp(X), Y)
    model.save(tmp_path / "model.json")
    loaded = steadfit.load(tmp_path / "model.json")
    np.testing.assert_array_equal(loaded.predict(X**2), model.predict(X**2))
    np.testing.assert_allclose(loaded.predict_interval(X**2), model.predict_interval(X**2))
    np.testing.assert_array_equal(loaded.gamma_, model.gamma_)


@parametrize_with_checks([RobustKernelRegressor()])
def test_estimator_checks(estimator, check):
    check(estimator)
