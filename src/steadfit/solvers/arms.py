"""Piecewise linear-quadratic losses in the dual form that the interior point method works on.

A loss is the maximum of u·(e − offset) − soft·u²/2 over u in an interval, or the sum of two such
arms. An L1 penalty is the same thing on extra rows. So is a constraint, as a one-sided penalty that is
steeper than any pull of the loss.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from steadfit.arrays import TINY, Floats
from steadfit.data.rows import Design, Rows
from steadfit.losses.piecewise import LossShape
from steadfit.solvers.constraints import feasible_start
from steadfit.solvers.likelihood import residuals_at
from steadfit.solvers.problem import Problem


@dataclass(frozen=True)
class Arms:
    """Arrays with a row for each arm and a column for each row of the design."""

    design: Design
    targets: Floats
    lower: Floats
    upper: Floats
    soft: Floats | float

    def duals(self, room: Floats) -> Floats:
        """Measured from the nearer bound, since at large C they are tiny beside the other."""
        return np.where(room[0] < room[1], self.lower + room[0], self.upper - room[1])

    def centred(self, residuals: Floats, product: float) -> tuple[Floats, Floats]:
        """Each dual's room to its two bounds, and their prices, on the central path of these residuals."""
        width = self.upper - self.lower
        ratio = np.abs(residuals) * width / product
        near = 2 * width / (2 + ratio + np.hypot(2, ratio))
        room = np.where(residuals > 0, (width - near, near), (near, width - near))
        return room, product / room


# Inequalities that nearly oppose each other need multipliers above the pull on any one column.
# A far greater margin makes the method stall.
INEQUALITY_MARGIN = 10.0


def arms_of(problem: Problem, rows: Rows, shape: LossShape, start: Floats) -> Arms:
    """The data's rows come first, then those of an L1 penalty, then those of the constraints."""
    arms = _loss_and_penalty(problem, rows, shape, start)
    if not problem.constrained:
        return arms
    sizes, scores = greatest_scores(problem, rows, shape, start)
    normals = problem.constraint_rows()
    normals = normals / np.maximum(np.linalg.norm(normals / sizes, axis=1), TINY)[:, None]  # In units of y.
    steepness = (scores / sizes).max() * (1.0 if problem.inequalities is None else INEQUALITY_MARGIN)
    padded = partial(np.pad, pad_width=((0, 0), (0, len(normals))))
    return Arms(
        arms.design.stacked([], normals),
        padded(arms.targets),
        padded(arms.lower),
        padded(arms.upper, constant_values=steepness),
        padded(np.atleast_2d(arms.soft)) if np.ndim(arms.soft) else arms.soft,
    )


def greatest_scores(problem: Problem, rows: Rows, shape: LossShape, start: Floats) -> tuple[Floats, Floats]:
    """Each column's root mean square, and twice the most that can pull its coefficient off zero."""
    used = rows.weights > 0
    slopes = np.maximum(*_slope_bounds(problem, rows, shape, start))[used]
    sizes = np.sqrt(rows.design.squares(rows.weights) / rows.weight)
    sizes[sizes == 0] = 1.0
    length = np.sqrt(slopes @ (slopes / rows.weights[used]) * rows.weight)  # By Cauchy and Schwarz.
    return sizes, 2 * (sizes * length + np.abs(problem.penalty_terms(np.zeros(len(sizes)))[1]))


def _slope_bounds(problem: Problem, rows: Rows, shape: LossShape, start: Floats) -> tuple[Floats, Floats]:
    weights = rows.weights
    rise, fall = (np.where(weights > 0, slope, 0.0) * weights for slope in (shape.rise, shape.fall))
    if np.isinf(shape.rise + shape.fall):
        start = feasible_start(problem, start)
        # No slope at the optimum can cost more than the whole objective does at the start.
        value = shape.terms(residuals_at(rows, problem.link, start))[0] @ weights
        size = abs(value + problem.penalty_terms(start)[0]) or 1.0
        bound = 2 * np.sqrt(2 * weights) * np.sqrt(size / min(shape.soft_above, shape.soft_below))
        rise, fall = np.minimum(rise, bound), np.minimum(fall, bound)
    return rise, fall


def _loss_and_penalty(problem: Problem, rows: Rows, shape: LossShape, start: Floats) -> Arms:
    y, weights = rows.y - shape.shift, rows.weights
    rise, fall = _slope_bounds(problem, rows, shape, start)
    design, tube, softness = rows.design, np.full(len(y), shape.tube), 1 / weights
    bounds = problem.l1_bounds
    if bounds.any():
        held = np.flatnonzero(bounds)
        design = design.stacked([], np.eye(len(start))[held] * problem.units)
        y, tube, softness = (np.pad(array, (0, len(held))) for array in (y, tube, softness))
        rise, fall = (np.concatenate([array, (bounds[held] / problem.units[held])]) for array in (rise, fall))
    if not shape.tube and shape.soft_above == shape.soft_below:
        soft: Floats | float = shape.soft_above and shape.soft_above * softness
        return Arms(design, y[None], -fall[None], rise[None], soft)
    zero = np.zeros(len(y))
    soft = shape.soft_above and np.outer((shape.soft_above, shape.soft_below), softness)
    return Arms(design, np.stack((y - tube, y + tube)), np.stack((zero, -fall)), np.stack((rise, zero)), soft)
