"""Kinds of far row whose share differs with a column, as timeouts do between two releases. They are real."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from steadfit.arrays import SD_PER_MEDIAN, Floats, Mask, weighted_mean, weighted_quantile
from steadfit.tuning.constants import (
    ALIKE,
    CONFINED_ODDS,
    FEWEST_OF_A_KIND,
    KIND_EVIDENCE,
    LEAST_ODDS_RATIO,
    MEASURED_COST,
    MOST_REGIONS,
    NEAREST_OUTLIER,
    REGION_REACH,
)
from steadfit.tuning.marginals import Marginals
from steadfit.tuning.noise import Noise, Residuals
from steadfit.tuning.regions import Region, SortedCells, best_condition
from steadfit.tuning.verdict import Verdict

# What a slipped decimal point, another unit or a lost sign does to a value.
SLIPS = np.array([-1.0, *(10.0**power for power in range(-6, 4) if power)])


def with_real_minorities(
    verdict: Verdict, residuals: Residuals, sound: Mask, marginals: Marginals
) -> Verdict:
    """Such rows are kept on both sides of the comparison, which would otherwise be biased."""
    copies = marginals.sample.copies
    looked_at = ~marginals.far & ~marginals.apart & ~np.isin(residuals.y, verdict.codes)
    far, regions = looked_at & ~sound, verdict.regions
    if copies @ far < FEWEST_OF_A_KIND or not len(marginals.table.values):
        return verdict
    for kind in _kinds(residuals, far, marginals):
        if copies @ (kind & far) >= FEWEST_OF_A_KIND:
            alike = looked_at & (sound | kind) & _alike(kind & far, verdict.noise, residuals, marginals)
            regions += _if_real(
                kind, far, marginals.evidence_counts(kind) * alike, verdict.noise, residuals, marginals
            )
    return replace(verdict, regions=regions)


def _alike(rows: Mask, noise: Noise, residuals: Residuals, marginals: Marginals) -> Mask:
    """Where an error like these would show as well. That depends on the size of y and of the noise."""
    sizes, counts = noise.sizes(residuals), marginals.counts * rows
    levels = np.log(np.abs(residuals.y + marginals.origin - residuals.values) + 3 * noise.sd * sizes)
    similar = np.abs(levels - weighted_quantile(levels, counts, 0.5)) < np.log(ALIKE)
    return similar & (
        max(-noise.low, noise.high) * sizes < abs(weighted_quantile(residuals.values, counts, 0.5))
    )


def _if_real(
    kind: Mask, far: Mask, counts: Floats, noise: Noise, residuals: Residuals, marginals: Marginals
) -> tuple[Region, ...]:
    """The region that keeps this kind, if a column predicts it among the rows with `counts`.

    Errors come in many kinds. So one that is all that is far off, and is no slip, needs less evidence.
    """
    table, copies, rows = marginals.table, marginals.sample.copies, kind & far
    if not FEWEST_OF_A_KIND <= counts @ kind < counts.sum():
        return ()
    condition, evidence = best_condition(table, kind, counts, intervals=False)
    inside, repeated = condition.holds(table.values), np.ptp(residuals.y[kind]) == 0
    ratio, misses = _odds_ratio(inside, kind, counts), residuals.values[rows & inside]
    if ratio < LEAST_ODDS_RATIO or copies @ (rows & inside) < FEWEST_OF_A_KIND:
        return ()
    alone = copies @ rows > 0.9 * copies @ far and not marginals.is_fill[rows].any()
    if alone and not _are_slips(rows, noise, residuals, marginals):
        evidence = max(evidence * table.discrete[condition.column], _trend(table, kind, counts))
        # It reaches from 0 to three standard deviations of its logarithm, and at least to twice its median.
        logs = np.log(np.abs(misses) / abs(miss := float(np.median(misses))) + 1e-9)
        middle = miss * max(np.exp(3 * SD_PER_MEDIAN * np.median(np.abs(logs))) / 2, 1.0)
        return (Region((), 2 * evidence, middle, abs(middle) / REGION_REACH),) * bool(
            evidence > KIND_EVIDENCE["alone"]
        )
    if evidence < KIND_EVIDENCE["repeated" if repeated else "among errors"]:
        return ()
    region = Region((condition,) * bool(ratio > CONFINED_ODDS and not repeated), evidence * (1 + repeated))
    region = region.centred_on(misses, marginals.counts[rows & inside], noise.sd, marginals.sd_of_y)
    return (replace(region, sd=min(region.sd, abs(region.centre) / REGION_REACH)),)


def _are_slips(rows: Mask, noise: Noise, residuals: Residuals, marginals: Marginals) -> bool:
    """Whether undoing a slip in each of these rows leaves residuals like the noise."""
    given = residuals.y[rows] + marginals.origin
    expected = given - residuals.values[rows]
    sds = np.maximum(noise.sd * noise.sizes(residuals)[rows], noise.floor / NEAREST_OUTLIER)
    left = np.median(np.abs(given * SLIPS[:, None] - expected).min(axis=0) / sds)
    return bool(left < 1.5 and np.median(np.abs(expected) / sds) > 3)


def _trend(table: SortedCells, kind: Mask, counts: Floats) -> float:
    """Half the largest χ² of Wilcoxon's test along a column, less the cost of the search."""
    if not len(table.graded):
        return -np.inf
    ranks, share = table.rank_terms[0], weighted_mean(kind.astype(float), counts)
    centred = ranks - (ranks @ counts / counts.sum())[:, None]
    squares = (centred @ (counts * kind)) ** 2 / (centred**2 @ counts * share * (1 - share) + 1e-9)
    return float((squares / 2 - MEASURED_COST * ~table.discrete[table.graded]).max() - np.log(len(squares)))


def _kinds(residuals: Residuals, far: Mask, marginals: Marginals) -> Iterator[Mask]:
    """The rows of each repeated far value; then the other far rows above the fit, and those below it.

    A value that is a slip of a commoner one is left out, since it goes with whatever that one goes with.
    """
    y, given = residuals.y, residuals.y + marginals.origin
    values, places = np.unique(y[far], return_inverse=True)
    copies = np.bincount(places, marginals.sample.copies[far])
    repeated = values[
        copies.argsort()[::-1][: min(np.count_nonzero(copies >= FEWEST_OF_A_KIND), MOST_REGIONS)]
    ]
    for value in repeated:
        origins = np.isclose(given[~far], (value + marginals.origin) * SLIPS[:, None], 1e-6, 0.0)
        if (origins @ marginals.counts[~far]).max() < marginals.counts @ (y == value):
            yield y == value
    rest = far & ~marginals.is_fill & ~np.isin(y, repeated)
    yield from (rest & (residuals.values > 0), rest & (residuals.values < 0))


def _odds_ratio(inside: Mask, kind: Mask, counts: Floats) -> float:
    within, beyond = (weighted_mean(kind.astype(float), counts * rows + 1e-12) for rows in (inside, ~inside))
    return within * (1 - beyond) / (beyond * (1 - within) + 1e-12)
