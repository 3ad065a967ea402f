"""scikit-learn's side of validation: shapes, feature names and its own warning class."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from steadfit.data.checks import is_dask, numbers, refuse_masked
from steadfit.solvers.solution import Solution

# Spelled out, so that editors can complete them.
LossName = Literal[
    "auto",
    "absolute",
    "bernoulli",
    "bisquare",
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
        validate_data(
            estimator,
            X._meta if hasattr(X, "columns") else np.empty((0, X.shape[1])),
            reset=reset,
            skip_check_array=True,
        )
        return X
    refuse_masked("X", X)
    return validate_data(estimator, X, reset=reset, accept_sparse="csr", ensure_all_finite=False)


def checked_y(estimator: Any, y: Any) -> Any:
    if y is None:
        raise ValueError(f"{type(estimator).__name__} requires y to be passed, but the target y is None.")
    if is_dask(y):
        return y
    refuse_masked("y", y)
    if not (isinstance(y, np.ndarray) and y.ndim == 1):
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
