"""Profile intervals: a bound lies where the least sum of squares with that coefficient held has risen enough.

Unlike estimate ± error, they do not depend on how the curve is parametrised, and they can be open.
"""

import numpy as np

from steadfit.arrays import Floats, Indices, Mask
from steadfit.compiling import compiled
from steadfit.curves.descent import CANCELLED, descend
from steadfit.curves.evaluation import Points
from steadfit.curves.weighted import WeightedFit

# With more levels, the shared parameters stay put while one level's own are profiled.
MOST_JOINT_LEVELS = 8
MOST_STEPS = 100
# A bound is open if it lies further than so many times the estimate or the first step; for a logarithm, e²⁰⁰.
FURTHEST, FURTHEST_LOG = 1e3, 200.0


def profile_bounds(fit: WeightedFit, reaches: Floats) -> Floats:
    """(coefficients, 2). Where the curve is linear in a coefficient, its bounds are ± its reach."""
    problem, layout, coef = fit.problem, fit.problem.layout, fit.solution.coef
    bounds = coef[:, None] + reaches[:, None] * [-1.0, 1.0]
    if fit.squares <= fit.rounding:
        return bounds
    own, everything = np.bincount(layout.places.ravel()) == 1, np.ones(len(coef), bool)
    joint = layout.levels == 1 or (layout.levels <= MOST_JOINT_LEVELS and not own.all())
    for level, places in enumerate(() if joint else layout.places):
        rows, free = problem.level == level, own & np.isin(np.arange(len(coef)), places)
        parts = fit.used[rows], fit.precisions[rows], fit.fitted[rows], fit.jacobian[:, rows] * free[:, None]
        bounds[free] = _bounds(WeightedFit(problem.take(rows), fit.solution, *parts), free, free, reaches)
    wanted = everything if joint else ~own
    bounds[wanted] = _bounds(fit, everything, wanted, reaches)
    return bounds


def _bounds(fit: WeightedFit, free: Mask, wanted: Mask, reaches: Floats) -> Floats:
    """Of the `wanted` coefficients, while the `free` ones adjust."""
    layout, coef, inverse = fit.problem.layout, fit.solution.coef, fit.root.T @ fit.root
    order, found = layout.free[0][free[layout.free[0]]], []
    linear, data = int((layout.linear & free).sum()), (fit.problem.points, fit.problem.y, fit.weights, coef)
    # A coefficient's error if the others were known.
    alone = np.sqrt(fit.variance / (fit.jacobian**2 @ fit.weights + 1e-200))
    for at in np.flatnonzero(wanted).tolist():
        known, size = inverse[at, at] > 0 and reaches[at] > 0, max(abs(coef[at]), 2 * alone[at])
        rise = reaches[at] ** 2 / inverse[at, at] if known else 4 * fit.variance
        step = min(reaches[at] if known else np.inf, 1.0 if layout.logged[at] else size)
        tangent = inverse[at] / inverse[at, at] if known else 1.0 * (np.arange(len(coef)) == at)
        furthest = FURTHEST_LOG if layout.logged[at] else FURTHEST * max(abs(coef[at]), step)
        rest = order[order != at], linear - int(layout.linear[at])
        found += [
            _bound(*data, *rest, at, fit.squares, rise, each, furthest, tangent) for each in (-step, step)
        ]
    return np.reshape(found, (-1, 2))


@compiled(error_model="numpy")
def _bound(
    points: Points,
    y: Floats,
    weights: Floats,
    coef: Floats,
    free: Indices,
    linear: int,
    held: int,
    least: float,
    rise: float,
    step: float,
    furthest: float,
    tangent: Floats,
) -> float:
    """Follows the valley from the estimate, in secant steps on τ = √((sum of squares − least)/rise) = 1.

    Only points inside the interval are kept. One outside may be a poor local minimum, so it is tried afresh.
    """
    inside, trial, slopes = np.empty(len(coef)), np.empty(len(coef)), np.empty(len(coef))
    for k in range(len(coef)):
        inside[k], slopes[k] = coef[k], tangent[k]
    reached, missed, beyond = 0.0, False, 0.0
    tol, max_iter = 1e-5 * rise / (least + rise), np.intp(50)  # For a literal, `descend` is compiled anew.
    for _ in range(MOST_STEPS):
        for k in range(len(coef)):
            trial[k] = inside[k] + step * slopes[k]
        if trial[held] == inside[held]:
            break
        squares = descend(points, y, weights, trial, free, linear, 0.0, tol, max_iter)[0]
        tau = np.sqrt(max(squares - least, 0.0) / rise)
        share = (1 - reached) / (tau - reached) if tau > reached else np.inf
        if abs(tau - 1) < 1e-2 and share < 2:
            return inside[held] + share * step
        if tau < 1:
            if abs(trial[held] - coef[held]) > furthest:
                return step * np.inf
            for k in range(len(coef)):
                inside[k], slopes[k] = trial[k], (trial[k] - inside[k]) / step
            step, reached, missed = step * min(share - 1, 3.0), tau, False
        else:
            step, missed = step * max(min(share, 0.5) if missed else share, 0.1), True
            beyond = squares
            if beyond == CANCELLED and abs(step) < 1e-3 * furthest:
                break
    # A jump: the end of the parameter's range or, far out, that of floating point.
    endless = beyond == CANCELLED or abs(inside[held] - coef[held]) > furthest / 20
    return step * np.inf if endless else inside[held]
