"""Adds to a verdict the regions of X whose rows are far off together."""

from dataclasses import replace

import numpy as np

from steadfit.arrays import weighted_quantile
from steadfit.tuning.constants import (
    NEAREST_OUTLIER,
    SMALLEST_PART,
)
from steadfit.tuning.marginals import Marginals
from steadfit.tuning.noise import Residuals
from steadfit.tuning.regions import Region, find_regions
from steadfit.tuning.verdict import Reason, Verdict


def with_regions(verdict: Verdict, residuals: Residuals, marginals: Marginals) -> Verdict:
    """With the regions of X in which most rows are far off."""
    verdict = replace(verdict, regions=centred(verdict.regions, verdict, residuals, marginals))
    # Such rows would pass for a long tail, so they are looked for beyond the cutoffs of Gaussian noise.
    reach = NEAREST_OUTLIER * verdict.noise.sd
    gaussian = replace(verdict, noise=replace(verdict.noise, low=-reach, high=reach))
    far = gaussian.by_target(residuals) != Reason.SOUND
    counts, known = marginals.sample.copies * ~marginals.far * ~marginals.apart, verdict.regions
    # Two rows have no spread of their own against which an error would show. They would turn a whole line,
    # but move a kernel only where they are.
    found = find_regions(marginals.table, residuals.values, far, counts, 2 if marginals.local else 3)
    new = tuple(each for each in found if all(each.conditions != old.conditions for old in known))
    return replace(verdict, regions=known + centred(new, verdict, residuals, marginals))


def centred(
    regions: tuple[Region, ...], verdict: Verdict, residuals: Residuals, marginals: Marginals
) -> tuple[Region, ...]:
    """Each region with the centre and the spread of its rows' residuals."""
    found = []
    for region in regions:
        if (rows := region.holds(residuals.table) & ~marginals.far).any():
            counts, sd = marginals.counts[rows], verdict.noise.sd
            region = region.centred_on(residuals.values[rows], counts, sd, marginals.sd_of_y)
            if marginals.sample.copies @ rows < SMALLEST_PART:
                # Two errors could set the spread of a few rows. So it is limited by how unusual their y is.
                offset = weighted_quantile(residuals.y[rows], counts, 0.5) - np.median(residuals.y)
                region = replace(
                    region, sd=min(region.sd, max(abs(offset) / 4, abs(region.centre) / 4, sd / 2))
                )
            found.append(region)
    return tuple(found)
