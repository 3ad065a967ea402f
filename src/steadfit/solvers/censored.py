"""The scale of a censored fit: a root of the profile likelihood's slope, around the usual solver."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from steadfit.arrays import Floats, typical_size
from steadfit.data.rows import Rows, total
from steadfit.losses import Censored
from steadfit.solvers.likelihood import CensoredLikelihood
from steadfit.solvers.problem import SCALE_SAMPLE, Problem
from steadfit.solvers.solution import Solution, Status
from steadfit.solvers.solve import MAX_ITER, TOL, solve

MOST_ROUNDS = 100
# The likelihood of an exact fit grows without end, so the scale stops at this share of y's.
EXACT = 1e-7


def solve_with_scale(
    problem: Problem, coef: Floats, tol: float = TOL, max_iter: int = MAX_ITER
) -> tuple[Problem, Solution]:
    """By the secant method in ln σ, from the loss's own scale. Returns the problem with the likeliest."""
    loss, iterations, before = problem.loss, 0, None
    assert isinstance(loss, Censored)
    some = problem.data.sample(SCALE_SAMPLE)
    least = EXACT * (typical_size(some.y, some.weights) if problem.linear else 1.0)
    scale = max(float(loss.scale), least)
    for _ in range(MOST_ROUNDS):
        problem = replace(problem, loss=replace(loss, scale=scale))
        solution = solve(problem, coef, tol, max_iter)
        coef, iterations = solution.coef, iterations + solution.iterations
        likelihood = CensoredLikelihood(problem.loss, problem.link)
        slope, curvature = total(problem.data, partial(_scale_sums, likelihood, coef))
        if before and (secant := (slope - before[0]) / before[1]) > 0:
            curvature = secant
        step = float(np.clip(-slope / curvature, -1.0, 1.0))
        if abs(step) < 30 * tol**0.9 or (step < 0 and scale <= least):
            return problem, replace(solution, iterations=iterations)
        # The coefficients follow the scale, so the last move foretells the next.
        moved = (coef - before[2]) * np.clip(step / before[1], -1.0, 1.0) if before else 0.0
        before, scale, coef = (slope, step, coef), scale * math.exp(step), coef + moved
    return problem, replace(solution, status=Status.ITERATION_LIMIT, iterations=iterations, gap=abs(step))


def _scale_sums(likelihood: CensoredLikelihood, coef: Floats, rows: Rows) -> tuple[float, float]:
    """The slope in ln σ, and the curvature that it has near its root."""
    u, _, slope, curvature = likelihood.standardised(rows, coef)
    observed = float(rows.weights @ (rows.censored == 0))
    steepness = float(rows.weights @ (curvature.clip(0) * u * u))
    return observed - float(rows.weights @ (slope * u)), observed + steepness
