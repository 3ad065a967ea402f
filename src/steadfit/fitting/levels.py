"""A fit with categories that are held as codes.

Tuning sees the dense columns, with pooled effects of the levels as an offset. The problem that it arrives at
is then solved on the whole design, and the diagnostics get the effects of that solution as their offset.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from steadfit.arrays import Floats, Mask
from steadfit.data.coded import (
    beside_codes,
    coded,
    in_full,
    with_blocks,
    with_effects,
    with_own_effects,
)
from steadfit.data.expanded import inputs_of
from steadfit.data.partitioned import Partitioned
from steadfit.data.rows import Rows, Source, changed
from steadfit.fitting.estimate import Estimate, mean_residual
from steadfit.fitting.inputs import Prepared
from steadfit.fitting.level_effects import LevelFit, fit_levels
from steadfit.fitting.level_lookups import with_tables
from steadfit.fitting.level_solve import WholeProblem
from steadfit.fitting.level_start import Start
from steadfit.fitting.settings import Settings, silently
from steadfit.fitting.training import Training
from steadfit.inference.hessian import SAMPLE_ROWS
from steadfit.inference.whole_rows import whole_rows
from steadfit.losses import Squared, Tweedie
from steadfit.losses.families import Family
from steadfit.penalties import L2
from steadfit.solvers.solution import Solution
from steadfit.tuning.smoothers.base import Expand, unchanged
from steadfit.tuning.tune import Tuned

# Tuning is done again if its verdict moves some effect by this many standard errors.
MOVED = 3.0


@dataclass(frozen=True)
class Judged:
    """Gives any rows the offset by which they are judged."""

    fit: LevelFit
    keep: Callable[[Rows], Mask]
    """Tells the rows that it was fitted to."""
    expand: Expand = unchanged

    def __call__(self, rows: Rows, keep: Mask | None = None) -> Rows:
        if not beside_codes(rows):
            return rows
        bare = rows if rows.offset is None else with_effects(rows, np.zeros(len(rows.y)))
        keep = self.keep(inputs_of(bare)) if keep is None else keep
        with np.errstate(over="ignore", invalid="ignore"):
            return with_effects(bare, np.nan_to_num(self.fit.offsets(with_blocks(self.expand(bare)), keep)))


def with_levels(
    data: Prepared, settings: Settings, train: Callable[[Prepared], Training], kernel: bool = False
) -> tuple[Prepared, Training]:
    """`train` fits rows with an offset. Returns the data with their encoding complete, and the training."""
    settings.progress("Fitting the levels")
    quiet = replace(settings, blocks=data.blocks, origin=data.origin.y, gaps=data.gaps, progress=silently)
    rows, resists = data.weighted, settings.reject or not isinstance(settings.loss, Squared | Family)
    stated = settings.alpha is not None and not kernel
    slopes = None if kernel or (stated and not resists) else data.slopes()
    pooled = partial(_pooled, settings=settings, slopes=slopes)

    keep: Callable[[Rows], Mask] = Start.of(rows, quiet) if resists else _every
    family = keep.verdict.fit.family if isinstance(keep, Start) else None
    if isinstance(settings.loss, Family):  # A power that is still to be tuned starts halfway.
        family = Tweedie(1.5) if settings.loss.rule else settings.loss
    mask = keep(rows) if isinstance(rows, Rows) else None
    judged = Judged(pooled(changed(rows, partial(_kept, keep, mask)), family), keep)
    for last in (False, True):
        beside = _with(rows, partial(judged, keep=mask))
        training = train(replace(data, rows=beside, weighted=beside))
        training = replace(training, tuning=partial(_judging, judged, training))
        loss, fit = training.estimate.problem.loss, judged.fit
        sound = training.tuned.sound.data if resists else training.estimate.problem.data
        family = loss if isinstance(loss, Family) else None
        if resists or kernel or family != fit.family:
            ridge = training.estimate.problem.strength * training.estimate.problem.units**2 if kernel else 0.0
            pooled = partial(pooled, dense_ridge=ridge)
            fit = pooled(sound, family, start=None if kernel else fit.coef)
        if last or not (resists or kernel) or not _moved(judged.fit, fit):
            break
        verdict = training.tuned.sound.verdict
        judged = Judged(
            fit, verdict.sound if resists else _every, _expansion(training) if kernel else unchanged
        )
        mask = training.tuned.sound.mask if resists else mask

    if weighting := training.estimate.choice.weighting:
        fit = pooled(sound, family, weighting=weighting)
    design, effects = coded(in_full(sound.sample(1))), _of_levels(judged.fit, judged.fit.coef)
    wholes = [WholeProblem(each, fit, effects, sound, quiet) for each in training.estimates]
    solutions, ridges = zip(*(each.stated() if stated else each.tuned() for each in wholes), strict=True)
    coefs = [fit.sums.normal.against_references(design, solution.coef) for solution in solutions]
    final = replace(fit, coef=coefs[training.central], ridge=ridges[training.central])
    optimism = training.optimism * final.optimism(whole_rows(weighting, False, sound.sample(2 * SAMPLE_ROWS)))

    data, coefs = with_tables(
        data, design, coefs, final, training.central, stated and settings.penalty == L2()
    )
    estimates = [
        _beside(estimate, replace(solution, coef=coef), effects)
        for estimate, solution, coef in zip(training.estimates, solutions, coefs, strict=True)
    ]
    everything = _with(data.rows, partial(with_own_effects, estimates[training.central].effects))
    return data, replace(
        training, origin=data.origin, rows=everything, estimates=estimates, optimism=optimism
    )


def _every(rows: Rows) -> Mask:
    return np.ones(len(rows.y), bool)


def _kept(keep: Callable[[Rows], Mask], known: Mask | None, rows: Rows) -> Rows:
    return rows.reweighted(rows.weights * (keep(rows) if known is None else known))


def _with(data: Source, offsets: Expand) -> Source:
    return data.changed(offsets) if isinstance(data, Partitioned) else changed(data, offsets)


def _pooled(
    data: Source, family: Family | None, settings: Settings, weighting: Any = None, **options: Any
) -> LevelFit:
    """Against the reference levels, so that all offsets leave the same to the intercept."""
    data = changed(data, partial(whole_rows, weighting, False))
    fit = fit_levels(data, settings.link, family, settings.intercepts, **options)
    return replace(fit, coef=fit.sums.normal.against_references(coded(data.sample(1)), fit.coef))


def _of_levels(fit: LevelFit, values: Floats) -> Floats:
    return values[len(fit.sums.normal.gram) :]


def _moved(before: LevelFit, after: LevelFit) -> bool:
    change = _of_levels(after, after.coef) - _of_levels(before, before.coef)
    squares = (change - np.median(change)) ** 2 * _of_levels(after, after.curvatures)
    return bool(squares.max() > MOVED**2 * after.variance)


def _expansion(training: Training) -> Expand:
    """The kernel's own, without `_judging`."""
    return training.tuned.sound.verdict.fit.expand.args[1]  # type: ignore[attr-defined]


def _judging(judged: Judged, training: Training) -> Tuned:
    """With a verdict that gives rows their offset itself, since they will come with another."""
    tuned = training.tuned
    verdict = tuned.sound.verdict
    fit = replace(verdict.fit, expand=partial(_expanded, judged, verdict.fit.expand))
    return replace(tuned, sound=replace(tuned.sound, verdict=replace(verdict, fit=fit)))


def _expanded(judged: Judged, expand: Expand, rows: Rows) -> Rows:
    return expand(judged(rows))


def _beside(estimate: Estimate, whole: Solution, before: Floats) -> Estimate:
    """With the solution's dense part, and the rest in the offset in place of the effects from `before`."""
    dense = len(estimate.solution.coef)
    data = changed(estimate.problem.data, partial(_added, np.pad(whole.coef[dense:] - before, (dense, 0))))
    solution = replace(whole, coef=whole.coef[:dense])
    if estimate.shift and estimate.choice.skewed:  # The effects have moved, and with them the mean residual.
        solved = replace(estimate.problem, data=changed(data, partial(with_own_effects, whole.coef[dense:])))
        estimate = replace(estimate, shift=mean_residual(solved, solution.coef, 1.0)[0])
    return replace(
        estimate, problem=replace(estimate.problem, data=data), solution=solution, effects=whole.coef[dense:]
    )


def _added(change: Floats, rows: Rows) -> Rows:
    beside = beside_codes(rows)
    assert beside
    return with_effects(rows, beside.effects + coded(with_blocks(rows)).effects(change))
