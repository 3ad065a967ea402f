"""The short cuts that many rows allow change no answer."""

import pickle
import threading
from dataclasses import replace

import numpy as np
import pytest
import statsmodels.api as sm
from threadpoolctl import threadpool_info, threadpool_limits

from steadfit import LinearSVR, RobustRegressor
from steadfit.data.dense import DenseDesign
from steadfit.data.threads import by_blocks, threads_for
from steadfit.inference import band
from steadfit.report.points import Points
from steadfit.solvers.newton import newton
from steadfit.solvers.solve import solve


def table(count, noise=1.0):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(count, 4))
    return X, X.sum(axis=1) + noise * rng.normal(size=count) + 30 * (rng.random(count) < 0.02)


@pytest.mark.parametrize(("noise", "apart"), [(1.0, 1.0), (1e-7, 1.0), (1.0, 1e-4)])
def test_the_sums_from_tuning_give_least_squares_on_the_sound_rows(noise, apart):
    X, y = table(30_000, noise)
    X[:, 0], X[:, 1] = (X[:, 0] + X[:, 1]) / 2, (X[:, 0] + X[:, 1]) / 2 + apart * X[:, 1]
    y -= apart * (X[:, 1] - X[:, 0])
    model = RobustRegressor("squared", alpha=0, reject=True).fit(X, y)
    exact = sm.OLS(y[model.inlier_mask_], sm.add_constant(X[model.inlier_mask_])).fit()
    assert (np.abs(model.coef_ - exact.params[1:]) < 1e-4 * exact.bse[1:]).all()
    assert model.standard_errors_ == pytest.approx(exact.HC2_se, rel=1e-5)


def test_the_sums_do_not_outlive_their_rows():
    problem = RobustRegressor().fit(*table(30_000)).model_.training.estimates[0].problem
    assert replace(problem, strength=0.0).normal
    assert replace(problem, data=problem.data.sample(100)).normal is None


def test_the_number_of_threads_changes_no_digit():
    X, y = table(150_000)
    found = []
    for count in (1, 2):
        with threadpool_limits(count):
            before, model = threadpool_info(), RobustRegressor().fit(X, y)
            found.append((model.summary(), model.coef_.tolist(), model.standard_errors_.tolist()))
            assert threadpool_info() == before
    assert found[0] == found[1]


@pytest.mark.parametrize("shape", [(10_000, 10), (60, 600)])
@pytest.mark.parametrize("model", [RobustRegressor(), LinearSVR()])
def test_a_small_fit_and_its_results_hold_blas_to_one_thread(model, shape, monkeypatch):
    def counts():
        return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}

    seen, matvec = set(), DenseDesign.matvec
    monkeypatch.setattr(DenseDesign, "matvec", lambda *given: seen.update(counts()) or matvec(*given))
    X = np.random.default_rng(0).normal(size=shape)
    with threadpool_limits(2):
        before = counts()
        model.fit(X[:, 1:], X[:, :3].sum(axis=1))
        getattr(model, "quality_", None)
        assert (seen, counts()) == ({1}, before)


def test_tiny_and_heavy_fits_leave_blas_alone():
    for shape in (1000, 10), (50_000, 500):
        with threads_for(shape) as workers:
            assert workers is None


def test_a_limit_on_threads_holds():
    with threadpool_limits(1):
        assert set(by_blocks(lambda _: threading.get_ident(), (10**6, 3), 1000)) == {threading.get_ident()}


def test_threads_raise_overflow_as_the_caller_does_and_carry_on():
    shape = 10**6, 3
    with threadpool_limits(2), np.errstate(over="raise"), threads_for(shape):
        with pytest.raises(FloatingPointError):
            list(by_blocks(lambda _: np.full(10**5, 1e300) ** 2, shape, 1000))
        modes = by_blocks(lambda rows: (np.ones(10**5).sum(), np.geterr()["over"]), shape, 10**4)
        assert list(modes) == [(10**5, "raise")] * 100


@pytest.mark.parametrize("shape", [np.zeros_like, np.tanh, np.abs, lambda x: np.sin(3 * x)])
def test_screening_the_columns_leaves_the_band_as_it_is(shape, monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 8))
    y = X.sum(axis=1) + np.exp(0.15 * shape(X[:, 5])) * rng.normal(size=len(X))
    screened = RobustRegressor("squared").fit(X, y).predict_interval(X)
    monkeypatch.setattr(band, "MANY_ROWS", np.inf)
    assert screened == pytest.approx(RobustRegressor("squared").fit(X, y).predict_interval(X))


@pytest.mark.parametrize("share", [0.0, 0.5, 0.99, 1.0])
def test_extremes_of_some_rows(share):
    rng = np.random.default_rng(0)
    columns, among = rng.normal(size=(40, 600)), rng.random(500) < share
    low, high = DenseDesign(columns).take(slice(500)).extremes(among)
    assert (low == columns[:, :500].min(axis=1, where=among, initial=np.inf)).all()
    assert (high == columns[:, :500].max(axis=1, where=among, initial=-np.inf)).all()


@pytest.mark.parametrize("alpha", ["auto", 1e-3, 1.0])
@pytest.mark.parametrize("rare", [False, True])
def test_the_table_of_many_rows_is_least_squares_with_hc2_errors(alpha, rare):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30_000, 4))
    X[:, 3] = np.arange(len(X)) % 5000 == 0 if rare else X[:, 3]
    y = X.sum(axis=1) + rng.standard_t(3, len(X))
    model = RobustRegressor(alpha=alpha).fit(X, y)
    table, used = model.coef_table(), model.row_table()["used"]
    exact, everything = (sm.OLS(y[rows], sm.add_constant(X[rows])).fit() for rows in (used, slice(None)))
    assert (
        pytest.approx(np.array([exact.params, exact.HC2_se])) == table[["estimate", "std_error"]].to_numpy().T
    )
    assert table["all_rows"].to_numpy() == pytest.approx(everything.params)
    assert table["df"][4] == pytest.approx(5 if rare else 10_000, rel=0.01 if rare else 0.3)


def test_a_far_cell_is_judged_against_the_sound_rows_of_all_blocks():
    X, y = table(150_000)
    X[:, 0] += (trend := np.linspace(0, 100, len(X)))
    y += trend
    X[5, 0], X[149_000, 0] = 95, 1000
    blamed = {each.row: each.column for each in RobustRegressor().fit(X, y).suspects_.listed}
    assert (blamed[5], blamed[149_000]) == (None, 0)


def test_correlation_along_many_rows_is_measured_on_runs_of_them():
    rng = np.random.default_rng(0)
    X, noise = rng.normal(size=(150_000, 2)), rng.normal(size=150_001)
    model = RobustRegressor().fit(X, X[:, 0] + noise[1:] + noise[:-1])
    assert model.model_.findings.structure.correlation == pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize("terms", [None, ". + x1*x2"])
def test_a_summary_changes_no_answer_of_a_large_fit(terms):
    X, y = table(140_000)
    X = np.column_stack([X, np.random.default_rng(1).normal(size=(len(y), 30 - X.shape[1]))])
    X[::50, 0] = np.nan
    fresh, read = (RobustRegressor(terms=terms).fit(X, y) for _ in range(2))
    summary = read.summary()
    assert read.compare("x2").equals(fresh.compare("x2"))
    for name in ("inlier_mask_", "residuals_", "robustness_weights_", "leverage_", "standard_errors_"):
        np.testing.assert_array_equal(getattr(read, name), getattr(fresh, name))
    assert read.row_table().equals(fresh.row_table())
    np.testing.assert_equal(vars(Points.of(read.model_)), vars(Points.of(fresh.model_)))
    assert fresh.summary() == summary
    assert len(pickle.dumps(read)) < X.nbytes / 7


@pytest.mark.parametrize("order", ["C", "F"])
def test_rare_gaps_and_codes_are_found_in_any_block(order):
    X, y = table(140_000)
    X[-1, 0], X[[70_001, 70_002, 139_998], 2] = np.nan, -9999
    with threadpool_limits(2):
        gaps = RobustRegressor().fit(np.asarray(X, order=order), y).model_.encoding.filling.gaps
    assert {(gap.column, gap.code, gap.count) for gap in gaps} == {(0, None, 1), (2, -9999, 3)}


@pytest.mark.parametrize("away", [0.0, 5.0])
def test_students_t_takes_bold_steps_only_from_near_its_minimum(away):
    X = table(30_000)[0]
    y = X.sum(axis=1) + np.random.default_rng(1).standard_t(2, len(X))
    (estimate,) = RobustRegressor("student_t").fit(X, y).model_.training.estimates
    start = estimate.coef + 0.01 + away
    found, cautious = solve(estimate.problem, start), newton(estimate.problem, start, 1e-10, 500, 1.0)
    assert found.coef == pytest.approx(cautious.coef, abs=1e-7)
    assert found.iterations == cautious.iterations if away else found.iterations < cautious.iterations
