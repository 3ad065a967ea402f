"""Newton's steps within a problem's sign constraints and inequalities."""

import numpy as np

from steadfit.arrays import TINY, Floats
from steadfit.linalg import damped_inverse_root
from steadfit.solvers.problem import Problem

# Added to the Hessian's diagonal, as a share of it, so that dependent columns still give one step.
# An L1 penalty pulls along their dependence too, and needs the second value to keep its digits.
DAMPING = (1e-11, 1e-7, 1e-2)
# Of thousands of inequalities few bind, so this many are tried at a time.
BATCH = 500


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
    An L1 penalty is bounds·t for further unknowns t ≥ ±coef.
    """
    from scipy.linalg import block_diag

    width, rows = len(coef), problem.constraint_rows()
    hessian = hessian + np.diag(hessian.diagonal() <= 0)
    root = damped_inverse_root(hessian, DAMPING if l1_bounds is None else DAMPING[1:])
    held = np.zeros(0, np.intp) if l1_bounds is None else np.flatnonzero(l1_bounds)
    if l1_bounds is not None:
        root = block_diag(root, np.diag((DAMPING[1] * hessian.diagonal()[held]) ** -0.5))
        picking, ones = np.eye(width)[held], np.eye(len(held))
        rows = np.block([[rows, np.zeros((len(rows), len(held)))], [picking, ones], [-picking, ones]])
        coef, gradient = np.append(coef, np.abs(coef[held])), np.append(gradient, l1_bounds[held])
    free_step, normals = -root @ gradient, root @ rows.T
    normals /= np.maximum(np.linalg.norm(normals, axis=0), TINY)
    aim = -free_step - np.linalg.solve(root.T, coef)
    size = np.linalg.norm(aim) or 1.0
    prices = _multipliers(normals, aim / size)
    target = (coef + (free_step + normals @ prices * size) @ root)[:width]
    binding = prices > 0
    target[held[binding[len(rows) - 2 * len(held) :].reshape(2, -1).all(axis=0)]] = 0.0
    if problem.signs is not None:
        signed = np.flatnonzero(problem.signs)
        target[signed[binding[: len(signed)]]] = 0.0
    return with_signs(target, problem.signs)


def _multipliers(normals: Floats, aim: Floats) -> Floats:
    """Non-negative least squares, on those that bind and on an even spread of those still broken."""
    from scipy.optimize import nnls

    count = normals.shape[1]
    prices, tried, least = np.zeros(count), np.arange(0, count, count // (2 * BATCH) + 1), np.inf
    while True:
        prices[tried], miss = nnls(normals[:, tried], aim, maxiter=50 * len(tried))
        broken = np.setdiff1d(np.flatnonzero((aim - normals @ prices) @ normals > 1e-13), tried)
        if not len(broken) or miss >= least:
            return prices
        tried, least = np.union1d(np.flatnonzero(prices), broken[:: len(broken) // BATCH + 1]), miss
