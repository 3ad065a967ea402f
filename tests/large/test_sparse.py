"""Sparse X of moderate width gives the dense fit, tuning included."""

import pickle

import numpy as np
import pytest
from scipy import sparse
from sklearn.utils.estimator_checks import check_estimator

from steadfit import LinearSVR, RobustRegressor
from steadfit.data.dense import DenseDesign
from steadfit.data.sparse import SparseDesign
from steadfit.losses import Huber, Quantile


def table(count=200, width=6, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(count, width)) * (rng.random((count, width)) < 0.3)
    y = 5 + X @ rng.normal(size=width) + 0.5 * rng.normal(size=count)
    y[::20] += 10
    return X, y


def assert_same_fit(make, given, X, y, weights=None):
    expected = make().fit(X, y, weights).predict(X)
    np.testing.assert_allclose(make().fit(given, y, weights).predict(given), expected, atol=1e-5)


@pytest.mark.parametrize("count", [40, 20_000])
def test_products_match_the_dense_design(count):
    X, _ = table(count, 12)
    rng = np.random.default_rng(1)
    centre, weights, coef = np.eye(12)[3], rng.normal(size=count), rng.normal(size=13)
    low, high = np.r_[0, 0.01, np.full(11, -2.0)], np.full(13, 2.5)
    asks = [
        lambda design: design.matvec(coef),
        lambda design: design.rmatvec(weights),
        lambda design: design.gram(weights),
        lambda design: design.squares(weights),
        lambda design: design.outside(low, high),
        lambda design: design.extremes(X[:, 0] > 0),
        lambda design: design.scaled(weights).take(slice(3, 9)).to_array(),
        lambda design: design.take_columns(np.array([5, 0, 2])).gram(weights),
        lambda design: design.take(np.array([7, 1])).stacked([design], np.eye(13)).to_array(),
    ]
    ours, dense = SparseDesign.of(sparse.csr_array(X), centre, True), DenseDesign.of(X, centre, True)
    for ask in asks:
        np.testing.assert_allclose(ask(ours), ask(dense), atol=1e-9)


@pytest.mark.parametrize("count", [200, 6000])
@pytest.mark.parametrize(
    "make",
    [
        RobustRegressor,
        lambda: RobustRegressor("bisquare", fit_intercept=False),
        lambda: RobustRegressor(Quantile([0.2, 0.7]), penalty="l1", alpha=0.01),
        lambda: RobustRegressor(Huber(1.0), link="log", alpha=0),
        lambda: LinearSVR(epsilon="smola"),
    ],
)
def test_sparse_equals_dense(make, count):
    X, y = table(count)
    assert_same_fit(make, sparse.csr_array(X), X, y, np.arange(count) % 3)


def test_a_timestamp_and_a_constant_among_sparse_columns():
    X, y = table()
    stamp = np.random.default_rng(1).normal(size=len(y))
    X = np.column_stack([X, 1.75e12 + 6e5 * stamp, np.where(stamp > 0, 0.1 + 0.2, 0.3)])
    assert_same_fit(RobustRegressor, sparse.csc_matrix(X), X, y + stamp)


def untidy(X):
    """Each value as two halves, in reverse order, with stored zeros, wide indices and no right to write."""
    doubled = np.hstack([X, X])[:, ::-1] / 2
    columns = np.tile(np.arange(X.shape[1]), 2)[::-1]
    stored = (doubled != 0) | (columns == 0) & X.any(axis=1, keepdims=True)
    matrix = sparse.csr_matrix(X.shape)
    matrix.data, matrix.indices = doubled[stored], np.broadcast_to(columns, stored.shape)[stored]
    matrix.indptr = np.r_[0, stored.sum(axis=1).cumsum()]
    return matrix


@pytest.mark.parametrize("make", [RobustRegressor, LinearSVR])
@pytest.mark.parametrize("form", [untidy, sparse.csr_array])
def test_untidy_and_read_only_matrices_are_left_unchanged(make, form):
    X, y = table()
    given = form(X)
    parts = given.data, given.indices, given.indptr
    before = [part.copy() for part in parts]
    for part in parts:
        part.flags.writeable = False
    assert_same_fit(make, given, X, y)
    for now, then in zip((given.data, given.indices, given.indptr), before, strict=True):
        np.testing.assert_array_equal(now, then)


@pytest.mark.parametrize("kind", [np.uint8, bool, np.float32])
def test_other_types_of_value(kind):
    X, y = table()
    X = np.minimum(np.abs(100 * X), 255).astype(kind)
    assert_same_fit(RobustRegressor, sparse.coo_array(X), X.astype(float), y)


@pytest.mark.parametrize("width", [6, 400])
def test_constant_y_and_a_tube_that_holds_every_row(width):
    X, y = table(width=width)
    X = sparse.csr_array(X)
    for constant in (0.0, 3.7):
        for model in (RobustRegressor(), LinearSVR()):
            np.testing.assert_allclose(model.fit(X, np.full(200, constant)).predict(X), constant, atol=1e-9)
    model = pickle.loads(pickle.dumps(LinearSVR(epsilon=100.0).fit(X, y)))
    assert not len(model.support_)
    assert np.ptp(model.predict(X)) < 1e-6
    assert np.abs(model.predict(X) - y).max() <= 100


def test_a_missing_value_is_reported_with_its_row():
    X, y = table()
    X[17, 2] = np.nan
    with pytest.raises(ValueError, match=r"X contains NaN \(first in row 17"):
        LinearSVR().fit(sparse.csr_array(X), y)


def test_linear_svr_passes_the_checks_of_scikit_learn():
    results = check_estimator(LinearSVR(), on_skip=None)
    assert any("sparse" in result["check_name"] and result["status"] == "passed" for result in results)
