import json
import pickle
import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

from steadfit import RobustRegressor, load
from steadfit.data.frames import columns_of
from steadfit.losses import Quantile
from steadfit.terms import columns


def table(rows, sizes, seed=0, spread=2.0):
    """Noise of variance 1, and x1 correlated with the levels' effects. Also returns the true mean."""
    rng = np.random.default_rng(seed)
    codes = [rng.integers(size, size=rows) for size in sizes]
    effects = sum(rng.normal(0, spread, size)[own] for size, own in zip(sizes, codes, strict=True))
    X = pd.DataFrame({"x1": rng.normal(size=rows) + effects / 4, "x2": rng.normal(size=rows)})
    for name, own in zip("gh", codes, strict=False):
        X[name] = pd.Categorical(own)
    mean = (10 + 2 * X["x1"] - X["x2"] + effects).to_numpy()
    return X, mean + rng.normal(size=rows), mean


def rms(values):
    return float(np.sqrt(np.mean(np.square(values))))


@pytest.fixture
def coded(monkeypatch):
    """Small tables are held as codes too."""
    monkeypatch.setattr(columns, "FEW_CELLS", 0)


@pytest.mark.parametrize("sizes", [(150,), (150, 60)])
def test_least_squares_is_that_of_dummies(coded, sizes):
    X, y, _ = table(900, sizes)
    model = RobustRegressor(loss="squared", alpha=0, cov_type="classical").fit(X, y)
    peer = sm.OLS(y, sm.add_constant(pd.get_dummies(X, drop_first=True, dtype=float))).fit()
    assert len(model.model_.encoding.coded) == len(sizes)
    assert_allclose(model.predict(X), peer.fittedvalues, atol=1e-7)
    assert_allclose(model.standard_errors_[1:3], peer.bse[["x1", "x2"]], rtol=1e-6)
    dummies = pd.get_dummies(X, prefix_sep="=", dtype=float)[model.column_names_]
    assert_allclose(model.intercept_ + dummies @ model.coef_, peer.fittedvalues, atol=1e-7)


@pytest.mark.parametrize(
    "settings",
    [
        {"alpha": 0.05},
        {"alpha": 0.002, "standardize": False, "fit_intercept": False},
        {"alpha": 0, "terms": "g + x1*x2 + h"},
        {"alpha": 0.01, "loss": "poisson"},
    ],
)
def test_a_stated_problem_has_the_same_answer_as_with_columns(monkeypatch, settings):
    X, y, mean = table(900, (80, 60))
    rng, settings = np.random.default_rng(1), {"loss": "squared", "reject": False} | settings
    y = rng.poisson(np.exp(mean / 8)) if settings["loss"] == "poisson" else y
    weights = rng.integers(0, 4, len(y))
    dense = RobustRegressor(**settings).fit(X, y, weights)
    monkeypatch.setattr(columns, "FEW_CELLS", 0)
    model = RobustRegressor(**settings).fit(X, y, weights)
    assert model.model_.encoding.coded and not dense.model_.encoding.coded
    assert model.column_names_ == dense.column_names_
    assert_allclose(model.predict(X), dense.predict(X), atol=1e-4)
    assert_allclose(model.coef_, dense.coef_, atol=1e-4)


def test_each_category_has_its_own_penalty():
    X, y, mean = table(6000, (1500,))
    X["h"] = pd.Categorical(np.random.default_rng(1).integers(1200, size=len(y)))
    model = RobustRegressor().fit(X, y)
    # Free effects would have an error of √(2700/6000) = 0.67, and those of g alone 0.49.
    assert rms(model.predict(X) - mean) < 0.52
    assert model.coef_[[name.startswith("h=") for name in model.column_names_]].std() < 0.1


@pytest.mark.parametrize("spread", [0.3, 30.0])
def test_gross_errors_are_found_and_a_far_level_is_kept(spread):
    X, y, mean = table(8000, (1600,), spread=spread)
    rng, members = np.random.default_rng(2), X.groupby("g")["x1"].transform("size").to_numpy()
    far = (X["g"] == X["g"][members == 4].iloc[0]).to_numpy()
    wrong = ((rng.random(len(y)) < 0.05) | (members == 1)) & ~far
    y = y + 5000 * far + wrong * rng.choice([-1, 1], len(y)) * rng.uniform(300, 30_000, len(y))
    model = RobustRegressor().fit(X, y)
    assert not model.inlier_mask_[wrong].any()
    assert model.inlier_mask_[far].all() and model.inlier_mask_[~wrong].mean() > 0.995
    assert rms((model.predict(X) - mean - 5000 * far)[far]) < 2
    assert rms((model.predict(X) - mean)[~far & ~wrong & (members > 2)]) < 0.5


def test_intervals_of_slopes_cover_with_few_rows_to_a_level(coded):
    scores = []
    for seed in range(40):
        X, y, _ = table(900, (300,), seed)
        model = RobustRegressor().fit(X, y)
        scores.append((model.conf_int()[1:3].mean(axis=1) - [2, -1]) / model.standard_errors_[1:3])
    assert 0.8 < rms(scores) < 1.2


def test_a_column_that_is_constant_within_levels_has_no_standard_error(coded):
    X, y, _ = table(900, (100,))
    model = RobustRegressor().fit(X.assign(size=np.sin(X["g"].astype(float))), y)
    errors = model.coef_table().set_index("term")["std_error"]
    assert np.isnan(errors["size"]) and 0.02 < errors["x2"] < 0.05


def test_quality_and_bands_are_those_of_new_rows():
    X, y, _ = table(12_000, (2000,))
    model = RobustRegressor().fit(X[:6000], y[:6000])
    new, seen = X[6000:], X["g"][6000:].isin(X["g"][:6000]).to_numpy()
    assert model.quality_.rmse == pytest.approx(rms(model.predict(new) - y[6000:]), rel=0.06)
    low, high = model.predict_interval(new, 0.9).T
    inside = (low <= y[6000:]) & (y[6000:] <= high)
    assert 0.87 < inside[seen].mean() < 0.94 and 0.84 < inside[~seen].mean() < 0.96


def test_counts_with_an_exposure():
    X, _, mean = table(12_000, (1200,))
    rng = np.random.default_rng(3)
    exposure, rate = rng.uniform(1, 4, len(X)), np.exp(mean / 8)
    model = RobustRegressor(loss="poisson").fit(X, rng.poisson(rate * exposure), exposure=exposure)
    assert rms(np.log(model.predict(X, 1) / rate)) < 0.11
    assert (
        np.abs(model.conf_int()[1:3].mean(axis=1) - [0.25, -0.125]) < 3 * model.standard_errors_[1:3]
    ).all()
    assert "1,200 levels" in model.summary()


@pytest.mark.parametrize(
    "settings", [{}, {"terms": "curve(x1) + x2 + g"}, {"loss": "huber", "penalty": "l1"}]
)
def test_results_survive_saving_with_gaps_and_unseen_levels(tmp_path, settings):
    X, y, _ = table(5000, (1100,))
    X.loc[::20, "x2"], X.loc[::50, "g"], y[7] = np.nan, np.nan, 1e4
    model = RobustRegressor(**settings).fit(X, y)
    assert_allclose(model.residuals_, y - model.predict(X), atol=1e-8)
    assert (model.suspects_.listed[0].row, model.suspects_.listed[0].observed) == (7, pytest.approx(1e4))
    assert len(model.summary().splitlines()) < 70 and "highest and lowest levels" in model.summary()
    assert 0.2 < model.importance_[2] < 0.7
    model.save(tmp_path / "model.json")
    new = X[:60].astype({"g": object})
    new.loc[1, "g"] = "never seen"
    for copy in (load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))):
        assert_allclose(copy.predict(new), model.predict(new))
        assert_allclose(copy.predict_interval(new), model.predict_interval(new))
        pd.testing.assert_frame_equal(copy.coef_table(), model.coef_table())


def test_command_line(tmp_path):
    X, y, _ = table(5000, (1100,))
    X.assign(g="shop " + X["g"].astype(str), y=y).to_csv(tmp_path / "t.csv", index=False)

    def run(line):
        command = [sys.executable, "-m", "steadfit", *line.split()]
        return subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, text=True).stdout

    found = json.loads(run("fit t.csv --target y --json --save m.json --report r.html"))
    assert len(found["coefficients"]) == 2 + X["g"].nunique()
    predicted = [float(line.split(",")[1]) for line in run("predict m.json t.csv").splitlines()[1:]]
    assert_allclose(predicted, RobustRegressor().fit(X, y).predict(X), atol=0.02)


def test_memory_follows_the_rows():
    X, y, _ = table(60_000, (20_000, 300))
    tracemalloc.start()
    RobustRegressor().fit(X, y).summary()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1500 * len(y)


@pytest.mark.parametrize("zeros", [0.0, 0.8])
def test_a_long_tail_and_a_point_mass_are_real(coded, zeros):
    X, _, mean = table(6000, (200,))
    rng, sizes = np.random.default_rng(4), np.exp((mean - 10) / 6)
    y = sizes * rng.lognormal(0, 0.7, len(X)) * (rng.random(len(X)) > zeros)
    model = RobustRegressor().fit(X, y)
    assert model.inlier_mask_.mean() > 0.998
    assert model.predict(X).mean() == pytest.approx(y.mean(), rel=0.03)


@pytest.mark.parametrize("noise", ["heavy", "growing"])
def test_effects_follow_the_loss_and_the_scale(coded, noise):
    X, _, mean = table(6000, (200,))
    rng = np.random.default_rng(0)
    errors = rng.standard_t(2, len(X)) if noise == "heavy" else rng.normal(0, np.exp(0.7 * X["x2"]))
    # Least squares on the sound rows has an error of over 0.3.
    assert rms(RobustRegressor().fit(X, mean + errors).predict(X) - mean) < 0.3


def test_skewed_noise_leaves_the_fit_at_the_mean():
    X, _, mean = table(6000, (800,))
    y = mean + np.random.default_rng(0).lognormal(size=len(X))
    model = RobustRegressor().fit(X, y)
    assert abs(np.mean((model.predict(X) - y)[model.inlier_mask_])) < 0.02


def test_several_quantiles():
    X, y, _ = table(12_000, (1100,))
    model = RobustRegressor(loss=Quantile([0.1, 0.9])).fit(X[:9000], y[:9000])
    assert_allclose((y[9000:, None] < model.predict(X[9000:])).mean(axis=0), [0.1, 0.9], atol=0.03)
    assert len(model.coef_table()) == 2 * (1 + len(model.column_names_))
    assert_allclose(model.residuals_, y[:9000, None] - model.predict(X[:9000]), atol=1e-8)


def test_long_whole_labels_stay_apart_beside_a_missing_one():
    labels = [2**60 + 1, None, 2**60 + 2, 2**60 + 1]
    cells = columns_of(pd.DataFrame({"g": pd.Categorical(np.array(labels, object))}))["g"]
    assert cells.tolist() == [label and str(label) for label in labels]


def test_hundreds_of_levels_are_coded_and_predict_as_well_as_their_columns(monkeypatch):
    X, y, mean = table(3500, [320])
    coded = RobustRegressor().fit(X, y)
    assert coded.model_.encoding.coded
    assert not RobustRegressor().fit(*table(6000, [200])[:2]).model_.encoding.coded
    monkeypatch.setattr(columns, "MANY_LEVELS", 1000)
    dense = RobustRegressor().fit(X, y)
    assert np.std(coded.predict(X) - mean) < 1.02 * np.std(dense.predict(X) - mean)


def test_a_product_with_one_row_in_each_cell_does_not_take_its_noise_for_errors():
    rng = np.random.default_rng(0)
    shop, day = np.divmod(np.arange(1920), 6)
    X = pd.DataFrame({"shop": pd.Categorical(shop), "day": pd.Categorical(day)})
    mean = rng.normal(size=320)[shop] + day
    model = RobustRegressor(terms="shop*day").fit(X, mean + rng.normal(size=1920))
    assert model.inlier_mask_.mean() > 0.995
    assert rms(model.predict(X) - mean) < 0.8
    assert model.quality_.rmse == pytest.approx(1.1, abs=0.2)
