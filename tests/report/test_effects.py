"""Importance, effects in words and plots, and inversion, against known truths."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import sparse

import steadfit
from steadfit import RobustKernelRegressor, RobustRegressor
from steadfit.report import plots


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.uniform(-1, 1, (400, 4)), columns=["hill", "a", "b", "idle"])
    X.insert(0, "customer_id", np.arange(400))
    X["kind"] = rng.choice(["u", "v"], 400)
    y = -6 * X["hill"] ** 2 + X["a"] + 2 * X["a"] * X["b"] + (X["kind"] == "v") + 0.1 * rng.normal(size=400)
    return X, y


@pytest.mark.parametrize(
    "model", [RobustKernelRegressor(), RobustRegressor(terms="curve(hill) + a*b + idle + kind")], ids=str
)
def test_shares_words_and_the_pair_match_the_truth_and_survive_saving(model, table, tmp_path):
    model.fit(*table).save(tmp_path / "model.json")
    totals = np.array([0, 3.2, 1 / 3 + 4 / 9, 4 / 9, 0, 0.25])
    for each in (model, steadfit.load(tmp_path / "model.json")):
        np.testing.assert_allclose(each.importance_, totals / totals.sum(), atol=0.06)
        lines = each.summary().partition("Effects")[2].splitlines()
        assert "hill" in lines[2] and "rises" in lines[2] and "then falls" in lines[2]
        assert "The strongest pair is a and b" in each.summary()
        axes = plots.plot_effects(each, ax=Figure().subplots(2, 3))
        assert [ax.get_xlabel() for ax in axes] == ["hill", "a", "b", "kind"]
        x, heights = axes[0].lines[0].get_data()
        assert np.ptp(heights + 6 * x**2) < 0.4
        assert axes[0].collections


@pytest.mark.parametrize("stored", [np.asarray, sparse.csr_array])
def test_shares_of_slopes_are_their_variances(stored):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 3)) * [1, 100, 1]
    model = RobustRegressor().fit(stored(X), X @ [1, 0.02, 0] + 0.1 * rng.normal(size=500))
    variances = X.var(axis=0) * model.coef_**2
    np.testing.assert_allclose(model.importance_, variances / variances.sum(), atol=1e-3)


def test_a_line_is_inverted_with_the_other_columns_in_place():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"dose": rng.uniform(0, 10, 200), "run": rng.choice(["p", "q"], 200)})
    model = RobustRegressor().fit(X, 3 * X["dose"] + 5 * (X["run"] == "q") + rng.normal(size=200))
    new = pd.DataFrame({"dose": [2.0, 7.5], "run": ["q", "p"]})
    found = model.invert(y := model.predict(new), "dose", new[["run"]])
    np.testing.assert_allclose(found[:, 0], new["dose"])
    np.testing.assert_allclose(model.predict_interval(new.assign(dose=found[:, 1]), 0.95)[:, 1], y, rtol=1e-4)
    np.testing.assert_allclose(model.predict_interval(new.assign(dose=found[:, 2]), 0.95)[:, 0], y, rtol=1e-4)
    with pytest.warns(UserWarning, match=r"dose lies above the highest standard for y\[0\]"):
        assert np.isnan(model.invert([100, np.nan], 0, new[:1])).all()
    with pytest.raises(ValueError, match="X must give the other predictors, such as 'run'"):
        model.invert(y, "dose")
    with pytest.raises(ValueError, match="'run' is a category"):
        model.invert(y, "run", new)


def test_two_solutions_are_not_guessed_between():
    x = np.linspace(-1, 2, 80)
    model = RobustKernelRegressor().fit(x[:, None], x**2 + 0.02 * np.random.default_rng(0).normal(size=80))
    found = model.invert([0.5, 2.25, -1], 0)
    assert np.isnan(found[[0, 2]]).all()
    assert found[1, 0] == pytest.approx(1.5, abs=0.02)


@pytest.mark.parametrize("model", [RobustKernelRegressor(), RobustRegressor(terms="curve(log(x1))")], ids=str)
def test_read_back_intervals_cover(model):
    covered = []
    for seed in range(25):
        rng = np.random.default_rng(seed)
        standards, unknowns = np.geomspace(0.05, 12, 10).repeat(4), np.exp(rng.uniform(-2, 2, 40))
        signals = [2.4 / (1 + 4 / x) + 0.02 * rng.normal(size=40) for x in (standards, unknowns)]
        _, low, high = model.fit(standards[:, None], signals[0]).invert(signals[1], "x1").T
        covered += list((low <= unknowns) & (unknowns <= high))
    assert 0.93 <= np.mean(covered) < 0.995
