"""The noise around a fit, y = f(x) + s(x)·e: its size s(x), and how far the tails of e reach."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from steadfit.arrays import Floats, Mask, typical_sd, typical_size, weighted_mean, weighted_quantile
from steadfit.tuning.constants import (
    AMOUNTS_TAIL,
    COMMON_ERRORS,
    FEW_FOR_SCALE,
    NEAREST_OUTLIER,
    QUIETEST,
    RANGE_MARGIN,
    RARE_ERRORS,
    SCALE_EVIDENCE,
    SMALLEST_PART,
    TRIMMED,
)
from steadfit.tuning.marginals import Marginals
from steadfit.tuning.scale import Scale, find_scale, misfit, proportional
from steadfit.tuning.tails import cutoffs, skew_of


@dataclass(frozen=True)
class Residuals:
    """What a fit says of rows that it did not see."""

    y: Floats
    fitted: Floats
    values: Floats
    spreads: Floats
    """The variance of each fitted value over that of the noise."""
    weights: Floats
    table: Floats
    """The rows' `Cells.table`."""

    @cached_property
    def studentised(self) -> Floats:
        return self.values / np.sqrt(1 + self.spreads)


@dataclass(frozen=True)
class Noise:
    centre: float
    """The median residual."""
    sd: float
    floor: float
    """No row that the fit misses by less is an error."""
    low: float
    high: float
    """The cutoffs for `standardised` residuals."""
    scale: Scale = field(default_factory=Scale)
    typical_scale: float = 1.0
    typical_weight: float = 0.0
    """If weights may be precisions, a lighter row than this has more noise."""
    plausible: tuple[float, float] = (-np.inf, np.inf)
    """The targets that need no fit to bear them out."""
    known: bool = True
    """False if the sample had too few different targets to show the noise, as where claims are rare."""

    def sizes(self, residuals: Residuals) -> Floats:
        """s(x) over its median."""
        sizes = self.scale.at(residuals.fitted, residuals.table) / self.typical_scale
        if self.typical_weight:
            sizes = np.maximum(sizes, np.sqrt(self.typical_weight / np.maximum(residuals.weights, 1e-100)))
        return np.maximum(sizes, QUIETEST)

    def standardised(self, residuals: Residuals) -> Floats:
        return residuals.studentised / self.sizes(residuals) - self.centre

    def distances(self, residuals: Residuals, most_spread: float = 1.0) -> Floats:
        """How far out each row lies, in cutoffs.

        A fit that knows little of a row allows it any y, and would then follow that y. So where y lies
        outside the plausible range, and the fit does not go most of the way there, the fitted value's
        variance counts for at most `most_spread` times the noise's.
        """
        if np.count_nonzero(vague := residuals.spreads > most_spread):
            outside = np.abs(residuals.y - residuals.y.clip(*self.plausible))
            vague &= (outside > 0) & (np.abs(residuals.values) > outside / 4)
            residuals = replace(residuals, spreads=np.where(vague, most_spread, residuals.spreads))
        standardised = self.standardised(residuals)
        misses = np.minimum(np.abs(residuals.studentised - self.centre), np.abs(residuals.values))
        return np.minimum(np.maximum(standardised / self.low, standardised / self.high), misses / self.floor)


def gaussian_noise(residuals: Residuals, keep: Mask, marginals: Marginals) -> Noise:
    """Noise of one size and with no tails, around a fit to the rows in `keep`."""
    centre = weighted_quantile(residuals.studentised, _of_kept(marginals.counts, keep), 0.5)
    sd = _sd_under_long_tails(residuals.studentised - centre, _of_kept(marginals.noise_counts, keep))
    # Beside a point mass, each of the other rows carries more of the mean, and so is dearer to lose.
    floor = max(NEAREST_OUTLIER * (1 + marginals.tied_share**2) * sd, marginals.least)
    noise = Noise(centre, floor / NEAREST_OUTLIER, floor, -floor, floor)
    others = np.unique(residuals.y[~marginals.tied]) if marginals.tied_share > 0.5 else None
    known = others is None or len(others) >= SMALLEST_PART
    plausible = _plausible(residuals.y, keep, marginals)
    return replace(noise, typical_weight=marginals.typical_weight, plausible=plausible, known=known)


def fit_noise(residuals: Residuals, keep: Mask, marginals: Marginals) -> Noise:
    """With a size that may vary and with tails, unless Gaussian noise accounts for every row."""
    noise, counts = gaussian_noise(residuals, keep, marginals), marginals.noise_counts
    if not (noise.distances(residuals) > 1)[counts > 0].any():
        return noise
    kept, centred = _of_kept(counts, keep), _of_kept(marginals.counts, keep)
    deviations = residuals.studentised - noise.centre
    # Among many errors, those that slip in would widen s(x) around them, and so let in more.
    many = counts @ ~keep > COMMON_ERRORS * counts.sum()
    shown = _of_kept(kept, np.abs(deviations) < TRIMMED * typical_sd(deviations, kept)) if many else kept
    scale = find_scale(deviations, shown, residuals.fitted, marginals.table)[0]
    if not scale.trends and SMALLEST_PART < counts.sum() < FEW_FOR_SCALE:
        # Of a few rows, those that were set aside may be the only noisy ones.
        sizes, shown = np.abs(deviations[counts > 0]), counts[counts > 0]
        to_beat = float(misfit(sizes, np.ones(len(sizes)), shown)) - 2 * SCALE_EVIDENCE
        scale = (proportional(sizes, shown, residuals.fitted[counts > 0], to_beat) or (scale,))[0]
    typical = weighted_quantile(scale.at(residuals.fitted, residuals.table), kept, 0.5)
    noise = replace(noise, scale=scale, typical_scale=typical)
    noise = replace(
        noise, centre=weighted_quantile(residuals.studentised / noise.sizes(residuals), centred, 0.5)
    )
    standardised = noise.standardised(residuals)
    sd = max(
        typical_sd(standardised, counts) * standardised[counts > 0].any(),
        1e-9 * typical_size(residuals.y, kept),
    )
    # The deciles of a few rows say nothing of the skew, and those of some more may understate it.
    skew = skew_of(standardised, kept) * (1 + 3 / kept.sum() ** 0.5) * (kept.sum() > 2 * SMALLEST_PART)
    if marginals.tied_share > 0.5:  # The other rows are amounts, such as claims, too few to show their skew.
        skew = np.sign(weighted_mean(residuals.y - marginals.tie, kept)) * max(abs(skew), AMOUNTS_TAIL)
    low, high = cutoffs(standardised, counts, skew)
    return replace(noise, sd=sd, low=min(low, -2 * sd), high=max(high, 2 * sd))


def _of_kept(counts: Floats, keep: Mask) -> Floats:
    return counts * keep if counts @ keep else counts


def _plausible(y: Floats, keep: Mask, marginals: Marginals) -> tuple[float, float]:
    """The range of the ordinary targets, with a margin that is wide unless errors are common."""
    ordinary = y[marginals.usual & keep] if (marginals.usual & keep).any() else y
    low, high = float(ordinary.min()), float(ordinary.max())
    beyond = (y < 2 * low - high) | (y > 2 * high - low)
    common = np.count_nonzero(beyond) > 1 and marginals.counts @ beyond > RARE_ERRORS * marginals.counts.sum()
    margin = (high - low) * (RANGE_MARGIN if common else 1.0)
    return low - margin, high + margin


def _sd_under_long_tails(values: Floats, counts: Floats) -> float:
    """From the median size or, if that gives more, from the mean size, which is 0.8 for Gaussian noise."""
    sd, counted = typical_sd(values, counts), counts > 0
    mean = weighted_mean(np.minimum(np.abs(values[counted]), 10 * sd), counts[counted])
    return max(sd, mean / 0.8) if mean else 0.0
