"""Tune whatever was left open, then solve once on all rows. Works on any design."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from steadfit.arrays import Floats
from steadfit.data.rows import Rows, Source, total
from steadfit.fitting.settings import Settings
from steadfit.inference.hessian import AMPLE_ROWS, link_terms
from steadfit.linalg import damped_inverse_root
from steadfit.links import Link
from steadfit.losses import Huber, Loss, Squared
from steadfit.losses.families import Family
from steadfit.losses.piecewise import Levelled
from steadfit.solvers.problem import SCALE_SAMPLE, NormalEquations, Problem
from steadfit.solvers.solution import Solution, Status
from steadfit.solvers.solve import solve
from steadfit.tuning.selection import share_to_move
from steadfit.tuning.smoothers.base import unchanged
from steadfit.tuning.tune import Choice, Sampled, Tuned, tune
from steadfit.tuning.weighting import weighted


@dataclass(frozen=True)
class Estimate:
    """One solved problem. Coefficients are for the design's columns, the intercept first."""

    problem: Problem
    """Its data are the rows that were fitted: gross errors that were set aside have no weight.
    It was solved after `choice.weighting`, if there is one."""
    solution: Solution
    alpha: float
    choice: Choice
    shift: float = 0.0
    """Added to the intercept: to aim at the mean under skewed noise, or at a quantile of new rows."""

    @property
    def coef(self) -> Floats:
        return self.solution.coef + self.shift * (self.problem.units == 0)


def estimates(
    data: Source, settings: Settings, sampled: Callable[[], Sampled] | None = None
) -> tuple[list[Estimate], Tuned | None]:
    """One estimate, or one for each level of a quantile or expectile loss; and any tuning that was needed."""
    loss = settings.loss
    losses: list[Loss | None] = [loss]
    if isinstance(loss, Levelled) and np.ndim(loss.level):
        losses = [replace(loss, level=float(at)) for at in loss.levels]
    settings.penalty.check_columns(data.shape[1] - settings.fit_intercept)
    try:
        with np.errstate(over="raise"):
            tuned = tune(data, settings, losses, sampled) if settings.needs_tuning else None
            choices = tuned.choices if tuned else [Choice(each, None) for each in losses if each]
            settings.progress("Solving")
            found = [_solved(data, settings, choice, tuned) for choice in choices]
            if tuned and loss is None:
                found = [_aimed_at_mean(found[0], data, settings, tuned)]
            return found, tuned
    except (FloatingPointError, OverflowError):
        raise ValueError(
            "The loss overflows on X and y of this size; rescale them or lower the power."
        ) from None


def _solved(data: Source, settings: Settings, choice: Choice, tuned: Tuned | None) -> Estimate:
    alpha, start = settings.alpha, choice.start
    if tuned and tuned.units is not None:
        units = tuned.units
    else:
        # Without a penalty the units only break ties between dependent columns.
        units = settings.units(data.sample(SCALE_SAMPLE) if alpha == 0 else data)
    if tuned and settings.reject:
        data, weight = tuned.sound.data, tuned.sound.weight
    else:
        weight = data.weight if alpha != 0 else 1.0
    strength = (choice.strength or 0.0) if alpha is None else alpha * weight
    problem = Problem(data, choice.loss, strength, units, settings.penalty, settings.link)
    problem = replace(problem, signs=settings.signs, inequalities=settings.inequalities)
    if tuned and settings.reject and (sums := tuned.sound.sums) and tuned.sound.rule.fit.expand is unchanged:
        normal = NormalEquations(
            data, np.zeros(len(units)), sums.gram, sums.score, sums.sum_of_squares, sums.count
        )
        problem = replace(problem, normal=normal if tuned.sound.rule.fit.linear else None)
    if tuned and tuned.sound.sums and settings.reject and settings.tunes_ridge:
        start = _start_from_sums(problem, choice, tuned)
    solution = solve(weighted(problem, choice.weighting), start, settings.tol, settings.max_iter)
    if solution.converged and _has_collapsed(problem, solution.coef):
        solution = replace(solution, status=Status.COLLAPSED)
    return Estimate(problem, solution, strength / weight if alpha is None else alpha, choice)


def _start_from_sums(problem: Problem, choice: Choice, tuned: Tuned) -> Floats | None:
    """Least squares on all sound rows, where that lies nearer the minimum than the sample's fit does.

    With ample rows it does too if the default picks Huber's loss for symmetric noise. That saves a pass.
    """
    ample = problem.normal and problem.data.shape[0] > AMPLE_ROWS * len(problem.units)
    symmetric = choice.compared and isinstance(choice.loss, Huber) and not choice.skewed
    near = choice.loss == Squared() or (symmetric and ample)
    if near and problem.linear and not choice.weighting:
        return _ridge_of_all(tuned, problem.strength * problem.units**2)
    return choice.start


def _has_collapsed(problem: Problem, coef: Floats) -> bool:
    """Whether the fit overflowed, or a link has gone flat under many rows that it all misses one way."""
    if not np.isfinite(coef).all():
        return True
    if problem.linear or isinstance(problem.loss, Family):
        return False
    rows = problem.data.sample(SCALE_SAMPLE)
    residuals, slope = link_terms(rows, problem.link, coef)
    flat = np.abs(residuals) > 1e3 * np.abs(slope)
    return bool(abs(rows.weights @ (np.sign(residuals) * flat)) > rows.weight / 4)


def _ridge_of_all(tuned: Tuned, strengths: Floats) -> Floats:
    sums = tuned.sound.sums
    assert sums is not None
    root = damped_inverse_root(sums.gram + np.diag(strengths))
    return (root @ sums.score) @ root


def _aimed_at_mean(estimate: Estimate, data: Source, settings: Settings, tuned: Tuned) -> Estimate:
    """The default's estimate with its intercept moved, or squared loss's if its slopes are biased."""
    problem, choice, coef = estimate.problem, estimate.choice, estimate.solution.coef
    if isinstance(problem.loss, Squared | Family) or not choice.compared:
        return estimate
    if (sums := tuned.sound.sums) and tuned.fallback and not (problem.constrained or choice.weighting):
        # Hausman's test, which only all rows make sharp enough: the excess is about χ² on the columns.
        change = coef - _ridge_of_all(tuned, (tuned.fallback.strength or 0.0) * problem.units**2)
        of_intercept = settings.intercepts * (sums.gram[0] @ change) ** 2 / (sums.gram[0, 0] or 1.0)
        excess = change @ sums.gram @ change - of_intercept
        if excess > (2 * len(coef) + 8) * tuned.variance:
            refused = tuple(replace(row, acceptable=isinstance(row.loss, Squared)) for row in choice.compared)
            return _solved(data, settings, replace(tuned.fallback, compared=refused), tuned)
    if not settings.fit_intercept or choice.weighting:
        return estimate
    distance, squared_t = choice.mean_residual or _mean_residual(problem, coef, tuned.variance)
    share = 1.0 if choice.skewed else share_to_move(problem.loss, squared_t)
    return replace(estimate, shift=distance * share)


def _mean_residual(problem: Problem, coef: Floats, variance: float) -> tuple[float, float]:
    """How far the intercept lies from the sound rows' mean, and the square of that distance's t statistic."""
    if normal := problem.normal and problem.normal.at(coef):
        score, curvatures = float(normal.score[0]), normal.weight
    else:
        score, curvatures = total(problem.data, partial(_mean_sums, problem.link, coef))
    return (score / curvatures, score / curvatures * (score / variance)) if curvatures else (0.0, 0.0)


def _mean_sums(link: Link, coef: Floats, rows: Rows) -> tuple[float, float]:
    residuals, slope = link_terms(rows, link, coef)
    weighted = rows.weights * slope
    return float(weighted @ residuals), float(weighted @ slope)
