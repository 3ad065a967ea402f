"""Exact kernel SVR: rounds of decomposition in float32, each checked and corrected in float64."""

import sys
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from steadfit.arrays import typical_size
from steadfit.solvers.solution import Solution, Status
from steadfit.svr.dual import Dual
from steadfit.svr.kernel_matrix import KernelMatrix
from steadfit.svr.smo_descent import Descent

# Up to this many rows an exact finish takes milliseconds, and makes weights equal repeated rows.
SMALL = 300
# Violations below this share of the spread of y are rounding errors.
_EXACT = 1e-10


@dataclass(frozen=True)
class Effort:
    tol: float = 1e-3  # the largest violation of the optimality conditions, in the units of y
    max_iter: int | None = None  # steps on pairs
    budget: float = 200 * 2**20  # bytes of stored kernel entries
    shrinking: bool = True
    report: Callable[[str], None] | None = None  # is told the progress about once a second


def solve_smo(matrix: KernelMatrix, dual: Dual, effort: Effort) -> tuple[Solution, float]:
    """The intercept followed by β, and the tube's ε, from a start at β = 0 with y centred."""
    spread = typical_size(dual.residuals, np.ones(len(dual)))
    # For y in tiny units an absolute tolerance would accept a flat fit, and in huge ones no fit at all.
    tol = max(effort.tol * min(1.0, 2 * spread), _EXACT * spread)
    # Hopeless problems must end too. Solvable ones have needed a small part of this.
    patience = 1_000_000 + 5_000 * len(dual)
    descent = Descent(effort.budget, effort.shrinking, effort.report)
    descent.limit = patience if effort.max_iter is None else effort.max_iter

    found, gap = _converge(descent, matrix, dual, tol)
    if gap <= tol:
        status = Status.CONVERGED
        if len(dual) <= SMALL:
            descent.limit = min(descent.limit, 2 * descent.steps + 100_000)
            exact, closer = _converge(descent, matrix, found, 0.01 * _EXACT * spread)
            found, gap = (exact, closer) if closer < gap else (found, gap)
    elif descent.steps == effort.max_iter:
        status = Status.ITERATION_LIMIT
    else:
        status, left = Status.STALLED, gap
        # Such a C buries the fit in rounding errors. The largest that can be solved comes nearest.
        for stiffness in (1e9, 1e6):
            bound = stiffness * spread / descent.largest_entry
            if left > 0.05 * spread and bound < dual.upper.max():
                descent.limit = min(descent.steps + patience, effort.max_iter or sys.maxsize)
                found, left = _converge(
                    descent, matrix, dual.with_largest_bound(bound), max(tol, 1e-3 * spread)
                )
    found.snap()
    coef = np.append(found.slopes().levels().mean(), found.coef.sum(axis=0))
    return Solution(coef, status, descent.steps, gap), found.tube()


def _converge(descent: Descent, matrix: KernelMatrix, start: Dual, tol: float) -> tuple[Dual, float]:
    """A point as near the optimum as `tol` asks or as could be reached, and its violation in float64."""
    dual = start.subset(np.arange(len(start)))
    if len(dual) > SMALL and matrix.fused:
        _refine(descent, matrix.single(), matrix, dual, tol)
        descent.noise = 0.0  # the float64 products have removed it
    _refine(descent, matrix, matrix, dual, tol)
    return dual, max(dual.slopes().violation, descent.noise)


def _refine(descent: Descent, working: KernelMatrix, exact: KernelMatrix, dual: Dual, tol: float) -> None:
    """Iterative refinement, for as long as the working precision pays."""
    before = np.inf
    while tol < (violation := dual.slopes().violation) < before / 2:
        before = violation
        coef = descent.run(working, dual, 0.9 * tol)
        dual.residuals -= exact.symmetric_product((coef - dual.coef).sum(axis=0))
        dual.coef = coef
        if descent.noise > tol:
            break
