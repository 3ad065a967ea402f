import pickle

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array, random_array
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline

from steadfit import RobustKernelRegressor, RobustRegressor, load
from steadfit.terms.codes import codes_among
from steadfit.terms.joint import Joint

SLOPES = np.array([2.0, -1.0, 0.5, 0.0])


def correlated(rows, seed=0, share=0.2, noise=0.5):
    rng = np.random.default_rng(seed)
    X = 0.85 * rng.normal(size=(rows, 1)) + 0.5 * rng.normal(size=(rows, 4))
    return np.where(rng.random(X.shape) < share, np.nan, X), X @ SLOPES + noise * rng.normal(size=rows)


def test_slopes_are_unbiased_and_their_intervals_cover():
    models = [RobustRegressor().fit(*correlated(400, seed)) for seed in range(200)]
    assert_allclose(np.mean([model.coef_ for model in models], axis=0), SLOPES, atol=0.04)
    low, high = np.array([model.conf_int()[1:] for model in models]).T
    assert 0.92 <= np.mean((low.T < SLOPES) & (high.T > SLOPES)) <= 0.99
    assert sum(bool(model.missing_effects_) for model in models) <= 20


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_predictions_are_as_good_as_iterative_imputation():
    (X, y), (new, truth) = correlated(600), correlated(3000, 1)
    peer = make_pipeline(IterativeImputer(), RidgeCV()).fit(X, y)
    assert RobustRegressor().fit(X, y).score(new, truth) > peer.score(new, truth) - 0.005


@pytest.mark.parametrize("holes", [2, 14])
def test_a_fill_is_the_conditional_mean(holes):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(900, 16)) @ rng.normal(size=(16, 16)) + 3 * rng.normal(size=(900, 16))
    row, covariance = X[:1] / 4, np.cov(X.T)
    slopes = np.linalg.solve(covariance[holes:, holes:], covariance[holes:, :holes])
    expected = X.mean(axis=0)[:holes] + (row - X.mean(axis=0))[0, holes:] @ slopes
    row[0, :holes] = np.nan
    assert_allclose(Joint.learn(np.arange(16), X, np.ones(900)).expected(row)[0, :holes], expected, atol=0.01)


def test_mistyped_cells_spoil_neither_the_filling_nor_their_rows_fills():
    (X, y), (new, _) = correlated(1000), correlated(300, 1)
    clean, rng = RobustRegressor().fit(X, y), np.random.default_rng(2)
    X[np.arange(30), rng.integers(0, 4, 30)] *= rng.choice([-10, 100, 1e9], 30)
    assert np.std(RobustRegressor().fit(X, y).predict(new) - clean.predict(new)) < 0.1
    assert abs(clean.predict([[np.nan, 0, 0, 1e9]])[0] - 1e9 * clean.coef_[3]) < 8


@pytest.mark.parametrize("kind", [RobustRegressor, RobustKernelRegressor])
@pytest.mark.parametrize("fitted_share", [0.0, 0.2])
def test_bands_hold_rows_with_gaps(kind, fitted_share):
    model, (new, truth) = kind().fit(*correlated(500, share=fitted_share)), correlated(4000, 1)
    low, high = model.predict_interval(new, 0.9).T
    inside = (low < truth) & (truth < high)
    assert 0.86 < inside[np.isnan(new[:, 0])].mean() < 0.95
    assert 0.87 < inside.mean() < 0.97


@pytest.mark.parametrize("exists", [True, False])
def test_a_gap_with_an_effect_gets_the_band_of_its_own_rows(exists, tmp_path):
    rng = np.random.default_rng(0)
    X, gap = rng.normal(size=(4000, 2)), rng.random(4000) < 0.25
    y = np.where(gap, 3 + 2 * X[:, 0] * exists, 2 * X[:, 0]) + X[:, 1] + 0.5 * rng.normal(size=4000)
    X[gap, 0] = np.nan
    model, new = RobustRegressor().fit(X[:1000], y[:1000]), 1000 + np.flatnonzero(gap[1000:])
    model.save(tmp_path / "model.json")
    low, high = load(tmp_path / "model.json").predict_interval(X[new], 0.9).T
    assert_allclose(model.predict_interval(X[new], 0.9).T, [low, high])
    assert 0.86 < np.mean((low < y[new]) & (y[new] < high)) < 0.94
    assert np.mean(high - low) == pytest.approx(2 * 1.645 * np.hypot(0.5, 2 * exists), rel=0.15)


@pytest.mark.parametrize(
    "store",
    [
        csr_array,
        pd.DataFrame,
        lambda X: pd.DataFrame(X).astype("Float64"),
        lambda X: da.from_array(X, (70, 4)),
        lambda X: dd.from_pandas(pd.DataFrame(X, columns=list("abcd")), 3),
    ],
)
def test_every_storage_fills_alike(store):
    X, y = correlated(200)
    X[:9, 1], y[:9] = -999, y[:9] + 6
    expected, stored = RobustRegressor("squared", alpha=0).fit(X, y), store(X.copy())
    model = RobustRegressor("squared", alpha=0).fit(stored, y)
    assert len(model.coef_) == 4 and len(model.missing_effects_) == 1
    assert_allclose(np.asarray(model.predict(stored)), expected.predict(X), atol=1e-6)
    assert_allclose(np.asarray(model.predict_interval(stored)), expected.predict_interval(X), atol=1e-4)


def test_partitions_count_every_gap_and_make_a_level_of_a_missing_category():
    X, y = correlated(30_000, share=0)
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "c": np.where(X[:, 2] > 0, "high", None)})
    frame.loc[[7, 20_000], "a"] = np.nan
    model = RobustRegressor("squared").fit(dd.from_pandas(frame, 3), y)
    assert model.column_names_ == ["a", "b", "c=high", "c=(missing)"]
    assert f"c ({frame.c.isna().sum():,}) and a (2)" in " ".join(model.summary().split())


def test_a_wide_sparse_matrix_is_filled_and_not_written_to():
    X = random_array((300, 900), density=0.02, format="csr", random_state=0)
    y = X @ np.ones(900)
    X.data[::10] = np.nan
    model = RobustRegressor("squared").fit(X, y)
    assert model.score(X, y) > 0.5 and len(model.coef_) == 900 and np.isnan(X.data[::10]).all()


def test_being_missing_has_an_effect_where_it_tells_something():
    X, y = correlated(500, share=0.1)
    model = RobustRegressor().fit(X, y + 3 * np.isnan(X[:, 2]))
    assert model.missing_effects_ == {"x3 missing": pytest.approx(3, abs=0.3)}
    assert_allclose(model.coef_, SLOPES, atol=0.2)
    assert model.conf_int().shape == (5, 2)


def test_a_mostly_empty_column_is_used_and_an_empty_one_is_harmless():
    X, y = correlated(2000, share=0)
    X[200:, 0] = np.nan
    model = RobustRegressor().fit(np.c_[X, np.full(2000, np.nan)], y)
    assert_allclose(model.coef_, [*SLOPES, 0], atol=0.3)


@pytest.mark.parametrize("controls", [4, 120])
def test_controls_with_a_coded_dose_are_predicted_at_their_level(controls):
    rng = np.random.default_rng(0)
    dose, x = rng.choice([1.0, 2, 4, 8], 200), rng.normal(size=200)
    y = x + 0.3 * rng.normal(size=200) + 2 * dose * (np.arange(200) >= controls)
    dose[:controls] = 999
    model = RobustRegressor().fit(pd.DataFrame({"dose": dose, "x": x}), y)
    assert_allclose(model.predict(pd.DataFrame({"dose": [999, 4], "x": 0})), [0, 8], atol=0.6)
    assert f"999 in dose ({controls} rows)" in " ".join(model.summary().split())
    assert model.inlier_mask_.all()


def test_a_rare_code_is_found_among_many_rows_but_not_in_copies_of_one():
    X, y = correlated(20_000, share=0)
    X[[5, 6, 7], 0], X[9, 1] = -200, 9999
    model = RobustRegressor().fit(np.r_[X, X[[9, 9]]], np.r_[y, y[[9, 9]]])
    assert [(gap.column, gap.code, gap.count) for gap in model.model_.encoding.filling.gaps] == [(0, -200, 3)]


@pytest.mark.parametrize(
    ("draw", "repeated", "codes"),
    [
        (lambda rng: rng.normal(size=500), [-999, 9999, 99.9], [-999, 99.9, 9999]),
        (lambda rng: rng.integers(1, 6, 500), [98, 99], [98, 99]),
        (lambda rng: rng.uniform(2, 900, 500), [-200], [-200]),
        (lambda rng: rng.integers(-3, 4, 20), [-7999] * 90, [-7999]),
        (lambda rng: np.r_[rng.normal(size=500), 3e4], [1e3], [1e3]),
        (lambda rng: rng.normal(100, 1, 500), [0], []),
        (lambda rng: rng.lognormal(2, 2, 5000).clip(max=999), [], []),
        (lambda rng: rng.integers(18, 90, 500), [99], []),
        (lambda rng: rng.choice([0, 1, 10, 100], 500), [1000], []),
        (lambda rng: rng.poisson(3, 500), [-1], []),
    ],
)
def test_codes_are_told_from_real_repeated_values(draw, repeated, codes):
    assert codes_among(np.r_[draw(np.random.default_rng(0)), np.repeat(repeated, 5)].astype(float)) == codes


def test_a_price_of_99_is_no_code_where_y_agrees():
    rng = np.random.default_rng(0)
    price, noise = rng.choice([9.0, 19, 29, 99], (200, 1)), rng.normal(size=200)
    model = RobustRegressor().fit(price, 0.5 * price[:, 0] + noise)
    assert_allclose(model.predict([[98], [99], [100]]), [49, 49.5, 50], atol=0.5)
    unknown = RobustRegressor().fit(price, 0.5 * np.where(price == 99, 19, price)[:, 0] + noise)
    assert [gap.code for gap in unknown.model_.encoding.filling.gaps] == [99]


def test_cells_beyond_the_limits_count_as_missing_also_when_saved(tmp_path):
    X, y = correlated(200, share=0)
    X[:3, 0] = 20, 45, 310
    model = RobustRegressor().fit(X, y)
    model.save(tmp_path / "model.json")
    for each in (model, load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))):
        assert_array_equal(each.predict([[50, 1, 1, 1]]), model.predict([[np.nan, 1, 1, 1]]))
        assert each.predict([[9, 1, 1, 1]]) > 15


def test_a_rough_fill_makes_no_suspect_and_gets_a_wide_band(tmp_path):
    (X, y), (new, truth) = correlated(1000, share=0.04, noise=0.02), correlated(4000, 1, noise=0.02)
    X[0, 0], y[:2] = np.nan, y[:2] + 100
    model = RobustRegressor().fit(X, y)
    assert (
        {suspect.row for suspect in model.suspects_.listed}
        == set(np.flatnonzero(~model.inlier_mask_))
        == {0, 1}
    )
    model.save(tmp_path / "model.json")
    assert "2 of 1,000 rows" in load(tmp_path / "model.json").summary()
    low, high = model.predict_interval(new, 0.9).T
    assert 0.86 < ((low < truth) & (truth < high))[np.isnan(new[:, 0])].mean() < 0.94


def test_refusals():
    X, y = correlated(50)
    with pytest.raises(ValueError, match="X contains NaN"):
        RobustRegressor(missing="refuse").fit(X, y)
    with pytest.raises(ValueError, match="y contains NaN"):
        RobustRegressor().fit(X, X[:, 0])
    with pytest.raises(ValueError, match="infinity"):
        RobustRegressor().fit(np.where(X > 1, np.inf, X), y)
    with pytest.raises(ValueError, match="missing must be"):
        RobustRegressor(missing="skip").fit(X, y)


@pytest.mark.parametrize(("agrees", "least", "most"), [(True, 0, 1), (False, 20, 20)])
def test_y_decides_about_a_99_even_where_the_other_prices_show_a_faint_slope(agrees, least, most):
    taken = 0
    for seed in range(20):
        rng = np.random.default_rng(seed)
        price, other = rng.choice([5.0, 15, 25, 99], 150), rng.normal(size=150)
        y = 30 * other + 0.5 * np.where((price == 99) & (not agrees), 15, price) + 12 * rng.normal(size=150)
        filling = RobustRegressor("squared", alpha=0).fit(np.c_[other, price], y).model_.encoding.filling
        taken += bool(filling.gaps)
    assert least <= taken <= most


@pytest.mark.parametrize(("rows", "cells", "code"), [(40, 1, -999), (300, 2, 9999), (3000, 2, -999)])
def test_rows_with_a_lone_code_are_predicted_as_if_it_were_missing(rows, cells, code):
    rng = np.random.default_rng(0)
    X = rng.normal(50, 10, (rows, 3))
    y = 20 + X @ [0.6, 0.5, 0.4] + rng.normal(size=rows)
    X[:cells, 0] = code
    model = RobustRegressor().fit(X, y)
    assert not model.inlier_mask_[:cells].any()
    assert_allclose(model.predict(X[:cells]), model.predict(np.where(code == X, np.nan, X)[:cells]))
    assert_allclose(model.predict([[150, 50, 50]]), 155, rtol=0.05)


def test_a_gap_in_a_row_without_weight_changes_nothing():
    X, y = correlated(60, share=0)
    X[3, 1] = np.nan
    model = RobustRegressor().fit(X, y, sample_weight=np.arange(60) != 3)
    without = RobustRegressor().fit(np.delete(X, 3, 0), np.delete(y, 3))
    assert_allclose(model.conf_int(), without.conf_int())
    assert "filled" not in pickle.loads(pickle.dumps(model)).summary()


def test_a_filled_cell_does_not_turn_a_monotone_column_round(tmp_path):
    rng = np.random.default_rng(0)
    income = rng.normal(50, 10, 300)
    X = pd.DataFrame({"income": income, "debt": income + 2 * rng.normal(size=300)})
    model = RobustRegressor(monotonic_cst={"income": 1}).fit(X, X @ [0.5, -1.5] + rng.normal(size=300))
    model.save(tmp_path / "model.json")
    new = pd.DataFrame({"income": [30.0, 50, 70, np.nan], "debt": [np.nan, np.nan, np.nan, 70]})
    for each in (model, load(tmp_path / "model.json")):
        assert_allclose(each.predict(new), [-60, -50, -40, -70], atol=3)
        assert (np.diff(each.predict_interval(new)[:3]) > 40).all()
