"""Newton's method for smooth losses, with one pass over the rows for each trial point."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

import numpy as np

from steadfit.arrays import TINY, Floats
from steadfit.data.coded import CodedDesign
from steadfit.data.rows import Design, Rows, total
from steadfit.linalg import damped_inverse_root, inverse_root
from steadfit.losses import Squared
from steadfit.penalties import L2
from steadfit.solvers.conjugate import Normal, Unformed, conjugate_step, shrinking_target
from steadfit.solvers.constraints import constrained_target, feasible_start
from steadfit.solvers.levels import CodedNormal
from steadfit.solvers.likelihood import Likelihood
from steadfit.solvers.problem import Problem
from steadfit.solvers.reduction import is_flat, row_space_step
from steadfit.solvers.solution import Solution, Status

# Forms XᵀDX from a design and the diagonal of D; None where the Hessian is already known.
Sandwich = Callable[[Design, Floats], Any] | None
# A start is near a minimum if a step with little caution promises less than this share of the objective.
NEAR_GAP, LITTLE_CAUTION = 1e-2, 1e-2


@dataclass(frozen=True)
class Point:
    """The objective and its quadratic model at some coefficients."""

    coef: Floats
    value: float
    gradient: Floats
    hessian: Floats | Unformed
    magnitude: float
    """About the objective's size, but not inflated by far rows on a straight part of the loss."""


def newton(
    problem: Problem, start: Floats | Point, tol: float, max_iter: int, caution: float = 0.0
) -> Solution:
    """Stops when a step promises a relative decrease under `tol`; that decrease is the reported gap.

    `caution` mixes the curvature with the weights of reweighted least squares: 1 is safe from any
    start and 0 converges fastest. It adapts as steps succeed or fail.
    """
    l1_bounds = problem.l1_bounds if problem.penalty.l1_share and problem.strength else None
    gap, least_caution, root, kept = np.inf, 0.0, None, None
    parabolic = isinstance(problem.loss, Squared) and problem.linear and problem.penalty.quadratic
    point = start if isinstance(start, Point) else _first_point(problem, start, caution, parabolic)
    constant = point.hessian if parabolic else None
    for iteration in range(1, max_iter + 1):
        if isinstance(point.hessian, Unformed):
            definite = point.hessian.definite
        elif point.hessian is not kept:
            root = inverse_root(point.hessian) if l1_bounds is None else None
            definite = root is not None
        if not definite and not caution:
            caution, least_caution = 1e-2, 1e-7
            point = point if parabolic else _evaluate(problem, point.coef, caution)
        step, promise = _step(problem, point, root, l1_bounds, tol)
        last_gap, gap = gap, promise / max(point.magnitude, TINY)
        curvatures = np.abs(point.hessian.diagonal())
        negligible = curvatures @ step**2 < 1e-27 * (curvatures @ point.coef**2)
        # Caution shortens steps, and with them the promise. The last step on a kept Hessian gains few digits.
        doubt = caution + 100 * (point.hessian is kept and problem.loss.is_deviance)
        if gap * (1 + 1e3 * doubt * (tol < 1e-6)) <= tol or negligible:
            gap = 0.0 if negligible else max(gap, 0.0)
            return Solution(point.coef + step, Status.CONVERGED, iteration, gap)
        closing = root is not None and not caution and gap < min(last_gap / 30, 0.1)
        kept = point.hessian if closing and _hessian_is_dear(problem) else constant
        found = _search(problem, point, step, promise, l1_bounds, caution, least_caution, kept)
        if found is None:
            status = Status.CONVERGED if gap <= max(tol, 1e-12) else Status.STALLED
            return Solution(point.coef, status, iteration, gap)
        point, caution = found
    return Solution(point.coef, Status.ITERATION_LIMIT, max_iter, gap)


def _first_point(problem: Problem, start: Floats, caution: float, parabolic: bool) -> Point:
    known = None
    if parabolic and problem.normal and problem.penalty == L2():
        known = problem.normal.gram + np.diag(problem.penalty_terms(start)[2])
    return _evaluate(problem, feasible_start(problem, start), caution, known)


def from_fair_start(problem: Problem, start: Floats, tol: float, max_iter: int) -> Solution:
    """For a loss that is not convex. Only from near a minimum can a bold step not end in another's basin."""
    if problem.penalty == L2() and not problem.constrained and not is_flat(problem.data):
        point = _evaluate(problem, start, LITTLE_CAUTION)
        root = None if isinstance(point.hessian, Unformed) else inverse_root(point.hessian)
        if root is not None and _step(problem, point, root, None, tol)[1] < NEAR_GAP * point.magnitude:
            return newton(problem, point, tol, max_iter, LITTLE_CAUTION)
    return newton(problem, start, tol, max_iter, 1.0)


def _hessian_is_dear(problem: Problem) -> bool:
    """Whether a few more passes cost less than new Hessians. On partitions it is the passes that are dear."""
    count, width = problem.data.shape if isinstance(problem.data, Rows) else (0, 0)
    return count > 8000 and width >= 16 and problem.penalty.quadratic


def _evaluate(
    problem: Problem, coef: Floats, caution: float = 0.0, kept: Floats | Unformed | None = None
) -> Point:
    """A `kept` Hessian stands in for the one at these coefficients."""
    flat = is_flat(problem.data) and not problem.penalty.l1_share and not problem.constrained
    sandwich = None if kept is not None else Normal.of if flat else _hessian
    likelihood = problem.likelihood
    value, score, hessian, sizes = total(problem.data, partial(_sums, likelihood, coef, caution, sandwich))
    magnitude = likelihood.magnitude(value, sizes)
    penalty, gradient, ridge = problem.penalty_terms(coef, caution)
    if kept is not None:
        hessian = kept
    elif isinstance(hessian, Unformed):
        hessian.ridge = ridge
    else:
        hessian.flat[:: len(coef) + 1] += ridge
    return Point(coef, value + penalty, gradient - score, hessian, magnitude + abs(penalty))


def _hessian(design: Design, weights: Floats) -> Floats | Unformed:
    if isinstance(design, CodedDesign):
        return CodedNormal.of(design, weights)
    return Normal.of(design, weights) if design.wide else design.gram(weights)


def _sums(likelihood: Likelihood, coef: Floats, caution: float, sandwich: Sandwich, rows: Rows) -> tuple:
    value, score, curvature, sizes = likelihood.terms(rows, coef, caution)
    return value, rows.design.rmatvec(score), sandwich(rows.design, curvature) if sandwich else 0.0, sizes


def _step(
    problem: Problem, point: Point, root: Floats | None, l1_bounds: Floats | None, tol: float
) -> tuple[Floats, float]:
    """The minimiser of the model, and the first-order decrease on the way to it."""
    hessian = point.hessian
    if l1_bounds is None and not problem.constrained:
        if isinstance(hessian, Unformed):
            if not isinstance(hessian, Normal):
                step = cast(CodedNormal, hessian).step(-point.gradient)
            elif hessian.design.wide:
                step = conjugate_step(hessian, -point.gradient, point.magnitude, tol)
            else:
                step = row_space_step(hessian, -point.gradient)
            return step, -float(point.gradient @ step)
        root = damped_inverse_root(hessian) if root is None else root
        whitened = root @ point.gradient
        return -(whitened @ root), float(whitened @ whitened)
    bounds = np.zeros(len(point.coef)) if l1_bounds is None else l1_bounds
    if isinstance(hessian, Unformed) and problem.inequalities is None:
        target = shrinking_target(hessian, point.gradient, bounds, point.coef, problem.signs)
    elif isinstance(hessian, Unformed) or problem.inequalities is not None or l1_bounds is None:
        matrix = hessian.to_array() if isinstance(hessian, Unformed) else hessian
        target = constrained_target(problem, matrix, point.gradient, l1_bounds, point.coef)
    else:
        from steadfit.solvers.lasso import lasso  # Numba is slow to import, and only L1 needs it.

        target = lasso(hessian, hessian @ point.coef - point.gradient, bounds, point.coef, problem.signs)
    step = target - point.coef
    return step, float(bounds @ (np.abs(point.coef) - np.abs(target)) - point.gradient @ step)


def _search(
    problem: Problem,
    point: Point,
    step: Floats,
    promise: float,
    l1_bounds: Floats | None,
    caution: float,
    least_caution: float,
    kept: Floats | Unformed | None,
) -> tuple[Point, float] | None:
    """Backtrack on the slope as well as the value, which one huge residual can drown in rounding.

    Returns the new point and its caution: less after a full step, and more after a much shortened one.
    """
    relaxed = max(caution / 10 if caution > 1e-2 or least_caution else 0.0, least_caution)
    wary = min(1.0, max(10 * caution, 1e-2))
    length, caution = 1.0, relaxed
    for _ in range(60):
        with np.errstate(over="ignore", invalid="ignore"):
            trial = _evaluate(problem, point.coef + length * step, caution, kept if length == 1 else None)
            slope = float(trial.gradient @ step)
        if l1_bounds is not None:
            slope += float(l1_bounds @ np.where(trial.coef == 0, -np.abs(step), np.sign(trial.coef) * step))
        # The deviance of large counts is blurred by rounding, but it is convex, so its slope can tell.
        lower = trial.value <= point.value + 1e-13 * abs(point.value)
        if slope <= 0.7 * promise and (lower or (slope <= 0 and problem.loss.is_deviance)):
            return trial, caution
        crossing = promise / (promise + slope) if slope > 0 else 0.5
        length *= min(0.6, max(0.1, crossing))
        caution = wary if length < 0.3 else min(wary, 10 * relaxed)
    return None
