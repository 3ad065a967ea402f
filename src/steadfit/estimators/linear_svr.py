"""`LinearSVR`."""

from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import Tags

from steadfit.arrays import Floats
from steadfit.data.checks import is_dask, matrix
from steadfit.data.lazy import by_partition
from steadfit.estimators.checks import checked_X, checked_y, unchanged_on_failure, warn_unless_converged
from steadfit.estimators.results import r_squared
from steadfit.model.linear_svr import fit_linear_svr
from steadfit.settings import check_number

LOSSES = ("epsilon_insensitive", "squared_epsilon_insensitive")


class LinearSVR(RegressorMixin, BaseEstimator):
    """Minimises ½‖w‖² + C·Σ weight·L(y − b − w·x) exactly, in the units of X and y.

    The parameters and defaults are scikit-learn's. The intercept is not penalised, so `intercept_scaling`
    has no effect; nor have `dual` and `random_state`. `C` may be "cherkassky_ma", and `epsilon` may be
    "auto", "cherkassky_ma", "smola", "kwok_tsang" or "cv"; these use the noise level `sigma`, or estimate it.

    Besides `coef_`, `intercept_` and `n_iter_`, a fit sets `support_` and `dual_coef_` (with
    `coef_ == dual_coef_ @ X[support_]`), the values used `C_` and `epsilon_`, and `solution_`.

    X may be sparse, or a Dask array or frame. With Dask, `predict` is lazy, `n_passes_` says how often
    the data were read, and `support_` and `dual_coef_` are None.
    """

    def __init__(
        self,
        *,
        epsilon: float | str = 0.0,
        tol: float = 1e-4,
        C: float | str = 1.0,
        loss: str = "epsilon_insensitive",
        fit_intercept: bool = True,
        intercept_scaling: float = 1.0,
        dual: bool | str = "auto",
        verbose: int = 0,
        random_state: Any = None,
        max_iter: int = 1000,
        sigma: float | None = None,
    ) -> None:
        self.epsilon = epsilon
        self.tol = tol
        self.C = C
        self.loss = loss
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.dual = dual
        self.verbose = verbose
        self.random_state = random_state
        self.max_iter = max_iter
        self.sigma = sigma

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        if self.loss not in LOSSES:
            raise ValueError(f"loss must be one of {', '.join(LOSSES)}; got {self.loss!r}.")
        if self.dual not in ("auto", True, False):
            raise ValueError(f"dual must be 'auto', True or False; got {self.dual!r}.")
        check_number("intercept_scaling", self.intercept_scaling)
        with unchanged_on_failure(self):
            found = fit_linear_svr(
                checked_X(self, X, reset=True),
                checked_y(self, y),
                sample_weight,
                C=self.C,
                epsilon=self.epsilon,
                squared=self.loss == LOSSES[1],
                sigma=self.sigma,
                fit_intercept=self.fit_intercept,
                tol=self.tol,
                max_iter=self.max_iter,
            )
        self.coef_ = found.coef
        self.intercept_ = np.array([found.intercept]) if self.fit_intercept else 0.0
        self.support_ = self.dual_coef_ = None
        if found.duals is not None:
            self.support_ = np.flatnonzero(found.duals)
            self.dual_coef_ = found.duals[None, self.support_]
        self.n_passes_ = found.passes
        self.C_, self.epsilon_ = found.C, found.epsilon
        self.solution_, self.n_iter_ = found.solution, found.solution.iterations
        if self.verbose:
            end = found.solution
            print(f"LinearSVR: {end.status} after {end.iterations} iterations, gap {end.gap:.1e}")
        warn_unless_converged(found.solution)
        return self

    def predict(self, X: Any) -> Any:
        return self._predicted(X, any_order=False)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² of the predictions. Dask data take one pass."""
        return r_squared(self._predicted(X, any_order=True), y, sample_weight)

    def _predicted(self, X: Any, any_order: bool) -> Any:
        X = checked_X(self, X, reset=False)
        predict = partial(_predict, self.coef_, self.intercept_)
        return by_partition(predict, X, (), any_order) if is_dask(X) else predict(X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _predict(coef: Floats, intercept: Floats | float, X: Any) -> Floats:
    return matrix(X) @ coef + intercept
