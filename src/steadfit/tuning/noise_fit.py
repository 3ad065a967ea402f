"""Measuring the noise around a fit: its size, its tails, its regions and where its errors lie."""

from dataclasses import replace

import numpy as np

from steadfit.arrays import Floats, Mask, typical_sd, typical_size, weighted_mean, weighted_quantile
from steadfit.tuning.constants import (
    AMOUNTS_TAIL,
    NEAREST_OUTLIER,
    RARE_ERRORS,
    WIDEST_MISS,
)
from steadfit.tuning.logarithms import Logarithm
from steadfit.tuning.marginals import Marginals
from steadfit.tuning.noise import ErrorDensity, NoiseModel, standard_deviation
from steadfit.tuning.regions import Region, find_regions
from steadfit.tuning.residuals import LoneRows, Residuals
from steadfit.tuning.scale import Scale, fit_scale, related_columns
from steadfit.tuning.tails import fit_tails


def fit_noise(
    residuals: Residuals,
    keep: Mask,
    marginals: Marginals,
    logarithm: Logarithm | None,
    regions: tuple[Region, ...],
    lone: LoneRows | None,
) -> tuple[NoiseModel, Mask]:
    """The noise around a fit to the rows in `keep`, and the rows that it accounts for.

    `regions` are those that earlier rounds have found.
    """
    counts, targets = marginals.noise_counts, residuals.targets
    kept = counts * keep if counts @ keep else counts
    least = 1e-9 * typical_size(targets, kept)
    centred = marginals.counts * keep * ~(marginals.tied & (logarithm is not None))
    noise = NoiseModel(
        logarithm,
        weighted_quantile(residuals.studentised, centred if centred.any() else kept, 0.5),
        standard_deviation(targets[kept > 0], kept[kept > 0]) + least,
        (float(targets[kept > 0].min()), float(targets[kept > 0].max())),
        marginals.codes,
        Scale(),
        lone=lone,
        limits=marginals.limits,
    )
    if (
        np.abs(residuals.errors[~marginals.filled]).max(initial=0.0) > 2 * marginals.sample.y_scale
        or logarithm
    ):
        # A lone level or a kernel meets any error that it admits, which would then excuse itself.
        ordinary = targets[marginals.usual(targets) & keep]
        if len(ordinary):
            noise = replace(
                noise,
                middle=float(np.median(ordinary)),
                widest=WIDEST_MISS * float(np.ptp(ordinary)),
            )
    noise = with_scale(noise, residuals, kept, marginals)
    sd = max(_median_sd(noise.standardised(residuals), counts), least)
    # Beside a point mass, each of the other rows carries more of the mean, and so is dearer to lose.
    tied = weighted_mean(marginals.tied.astype(float), marginals.counts)
    reach, log_sd = NEAREST_OUTLIER * (1 + tied**2), sd if logarithm else AMOUNTS_TAIL if tied > 0.5 else None
    floor = max(reach * _wider_sd(noise.misses(residuals), kept), marginals.least)
    noise = replace(noise, sd=sd, log_sd=log_sd, floor=floor, low=-floor, high=floor)
    if (np.abs(noise.misses(residuals)) > floor)[counts > 0].any():
        low, high = fit_tails(noise.relative(residuals), counts, noise.log_sd).cutoffs()
        noise = replace(noise, low=min(low, -2 * sd), high=max(high, 2 * sd))
    elif logarithm:
        noise = replace(noise, low=-NEAREST_OUTLIER * sd, high=float(np.expm1(min(NEAREST_OUTLIER * sd, 30))))
    within = marginals.within(noise.sizes(residuals))
    if (
        noise.widest < np.inf and marginals.far.any()
    ):  # Far from the other rows, y may be far from theirs too.
        within |= marginals.far & marginals.within(replace(noise, widest=np.inf).sizes(residuals))
    noise = replace(noise, regions=_centred(regions, residuals, marginals, sd))
    looked_at = marginals.sample.copies * ~(marginals.far | marginals.apart)
    if new := find_regions(marginals.table, residuals.errors, ~noise.sound(residuals, within), looked_at):
        known = {region.conditions for region in regions}
        new = [region for region in new if region.conditions not in known]
        noise = replace(noise, regions=noise.regions + _centred(tuple(new), residuals, marginals, sd))
    noise = with_error_density(noise, residuals, marginals, noise.sound(residuals, within))
    sound = noise.sound(residuals, within) | marginals.tied | marginals.cleared
    if lone and not (logarithm or marginals.has_many_errors):
        clear = ~(sound | lone.plausible(residuals, *noise.span) | marginals.far) | marginals.filled
        if marginals.counts @ clear < RARE_ERRORS * marginals.counts.sum():
            noise = replace(noise, rare_errors=True)
            sound |= noise.sound(residuals, within) & ~marginals.filled
    return noise, sound


def with_scale(noise: NoiseModel, residuals: Residuals, counts: Floats, marginals: Marginals) -> NoiseModel:
    """With s(x), as a function of the fitted value and the measured columns."""
    sizes, used = np.abs(residuals.studentised - noise.centre), counts > 0
    if sizes[~marginals.filled].max() <= NEAREST_OUTLIER * typical_sd(sizes, counts):
        return noise
    measured = marginals.table.graded
    related = related_columns(
        residuals.studentised - noise.centre, counts, residuals.fitted, marginals.rank_terms, -2.0
    )
    if related is None:
        return noise
    columns = {int(at): residuals.table[at, used] for at in measured[related]}
    scale = fit_scale(sizes[used], counts[used], residuals.fitted[used], columns, len(measured))[0]
    return replace(
        noise, scale=scale, typical_scale=float(np.median(scale.at(residuals.fitted, residuals.table)[used]))
    )


def with_error_density(
    noise: NoiseModel, residuals: Residuals, marginals: Marginals, sound: Mask
) -> NoiseModel:
    counts = marginals.noise_counts * sound
    if counts.sum() < 5 or not (noise.doubted(residuals) & (counts > 0)).any():
        return noise
    # On few rows the median is erratic, and the furthest row must not excuse itself.
    squares = np.where(counts > 0, noise.standardised(residuals), 0.0) ** 2
    largest = squares.max() * min(counts[squares.argmax()], 1)
    others = ((counts @ squares - largest) / (counts.sum() - 1)) ** 0.5
    errors = ErrorDensity.of(residuals.y, marginals.counts, sound, ~(sound | marginals.far | marginals.apart))
    sd = min(noise.sd, others) or noise.sd
    return replace(noise, errors=errors, sd=sd, freedom=min(8.0, counts.sum() - 3))


def _centred(
    regions: tuple[Region, ...], residuals: Residuals, marginals: Marginals, sd: float
) -> tuple[Region, ...]:
    inside = (
        (region, region.holds(residuals.table) & ~(marginals.far | marginals.apart)) for region in regions
    )
    return tuple(
        region.centred_on(residuals.errors[rows], marginals.counts[rows], sd / 2)
        for region, rows in inside
        if rows.any()
    )


def _median_sd(values: Floats, counts: Floats) -> float:
    return typical_sd(values, counts) if values[counts > 0].any() else 0.0


def _wider_sd(values: Floats, counts: Floats) -> float:
    """From the median or, under long tails, from the mean size, which is 0.8 for Gaussian noise."""
    sd = _median_sd(values, counts)
    return max(sd, weighted_mean(np.minimum(np.abs(values[counts > 0]), 10 * sd), counts[counts > 0]) / 0.8)
