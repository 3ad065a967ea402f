"""The solutions, against libsvm and against the optimality conditions recomputed in float64."""

import threading
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import svm
from sklearn.metrics.pairwise import laplacian_kernel, pairwise_kernels, rbf_kernel
from threadpoolctl import threadpool_info, threadpool_limits

from steadfit import SVR, NuSVR, rules

BOTH = pytest.mark.parametrize("kind", [SVR, NuSVR])


def violation(model, X, y, weights=1.0):
    """How far the worst row is from where its coefficient says that it should be."""
    settings = {"gamma": model.gamma_, "degree": model.degree, "coef0": model.coef0}
    K = pairwise_kernels(X, X[model.support_], model.kernel, filter_params=True, **settings)
    beta = np.bincount(model.support_, model.dual_coef_[0], len(y))
    errors = y - K @ model.dual_coef_[0] - model.intercept_
    bounds = model.C_ * weights
    assert np.all(np.abs(beta) <= bounds) and abs(beta.sum()) <= 1e-10 * np.abs(beta).sum()
    rise = (errors - np.where(beta >= 0, model.epsilon_, -model.epsilon_))[beta < bounds]
    fall = (errors - np.where(beta > 0, model.epsilon_, -model.epsilon_))[beta > -bounds]
    return 2 * max(rise.max(), -fall.min())


@BOTH
@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
@pytest.mark.parametrize("count", [80, 400])
def test_agrees_with_libsvm(curve, kind, kernel, count):
    X, y = curve(count)
    weights = np.random.default_rng(1).uniform(0.5, 2, count)
    settings = {"kernel": kernel, "gamma": 0.3, "coef0": 1.0, "degree": 2, "C": 2.0, "tol": 1e-8}
    ours = kind(**settings).fit(X, y, weights)
    theirs = getattr(svm, kind.__name__)(**settings).fit(X, y, weights)
    # libsvm keeps its kernel in float32, which limits the agreement.
    assert_allclose(ours.predict(1.1 * X), theirs.predict(1.1 * X), atol=1e-4)
    assert_array_equal(ours.support_, theirs.support_)
    assert_allclose(ours.dual_coef_, theirs.dual_coef_, atol=5e-3)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-4)
    for name in ("support_", "support_vectors_", "n_support_", "dual_coef_", "intercept_"):
        assert getattr(ours, name).shape == getattr(theirs, name).shape
        assert getattr(ours, name).dtype == getattr(theirs, name).dtype


@BOTH
@pytest.mark.parametrize(
    ("count", "width", "settings"),
    [
        (4000, 3, {"C": 100}),
        (3000, 10, {"C": 3, "tol": 1e-8}),
        (3000, 50, {"C": 10, "cache_size": 8}),
        (3000, 3, {"shrinking": False}),
        (1000, 2, {"C": 1e5}),
        (1000, 3, {"gamma": 300.0}),
        (1000, 3, {"kernel": "laplacian", "cache_size": 1}),
        (1000, 3, {"kernel": "poly", "cache_size": 2}),
        (1000, 3, {"kernel": "sigmoid"}),
        (400, 3, {"cache_size": 1e-3}),
    ],
)
def test_is_optimal_to_tol(curve, kind, count, width, settings):
    X, y = curve(count, width)
    model = kind(**settings).fit(X, y)
    assert violation(model, X, y) <= model.tol


@BOTH
@pytest.mark.parametrize("fault", ["none", "far cluster", "heavy rows"])
def test_the_gap_covers_float32s_errors_in_a_few_rows(curve, kind, fault):
    X, y = curve(2500, 8)
    weights = np.ones(len(y))
    if fault == "far cluster":
        X[1001:1007] = 150 + X[1001:1007] / 2
    if fault == "heavy rows":
        X[1001:1007], weights[1001:1007] = X[1000] + X[1001:1007] / 100, 1e4
    model = kind(gamma=0.1).fit(X, y, weights)
    assert violation(model, X, y, weights) <= model.solution_.gap + 1e-9 <= model.tol


@BOTH
@pytest.mark.parametrize("cache_size", [200, 3])
def test_a_nearly_singular_kernel_converges(kind, cache_size):
    """Float32 makes this matrix indefinite, and a small cache cannot hold all of its free rows."""
    X = np.exp(np.random.default_rng(0).normal(size=(700, 1)))
    y = np.sin(2 * X[:, 0])
    tube = {"epsilon": 0} if kind is SVR else {"nu": 0.9}
    model = kind(C=20, tol=1e-5, cache_size=cache_size, **tube).fit(X, y)
    assert violation(model, X, y) <= 2 * model.tol


@pytest.mark.parametrize("seed", range(25))
def test_small_problems_are_finished_exactly(curve, seed):
    rng = np.random.default_rng(seed)
    X, y = curve(int(rng.integers(5, 200)), int(rng.integers(2, 6)), seed)
    weights = rng.integers(1, 4, len(y)).astype(float)
    kind, kernel = (SVR, NuSVR)[seed % 2], str(rng.choice(["rbf", "poly", "laplacian"]))
    model = kind(kernel=kernel, C=10 ** rng.uniform(-2, 2)).fit(X, y, weights)
    assert violation(model, X, y, weights) < 1e-8


@pytest.mark.parametrize("nu", [0.1, 0.5, 1.0])
def test_nu_bounds_the_shares_and_finds_the_tube(curve, nu):
    X, y = curve()
    model = NuSVR(nu=nu).fit(X, y)
    assert np.mean(np.abs(y - model.predict(X)) > model.epsilon_ + 1e-8) <= nu <= len(model.support_) / len(y)
    assert_allclose(SVR(epsilon=model.epsilon_).fit(X, y).predict(X), model.predict(X), atol=1e-7)


@BOTH
@pytest.mark.parametrize("cache_size", [200, 0.1])
def test_given_kernels_equal_named_ones(curve, kind, cache_size):
    X, y = curve()
    weights, new = np.arange(200) % 3, 1.1 * X
    expected = kind(kernel="laplacian", gamma=1 / 3).fit(X, y, weights).predict(new)
    given = kind(kernel="precomputed", cache_size=cache_size).fit(laplacian_kernel(X), y, weights)
    assert_allclose(given.predict(laplacian_kernel(new, X)), expected, atol=1e-6)
    called = kind(kernel=laplacian_kernel, cache_size=cache_size).fit(X, y, weights)
    assert_allclose(called.predict(new), expected, atol=1e-6)


def test_a_kernel_on_strings():
    def shared_letters(A, B):
        return np.array([[len(set(a) & set(b)) for b in B] for a in A])

    words, y = ["ab", "a", "bc", "c", "abc"], [1.0, 0.0, 3.0, 2.0, 3.5]
    letters = [[letter in word for letter in "abc"] for word in [*words, "b"]]
    expected = SVR(kernel="linear").fit(letters[:-1], y).predict(letters)
    assert_allclose(SVR(kernel=shared_letters).fit(words, y).predict([*words, "b"]), expected, atol=1e-4)


def test_given_kernels_are_checked(curve):
    X, y = curve()
    with pytest.raises(ValueError, match="square"):
        SVR(kernel="precomputed").fit(X, y)
    with pytest.raises(ValueError, match="symmetric"):
        SVR(kernel="precomputed").fit(rbf_kernel(X, X[::-1] + 1), y)
    with pytest.raises(ValueError, match="returned shape"):
        SVR(kernel=lambda A, B: np.ones((1, 1))).fit(X, y)
    with pytest.raises(ValueError, match="NaN"):
        SVR(kernel=lambda A, B: np.full((len(A), len(B)), np.nan)).fit(X, y)


@BOTH
@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "poly", "linear"])
def test_wide_sparse_rows_stay_sparse(kind, kernel):
    X = sparse.random_array((150, 40), density=0.2, format="csr", rng=0)
    y = np.sin(X @ np.arange(40) / 10)
    expected = kind(kernel=kernel, gamma=0.3, tol=1e-9).fit(X.toarray(), y).predict(X.toarray())
    X.resize(150, 200_000)  # 240 MB if it were dense
    model = kind(kernel=kernel, gamma=0.3, tol=1e-9).fit(X, y)
    assert_allclose(model.predict(X), expected, atol=1e-6)
    assert sparse.issparse(model.support_vectors_)
    assert peak_megabytes(lambda: model.fit(X, y).predict(X)) < 60


def peak_megabytes(call):
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 2**20


@pytest.mark.parametrize("count", [1400, 6000])
def test_memory_stays_within_the_budget(curve, count):
    X, y = curve(count)
    model = SVR(C=10, cache_size=10).fit(X, y)
    with threadpool_limits(1):
        assert peak_megabytes(lambda: model.fit(X, y).predict(X)) < 10 + 4


def test_threads_change_nothing_and_are_given_back(curve):
    X, y = curve(3000)
    with threadpool_limits(1):
        alone = SVR().fit(X, y)
    with threadpool_limits(2):
        assert_array_equal(SVR().fit(X, y).dual_coef_, alone.dual_coef_)
        before, models = threadpool_info(), [SVR(), SVR()]
        fits = [threading.Thread(target=model.fit, args=(X, y)) for model in models]
        for fit in fits:
            fit.start()
        for fit in fits:
            fit.join()
        assert threadpool_info() == before
    for model in models:
        assert_allclose(model.predict(X), alone.predict(X), atol=2e-3)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_named_rules(curve, kernel):
    X, y = curve()
    model = SVR(kernel=kernel, C="cherkassky_ma", epsilon="cherkassky_ma", sigma=0.5).fit(X, y)
    assert pytest.approx(abs(y.mean()) + 3 * y.std(ddof=1)) == model.C_
    assert model.epsilon_ == pytest.approx(1.5 * np.sqrt(np.log(200) / 200))
    fixed = SVR(kernel=kernel, C=model.C_, epsilon=model.epsilon_).fit(X, y)
    assert_allclose(model.predict(X), fixed.predict(X), atol=1e-7)
    assert SVR(kernel=kernel, epsilon="kwok_tsang", sigma=2).fit(X, y).epsilon_ == pytest.approx(2.0086)


def test_rules_estimate_the_noise_around_a_curve(curve):
    X, y = curve(1000, 2)
    X, y = X[np.arange(1000) % 20 > 0], y[np.arange(1000) % 20 > 0]
    assert SVR(epsilon="smola").fit(X, y + 3 * np.sin(3 * X[:, 0])).epsilon_ == pytest.approx(0.306, rel=0.3)
    with pytest.raises(ValueError, match="needs sigma"):
        SVR(kernel="precomputed", epsilon="smola").fit(rbf_kernel(X), y)


def test_cross_validation_matches_a_search_with_libsvm(curve):
    X, y = curve(100)

    def with_libsvm(epsilon, train, test):
        return svm.SVR(epsilon=epsilon, gamma=1 / 3, tol=1e-7).fit(X[train], y[train]).predict(X[test])

    expected = rules.cv_epsilon(with_libsvm, y, None, 0.5, X)
    assert SVR(epsilon="cv", sigma=0.5, gamma="auto").fit(X, y).epsilon_ == expected
    assert SVR(epsilon="cv", sigma=0.5, kernel="precomputed").fit(rbf_kernel(X), y).epsilon_ == expected
