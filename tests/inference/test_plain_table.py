"""The default's table, repeated in statsmodels and R from the rows that it says it used."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from sklearn.model_selection import KFold, cross_val_predict

import steadfit
from steadfit import RobustRegressor


def panel():
    """18 firms over up to 12 years, with noise for each firm and each year."""
    rng = np.random.default_rng(0)
    firm, year = np.divmod(np.flatnonzero(rng.random(216) < 0.8), 12)
    x, noise = (
        rng.normal(size=18)[firm] + rng.normal(size=12)[year] + rng.normal(size=len(firm)) for _ in "xe"
    )
    return pd.DataFrame({"x": x, "firm": firm, "year": year, "staff": 1.0 + firm % 4}), x + noise


@pytest.mark.parametrize("cov_type", ["robust", "classical"])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("noise", ["laplace", "uniform", "exponential"])
def test_statsmodels_repeats_the_table_whatever_was_tuned(noise, weighted, cov_type, rng):
    frame = pd.DataFrame({"a": rng.normal(size=300), "b": rng.uniform(1, 3, 300)})
    frame["kind"] = rng.choice(["p", "q", "r"], 300, p=[0.6, 0.3, 0.1])
    y = frame["a"] + (frame["kind"] == "q") + frame["b"] * getattr(rng, noise)(size=300)
    y[:5], frame.loc[5:24, "a"] = y[:5] + 500, np.nan
    weights = rng.integers(1, 9, 300) if weighted else np.ones(300)
    model = RobustRegressor(cov_type=cov_type).fit(frame, y, weights if weighted else None)
    used, table = model.row_table()["used"], model.coef_table().dropna(subset="df")

    def peer(rows):
        problem = smf.wls("y ~ a + b + kind", frame.assign(y=y)[rows], weights=weights[rows])
        return problem.fit(cov_type="HC2" if cov_type == "robust" else "nonrobust")

    order = ["Intercept", "a", "b", "kind[T.q]", "kind[T.r]"]
    assert not used[:25].any() and used.sum() > 270
    assert_allclose(table["estimate"], peer(used).params[order])
    assert_allclose(table["std_error"], peer(used).bse[order])
    assert_allclose(table["all_rows"], peer(frame["a"].notna()).params[order])
    if cov_type == "classical":
        assert_allclose(table[["low", "high"]], peer(used).conf_int().loc[order])
        assert_allclose(table["p_value"], peer(used).pvalues[order], atol=1e-12)


def test_two_arms_get_welch_s_error_and_the_freedom_of_their_sizes(rng):
    """Under noise of one size, Satterthwaite's formula needs only the sizes."""
    arm, y = np.arange(35) < 5, rng.normal(size=35)
    row = RobustRegressor("squared").fit(1.0 * arm[:, None], y).coef_table().iloc[1]
    assert row["std_error"] == pytest.approx((y[:5].var(ddof=1) / 5 + y[5:].var(ddof=1) / 30) ** 0.5)
    assert row["df"] == pytest.approx((1 / 5 + 1 / 30) ** 2 / (1 / 25 / 4 + 1 / 900 / 29))


def test_weights_count_once_unless_they_are_frequencies(rng):
    x, weights = rng.normal(size=(50, 1)), rng.integers(1, 6, 50)
    y = x[:, 0] + rng.normal(size=50)
    once, scaled = (RobustRegressor().fit(x, y, each).standard_errors_ for each in (weights, 1e6 * weights))
    assert_allclose(once, sm.WLS(y, sm.add_constant(x), weights).fit(cov_type="HC2").bse)
    assert_allclose(scaled, once)
    repeated = sm.OLS(y.repeat(weights), sm.add_constant(x.repeat(weights))).fit(cov_type="HC2")
    assert_allclose(RobustRegressor(weights="frequency").fit(x, y, weights).standard_errors_, repeated.bse)


# R's vcovCL(lm(y ~ x), cluster, type = "HC2") on `panel()`.
@pytest.mark.parametrize(
    ("related", "expected"),
    [
        ({"groups": "firm"}, [0.3256602026, 0.0836587248]),
        ({"groups": ["firm", "year"]}, [0.4341671737, 0.1103508585]),
        ({"groups": "firm", "time": "year"}, [0.4341671737, 0.1103508585]),
    ],
)
@pytest.mark.parametrize(
    "store", [lambda each: each, lambda each: dd.from_pandas(each, 2)], ids=["pandas", "dask"]
)
def test_named_groups_give_the_errors_of_r_s_sandwich(related, expected, store, tmp_path):
    frame, y = panel()
    X = frame[["x", *np.hstack(list(related.values()))]]
    RobustRegressor().fit(store(X), store(pd.Series(y)), **related).save(tmp_path / "m.json")
    assert_allclose(steadfit.load(tmp_path / "m.json").standard_errors_, expected)


@pytest.mark.parametrize("spread", [0, 1.5])
def test_shares_of_trials_get_binomial_errors_unless_they_vary_more(spread, rng):
    dose, trials = np.linspace(-2, 2, 14), rng.integers(20, 60, 14)
    hits = rng.binomial(trials, 1 / (1 + np.exp(-dose - spread * rng.normal(size=14))))
    model = RobustRegressor(link="logit").fit(dose[:, None], hits / trials, trials)
    peer = sm.GLM(np.c_[hits, trials - hits], sm.add_constant(dose), sm.families.Binomial()).fit(tol=1e-12)
    assert_allclose(model.coef_table()["estimate"], peer.params, rtol=1e-6)
    if spread:
        assert (model.standard_errors_ > 2 * peer.bse).all()
    else:
        assert_allclose(model.standard_errors_, peer.bse, rtol=1e-5)
        assert f"on {trials.sum()} trials" in model.summary()


def test_the_summary_says_that_one_treated_group_gives_no_p_value():
    frame, y = panel()
    X = frame[["x", "firm"]].assign(treated=1.0 * (frame["firm"] == 3))
    model = RobustRegressor().fit(X, y, groups="firm")
    assert model.coef_table()["p_value"].isna().tolist() == [False, False, True]
    assert "one treated group" in " ".join(model.summary().split())


@pytest.mark.parametrize("named", [{"exposure": "staff"}, {"groups": "firm"}, {"time": "year"}], ids=str)
def test_named_columns_travel_through_cross_validation(named, rng):
    frame = panel()[0]
    y, ((argument, column),) = rng.poisson(frame["staff"] * np.exp(frame["x"] / 4)), named.items()
    found = cross_val_predict(RobustRegressor("poisson"), frame[["x", column]], y, cv=2, params=named)
    for train, test in KFold(2).split(y):
        model = RobustRegressor("poisson").fit(
            frame[["x"]].iloc[train], y[train], **{argument: frame[column][train]}
        )
        exposure = frame[column][test] if argument == "exposure" else None
        assert_allclose(found[test], model.predict(frame[["x"]].iloc[test], exposure))


def test_an_exposure_is_never_assumed(rng):
    frame = panel()[0][["x", "staff"]]
    y = rng.poisson(frame["staff"])
    with pytest.raises(ValueError, match="fitted with an exposure"):
        cross_val_predict(RobustRegressor(), frame[["x"]], y, cv=2, params={"exposure": frame["staff"]})
    model = RobustRegressor().fit(frame, y, exposure="staff")
    expected = model.predict(frame[["x"]], exposure=1) * frame["staff"]
    assert_allclose(model.predict(dd.from_pandas(frame, 2)).compute(), expected)


def test_without_a_penalty_skewed_noise_that_fans_out_leaves_one_slope(rng):
    x = rng.uniform(1, 5, 3000)
    y = x * rng.exponential(size=3000)
    model = RobustRegressor(alpha=0).fit(x[:, None], y)
    assert model.coef_table()["low"][1] < model.coef_[0] < model.coef_table()["high"][1]
    assert model.coef_[0] == pytest.approx(1, abs=0.15)


def test_gaps_under_a_square_bias_neither_its_coefficient_nor_complete_rows(rng):
    frame = pd.DataFrame({"x": rng.uniform(-3, 3, 600), "z": rng.normal(size=600)})
    y = frame["x"] ** 2 + frame["z"] + 0.3 * rng.normal(size=600)
    frame.loc[:119, "x"] = np.nan
    model = RobustRegressor(terms="x + x^2 + z").fit(frame, y)
    assert_allclose([model.intercept_, *model.coef_], [0, 0, 1, 1], atol=0.06)
    assert abs(np.mean((y - model.predict(frame))[:120])) < 0.2


def test_separated_rows_are_not_called_incomplete(rng):
    X = np.c_[rng.normal(size=200), np.arange(200) < 20]
    y = np.maximum(rng.logistic(size=200) < X[:, 0], X[:, 1])
    assert "on 180 rows" in RobustRegressor(link="logit").fit(X, y).summary()
