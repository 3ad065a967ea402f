"""Tune whatever was left open, then solve once on all rows. Works on any design."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from steadfit.arrays import Floats
from steadfit.data.rows import Rows, Source, total
from steadfit.fitting.complete import complete_rows, needs_filled_rows
from steadfit.fitting.hausman import Comparison, holding_slopes
from steadfit.fitting.quantile_levels import with_spread_of_dummies
from steadfit.fitting.settings import Settings
from steadfit.inference.hessian import AMPLE_ROWS, link_terms, too_wide, without_abandoned
from steadfit.linalg import damped_inverse_root
from steadfit.links import Link
from steadfit.losses import Huber, Loss, Squared
from steadfit.losses.piecewise import Levelled
from steadfit.solvers.problem import SCALE_SAMPLE, NormalEquations, Problem
from steadfit.solvers.solution import Solution, Status
from steadfit.solvers.solve import solve
from steadfit.tuning.choice import Choice
from steadfit.tuning.selection import share_to_move
from steadfit.tuning.smoothers.base import unchanged
from steadfit.tuning.smoothers.reml import Sums
from steadfit.tuning.tune import Sampled, Tuned, tune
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
    effects: Floats | None = None
    """The coefficients of coded levels, which the problem has as an offset."""

    @property
    def coef(self) -> Floats:
        return self.solution.coef + self.shift * (self.problem.units == 0)


def estimates(
    data: Source,
    settings: Settings,
    sampled: Callable[[], Sampled] | None,
    slopes: Callable[[], Floats] | None,
) -> tuple[list[Estimate], Tuned | None]:
    """One estimate, or one for each level of a quantile or expectile loss; and any tuning that was needed.

    `slopes` gives the contrasts of the coefficients that the table will show, if the model has one.
    """
    loss = settings.loss
    losses: list[Loss | None] = [loss]
    if isinstance(loss, Levelled) and loss.several_levels:
        losses = [replace(loss, level=float(at)) for at in loss.levels]
    settings.penalty.check_columns(data.shape[1] - settings.fit_intercept)
    try:
        with np.errstate(over="raise"):
            tuned = tune(data, settings, losses, sampled) if settings.needs_tuning else None
            choices = tuned.choices if tuned else [Choice(each, None) for each in losses if each]
            settings.progress("Solving")
            found = [_solved(data, settings, choice, tuned) for choice in choices]
            if tuned and loss is None:
                estimate = _reconciled(found[0], data, settings, tuned, slopes)
                found = [_aimed_at_mean(estimate, settings, tuned)]
            return found, tuned and replace(tuned, fallback=None)
    except (FloatingPointError, OverflowError):
        raise ValueError(
            "The loss overflows on X and y of this size; rescale them or lower the power."
        ) from None


def table_problem(problem: Problem, data: Source, settings: Settings, filled: bool) -> Problem:
    """What the table of coefficients solves on these rows. Unless `filled`, only complete ones count."""
    loss = problem.loss if settings.loss or problem.loss.is_deviance else Squared()
    return replace(problem, data=data if filled else complete_rows(data), loss=loss)


def with_sums(problem: Problem, sums: Sums) -> Problem:
    """With the normal equations that tuning has summed over the problem's rows."""
    parts = sums.gram, sums.score, sums.sum_of_squares, sums.count
    return replace(problem, normal=NormalEquations(problem.data, np.zeros(len(sums.score)), *parts))


def _solved(data: Source, settings: Settings, choice: Choice, tuned: Tuned | None) -> Estimate:
    alpha, start = settings.alpha, choice.start
    if (units := choice.units) is None:
        # Without a penalty the units only break ties between dependent columns.
        units = settings.units(data.sample(SCALE_SAMPLE) if alpha == 0 else data)
    if tuned and settings.reject:
        data, weight = tuned.sound.data, tuned.sound.weight
    else:
        weight = data.weight if alpha != 0 else 1.0
    strength = (choice.strength or 0.0) if alpha is None else alpha * weight
    problem = Problem(data, choice.loss, strength, units, settings.penalty, settings.link)
    problem = replace(problem, signs=settings.signs, inequalities=settings.inequalities)
    if tuned and settings.reject and (sums := tuned.sound.sums):
        problem = with_sums(problem, sums) if tuned.sound.verdict.fit.linear else problem
    if tuned and tuned.sound.sums and settings.reject and settings.tunes_ridge:
        start = _start_from_sums(problem, choice, tuned)
    pools = (
        settings.tunes_ridge
        and settings.standardize
        and tuned
        and tuned.sound.verdict.fit.expand is unchanged
    )
    if pools and start is not None and isinstance(choice.loss, Levelled):
        even = with_spread_of_dummies(weighted(problem, choice.weighting), start, settings.blocks)
        problem = replace(problem, units=even.units)
    solution = solve(weighted(problem, choice.weighting), start, settings.tol, settings.max_iter)
    if solution.converged and _has_collapsed(problem, solution.coef):
        solution = replace(solution, status=Status.COLLAPSED)
    if (
        choice.loss.bounded
        and not without_abandoned(problem.on_sample(SCALE_SAMPLE), solution.coef).data.weight
    ):
        raise ValueError(
            f"Every row lies beyond the reach of {choice.loss!r}, so none holds the fit. "
            "There may be too few rows for these columns; use another loss or a larger cutoff."
        )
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
    if problem.linear or problem.loss.is_deviance:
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


def _reconciled(
    estimate: Estimate, data: Source, settings: Settings, tuned: Tuned, slopes: Callable[[], Floats] | None
) -> Estimate:
    """The default's estimate, without the steps of tuning that make it contradict the plain fit."""
    problem, coef, sound = estimate.problem, estimate.solution.coef, tuned.sound
    if not (settings.reject or sound.weight == data.weight):
        return estimate  # The errors stay, so only a robust loss will do.
    ours = (settings.tunes_ridge or settings.alpha == 0) and not problem.constrained
    weighting = estimate.choice.weighting
    sharpened = weighting or not problem.loss.is_plain
    if not (slopes and (ours or sharpened)):
        differs = sharpened and _fits_differ(estimate, tuned, settings)
        return _unsharpened(estimate, data, settings, tuned) if differs else estimate
    if too_wide(data) or data.shape[1] > data.shape[0]:
        return estimate  # There are no plain slopes.
    table = table_problem(problem, sound.data, settings, needs_filled_rows(sound.data))
    comparison = Comparison.of(table, coef, weighting, slopes(), tuned.weight_unit)
    if not (comparison and comparison.contradicted(coef).any()):
        return estimate
    plain = _unsharpened(estimate, data, settings, tuned) if sharpened else estimate
    if not ours:  # What the user's own penalty or constraints do to a slope is no contradiction.
        return plain if comparison.contradicted(coef, plain.solution.coef).any() else estimate
    problem, coef = holding_slopes(
        comparison, plain.problem, plain.solution.coef, settings, sound.verdict.cells.groups
    )
    return replace(plain, problem=problem, solution=replace(plain.solution, coef=coef))


def _unsharpened(estimate: Estimate, data: Source, settings: Settings, tuned: Tuned) -> Estimate:
    assert tuned.fallback
    refused = [replace(row, acceptable=isinstance(row.loss, Squared)) for row in estimate.choice.compared]
    return _solved(data, settings, replace(tuned.fallback(), compared=tuple(refused)), tuned)


def _fits_differ(estimate: Estimate, tuned: Tuned, settings: Settings) -> bool:
    """For a kernel, which has no slopes: Hausman's χ² against squared loss. Only many rows make it sharp."""
    problem, coef, sums = estimate.problem, estimate.solution.coef, tuned.sound.sums
    if not (sums and tuned.fallback and settings.tunes_ridge and problem.linear):
        return False
    if problem.constrained or estimate.choice.weighting:
        return False
    change = coef - _ridge_of_all(tuned, (tuned.fallback().strength or 0.0) * problem.units**2)
    of_intercept = (sums.gram[0] @ change) ** 2 / (sums.gram[0, 0] or 1.0)
    return bool(change @ sums.gram @ change - of_intercept > (2 * len(coef) + 8) * tuned.variance)


def _aimed_at_mean(estimate: Estimate, settings: Settings, tuned: Tuned) -> Estimate:
    """With the intercept moved to the residuals' mean, where skewed noise keeps the loss from finding it."""
    problem, choice, coef = estimate.problem, estimate.choice, estimate.solution.coef
    plain = problem.loss.is_plain or not choice.compared
    if plain or not settings.fit_intercept or choice.weighting:
        return estimate
    distance, squared_t = choice.mean_residual or mean_residual(problem, coef, tuned.variance)
    share = share_to_move(problem.loss, squared_t, choice.skewed)
    return replace(estimate, shift=distance * share)


def mean_residual(problem: Problem, coef: Floats, variance: float) -> tuple[float, float]:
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
