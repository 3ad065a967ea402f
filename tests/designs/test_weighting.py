"""What weights mean, and the weights that the default finds for itself."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

from steadfit import RobustKernelRegressor, RobustRegressor
from steadfit.losses import Huber

STANDARDS = np.repeat([1.0, 5, 10, 50, 100, 500, 1000], 3)


def readings(seed):
    return 40 * STANDARDS * (1 + 0.03 * np.random.default_rng(seed).normal(size=len(STANDARDS)))


@pytest.mark.parametrize("weights", [None, STANDARDS**-2, 1e6 * STANDARDS**-2])
def test_the_lowest_standard_reads_back(weights):
    suspects = 0
    for seed in range(8):
        model = RobustRegressor().fit(STANDARDS[:, None], readings(seed), weights)
        assert (40 - model.intercept_) / model.coef_[0] == pytest.approx(1, rel=0.1)
        suspects += model.suspects_.count
        low, high = np.diff(model.predict_interval([[1.0], [1000.0]]))[:, 0]
        assert low < high / 20
    assert suspects <= 1  # One reading lies 3.3 standard deviations off.


def test_a_noisier_group_counts_for_less():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=600), rng.random(600) < 0.4])
    sd = np.where(X[:, 1], 5.0, 1.0)
    y = X @ [2, 1] + sd * rng.normal(size=600)
    model, told = RobustRegressor().fit(X, y), sm.WLS(y, sm.add_constant(X), sd**-2).fit()
    assert "noisier rows count less in predictions" in model.summary()
    assert (np.abs(model.coef_ - told.params[1:]) < 0.3 * told.bse[1:]).all()
    np.testing.assert_allclose(model.standard_errors_, sm.OLS(y, sm.add_constant(X)).fit().HC2_se)


def test_a_missed_bend_is_not_fitted_to_the_quiet_rows():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 1, 500)
    y = 10 * x**3 + (0.05 + x) * rng.normal(size=500)
    assert RobustRegressor().fit(x[:, None], y).coef_[0] == pytest.approx(np.polyfit(x, y, 1)[0], rel=0.02)


@pytest.mark.parametrize("precise", [False, True])
@pytest.mark.parametrize("whole", [False, True])
def test_each_row_counts_once_in_the_errors(whole, precise):
    rng = np.random.default_rng(3)
    X, weights = rng.normal(size=(200, 2)), rng.integers(1, 12, 200) ** 2 + (0 if whole else 0.5)
    y = X[:, 0] + rng.normal(size=200) / (weights**0.5 if precise else 1)
    model = RobustRegressor("squared", alpha=0).fit(X, y, weights)
    peer = sm.WLS(y, sm.add_constant(X), weights).fit()
    leverage = (peer.model.wexog * np.linalg.pinv(peer.model.wexog).T).sum(axis=1)
    influence = np.linalg.pinv(peer.model.wexog) * peer.wresid / np.sqrt(1 - leverage)
    assert "each row counts once" in model.summary()
    np.testing.assert_allclose(model.standard_errors_, np.linalg.norm(influence, axis=1))
    np.testing.assert_allclose(
        model.set_params(cov_type="classical").fit(X, y, weights).standard_errors_, peer.bse
    )


def test_precisions_leave_true_zeros_insignificant_and_rows_sound():
    significant = suspects = 0
    for seed in range(100):
        rng = np.random.default_rng(seed)
        sd = rng.lognormal(size=60)
        model = RobustRegressor().fit(rng.normal(size=(60, 1)), sd * rng.normal(size=60), sd**-2)
        significant, suspects = significant + (model.p_values_[1] < 0.05), suspects + model.suspects_.count
    assert significant <= 8 and suspects <= 12


@pytest.mark.parametrize("heavy", [1e6, 1e6 + 0.5])
def test_one_heavy_row_accuses_no_other(heavy):
    rng = np.random.default_rng(0)
    x = np.repeat(np.arange(10.0), 4)
    y, weights = 2 * x + rng.normal(size=40), np.where(np.arange(40) == 17, heavy, 1)
    assert RobustRegressor().fit(x[:, None], y, weights).inlier_mask_.all()


def test_stated_precisions_scale_the_residuals_of_a_robust_loss():
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(100, 2)), rng.lognormal(size=100)
    roots = (weights / weights.mean()) ** 0.5
    y = X[:, 0] + rng.standard_t(2, 100) / roots
    model = RobustRegressor(Huber(1.0), alpha=0, weights="precision").fit(X, y, weights)
    by_hand = RobustRegressor(Huber(1.0), alpha=0, fit_intercept=False)
    by_hand.fit(sm.add_constant(X) * roots[:, None], y * roots)
    np.testing.assert_allclose(np.append(model.intercept_, model.coef_), by_hand.coef_, atol=1e-6)


def test_weights_given_to_the_constructor_are_refused():
    with pytest.raises(ValueError, match="as sample_weight"):
        RobustRegressor(weights=np.ones(21)).fit(STANDARDS[:, None], readings(0))


@pytest.mark.parametrize("make", [RobustRegressor, RobustKernelRegressor])
@pytest.mark.parametrize("slip", [10.0, 1000.0])
def test_a_slip_in_a_table_of_means_is_not_borne_out_by_its_count(make, slip):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        [(f"plant {p}", dose) for p in range(12) for dose in range(8)], columns=["plant", "dose"]
    )
    counts = rng.integers(2, 40, len(X))
    truth = 20 + X["dose"] + rng.normal(size=12).repeat(8)
    y, wrong = truth + rng.normal(size=len(X)) / counts**0.5, [5, 40, 77]
    y[wrong] *= slip
    model = make().fit(X, y, sample_weight=counts)
    assert np.flatnonzero(~model.inlier_mask_).tolist() == wrong
    assert np.abs(model.predict(X) - truth).max() < 1


def test_the_many_customers_of_one_dear_plan_are_real():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        [(f"plan {p}", months) for p in range(6) for months in range(8)], columns=["plan", "months"]
    )
    y = np.append(20 + X["months"] + rng.normal(size=len(X)), 999)
    X.loc[len(X)] = "enterprise", 3
    model = RobustRegressor().fit(X, y, sample_weight=rng.integers(50, 90, len(X)))
    assert model.inlier_mask_.all()
    assert model.predict(X)[-1] == pytest.approx(999, rel=0.02)


@pytest.mark.parametrize("seed", range(3))
def test_a_price_list_with_stray_entries_counts_each_of_its_rows(seed):
    rng = np.random.default_rng(seed)
    item, size = rng.integers(12, size=4000), rng.choice(3, 4000, p=[0.5, 0.4, 0.1])
    X = pd.DataFrame({"item": [f"item {each}" for each in item], "size": np.array(list("SML"))[size]})
    prices, wrong = rng.uniform(10, 14, 12)[item] * np.array([1, 1.3, 1.7])[size], rng.random(4000) < 0.03
    model = RobustRegressor().fit(X, np.where(wrong, 9999, prices))
    assert (model.inlier_mask_ == ~wrong).all()


@pytest.mark.parametrize("seed", range(3))
def test_a_weighted_slip_in_a_price_list_is_found_and_a_dear_item_is_kept(seed):
    rng = np.random.default_rng(seed)
    item, size = np.repeat(np.arange(15), 3), np.tile(np.arange(3), 15)
    prices = np.append(rng.uniform(10, 14, 14), 900)[item] + 2.0 * size
    strays = rng.choice(42, 4, replace=False)
    rows, counts = np.append(np.arange(45), strays), np.append(rng.integers(100, 200, 45), [12, 15, 9, 18])
    X = pd.DataFrame({"item": [f"item {each}" for each in item[rows]], "size": size[rows]})
    X.loc[47:, "size"] = 3  # Nothing else has the X of these two.
    y = np.append(prices, prices[strays] * [1e3, 1e4, 1e3, 1e5])
    model = RobustRegressor().fit(X, y, sample_weight=counts)
    assert np.flatnonzero(~model.inlier_mask_).tolist() == [45, 46, 47, 48]
    assert model.predict(X[:45]) == pytest.approx(prices, rel=0.02)
