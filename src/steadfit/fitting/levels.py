"""A fit with categories that are held as codes.

A category with many levels is one column of integer codes, not 0/1 columns; all other columns are "dense".
The levels' effects are first estimated as random effects ("pooled"). With those as an offset, the loss and
the penalty are tuned on the dense columns. That problem is then solved on the whole design, and the
diagnostics get the effects of its solution as their offset.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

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
from steadfit.losses import Tweedie
from steadfit.losses.families import Family
from steadfit.penalties import L2
from steadfit.solvers.solution import Solution
from steadfit.tuning.smoothers.base import Expand, unchanged
from steadfit.tuning.tune import Tuned

# Tuning is done again if its verdict moves some effect by this many standard errors.
MOVED = 3.0


@dataclass(frozen=True)
class Judged:
    """Gives rows their levels' leave-one-out effects as an offset, so that their residuals can be judged."""

    fit: LevelFit
    keep: Callable[[Rows], Mask]
    """Marks the rows that `fit` was fitted to."""
    expand: Expand = unchanged

    def __call__(self, rows: Rows, keep: Mask | None = None) -> Rows:
        if not beside_codes(rows):
            return rows
        bare = rows if rows.offset is None else with_effects(rows, np.zeros(len(rows.y)))
        keep = self.keep(inputs_of(bare)) if keep is None else keep
        with np.errstate(over="ignore", invalid="ignore"):
            return with_effects(bare, np.nan_to_num(self.fit.offsets(with_blocks(self.expand(bare)), keep)))


class _Pass(NamedTuple):
    """The outcome of tuning beside the levels' effects."""

    training: Training
    offsets: LevelFit
    """The fit whose effects were the offset."""
    refit: LevelFit
    """To the rows that tuning found `sound`, under the family that it chose."""
    sound: Source
    pool: Callable[..., LevelFit]
    """`_pooled`, with the options of the refit."""


def with_levels(
    data: Prepared, settings: Settings, train: Callable[[Prepared], Training], kernel: bool = False
) -> tuple[Prepared, Training]:
    """`train` fits rows with an offset. Returns the data with their encoding complete, and the training."""
    settings.progress("Fitting the levels")
    settings = replace(settings, blocks=data.blocks, origin=data.origin.y, gaps=data.gaps, progress=silently)
    stated = settings.alpha is not None and not kernel
    slopes = None if kernel or (stated and not _resists(settings)) else data.slopes()
    pool = partial(_pooled, settings=settings, slopes=slopes)

    judged, mask = _first_effects(data.weighted, settings, pool)
    tuned = _tuned_beside(data, judged, mask, settings, train, pool, kernel)
    if (_resists(settings) or kernel) and _moved(tuned.offsets, tuned.refit):
        judged, mask = _next_effects(tuned, mask, _resists(settings), kernel)
        tuned = _tuned_beside(data, judged, mask, settings, train, pool, kernel)
    return _solved_together(data, tuned, settings, stated)


def _resists(settings: Settings) -> bool:
    """Whether gross errors must be kept from the levels' effects."""
    return settings.reject or not (settings.loss and settings.loss.is_plain)


def _first_effects(
    rows: Source, settings: Settings, pool: Callable[..., LevelFit]
) -> tuple[Judged, Mask | None]:
    """From the rows that look sound before any tuning; and which those are, if they are in memory."""
    keep: Callable[[Rows], Mask] = Start.of(rows, settings) if _resists(settings) else _every
    family = keep.verdict.fit.family if isinstance(keep, Start) else None
    if isinstance(settings.loss, Family):  # A power that is still to be tuned starts halfway.
        family = Tweedie(1.5) if settings.loss.rule else settings.loss
    mask = keep(rows) if isinstance(rows, Rows) else None
    return Judged(pool(changed(rows, partial(_kept, keep, mask)), family), keep), mask


def _tuned_beside(
    data: Prepared,
    judged: Judged,
    mask: Mask | None,
    settings: Settings,
    train: Callable[[Prepared], Training],
    pool: Callable[..., LevelFit],
    kernel: bool,
) -> _Pass:
    """Tunes the dense columns with the effects as an offset, and then refits the effects."""
    beside = _with(data.weighted, partial(judged, keep=mask))
    training = train(replace(data, rows=beside, weighted=beside))
    training = replace(training, tuning=partial(_judging, judged, training))
    problem, fit = training.estimate.problem, judged.fit
    sound = training.tuned.sound.data if _resists(settings) else problem.data
    family = problem.loss if isinstance(problem.loss, Family) else None
    if kernel:
        pool = partial(pool, dense_ridge=problem.strength * problem.units**2)
    if _resists(settings) or kernel or family != fit.family:
        fit = pool(sound, family, start=None if kernel else fit.coef)
    return _Pass(training, judged.fit, fit, sound, pool)


def _next_effects(tuned: _Pass, mask: Mask | None, resists: bool, kernel: bool) -> tuple[Judged, Mask | None]:
    """As `_first_effects`, from the rows that tuning found sound."""
    expand = _expansion(tuned.training) if kernel else unchanged
    if not resists:
        return Judged(tuned.refit, _every, expand), mask
    sound = tuned.training.tuned.sound
    return Judged(tuned.refit, sound.verdict.sound, expand), sound.mask


def _solved_together(
    data: Prepared, tuned: _Pass, settings: Settings, stated: bool
) -> tuple[Prepared, Training]:
    """Solves for the dense columns and the levels at once. `stated` says that the caller gave alpha."""
    training, fit, sound = tuned.training, tuned.refit, tuned.sound
    if weighting := training.estimate.choice.weighting:
        fit = tuned.pool(sound, fit.family, weighting=weighting)
    design, effects = coded(in_full(sound.sample(1))), _of_levels(tuned.offsets, tuned.offsets.coef)
    wholes = [WholeProblem(each, fit, effects, sound, settings) for each in training.estimates]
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
