"""What scikit-learn users expect of an estimator, and of its reading of a frame."""

import datetime
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.feature_selection import SelectFromModel
from sklearn.model_selection import GridSearchCV

from steadfit import LinearSVR, RobustKernelRegressor, RobustRegressor
from steadfit.losses import Huber, Quantile


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def frame(rng):
    return pd.DataFrame(
        {"customer_id": 500 + np.arange(90), "a": rng.normal(size=90), "b": rng.normal(size=90)}
    )


def test_a_column_that_is_left_out_is_named_and_keeps_its_place(frame, rng):
    y = 3 * frame.a + 0.1 * rng.normal(size=90)
    frame.loc[5, "b"] *= 1e4
    with pytest.warns(UserWarning, match="'customer_id' is an identifier"):
        model = RobustRegressor().fit(frame, y + frame.b.mask(frame.index == 5, 0) / 2)
    assert model.column_names_ == list(model.feature_names_in_)
    assert_allclose(model.coef_, [0, 3, 0.5], atol=0.05)
    assert model.conf_int().shape == model.covariance_[:, :2].shape == (4, 2)
    assert model.column_names_[model.suspects_.listed[0].column] == "b"
    assert list(SelectFromModel(RobustRegressor()).fit(frame, y).get_feature_names_out()) == ["a"]
    assert RobustKernelRegressor().fit(frame, y).gamma_.shape == (3,)
    with pytest.warns(UserWarning, match="feature names"):
        assert_allclose(model.predict(frame.to_numpy()), model.predict(frame))


def test_a_declared_category_is_never_an_identifier(rng):
    codes = np.arange(101) // 2
    frame = pd.DataFrame({"g": pd.Categorical([f"g{code}" for code in codes]), "x": rng.normal(size=101)})
    y = rng.normal(size=51)[codes] + 0.01 * rng.normal(size=101)
    assert RobustRegressor("squared").fit(frame, y).score(frame, y) > 0.99


@pytest.mark.parametrize("labels", [["4", "6", "8", "rotary"], ["1", "2", "3", ">3"]])
def test_a_word_among_a_few_numbers_makes_a_category(labels, rng):
    frame = pd.DataFrame({"c": labels[:3] * 20 + labels[3:]})
    assert RobustRegressor().fit(frame, rng.normal(size=61)).column_names_ == [f"c={each}" for each in labels]


def test_spellings_of_a_level_are_one_level(rng):
    cities = ["Oslo", "Bergen"] * 20 + ["OSLO"]
    y = 3.0 * (np.array(cities) != "Bergen") + 0.1 * rng.normal(size=41)
    model = RobustRegressor().fit(pd.DataFrame({"city": cities}), y)
    assert model.column_names_ == ["city=Bergen", "city=Oslo"]
    assert np.ptp(model.predict(pd.DataFrame({"city": ["Oslo", "oslo", "Oslo."]}))) == 0


@pytest.mark.parametrize(
    "write",
    [
        lambda hours: datetime.timedelta(hours=hours),
        lambda hours: datetime.time(int(hours), round(hours % 1 * 60)),
        lambda hours: f"{int(hours)}:{round(hours % 1 * 60):02}:00",
        lambda hours: str(pd.Timedelta(hours=hours)),
        lambda hours: f"2025-03-01T{int(hours):02}:{round(hours % 1 * 60):02}:00Z",
        lambda hours: f"20250301:{int(hours):02}{round(hours % 1 * 60):02}",
    ],
)
def test_durations_and_times_count_days(write, rng):
    hours = np.arange(40) / 2
    frame = pd.DataFrame({"t": pd.Series(map(write, hours.tolist()), dtype=object), "x": rng.normal(size=40)})
    assert_allclose(RobustRegressor("squared", alpha=0).fit(frame, hours).coef_, [24, 0], atol=1e-6)


@pytest.mark.parametrize("name", ["No", "Order"])
def test_a_counter_is_left_out_though_its_first_rows_are_gone(name, rng):
    frame = pd.DataFrame({name: np.arange(6, 41), "x": rng.normal(size=35)})
    assert RobustRegressor().fit(frame, frame.x + rng.normal(size=35)).coef_[0] == 0


def test_a_missing_duration_is_no_target(rng):
    y = pd.to_timedelta([1, 2, None, 4, 5], "D")
    with pytest.raises(ValueError, match=r"y contains NaN \(first in row 2"):
        RobustRegressor().fit(rng.normal(size=(5, 1)), y)


def test_numbered_columns_are_counted(rng):
    X = pd.DataFrame(rng.normal(size=(30, 3)))
    with pytest.raises(ValueError, match="3 features"):
        RobustRegressor().fit(X[[0, 1]], X[0]).predict(X)


def test_an_array_that_only_speaks_dasks_protocol_is_in_memory(rng):
    class Labelled(np.ndarray):
        def __dask_graph__(self):
            return None

    X = rng.normal(size=(30, 2))
    assert_allclose(RobustRegressor().fit(X.view(Labelled), X[:, 0]).coef_, [1, 0], atol=1e-6)


def test_results_that_do_not_exist_are_absent_attributes(rng):
    model = RobustRegressor().fit(rng.normal(size=(15, 60)), rng.normal(size=15))
    assert not hasattr(model, "p_values_")
    assert "coef_" in dir(model) and "RobustRegressor" in model._repr_html_()
    with pytest.raises(ValueError, match="rows"):
        model.conf_int()


def test_a_failed_refit_leaves_the_old_model(frame):
    model = RobustRegressor().fit(frame, frame.a)
    before = model.predict(frame)
    with pytest.raises(ValueError, match="infinity"):
        model.fit(pd.DataFrame({"z": [1, np.inf, 3]}), [1, 2, 3])
    assert_array_equal(model.predict(frame), before)


def test_a_failed_refit_leaves_the_old_linear_svr(rng):
    X = rng.normal(size=(30, 2))
    model = LinearSVR().fit(X, X[:, 0])
    before = model.predict(X)
    with pytest.raises(ValueError, match="infinity"):
        model.fit([[1], [np.inf], [3]], [1, 2, 3])
    assert_array_equal(model.predict(X), before)


def test_a_large_pickle_is_about_as_small_as_the_model_file(tmp_path, rng):
    X = rng.normal(size=(60_000, 8))
    model = RobustRegressor().fit(X, X[:, 0] + rng.normal(size=len(X)) + 50 * (np.arange(len(X)) < 5))
    model.save(tmp_path / "model.json")
    dumped = pickle.dumps(model)
    assert len(dumped) < 2 * (tmp_path / "model.json").stat().st_size
    assert_array_equal(pickle.loads(dumped).inlier_mask_, model.inlier_mask_)
    assert not hasattr(pickle.loads(dumped), "residuals_")


def test_several_quantiles_are_scored_by_the_middle_one(frame, rng):
    y = frame.a + rng.normal(size=90)
    scores = [
        RobustRegressor(Quantile(at), alpha=0).fit(frame, y).score(frame, y) for at in ([0.1, 0.5], 0.5)
    ]
    assert scores[0] == pytest.approx(scores[1])


def test_a_named_loss_takes_nested_parameters(frame):
    search = GridSearchCV(RobustRegressor("huber"), {"loss__delta": [2.0]}, cv=2).fit(frame, frame.a)
    assert search.best_estimator_.loss_ == Huber(2.0)
