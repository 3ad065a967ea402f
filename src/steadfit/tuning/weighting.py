"""Dividing each row by the size of its noise: as its weight states it, or as the scale model finds it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from steadfit.arrays import TINY, Floats, Mask, typical_sd, weighted_mean
from steadfit.data.checks import are_whole
from steadfit.data.expanded import inputs_of
from steadfit.data.rows import Rows, Source, changed
from steadfit.solvers.problem import Problem, without_offset
from steadfit.tuning.constants import (
    COEFFICIENT_EVIDENCE,
    DECADES_GAIN,
    DECADES_SLACK,
    FEW_FOR_SCALE,
    LOCAL_HARM,
    MOST_REPEATS,
    NEAREST_OUTLIER,
    SAMPLE_ROWS,
    SCALE_DOUBT,
    SCALE_EVIDENCE,
    SCALE_ROUNDS,
    SCALE_SHARE,
    SHARED_NOISE,
    SLACK,
    WIDEST_RATIO,
)
from steadfit.tuning.logarithms import Logarithm, deciles
from steadfit.tuning.marginals import Marginals
from steadfit.tuning.outliers import Outliers
from steadfit.tuning.sample import Sample
from steadfit.tuning.scale import Scale, Trend, fit_scale, related_columns
from steadfit.tuning.selection import is_skewed
from steadfit.tuning.smoothers.base import LeftOut, RidgeFit, Smoother


@dataclass(frozen=True)
class Weighting:
    """Turns rows on the design's columns into ones whose noise has one size, so that any loss suits all."""

    scale: Scale | None = None
    """None takes each row's weight for its precision."""
    coef: Floats | None = None
    """Gives the fitted value that `scale` follows."""
    unit: float = 1.0

    def sizes(self, rows: Rows) -> Floats:
        if self.scale is None or self.coef is None:
            return np.where(rows.weights > 0, rows.weights, 1.0) ** -0.5
        return self.unit * self.scale.of(rows.linear(self.coef), inputs_of(rows).design)

    def __call__(self, rows: Rows) -> Rows:
        factors, weights = 1 / self.sizes(rows), rows.weights if self.scale else np.sign(rows.weights)
        rows = without_offset(rows)
        return replace(rows, design=rows.design.scaled(factors), y=rows.y * factors, weights=weights)


def weighted(problem: Problem, weighting: Weighting | None) -> Problem:
    return replace(problem, data=changed(problem.data, weighting)) if weighting else problem


@dataclass(frozen=True)
class Weighted:
    weighting: Weighting
    smoother: Smoother
    """On the sound rows of a sample, after `weighting`."""


def excused(outliers: Outliers, marginals: Marginals, data: Source) -> Outliers:
    """A miss is no error if it is ordinary for the row's precision, or for its mean under a family."""
    sample, fit = marginals.sample, outliers.rule.fit
    rows = sample.rows.reweighted(sample.rows.weights * sample.weight_unit)
    precisions, copies = not are_whole(rows.weights), sample.copies
    if not precisions and copies.max() > MOST_REPEATS:
        given = data.sample(SAMPLE_ROWS).weights
        if precisions := bool(given.max() > MOST_REPEATS * given.min()):
            copies = np.ones(len(copies))
    if not (precisions or fit.family):
        return outliers
    sizes = _standardised(fit, precisions, rows)
    kept = outliers.keep & np.isfinite(sizes)
    counts = copies[kept]  # On few rows the median is erratic, so the mean square has a say.
    reach = NEAREST_OUTLIER * max(
        typical_sd(sizes[kept], counts), weighted_mean(sizes[kept] ** 2, counts) ** 0.5
    )
    ordinary = (sizes <= reach) & ~marginals.filled & ~marginals.far
    rule = replace(outliers.rule, excuse=partial(_within, fit, precisions, reach))
    return replace(outliers, keep=outliers.keep | ordinary, rule=rule)


def _standardised(fit: RidgeFit, precisions: bool, rows: Rows) -> Floats:
    """The size of each residual, or of its deviance, at a weight of 1."""
    if fit.family is None:
        sizes = np.abs(rows.y - fit.predict(rows))
    else:
        inside = fit.family.admits(rows.y)
        deviances = fit.family.deviance_terms(
            np.where(inside, rows.y, 1.0), fit.expand(rows).linear(fit.coef)
        )
        sizes = np.where(inside, np.sqrt(2 * np.abs(deviances[0])), np.inf)
    return sizes * np.sqrt(np.maximum(rows.weights, TINY)) if precisions else sizes


def _within(fit: RidgeFit, precisions: bool, reach: float, rows: Rows) -> Mask:
    return _standardised(fit, precisions, rows) <= reach


def by_precision(smoother: Smoother, rows: Rows, dense: bool, stated: bool) -> Weighted | None:
    """For sound rows whose weights were `stated` to be precisions, or whose residuals show them to be."""
    sample, places = Sample.of(Weighting()(rows), dense)
    even = smoother.on(sample)
    errors = np.abs(even.left_out(np.ones(len(sample.copies), bool)).residuals[places])
    ones, sizes = np.ones(len(errors)), rows.weights**-0.5
    shown = _misfit(errors * sizes, sizes, ones) < _misfit(errors * sizes, ones, ones)
    return Weighted(Weighting(), even) if stated or shown else None


def by_scale(smoother: Smoother, marginals: Marginals, keep: Mask) -> Weighted | None:
    """Scale and fit take turns. The result stands if the scale is clear and left-out error is no worse."""
    first, counts = smoother.left_out(keep), marginals.sample.copies[keep]
    if (related := _related(first, marginals, keep)) is None:
        return None
    sample, count = smoother.sample.take(np.flatnonzero(keep)), float(counts.sum())
    columns, rows = {at: marginals.sample.columns[at, keep] for at in related}, sample.rows
    plain = latest = LeftOut(first.residuals[keep], first.spreads[keep], first.fit)
    sizes, best, costs = np.ones(len(counts)), None, [_cost(plain, np.ones(len(counts)), counts)]
    for _ in range(SCALE_ROUNDS):
        fitted, misses = rows.linear(latest.fit.coef), np.abs(latest.residuals) * sizes
        searched = len(marginals.sample.columns) - 1
        scale, unseen = best_scale(
            misses / np.sqrt(1 + latest.spreads), counts, fitted, columns, searched, SCALE_DOUBT
        )
        # A scale gains about half the variance of its logarithm for each row.
        if not scale.trends or np.log(unseen).var() < SCALE_SHARE:
            break
        seen = scale.at(fitted, columns)
        weighting = Weighting(scale, latest.fit.coef, weighted_mean(seen**-2, counts) ** 0.5)
        sizes = weighting.unit * seen
        scaled = replace(
            rows, design=rows.design.scaled(1 / sizes), y=without_offset(rows).y / sizes, offset=None
        )
        even = smoother.on(sample.with_rows(scaled))
        latest = even.left_out(np.ones(len(counts), bool))
        costs.append(_cost(replace(latest, residuals=latest.residuals * sizes), unseen, counts))
        if costs[-1] <= min(costs):
            best = Weighted(weighting, even), latest, sizes
        if len(costs) > 2 and costs[-1] > costs[-2] - 0.5:
            break
    leverages = counts * plain.spreads / (1 + plain.spreads) + TINY
    needed = SCALE_EVIDENCE + COEFFICIENT_EVIDENCE * float(leverages.sum())
    needed *= 1 if rows.group is None and rows.time is None else SHARED_NOISE
    if best is None or (gain := costs[0] - min(costs)) < max(needed, SCALE_SHARE * count):
        return None
    # A linear model that is wrong fits the quiet rows at the others' cost. Chance is measured by the noise
    # in the rows that decide the plain fit.
    found, latest, sizes = best
    chance = weighted_mean(sizes**2, leverages) * weighted_mean(
        latest.residuals**2 / (1 + latest.spreads), counts
    )
    harm = counts @ ((latest.residuals * sizes) ** 2 - plain.residuals**2)
    # The penalty can shrink a noisy group's effect away, and that bias would then pass for its noise.
    explained = counts @ ((rows.y - weighted_mean(rows.y, counts)) ** 2 - plain.residuals**2)
    # A kernel can give up a noisy region altogether, and then misses y's total.
    lost, size = counts @ (latest.residuals * sizes), counts @ np.abs(rows.y - weighted_mean(rows.y, counts))
    if marginals.local and max(harm / (counts @ plain.residuals**2), abs(lost) / size) > LOCAL_HARM:
        return None
    if harm > max(float(explained) / 4, SLACK * weighted_mean(plain.residuals**2, leverages)):
        return None
    if gain > DECADES_GAIN * count and count > 4 * leverages.sum():
        return found if harm <= DECADES_SLACK * chance else None
    # Under skewed noise a few large rows decide the mean, and they are the ones that would lose weight.
    return found if harm <= SLACK * chance and not is_skewed(latest.residuals, counts) else None


def best_scale(
    sizes: Floats,
    counts: Floats,
    fitted: Floats,
    columns: Mapping[int, Floats],
    searched: int,
    doubt: float = 0.0,
) -> tuple[Scale, Floats]:
    """As `fit_scale`, or a scale that grows in step with the fitted value if that is likelier.

    It has one parameter, so that a dozen standards show it, and spans decades that ranks cannot.
    `doubt` is how many nats the residuals may be off by, in its favour.
    """
    ranked, factors = fit_scale(sizes, counts, fitted, columns, searched)
    if span := float(np.ptp(fitted)):
        shares, heights = np.geomspace(1 / WIDEST_RATIO, 3, 16), (fitted - fitted.min()) / span
        # The fit's own error swells the quietest rows' residuals, so take the steepest scale that they allow.
        misfits = np.array([_misfit(sizes, heights + share, counts) for share in shares])
        least = shares[np.argmax(misfits <= misfits.min() + doubt)]
        steps = np.geomspace(least, 1 + least, 33)
        logs = np.log(steps) - weighted_mean(np.log(heights + least), counts)
        scale = Scale((Trend(None, fitted.min() + span * (steps - least), logs),), np.log(WIDEST_RATIO))
        lead = 3 * doubt * (not ranked.trends or any(trend.column is None for trend in ranked.trends))
        if _misfit(sizes, stepped := scale.at(fitted, {}), counts) < _misfit(sizes, factors, counts) + lead:
            return scale, stepped
    return ranked, factors


def _related(left_out: LeftOut, marginals: Marginals, keep: Mask) -> list[int] | None:
    """The columns on which the noise's size may depend. None if there is no sign that it varies."""
    sample, cells = marginals.sample, marginals.cells
    counts, errors = sample.copies * keep, np.where(keep, left_out.residuals, 0.0)
    if counts.sum() < 8 or np.abs(errors).max() <= marginals.rounding:
        return None
    fitted, varying = sample.rows.y - left_out.residuals, np.flatnonzero(cells.deviations)
    scores = (sample.columns[varying] - cells.means[varying, None]) / cells.deviations[varying, None]
    scores = scores.clip(-10, 10)
    terms: Any = np.stack((scores, np.abs(scores) / 0.6), dtype=np.float32)  # |z| has a deviation of 0.6.
    # A glance at the columns as they are spares most fits the cost of ranking them.
    found = None
    if related_columns(errors, counts, fitted, terms, -1.0) is not None:
        numeric = marginals.table.graded < len(cells.numbers)
        graded = cells.numbers[marginals.table.graded[numeric]]
        others = ~np.isin(varying, graded)
        for places, each in (
            (graded, marginals.rank_terms[:, numeric]),
            (varying[others], terms[:1, others]),
        ):
            if (related := related_columns(errors, counts, fitted, each, 0.0)) is not None:
                found = [*(found or []), *places[related].tolist()]
    if found is None and counts.sum() < FEW_FOR_SCALE:
        return [] if Logarithm.of(deciles(fitted[None, keep], counts[keep])[0], counts.sum()) else None
    return found


def _cost(left_out: LeftOut, sizes: Floats, counts: Floats) -> float:
    return _misfit(np.abs(left_out.residuals), sizes * np.sqrt(1 + left_out.spreads), counts)


def _misfit(misses: Floats, sizes: Floats, counts: Floats) -> float:
    """Minus the log-likelihood of Laplace noise in proportion to `sizes`, which one far row cannot sway."""
    return float(counts.sum() * np.log(weighted_mean(misses / sizes, counts) + TINY) + counts @ np.log(sizes))
