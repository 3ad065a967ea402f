"""Reading a column back from y, and the limits of that, against the textbook's formulas."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats
from scipy.optimize import brentq

from steadfit import RobustRegressor


def standards(slope, seed=1):
    x = np.arange(1, 13) / 4
    return x, 50 + slope * x + np.random.default_rng(seed).normal(size=12)


def reach(x, y, value, chance):
    """t·s/|b|·√(1 + 1/n + (value − x̄)²/Sxx)."""
    line = sm.OLS(y, sm.add_constant(x)).fit()
    factor = 1 + 1 / len(x) + (value - x.mean()) ** 2 / np.sum((x - x.mean()) ** 2)
    return stats.t.isf(chance, len(x) - 2) * np.sqrt(line.scale * factor) / abs(line.params[1])


@pytest.mark.parametrize("slope", [14, -14])
def test_a_reading_gets_the_textbook_interval_and_by_default_one_near_it(slope):
    x, y = standards(slope)
    b, a = np.polyfit(x, y, 1)
    expected = 0.8 + reach(x, y, 0.8, 0.025) * np.array([0, -1, 1])
    for cov_type, tolerance in (("classical", 1e-5), ("robust", 0.01)):
        model = RobustRegressor(cov_type=cov_type).fit(x[:, None], y)
        assert_allclose(model.invert(a + 0.8 * b, 0)[0], expected, atol=tolerance)


@pytest.mark.parametrize(("slope", "alpha"), [(14, 0.01), (-14, 0.05)])
def test_limits_are_those_of_din_32645(slope, alpha):
    x, y = standards(slope)
    found = RobustRegressor(cov_type="classical").fit(x[:, None], y).limits(0, alpha)
    quantification = brentq(lambda value: value - 3 * reach(x, y, value, alpha / 2), 0, 3)
    expected = reach(x, y, 0, alpha), 2 * reach(x, y, 0, alpha), quantification
    assert_allclose((found.decision, found.detection, found.quantification), expected, rtol=1e-5)


def test_limits_follow_noise_that_grows_and_are_infinite_without_a_signal():
    rng = np.random.default_rng(0)
    x = np.linspace(0, 10, 3000)
    found = RobustRegressor().fit(x[:, None], x + (0.2 + 0.1 * x) * rng.normal(size=3000)).limits(0, 0.05)
    assert_allclose((found.decision, found.detection), (0.329, 0.658 / (1 - 0.1645)), rtol=0.2)
    x, y = standards(0)
    assert RobustRegressor().fit(x[:, None], y).limits(0).quantification == np.inf
    with pytest.raises(ValueError, match="from x1 = 0 upwards"):
        RobustRegressor(terms="log(x1)").fit(x[:, None], y).limits(0)


@pytest.mark.parametrize(
    ("slope", "reading", "side"), [(14, 0, "below"), (14, 200, "above"), (-14, 200, "below")]
)
def test_a_reading_outside_the_standards_names_its_side(slope, reading, side):
    x, y = standards(slope)
    with pytest.warns(UserWarning, match=side):
        assert np.isnan(RobustRegressor().fit(x[:, None], y).invert(reading, 0)).all()


@pytest.mark.parametrize("pooled", [False, True])
def test_outcomes_are_read_back_from_the_fitted_probability(pooled):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"dose": np.repeat(np.arange(8.0), 40), "sex": np.tile(["f", "m"], 160)})
    rows["dead"] = 1.0 * (rows["dose"] - 4 + (rows["sex"] == "m") > rng.logistic(size=320))
    peer = sm.Logit(rows["dead"], np.c_[np.ones(320), rows["dose"], rows["sex"] == "m"]).fit(disp=0)
    dose = (np.log(0.8 / 0.2) - peer.params.iloc[[0, 2]].sum()) / peer.params.iloc[1]
    error = np.sqrt([1, dose, 1] @ peer.cov_params() @ [1, dose, 1]) / peer.params.iloc[1]
    if pooled:
        rows = rows.groupby(["dose", "sex"], as_index=False).mean()
    for cov_type, tolerance in (("classical", 1e-3), ("robust", 0.15)):
        model = RobustRegressor("bernoulli", cov_type=cov_type)
        model.fit(rows[["dose", "sex"]], rows["dead"], np.full(16, 20) if pooled else None)
        found = model.invert(0.8, "dose", pd.DataFrame({"sex": ["m"]}))[0]
        assert_allclose(found, dose + 1.95996 * error * np.array([0, -1, 1]), atol=tolerance)
