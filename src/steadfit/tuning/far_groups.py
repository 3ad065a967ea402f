"""Adds to a verdict the regions of X whose rows are far off together."""

from dataclasses import replace

from steadfit.tuning.constants import (
    NEAREST_OUTLIER,
)
from steadfit.tuning.marginals import Marginals
from steadfit.tuning.noise import Residuals
from steadfit.tuning.regions import Region, find_regions
from steadfit.tuning.verdict import Reason, Verdict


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
