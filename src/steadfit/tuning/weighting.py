"""Dividing each row by the size of its noise: as its weight states it, or as the scale model finds it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from steadfit.arrays import TINY, Floats, Mask, weighted_mean
from steadfit.data.expanded import inputs_of
from steadfit.data.rows import Rows, changed
from steadfit.solvers.problem import Problem, without_offset
from steadfit.tuning.constants import (
    COEFFICIENT_EVIDENCE,
    DECADES_GAIN,
    DECADES_SLACK,
    FEW_FOR_SCALE,
    LOCAL_HARM,
    SCALE_DOUBT,
    SCALE_EVIDENCE,
    SCALE_ROUNDS,
    SCALE_SHARE,
    SHARED_NOISE,
    SLACK,
)
from steadfit.tuning.marginals import Marginals
from steadfit.tuning.sample import Sample
from steadfit.tuning.scale import Scale, best_scale, misfit, related_columns
from steadfit.tuning.selection import is_skewed
from steadfit.tuning.smoothers.base import LeftOut, Smoother
from steadfit.tuning.tails import skew_of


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


def by_precision(smoother: Smoother, rows: Rows, dense: bool, stated: bool) -> Weighted | None:
    """For sound rows whose weights were `stated` to be precisions, or whose residuals show them to be."""
    sample, places = Sample.of(Weighting()(rows), dense)
    even = smoother.on(sample)
    errors = np.abs(even.left_out(np.ones(len(sample.copies), bool)).residuals[places])
    ones, sizes = np.ones(len(errors)), rows.weights**-0.5
    shown = misfit(errors * sizes, sizes, ones) < misfit(errors * sizes, ones, ones)
    return Weighted(Weighting(), even) if stated or shown else None


def by_scale(smoother: Smoother, marginals: Marginals, keep: Mask) -> Weighted | None:
    """Scale and fit take turns. The result stands if the scale is clear and left-out error is no worse."""
    first, counts = smoother.left_out(keep), marginals.sample.copies[keep]
    if (related := _related(first, marginals, keep)) is None:
        return None
    sample, count = smoother.sample.take(np.flatnonzero(keep)), float(counts.sum())
    columns, rows = {at: marginals.sample.columns[at, keep] for at in related}, sample.rows
    plain = latest = LeftOut(first.residuals[keep], first.spreads[keep], first.fit, first.fitted[keep])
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


def _related(left_out: LeftOut, marginals: Marginals, keep: Mask) -> list[int] | None:
    """The columns on which the noise's size may depend. None if there is no sign that it varies."""
    sample, cells = marginals.sample, marginals.cells
    counts, errors = sample.copies * keep, np.where(keep, left_out.residuals, 0.0)
    if counts.sum() < 8 or np.abs(errors).max() <= marginals.rounding:
        return None
    fitted, varying = left_out.fitted, np.flatnonzero(cells.deviations)
    scores = (sample.columns[varying] - cells.means[varying, None]) / cells.deviations[varying, None]
    scores = scores.clip(-10, 10)
    terms: Any = np.array((scores, np.abs(scores) / 0.6), np.float32)  # |z| has a deviation of 0.6.
    # A glance at the columns as they are spares most fits the cost of ranking them.
    found = None
    if related_columns(errors, counts, fitted, terms, -1.0) is not None:
        numeric = marginals.table.graded < len(cells.numbers)
        graded = cells.numbers[marginals.table.graded[numeric]]
        others = ~np.isin(varying, graded)
        for places, each in (
            (graded, marginals.table.rank_terms[:, numeric]),
            (varying[others], terms[:1, others]),
        ):
            if (related := related_columns(errors, counts, fitted, each, 0.0)) is not None:
                found = [*(found or []), *places[related].tolist()]
    if found is None and counts.sum() < FEW_FOR_SCALE:
        return [] if abs(skew_of(fitted, counts)) > 0.3 else None
    return found


def _cost(left_out: LeftOut, sizes: Floats, counts: Floats) -> float:
    return float(misfit(np.abs(left_out.residuals), sizes * np.sqrt(1 + left_out.spreads), counts))
