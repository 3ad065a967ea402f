"""The one flow: sample, find the errors, carry the verdict to all rows, choose the loss and its penalty."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from steadfit import rules
from steadfit.arrays import Floats, Indices
from steadfit.data.checks import are_whole
from steadfit.data.rows import Rows, Source
from steadfit.links import Identity
from steadfit.losses import Bisquare, Loss, Squared, StudentT
from steadfit.solvers.corners import is_wide
from steadfit.tuning.all_rows import Sound, sound_of_all, sound_of_sample
from steadfit.tuning.cells import Cells
from steadfit.tuning.families import pilot_family, select_family, with_steps
from steadfit.tuning.marginals import Marginals
from steadfit.tuning.named import cross_validated, mm_start, penalty_strength, staying_errors, with_parameter
from steadfit.tuning.outliers import Outliers, find_outliers
from steadfit.tuning.sample import draw_sample, sample_size
from steadfit.tuning.scale import related_columns
from steadfit.tuning.selection import Compared, is_skewed, select_loss
from steadfit.tuning.smoothers.base import Smoother, unchanged
from steadfit.tuning.smoothers.folds import HeldOut
from steadfit.tuning.smoothers.ridge import RidgeSmoother
from steadfit.tuning.smoothers.trials import Trials
from steadfit.tuning.spec import Spec
from steadfit.tuning.verdict import Reason
from steadfit.tuning.weighting import Weighted, Weighting, by_precision, by_scale

# Sparse data with no more cells than this, zeros included, are tuned like dense data whatever their width.
FEW_CELLS = 2**20


class Sampled(NamedTuple):
    smoother: Smoother
    marginals: Marginals
    places: Indices | None
    """Each row's place in the sample, if it holds them all."""


@dataclass(frozen=True)
class Choice:
    """All that one solve needs."""

    loss: Loss
    strength: float | None
    """Of the penalty on the summed loss. None if alpha was given."""
    start: Floats | None = None
    compared: tuple[Compared, ...] = ()
    sigma: float | None = None
    """The noise's scale from which a rule set the loss's parameter."""
    skewed: bool = False
    mean_residual: tuple[float, float] | None = None
    weighting: Weighting | None = None
    """The loss and the strength are for the rows after this."""
    units: Floats | None = None
    """Of the penalty, unless they are those of all rows."""


@dataclass(frozen=True)
class Tuned:
    sound: Sound
    scale: float
    """The noise's standard deviation, from the median."""
    variance: float
    """Of the noise in a row of weight 1."""
    trusted: Floats
    """A row of lows and one of highs for the input columns. Cells beyond them proved to be wrong."""
    choices: tuple[Choice, ...] = ()
    fallback: Callable[[], Choice] | None = None
    """The plain loss on unweighted rows, in case the default's choice contradicts the plain fit."""
    weight_unit: float = 1.0
    """The weight of one independent observation."""


def tune(
    data: Source, spec: Spec, losses: list[Loss | None], sampled: Callable[[], Sampled] | None = None
) -> Tuned:
    """One choice for each of `losses`, where None asks for the best. With none, only the errors are found."""
    spec.progress("Looking for gross errors")
    smoother, marginals, places = sampled() if sampled else smoother_for(data, spec)
    with np.errstate(over="ignore", invalid="ignore"):
        outliers = find_outliers(smoother, marginals)
    if isinstance(data, Rows) and places is not None:
        sound = sound_of_sample(data, places, outliers, spec)
    else:
        assert isinstance(smoother, RidgeSmoother)
        sound = sound_of_all(data, smoother, marginals, outliers, spec)
    variance = outliers.verdict.fit.variance * marginals.sample.weight_unit
    wrong_cells = outliers.reasons == Reason.WRONG_CELL
    tuned = Tuned(
        sound, outliers.scale, variance, marginals.cells.trusted(marginals.sample, outliers.keep, wrong_cells)
    )
    if not losses:
        return tuned

    spec.progress("Choosing the loss and the penalty")
    weight, linear = sound.weight if spec.reject else data.weight, isinstance(spec.link, Identity)
    chosen = partial(
        choose, outliers=outliers, marginals=marginals, spec=spec, weight=weight, sound_weight=sound.weight
    )
    compared: tuple[Compared, ...] = ()
    family, weighted = None, None
    if linear:
        weighted = weighted_for(smoother, outliers, marginals, sound, spec)
    else:
        with np.errstate(over="ignore", invalid="ignore"):
            pilot = smoother.under(spec.link, pilot_family(spec.link, marginals))
            family, compared = select_family(pilot, outliers, sound.data, spec)
            smoother = pilot.under(spec.link, family)
    if weighted:
        trials = weighted.smoother.trials(np.ones(len(weighted.smoother.sample.copies), bool), sound.units)
    else:
        trials = smoother.trials(outliers.keep, sound.units)
    trials = HeldOut.by_blocks(trials, of_family=family is not None)
    if family:  # Its trials are least squares on Pearson's residuals.
        choices: tuple[Choice, ...] = (replace(chosen(Squared(), trials), loss=family, compared=compared),)
    else:
        choices = tuple(chosen(loss, trials, weighted=weighted) for loss in losses)
    # Errors that stay in the fit count in a column's unit, unless the loss ignores them.
    ignored = not choices[0].loss.convex and (losses[0] is None or wrong_cells.any())
    own_units = spec.reject or ignored or not np.array_equal(trials.units, sound.units)

    def fallback() -> Choice:
        plain = HeldOut.by_blocks(smoother.trials(outliers.keep, sound.units), False) if weighted else trials
        return choices[0] if family else replace(chosen(Squared(), plain), units=plain.units)

    choices = tuple(replace(choice, units=trials.units if own_units else None) for choice in choices)
    observations = data.shape[0] if places is None else marginals.sample.count
    tuned = replace(tuned, choices=choices, weight_unit=data.weight / observations)
    # The fallback holds every trial in memory, so only a choice that may need it has one.
    return replace(tuned, fallback=fallback) if weighted or choices[0].loss != Squared() else tuned


def smoother_for(data: Source, spec: Spec) -> Sampled:
    """The only branch on how X is stored."""
    count, width = data.shape
    if is_too_wide(data):
        from steadfit.tuning.smoothers.sparse import SparseSmoother  # Imports Numba.

        sample, places = draw_sample(data, count, spec.seed, dense=False)
        marginals = with_steps(Marginals.of(sample, Cells.of(sample, spec), spec), spec.link)
        family = pilot_family(spec.link, marginals)
        return Sampled(SparseSmoother(sample, spec, spec.link, family=family), marginals, places)
    size = sample_size(width)
    if count > 4 * size:
        size = min(size, max(20 * width, 50_000 // width))  # Keeps tuning cheap beside a pass over all rows.
    sample, places = draw_sample(data, size, spec.seed)
    marginals = with_steps(Marginals.of(sample, Cells.of(sample, spec), spec), spec.link)
    smoother = RidgeSmoother.of(marginals, spec, spec.link).under(
        spec.link, pilot_family(spec.link, marginals)
    )
    return Sampled(smoother, marginals, places)


def is_too_wide(data: Source) -> bool:
    """For a dense sample."""
    count, width = data.shape
    return is_wide(data) and count * width > FEW_CELLS and count >= 10


def weighted_for(
    smoother: Smoother, outliers: Outliers, marginals: Marginals, sound: Sound, spec: Spec
) -> Weighted | None:
    """The default follows precisions or the scale model. A named loss follows only stated precisions."""
    sample, dense, stated = marginals.sample, marginals.cells.priorities is None, spec.weights == "precision"
    if not (spec.divides_by_precision if spec.loss else spec.reject or outliers.keep.all()):
        return None
    if are_whole(sample.rows.weights * sample.weight_unit):
        # A point mass has no size of noise.
        return (
            by_scale(smoother, marginals, outliers.keep)
            if dense and not (spec.loss or marginals.tied.any())
            else None
        )
    if not (stated or spec.weights == "auto"):
        return None
    rows = sound.data.sample(max(len(sample.copies), sample_size(1)), spec.seed)
    return by_precision(smoother, rows.take(np.flatnonzero(rows.weights)), dense, stated)


def choose(
    loss: Loss | None,
    trials: Trials,
    outliers: Outliers,
    marginals: Marginals,
    spec: Spec,
    weight: float,
    sound_weight: float,
    weighted: Weighted | None = None,
) -> Choice:
    """`weight` is that of the rows that will be fitted."""
    sample, choice = marginals.sample, Choice(Squared(), None)
    weighting, unit = (
        (weighted.weighting, weighted.smoother.sample.weight_unit) if weighted else (None, sample.weight_unit)
    )
    if loss is None and sound_weight < weight * (1 - 1e-12):
        loss = StudentT()  # The loss that is best for the sound rows would be wrecked by the errors.
    if loss is not None and loss.rule not in (None, "auto"):
        choice = by_rule(loss, trials, outliers, marginals, spec, weight)
        loss = choice.loss
    if loss is None:
        errors, counts = trials.plain.left_out, trials.counts
        skewed = is_skewed(errors, counts)
        # A point mass has no density. Under skewed noise of changing size, other losses miss the mean. And
        # they would weight the rows by that size, where that was just refused.
        uneven = skewed if weighted else scale_varies(outliers, marginals)
        only_squared = marginals.tied.any() or uneven
        trial, compared = select_loss(
            trials, 0 if weighted else spec.intercepts, bool(only_squared), not outliers.keep.all()
        )
        choice = replace(choice, compared=compared, skewed=skewed, mean_residual=trials.mean_residual(trial))
    elif loss.rule or spec.alpha is None:
        trial = with_parameter(
            trials, loss, None if spec.reject else staying_errors(outliers, sample.copies, loss)
        )
    else:
        fit = outliers.verdict.fit
        start = fit.coef if fit.link == spec.link else trials.to_design(trials.plain)
        return replace(
            choice, loss=loss, start=start if choice.start is None else choice.start, weighting=weighting
        )

    strength, start = trial.strength, trials.to_design(trial)
    if spec.alpha is None and not spec.tunes_ridge:
        growth = weight / (sample.weight_unit * float(sample.copies @ outliers.keep))
        strength, start = penalty_strength(trials, trial, spec.penalty, growth)
    start = start if choice.start is None else choice.start
    return replace(
        choice,
        loss=trial.loss,
        strength=strength * unit if spec.alpha is None else None,
        start=start,
        weighting=weighting,
    )


def by_rule(
    loss: Loss, trials: Trials, outliers: Outliers, marginals: Marginals, spec: Spec, weight: float
) -> Choice:
    """The loss with the number that its rule gives, and a start if the rule found one on the way."""
    start, sigma, fit = None, outliers.scale, outliers.verdict.fit
    if isinstance(loss, Bisquare) and fit.root is not None and fit.expand is unchanged:
        start, sigma = mm_start(marginals.sample, fit, spec.intercepts)
    elif loss.rule != "classical" and spec.sigma is None:
        sigma = max(trials.noise_sd(), 1e-6 * outliers.scale)
    sigma = spec.sigma or sigma
    loss = (
        cross_validated(trials, loss, sigma, spec.alpha)
        if loss.rule == "cv"
        else rules.by_rule(loss, sigma, weight)
    )
    return Choice(loss, None, start, sigma=sigma)


def scale_varies(outliers: Outliers, marginals: Marginals) -> bool:
    counts = marginals.sample.copies * outliers.keep
    deviations = np.where(outliers.keep, outliers.deviations, 0.0)
    return related_columns(deviations, counts, outliers.fitted, marginals.table.rank_terms, 5.0) is not None
