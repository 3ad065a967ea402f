"""Newton's steps within a problem's sign constraints and inequalities."""

import numpy as np

from steadfit.arrays import Floats
from steadfit.linalg import damped_inverse_root
from steadfit.solvers.problem import Problem

# Added to the Hessian's diagonal, as a share of it, so that dependent columns still give one step.
# An L1 penalty pulls along their dependence too, and needs the second value to keep its digits.
DAMPING = (1e-11, 1e-7, 1e-2)


def with_signs(coef: Floats, signs: Floats | None) -> Floats:
    """Coefficients of the wrong sign become zero."""
    return coef if signs is None else np.where(coef * signs < 0, 0.0, coef)


def is_feasible(problem: Problem, coef: Floats, slack: float = 1e-9) -> bool:
    """Signs must hold exactly, and inequalities to within `slack` of the terms that they add up."""
    rows = problem.inequalities
    if rows is not None and (rows @ coef < -slack * (np.abs(rows) @ np.abs(coef))).any():
        return False
    return problem.signs is None or not (coef * problem.signs < 0).any()


def feasible_start(problem: Problem, start: Floats) -> Floats:
    start = with_signs(start, problem.signs)
    if is_feasible(problem, start):
        return start
    metric = np.diag(np.where(problem.units > 0, problem.units**2, 1.0))
    return constrained_target(problem, metric, np.zeros(len(start)), None, start)


def constrained_target(
    problem: Problem, hessian: Floats, gradient: Floats, l1_bounds: Floats | None, coef: Floats
) -> Floats:
    """The minimiser of the quadratic model about `coef`, plus an L1 penalty, subject to A·coef ≥ 0.

    With RᵀR the inverse Hessian, the multipliers λ minimise ‖R(Aᵀλ − gradient) + R⁻ᵀcoef‖ for λ ≥ 0.
    An L1 penalty adds a multiplier for each coefficient, which lies within ± its bound.
    """
    from scipy.optimize import lsq_linear, nnls

    damping = DAMPING if l1_bounds is None else DAMPING[1:]
    root = damped_inverse_root(hessian + np.diag(hessian.diagonal() <= 0), damping)
    free_step, rows = -root @ gradient, problem.constraint_rows()
    aim = -free_step - np.linalg.solve(root.T, coef)
    held = np.zeros(0, np.intp) if l1_bounds is None else np.flatnonzero(l1_bounds)
    normals = np.hstack([root @ rows.T, root[:, held]])
    lengths, size = np.linalg.norm(normals, axis=0), np.linalg.norm(aim) or 1.0
    normals /= np.where(lengths > 0, lengths, 1.0)
    if l1_bounds is None:
        prices, pinned = nnls(normals, aim / size, maxiter=50 * len(lengths))[0], held
    else:
        limits = l1_bounds[held] * lengths[len(rows) :] / size
        bounds = np.append(np.zeros(len(rows)), -limits), np.append(np.full(len(rows), np.inf), limits)
        found = lsq_linear(normals, aim / size, bounds, "bvls", 1e-15, max_iter=50 * len(lengths))
        prices, pinned = found.x, held[found.active_mask[len(rows) :] == 0]
    target = coef + (free_step + normals @ prices * size) @ root
    target[pinned] = 0.0
    if problem.signs is not None:
        signed = np.flatnonzero(problem.signs)
        target[signed[prices[: len(signed)] > 0]] = 0.0
    return with_signs(target, problem.signs)
