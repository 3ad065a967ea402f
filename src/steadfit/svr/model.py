"""Exact support vector regression with a kernel: from rows and settings to support vectors."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.linalg  # noqa: F401  (loads the BLAS that Numba calls, so that `Workers` limits it too)

from steadfit import rules
from steadfit.arrays import Floats, Indices, weighted_quantile
from steadfit.data.workers import Workers
from steadfit.kernels import Kernel, Matrix, central_row, shifted
from steadfit.losses import EpsilonInsensitive
from steadfit.model.linear_svr import fit_linear_svr
from steadfit.solvers.solution import Solution
from steadfit.solvers.solve import MAX_ITER
from steadfit.svr.dual import Dual
from steadfit.svr.kernel_matrix import KernelMatrix
from steadfit.svr.smo import Effort, solve_smo

# From about this many multiplications BLAS wakes its own threads. They wait by spinning, so if a core is
# busy, if only with the threads of another BLAS, each product takes milliseconds. `Workers` holds them back.
MANY_PRODUCTS = 250_000

# Given row and column numbers, that block of the training rows' kernel matrix.
Lookup = Callable[[Indices, Indices], Floats]


@dataclass(frozen=True)
class SupportVectors:
    """f(x) = intercept + Σ dual_coef·k(x, X[support]), and the C and ε that gave it."""

    support: Indices
    dual_coef: Floats
    intercept: float
    C: float
    epsilon: float
    solution: Solution
    coef: Floats | None = None  # the slopes, for the linear kernel


class Expansion:
    """Σ coef·k(x, vector), with the work that depends only on the vectors done once."""

    def __init__(self, kernel: Kernel, vectors: Matrix, coef: Floats) -> None:
        self.kernel, self.coef, self.centre = kernel, coef, kernel.centre(vectors)
        self.right = kernel.right_factor(kernel.left_factor(vectors, self.centre))

    def __call__(self, X: Matrix) -> Floats:
        with Workers(parallel=X.shape[0] * self.right.size > MANY_PRODUCTS) as workers:
            left = self.kernel.left_factor(X, self.centre)
            return KernelMatrix.of(self.kernel, left, self.right, workers).product(self.coef)


@dataclass(frozen=True)
class SVRProblem:
    """Checked rows and their kernel. With a `Lookup`, X serves only to estimate the noise and may be None."""

    kernel: Kernel | Lookup
    X: Matrix
    y: Floats
    weights: Floats
    effort: Effort

    def fit_epsilon_svr(self, C: float, epsilon: float | str, sigma: float | None = None) -> SupportVectors:
        """Minimises ½‖f‖² + C·Σ weight·max(|y − f| − ε, 0). `epsilon` may name a rule."""
        width = self._by_rule(epsilon, C, sigma) if isinstance(epsilon, str) else float(epsilon)
        return self._fit(C, lambda y, bounds: Dual.of_epsilon_svr(y, bounds, width))

    def fit_nu_svr(self, C: float, nu: float) -> SupportVectors:
        """As `fit_epsilon_svr`, but ε is a variable that costs C·ν·Σ weight per unit."""
        return self._fit(C, lambda y, bounds: Dual.of_nu_svr(y, bounds, nu))

    def fit_linear_svr(self, C: float, epsilon: float | str, sigma: float | None = None) -> SupportVectors:
        """`fit_epsilon_svr` for the linear kernel, by the linear solvers."""
        X, y, weights, limit = self.X, self.y, self.weights, self.effort.max_iter
        steps = MAX_ITER if limit is None else max(1, limit)
        found = fit_linear_svr(
            X, y, weights, C=C, epsilon=epsilon, sigma=sigma, tol=self.effort.tol, max_iter=steps
        )
        coef, duals, intercept, width = found.coef, np.asarray(found.duals), found.intercept, found.epsilon
        support = np.flatnonzero(duals)
        if np.allclose(np.abs(duals[support]) / (C * weights[support]), 1):
            # With no row on the tube's edge a range of intercepts is optimal. Like libsvm, take its middle.
            errors = (y - X @ coef)[weights > 0]
            edges = np.concatenate([errors - width, errors + width])
            intercept = weighted_quantile(edges, np.tile(weights[weights > 0], 2), 0.5)
        return SupportVectors(support, duals[support], intercept, C, width, found.solution, coef)

    def _fit(self, C: float, pose: Callable[[Floats, Floats], Dual]) -> SupportVectors:
        kernel, rows = self.kernel, np.flatnonzero(self.weights)
        y, weights = self.y[rows], self.weights[rows]
        level = weighted_quantile(y, weights, 0.5)
        dual = pose(y - level, C * weights)
        linear = isinstance(kernel, Kernel) and kernel.name == "linear"
        # A user's function may not be safe on two threads.
        with Workers(parallel=isinstance(kernel, Kernel)) as workers:
            if isinstance(kernel, Kernel):
                X = self.X[rows] if len(rows) < len(self.y) else self.X
                if linear:  # β sums to zero, so a shift of X moves the intercept only
                    X = shifted(X, offset := central_row(X))
                left = kernel.left_factor(X, kernel.centre(X))
                matrix = KernelMatrix.of(kernel, left, kernel.right_factor(left), workers)
            else:
                matrix = KernelMatrix(rows, rows, kernel, workers)
            solution, tube = solve_smo(matrix, dual, self.effort)
        intercept, beta = float(level + solution.coef[0]), solution.coef[1:]
        found = SupportVectors(rows[beta != 0], beta[beta != 0], intercept, C, tube, solution)
        if not linear:
            return found
        coef = beta @ X
        return replace(found, coef=coef, intercept=intercept - coef @ offset)

    def _by_rule(self, rule: str, C: float, sigma: float | None) -> float:
        if sigma is None:
            if self.X is None:
                raise ValueError(f"epsilon={rule!r} needs sigma when the kernel is precomputed or callable.")
            sigma = rules.neighbour_sigma(self.X, self.y, self.weights, resistant=True)
        if rule != "cv":
            loss: Any = rules.by_rule(EpsilonInsensitive(rule), sigma, float(self.weights.sum()))
            return loss.epsilon

        def fit_predict(epsilon: float, train: Indices, test: Indices) -> Floats:
            weights = np.zeros_like(self.weights)
            weights[train] = self.weights[train]
            return self._predict(replace(self, weights=weights).fit_epsilon_svr(C, epsilon), test)

        return rules.cv_epsilon(fit_predict, self.y, self.weights, sigma, self.X)

    def _predict(self, found: SupportVectors, rows: Indices) -> Floats:
        if isinstance(self.kernel, Kernel):
            sums = Expansion(self.kernel, self.X[found.support], found.dual_coef)(self.X[rows])
        else:
            sums = KernelMatrix(rows, found.support, self.kernel, Workers()).product(found.dual_coef)
        return sums + found.intercept
