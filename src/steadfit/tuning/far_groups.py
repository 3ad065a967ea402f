"""Far rows that X predicts. Errors strike at random, so these are real."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from steadfit.arrays import Floats, Mask, weighted_mean, weighted_quantile
from steadfit.tuning.constants import (
    ALIKE,
    CONDITION_EVIDENCE,
    FEWEST_OF_A_KIND,
    MOST_REGIONS,
    NEAREST_OUTLIER,
    ODDS_RATIOS,
    REGION_EVIDENCE,
    REGION_REACH,
)
from steadfit.tuning.marginals import Marginals
from steadfit.tuning.noise import Residuals
from steadfit.tuning.regions import Region, best_condition, find_regions
from steadfit.tuning.verdict import Reason, Verdict

# What a slipped decimal point, another unit or a lost sign does to a value.
SLIPS = np.array([-1.0, 1e-3, 1e-2, 0.1, 10.0, 100.0, 1e3])


def with_regions(verdict: Verdict, residuals: Residuals, marginals: Marginals) -> Verdict:
    """With the regions of X in which most rows are far off."""
    verdict = replace(verdict, regions=_centred(verdict.regions, verdict, residuals, marginals))
    # Such rows would pass for a long tail, so they are looked for beyond the cutoffs of Gaussian noise.
    reach = NEAREST_OUTLIER * verdict.noise.sd
    gaussian = replace(verdict, noise=replace(verdict.noise, low=-reach, high=reach))
    far = gaussian.by_target(residuals) != Reason.SOUND
    counts, known = marginals.sample.copies * ~marginals.far * ~marginals.apart, verdict.regions
    found = find_regions(marginals.table, residuals.values, far, counts)
    new = tuple(each for each in found if all(each.conditions != old.conditions for old in known))
    return replace(verdict, regions=known + _centred(new, verdict, residuals, marginals))


def _centred(
    regions: tuple[Region, ...], verdict: Verdict, residuals: Residuals, marginals: Marginals
) -> tuple[Region, ...]:
    inside = ((region, region.holds(residuals.table) & ~marginals.far) for region in regions)
    return tuple(
        region.centred_on(residuals.values[rows], marginals.counts[rows], verdict.noise.sd, marginals.sd_of_y)
        for region, rows in inside
        if rows.any()
    )


def with_real_minorities(
    verdict: Verdict, residuals: Residuals, sound: Mask, marginals: Marginals
) -> Verdict:
    """With the kinds of far row whose share differs with a column, as timeouts do between two releases.

    Such rows are then real on both sides of the comparison, which would otherwise be biased.
    """
    noise, table = verdict.noise, marginals.table
    looked_at = ~marginals.far & ~marginals.apart & ~np.isin(residuals.y, verdict.codes)
    far = looked_at & ~sound
    if marginals.sample.copies @ far < FEWEST_OF_A_KIND:
        return verdict
    sizes, regions = noise.sizes(residuals), list(verdict.regions)
    levels = np.log(np.abs(residuals.y + marginals.origin - residuals.values) + 3 * noise.sd * sizes)
    for kind in _kinds(residuals, far, marginals):
        kind = kind & looked_at
        if marginals.sample.copies @ kind < FEWEST_OF_A_KIND:
            continue
        misses, weights = residuals.values[kind & far], marginals.counts[kind & far]
        # A slip shows where y is large, and any error where the noise is small. So compare like rows.
        alike = np.abs(levels - weighted_quantile(levels[kind & far], weights, 0.5)) < np.log(ALIKE)
        alike &= max(-noise.low, noise.high) * sizes < weighted_quantile(np.abs(misses), weights, 0.5)
        counts = marginals.evidence_counts(kind) * (looked_at & alike & (sound | kind))
        if counts @ kind < FEWEST_OF_A_KIND:
            continue
        condition, evidence = best_condition(table, kind, counts, intervals=False)
        rows = kind & far & (inside := condition.holds(table.values))
        ratio, repeated = _odds_ratio(inside, kind, counts), np.ptp(residuals.y[kind]) == 0
        if (
            evidence > REGION_EVIDENCE + CONDITION_EVIDENCE * (not repeated)
            and rows.any()
            and ratio > ODDS_RATIOS[0]
        ):
            found = Region((condition,) * bool(ratio > ODDS_RATIOS[1] and not repeated), evidence).centred_on(
                residuals.values[rows], marginals.counts[rows], noise.sd, marginals.sd_of_y
            )
            regions.append(replace(found, sd=min(found.sd, abs(found.centre) / REGION_REACH)))
    return replace(verdict, regions=tuple(regions))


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
        if (origins @ marginals.sample.copies[~far]).max() < marginals.sample.copies @ (y == value):
            yield y == value
    rest = far & ~marginals.is_fill & ~np.isin(y, repeated)
    yield from (rest & (residuals.values > 0), rest & (residuals.values < 0))


def _odds_ratio(inside: Mask, kind: Mask, counts: Floats) -> float:
    within, beyond = (weighted_mean(kind.astype(float), counts * rows + 1e-12) for rows in (inside, ~inside))
    return within * (1 - beyond) / (beyond * (1 - within) + 1e-12)
