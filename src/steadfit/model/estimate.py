"""Tune whatever was left open, then solve once on all rows. Works on any design."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from steadfit import rules
from steadfit.arrays import Floats
from steadfit.data.base import total
from steadfit.data.rows import Rows
from steadfit.inference.stiffness import link_terms
from steadfit.links import Identity, Link
from steadfit.losses import Bisquare, Loss, Squared, StudentT
from steadfit.losses.piecewise import Levelled
from steadfit.model.settings import Settings
from steadfit.penalties import L2
from steadfit.solvers.problem import Problem
from steadfit.solvers.solution import Solution
from steadfit.solvers.solve import solve
from steadfit.tuning.named import cross_validated, mm_start, noise_sigma, settle, staying_errors
from steadfit.tuning.path import strength_on_path
from steadfit.tuning.selection import Compared, select_loss, share_to_move
from steadfit.tuning.survey import Survey


@dataclass(frozen=True)
class Estimate:
    """One solved problem. Coefficients are for the design's columns, the intercept first."""

    problem: Problem
    """Its data are the rows that were fitted: gross errors that were set aside have no weight."""
    solution: Solution
    alpha: float
    shift: float = 0.0
    """Added to the intercept so that the fit aims at the mean under skewed noise."""
    compared: tuple[Compared, ...] = ()

    @property
    def coef(self) -> Floats:
        return self.solution.coef + self.shift * (self.problem.units == 0)


def estimates(
    survey: Survey, settings: Settings, estimate: Callable[[Settings], Estimate] | None = None
) -> list[Estimate]:
    """One estimate, or one for each level of a quantile or expectile loss."""
    loss, estimate = settings.loss, estimate or partial(_estimate, survey)
    settings.penalty.check_columns(survey.data.shape[1] - settings.fit_intercept)
    try:
        with np.errstate(over="raise"):
            if isinstance(loss, Levelled) and np.ndim(loss.level):
                return [
                    estimate(replace(settings, loss=replace(loss, level=float(at)))) for at in loss.levels
                ]
            return [estimate(settings)]
    except (FloatingPointError, OverflowError):
        raise ValueError(
            "The loss overflows on X and y of this size; rescale them or lower the power."
        ) from None


def _estimate(survey: Survey, settings: Settings) -> Estimate:
    loss, alpha = settings.loss, settings.alpha
    if loss is None or loss.rule or alpha is None or settings.reject or not loss.convex:
        settings.progress("Looking for gross errors")
    # A loss that is best for the sound rows would be wrecked by the gross errors that stay in.
    errors_stay = loss is None and not settings.reject and survey.sound.weight < survey.weight * (1 - 1e-12)
    if settings.reject:
        data, units, weight = survey.sound.data, survey.sound.units, survey.sound.weight
    else:
        # Without a penalty the units only break ties between dependent columns.
        data = survey.data
        units = survey.space.units(data.sample(2000) if alpha == 0 else data)
        if errors_stay or (loss is not None and not loss.convex and survey.has_mistyped_cells):
            # The loss ignores such rows, so they must not inflate a column's penalty.
            units = survey.sound.units
        weight = survey.weight if alpha != 0 else 1.0

    start, strength = None, 0.0
    compared: tuple[Compared, ...] = ()
    if loss is not None and loss.rule not in (None, "auto"):
        loss, start = _by_rule(survey, settings, loss)
    if loss is None or loss.rule or alpha is None:
        settings.progress("Choosing the loss and the penalty")
        bench = survey.bench
        if errors_stay:
            choice = settle(bench, StudentT(), staying_errors(survey, StudentT()))
        elif loss is None:
            choice = select_loss(bench, survey.space.free, troubled=not survey.verdict.sound.all())
        elif settings.reject:
            choice = settle(bench, loss)
        else:
            choice = settle(bench, loss, staying_errors(survey, loss))
        loss, compared = choice.trial.loss, choice.compared
        start = bench.basis.to_design(choice.trial.coef) if start is None else start
        strength = choice.trial.strength * bench.sample.weight_unit
        if alpha is None and settings.penalty != L2():
            strength, start = strength_on_path(survey, loss, settings.penalty, start, weight)
    if start is None and not (loss.convex and isinstance(settings.link, Identity)):
        start = survey.verdict.pilot.coef
    if isinstance(loss, Squared) and settings.reject and settings.penalty == L2():
        start = survey.sound.coef

    settings.progress("Solving")
    problem = Problem(
        data, loss, strength if alpha is None else alpha * weight, units, settings.penalty, settings.link
    )
    solution = solve(problem, start, settings.tol, settings.max_iter)
    estimate = Estimate(problem, solution, strength / weight if alpha is None else alpha, compared=compared)
    if settings.loss is not None or isinstance(loss, Squared) or errors_stay:
        return estimate
    if settings.penalty == L2() and alpha is None and survey.strays_from_mean(solution.coef):
        refused = tuple(replace(row, acceptable=isinstance(row.loss, Squared)) for row in compared)
        return replace(_estimate(survey, replace(settings, loss=Squared())), compared=refused)
    return replace(estimate, shift=_shift_to_mean(survey, estimate)) if settings.fit_intercept else estimate


def _by_rule(survey: Survey, settings: Settings, loss: Loss) -> tuple[Loss, Floats | None]:
    """The loss with the number that its rule gives, and a start if the rule found one on the way."""
    start, sigma = None, settings.sigma
    if isinstance(loss, Bisquare):
        start, scale = mm_start(survey)
        sigma = sigma or scale
    sigma = sigma or (survey.verdict.scale if loss.rule == "classical" else noise_sigma(survey))
    if loss.rule == "cv":
        return cross_validated(survey.bench, loss, sigma, settings.alpha), None
    return rules.by_rule(loss, sigma, survey.sound.weight if settings.reject else survey.weight), start


def _shift_to_mean(survey: Survey, estimate: Estimate) -> float:
    """As much of the way to the sound rows' mean as their residuals show to be real."""
    problem = estimate.problem
    pull, stiffness, squares, weight = total(
        survey.sound.data, partial(_mean_sums, problem.link, estimate.solution.coef)
    )
    if not pull or not stiffness:
        return 0.0
    count = weight / survey.sample.weight_unit
    explained = pull / stiffness * pull
    squared_t = count * explained / max(squares - explained, 1e-12 * squares)
    return float(pull / stiffness * share_to_move(problem.loss, squared_t))


def _mean_sums(link: Link, coef: Floats, rows: Rows) -> tuple:
    errors, slope = link_terms(rows, link, coef)
    weighted = rows.weights * slope
    return weighted @ errors, weighted @ slope, (rows.weights * errors) @ errors, rows.weights.sum()
