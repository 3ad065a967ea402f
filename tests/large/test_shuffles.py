"""Rows that come out of a Dask shuffle have no fixed order."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from steadfit import LinearSVR, RobustRegressor


@pytest.fixture(autouse=True)
def in_this_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


def merged(**how):
    rng = np.random.default_rng(0)
    left = pd.DataFrame({"key": np.arange(600), "a": rng.normal(size=600), "b": rng.normal(size=600)})
    right = pd.DataFrame({"key": left.key, "y": 2 * left.a + 3 * left.b}).sample(frac=1, random_state=0)
    return dd.from_pandas(left, 3).merge(dd.from_pandas(right, 3, sort=False), on="key", **how)


def as_arrays(table):
    return table[["a", "b"]].to_dask_array(lengths=True), table["y"].to_dask_array(lengths=True)


def fit(X, y):
    return RobustRegressor(loss="squared", alpha=0).fit(X, y)


@pytest.mark.parametrize(
    "split",
    [as_arrays, lambda t: (t[["a", "b"]], t["y"].compute()), lambda t: (t[["a", "b"]], t["y"].values)],
    ids=["arrays", "y in memory", "frame and array"],
)
def test_columns_that_are_shuffled_apart_are_refused_and_the_advice_works(split):
    with pytest.raises(ValueError, match=r"may not line up.*persist\(\)"):
        fit(*split(merged()))
    np.testing.assert_allclose(fit(*split(merged().persist())).coef_, [2, 3])


def test_one_shuffle_or_an_ordered_one_is_fitted():
    table = merged()
    np.testing.assert_allclose(fit(table[["a", "b"]], table["y"]).coef_, [2, 3])
    np.testing.assert_allclose(fit(*as_arrays(merged(shuffle_method="tasks"))).coef_, [2, 3])


def test_predictions_line_up_or_are_refused(tmp_path):
    table = merged()
    model = fit(table[["a", "b"]], table["y"])
    with pytest.raises(ValueError, match=r"would not line up.*Parquet"):
        model.predict(table[["a", "b"]])
    table.to_parquet(tmp_path)
    for fixed in (table.persist(), dd.read_parquet(tmp_path)):
        np.testing.assert_allclose(model.predict(fixed[["a", "b"]]).compute(), fixed["y"].compute())


@pytest.mark.parametrize("model", [RobustRegressor(loss="squared", alpha=0), LinearSVR(C=100)], ids=str)
def test_one_shuffle_is_scored(model):
    table = merged()
    X, y = table[["a", "b"]], table["y"]
    assert model.fit(X, y).score(X, y) == pytest.approx(1)
