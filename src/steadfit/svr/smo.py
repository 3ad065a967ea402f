"""Exact kernel SVR: rounds of decomposition in float32, checked in float64 and corrected if need be."""

import sys
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from steadfit.arrays import Floats, typical_size
from steadfit.kernels import expanded
from steadfit.solvers.solution import Solution, Status
from steadfit.svr.dual import Dual
from steadfit.svr.kernel_matrix import KernelMatrix
from steadfit.svr.smo_descent import Descent

# Up to this many rows an exact finish takes milliseconds, and makes weights equal repeated rows.
SMALL = 300
# Violations below this share of the typical size of y are rounding errors.
_EXACT = 1e-10
# Rows of each of three kinds on which float32's error is measured, and a margin for the rows between them.
_PROBES, _MARGIN = 100, 3.0


@dataclass(frozen=True)
class Effort:
    tol: float = 1e-3  # the largest violation of the optimality conditions, in the units of y
    max_iter: int | None = None  # steps on pairs
    budget: float = 200 * 2**20  # bytes of stored kernel entries
    shrinking: bool = True
    report: Callable[[str], None] | None = None  # is told the progress about once a second


def solve_smo(matrix: KernelMatrix, dual: Dual, effort: Effort) -> tuple[Solution, float]:
    """The intercept followed by β, and the tube's ε, from a start at β = 0 with y centred."""
    y_size = typical_size(dual.residuals, np.ones(len(dual)))
    # For y in tiny units an absolute tolerance would accept a flat fit, and in huge ones no fit at all.
    tol = max(effort.tol * min(1.0, 2 * y_size), _EXACT * y_size)
    # Hopeless problems must end too. Solvable ones have needed a small part of this.
    patience = 1_000_000 + 5_000 * len(dual)
    descent = Descent(effort.budget, effort.shrinking, effort.report)
    descent.limit = patience if effort.max_iter is None else effort.max_iter

    found, gap = _converge(descent, matrix, dual, tol)
    if gap <= tol:
        status = Status.CONVERGED
        if len(dual) <= SMALL:
            descent.limit = min(descent.limit, 2 * descent.steps + 100_000)
            exact, closer = _converge(descent, matrix, found, 0.01 * _EXACT * y_size)
            found, gap = (exact, closer) if closer < gap else (found, gap)
    elif descent.steps == effort.max_iter:
        status = Status.ITERATION_LIMIT
    else:
        status, left = Status.STALLED, gap
        # Such a C buries the fit in rounding errors. The largest that can be solved comes nearest.
        for stiffness in (1e9, 1e6):
            bound = stiffness * y_size / descent.largest_entry
            if left > 0.05 * y_size and bound < dual.upper.max():
                descent.limit = min(descent.steps + patience, effort.max_iter or sys.maxsize)
                found, left = _converge(
                    descent, matrix, dual.with_largest_bound(bound), max(tol, 1e-3 * y_size)
                )
    found.snap()
    coef = np.append(found.slopes().levels().mean(), found.coef.sum(axis=0))
    return Solution(coef, status, descent.steps, gap), found.tube()


def _converge(descent: Descent, matrix: KernelMatrix, start: Dual, tol: float) -> tuple[Dual, float]:
    """A point as near the optimum as `tol` asks or as could be reached, and its violation in float64."""
    dual = start.copy()
    for working in (matrix.single(), matrix) if len(dual) > SMALL and matrix.fused else (matrix,):
        exact, before = working is matrix, np.inf
        # Iterative refinement, for as long as the working precision pays.
        while tol < (violation := dual.slopes().violation) < before / 2:
            before, found = violation, descent.run(working, dual, (0.9 if exact else 0.8) * tol)
            change = (found.coef - dual.coef).sum(axis=0)
            if not exact and len(dual) > 12 * _PROBES:
                error = _float32_error(matrix, change, dual.residuals - found.residuals)
                if (gap := found.slopes().violation + 2 * error) <= tol:
                    return found, gap
            dual.coef, dual.residuals = found.coef, dual.residuals - matrix.symmetric_product(change)
            if descent.noise > tol:
                break
        descent.noise *= exact  # the float64 products have removed float32's
    return dual, max(dual.slopes().violation, descent.noise)


def _float32_error(matrix: KernelMatrix, change: Floats, product: Floats) -> float:
    """How far `product` may be from K @ change, for a small part of the cost of computing that in float64.

    An entry's rounding grows with the squared norms of its rows, and counts in proportion to the change. So
    the farthest rows are measured, those where norm times change is greatest, and evenly spaced ones.
    """
    norms = 1 - expanded(matrix.left[:, [-1]])[:, 0]
    exposed = np.argsort([norms, norms * np.abs(change)])[:, -_PROBES:]
    rows = np.append(exposed, np.linspace(0, len(change) - 1, _PROBES, dtype=int))
    moved = np.flatnonzero(change)
    return _MARGIN * float(np.abs(matrix.take(rows, moved).product(change[moved]) - product[rows]).max())
