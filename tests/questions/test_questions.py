import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats

from steadfit import (
    SVR,
    LinearSVR,
    RobustCurveRegressor,
    RobustKernelRegressor,
    RobustRegressor,
    fit_each,
    load,
)
from steadfit.losses import Quantile
from steadfit.report import each, plots


def table(rows=90, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"x": rng.uniform(1, 5, rows), "z": rng.normal(size=rows)})
    X["g"] = np.resize(["a", "b", "c"], rows)
    return X, 2 + X["x"] * (1 + (X["g"] == "b")) - X["z"] + 0.5 * rng.normal(size=rows)


def test_two_levels_with_unequal_noise_get_welchs_test():
    rng = np.random.default_rng(1)
    a, b = rng.normal(0, 1, 20), rng.normal(1, 3, 5)
    model = RobustRegressor("squared").fit(pd.DataFrame({"g": ["a"] * 20 + ["b"] * 5}), np.append(a, b))
    welch = stats.ttest_ind(b, a, equal_var=False)
    assert model.term_table()["statistic"][0] == pytest.approx(welch.statistic**2)
    assert model.compare("g")["p_value"][0] == pytest.approx(welch.pvalue, rel=0.05)


def test_means_outlast_dependent_columns_and_saving(tmp_path):
    X, y = table()
    model = RobustRegressor("squared").fit(X.assign(both=X["x"] + X["z"]), y)
    model.save(tmp_path / "model.json")
    peer = smf.ols("y ~ x + z + g", X.assign(y=y)).fit(cov_type="HC2")
    expected = peer.get_prediction(X[:3].assign(x=X["x"].mean(), z=X["z"].mean()))
    for fit in (model, load(tmp_path / "model.json")):
        assert_allclose(fit.means("g")["estimate"], expected.predicted_mean)
        assert_allclose(fit.means("g")["std_error"], expected.se_mean)
        assert fit.compare("both")["estimate"].isna().all()


def test_an_empty_cell_costs_only_the_means_that_need_it():
    rng = np.random.default_rng(2)
    X = pd.DataFrame({"g": rng.choice(list("abc"), 200), "h": rng.choice(list("stuvw"), 200)})
    X = X[(X["g"] != "a") | (X["h"] != "u")]
    y = pd.Series(rng.normal(size=len(X)), X.index)
    expected = y.groupby([X["h"], X["g"]]).mean().unstack() @ X["g"].value_counts(normalize=True)
    assert_allclose(RobustRegressor("squared", terms="g*h").fit(X, y).means("h")["estimate"], expected)


def test_a_level_of_zeros_does_not_borrow_the_mean_of_the_other():
    X, rng = table()[0][["g"]], np.random.default_rng(0)
    X["open"] = np.where(np.arange(90) < 60, "yes", "no")
    y = rng.poisson(9, 90) * (X["open"] == "yes")
    model = RobustRegressor("poisson").fit(X, y)
    assert_allclose(model.means("open")["estimate"], [np.nan, y[:60].mean()], rtol=0.01)
    assert model.compare("open")["estimate"].isna().all()
    assert_allclose(model.means("g")["estimate"], y[:60].groupby(X["g"]).mean())


def test_a_suspect_costs_its_level_a_degree_of_freedom():
    y = np.append(np.random.default_rng(0).normal(size=200), [-1.5, -1, 0, 1, 1.5, 500])
    model = RobustRegressor().fit(pd.DataFrame({"g": ["a"] * 200 + ["b"] * 6}), y)
    assert model.means("g")["df"][1] == pytest.approx(5 - 1 - 1)


def test_a_saved_model_gives_the_same_robust_answers(tmp_path):
    X, y = table(40)
    model = RobustRegressor(terms="x*g + z").fit(X, y + np.sin(X.index**2) * 3 * (X["g"] == "c"))
    model.save(tmp_path / "model.json")
    for ask in (
        lambda model: model.term_table(),
        lambda model: model.means("g"),
        lambda model: model.compare("g", against="c"),
        lambda model: model.compare("x", by="g"),
    ):
        pd.testing.assert_frame_equal(ask(load(tmp_path / "model.json")), ask(model))


def test_a_bend_is_tested_and_its_absence_is_told():
    X, y = table(200)
    model = RobustRegressor(terms="curve(x) + curve(z) + x*g").fit(X, y + X["z"] ** 2)
    p_values = model.term_table().set_index("term")["p_value"]
    assert p_values["curve(z)"] < 1e-6 < 0.05 < p_values["curve(x)"]
    assert "No bend was found" in RobustRegressor(terms="x*g + z").fit(X, y).summary()
    assert "No bend" not in RobustRegressor(terms="x*g + z").fit(X, y + X["z"] ** 2).summary()


def test_uneven_noise_is_no_bend():
    rng = np.random.default_rng(0)
    X, model = pd.DataFrame({"x": rng.uniform(0, 1, 120)}), RobustRegressor("squared", terms="curve(x)")
    fits = (model.fit(X, rng.normal(size=120) * (0.3 + X["x"])) for _ in range(40))
    assert sum(fit.term_table()["p_value"][1] < 0.05 for fit in fits) <= 4


def test_an_event_study_gets_a_base_year():
    X = pd.MultiIndex.from_product([list("abcdefgh"), ["y1", "y2", "y3", "y4"]], names=["state", "year"])
    X = X.to_frame(index=False).assign(treated=lambda X: (X["state"] < "e") * 1.0)
    y = np.random.default_rng(0).normal(size=32) + 3 * X["treated"] * (X["year"] > "y2")
    model = RobustRegressor(terms="state + year + treated:year").fit(X, y)
    gaps = y.groupby([X["treated"], X["year"]]).mean().unstack().diff().iloc[1]
    for base in (None, "y2"):
        found = model.coef_table(reference=base).query("term.str.contains(':')")
        assert_allclose(found["estimate"], gaps - gaps[base or "y1"], atol=1e-9)
        assert (found["std_error"] > 0).sum() == 3 and found["std_error"].notna().all()


def test_unknown_names_list_the_known_ones():
    model = RobustRegressor().fit(*table())
    for ask, message in [
        (lambda: model.means("h"), "no column 'h'. It has 'x', 'z', 'g'"),
        (lambda: model.compare("g", against="d"), "no level 'd'. It has 'a', 'b', 'c'"),
        (lambda: model.coef_table(reference={"g": "d"}), "no level 'd'. It has 'a', 'b', 'c'"),
        (lambda: model.compare("g", by="z"), "z is a number"),
        (lambda: model.predict_interval(table()[0], of="sum"), "'row', 'mean' or 'total'"),
        (lambda: model.centile(*table()), "several quantiles"),
    ]:
        with pytest.raises(ValueError, match=message):
            ask()


def test_a_total_has_the_textbooks_interval():
    (X, y), new = table(), table(12, seed=1)[0]
    model = RobustRegressor(terms="x*g + z", cov_type="classical").fit(X, y)
    fit = smf.ols("y ~ x*g + z", X.assign(y=y)).fit()
    sums = smf.ols("x ~ x*g + z", new).exog.sum(axis=0)
    half = stats.t.ppf(0.95, fit.df_resid) * (sums @ fit.cov_params() @ sums + 12 * fit.scale) ** 0.5
    assert_allclose(model.predict_interval(new, of="total"), fit.predict(new).sum() + np.array([-half, half]))


def test_a_total_allows_for_serial_noise():
    from scipy.signal import lfilter

    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=(1500, 1)), lfilter([1], [1, -0.7], rng.normal(size=1500))
    model = RobustRegressor().fit(x := x + 1000, x[:, 0] + noise, time=np.arange(1500))
    # The long-run standard deviation of this noise is 1/(1 − 0.7).
    half = 1.645 * (300 + 300**2 / 1500) ** 0.5 / 0.3
    assert np.ptp(model.predict_interval(x[:300], of="total")) / 2 == pytest.approx(half, rel=0.2)
    half = 1.645 / 1500**0.5 / 0.3
    assert np.ptp(model.predict_interval([[1000]], of="mean")) / 2 == pytest.approx(half, rel=0.2)


def test_contributions_add_up_and_split_a_product_fairly():
    X, y = table()
    X.index += 100
    model = RobustRegressor(terms="x*g + curve(z)", link="log").fit(X, y.to_numpy() + 3)
    holed = X.assign(z=X["z"].mask(X.index == 100), g=X["g"].mask(X.index == 101, "new"))
    parts = model.contributions(holed)
    assert parts.index.equals(X.index) and list(parts) == list(X)
    assert_allclose(np.exp(model.baseline_ + parts.sum(axis=1)), model.predict(holed))
    A = X[["x", "z"]].to_numpy()
    product = RobustRegressor("squared", alpha=0, terms="x1*x2").fit(A, A.prod(axis=1))
    # Shapley's value for x1 is its change times the mean of x2's old and new value.
    means = A.mean(axis=0)
    assert_allclose(product.contributions(A), (A - means) * (A + means)[:, ::-1] / 2, atol=1e-8)


def test_centiles_and_the_curves_that_are_drawn():
    from matplotlib.figure import Figure

    rng = np.random.default_rng(0)
    X = pd.DataFrame({"age": rng.uniform(1, 9, 1500)})
    model = RobustRegressor(Quantile([0.9, 0.1, 0.5]), terms="curve(age)")
    model.fit(X, np.log(X["age"]) + 0.1 * rng.normal(size=1500))
    scores = np.array([-2, -0.5, 0, 1.0])
    found = model.centile(pd.DataFrame({"age": [4.0] * 4}), np.log(4) + 0.1 * scores)
    assert_allclose(found, 100 * stats.norm.cdf(scores), atol=5)
    line = plots.plot_fit(model, ax=Figure().add_subplot()).lines[0]
    assert_allclose(line.get_ydata(), model.predict(pd.DataFrame({"age": line.get_xdata()}))[:, 0])


def test_a_category_is_plotted_with_the_intervals_of_its_means():
    from matplotlib.figure import Figure

    model = RobustRegressor().fit(*table())
    bars = plots.plot_effect(model, "g", ax=Figure().add_subplot()).collections[-1].get_segments()
    assert_allclose(np.array(bars)[:, :, 1], model.means("g")[["low", "high"]])


def test_each_group_gets_the_fit_that_it_would_get_alone():
    X, y = table()
    X["w"], y[4] = np.arange(90) % 4 + 1.0, 99.0
    X, y = X.assign(g=X["g"].mask(X.index > 86, "bad")), y.mask(y.index == 88)
    found = fit_each(RobustRegressor(), X.drop(columns="w"), y, "g", sample_weight=X["w"])
    for label in "abc":
        own, rows = found[found["g"] == label], X["g"] == label
        alone = RobustRegressor().fit(X.loc[rows, ["x", "z"]], y[rows], X["w"][rows])
        pd.testing.assert_frame_equal(
            own[list(alone.coef_table())].reset_index(drop=True), alone.coef_table()
        )
        assert_allclose(own[["rows", "suspects", "rmse"]], [[29, label == "b", alone.quality_.rmse]] * 3)
        assert own["problem"].isna().all()
    assert found.iloc[-1]["g"] == "bad" and "NaN" in found.iloc[-1]["problem"]


def test_groups_share_a_reference_and_keep_their_labels():
    X, y = table()
    ids = 2**60 + (np.arange(90) > 43)  # The second group's commonest level is c.
    found = fit_each(RobustRegressor(), pl.from_pandas(X).with_columns(id=ids), y, ["id"])
    assert found["id"].unique().sort().to_list() == [2**60, 2**60 + 1]
    assert found.filter(pl.col("std_error") == 0)["term"].to_list() == ["g=a", "g=a"]
    flat = fit_each(RobustRegressor(), X.assign(z=X["z"].mask(X["g"] == "a", 1)), y, "g").iloc[2]
    assert np.isnan(flat["estimate"]) and flat["problem"] == "These rows cannot tell the effect of z."
    with pytest.raises(ValueError, match=r"No group could be fitted.*'q'"):
        fit_each(RobustRegressor(terms="q"), X, y, "g")


@pytest.mark.parametrize(
    "model", [RobustCurveRegressor("a + b*x"), LinearSVR(C=100), SVR(), RobustKernelRegressor()], ids=repr
)
def test_any_estimator_is_fitted_to_each_group(model):
    X, y = table(60)
    found = fit_each(model, X[["x"]].to_numpy(), y + X["z"], X["g"] == "b")
    assert found["rmse"].between(0.3, 1.2).all()
    if found["term"].notna().any():
        assert_allclose(found["estimate"][1::2], [1, 2], atol=0.3)


def test_other_processes_give_the_same_table(monkeypatch):
    from joblib import parallel_config

    X, y = table()
    alone = fit_each(RobustRegressor(), X, y, np.arange(90) // 15, n_jobs=1)
    monkeypatch.setattr(each, "TRIAL_SECONDS", 0)
    monkeypatch.setattr(each, "WORTH_SHARING", 0)
    with parallel_config("multiprocessing"):
        pd.testing.assert_frame_equal(fit_each(RobustRegressor(), X, y, np.arange(90) // 15, n_jobs=2), alone)
