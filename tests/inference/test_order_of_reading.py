"""A fit never changes: no result depends on which others were read, copied or saved before it."""

import copy
import pickle
from dataclasses import FrozenInstanceError, asdict, is_dataclass
from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import steadfit
from steadfit import RobustCurveRegressor, RobustKernelRegressor, RobustRegressor
from steadfit.kernel_model import model as kernel
from steadfit.losses import Quantile
from steadfit.report.points import Points

MODELS = {
    "linear": (RobustRegressor(terms="curve(dose) + age*city"), 120, ["dose", "age", "city"]),
    "quantiles": (RobustRegressor(Quantile([0.25, 0.5])), 120, ["dose", "age", "city"]),
    "coded": (RobustRegressor(), 1000, ["dose", "age", "city", "shop"]),
    "kernel": (RobustKernelRegressor(rank=10), 40, ["dose"]),
    "curve": (RobustCurveRegressor("logistic4"), 60, ["dose", "city"]),
}


def rows(count, columns):
    """With gaps in `age`, and three wrong targets."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"dose": np.exp(rng.uniform(-3, 3, count)), "age": rng.normal(size=count)})
    X["city"], X["shop"] = rng.choice(["Oslo", "Bergen"], count), [f"s{at % 320}" for at in range(count)]
    y = 9 / (1 + 1 / X["dose"]) + 0.3 * rng.normal(size=count) + 40 * (np.arange(count) < 3)
    X.loc[5::20, "age"] = np.nan
    return X[columns], y + X["age"].fillna(0) * ("age" in columns)


def questions(kind, X):
    """Every public result of this kind of estimator, as a function of the fitted one."""
    names = [name for name in dir(kind) if not name.startswith("_")]
    results = [name for name in names if name.endswith("_") and isinstance(getattr(kind, name), property)]
    calls = [
        *[(name, ()) for name in ("summary", "coef_table", "conf_int", "term_table", "row_table")],
        *[(name, (X,)) for name in ("predict", "contributions")],
        *[(name, ("city",)) for name in ("means", "compare")],
        *[("predict_interval", (X, 0.9, None, of)) for of in ("row", "mean", "total")],
        ("coef_table", (0.8, "Bergen") if kind is RobustRegressor else (0.8,)),
        ("centile", (X, np.full(len(X), 4.0))),
        ("invert", ([4.0], "dose", X[:1])),
        ("limits", ("dose", 0.01, X[:1])),
        ("to_sql", ("rows",)),
    ]
    found = {name: partial(read, name, None) for name in results}
    found |= {f"{call[0]} {at}": partial(read, *call) for at, call in enumerate(calls) if call[0] in names}
    return found | {"plotted": lambda model: Points.of(model.model_)}


def read(name, arguments, model):
    return getattr(model, name) if arguments is None else getattr(model, name)(*arguments)


def answer(question, model):
    """In a form that compares to the last bit. A refusal is an answer too."""
    try:
        found = question(model)
    except (ValueError, AttributeError) as error:
        return str(error)
    if isinstance(found, pd.DataFrame):
        return found.to_dict("list")
    return asdict(found) if is_dataclass(found) else found


def answers(asked, model, rng):
    return {name: answer(asked[name], model) for name in rng.permutation(list(asked)).tolist()}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", MODELS)
def test_results_are_the_same_in_any_order(name, tmp_path):
    unfitted, *shape = MODELS[name]
    (X, y), rng, path = rows(*shape), np.random.default_rng(0), tmp_path / "model.json"
    asked = questions(type(unfitted), X[3:9])

    def saved(model):
        model.save(path)
        return path.read_text(), answers(asked, steadfit.load(path), rng)

    copies = {
        "save": saved,
        "pickle": lambda model: answers(asked, pickle.loads(pickle.dumps(model)), rng),
        "deepcopy": lambda model: answers(asked, copy.deepcopy(model), rng),
    }
    first = answers(asked | copies, model := clone(unfitted).fit(X, y), rng)
    assert bool(model.model_.origin.offsets) == (name == "coded")
    assert not any(isinstance(first[each], str) for each in ("quality_", "residuals_", "plotted", *copies))
    np.testing.assert_equal(answers(asked | copies, model, rng), first)
    for _ in range(3):
        np.testing.assert_equal(answers(asked | copies, clone(unfitted).fit(X, y), rng), first)
    with pytest.raises(FrozenInstanceError):
        model.model_.target = "other"


def test_a_kernel_is_refitted_only_for_its_stated_error_and_only_once(monkeypatch):
    X, y = rows(40, ["dose"])
    model, calls, fit = RobustKernelRegressor(rank=10).fit(X, y), [], kernel._fitted
    monkeypatch.setattr(kernel, "_fitted", lambda *given: calls.append(given) or fit(*given))
    _ = model.predict_interval(X), model.noise_, model.importance_, model.row_table()
    assert not calls
    _ = model.quality_, model.summary(), pickle.dumps(model)
    assert len(calls) == 10
