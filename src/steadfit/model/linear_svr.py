"""Linear support vector regression in scikit-learn's convention: ½‖w‖² + C·Σ weight·L, in raw units."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from steadfit import rules
from steadfit.arrays import Floats
from steadfit.data.checks import is_sparse, numbers
from steadfit.data.dense import if_mostly_zero
from steadfit.data.rows import Rows, threads_of, total
from steadfit.fitting.inputs import Prepared
from steadfit.fitting.prepared import prepare
from steadfit.fitting.settings import Settings
from steadfit.losses import EpsilonInsensitive, SquaredEpsilonInsensitive
from steadfit.model.linear import trained
from steadfit.settings import check_number
from steadfit.solvers.corners import is_wide
from steadfit.solvers.problem import slopes
from steadfit.solvers.solution import Solution, Status
from steadfit.solvers.solve import TOL

MANY_CELLS = 250_000


@dataclass(frozen=True)
class LinearSupport:
    coef: Floats
    intercept: float
    duals: Floats | None
    """One for each of the caller's rows, with coef = Xᵀ·duals; zero inside the tube. None for partitions."""
    C: float
    epsilon: float
    solution: Solution
    passes: int | None


def fit_linear_svr(
    X: Any,
    y: Any,
    sample_weight: Any,
    *,
    C: Any,
    epsilon: Any,
    squared: bool = False,
    sigma: Any = None,
    fit_intercept: Any = True,
    tol: Any = TOL,
    max_iter: Any = 1000,
) -> LinearSupport:
    """`squared` uses max(|e| − ε, 0)², without the half."""
    check_number("C", C, words=("cherkassky_ma",))
    settings = Settings.of(
        (SquaredEpsilonInsensitive if squared else EpsilonInsensitive)(epsilon),
        sigma=sigma,
        fit_intercept=fit_intercept,
        standardize=False,
        tol=tol,
        max_iter=max_iter,
    )
    if isinstance(X, np.ndarray) and (cells := if_mostly_zero(numbers("X", X, 2).T)) is not None:
        X = cells
    data = prepare(X, y, sample_weight, settings, as_given=True)
    rows = data.weighted
    C = _cherkassky_ma_c(data) if isinstance(C, str) else float(C)
    factor = C * (2 if squared else 1)
    # Except on large, wide sparse data the last digits are cheap, so `tol` only tightens.
    costly = is_sparse(X) and X.nnz > MANY_CELLS and is_wide(rows)
    settings = replace(settings, alpha=1 / (factor * rows.weight), tol=tol if costly else min(tol, TOL))
    with threads_of(rows):
        return _solved(data, settings, C, factor, tol)


def _solved(data: Prepared, settings: Settings, C: float, factor: float, tol: float) -> LinearSupport:
    rows, (estimate,) = data.weighted, trained(data, settings).estimates
    loss, solution = estimate.problem.loss, estimate.solution
    duals, epsilon = None, loss.get_params()["epsilon"]
    if isinstance(data.rows, Rows) and isinstance(rows, Rows):
        found = slopes(rows, loss, solution.coef) if solution.duals is None else solution.duals
        if solution.converged and solution.gap <= 1e-8:
            # When the tube holds every row, all duals are rounding errors and none looks small.
            found = found * (np.abs(rows.y - rows.design.matvec(solution.coef)) >= 0.99 * epsilon)
        duals = np.zeros(len(data.rows.y))
        duals[data.rows.weights > 0] = factor * rows.weights * found
    coef, intercept = data.origin.restored(solution.coef)
    ended = replace(solution, duals=None)
    if is_wide(rows) and solution.gap <= tol:
        ended = replace(ended, status=Status.CONVERGED)
    return LinearSupport(coef, intercept, duals, C, epsilon, ended, data.passes)


def _cherkassky_ma_c(data: Prepared) -> float:
    """The rule reads only the mean and variance of y, so two values can stand for all."""
    weight, first, second = total(data.weighted, _moments_of_y)
    mean = first / weight
    deviation = np.sqrt(max(second / weight - mean**2, 0.0))
    pair = data.origin.y + mean + np.array([-deviation, deviation])
    return rules.cherkassky_ma_c(pair, np.full(2, weight / 2)) or 1.0


def _moments_of_y(rows: Rows) -> tuple[float, float, float]:
    weighted = rows.weights * rows.y
    return rows.weight, float(weighted.sum()), float(weighted @ rows.y)
