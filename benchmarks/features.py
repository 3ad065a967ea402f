"""What `everything` times in one process: each feature, its peer, and the shapes on which they meet."""

import pickle
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy.optimize import least_squares, lsq_linear
from scipy.special import expit
from sklearn import linear_model, svm
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import steadfit
from benchmarks.shapes import as_frame, factors, redrawn, with_levels, without_cells
from steadfit import SVR, LinearSVR, NuSVR, RobustKernelRegressor, RobustRegressor
from steadfit.losses import LOSSES, Power, Quantile
from steadfit.losses.families import Family

EVERY = "tiny tall wide broad ill tied categories"
NARROW = "tiny tall ill tied"


class Feature(NamedTuple):
    """`ours` and `peer` take (shape, data, folder), do what is not timed, and return the call to time.

    A call that returns predictions for the new rows is checked against the truth.
    """

    ours: Callable
    shapes: str
    peer_name: str = ""
    peer: Callable | None = None
    link: str = "identity"
    aims: bool = True
    """Whether it should come near the truth. Positive slopes and very high powers cannot."""


def fits(model, frame=False):
    def prepare(shape, data, _):
        X, new = (as_frame(shape, rows) if frame else rows for rows in (data.X, data.new))
        return lambda: model.fit(X, data.y).predict(new)

    return prepare


def robust(*loss, **settings):
    return fits(RobustRegressor(*loss, **settings))


def versus(ours, shapes, peer):
    return Feature(fits(ours), shapes, type(peer).__name__, fits(peer))


def ones(X):
    return np.column_stack([np.ones(len(X)), X])


def statsmodels(kind, **settings):
    return lambda _, data, __: lambda: kind(data.y, ones(data.X)).fit(**settings).predict(ones(data.new))


def curve_fit(inverse, loss):
    def prepare(_, data, __):
        X, new = (ones((rows - data.X.mean(axis=0)) / data.X.std(axis=0)) for rows in (data.X, data.new))
        found = partial(least_squares, lambda coef: inverse(X @ coef) - data.y, np.zeros(X.shape[1]))
        return lambda: inverse(new @ found(loss=loss, f_scale=data.noise).x)

    return prepare


def with_gaps(model):
    def prepare(_, data, __):
        X = without_cells(data.X)
        return lambda: model.fit(X, data.y).predict(data.new)

    return prepare


def by_formula(shape, data, _):
    table, new = as_frame(shape, data.X).assign(y=data.y), as_frame(shape, data.new)
    formula = f"y ~ {' + '.join(new)} + x0:x1 + cr(x2, df=6)"
    return lambda: smf.rlm(formula, table).fit().predict(new).to_numpy()


def of_family(name, model):
    """A y drawn about the mean that y had, which leaves the truth as it is."""

    def prepare(_, data, __):
        y = redrawn(name, data.y)
        return lambda: model.fit(data.X, y).predict(data.new)

    return prepare


def with_exposure(fit):
    def prepare(_, data, __):
        years = factors(len(data.y))
        return partial(fit, data.X, redrawn("poisson", data.y * years), years, data.new)

    return prepare


def weighted(model):
    def prepare(_, data, __):
        weights = factors(len(data.y))
        return lambda: model.fit(data.X, data.y, sample_weight=weights).predict(data.new)

    return prepare


def beside_levels(model):
    def prepare(shape, data, _):
        table = with_levels(as_frame(shape, data.X).assign(y=data.y))
        y = table.pop("y")
        return lambda: model.fit(table, y) is None

    return prepare


def standard_errors(argument, rows_each, kind, options):
    """Standard errors where runs of rows share a group or a time."""

    def ours(X, y, labels):
        return RobustRegressor().fit(X, y, **{argument: labels}).standard_errors_

    def theirs(X, y, labels):
        return sm.OLS(y, ones(X)).fit("pinv", kind, options(labels)).bse

    def of(errors):
        return lambda _, data, __: lambda: errors(data.X, data.y, np.arange(len(data.y)) // rows_each) is None

    return Feature(of(ours), "tiny tall", "statsmodels OLS", of(theirs))


def last_column_falls(_, data, __):
    """Against the truth, so that the constraint binds."""
    model = RobustRegressor(monotonic_cst={data.X.shape[1] - 1: -1})
    return lambda: model.fit(data.X, data.y).predict(data.new)


def bounded_least_squares(_, data, __):
    bounds = -np.inf, np.append(np.full(data.X.shape[1], np.inf), 0.0)
    return lambda: ones(data.new) @ lsq_linear(ones(data.X), data.y, bounds).x


def uses(action, model):
    """The fit is not timed, but each use starts from a model that has computed nothing else yet."""

    def prepare(_, data, folder):
        fitted = model(data)
        return lambda: action(fitted, data, folder / "model") is None

    return prepare


def ours_or_ols(ours, shapes, theirs):
    return Feature(
        uses(ours, lambda data: RobustRegressor().fit(data.X, data.y)),
        shapes,
        "statsmodels OLS",
        uses(theirs, lambda data: sm.OLS(data.y, ones(data.X)).fit(cov_type="HC3")),
    )


class Probabilities(linear_model.LogisticRegression):
    def predict(self, X):
        return self.predict_proba(X)[:, 1]


ENCODED = OneHotEncoder(handle_unknown="ignore"), make_column_selector(dtype_exclude="number")
ONE_HOT = make_column_transformer(ENCODED, remainder="passthrough")
SPARSE_ONE_HOT = make_column_transformer(ENCODED, remainder="passthrough", sparse_threshold=1.0)
SEARCH = GridSearchCV(
    make_pipeline(StandardScaler(), svm.SVR()), {"svr__C": [1, 10], "svr__gamma": ["scale", 0.01]}, cv=3
)
BISQUARE = partial(sm.RLM, M=sm.robust.norms.TukeyBiweight())
SECTIONS = {
    "default": {
        "auto": versus(RobustRegressor(), EVERY, linear_model.RidgeCV()),
        "auto, frame": Feature(
            fits(RobustRegressor(), frame=True),
            "tiny tall wide categories",
            "OneHotEncoder, RidgeCV",
            fits(make_pipeline(ONE_HOT, linear_model.RidgeCV()), frame=True),
        ),
    },
    "losses": {
        **{
            loss.__name__: Feature(robust(loss()), "tall tied")
            for loss in LOSSES
            if not issubclass(loss, Family)
        },
        "squared, alpha=0": versus(
            RobustRegressor("squared", alpha=0), EVERY, linear_model.LinearRegression()
        ),
        "huber": versus(RobustRegressor("huber"), f"{NARROW} wide", linear_model.HuberRegressor()),
        "bisquare": Feature(robust("bisquare"), f"{NARROW} wide broad", "RLM", statsmodels(BISQUARE)),
        "quantile 0.9, alpha=0": Feature(
            robust(Quantile(0.9), alpha=0),
            "tiny tall ill tied",
            "QuantReg",
            statsmodels(sm.QuantReg, q=0.9),
        ),
        **{
            f"power {power}": Feature(robust(Power(power)), "tall wide", aims=power < 2)
            for power in (0.6, 1.05, 12)
        },
    },
    "penalties": {
        "squared, l1": versus(RobustRegressor("squared", penalty="l1"), EVERY, linear_model.LassoCV()),
        "squared, elastic_net": versus(
            RobustRegressor("squared", penalty="elastic_net"), "tall wide", linear_model.ElasticNetCV()
        ),
        "median, l1, alpha=0.02": versus(
            RobustRegressor("quantile", penalty="l1", alpha=0.02, standardize=False),
            "tiny wide tied",
            linear_model.QuantileRegressor(alpha=0.02),
        ),
        **{
            f"{loss}, {penalty}": Feature(
                robust(loss, penalty=penalty), "tall wide", aims=penalty != "entropy"
            )
            for loss in ("auto", "absolute")
            for penalty in ("l1", "lq", "entropy")
        },
    },
    "links": {
        f"{loss}, {link}": Feature(robust(loss, link=link), shapes, *peer, link=link)
        for link, inverse in (("log", np.exp), ("logit", expit))
        for loss, shapes, peer in (
            ("huber", NARROW, ("least_squares", curve_fit(inverse, "huber"))),
            ("auto", "tall wide", ()),
            ("quantile", "tall wide tied", ()),
        )
    },
    "designs": {
        "missing cells": Feature(
            with_gaps(RobustRegressor()),
            "tiny tall",
            "SimpleImputer, RidgeCV",
            with_gaps(make_pipeline(SimpleImputer(), linear_model.RidgeCV())),
        ),
        "terms": Feature(
            fits(RobustRegressor(terms=". + x0:x1 + curve(x2)"), frame=True), "tiny tall", "RLM", by_formula
        ),
        "many levels": Feature(
            beside_levels(RobustRegressor()),
            "tall",
            "OneHotEncoder, Ridge",
            beside_levels(make_pipeline(SPARSE_ONE_HOT, linear_model.Ridge())),
        ),
        **{
            name: Feature(
                of_family(name, RobustRegressor(name)),
                "tiny tall",
                type(peer).__name__,
                of_family(name, peer),
                link,
            )
            for name, link, peer in (
                ("poisson", "log", linear_model.PoissonRegressor(alpha=0)),
                ("gamma", "log", linear_model.GammaRegressor(alpha=0)),
                ("tweedie", "log", linear_model.TweedieRegressor(power=1.5, alpha=0)),
                ("bernoulli", "logit", Probabilities()),
            )
        },
        "exposure": Feature(
            with_exposure(
                lambda X, y, years, new: RobustRegressor().fit(X, y, exposure=years).predict(new, 1.0)
            ),
            "tiny tall",
            "PoissonRegressor",
            with_exposure(
                lambda X, y, years, new: (
                    linear_model.PoissonRegressor(alpha=0).fit(X, y / years, years).predict(new)
                )
            ),
            link="log",
        ),
        "weights": Feature(
            weighted(RobustRegressor()), "tiny tall", "RidgeCV", weighted(linear_model.RidgeCV())
        ),
        "groups": standard_errors("groups", 10, "cluster", lambda labels: {"groups": labels}),
        "time": standard_errors("time", 1, "HAC", lambda labels: {"maxlags": int(len(labels) ** (1 / 3))}),
        "monotonic": Feature(last_column_falls, "tiny tall", "lsq_linear", bounded_least_squares, aims=False),
    },
    "kernels": {
        "LinearSVR": versus(LinearSVR(epsilon=0.5), EVERY, svm.LinearSVR(epsilon=0.5)),
        **{
            f"SVR, {kernel}": versus(SVR(kernel=kernel), "tiny wide", svm.SVR(kernel=kernel))
            for kernel in ("rbf", "linear", "poly", "sigmoid")
        },
        "NuSVR": versus(NuSVR(), "tiny wide", svm.NuSVR()),
        "self-tuned": versus(RobustKernelRegressor(), "tiny wide", SEARCH),
        **{
            f"self-tuned, {kernel}": Feature(fits(RobustKernelRegressor(kernel=kernel)), shapes)
            for kernel, shapes in (
                ("rbf", "tall tied"),
                ("laplacian", "tiny"),
                ("poly", "tiny"),
                ("linear", "wide"),
            )
        },
    },
    "uses": {
        "predict": ours_or_ols(
            lambda model, data, _: model.predict(data.X),
            "tall wide",
            lambda model, data, _: model.predict(ones(data.X)),
        ),
        "predict_interval": ours_or_ols(
            lambda model, data, _: model.predict_interval(data.X),
            "tiny tall wide tied",
            lambda model, data, _: model.get_prediction(ones(data.X)).conf_int(obs=True),
        ),
        "summary": ours_or_ols(
            lambda model, *_: model.summary(), "tiny tall wide ill", lambda model, *_: str(model.summary())
        ),
        "score": ours_or_ols(
            lambda model, data, _: model.score(data.X, data.y),
            "tiny tall",
            lambda model, data, _: r2_score(data.y, model.predict(ones(data.X))),
        ),
        "row_table": ours_or_ols(
            lambda model, *_: model.row_table(),
            "tiny tall",
            lambda model, *_: (
                model.get_prediction()
                .summary_frame()
                .assign(distance=model.get_influence().resid_studentized_internal)
            ),
        ),
        "invert": ours_or_ols(
            lambda model, data, _: model.invert(data.truth, 0, data.new),
            "tiny tall",
            # The estimate alone: statsmodels has no interval for it.
            lambda model, data, _: (
                data.new[:, 0] + (data.truth - model.predict(ones(data.new))) / model.params[1]
            ),
        ),
        "save and load": ours_or_ols(
            lambda model, _, path: (model.save(path), steadfit.load(path)),
            "tiny tall wide",
            lambda model, _, path: (path.write_bytes(pickle.dumps(model)), pd.read_pickle(path)),
        ),
    },
}
