"""Numbers that are named like identifiers: kept if y drifts along them, unless that is a leak."""

import numpy as np
import pandas as pd
import pytest

from steadfit import RobustRegressor
from steadfit.data.frames import columns_of
from steadfit.terms.encoding import Encoding


def runs(name, rows=200, drift=3.0, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({name: np.arange(rows) + 1, "x": rng.normal(size=rows)})
    X["line"] = rng.choice(["a", "b", "c"], rows)
    y = 2 * X["x"] + 3 * (X["line"] == "a") + drift * X[name] / rows + 0.5 * rng.normal(size=rows)
    return X, y.to_numpy().copy()


def left_out(X, y):
    return Encoding.learn(columns_of(X), y).left_out


@pytest.mark.parametrize("name", ["record_id", "Order"])
def test_a_drift_is_fitted_despite_gross_errors_gaps_and_shuffling(name):
    X, y = runs(name)
    y[::15], X.loc[::11, "x"] = 1e4, np.nan
    order = np.random.default_rng(1).permutation(len(y))
    model = RobustRegressor().fit(X.iloc[order], y[order])
    assert model.coef_[0] == pytest.approx(3 / 200, rel=0.15)


@pytest.mark.parametrize("rows", [30, 200, 5000])
def test_only_an_identifier_that_predicts_is_kept(rows):
    for drift, expected in ((0.0, ["id"]), (4.0, [])):
        assert all(list(left_out(*runs("id", rows, drift, seed))) == expected for seed in range(15))


def test_a_drift_that_another_column_carries_needs_no_identifier():
    X, y = runs("Order")
    assert list(left_out(X.assign(day=X["Order"] // 3), y)) == ["Order"]
    assert list(left_out(X.assign(run_id=X["Order"] + 500), y)) == ["run_id"]


@pytest.mark.parametrize("sign", [1, -1])
def test_numbers_given_after_sorting_by_the_target_are_a_leak(sign):
    X, y = runs("id", drift=0.0)
    y = y + 3 * np.random.default_rng(1).normal(size=len(y))
    X["id"] = (sign * y).argsort().argsort()
    assert "sorted by the target" in left_out(X, y)["id"]


@pytest.mark.parametrize("name", ["Unnamed: 0", "rownames", "index", ""])
def test_a_files_row_labels_are_left_out_whatever_they_predict(name):
    assert list(left_out(*runs(name))) == [name]


@pytest.mark.parametrize("drift", [0.0, 3.0])
def test_a_sample_of_a_long_table_gets_the_same_verdict(drift):
    X, y = runs("Order", 50_000, drift)
    assert list(left_out(X[::20], y[::20])) == list(left_out(X, y)) == ["Order"] * (not drift)


@pytest.mark.parametrize("cases", [50, 100])
def test_an_identifier_that_tells_cases_from_controls_is_left_out(cases):
    for seed in range(10):
        X, y = runs("id", drift=0.0, seed=seed)
        assert list(left_out(X, y + 2 * (X["id"].to_numpy() <= cases))) == ["id"]
