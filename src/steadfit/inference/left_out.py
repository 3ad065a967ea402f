"""How far off each sound row would have been, had the fit not seen it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from steadfit.arrays import TINY, Floats, Indices, weighted_mean
from steadfit.data.rows import Rows, changed
from steadfit.inference.hessian import (
    HessianFactor,
    as_squares,
    link_terms,
    refitted,
    rounded,
    too_wide,
    without_abandoned,
)
from steadfit.losses import Loss
from steadfit.solvers.problem import Problem
from steadfit.solvers.solve import solve
from steadfit.tuning.sample import Sample
from steadfit.tuning.smoothers.folds import blocks_of
from steadfit.tuning.smoothers.ridge import LONGEST_STEP
from steadfit.tuning.weighting import Weighting, weighted

FOLDS = 10
ENOUGH_HELD_OUT = 2000


@dataclass(frozen=True)
class LeftOutRows:
    studentised: Floats
    """Residuals over √(1 + the prediction's variance relative to the noise)."""
    counts: Floats
    """How many observations each stands for."""
    targets: Floats
    fitted: Floats
    root: Floats | None
    """|root·x|² is a prediction's variance relative to the noise."""
    residuals: Floats
    """Each target less its left-out prediction, in the units of y."""
    rows: Rows | None
    """The same rows on the input columns, unless those are too many."""
    sizes: Floats | None = None
    """The size of noise that the fit assumed in each row, unless that is the same in all."""
    design_effect: float = 1.0
    """How many rows tell as much about the noise's size as one independent row would."""

    def charged(self, cost: float, optimism: float = 1.0) -> "LeftOutRows":
        """Enlarged for tuning that saw every row, and so hid about `cost` rows' worth of variance."""
        share = cost / max(float(self.counts.sum()), 2 * cost, 1.0)
        factor = optimism * (1 + share) ** 0.5
        return replace(self, studentised=self.studentised * factor, residuals=self.residuals * factor)


@dataclass(frozen=True)
class Neighbourhood:
    """A solved problem with its loss made smooth, so that the effect of one row follows from curvature."""

    problem: Problem
    coef: Floats
    weighting: Weighting | None = None

    @cached_property
    def even(self) -> Problem:
        """The problem on rows whose noise has one size."""
        if self.problem.loss.is_deviance:
            return as_squares(self.problem, self.coef)
        problem = weighted(self.problem, self.weighting)
        # Its sums are known only where errors were set aside, so no abandoned row can have wrong cells.
        return problem if problem.normal else without_abandoned(problem, self.coef)

    def sizes(self, rows: Rows) -> Floats | None:
        """What `even` divides these rows by."""
        if (loss := self.problem.loss).is_deviance:
            mean = self.problem.link.predict(rows.linear(self.coef))
            return np.sqrt(np.maximum(loss.variance(mean), 1e-100))
        return self.weighting.sizes(rows) if self.weighting else None

    @cached_property
    def count(self) -> float:
        return (self.even.normal or self.even.data).weight

    @cached_property
    def smooth(self) -> Loss:
        return rounded(self.even, self.coef, self.count, min(len(self.coef), self.count / 3))

    @property
    def reweighting(self) -> Loss:
        """The loss whose slope over the residual is a row's weight in reweighted least squares."""
        return self.smooth if self.problem.loss.rough else self.even.loss

    @cached_property
    def near(self) -> Floats:
        return refitted(self.even, self.smooth, self.coef, self.count)

    @cached_property
    def hessian_factor(self) -> HessianFactor:
        return HessianFactor.of(replace(self.even, loss=self.smooth), self.near)


def by_curvature(
    around: Neighbourhood, coef: Floats, given: Rows, expand: Callable[[Rows], Rows], precisions: bool
) -> LeftOutRows:
    """One Newton step for each row, exact for ridge regression. Identical rows are left out together.

    `given` is a sample of the sound rows. If the weights are `precisions`, each row counts once.
    """
    # A kernel's inputs may be too many to make dense; its own columns then tell the rows apart.
    plain = not too_wide(given)
    sample, places = Sample.of(given if plain else expand(given))
    rows = expand(sample.rows) if plain else sample.rows
    link, hessian_factor = around.problem.link, around.hessian_factor
    own = np.bincount(places, given.weights) / sample.copies
    counts, unit = np.bincount(places).astype(float) if precisions else rows.weights, sample.weight_unit
    sizes = around.sizes(rows.reweighted(own))
    if around.weighting and not around.weighting.scale:  # The weights are in the sizes.
        rows, own, unit = rows.reweighted(counts), np.ones(len(own)), 1.0
    size = 1.0 if sizes is None else sizes
    errors, slope = (each / size for each in link_terms(rows, link, coef))
    near_errors = link_terms(rows, link, around.near)[0] / size
    score = around.smooth.terms(near_errors)[1]
    spread = rows.design.spreads(hessian_factor.root) * slope**2
    rest = 1 - hessian_factor.factor * spread * own
    known = rest > 1e-6  # A row that alone settles a coefficient says nothing about the noise.
    spread /= np.maximum(rest, 1e-6)
    step = score * spread * own

    variance = max(weighted_mean(near_errors**2, rows.weights), TINY)
    relative = unit * weighted_mean(score**2, rows.weights) / variance / hessian_factor.factor
    # With no more rows than columns, the root would give the rows away in a saved model.
    root = hessian_factor.root * relative**0.5 if around.problem.data.shape[0] > given.shape[1] else None
    residuals = (errors + step) * size
    scaled = residuals / np.sqrt(1 + (0.0 if root is None else relative * spread))
    # The spread may follow the fitted value, so that must not echo the row's own target. Leaving the row out
    # removes the echo, except in the intercept and within groups of equal fitted values, where it makes one.
    fitted = link.predict(linear := rows.linear(coef))
    if around.problem.loss.is_deviance:  # On the link's scale, so that it stays within y's range.
        fitted = link.predict(linear - (step / np.maximum(slope, TINY)).clip(-LONGEST_STEP, LONGEST_STEP))
        residuals = rows.y - fitted
    elif len(np.unique((fitted / (np.abs(fitted).max() or 1.0)).astype(np.float32))) > len(fitted) / 2:
        level = score * own / (hessian_factor.factor * hessian_factor.count) * (around.problem.units[0] == 0)
        fitted = fitted - step * size + level * (sizes is None)
    if precisions and sizes is None:
        sizes = np.sqrt(unit / own)
    inputs = (sample.rows if known.all() else sample.rows.take(np.flatnonzero(known))) if plain else None
    found = scaled[known], counts[known], rows.y[known], fitted[known], root
    return LeftOutRows(*found, residuals[known], inputs, None if sizes is None else sizes[known])


def by_folds(
    around: Neighbourhood,
    coef: Floats,
    given: Rows,
    expand: Callable[[Rows], Rows],
    precisions: bool,
    kept: Rows | None = None,
) -> LeftOutRows:
    """Refits without a tenth of the rows at a time: for groups, times, or data too wide for a Hessian.

    `kept` is the sample from which the sound rows were `given`, if the fit did not set the others aside.
    """
    problem, solved = around.problem, around.coef
    rows, blocks = expand(given), blocks_of(given, FOLDS)
    if blocks:  # Each block has its own noise, so all are left out in turn. The sample keeps that cheap.
        some = rows if kept is None else expand(kept)
        problem = replace(problem, data=some, strength=problem.strength * some.weight / problem.data.weight)
    fold_of = blocks or _folds
    folds, fitted = fold_of(rows), np.full(len(rows.y), np.nan)
    for fold in np.unique(folds) if np.ptp(folds) else ():
        rest = replace(problem, data=changed(problem.data, partial(_without, fold_of, fold)))
        held = np.flatnonzero(folds == fold)
        moved = solve(weighted(rest, around.weighting), solved, 1e-8).coef + coef - solved
        fitted[held] = problem.link.predict(rows.take(held).linear(moved))
        if not blocks and np.count_nonzero(~np.isnan(fitted)) > 0.8 * ENOUGH_HELD_OUT:
            break
    known = ~np.isnan(fitted)
    counts = np.where(precisions, 1.0, rows.weights / rows.weights.mean())[known]
    residuals = (rows.y - fitted)[known]
    inputs = given if blocks and not too_wide(given) else None
    finer = blocks_of(given, 4 * FOLDS)
    effect = _design_effect(np.abs(residuals), finer(rows)) if finer else 1.0
    sizes = around.sizes(rows.take(np.flatnonzero(known)))
    return LeftOutRows(
        residuals, counts, rows.y[known], fitted[known], None, residuals, inputs, sizes, effect
    )


def _design_effect(values: Floats, folds: Indices) -> float:
    """The F ratio: how much more the folds' means differ than they would among independent rows."""
    places = np.unique(folds, return_inverse=True)[1]
    sums, counts = np.bincount(places, values - values.mean()), np.bincount(places)
    return max(float(sums @ (sums / counts)) / (len(counts) - 1) / (float(values.var()) + TINY), 1.0)


def _folds(rows: Rows) -> Indices:
    """From a row's contents, so that copies share a fold wherever they are stored."""
    mixed = rows.design.matvec(np.random.default_rng(0).standard_normal(rows.shape[1]))
    digits = np.frexp(mixed)[0] + np.pi * np.frexp(rows.y)[0]
    return (np.floor(digits * 1e6) % FOLDS).astype(np.intp)


def _without(fold_of: Callable[[Rows], Indices], fold: int, rows: Rows) -> Rows:
    return rows.reweighted(rows.weights * (fold_of(rows) != fold))
