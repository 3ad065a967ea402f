"""The verdict, the table and the warnings of stated curves."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import curve_fit, minimize
from scipy.stats import t
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

import steadfit
from steadfit import RobustCurveRegressor, RobustRegressor
from steadfit.losses import Huber, Quantile

DOSES = np.repeat([0, *3.0 ** np.arange(8)], 3)[:, None]
# Treloar's rates with puromycin, from Bates and Watts (1988).
CONC = np.repeat([0.02, 0.06, 0.11, 0.22, 0.56, 1.1], 2)[:, None]
RATE = np.array([76.0, 47, 97, 107, 123, 139, 159, 152, 191, 201, 207, 200])


def logistic(ec50=50.0, hill=1.2, doses=DOSES):
    return 5 + 95 * (doses**hill / (ec50**hill + doses**hill)).ravel()


def noise(seed, size=27):
    return np.random.default_rng(seed).normal(size=size)


def table_of(model):
    return model.coef_table().set_index("term")


def test_classical_table_is_that_of_r():
    """summary and confint of nls(rate ~ Vm*conc/(K + conc))."""
    table = (
        RobustCurveRegressor("michaelis_menten", "squared", cov_type="classical").fit(CONC, RATE).coef_table()
    )
    np.testing.assert_allclose(table["estimate"], [212.683743, 0.06412128], rtol=1e-7)
    np.testing.assert_allclose(table["std_error"], [6.9471551, 0.00828095], rtol=1e-6)
    np.testing.assert_allclose(table[["low", "high"]], [[197.3021, 229.2901], [0.046925, 0.08616]], rtol=2e-4)


def test_a_line_gets_the_linear_model_s_errors_and_columns():
    """The noise grows outwards, so that HC2's intervals are wider than the textbook's."""
    x = np.linspace(-1, 1, 40)[:, None]
    y = 0.3 + 0.4 * x.ravel() + (0.3 + abs(x.ravel())) * noise(0, 40)
    ours = RobustCurveRegressor("a + b*x", "squared").fit(x, y).coef_table()
    theirs = RobustRegressor("squared", alpha=0).fit(x, y).coef_table()
    assert list(ours.columns) == list(theirs.columns)
    figures = ["estimate", "std_error", "df", "p_value", "low", "high"]
    np.testing.assert_allclose(ours[figures][1:], theirs[figures][1:], rtol=1e-6)
    np.testing.assert_allclose(ours[figures[:3]], theirs[figures[:3]], rtol=1e-6)


def test_classical_band_and_reading_back():
    model = RobustCurveRegressor("a + b*x", "squared", cov_type="classical").fit(CONC, RATE)
    line = RobustRegressor("squared", alpha=0, cov_type="classical").fit(CONC, RATE)
    np.testing.assert_allclose(model.predict_interval(CONC), line.predict_interval(CONC))
    model = RobustCurveRegressor("logistic4").fit(DOSES, logistic() + noise(0))
    with pytest.warns(UserWarning, match="above the highest standard"):
        inside, near_blank, above = model.invert([52.5, 6, 150], "x")
    assert inside[1] < 50 < inside[2] and model.predict([inside[:1]]) == pytest.approx(52.5, rel=1e-3)
    assert near_blank[1] == 0 and np.isnan(above).all()


@pytest.mark.parametrize("proportional", [False, True])
def test_wrong_wells_are_found_and_intervals_cover(proportional):
    found = []
    for seed in range(100):
        y = logistic() + noise(seed) * (0.07 * logistic() if proportional else 3)
        wrong = np.random.default_rng(seed).permutation(27) < 2
        model = RobustCurveRegressor("logistic4").fit(DOSES, np.where(wrong, y + 60 * np.sign(50 - y), y))
        low, high = model.conf_int()[2]
        weighted = model.model_.rows.verdict.spread.varies
        found.append([(model.inlier_mask_ == ~wrong).all(), low < 50 < high, weighted == proportional])
    assert (np.mean(found, axis=0) >= 0.9).all()


@pytest.mark.parametrize(
    "sizes", [0.06 * (105 - logistic()), 3.0 * (DOSES.ravel() > 0)], ids=["falling", "blank"]
)
def test_uneven_noise_is_no_error(sizes):
    fits = [
        RobustCurveRegressor("logistic4").fit(DOSES, logistic() - 5 + sizes * noise(s)) for s in range(50)
    ]
    assert np.mean([not each.inlier_mask_.all() for each in fits]) <= 0.06


def test_the_table_is_least_squares_on_the_used_rows_in_any_order():
    y = logistic() + 3 * noise(1)
    y[13] = 9999
    model = RobustCurveRegressor("logistic4").fit(DOSES, y)
    rows, order = model.row_table(), np.random.default_rng(0).permutation(27)
    assert rows["status"][13] == "suspect" and rows["used"].sum() == 26
    assert model.suspects_.listed[0].row == 13 and model.robustness_weights_[13] == 0
    plain = RobustCurveRegressor("logistic4", "squared").fit(DOSES, y, sample_weight=rows["used"] * 1.0)
    np.testing.assert_allclose(plain.coef_, model.coef_, rtol=1e-7)
    assert (clone(model).fit(DOSES[order], y[order]).coef_ == model.coef_).all()


def test_a_plateau_that_is_never_reached_is_open():
    y = logistic(2e4, 1.0) + 0.5 * noise(2)
    model = RobustCurveRegressor("logistic4").fit(DOSES, y)
    table = table_of(model)
    assert model.undetermined_ == ["top", "ec50"] and "do not determine top and ec50" in model.summary()
    assert (table["high"][["top", "ec50"]] == np.inf).all() and 100 < table["low"]["ec50"] < 2e4
    assert not RobustCurveRegressor("logistic4", fixed={"top": 100}).fit(DOSES, y).undetermined_


def test_a_decay_that_has_become_a_line_still_has_a_start():
    x = np.repeat(np.arange(8.0), 3)
    y = 20 - x - 0.02 * x**2 + 0.3 * noise(0, 24)
    model = RobustCurveRegressor("decay", "squared", cov_type="classical").fit(x[:, None], y)
    (_, start), covariance = np.polyfit(x, y, 1, cov=True)
    reach = t.ppf(0.975, 21) * np.sqrt(covariance[1, 1] * 22 / 21)
    assert model.undetermined_ == ["plateau", "rate"]
    assert table_of(model)["low"]["initial"] == pytest.approx(start - reach, abs=reach / 20)


def test_a_plateau_out_of_reach_leaves_the_other_its_interval():
    x = np.repeat(np.arange(1.0, 9), 3)
    y = 5 + x**2 + 0.05 * x**3 + noise(0, 24)
    table = table_of(RobustCurveRegressor("logistic4", "squared", cov_type="classical").fit(x[:, None], y))
    best, covariance = curve_fit(lambda x, a, b, c: a + b * x**c, x, y, (5, 1, 2))  # The curve's limit.
    reach = t.ppf(0.975, 20) * np.sqrt(covariance[0, 0] * 21 / 20)
    assert table["low"]["bottom"] == pytest.approx(best[0] - reach, abs=reach / 10)


def test_a_curve_stays_finite_in_the_rows_that_are_set_aside():
    x = np.repeat([0.0, 0.5, 1, 2, 4, 8, 16], 2)[:, None]
    y = 150 / (1 + 4 * x.ravel()) + noise(0, 14)
    with pytest.warns(UserWarning, match="does not fit"):
        model = RobustCurveRegressor("power").fit(x, y)
    assert np.isfinite(model.predict(x)).all()


def test_parameters_that_only_act_together_are_open():
    assert RobustCurveRegressor("a*b*x/(k + x)").fit(CONC, RATE).undetermined_ == ["a", "b"]


@pytest.mark.parametrize("size", [0, 5])
def test_a_flat_response_is_no_curve(size):
    with pytest.warns(UserWarning, match="no curve"):
        model = RobustCurveRegressor("logistic4").fit(DOSES, 100 + size * noise(3))
    assert model.inlier_mask_.all() and table_of(model).loc["ec50", ["low", "high"]].tolist() == [0, np.inf]
    assert "no curve" in model.summary() and np.isnan(table_of(model)["estimate"]["ec50"])


def test_six_rows_can_show_a_curve():
    """Marske's oxygen demand, with the estimates of Bates and Watts (1988)."""
    days, demand = np.array([[1.0, 2, 3, 4, 5, 7]]).T, [8.3, 10.3, 19, 16, 15.6, 19.8]
    table = RobustCurveRegressor("a*(1 - exp(-k*x))").fit(days, demand).coef_table()
    np.testing.assert_allclose(table["estimate"], [19.143, 0.5311], rtol=1e-4)


@pytest.mark.parametrize("doses", [DOSES, np.geomspace(1, 2187, 24)[:, None]], ids=["replicates", "none"])
def test_a_hook_is_a_misfit_and_no_row_s_fault(doses):
    y = logistic(20, 1.5, doses) / (1 + (doses.ravel() / 1800) ** 3) + 2 * noise(4, len(doses))
    with pytest.warns(UserWarning, match="form does not fit"):
        assert RobustCurveRegressor("logistic4").fit(doses, y).inlier_mask_.all()


def test_weights_do_not_hide_a_bell():
    for seed in range(25):
        with pytest.warns(UserWarning, match="form does not fit"):
            RobustCurveRegressor("logistic4").fit(DOSES, logistic(10, 2) - logistic(500, 2) + 2 * noise(seed))


def test_a_slow_phase_far_below_the_fast_one_is_found():
    x = np.linspace(0, 24, 30)
    for seed in range(30):
        y = (1000 * np.exp(-x) + 10 * np.exp(-x / 10)) * (1 + 0.08 * noise(seed, 30))
        y[[seed % 9, 20]] *= 10, 0.1
        model = RobustCurveRegressor("decay2", fixed={"plateau": 0}).fit(x[:, None], y)
        assert model.params_["slow_rate"] == pytest.approx(0.1, rel=0.25)


def test_a_long_tail_in_many_rows_is_kept():
    x = np.linspace(0, 10, 600)
    y = 1000 * np.exp(-x / 3 + 0.5 * noise(5, 600) - 0.125)
    model = RobustCurveRegressor("a*exp(-k*x)").fit(x[:, None], y)
    assert model.inlier_mask_.all() and model.params_["a"] == pytest.approx(1000, rel=0.1)
    low, high = model.predict_interval(x[:, None]).T
    assert 0.87 < np.mean((low < y) & (y < high)) < 0.94


@pytest.mark.parametrize("loss", [Huber(5.0), Quantile(0.75)])
def test_a_named_loss_is_minimised(loss):
    def cost(coef):
        return loss.value(RATE - (coef[0] * CONC / (coef[1] + CONC)).ravel()).sum()

    model = RobustCurveRegressor("michaelis_menten", loss).fit(CONC, RATE)
    assert cost(model.coef_) <= minimize(cost, [200, 0.1], method="Nelder-Mead", tol=1e-10).fun + 1e-7
    assert (model.conf_int()[:, 0] < model.coef_).all()


def test_an_unfinished_solve_warns():
    with pytest.warns(ConvergenceWarning):
        RobustCurveRegressor("logistic4", max_iter=1).fit(DOSES, logistic() + 3 * noise(0))


def compounds(ec50s, seed=6):
    frame = pd.DataFrame({"drug": np.repeat(list(ec50s), 27), "dose": np.tile(DOSES.ravel(), len(ec50s))})
    return frame, np.concatenate([logistic(each) for each in ec50s.values()]) + 2 * noise(seed, len(frame))


def test_levels_have_their_own_parameters_unless_shared():
    frame, y = compounds({"a": 20, "b": 60, "c": 20})
    apart = RobustCurveRegressor("logistic4", "squared").fit(frame, y)
    alone = RobustCurveRegressor("logistic4", "squared").fit(DOSES, y[27:54])
    np.testing.assert_allclose(apart.coef_[1::3], alone.coef_, rtol=1e-6)
    model = RobustCurveRegressor("logistic4", shared=["bottom", "top", "hill"]).fit(frame, y)
    assert list(model.params_) == ["bottom", "top", "ec50:drug=a", "ec50:drug=b", "ec50:drug=c", "hill"]
    pairs = model.compare("drug", against="a")
    assert pairs[["first", "second", "measure"]].values.tolist() == [["b", "a", "ratio"], ["c", "a", "ratio"]]
    assert (pairs["low"] < [3, 1]).all() and (pairs["high"] > [3, 1]).all()
    assert pairs["p_value"][0] < 1e-6 and pairs["p_value"][1] > 0.05
    unseen = model.predict(pd.DataFrame({"drug": ["new", "a", "b", "c"], "dose": 30.0}))
    assert unseen[0] == pytest.approx(unseen[1:].mean())


def test_a_noisier_level_is_not_blamed_and_gets_a_wider_band():
    frame, y = compounds({"a": 20, "b": 60})
    y[27:] += 10 * noise(7)
    y[4] += 20
    model = RobustCurveRegressor("logistic4").fit(frame, y)
    assert np.flatnonzero(~model.inlier_mask_).tolist() == [4]
    widths = np.ptp(model.predict_interval(frame), axis=1)
    assert 3 < widths[27] / widths[0] < 8


def test_one_flat_level_among_many():
    frame, y = compounds({f"d{at}": 10.0 * at or 1e12 for at in range(10)})
    with pytest.warns(UserWarning, match="no curve for drug=d0:"):
        model = RobustCurveRegressor("logistic4", shared="bottom").fit(frame, y)
    assert all("d0" in name for name in model.undetermined_)


def test_files_and_pickles_keep_the_answers(tmp_path):
    frame, y = compounds({"a": 20, "b": 1e4})
    model = RobustCurveRegressor("logistic4", fixed={"bottom": 5}).fit(frame, y)
    model.save(tmp_path / "curve.json")
    for copy in (steadfit.load(tmp_path / "curve.json"), pickle.loads(pickle.dumps(model))):
        assert copy.get_params() == model.get_params() and copy.summary() == model.summary()
        assert (copy.predict_interval(frame) == model.predict_interval(frame)).all()
        pd.testing.assert_frame_equal(copy.compare("ec50"), model.compare("ec50"))
        np.testing.assert_allclose(copy.conf_int(0.93)[::2], model.conf_int(0.93)[::2], rtol=1e-3)


@pytest.mark.parametrize(
    ("settings", "change", "complaint"),
    [
        ({"fixed": {"tops": 1}}, {}, "no parameter 'tops'. Did you mean 'top'"),
        ({"start": {"ec50": -1}}, {}, "above 0"),
        ({"shared": ["slope"]}, {}, "shared: the curve has no parameter"),
        ({"loss": "poisson"}, {}, "a loss of the residual"),
        ({}, {"time": np.arange(54.0) % 7}, "one column of numbers"),
        ({}, {"lab": ["x", "y"] * 27}, "one category"),
        ({}, {"dose": np.linspace(-9, -3, 54)}, "logarithms"),
        ({}, {"dose": [*DOSES.ravel(), *[1, 2, 3] * 9]}, "drug=b has 3 different values"),
        ({}, {"dose": [np.nan, *range(53)]}, "NaN"),
    ],
)
def test_bad_input_says_why(settings, change, complaint):
    frame, y = compounds({"a": 20, "b": 60})
    with pytest.raises(ValueError, match=complaint), warnings.catch_warnings(action="error"):
        RobustCurveRegressor("logistic4", **settings).fit(frame.assign(**change), y)
