"""Results as the caller's kind of frame."""

import copy
from typing import get_args

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm

from steadfit import RobustRegressor
from steadfit.estimators.checks import LossName
from steadfit.losses import NAMED, Quantile


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=60), "status": rng.choice(["p", "q"], 60)})
    X.index = [f"r{at // 2}" for at in range(60)]
    y = (0.1 + 2 * X["x"] + 0.2 * rng.normal(size=60)).rename("price")
    y.iloc[7] += 30
    return X, y


def test_the_row_table_has_the_callers_labels_cells_and_a_verdict(data):
    X, y = data
    model = RobustRegressor().fit(X, y, sample_weight=np.arange(60) != 3)
    table = model.row_table()
    assert list(table) == ["x", "status (input)", "observed", "expected", "status", "reason", "used"]
    assert np.flatnonzero(~table["used"]).tolist() == [3, 7]
    assert table.index.equals(X.index) and table["observed"].tolist() == y.tolist()
    np.testing.assert_allclose(table["expected"], model.predict(X))
    assert {at: s for at, s in enumerate(table["status"]) if s != "ok"} == {3: "skipped", 7: "suspect"}
    assert table["reason"].iloc[7].startswith("price is 30")
    assert copy.deepcopy(model).row_table().index.equals(X.index)


def test_the_coefficient_table_holds_the_models_figures(data):
    model = RobustRegressor().fit(*data)
    table = model.coef_table(0.9)
    assert table["term"].tolist() == ["intercept", "x", "status=p", "status=q"]
    expected = np.c_[
        model.standard_errors_, model.conf_int(0.9), model.p_values_, [model.intercept_, *model.coef_]
    ]
    np.testing.assert_array_equal(table[["std_error", "low", "high", "p_value", "coef"]], expected)
    assert (
        RobustRegressor(Quantile([0.2, 0.8])).fit(*data).coef_table()["level"].tolist()
        == [0.2] * 4 + [0.8] * 4
    )


@pytest.mark.parametrize(
    "settings", [{"alpha": 2.0}, {"penalty": "l1", "alpha": 0.6}, {"alpha": 0, "monotonic_cst": {0: -1}}]
)
def test_each_row_of_coefficients_is_that_of_least_squares_whatever_holds_the_fit_back(settings):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 2))
    y = X @ [2, 0.3] + rng.normal(size=2000)
    model = RobustRegressor("squared", **settings).fit(X, y)
    table, plain = model.coef_table(), sm.OLS(y, sm.add_constant(X)).fit()
    np.testing.assert_allclose(table["estimate"], plain.params, atol=1e-6)
    np.testing.assert_allclose(table["estimate"], (table["low"] + table["high"]) / 2)
    assert table["coef"].tolist() == [model.intercept_, *model.coef_] and model.coef_[0] < 1.5

    lines = model.summary().partition("Coefficients\n")[2].splitlines()
    _, own, estimate, _, low, high, _ = lines[2].split()
    assert lines[0].strip().startswith("in the model") and float(low) < float(estimate) < float(high)
    assert [float(estimate), float(own)] == pytest.approx([plain.params[1], model.coef_[0]], abs=1e-3)


def test_a_term_without_an_interval_has_the_models_estimate(data):
    X, y = data
    table = RobustRegressor().fit(X.assign(twice=2 * X["x"]), y).coef_table().set_index("term")
    assert table["std_error"].isna().tolist() == [False, True, False, False, True]
    assert table.loc["twice", "estimate"] == table.loc["twice", "coef"] > 0


def test_polars_gives_polars_and_arrays_give_pandas(data):
    X, y = data
    for given, kind in ((pl.from_pandas(X), pl.DataFrame), (X[["x"]].to_numpy(), pd.DataFrame)):
        model = RobustRegressor().fit(given, y.to_numpy())
        assert isinstance(model.coef_table(), kind) and isinstance(model.row_table(), kind)
        assert model.row_table()["status"][7] == "suspect"


def test_a_level_that_looks_like_an_alpha_is_warned_of(data):
    with pytest.warns(UserWarning, match="you probably want 0.95"):
        RobustRegressor().fit(*data).conf_int(0.05)


def test_a_notebook_shows_the_summary_as_text(data):
    assert "Linear fit of &lt;b&gt;\n" in RobustRegressor().fit(*data).summary("<b>")._repr_html_()


def test_editors_are_told_the_name_of_every_loss():
    assert set(get_args(LossName)) == {"auto", *(kind().name for kind in NAMED)}
