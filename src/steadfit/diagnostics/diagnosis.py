"""From a fit and its training rows to its `Findings`."""

from dataclasses import replace
from functools import partial

import numpy as np

from steadfit.arrays import Floats, Mask, weighted_mean
from steadfit.data.rows import Rows
from steadfit.diagnostics.assessment import effects_of, lacks_of
from steadfit.diagnostics.fills import gap_factors
from steadfit.diagnostics.findings import Findings
from steadfit.diagnostics.structure import with_time
from steadfit.diagnostics.survey import Survey
from steadfit.diagnostics.table import Table
from steadfit.fitting.training import Context, Training
from steadfit.inference import quality
from steadfit.inference.band import Band, calibrated, textbook_band
from steadfit.inference.covariance import PlainFit
from steadfit.inference.hessian import SAMPLE_ROWS, too_wide
from steadfit.inference.lacks import Lacks
from steadfit.inference.left_out import ENOUGH_HELD_OUT, FOLDS, LeftOutRows, by_curvature, by_folds
from steadfit.inference.results import Censoring, Noise, Structure, Unavailable
from steadfit.inference.total_noise import CENSORED, total_noise
from steadfit.inference.worst_groups import worst_groups
from steadfit.links import Logit
from steadfit.losses import Squared
from steadfit.solvers.reduction import is_flat

SAMPLE_CELLS = 4_000_000
FEW_ROWS = 40


def diagnose(context: Context, survey: Survey, structure: Structure, table: Table | None) -> Findings:
    """Adds what a sample shows to what all rows have shown. A model without coefficients has no `table`."""
    given, context = context, replace(context, training=(training := context.training.completed))
    estimate, origin = training.estimate, training.origin
    rows, sound, left_out = _sampled(context, structure)
    problem = estimate.problem
    band, noise = calibrated(left_out, estimate.coef, problem.link, problem.loss, origin.intercept, origin.y)
    if isinstance(band, Band) and not context.linear:
        band = _with_unresolved(band, context, _among(rows, sound))
    fit = table.fits[training.central] if table and not training.coded else None
    textbook = training.settings.classical or _is_small_and_ordinary(training, survey, structure, noise)
    textbook &= not problem.loss.is_deviance
    if textbook and isinstance(fit, PlainFit) and fit.scores.loss == Squared():
        band = textbook_band(fit.coef, fit.root, fit.sandwich.pooled, fit.spare)

    factors = gap_factors(context, band, left_out) if isinstance(band, Band) else {}

    censored, share = training is not given.training, rows.weight / survey.counts.weight
    if problem.link != given.training.settings.link and isinstance(band, Band):
        band = replace(band, logarithmic=True)
    plain = None if censored else quality.least_squares_error(rows, sound, share)
    # The effects of coded levels are an offset too, but no exposure.
    measured = replace(left_out, rows=None) if training.coded else left_out
    noisy_line = context.linear and noise.shape != "none"
    lacks = lacks_of(context, structure, left_out) if noisy_line else Lacks()
    unrelated = not (structure.groups or structure.timed or structure.identifier)
    related = replace(structure, correlation=survey.correlation) if unrelated else structure
    summed = CENSORED if censored else total_noise(left_out, band, problem, fit, related)
    return Findings(
        scale=given.training.scale,
        counts=survey.counts,
        noise=noise,
        ranges=survey.ranges,
        band=band,
        narrower=_narrower(training, left_out),
        badly_filled=len(survey.badly_filled_rows),
        structure=related,
        quality=quality.quality(measured, plain),
        lacks=replace(lacks, log_gain=0.0) if censored else lacks,
        effects=effects_of(given, survey, fit),
        target_range=np.add(survey.profile.targets, origin.y),
        total_noise=summed,
        gap_factors=factors,
        worst_groups=worst_groups(left_out) if structure.whole_blocks else None,
        censoring=_censoring(
            given.training, *(given.training.sample(len(sound)) if censored else (rows, sound))
        ),
    )


def quality_alone(context: Context, structure: Structure) -> quality.Quality | Unavailable:
    """Without least squares beside it, and at a fraction of the cost of `diagnose`."""
    return quality.quality(
        _sampled(replace(context, training=context.training.completed), structure)[2], None
    )


def _sampled(context: Context, structure: Structure) -> tuple[Rows, Mask, LeftOutRows]:
    training = context.training
    size = min(
        SAMPLE_ROWS, max(2000, SAMPLE_CELLS // max(training.rows.shape[1], len(training.estimate.coef)))
    )
    rows, sound = _sample(training, structure, size)
    return rows, sound, _left_out(context, structure, _among(rows, sound))


def _with_unresolved(band: Band, context: Context, rows: Rows) -> Band:
    """A fitted row may be a centre of the kernel, and a new row is not, so the fit knows less of it.

    That is a Gaussian process's variance beyond its inducing points. What the fitted rows have of it is in
    their residuals already.
    """
    around = context.training.neighbourhoods[context.training.central]
    if band.root is None or not (around.even.strength and band.root.any()):
        return band
    # The variance of a coefficient that no row bears on, in the units of the band's root.
    prior = float(np.sum(band.root**2) / np.sum(around.hessian_factor.root**2)) / around.even.strength
    rows = rows.sample(ENOUGH_HELD_OUT)
    usual = weighted_mean(context.unresolved(context.expand(rows)), rows.weights)
    return replace(band, usual_unresolved=usual, unresolved_weight=prior / (1 + prior * usual))


def _among(rows: Rows, sound: Mask) -> Rows:
    return rows.take(np.flatnonzero(rows.weights * sound))


def _is_small_and_ordinary(training: Training, survey: Survey, structure: Structure, noise: Noise) -> bool:
    """Whether the textbook's band is the better guess: with so few rows, a 95% one lies beyond them all."""
    settings, counts, problem = training.settings, survey.counts, training.estimate.problem
    plain = problem.linear and not (settings.alpha or problem.constrained or settings.blocks)
    even = noise.shape in ("unknown", "gaussian") and not (noise.follows or structure.by_scale)
    alike = not (structure.weights or structure.groups or structure.timed or structure.filled)
    sound = settings.reject or not counts.suspects
    return 3 * len(problem.units) <= counts.rows < FEW_ROWS and plain and even and alike and sound


def _censoring(training: Training, rows: Rows, sound: Mask) -> Censoring:
    """A pile counts as real in shares and under a family."""
    problem, fitted, rows = training.estimate.problem, training.fitted, _among(rows, sound)
    if problem.loss.is_deviance or isinstance(problem.link, Logit):
        return Censoring()
    sides = fitted.censored if isinstance(fitted, Rows) and fitted.censored is not None else np.zeros(0)
    y = rows.y if rows.censored is None else rows.y[rows.censored == 0]
    return censoring_of(sides, y + training.origin.y, len(rows.y))


def censoring_of(sides: Floats, y: Floats, rows: int) -> Censoring:
    """An end of the measured y is a pile if far commoner than the values next to it. One at 0 is real."""
    values, counts = np.unique(y, return_counts=True)
    piles = [
        (float(values[end]), sign * float(counts[end]) / rows)
        for sign, end, beside in ((-1, 0, counts[1:6]), (1, -1, counts[-6:-1]))
        if len(values) > 10 and values[end] and counts[end] >= max(5, len(y) / 100, 3 * beside.max())
    ]
    return Censoring((int((sides < 0).sum()), int((sides > 0).sum())), tuple(piles))


def _narrower(training: Training, left_out: LeftOutRows) -> float:
    """An M-estimate's variance is E[ψ²]/E[ψ′]², where that of least squares is E[e²]."""
    problem, counts = training.estimate.problem, left_out.counts
    if training.settings.loss or problem.loss.is_plain or left_out.sizes is not None or not counts.any():
        return 1.0
    residuals = left_out.residuals + training.estimate.shift
    _, scores, curvatures = problem.loss.terms(residuals)
    variance = weighted_mean(scores**2, counts) / max(weighted_mean(curvatures, counts), 1e-100) ** 2
    return min(variance / (weighted_mean(left_out.residuals**2, counts) or 1.0), 1.0) ** 0.5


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
        sound_rows = _among(rows, sound)
        leave_out = partial(by_folds, kept=None if training.settings.reject else rows)
    around, precisions = training.neighbourhoods[training.central], structure.weights == "precision"
    left_out = leave_out(around, training.estimate.coef, sound_rows, context.expand, precisions)
    return left_out.charged(training.tuning_cost, training.optimism)
