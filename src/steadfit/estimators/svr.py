"""`SVR` and `NuSVR`."""

import math
from numbers import Integral
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from steadfit import rules
from steadfit.arrays import Floats
from steadfit.data.checks import matrix, refuse_masked, targets_and_weights
from steadfit.estimators.checks import checked_y, unchanged_on_failure, warn_unless_converged
from steadfit.estimators.given_kernels import KernelFunction, matrix_lookup, row_count
from steadfit.kernels import KERNELS, Kernel, scale_gamma
from steadfit.settings import check_number
from steadfit.svr.model import Expansion, Lookup, SupportVectors, SVRProblem
from steadfit.svr.smo import Effort


class BaseSVR(RegressorMixin, BaseEstimator):
    """What they share: checks, kernels, fitted attributes and prediction."""

    def __init__(
        self,
        kernel: Any,
        degree: int,
        gamma: float | str,
        coef0: float,
        tol: float,
        C: float | str,
        shrinking: bool,
        cache_size: float,
        verbose: bool | int,
        max_iter: int,
    ) -> None:
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.tol = tol
        self.C = C
        self.shrinking = shrinking
        self.cache_size = cache_size
        self.verbose = verbose
        self.max_iter = max_iter

    def _solve(self, problem: SVRProblem, C: float) -> SupportVectors:
        raise NotImplementedError

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        with unchanged_on_failure(self):
            self._fit(X, y, sample_weight)
        ended, count = self.solution_, len(self.support_)
        if self.verbose:
            self._report(f"{ended.status} after {ended.iterations:,} steps, {count:,} support vectors")
        warn_unless_converged(ended)
        return self

    def predict(self, X: Any) -> Floats:
        check_is_fitted(self)
        X = self._checked_X(X, reset=False)
        if self._coef is not None:
            sums = X @ self._coef
        elif isinstance(self._expansion, Expansion):
            sums = self._expansion(X)
        elif isinstance(self._expansion, KernelFunction):
            sums = self._expansion.product(X, self._row_coef)
        else:
            sums = X @ self._row_coef
        return sums + self.intercept_[0]

    @property
    def coef_(self) -> Any:
        """The slopes, of shape (1, columns), for the linear kernel."""
        if getattr(self, "_coef", None) is None:
            raise AttributeError("coef_ is only available after a fit with the linear kernel.")
        coef = np.broadcast_to(self._coef, (1, self.n_features_in_))  # a read-only view
        like: Any = self.dual_coef_
        return type(like)(coef) if sparse.issparse(like) else coef

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = self.kernel != "precomputed"
        return tags

    def _fit(self, given: Any, y: Any, sample_weight: Any) -> None:
        self._check_parameters()
        X = self._checked_X(given, reset=True)
        y, weights = targets_and_weights(checked_y(self, y), sample_weight, row_count(X))
        budget = self.cache_size * 2**20
        self._expansion: Expansion | KernelFunction | None = None
        kernel: Kernel | Lookup
        if callable(self.kernel):
            self._expansion = KernelFunction(self.kernel, X, budget / 2)
            kernel, budget = self._expansion.lookup(), budget / 2
        elif self.kernel == "precomputed":
            kernel = matrix_lookup(X)
        else:
            self.gamma_ = self._gamma_for(X, weights)
            kernel = Kernel(self.kernel, self.gamma_, self.degree, self.coef0)
        rows = X if isinstance(kernel, Kernel) else None
        limit = None if self.max_iter == -1 else self.max_iter
        effort = Effort(self.tol, limit, budget, self.shrinking, self._report if self.verbose else None)
        C = (rules.cherkassky_ma_c(y, weights) or 1.0) if isinstance(self.C, str) else float(self.C)
        found = self._solve(SVRProblem(kernel, rows, y, weights, effort), C)

        self.support_ = found.support.astype(np.int32)
        self.support_vectors_ = np.empty((0, 0)) if rows is None else rows[found.support]
        self.n_support_ = np.array([len(found.support)], np.int32)
        self.dual_coef_, self.intercept_ = found.dual_coef[None].copy(), np.array([found.intercept])
        self.C_, self.epsilon_, self.solution_ = found.C, found.epsilon, found.solution
        self.n_iter_, self.fit_status_ = int(found.solution.iterations), int(not found.solution.converged)
        self.shape_fit_ = getattr(X, "shape", (len(y),))
        self._coef: Any = found.coef
        self._row_coef = np.zeros(len(y))
        self._row_coef[found.support] = found.dual_coef
        if isinstance(kernel, Kernel) and found.coef is None:
            self._expansion = Expansion(kernel, self.support_vectors_, found.dual_coef)
        if sparse.issparse(rows):
            family = sparse.csr_matrix if sparse.isspmatrix(given) else sparse.csr_array
            self.dual_coef_, self.support_vectors_ = family(self.dual_coef_), family(self.support_vectors_)

    def _check_parameters(self) -> None:
        names = (*KERNELS, "precomputed")
        if not (callable(self.kernel) or (isinstance(self.kernel, str) and self.kernel in names)):
            raise ValueError(f"kernel must be a function or one of {', '.join(names)}; got {self.kernel!r}.")
        for name, least in (("degree", 0), ("max_iter", -1), ("verbose", 0)):
            if not (isinstance(value := getattr(self, name), Integral | np.bool_) and int(value) >= least):
                raise ValueError(f"{name} must be a whole number of at least {least}; got {value!r}.")
        if not isinstance(self.shrinking, bool | np.bool_):
            raise ValueError(f"shrinking must be True or False; got {self.shrinking!r}.")
        if math.inf != self.C:
            check_number("C", self.C, words=("cherkassky_ma",))
        check_number("gamma", self.gamma, closed=True, words=("scale", "auto"))
        check_number("coef0", self.coef0, -math.inf)
        check_number("tol", self.tol)
        check_number("cache_size", self.cache_size)

    def _checked_X(self, X: Any, *, reset: bool) -> Any:
        refuse_masked("X", X)
        if callable(self.kernel):  # its rows can be anything: strings, graphs, ragged lists
            is_table = len(getattr(X, "shape", ())) == 2
            return validate_data(self, X, reset=reset, skip_check_array=True) if is_table else X
        storage = self.kernel != "precomputed" and "csr"
        X = validate_data(self, X, reset=reset, accept_sparse=storage, dtype=np.float64, order="C")
        return matrix(X) if sparse.issparse(X) else X

    def _gamma_for(self, X: Any, weights: Floats) -> float:
        if not isinstance(self.gamma, str):
            return float(self.gamma)
        if self.gamma == "auto" or self.kernel == "linear":
            return 1 / X.shape[1]
        return scale_gamma(X if weights.all() else X[weights > 0], weights[weights > 0])

    def _report(self, message: str) -> None:
        print(f"{type(self).__name__}: {message}", flush=True)


class SVR(BaseSVR):
    """Minimises ½‖f‖² + C·Σ weight·max(|y − f(x)| − ε, 0), exactly to `tol`.

    The parameters, defaults and fitted attributes are scikit-learn's. In addition `kernel` may be
    "laplacian", `C` may be "cherkassky_ma", and `epsilon` may be "cherkassky_ma", "smola", "kwok_tsang"
    or "cv"; these use the noise level `sigma`, or estimate it. A fit also sets the values used, `C_`,
    `epsilon_` and `gamma_`, and `solution_`. `cache_size` (MB) bounds all stored kernel entries.
    """

    def __init__(
        self,
        *,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        C: float | str = 1.0,
        epsilon: float | str = 0.1,
        shrinking: bool = True,
        cache_size: float = 200,
        verbose: bool | int = False,
        max_iter: int = -1,
        sigma: float | None = None,
    ) -> None:
        super().__init__(kernel, degree, gamma, coef0, tol, C, shrinking, cache_size, verbose, max_iter)
        self.epsilon = epsilon
        self.sigma = sigma

    def _solve(self, problem: SVRProblem, C: float) -> SupportVectors:
        check_number(
            "epsilon", self.epsilon, closed=True, words=("cherkassky_ma", "smola", "kwok_tsang", "cv")
        )
        if self.sigma is not None:
            check_number("sigma", self.sigma)
        if self.kernel != "linear" or math.isinf(C):
            return problem.fit_epsilon_svr(C, self.epsilon, self.sigma)
        return problem.fit_linear_svr(C, self.epsilon, self.sigma)


class NuSVR(BaseSVR):
    """`SVR` with the tube's width chosen so that at most a share `nu` of the weight lies outside it.

    The parameters, defaults and fitted attributes are scikit-learn's, with the additions of `SVR`.
    `epsilon_` is the width that was found.
    """

    def __init__(
        self,
        *,
        nu: float = 0.5,
        C: float | str = 1.0,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        tol: float = 1e-3,
        cache_size: float = 200,
        verbose: bool | int = False,
        max_iter: int = -1,
    ) -> None:
        super().__init__(kernel, degree, gamma, coef0, tol, C, shrinking, cache_size, verbose, max_iter)
        self.nu = nu

    def _solve(self, problem: SVRProblem, C: float) -> SupportVectors:
        check_number("nu", self.nu)
        check_number("nu", self.nu, 0, 1, closed=True)
        check_number("C", C)
        return problem.fit_nu_svr(C, self.nu)
