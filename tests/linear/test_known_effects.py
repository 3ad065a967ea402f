"""Studies whose effect is known, or whose plain answer is: the default must give it, and say what it cost."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from steadfit import RobustKernelRegressor, RobustRegressor
from steadfit.losses import Squared


def arms(rng, count):
    return rng.permutation(count) % 2 * 1.0


def effect(model, term="t"):
    return model.coef_table().set_index("term").loc[term]


def words(model):
    return " ".join(str(model.summary()).split())


def agrees_with_welch(model, t, y):
    """Whether the table and the model lie within half a standard error of the difference in means."""
    treated, control, row = y[t == 1], y[t == 0], effect(model)
    error = np.hypot(*(each.std(ddof=1) / len(each) ** 0.5 for each in (treated, control)))
    difference = treated.mean() - control.mean()
    if model.inlier_mask_.all():  # Between two arms, HC2 is Welch's standard error.
        assert (row["estimate"], row["std_error"]) == pytest.approx((difference, error))
    assert row["all_rows"] == pytest.approx(difference)
    return abs(row["estimate"] - difference) < error / 2 and row["low"] < model.coef_[0] < row["high"]


OUTCOMES = {
    "earnings with zeros": (
        450,
        lambda g, t: (g.random(len(t)) < 0.7) * 6000 * g.lognormal(0, 0.7 + 0.2 * t),
    ),
    "zeros in an exam": (
        600,
        lambda g, t: np.where(g.random(len(t)) < 0.01 + 0.07 * t, 0, 100 * g.beta(16, 4, len(t))),
    ),
    "harm to one in fifty": (
        2000,
        lambda g, t: g.normal(size=len(t)) + t * (0.2 - 20 * (g.random(len(t)) < 0.02)),
    ),
    "more timeouts": (
        3000,
        lambda g, t: np.where(g.random(len(t)) < 0.01 + 0.03 * t, 3000, g.gamma(9, 20, len(t))),
    ),
}


@pytest.mark.parametrize("outcome", OUTCOMES)
def test_an_effect_in_the_tail_counts_in_nine_trials_of_ten(outcome):
    agreed, (count, draw) = 0, OUTCOMES[outcome]
    for rng in map(np.random.default_rng, range(20)):
        y = draw(rng, t := arms(rng, count))
        agreed += agrees_with_welch(RobustRegressor().fit(pd.DataFrame({"t": t}), y), t, y)
    assert agreed >= 18


@pytest.mark.parametrize("random_state", range(4))
def test_an_effect_in_the_noisier_rows_counts_whichever_rows_are_sampled(random_state):
    rng = np.random.default_rng(0)
    t, large = arms(rng, 20_000), rng.random(20_000) < 0.3
    y = large * (20 + 10 * t) + np.where(large, 20, 1) * rng.normal(size=len(t))
    model = RobustRegressor(random_state=random_state).fit(pd.DataFrame({"t": t, "large": large * 1.0}), y)
    plain = np.linalg.lstsq(np.column_stack([t, large, np.ones(len(t))]), y)[0][0]
    assert effect(model)["estimate"] == pytest.approx(plain)
    assert model.coef_[0] == pytest.approx(3, abs=0.4)


def test_a_fit_to_long_tailed_claims_adds_up_to_them():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"insured": rng.lognormal(13, 1.2, 2000), "region": rng.choice(list("abcde"), 2000)})
    y = X["insured"] ** 0.5 * rng.lognormal(0, 1.8, 2000)
    model = RobustRegressor(link="log", terms="log(insured) + region").fit(X, y)
    assert model.inlier_mask_.all()
    assert model.predict(X).sum() == pytest.approx(y.sum(), rel=0.05)


def test_a_panels_slope_is_the_one_within_its_units():
    rng = np.random.default_rng(0)
    unit, level = np.arange(400) // 4, rng.normal(size=100)
    t = level[unit] + 0.5 * rng.normal(size=400)
    y = 2 * level[unit] - 0.5 * t + rng.normal(size=400)
    model = RobustRegressor().fit(pd.DataFrame({"t": t, "unit": pd.Categorical(unit)}), y)
    within, row = t - np.bincount(unit, t)[unit] / 4, effect(model)
    assert row["estimate"] == pytest.approx(within @ y / (within @ within))
    assert row["low"] < model.coef_[0] < row["high"] < 0


@pytest.mark.parametrize("terms", [None, "curve(x)"])
def test_the_top_standards_of_a_bent_calibration_are_no_errors(terms):
    x = np.array([0.5, 1, 2.5, 5, 8, 12, 20, 30, 45, 60, 80, 100])
    y = 0.007 * x + 1.4e-5 * x**2 + 0.0007 * np.random.default_rng(0).normal(size=12)
    model = RobustRegressor(terms=terms).fit(pd.DataFrame({"x": x}), y)
    assert model.inlier_mask_.all()
    fitted = y if terms else np.polyval(np.polyfit(x, y, 1), x)
    np.testing.assert_allclose(model.predict(pd.DataFrame({"x": x})), fitted, atol=0.003)


def test_ten_standards_with_gaussian_noise_get_least_squares():
    x, squared = np.arange(1, 11) / 20, 0
    for rng in map(np.random.default_rng, range(30)):
        y = 2500 + 9500 * x + 190 * rng.normal(size=10)
        model = RobustRegressor().fit(pd.DataFrame({"x": x}), y)
        used = model.inlier_mask_
        assert effect(model, "x")["estimate"] == pytest.approx(np.polyfit(x[used], y[used], 1)[0])
        squared += model.loss_ == Squared() and used.all()
    assert squared >= 27


def test_slips_beside_a_nearly_exact_formula_are_suspects():
    rng = np.random.default_rng(0)
    density, slips = rng.normal(1.055, 0.019, 250).round(4), [40, 90, 170]
    fat = (495 / density - 450).round(1)
    fat[slips] += [17, -8.5, 4.5]
    model = RobustRegressor().fit(pd.DataFrame({"density": density}), fat)
    assert np.flatnonzero(~model.inlier_mask_).tolist() == slips


@pytest.mark.parametrize("loss", ["auto", "huber"])
def test_whole_precisions_are_not_repeats(loss):
    rng = np.random.default_rng(0)
    t, weights = rng.normal(size=200), rng.choice([1, 4, 100], 200)
    X, y = pd.DataFrame({"t": t}), 2 * t + rng.normal(size=200) / np.sqrt(weights)
    whole, broken = (
        RobustRegressor(loss, weights="precision").fit(X, y, sample_weight=unit * weights)
        for unit in (1, 0.37)
    )
    slope, covariance = np.polyfit(t, y, 1, w=np.sqrt(weights), cov=True)
    assert whole.inlier_mask_.all()
    assert whole.coef_[0] == pytest.approx(slope[0], abs=covariance[0, 0] ** 0.5)
    assert effect(whole)["std_error"] == pytest.approx(covariance[0, 0] ** 0.5, rel=0.3)
    np.testing.assert_allclose(whole.predict_interval(X), broken.predict_interval(X), atol=1e-6)


def slipped(treated, control, spread):
    """A trial with so many decimal points slipped in each arm."""
    rng, t = np.random.default_rng(0), np.arange(600) % 2 * 1.0
    y = 50 + t + spread * rng.normal(size=600)
    y[np.r_[1 : 2 * treated : 2, 0 : 2 * control : 2]] *= 10
    return t, y, RobustRegressor().fit(pd.DataFrame({"t": t}), y)


@pytest.mark.parametrize(("treated", "control", "spread"), [(7, 0, 3), (15, 4, 3), (7, 0, 0.01)])
def test_suspects_that_favour_one_arm_are_said_to_and_their_cost_is_given(treated, control, spread):
    t, y, model = slipped(treated, control, spread)
    said, kept = words(model), y[t == 1].mean() - y[t == 0].mean()
    assert np.count_nonzero(~model.inlier_mask_) == treated + control
    assert "go with high values of t" in said or "have t = 1" in said
    assert float(said.split("With the suspects kept: t ")[1].split()[0].rstrip(".")) == pytest.approx(
        kept, 0.01
    )
    assert effect(model)["all_rows"] == pytest.approx(kept)


def test_suspects_that_are_even_between_arms_go_with_nothing():
    assert "go with no column" in words(slipped(4, 4, 3)[2])


def test_suspects_that_miss_alike_are_still_said_to_go_with_a_column():
    rng, t = np.random.default_rng(0), np.arange(600) % 2 * 1.0
    y = 50 + rng.normal(size=600)
    y[np.r_[1:30:2, 0:8:2]] += 450
    said = words(RobustRegressor().fit(pd.DataFrame({"t": t}), y))
    assert "go with high values of t" in said
    assert "resemble each other" in said


def test_one_suspect_in_a_small_level_is_no_sign():
    rng, shop = np.random.default_rng(0), np.arange(1200) % 80
    y = rng.normal(size=80)[shop] + rng.normal(size=1200)
    y[[3, 111, 555]] += [90, -40, 150]
    assert "go with no column" in words(
        RobustRegressor().fit(pd.DataFrame({"shop": pd.Categorical(shop)}), y)
    )


def test_a_mistyped_area_does_not_decide_a_kernels_stated_error():
    houses = pd.read_csv(Path(__file__).parents[2] / "examples" / "houses.csv", parse_dates=["sold"])
    X = houses.drop(columns=["listing", "price_k"]).assign(rooms=pd.to_numeric(houses["rooms"], "coerce"))
    model = RobustKernelRegressor(kernel="rbf").fit(X, houses["price_k"])
    assert not model.inlier_mask_[houses["area_m2"].argmax()]
    assert model.quality_.rmse == pytest.approx(16, abs=2)
