"""Piecewise linear-quadratic losses in the dual form that the interior point method works on.

A loss is the maximum of u·(e − offset) − soft·u²/2 over u in an interval, or the sum of two such
arms. An L1 penalty is the same thing on extra rows.
"""

from dataclasses import dataclass

import numpy as np

from steadfit.arrays import Floats
from steadfit.data.base import Design
from steadfit.data.rows import Rows
from steadfit.losses.piecewise import Shape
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

    def centred(self, errors: Floats, product: float) -> tuple[Floats, Floats]:
        """Each dual's room to its two bounds, and their prices, on the central path of these residuals."""
        width = self.upper - self.lower
        ratio = np.abs(errors) * width / product
        near = 2 * width / (2 + ratio + np.hypot(2, ratio))
        room = np.where(errors > 0, (width - near, near), (near, width - near))
        return room, product / room


def arms_of(problem: Problem, rows: Rows, shape: Shape, start: Floats) -> Arms:
    y, weights = rows.y - shape.shift, rows.weights
    rise, fall = weights * shape.rise, weights * shape.fall
    if np.isinf(shape.rise + shape.fall):
        # No slope at the optimum can cost more than the whole objective does at the start.
        value = shape.terms(rows.y - rows.design.matvec(start))[0] @ weights + problem.penalty_terms(start)[0]
        bound = (
            2 * np.sqrt(2 * weights) * np.sqrt((abs(value) or 1.0) / min(shape.soft_above, shape.soft_below))
        )
        rise, fall = np.minimum(rise, bound), np.minimum(fall, bound)
    design, tube, softness = rows.design, np.full(len(y), shape.tube), 1 / weights
    bounds = problem.l1_bounds
    if bounds.any():
        held = np.flatnonzero(bounds)
        design = design.stacked([], np.eye(len(start))[held] * problem.units)
        y, tube, softness = (np.pad(array, (0, len(held))) for array in (y, tube, softness))
        rise, fall = (np.concatenate([array, (bounds[held] / problem.units[held])]) for array in (rise, fall))
    if not shape.tube and shape.soft_above == shape.soft_below:
        return Arms(
            design, y[None], -fall[None], rise[None], shape.soft_above and shape.soft_above * softness
        )
    zero = np.zeros(len(y))
    soft = shape.soft_above and np.outer((shape.soft_above, shape.soft_below), softness)
    return Arms(design, np.stack((y - tube, y + tube)), np.stack((zero, -fall)), np.stack((rise, zero)), soft)
