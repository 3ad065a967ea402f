"""Which method solves a piecewise linear-quadratic problem exactly."""

from steadfit.arrays import Floats
from steadfit.data.rows import Rows, Source
from steadfit.losses.piecewise import Piecewise
from steadfit.solvers.conjugate import FACTORISABLE
from steadfit.solvers.problem import Problem
from steadfit.solvers.screening import screened
from steadfit.solvers.solution import Solution

# Rounds of coordinate descent that are tried before a factorisation that is within reach.
PATIENCE = 50


def is_wide(data: Source) -> bool:
    return isinstance(data, Rows) and data.design.wide


def exactly(
    problem: Problem, start: Floats | None, tol: float, max_iter: int, scores: Floats | None = None
) -> Solution:
    """The link must be the identity, and the penalty quadratic apart from L1.

    `scores` are the weighted duals of a similar problem, from which a wide one can start.
    """
    assert isinstance(problem.loss, Piecewise)
    shape = problem.loss.shape
    if not is_wide(problem.data) or problem.inequalities is not None:
        return screened(problem, shape, start, tol, max_iter)
    from steadfit.solvers.coordinate import coordinate_descent  # Numba is slow to import.

    if len(problem.units) > FACTORISABLE:
        return coordinate_descent(problem, shape, start, tol, max_iter, scores)
    if problem.strength and problem.penalty.l1_share < 1:
        solution = coordinate_descent(problem, shape, start, tol, min(max_iter, PATIENCE), scores)
        if solution.converged or max_iter <= PATIENCE:
            return solution
        start = solution.coef
    return screened(problem, shape, start, tol, max_iter)
