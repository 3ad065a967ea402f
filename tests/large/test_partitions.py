"""Dask arrays and frames give the fit of the same data in memory."""

import sys

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from steadfit import LinearSVR, RobustKernelRegressor, RobustRegressor
from steadfit.data.cluster import require_dask
from steadfit.data.dense import DenseDesign
from steadfit.data.rows import Rows
from steadfit.losses import EpsilonInsensitive, Huber, Power, Quantile, Squared
from steadfit.tuning.all_rows import Gathered

COUNT, NOISE = 30_000, 0.5


@pytest.fixture(autouse=True)
def in_this_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


def table(count=COUNT, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(count, 4))
    y = 15 + X @ [2, -1, 0.5, 0] + NOISE * rng.standard_t(6, count)
    y[rng.random(count) < 0.03] += 10
    return X * [1, 100, 1, 1] + [0, 0, 2010, 0], y


def chunked(*arrays, chunks=7000):
    return [da.from_array(array, (chunks, *array.shape[1:])) for array in arrays]


def objective(model, X, y):
    penalty = model.model_.penalty.value(model.coef_ * X.std(axis=0))
    return model.loss_.value(y - model.predict(X)).mean() + model.alpha_ * penalty


@pytest.mark.parametrize(
    "settings",
    [
        {"loss": Squared(), "alpha": 0},
        {"loss": Huber(0.7), "alpha": 0.01},
        {"loss": EpsilonInsensitive(0.3), "alpha": 1e-4},
        {"loss": Quantile(0.9), "alpha": 0.01, "penalty": "l1"},
        {"loss": Power(3), "alpha": 0.01, "link": "log"},
    ],
    ids=str,
)
def test_fixed_settings_reach_the_same_objective_in_few_passes(settings):
    X, y = table()
    whole, parted = RobustRegressor(**settings).fit(X, y), RobustRegressor(**settings).fit(*chunked(X, y))
    assert objective(parted, X, y) == pytest.approx(objective(whole, X, y), rel=1e-8)
    assert 3 <= parted.model_.training.rows.passes <= 10


@pytest.mark.parametrize("trouble", ["none", "sorted", "bad partition", "empty partitions", "few rows"])
def test_self_tuned_predictions_agree(trouble):
    X, y = table(500 if trouble == "few rows" else COUNT)
    chunks = (0, 9000, 0, 21_000, 0) if trouble == "empty partitions" else len(y) // 6
    if trouble == "sorted":
        X, y = X[y.argsort()], np.sort(y)
    if trouble == "bad partition":
        y[:chunks] = -9999
    whole, parted = RobustRegressor().fit(X, y), RobustRegressor().fit(*chunked(X, y, chunks=chunks))
    assert np.abs(parted.predict(X) - whole.predict(X)).max() < 0.02 * NOISE
    assert parted.model_.training.rows.passes <= 10


@pytest.mark.parametrize(("freedom", "most"), [(1000, 4), (3, 7)])
def test_the_whole_answer_takes_few_passes(freedom, most):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100_000, 4))
    y = X.sum(axis=1) + rng.standard_t(freedom, len(X)) + 30 * (rng.random(len(X)) < 0.02)
    whole, parted = RobustRegressor().fit(X, y), RobustRegressor().fit(*chunked(X, y, chunks=25_000))
    parted.summary()
    assert parted.model_.training.rows.passes <= most
    assert parted.standard_errors_ == pytest.approx(whole.standard_errors_, rel=0.01)


def test_a_frame_gives_the_sample_that_an_array_draws_while_it_is_counted():
    X, y = chunked(*table())
    array, frame = (
        RobustRegressor().fit(X, y),
        RobustRegressor().fit(dd.from_dask_array(X), dd.from_dask_array(y)),
    )
    assert array.n_passes_ == frame.n_passes_ - 1
    assert array.coef_ == pytest.approx(frame.coef_, rel=1e-9)


def test_weights_of_zero_and_other_ways_to_cut_the_rows():
    X, y = table()
    weights = np.random.default_rng(1).integers(0, 3, COUNT) / 10
    weights[:7000] = 0
    y[weights == 0] = 1e12
    lazy_X, lazy_weights = da.from_array(X, (7000, 3)), dd.from_array(weights, chunksize=4000)
    for make in (RobustRegressor, lambda: LinearSVR(C="cherkassky_ma", epsilon="smola")):
        expected = make().fit(X, y, weights).predict(X)
        np.testing.assert_allclose(make().fit(lazy_X, y, lazy_weights).predict(X), expected, atol=1e-5)


def test_sparse_partitions():
    X, y = table()
    X[:, [0, 1, 3]] *= X[:, [0, 1, 3]] > 1
    lazy_X, lazy_y = chunked(X, y)
    model = LinearSVR().fit(lazy_X.map_blocks(sparse.csr_matrix), lazy_y)
    np.testing.assert_allclose(model.predict(X), LinearSVR().fit(X, y).predict(X), atol=1e-5)


def test_linear_svr_predicts_frames_lazily(tmp_path):
    X, y = table()
    frame = pd.DataFrame(X, columns=list("abcd")).assign(y=y)
    dd.from_pandas(frame, npartitions=5).to_parquet(tmp_path)
    lazy, read = dd.read_parquet(tmp_path), []
    model = LinearSVR(epsilon=0.2).fit(lazy[list("abcd")], lazy["y"])
    watched = lazy[list("abcd")].map_partitions(lambda part: read.append(1) or part, meta=frame.iloc[:0, :4])
    predictions = model.predict(watched)
    assert not read
    np.testing.assert_allclose(predictions.compute(), LinearSVR(epsilon=0.2).fit(X, y).predict(X), atol=1e-6)
    assert model.n_passes_ <= 10
    with pytest.raises(ValueError, match="feature names should match"):
        model.predict(lazy[list("bacd")])


@pytest.mark.parametrize("row", [14_001, 14_002, 29_999])
def test_a_missing_cell_is_reported_with_its_row(row):
    X, y = table()
    X[row : row + 100 * (row % 2 == 0) + 1, 1] = np.nan
    with pytest.raises(ValueError, match=rf"X contains NaN \(first in row {row},"):
        RobustRegressor(missing="refuse").fit(*chunked(X, y))


def test_other_bad_input():
    X, y = table(100)
    lazy_X, lazy_y = chunked(X, y, chunks=30)
    for arguments, message in [
        ((lazy_X, lazy_y[:90]), "X has 100 rows but y has 90"),
        ((lazy_X, lazy_y + np.r_[np.zeros(99), np.inf]), "Partition 3 .* y contains infinity"),
        ((lazy_X, lazy_y, 0 * lazy_y), "all zero"),
        ((lazy_X, lazy_y, -lazy_y), "negative"),
        ((lazy_X[:0], lazy_y[:0]), "no rows"),
        ((lazy_y, lazy_y), "2 dimension"),
    ]:
        with pytest.raises(ValueError, match=message):
            LinearSVR().fit(*arguments)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "dask", None)
    with pytest.raises(ImportError, match=r"pip install '\.\[dask\]'"):
        require_dask()


def test_frames_with_categories_dates_and_identifiers():
    X, y = table()
    city = np.random.default_rng(1).choice(["Oslo", "Bergen"], COUNT)
    city[[101, 102, 20_003]] = "Alta"
    when = pd.Timestamp("2020-01-01") + pd.to_timedelta(X[:, 3], "D")
    frame = pd.DataFrame({"id": np.arange(COUNT), "a": X[:, 0], "b": X[:, 1], "when": when, "city": city})
    y = y + 2 * (city == "Alta") + (city == "Oslo")
    lazy = dd.from_pandas(frame.assign(y=y), npartitions=4)
    whole, parted = RobustRegressor().fit(frame, y), RobustRegressor().fit(lazy[list(frame)], lazy["y"])
    assert parted.model_.encoding.names == whole.model_.encoding.names
    assert parted.n_passes_ <= 10
    predictions, bands = parted.predict(lazy[list(frame)]), parted.predict_interval(lazy[list(frame)])
    assert np.abs(predictions.compute() - whole.predict(frame)).max() < 0.02 * NOISE
    np.testing.assert_allclose(bands.compute(), whole.predict_interval(frame), atol=0.2 * NOISE)
    assert np.mean(parted.inlier_mask_.compute() != whole.inlier_mask_) < 1e-3
    np.testing.assert_allclose(parted.conf_int(), whole.conf_int(), atol=0.02 * NOISE)
    assert parted.score(lazy[list(frame)], lazy["y"]) == pytest.approx(whole.score(frame, y), abs=1e-4)


def test_doubted_rows_are_gathered_in_bounded_memory_and_stand_for_all():
    rng = np.random.default_rng(0)
    y, leverages = rng.normal(size=(40, 10_000)), np.where(np.arange(10_000) < 2, 10.0, 1e-3)
    blocks = [
        Gathered(
            [Rows(DenseDesign(own[None]), own, np.ones(10_000))],
            [rng.random(10_000) / leverages],
            [leverages],
        )
        for own in y
    ]
    summed = sum(blocks[1:], blocks[0])
    assert sum(map(len, summed.keys)) <= 4000
    (rows,), represents = summed.least().parts, summed.least().represents
    assert np.isin(y[:, :2], rows.y).all()
    assert represents.sum() == pytest.approx(y.size, rel=0.1)


def test_the_kernel_model_agrees_and_predicts_lazily():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(12_000, 2))
    y = np.sin(2 * X[:, 0]) + X[:, 1] + NOISE * rng.normal(size=12_000)
    y[:2000] = -999
    lazy_X, lazy_y = chunked(X, y, chunks=(2000, 0, 5000, 5000))
    whole, parted = RobustKernelRegressor().fit(X, y), RobustKernelRegressor().fit(lazy_X, lazy_y)
    assert np.abs(parted.predict(lazy_X).compute() - whole.predict(X)).max() < 0.02 * NOISE
    assert 3 <= parted.n_passes_ <= 10
