"""From a fit and its training rows to its `Findings`."""

from dataclasses import replace
from functools import partial

import numpy as np

from steadfit.arrays import Floats, Mask
from steadfit.data.rows import Rows
from steadfit.diagnostics.assessment import effects_of, lacks_of
from steadfit.diagnostics.findings import Findings
from steadfit.diagnostics.structure import dated, with_time
from steadfit.diagnostics.survey import Survey
from steadfit.fitting.training import Context, Training
from steadfit.inference import quality
from steadfit.inference.band import calibrated
from steadfit.inference.columns import Profile
from steadfit.inference.covariance import Approach, uncertainty
from steadfit.inference.hessian import SAMPLE_ROWS, too_wide
from steadfit.inference.lacks import Lacks
from steadfit.inference.left_out import ENOUGH_HELD_OUT, FOLDS, LeftOutRows, by_curvature, by_folds
from steadfit.inference.results import Structure, Unavailable, Uncertainty
from steadfit.inference.worst_groups import worst_groups
from steadfit.losses import Squared
from steadfit.solvers.problem import Problem
from steadfit.solvers.reduction import is_flat
from steadfit.tuning.weighting import weighted

SAMPLE_CELLS = 4_000_000


def diagnose(
    context: Context, survey: Survey, structure: Structure, uncertainty: Uncertainty | Unavailable | None
) -> Findings:
    """Adds what a sample shows to what all rows have shown. `uncertainty` is None without coefficients."""
    training = context.training
    estimate, origin = training.estimate, training.origin
    size = min(SAMPLE_ROWS, max(2000, SAMPLE_CELLS // max(training.rows.shape[1], len(estimate.coef))))
    rows, sound = _sample(training, structure, size)
    left_out = _left_out(context, structure, rows.take(np.flatnonzero(rows.weights * sound)))
    problem = estimate.problem
    band, noise = calibrated(left_out, estimate.coef, problem.link, problem.loss, origin.intercept, origin.y)

    plain = quality.least_squares_error(rows, sound, rows.weight / survey.counts.weight)
    # The effects of coded levels are an offset too, but no exposure.
    measured = replace(left_out, rows=None) if training.within else left_out
    noisy_line = context.linear and noise.shape != "none"
    unrelated = not (structure.groups or structure.timed or structure.identifier)
    return Findings(
        scale=training.scale,
        counts=survey.counts,
        noise=noise,
        ranges=survey.ranges,
        band=band,
        uncertainty=uncertainty,
        badly_filled=len(survey.badly_filled_rows),
        structure=replace(structure, correlation=survey.correlation) if unrelated else structure,
        quality=quality.quality(measured, plain),
        lacks=lacks_of(context, structure, left_out) if noisy_line else Lacks(),
        effects=effects_of(context, survey),
        target_range=np.add(survey.profile.targets, origin.y),
        worst_groups=worst_groups(left_out) if structure.whole_blocks else None,
    )


def _sample(training: Training, structure: Structure, size: int) -> tuple[Rows, Mask]:
    """With the groups or the time that are to be left out whole, and no others."""
    rows, sound = training.sample(size)
    if structure.group_effects:
        rows = replace(rows, group=None, time=None)
    if structure.date is not None:
        rows = with_time(training.settings.intercepts + structure.date, rows)
    return rows, sound


def _left_out(context: Context, structure: Structure, sound_rows: Rows) -> LeftOutRows:
    training = context.training
    data, leave_out = training.estimate.problem.data, by_curvature
    # Ten fits in the span of few rows cost far less than one Hessian of many columns.
    refit = too_wide(data) or (is_flat(data) and training.rows.shape[1] > max(500, data.shape[0]))
    if refit or structure.whole_blocks:
        rows, sound = _sample(training, structure, FOLDS * ENOUGH_HELD_OUT)
        sound_rows, leave_out = rows.take(np.flatnonzero(rows.weights * sound)), by_folds
    around, precisions = training.neighbourhoods[training.central], structure.weights == "precision"
    left_out = leave_out(around, training.estimate.coef, sound_rows, context.expand, precisions)
    return left_out.charged(training.tuning_cost, training.optimism)


def uncertainty_of(
    training: Training, structure: Structure, restate: Floats, sound: Profile | None
) -> Uncertainty | Unavailable:
    """`restate` turns design coefficients into those that the caller sees.

    Given the profile of the `sound` rows, those with far cells are left out.
    """
    first, origin, settings = training.estimates[0], training.origin, training.settings
    weighting, offset = first.choice.weighting, origin.y * (np.arange(len(first.coef)) == 0)
    approach = Approach(
        tuned=settings.loss is None or settings.loss.rule in ("auto", "cv"),
        to_mean=settings.loss is None and origin.intercept and not weighting,
        textbook=settings.loss == Squared() and settings.alpha == 0,
        weights="frequency" if weighting else structure.weights or "frequency",
    )
    levels = []
    for estimate in training.estimates:
        problem, rest = estimate.problem, (estimate.solution.coef, restate, offset, approach)
        problem = problem if structure.date is None else dated(problem, settings.intercepts + structure.date)
        problem = _undoubted(problem, training, sound) if sound else problem
        if training.within:
            found = training.within.uncertainty(problem, weighting, *rest)
        else:
            found = uncertainty(weighted(problem, weighting), *rest)
        if isinstance(found, Unavailable) or not training.several_levels:
            return found
        levels.append((found.centre, found.covariance, found.freedom))
    return Uncertainty(*map(np.array, zip(*levels, strict=True)))


def _undoubted(problem: Problem, training: Training, sound: Profile) -> Problem:
    """A far cell in a column of small effect cannot be shown to be wrong, yet would feign precision."""
    cells = training.tuned.sound.rule.cells
    if training.settings.reject and (sound.low >= cells.low).all() and (sound.high <= cells.high).all():
        return problem
    if cells.far(problem.data.sample(2000).design).mean() > 0.25:
        return problem  # So many are a feature of the data.
    return replace(problem, data=problem.data.transformed(partial(_within, cells.low, cells.high)))


def _within(low: Floats, high: Floats, rows: Rows) -> Rows:
    return rows.reweighted(rows.weights * ~rows.design.outside(low, high))
