import copy
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.utils.estimator_checks import parametrize_with_checks

from steadfit import RobustKernelRegressor, RobustRegressor
from steadfit.model import fitted


@pytest.fixture
def table(rng):
    city = rng.choice(["Bergen", "Oslo", "Troms"], 120, p=[0.2, 0.6, 0.2])
    days, area = rng.integers(0, 900, 120), rng.uniform(30, 150, 120)
    frame = pd.DataFrame({"id": np.arange(120), "city": city, "area": area})
    frame["sold"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D")
    return frame, 3 * area + 0.1 * days - 40 * (city == "Troms") + 5 * rng.normal(size=120)


@parametrize_with_checks([RobustRegressor()])
def test_scikit_learn_protocol(estimator, check):
    check(estimator)


def test_categories_and_dates_match_a_formula(table):
    frame, y = table
    model = RobustRegressor("squared", alpha=0, cov_type="classical").fit(frame, y)
    plain = frame.assign(y=y, sold=(frame.sold - pd.Timestamp("1970-01-01")).dt.days)
    peer = smf.ols("y ~ C(city, Treatment('Oslo')) + area + sold", plain).fit()
    assert model.column_names_ == ["id", "city=Bergen", "city=Oslo", "city=Troms", "area", "sold"]
    assert_allclose(np.r_[model.intercept_, model.coef_], np.insert(peer.params, [1, 2], 0.0), atol=1e-7)
    assert_allclose(model.conf_int(), np.insert(peer.conf_int().to_numpy(), [1, 2], 0.0, axis=0), atol=1e-7)
    assert_allclose(model.predict(frame), peer.fittedvalues)


def test_polars_gives_what_pandas_gives(table):
    frame, y = table
    same = pl.from_pandas(frame)
    assert_allclose(
        RobustRegressor().fit(same, pl.Series(y)).predict_interval(same),
        RobustRegressor().fit(frame, y).predict_interval(frame),
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda frame: frame.iloc[:, ::-1], "same order"),
        (lambda frame: frame.rename(columns={"area": "size"}), "size"),
        (lambda frame: frame.assign(city=frame.city.mask(frame.index == 7)), "'city', row 7"),
        (lambda frame: frame.assign(area=np.inf), "infinity"),
        (lambda frame: np.zeros((2, 4)), "must be a frame"),
    ],
)
def test_unfit_frames_are_refused(table, change, message):
    model = RobustRegressor(missing="refuse").fit(*table)
    for method in (model.predict, model.predict_interval):
        with pytest.raises(ValueError, match=message):
            method(change(table[0]))


def test_an_array_of_objects_is_read_by_position(table):
    frame, y = table
    model, cells = RobustRegressor().fit(frame, y), frame.to_numpy()
    assert_allclose(model.predict_interval(cells), model.predict_interval(frame))
    assert_allclose(RobustRegressor().fit(cells[:, 1:], y).predict(cells[:, 1:]), model.predict(frame))
    with pytest.raises(ValueError, match="the 4 columns"):
        model.predict(cells[:, 1:])
    with pytest.warns(UserWarning, match="only numbers"):
        RobustRegressor().fit(frame[["city", "area"]], y).predict(np.zeros((1, 2)))


def test_a_model_of_a_numeric_frame_takes_arrays_too(dirty):
    X, y = dirty
    model = RobustRegressor().fit(pd.DataFrame(X), y)
    assert_allclose(model.predict(pd.DataFrame(X)), model.predict(X))
    with pytest.raises(ValueError, match="3 features"):
        model.predict(np.c_[X, X])


def test_fitting_and_predicting_compute_no_diagnostics(dirty, monkeypatch):
    monkeypatch.setattr(fitted, "Context", None)
    assert RobustRegressor().fit(*dirty).predict(dirty[0]).shape == (200,)


def test_diagnostics_do_not_see_later_changes_to_the_callers_arrays(dirty):
    X, y = dirty
    expected, model = RobustRegressor().fit(X, y).conf_int(), RobustRegressor().fit(X, y)
    X[:], y[:], model.inlier_mask_[:] = 0, 0, False
    assert_array_equal(model.conf_int(), expected)
    assert model.suspects_.count == 10


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_a_copy_answers_everything_alike(dirty, duplicate):
    model = RobustRegressor().fit(*dirty)
    twin = duplicate(duplicate(model))
    assert_array_equal(twin.predict_interval(dirty[0]), model.predict_interval(dirty[0]))
    per_row = ("residuals_", "robustness_weights_", "leverage_") if duplicate is copy.deepcopy else ()
    for name in ("scale_", "inlier_mask_", "p_values_", *per_row):
        assert_array_equal(getattr(twin, name), getattr(model, name))
    assert twin.suspects_ == model.suspects_


def test_a_pickle_does_not_carry_the_training_matrix(rng):
    X = rng.normal(size=(4000, 50))
    assert len(pickle.dumps(RobustRegressor().fit(X, X[:, 0] + rng.normal(size=4000)))) < X.nbytes / 7


@pytest.mark.parametrize("kind", [RobustRegressor, RobustKernelRegressor])
def test_a_pickle_holds_neither_targets_nor_row_labels(kind, rng):
    X = pd.DataFrame(rng.normal(size=(80, 2)), columns=["a", "b"], index=[f"patient{at}" for at in range(80)])
    y = X["a"] + rng.normal(size=80)
    model = kind(fit_intercept=False) if kind is RobustRegressor else kind()
    dumped = pickle.dumps(model.fit(X, y))
    assert b"patient" not in dumped
    for values in (y.to_numpy(), y.to_numpy() - model.model_.origin.y):
        assert sum(value.tobytes() in dumped for value in values) <= 3  # The range, and the centre.
    with pytest.raises(ValueError, match="no training rows"):
        pickle.loads(dumped).row_table()


@pytest.mark.parametrize("model", [RobustRegressor(terms="curve(a) + b"), RobustKernelRegressor()])
def test_skops_saves_and_loads_a_fit(model, rng):
    import skops.io

    X = pd.DataFrame({"a": rng.normal(size=80), "b": rng.choice(["p", "q"], 80)}, index=np.arange(80) * 2)
    y = X["a"] + 0.1 * rng.normal(size=80) + 50 * (np.arange(80) == 5)
    data = skops.io.dumps(model.fit(X, y))
    loaded = skops.io.loads(data, trusted=skops.io.get_untrusted_types(data=data))
    assert_array_equal(loaded.predict_interval(X), model.predict_interval(X))
    assert loaded.summary() == model.summary()


def test_a_saved_model_keeps_intervals_but_not_rows(table):
    frame, y = table
    model = RobustRegressor("huber").fit(frame, y)
    saved = RobustRegressor.from_model(model.model_.for_saving())
    assert saved.get_params() == model.get_params()
    assert_array_equal(saved.conf_int(), model.conf_int())
    assert_array_equal(saved.predict_interval(frame), model.predict_interval(frame))
    with pytest.raises(AttributeError, match="not saved"):
        _ = saved.inlier_mask_


def test_results_need_a_fit():
    with pytest.raises(NotFittedError):
        _ = RobustRegressor().scale_
