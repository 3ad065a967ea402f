"""Profile likelihood intervals.

A bound lies where the sum of squares, minimised over the other coefficients, has risen by its critical
amount. Unlike Wald intervals, these do not depend on how the curve is parametrised, and can be unbounded.
"""

import numpy as np

from steadfit.arrays import Floats, Indices, Mask
from steadfit.curves.descent import CANCELLED
from steadfit.curves.weighted import WeightedFit

# With more levels, the shared parameters stay put while one level's own are profiled.
MOST_JOINT_LEVELS = 8
MOST_STEPS = 100
# The search for a bound ends when its τ is this near 1.
NEAR = 0.01
# A bound is open if it lies further than so many times the estimate or the first step; for a logarithm, e²⁰⁰.
FURTHEST, FURTHEST_LOG = 1e3, 200.0

Adjusted = tuple[Indices, int, float]
"""The arguments of `WeightedFit.least` that stay the same along a profile."""


@np.errstate(all="ignore")
def profile_bounds(fit: WeightedFit, reaches: Floats) -> Floats:
    """Shape (coefficients, 2). `reaches` are the half-widths of the Wald intervals, which are exact where the
    curve is linear."""
    problem, layout, coef = fit.problem, fit.problem.layout, fit.solution.coef
    bounds = coef[:, None] + reaches[:, None] * [-1.0, 1.0]
    if fit.squares <= fit.rounding:
        return bounds
    own, everything = np.bincount(layout.places.ravel()) == 1, np.ones(len(coef), bool)
    joint = layout.levels == 1 or (layout.levels <= MOST_JOINT_LEVELS and not own.all())
    for level, places in enumerate(() if joint else layout.places):
        free = own & np.isin(np.arange(len(coef)), places)
        bounds[free] = _bounds(fit.part(problem.level == level, free), free, free, reaches, fit.variance)
    wanted = everything if joint else ~own
    bounds[wanted] = _bounds(fit, everything, wanted, reaches, fit.variance)
    return bounds


def _bounds(fit: WeightedFit, free: Mask, wanted: Mask, reaches: Floats, variance: float) -> Floats:
    """Of the `wanted` coefficients, while the `free` ones adjust."""
    layout, coef, inverse = fit.problem.layout, fit.solution.coef, fit.root.T @ fit.root
    order, linear, found = layout.free[0][free[layout.free[0]]], int((layout.linear & free).sum()), []
    # A coefficient's error if the others were known.
    alone = np.sqrt(variance / (fit.jacobian**2 @ fit.weights + 1e-200))
    for at in np.flatnonzero(wanted).tolist():
        known, size = inverse[at, at] > 0 and 0 < reaches[at] < np.inf, max(abs(coef[at]), 2 * alone[at])
        rise = float(reaches[at] ** 2 / inverse[at, at]) if known else 4 * variance
        step = float(min(reaches[at] if known else np.inf, 1.0 if layout.logged[at] else size))
        tangent = inverse[at] / inverse[at, at] if known else 1.0 * (np.arange(len(coef)) == at)
        furthest = FURTHEST_LOG if layout.logged[at] else FURTHEST * max(abs(coef[at]), step)
        rest = order[order != at], linear - int(layout.linear[at]), 1e-5 * rise / (fit.squares + rise)
        found += [_bound(fit, at, rest, rise, each, furthest, tangent) for each in (-step, step)]
    return np.reshape(found, (-1, 2))


def _bound(
    fit: WeightedFit, held: int, rest: Adjusted, rise: float, step: float, furthest: float, slopes: Floats
) -> float:
    """One bound, by the secant method on τ = √((sum of squares − its minimum)/rise) = 1.

    Each fit starts from the last point inside the interval, since one outside may be a poor local minimum.
    """
    inside = coef = fit.solution.coef
    reached, missed, beyond = 0.0, False, 0.0
    for _ in range(MOST_STEPS):
        if (trial := inside + step * slopes)[held] == inside[held]:
            break
        if (squares := fit.least(trial, *rest)) > fit.squares + (1 + NEAR) ** 2 * rise:
            # In a flat valley, the slopes can throw the other coefficients into a poor local minimum.
            unmoved = np.where(np.arange(len(coef)) == held, trial, inside)
            if (second := fit.least(unmoved, *rest)) < squares:
                trial, squares = unmoved, second
        tau = (max(squares - fit.squares, 0.0) / rise) ** 0.5
        share = (1 - reached) / (tau - reached) if tau > reached else np.inf
        if abs(tau - 1) < NEAR and share < 2:
            return float(inside[held] + share * step)
        if tau < 1:
            if abs(trial[held] - coef[held]) > furthest:
                return step * np.inf
            inside, slopes = trial, (trial - inside) / step
            step, reached, missed = step * min(share - 1, 3.0), tau, False
        else:
            step, missed, beyond = step * max(min(share, 0.5) if missed else share, 0.1), True, squares
            if beyond == CANCELLED and abs(step) < 1e-3 * furthest:
                break
    # A jump: the end of the parameter's range or, far out, that of floating point.
    endless = beyond == CANCELLED or abs(inside[held] - coef[held]) > furthest / 20
    return step * np.inf if endless else float(inside[held])
