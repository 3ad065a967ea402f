import pickle
import signal
import threading
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from steadfit import SVR, NuSVR

SAME = 0.005  # a hundredth of the noise

pytestmark = pytest.mark.parametrize("kind", [SVR, NuSVR])


def error(model, X):
    return np.sqrt(np.mean((model.predict(X) - np.sin(2 * X[:, 0]) - X[:, 1]) ** 2))


@pytest.mark.parametrize("count", [200, 1000])
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_offsets_and_constant_columns(curve, kind, kernel, count):
    X, y = curve(count)
    model = kind(kernel=kernel, gamma=0.3)
    expected = model.fit(X, y).predict(X)
    moved = np.column_stack([X + np.array([1.75e9, 2010, 0]), np.full(count, 1e6)])
    assert_allclose(model.fit(moved, y + 1e8).predict(moved) - 1e8, expected, atol=SAME)


@pytest.mark.parametrize("count", [200, 1000])
@pytest.mark.parametrize("unit", [1e-100, 1e-9, 1e9, 1e100])
def test_units_of_y_with_settings_in_the_same_units(curve, kind, unit, count):
    X, y = curve(count)
    tube = {"epsilon": 0.1 * unit} if kind is SVR else {}
    scaled = kind(C=unit, **tube).fit(X, y * unit)
    assert_allclose(scaled.predict(X) / unit, kind().fit(X, y).predict(X), atol=SAME)


def test_float32_with_offsets(curve, kind):
    X, y = ((a + 1e4).astype(np.float32) for a in curve(1000))
    expected = kind().fit(X - 1e4, y - 1e4).predict(X - 1e4)
    assert_allclose(kind().fit(X, y).predict(X) - 1e4, expected, atol=SAME)


@pytest.mark.parametrize("count", [200, 3000])
def test_fill_values_in_y(curve, kind, count):
    X, y = curve(count)
    large, huge = (kind().fit(X, np.where(np.arange(count) % 20, y, fill)) for fill in (1e9, 1e20))
    assert_allclose(huge.predict(X), large.predict(X), atol=SAME)
    assert error(huge, X) < 1.5 * error(kind().fit(X, y), X)


@pytest.mark.parametrize("fill", [99, 9999, 1e12])
def test_fill_values_in_X_with_a_given_width(curve, kind, fill):
    X, y = curve(1000)
    filled = X.copy()
    filled[1::50, 0] = fill
    model, far = kind(gamma=0.3).fit(filled, y), filled.clip(max=20)
    assert_allclose(model.predict(filled), kind(gamma=0.3).fit(far, y).predict(far), atol=SAME)
    assert error(model, X) < 1.5 * error(kind(gamma=0.3).fit(X, y), X)


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("constant", [0.0, 3.7])
def test_constant_y(curve, kind, store, kernel, constant):
    X = store(curve()[0])
    model = pickle.loads(pickle.dumps(kind(kernel=kernel).fit(X, np.full(200, constant))))
    assert_allclose(model.predict(X), constant, atol=1e-9)
    assert model.n_support_[0] == 0


def test_constant_X_gives_a_robust_centre(curve, kind):
    X, y = np.full((1000, 3), 0.1), curve(1000)[1]
    fitted = kind().fit(X, y).predict(X)
    assert np.ptp(fitted) < 1e-9 and abs(fitted[0] - np.median(y)) < 0.2


@pytest.mark.parametrize("count", [1, 2, 3])
def test_tiny_n_and_one_column(kind, count):
    X, y = np.arange(count)[:, None], 5.0 + np.arange(count)
    assert_allclose(kind(C=100).fit(X, y).predict(X), y, atol=0.11)
    linear = kind(kernel="linear").fit(X, y)
    assert linear.coef_.shape == (1, 1) and linear.predict(X[:1]).shape == (1,)


def test_integer_weights_are_repeated_rows(curve, kind):
    X, y = curve()
    repeats = 1 + np.arange(200) % 4
    rules = {"C": "cherkassky_ma"} | ({"epsilon": "cherkassky_ma"} if kind is SVR else {})
    expected = kind(**rules).fit(X.repeat(repeats, axis=0), y.repeat(repeats)).predict(X)
    assert_allclose(kind(**rules).fit(X, y, repeats).predict(X), expected, atol=SAME)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_zero_weights_and_row_order(curve, kind, kernel):
    X, y = curve()
    order = np.random.default_rng(0).permutation(500)
    padded = np.vstack([X, np.full((300, 3), 1e3)])[order]
    model = kind(kernel=kernel).fit(padded, np.append(y, np.full(300, 1e12))[order], order < 200)
    plain = kind(kernel=kernel).fit(X, y)
    assert_allclose(model.predict(X), plain.predict(X), atol=1e-7)
    assert_array_equal(np.sort(order[model.support_]), plain.support_)
    assert_array_equal(model.support_vectors_, padded[model.support_])


def test_huge_and_fractional_weights(curve, kind):
    X, y = curve()
    for weight in (1e8, 1 / 200):
        model = kind(C=1 / weight).fit(X, y, np.full(200, weight))
        assert_allclose(model.predict(X), kind().fit(X, y).predict(X), atol=1e-7)
    heavy = kind().fit(X, y, np.append(1e6, np.ones(199)))
    assert abs(heavy.predict(X[:1])[0] - y[0]) <= heavy.epsilon_ + 1e-3


@pytest.mark.parametrize("weights", [[0] * 4, [1, 1, 1, -1], [1, 1, 1, np.nan], [1] * 3])
def test_invalid_weights(curve, kind, weights):
    with pytest.raises(ValueError, match="sample_weight"):
        kind().fit(*curve(4), weights)


@pytest.mark.parametrize("dtype", [np.uint8, bool])
def test_unsigned_and_boolean(kind, dtype):
    cells = np.random.default_rng(0).integers(0, 256 if dtype is np.uint8 else 2, (100, 4))
    X, y = cells[:, 1:].astype(dtype), cells[:, 0].astype(np.uint8)
    assert_array_equal(kind().fit(X, y).predict(X), kind().fit(1.0 * X, 1.0 * y).predict(1.0 * X))


@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "poly", "linear"])
def test_untidy_read_only_sparse(curve, kind, kernel):
    X, y = curve()
    X[::7] = 0
    stored = np.where(np.arange(200) % 14, 6, 0)  # some empty rows, some of stored zeros
    parts = np.tile(X[stored > 0, ::-1] / 2, 2).ravel()
    untidy = sparse.csr_matrix((parts, np.resize([2, 1, 0], parts.size), np.append(0, stored.cumsum())))
    untidy.indices, untidy.indptr = untidy.indices.astype(np.int64), untidy.indptr.astype(np.int64)
    for array in (untidy.data, untidy.indices, untidy.indptr):
        array.flags.writeable = False
    model, dense = kind(kernel=kernel).fit(untidy, y), kind(kernel=kernel).fit(X, y)
    for predicted in (model.predict(untidy), model.predict(X), dense.predict(untidy)):
        assert_allclose(predicted, dense.predict(X), atol=1e-6)
    assert untidy.nnz == parts.size


def test_read_only_and_strided(curve, kind):
    X, y = curve(400)
    X, weights = np.asfortranarray(X), np.ones(400)
    for array in (X, y, weights):
        array.flags.writeable = False
    expected = kind().fit(X[::2].copy(), y[::2].copy()).predict(X.copy())
    assert_allclose(kind().fit(X[-2::-2], y[-2::-2], weights[::2]).predict(X), expected, atol=1e-7)


def test_frame_columns_are_checked(curve, kind):
    X, y = curve()
    frame = pd.DataFrame(X, columns=list("abc"))
    with pytest.raises(ValueError, match="feature names"):
        kind().fit(frame, y).predict(frame[list("cab")])


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_missing_values_are_refused_and_the_old_fit_kept(curve, kind, kernel):
    X, y = curve()
    model = kind(kernel=kernel).fit(X, y)
    expected, first = model.predict(X), np.arange(200) == 0
    holed = np.where(first[:, None], np.nan, X)
    for bad in (
        holed,
        sparse.csr_array(holed),
        np.ma.masked_invalid(holed),
        pd.DataFrame(holed, dtype="Float64"),
    ):
        for call in (model.predict, lambda bad: model.fit(bad, y)):
            with pytest.raises(ValueError, match=r"NaN|masked"):
                call(bad)
    for bad in (np.where(first, np.inf, y), np.ma.masked_array(y, first)):
        with pytest.raises(ValueError, match=r"^y "):
            model.fit(X[:, :2], bad)
    assert_array_equal(model.predict(X), expected)


@pytest.mark.parametrize(
    ("settings", "stretch", "offset"),
    [
        ({"C": 1e8, "kernel": "linear"}, 1000, 0),
        ({"C": 1e8, "kernel": "poly", "degree": 9}, 1, 100),
        ({"C": 1e8}, 1, 0),
        ({"C": 1e30, "gamma": 1e-3}, 1, 0),
    ],
)
def test_ill_conditioned_fits_end_with_a_useful_model(curve, kind, settings, stretch, offset):
    X, y = curve()
    X = X * stretch + offset
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ConvergenceWarning)
        model = kind(**settings).fit(X, y)
    assert len(caught) == model.fit_status_
    assert np.abs(y - model.predict(X)).mean() < np.abs(y - np.median(y)).mean()


def test_kernel_overflow_is_an_error(curve, kind):
    X, y = curve()
    with pytest.raises(ValueError, match="overflows"):
        kind(kernel="poly", degree=9, gamma=1.0).fit(X * 1e30, y)


@pytest.mark.parametrize("count", [200, 3000])
def test_max_iter_warns(curve, kind, count):
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        model = kind(max_iter=7).fit(*curve(count))
    assert (model.n_iter_, model.fit_status_) == (7, 1)


def test_progress_then_ctrl_c_then_another_fit(curve, kind, capsys, monkeypatch):
    model = kind(C=100, verbose=True)
    expected = model.fit(*curve(400)).dual_coef_
    assert "converged" in capsys.readouterr().out
    monkeypatch.setattr("steadfit.svr.smo_descent.REPORT_SECONDS", 0.0)
    lines, ctrl_c = [], threading.Timer(0.1, signal.raise_signal, [signal.SIGINT])

    def show(line, **_):
        lines.append(line)
        if len(lines) == 1:
            ctrl_c.start()

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs ignore it
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("builtins.print", show)
        model.fit(*curve(20_000, 10))  # left alone, this takes a minute
    signal.signal(signal.SIGINT, handler)
    assert "20,000 rows in play" in lines[0]
    assert model.n_features_in_ == 3
    assert_array_equal(model.fit(*curve(400)).dual_coef_, expected)


def test_refits_are_identical_and_leave_the_global_generator_alone(curve, kind):
    state = pickle.dumps(np.random.get_state())  # noqa: NPY002
    model = kind()
    first = model.fit(*curve(3000)).dual_coef_
    assert_array_equal(model.fit(*curve(50, 5)).fit(*curve(3000)).dual_coef_, first)
    assert pickle.dumps(np.random.get_state()) == state  # noqa: NPY002
