"""Rows that a fit can match ever more closely by sending coefficients to infinity.

They are 0/1 outcomes that some columns tell apart, or zeros in a level that holds nothing else.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from steadfit.arrays import Floats, Indices, Mask
from steadfit.data.rows import Rows, total
from steadfit.inference.hessian import too_wide, unpenalised
from steadfit.losses import Loss
from steadfit.solvers.dependence import on_independent_columns
from steadfit.solvers.newton import newton
from steadfit.solvers.problem import Problem
from steadfit.solvers.solve import solve

# After convergence, another Newton step still moves the linear predictor of such rows by about 1.
MOVING = 0.02


@dataclass(frozen=True)
class Separation:
    direction: Floats
    """The coefficients can go on along it for ever."""
    columns: Indices
    """The design's columns that do most to separate the rows, the strongest first."""
    rows: int
    complete: bool
    """Whether every row is separated."""

    def without(self, rows: Rows) -> Rows:
        return rows.reweighted(rows.weights * ~_moved(self.direction, rows))


def separation(problem: Problem, coef: Floats) -> Separation | None:
    """What keeps the unpenalised fit from being finite, if anything does. `coef` is only a start."""
    if not problem.loss.is_deviance or too_wide(problem.data):
        return None
    plain = unpenalised(problem)
    if not (solution := solve(plain, coef)).converged:
        return None
    coef = solution.coef
    one_step = partial(newton, tol=np.inf, max_iter=1)
    direction = on_independent_columns(plain, coef, one_step).coef - coef
    moved, inside, count = total(plain.data, partial(_counts, problem.loss, direction))
    if not moved or inside:
        return None
    shares = np.abs(direction) * problem.units
    order = np.argsort(-shares)
    return Separation(direction, order[shares[order] > shares.max() / 2], moved, moved == count)


def _moved(direction: Floats, rows: Rows) -> Mask:
    return (np.abs(rows.design.matvec(direction)) > MOVING) & (rows.weights > 0)


def _counts(family: Loss, direction: Floats, rows: Rows) -> tuple[int, int, int]:
    """The rows that move, those of them that are not at an end of y's range, and all rows."""
    moved = _moved(direction, rows)
    inside = family.variance(rows.y[moved]) > 0
    return int(moved.sum()), int(inside.sum()), int(np.count_nonzero(rows.weights))
