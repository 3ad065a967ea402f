"""Stated curves through targets of which some are limits."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import steadfit
from steadfit import RobustCurveRegressor, RobustRegressor
from steadfit.losses import Censored

TIMES = np.linspace(0, 10, 40)[:, None]
DECAY = 100 * np.exp(-0.3 * TIMES.ravel())
DOSES = np.repeat([0, *3.0 ** np.arange(8)], 3)[:, None]


def below(limit, truth, sizes, seed=0):
    y = truth + sizes * np.random.default_rng(seed).normal(size=len(truth))
    return {"y": np.maximum(y, limit), "censored": -1 * (y < limit)}


def test_the_likelihood_is_the_greatest():
    given = below(16, DECAY, 5)

    def cost(p):
        law = stats.norm(p[0] * np.exp(-p[1] * TIMES.ravel()), p[2])
        return -np.where(given["censored"], law.logcdf(given["y"]), law.logpdf(given["y"])).sum()

    model = RobustCurveRegressor("a*exp(-k*x)", "squared").fit(TIMES, **given)
    best = optimize.minimize(cost, [100, 0.3, 5], method="Nelder-Mead", tol=1e-9).x
    np.testing.assert_allclose([*model.coef_, model.loss_.scale], best, rtol=1e-5)


@pytest.mark.parametrize("law", ["gaussian", "extreme"])
def test_a_line_gets_the_linear_model_s_table(law):
    given, figures = below(9, 2 * TIMES.ravel(), 2), ["estimate", "std_error"]
    ours = RobustCurveRegressor("a + b*x", Censored(law), cov_type="classical").fit(TIMES, **given)
    theirs = RobustRegressor(Censored(law), alpha=0, cov_type="classical").fit(TIMES, **given)
    np.testing.assert_allclose(ours.coef_table()[figures], theirs.coef_table()[figures], rtol=1e-5)


def test_errors_are_found_beside_limits_under_proportional_noise(tmp_path):
    given = below(2.7, DECAY**2 / 100, DECAY**2 / 1000, 1)
    given["y"][[5, 30]], given["censored"][[5, 30]] = (2.7, 40), (-1, 0)
    model = RobustCurveRegressor("a*exp(-k*x)").fit(TIMES, **given)
    low, high = model.conf_int()[1]
    assert np.flatnonzero(~model.inlier_mask_).tolist() == [5, 30] and 0.53 < low < 0.6 < high < 0.67
    model.save(tmp_path / "curve.json")
    copy = steadfit.load(tmp_path / "curve.json")
    assert (copy.conf_int() == model.conf_int()).all() and "an upper limit in" in copy.summary()


def test_a_plateau_far_beyond_the_limit_is_open():
    truth = 100 * DOSES.ravel() ** 2 / (9 + DOSES.ravel() ** 2)
    model = RobustCurveRegressor("logistic4").fit(DOSES, **below(70, truth, 3))
    assert model.conf_int()[0, 0] == -np.inf and "top" not in model.undetermined_


def test_a_level_of_limits_alone_is_open():
    frame = pd.DataFrame({"drug": np.repeat(["a", "b"], 40), "x": np.tile(TIMES.ravel(), 2)})
    given = below(16, np.append(DECAY, 0 * DECAY), 3)
    model = RobustCurveRegressor("a*exp(-k*x)", shared="k").fit(frame, **given)
    assert model.undetermined_ == ["a:drug=b"] and model.params_["k"] == pytest.approx(0.3, rel=0.1)


@pytest.mark.parametrize(
    ("loss", "limit", "complaint"),
    [
        ("auto", 200, "Every target is censored"),
        ("huber", 16, "needs a law"),
        (Censored("weibull"), 16, "logarithm"),
    ],
)
def test_bad_input_says_why(loss, limit, complaint):
    with pytest.raises(ValueError, match=complaint):
        RobustCurveRegressor("decay", loss).fit(TIMES, **below(limit, DECAY, 3))
