"""The caller's X and y, checked as scikit-learn's estimators check them, and its own warning class."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from steadfit.data.checks import is_dask, numbers, refuse_masked
from steadfit.data.frames import columns_by_position, columns_of, holds_text, is_frame
from steadfit.model.fitted import FittedModel
from steadfit.model.input_columns import encoding_of, given_names
from steadfit.solvers.solution import Solution

# Spelled out, so that editors can complete them.
LossName = Literal[
    "auto",
    "absolute",
    "bernoulli",
    "bisquare",
    "censored",
    "epsilon_insensitive",
    "expectile",
    "gamma",
    "huber",
    "one_sided_huber",
    "poisson",
    "power",
    "quantile",
    "squared",
    "squared_epsilon_insensitive",
    "student_t",
    "tweedie",
]


def checked_X(estimator: Any, X: Any, *, reset: bool) -> Any:
    """Finiteness is left to the core, which has to check it for the command line anyway."""
    if not reset:
        check_is_fitted(estimator)
    if is_dask(X):
        if X.ndim != 2:
            raise ValueError(f"X must have 2 dimension(s); it has {X.ndim}.")
        # An empty piece has the columns, and looking at it computes nothing.
        piece = X._meta if hasattr(X, "columns") else np.empty((0, X.shape[1]))
        validate_data(estimator, piece, reset=reset, skip_check_array=True)
        return X
    refuse_masked("X", X)
    ready = type(X) is np.ndarray and X.dtype == float and X.ndim == 2 and X.size > 0
    return validate_data(
        estimator, X, reset=reset, skip_check_array=ready, accept_sparse="csr", ensure_all_finite=False
    )


def checked_new_X(estimator: Any, X: Any) -> Any:
    """For a fitted estimator that has a `model_`."""
    model, lazy = estimator._model, is_dask(X)
    encoding = encoding_of(model)
    if encoding.columns and is_frame(X) and not lazy:
        # A model from the command line picks its columns by name, from any frame that has them.
        # New rows need not have the columns that held only the groups, the time or the exposure.
        apart = len(model.given_columns) > len(encoding.given) and tuple(X.columns) == encoding.given
        if (encoding.given or model.given_columns) and not apart:
            validate_data(estimator, X, reset=False, skip_check_array=True)
        return X
    kinds = {column.kind for column in encoding.columns}
    if not lazy and kinds and (kinds != {"number"} or holds_text(X)):
        return _by_position(model, X, dated="date" in kinds)
    X = checked_X(estimator, X, reset=False)
    if encoding.columns and not (encoding.given or lazy) and X.shape[1] > len(encoding.columns):
        # Only a file of version 1 has columns left out that its encoding cannot place.
        return X[:, [model.given_columns.index(name) for name in encoding.inputs]]
    return X


def _by_position(model: FittedModel, X: Any, dated: bool) -> dict[str, np.ndarray]:
    if not isinstance(X, np.ndarray) or (dated and X.dtype != object):
        raise ValueError(
            "This model was fitted to text or dates, so X must be a frame or an array of objects."
        )
    if X.dtype.kind not in "OU":  # MAPIE probes with zeros, so this cannot be an error.
        message = "X holds only numbers, so a category's cells count as unseen unless its levels are numbers."
        warnings.warn(message, UserWarning, stacklevel=5)
    names = given_names(model)
    whole = X.shape[1:] == (len(model.given_columns),)  # With the columns of groups, time or exposure.
    return columns_by_position(X, model.given_columns if whole else names)


def as_table(model: FittedModel, X: Any) -> Any:
    """A frame's columns by name, or by position if the fit was to an array."""
    if not (is_frame(X) and encoding_of(model).columns):
        return X
    columns, given = columns_of(X), encoding_of(model).given
    by_position = given and not model.given_columns and set(given) != set(columns)
    return dict(zip(given, columns.values(), strict=True)) if by_position else columns


def checked_y(estimator: Any, y: Any) -> Any:
    if y is None:
        raise ValueError(f"{type(estimator).__name__} requires y to be passed, but the target y is None.")
    if is_dask(y):
        return y
    refuse_masked("y", y)
    if not (isinstance(getattr(y, "dtype", None), np.dtype) and y.ndim == 1):
        y = column_or_1d(y, warn=True)
    return numbers("y", y, 1)


@contextmanager
def unchanged_on_failure(estimator: Any) -> Iterator[None]:
    """Checking X already sets attributes, so a fit that fails must put the old ones back."""
    earlier = dict(vars(estimator))
    try:
        yield
    except BaseException:
        estimator.__dict__ = earlier
        raise


def warn_unless_converged(solution: Solution) -> None:
    if not solution.converged:
        warnings.warn(solution.complaint(), ConvergenceWarning, stacklevel=3)
