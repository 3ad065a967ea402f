"""The step of Newton's method under an L1 penalty: a small quadratic problem with exact zeros."""

import numpy as np

from steadfit.arrays import Floats, Mask
from steadfit.compiling import compiled
from steadfit.linalg import damped_inverse_root


def lasso(
    hessian: Floats, score: Floats, bounds: Floats, start: Floats, signs: Floats | None = None
) -> Floats:
    """Minimise ½cᵀHc − score·c + Σ bounds·|c|, subject to signs·c ≥ 0.

    Coordinate descent finds the signs; solving for the non-zero coefficients then finishes at once
    what would take it thousands of sweeps on correlated columns.
    """
    coef, signs = start.copy(), np.zeros(len(start)) if signs is None else signs.astype(float)
    kinked = (bounds > 0) | (signs != 0)
    for attempt in range(50 + 5 * len(coef)):
        if _sweeps(hessian, score - hessian @ coef, bounds, signs, coef, 8):
            break
        # Sweeps put back the coefficients that these steps drop, so ever more steps come between them.
        steps = 4 * (1 + attempt) if len(coef) > 50 else len(coef)
        if any(_step_on_signs(hessian, score, bounds, kinked, coef) for _ in range(steps)):
            slack = score - hessian @ coef
            scores = np.where(signs, signs * slack, np.abs(slack)) - 1e-14 * (np.abs(hessian) @ np.abs(coef))
            if (scores <= bounds)[coef == 0].all():
                break
    return coef


def _step_on_signs(hessian: Floats, score: Floats, bounds: Floats, kinked: Mask, coef: Floats) -> bool:
    """Move `coef` towards the best with its signs, and say whether it got there before one reached zero."""
    active = np.flatnonzero((coef != 0) | ~kinked)
    current, block = coef[active], hessian[np.ix_(active, active)]
    root = damped_inverse_root(block)
    step = root.T @ (root @ (score[active] - bounds[active] * np.sign(current) - block @ current))
    crossing = kinked[active] & (current * (current + step) < 0)
    reach = np.divide(-current, step, out=np.full(len(step), np.inf), where=crossing)
    length = min(1.0, reach.min(initial=np.inf))
    coef[active] = np.where(reach <= length, 0.0, current + length * step)
    return not crossing.any()


@compiled()
def _sweeps(hessian: Floats, slack: Floats, bounds: Floats, signs: Floats, coef: Floats, count: int) -> bool:
    """Update `coef` in place, and say whether it has stopped moving."""
    for _ in range(count):
        moved = size = 0.0
        for j in range(len(coef)):
            curvature = hessian[j, j]
            partial = slack[j] + curvature * coef[j]
            shrunk = max(partial - bounds[j], 0.0) + min(partial + bounds[j], 0.0)
            change = (shrunk / curvature if curvature > 0 and shrunk * signs[j] >= 0 else 0.0) - coef[j]
            if change != 0:
                coef[j] += change
                for k in range(len(coef)):
                    slack[k] -= change * hessian[j, k]
            moved += curvature * change * change
            size += curvature * coef[j] * coef[j]
        if moved <= 1e-26 * size:
            return True
    return False
