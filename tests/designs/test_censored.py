"""Censored targets, against R's survreg, SciPy's distributions and the truth."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats
from sklearn.model_selection import cross_val_predict

import steadfit
from steadfit import RobustKernelRegressor, RobustRegressor
from steadfit.losses import Censored

# survival's survreg(Surv(low, high, type = "interval2") ~ X, dist) on `lives()`, with rel.tolerance = 1e-13:
# the coefficients, their standard errors and the scale.
SURVREG = {
    "gaussian": [2.9945270, 1.1430676, -0.7152628, 0.1394879, 0.1574522, 0.1531062, 1.4205234],
    "logistic": [2.9620013, 1.1363071, -0.7206349, 0.1377681, 0.1545246, 0.1497209, 0.8251600],
    "student_t": [2.9448631, 1.1245641, -0.7187738, 0.1364674, 0.1522235, 0.1479302, 1.1929142],
    "extreme": [3.6421880, 1.2021354, -0.6346256, 0.1532462, 0.1669121, 0.1574905, 1.4321954],
    "lognormal": [1.0111980, 0.3991389, -0.2432546, 0.0477095, 0.0539219, 0.0523703, 0.4850179],
    "loglogistic": [1.0100468, 0.3977363, -0.2431480, 0.0470817, 0.0523777, 0.0509284, 0.2819942],
    "weibull": [1.2235515, 0.3959716, -0.2070637, 0.0497336, 0.0552203, 0.0515602, 0.4641186],
}


def lives():
    """Censored on both sides."""
    rng = np.random.default_rng(3)
    X = rng.normal(size=(120, 2))
    y = np.exp(1 + X @ [0.4, -0.2] + 0.3 * rng.logistic(size=120))
    return X, y.clip(1.5, 5), 1 * (y > 5) - (y < 1.5)


def detected(seed, rows=200, noise=np.random.Generator.standard_normal):
    """X, the true y, y with 40% under a limit, and the sides. The slopes are 1 and −0.5."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 2))
    true = X @ [1, -0.5] + noise(rng, size=rows)
    limit = np.quantile(true, 0.4)
    return X, true, np.maximum(true, limit), -1 * (true < limit)


@pytest.mark.parametrize("law", SURVREG)
def test_a_named_law_is_survreg(law):
    X, y, sides = lives()
    model = RobustRegressor(Censored(law), alpha=0, cov_type="classical").fit(X, y, censored=sides)
    found = [model.intercept_, *model.coef_, *model.coef_table()["std_error"], model.loss_.scale]
    assert_allclose(found, SURVREG[law], atol=1e-6)


def test_gumbel_s_law_with_weights_maximises_scipy_s_likelihood():
    X, y, sides = lives()
    weights = np.arange(len(y)) % 3

    def cost(p):
        law = stats.gumbel_r(p[0] + X @ p[1:3], np.exp(p[3]))
        return -weights @ np.choose(sides + 1, [law.logcdf(y), law.logpdf(y), law.logsf(y)])

    model = RobustRegressor(Censored("gumbel"), alpha=0).fit(X, y, weights, censored=sides)
    best = optimize.minimize(cost, [2, 0, 0, 0]).x
    assert_allclose([model.intercept_, *model.coef_, np.log(model.loss_.scale)], best, atol=1e-4)


def test_intervals_cover_the_slopes_and_bands_the_true_values():
    held, inside = [], []
    for seed in range(40):
        X, true, y, sides = detected(seed, 100)
        model = RobustRegressor().fit(X, y, censored=sides)
        low, high = model.conf_int()[1:].T
        held.extend((low < [1, -0.5]) & (high > [1, -0.5]))
        if seed < 8:
            low, high = model.predict_interval(X, 0.9).T
            inside.extend((low < true) & (true < high))
    assert np.mean(held) >= 0.92
    assert 0.87 < np.mean(inside) < 0.95


@pytest.mark.parametrize(("noise", "law"), [("normal", "gaussian"), ("gumbel", "gumbel")])
@pytest.mark.parametrize("link", ["identity", "log"])
def test_the_law_and_its_scale_are_chosen_and_gross_errors_found(noise, law, link):
    X, _, y, sides = detected(1, 600, getattr(np.random.Generator, noise))
    wrong = np.flatnonzero(sides == 0)[:6]
    y[wrong] += 25
    model = RobustRegressor().fit(X, np.exp(y) if link == "log" else y + 10, censored=sides)
    assert (model.loss_.law, model.model_.link.name) == (law, link)
    assert np.flatnonzero(~model.inlier_mask_).tolist() == wrong.tolist()
    assert_allclose(model.coef_, [1, -0.5], atol=0.12)


def test_groups_of_copies_tell_no_more_than_one_copy():
    X, _, y, sides = detected(2)
    copies = np.arange(200).repeat(4)
    one = RobustRegressor("censored").fit(X, y, censored=sides)
    four = RobustRegressor("censored").fit(X[copies], y[copies], groups=copies, censored=sides[copies])
    assert_allclose(four.coef_table()["std_error"], one.coef_table()["std_error"], rtol=0.05)


def test_a_level_with_only_limits_has_no_estimate():
    X, _, y, sides = detected(3)
    site = np.where((sides < 0) & (X[:, 0] < -1), "clean", "other")
    model = RobustRegressor().fit(pd.DataFrame({"x": X[:, 0], "site": site}), y, censored=sides)
    table = model.coef_table().set_index("term")
    assert np.isnan(table.loc["site=clean", "std_error"]) and table.loc["x", "std_error"] > 0


def test_an_exact_line_and_more_columns_than_rows_are_fitted():
    X, _, y, sides = detected(4, 40)
    line = X @ [1, 2]
    assert_allclose(RobustRegressor().fit(X, line.clip(0), censored=-1 * (line < 0)).coef_, [1, 2], atol=1e-4)
    wide = np.random.default_rng(0).normal(size=(40, 60))
    assert np.abs(RobustRegressor().fit(wide, y, censored=sides).coef_).max() < 0.5


def test_a_named_column_goes_through_cross_validation_and_a_model_file(tmp_path):
    X, true, y, sides = detected(5)
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "under": sides})
    predicted = cross_val_predict(RobustRegressor(), frame, y, cv=2, params={"censored": "under"})
    assert abs(np.mean(predicted - true)) < 0.15
    model = RobustRegressor().fit(frame, np.exp(y), censored="under")
    model.save(tmp_path / "m.json")
    loaded = steadfit.load(tmp_path / "m.json")
    assert loaded.summary() == model.summary() and "an upper limit in 80 rows" in model.summary()
    assert_allclose(loaded.predict_interval(frame[["a", "b"]]), model.predict_interval(frame))


def test_a_pile_at_the_largest_value_is_pointed_out():
    X, true, _, _ = detected(6)
    assert "give censored=1" in RobustRegressor().fit(X, np.minimum(true, 1.5)).summary()
    assert "censored" not in RobustRegressor().fit(X, np.where(np.arange(200) < 8, 9999, true)).summary()
    assert "censored" not in RobustRegressor(link="logit").fit(X, (0.7 + true / 6).clip(0, 1)).summary()


@pytest.mark.parametrize(
    ("model", "sides", "message"),
    [
        (RobustRegressor(), np.ones(200), "Every target is censored"),
        (RobustRegressor(), np.full(200, 2), "censored must be -1"),
        (RobustRegressor("huber"), np.arange(200) % 2, "needs a law of the noise"),
        (RobustRegressor(Censored("weibull")), np.arange(200) % 2, "y must be above zero"),
        (RobustKernelRegressor(), np.arange(200) % 2, "takes no censored target"),
    ],
)
def test_refusals_name_their_cause(model, sides, message):
    X, _, y, _ = detected(7)
    with pytest.raises(ValueError, match=message):
        model.fit(X, y, censored=sides)
