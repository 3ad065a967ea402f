"""`steadfit.fit_each`."""

import warnings
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import KFold, cross_val_predict

from steadfit.arrays import Indices
from steadfit.contrasts.comparisons import joined
from steadfit.contrasts.references import commonest_levels, with_references_held
from steadfit.data.checks import is_dask, is_sparse, refuse_masked, targets_and_weights
from steadfit.data.circumstances import FIELDS, Target, vector
from steadfit.data.frames import columns_of, is_frame
from steadfit.estimators.circumstances import each_grouping, values_in, without
from steadfit.estimators.results import CallerFrame, series_name
from steadfit.estimators.self_tuning import SelfTuningRegressor
from steadfit.fitting.inputs import Labelled
from steadfit.fitting.settings import silently
from steadfit.report.each import Results, for_each, results_of, rows_by_label
from steadfit.settings import check_number
from steadfit.terms.encoding import Encoding, numbered
from steadfit.terms.parser import Formula

FOLDS = 5


class _Rows(NamedTuple):
    X: Any
    """Named columns, or a matrix."""
    beside: dict[str, np.ndarray]
    """y, and the other arguments of `fit`."""

    def take(self, rows: Indices) -> "_Rows":
        X = {name: cells[rows] for name, cells in self.X.items()} if type(self.X) is dict else self.X[rows]
        return _Rows(X, {name: cells[rows] for name, cells in self.beside.items()})


def fit_each(
    model: Any, X: Any, y: Any, by: Any, *, level: float = 0.95, n_jobs: int | None = -1, **arguments: Any
) -> Any:
    """Fits the estimator to each group of rows, and gives a frame with a row for each group and term.

    `by` names one or more columns of X, which then do not predict, or holds a label for each row. The frame
    has those labels, the columns of `coef_table`, and each group's `rows`, `suspects`, left-out `rmse` and
    `problem`. A group that cannot be fitted has one row, with the reason as its problem.
    Other `arguments` are those of `fit`, such as `sample_weight`. `n_jobs` is joblib's.
    """
    check_number("level", level, 0.0, 1.0)
    if is_dask(X):
        raise ValueError(
            "fit_each needs X in memory. On Dask, call it for partitions that hold whole groups."
        )
    if unknown := arguments.keys() - {"sample_weight", *FIELDS}:
        raise TypeError(f"fit_each has no argument {min(unknown)!r}.")
    formula = None if getattr(model, "terms", None) is None else Formula.of(model.terms)
    names = [by] if isinstance(by, str) else by if _are_names(by, X) else []
    keys = {name: values_in(X, "by", name) for name in names} or {series_name(by) or "group": by}
    given = each_grouping(arguments)
    apart = {each for each in given.values() if isinstance(each, str)} - set(formula.named if formula else ())
    beside = {"y": y} | {argument: values_in(X, argument, each) for argument, each in given.items()}
    caller = CallerFrame(CallerFrame.of(X, None, None).backend)
    refuse_masked("X", X)
    if is_frame(X):
        count, X = X.shape[0], columns_of(without(X, apart | set(names)))
    else:
        count = (X := X.tocsr() if is_sparse(X) else np.asarray(X)).shape[0]
    if not count:
        raise ValueError("X has no rows.")
    labels = {name: _per_row("by", values, count) for name, values in keys.items()}
    data = _Rows(X, {argument: _per_row(argument, values, count) for argument, values in beside.items()})
    if isinstance(model, SelfTuningRegressor):
        settings = model.get_params(deep=False) | {"exposed": "exposure" in given, "progress": silently}
        settings.pop("verbose", None)
        references = commonest_levels(X) if type(X) is dict else {}
        fit = partial(_self_tuned, clone(model), settings, formula, references, level)
    else:
        fit = partial(_plain, clone(model))
    firsts, table = for_each(
        fit, data.take, rows_by_label([each.tolist() for each in labels.values()]), n_jobs
    )
    return caller.table(joined({name: each[firsts] for name, each in labels.items()}, table))


def _are_names(by: Any, X: Any) -> bool:
    return isinstance(by, list | tuple) and is_frame(X) and len(by) != X.shape[0]


def _per_row(argument: str, given: Any, count: int) -> np.ndarray:
    shared = np.isscalar(given) and argument not in ("by", "y")
    values = np.full(count, given) if shared else vector(argument, given)
    if len(values) != count:
        raise ValueError(f"X has {count} rows but {argument} has {len(values)}.")
    return values


def _self_tuned(
    model: Any,
    settings: dict[str, Any],
    formula: Formula | None,
    references: dict[str, str],
    level: float,
    rows: _Rows,
) -> Results:
    """As the estimator's `fit`, whose checks of a frame would take as long as a small fit does."""
    X, beside = rows.X, dict(rows.beside)
    y, given_weights = beside.pop("y"), beside.pop("sample_weight", None)
    y, weights = targets_and_weights(y, given_weights, len(y))
    if type(X) is dict:
        X = Labelled(X, with_references_held(Encoding.learn(X, y, weights, formula=formula), references))
    return results_of(model._fit_model(X, Target(y, beside), given_weights, **settings), level)


def _plain(model: Any, rows: _Rows) -> Results:
    """An estimator without standard errors or left-out residuals of its own."""
    X, beside = rows.X, dict(rows.beside)
    names, X = (list(X), np.column_stack(list(X.values()))) if type(X) is dict else (numbered(X.shape[1]), X)
    y = beside.pop("y")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        fitted = clone(model).fit(X, y, **beside)
        folds = KFold(min(FOLDS, len(y)), shuffle=True, random_state=0)
        errors = y - cross_val_predict(model, X, y, cv=folds, params=beside)
    found = {"rmse": np.average(errors**2, weights=beside.get("sample_weight")) ** 0.5}
    found["problem"] = str(caught[0].message) if caught else None
    if (coef := getattr(fitted, "coef_", None)) is None:
        return found
    estimates = np.append(fitted.intercept_, coef.toarray() if is_sparse(coef) else coef)
    return found | {"term": np.array(["intercept", *names], object), "estimate": estimates}
