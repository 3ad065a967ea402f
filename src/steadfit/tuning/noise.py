"""The model of the noise, y = f(x) + s(x)·e, and which rows it cannot account for."""

import math
from dataclasses import dataclass, replace

import numpy as np

from steadfit.arrays import TINY, Floats, Mask, typical_sd, typical_size, weighted_mean, weighted_quantile
from steadfit.tuning.constants import (
    AMOUNTS_TAIL,
    NEAREST_OUTLIER,
    RARE_ERRORS,
    REGION_REACH,
    STRAY_ROWS,
    WIDEST_MISS,
)
from steadfit.tuning.logarithms import Logarithm
from steadfit.tuning.margins import Margins
from steadfit.tuning.regions import Region, find_regions
from steadfit.tuning.scale import Scale, fit_scale, related_columns
from steadfit.tuning.tails import fit_tails

# Errors are counted along asinh of y in standard deviations, under a Gaussian kernel 0.35 wide.
_STEP = 0.1
_GRID = np.arange(-120, 121) * _STEP
_KERNEL = np.exp(-((_GRID[100:-100] / 0.35) ** 2) / 2) / (0.35 * (2 * np.pi) ** 0.5)


@dataclass(frozen=True)
class Residuals:
    """What a fit says of rows that it did not see."""

    y: Floats
    """As given. The next two are on the scale that was fitted."""
    fitted: Floats
    errors: Floats
    spreads: Floats
    """The variance of `fitted` over that of the noise."""
    table: Floats

    @property
    def studentised(self) -> Floats:
        return self.errors / np.sqrt(1 + self.spreads)


@dataclass(frozen=True)
class ErrorDensity:
    """How common errors are at each y, among all rows."""

    centre: float
    sd: float
    heights: Floats

    @classmethod
    def of(cls, y: Floats, counts: Floats, sound: Mask, wrong: Mask) -> "ErrorDensity":
        """One error shows no pattern. Strays, whose y is like a sound row's, are always possible."""
        centre = weighted_quantile(y, counts * sound, 0.5)
        sd = _sd(y[sound], counts[sound]) or 1.0
        places = np.rint((np.arcsinh((y - centre) / sd).clip(_GRID[0], _GRID[-1]) - _GRID[0]) / _STEP)
        rows = counts * (wrong * (np.count_nonzero(wrong) > 1) + sound * STRAY_ROWS / (counts @ sound))
        binned = np.bincount(places.astype(np.intp), rows / counts.sum(), len(_GRID))
        return cls(centre, sd, np.convolve(binned, _KERNEL, "same"))

    def at(self, y: Floats) -> Floats:
        offsets = y - self.centre
        return np.interp(np.arcsinh(offsets / self.sd), _GRID, self.heights) / np.hypot(offsets, self.sd)


@dataclass(frozen=True)
class Noise:
    """Sizes are on the scale that was fitted, unless they say otherwise."""

    logarithm: Logarithm | None
    centre: float
    spread_of_y: float
    span: tuple[float, float]
    """Of the sound rows' y."""
    codes: tuple[float, ...]
    scale: Scale
    typical_scale: float = 1.0
    sd: float = 1.0
    log_sd: float | None = None
    """Of the lognormal whose tail the noise may have without further evidence."""
    freedom: float = 8.0
    """Of Student's t for `standardised` residuals."""
    floor: float = np.inf
    """In the units of y: no row that misses by less is an error."""
    low: float = -np.inf
    high: float = np.inf
    """The cutoffs for `relative` residuals."""
    local: bool = False
    middle: float = 0.0
    widest: float = np.inf
    """Where the miss and y − `middle` are larger, leverage excuses little, and a `local` s(x) nothing."""
    trusting: bool = False
    """Whether clear errors are so rare that `uncontradicted` rows are likelier real."""
    regions: tuple[Region, ...] = ()
    errors: ErrorDensity | None = None

    def widening(self, residuals: Residuals) -> Floats:
        """s(x) over its median, but at least 1: an error that is small beside typical noise is harmless."""
        return np.maximum(self.scale.at(residuals.fitted, residuals.table) / self.typical_scale, 1.0)

    def standardised(self, residuals: Residuals) -> Floats:
        return (residuals.studentised - self.centre) / self.widening(residuals)

    def relative(self, residuals: Residuals) -> Floats:
        """e. From a log scale it is (y − f)/s with s in proportion to f, so that errors keep their size."""
        standardised = self.standardised(residuals)
        if self.logarithm is None:
            return standardised
        logs = residuals.fitted.clip(*self.span)
        fitted = self.logarithm.inverse(logs)
        return (self.logarithm.inverse(logs + standardised) - fitted) * self.logarithm.slope(fitted)

    def misses(self, residuals: Residuals) -> Floats:
        """In the units of y."""
        if self.logarithm is None:
            return residuals.studentised - self.centre
        return residuals.y - self.logarithm.inverse(residuals.fitted)

    def doubted(self, residuals: Residuals) -> Mask:
        """The rows that miss by more than the floor, before any allowance for their leverage."""
        return np.abs(self.misses(residuals) if self.logarithm else residuals.errors) > self.floor

    def sizes(self, residuals: Residuals) -> Floats:
        """How far out each row lies. The cutoff is at 1."""
        sizes = np.minimum(self._beyond(residuals), np.abs(self.misses(residuals)) / self.floor)
        offsets = residuals.fitted + residuals.errors - self.middle
        if (wide := np.minimum(np.abs(residuals.errors), np.abs(offsets)) > self.widest).any():
            plain = replace(residuals, spreads=np.minimum(residuals.spreads, 0.0 if self.local else 3.0))
            strict = replace(self, scale=Scale(), typical_scale=1.0) if self.local else self
            sizes = np.where(wide, replace(strict, widest=np.inf).sizes(plain), sizes)
        return sizes

    def _beyond(self, residuals: Residuals) -> Floats:
        relative = self.relative(residuals)
        return np.maximum(relative / self.low, relative / self.high)

    def stretch(self, residuals: Residuals) -> Floats:
        """The change in y for a unit change in the `standardised` residual."""
        return self.widening(residuals) * np.sqrt(1 + residuals.spreads) / self._slope(residuals)

    def log_likelihood(self, residuals: Residuals, counts: Floats, least: float) -> float:
        """Of the left-out y, as noise or as errors. A y is known only to within `least`."""
        relative, stretch = self.relative(residuals), self.stretch(residuals)
        if self.logarithm:
            # The short side is Gaussian in the logarithm, and bounded in y, which no tail describes.
            logs, standardised = residuals.fitted.clip(*self.span), self.standardised(residuals)
            at_fit, at_row = (self.logarithm.inverse(logs + side * standardised) for side in (0, 1))
            long = standardised > 0
            relative = np.where(long, relative, standardised)
            stretch = stretch * np.where(long, self.logarithm.slope(at_row) / self.logarithm.slope(at_fit), 1)
        tails = fit_tails(relative, counts, self.log_sd)
        widths = np.maximum(tails.bin_widths(relative) * stretch, least)[counts > 0]
        return float(tails.evidence * counts.sum() - np.log(widths) @ counts[counts > 0])

    def sound(self, residuals: Residuals, within: Mask) -> Mask:
        """Of the rows `within` the cutoff or explained by a region, those likelier to be real than wrong."""
        sound, likelihood = within.copy(), np.full(len(within), -np.inf)
        for region in self.regions:
            rows = np.flatnonzero(region.holds(residuals.table))
            errors = residuals.errors[rows]
            # The further a row lies, the more harm it would do as an error.
            needed = 2 * np.log1p(np.abs(errors) / self.spread_of_y)
            rows = rows[
                (np.abs(errors - region.centre) <= REGION_REACH * region.sd) & (region.evidence > needed)
            ]
            sound[rows] = True
            likelihood[rows] = np.maximum(
                likelihood[rows], _log_student(residuals.errors[rows] - region.centre, region.sd, 8)
            )
        trusted = self.uncontradicted(residuals) & self.trusting
        sound |= trusted
        for code in self.codes:
            sound &= residuals.y != code
        if self.errors is None:
            return sound
        # A long tail counts as wider noise, whose cutoff would lie at five standard deviations.
        tail = (
            0.0
            if self.logarithm
            else np.abs(self.standardised(residuals)) / (5 * self._beyond(residuals) + TINY)
        )
        # A ridge is never weaker than rounding allows, so an exact fit would claim to know unseen levels.
        of_fit = max(self.sd, 1e-4 * self.spread_of_y) ** 2 * residuals.spreads
        sd = np.sqrt((np.maximum(tail, self.sd) ** 2 + of_fit) / (1 + residuals.spreads))
        # Where the fit is a guess any y is within the cutoff, but a y like the errors' is one of them.
        likelihood = np.maximum(
            likelihood + np.log(self._slope(residuals)),
            _log_student(self.standardised(residuals), sd, self.freedom) - np.log(self.stretch(residuals)),
        )
        # A fit that is less sure than the spread of y has nothing against an ordinary y.
        targets = residuals.fitted + residuals.errors
        blind = (of_fit > self.spread_of_y**2) & (targets == targets.clip(*self.span))
        return sound & (
            blind
            | trusted
            | ~self.doubted(residuals)
            | (np.log(self.errors.at(residuals.y) + TINY) < likelihood)
        )

    def uncontradicted(self, residuals: Residuals) -> Mask:
        """The rows with no near neighbours, whose y is within one range of the sound rows'."""
        (low, high), targets = self.span, residuals.fitted + residuals.errors
        return (residuals.spreads > 1) & (targets > 2 * low - high) & (targets < 2 * high - low)

    def _slope(self, residuals: Residuals) -> Floats | float:
        return self.logarithm.slope(residuals.y) if self.logarithm else 1.0


def fit_noise(
    residuals: Residuals,
    keep: Mask,
    margins: Margins,
    logarithm: Logarithm | None,
    regions: tuple[Region, ...],
) -> tuple[Noise, Mask]:
    """The noise around a fit to the rows in `keep`, and the rows that it accounts for.

    `regions` are those that earlier rounds have found.
    """
    counts, targets = margins.noise_counts, residuals.fitted + residuals.errors
    kept = counts * keep if counts @ keep else counts
    least = 1e-9 * typical_size(targets, kept)
    centred = margins.counts * keep * ~(margins.tied & (logarithm is not None))
    noise = Noise(
        logarithm,
        weighted_quantile(residuals.studentised, centred if centred.any() else kept, 0.5),
        _sd(targets[kept > 0], kept[kept > 0]) + least,
        (float(targets[kept > 0].min()), float(targets[kept > 0].max())),
        margins.codes,
        Scale(),
    )
    if np.abs(residuals.errors[~margins.filled]).max(initial=0.0) > 2 * margins.sample.spread or logarithm:
        # A lone level or a kernel meets any error that it admits, which would then excuse itself.
        ordinary = targets[margins.usual(targets) & keep]
        if len(ordinary):
            noise = replace(
                noise,
                local=margins.local,
                middle=float(np.median(ordinary)),
                widest=WIDEST_MISS * float(np.ptp(ordinary)),
            )
    noise = with_scale(noise, residuals, kept, margins)
    sd = max(_median_sd(noise.standardised(residuals), counts), least)
    # Beside a point mass, each of the other rows carries more of the mean, and so is dearer to lose.
    tied = weighted_mean(margins.tied.astype(float), margins.counts)
    reach, log_sd = NEAREST_OUTLIER * (1 + tied**2), sd if logarithm else AMOUNTS_TAIL if tied > 0.5 else None
    floor = max(reach * _wider_sd(noise.misses(residuals), kept), margins.least)
    noise = replace(noise, sd=sd, log_sd=log_sd, floor=floor, low=-floor, high=floor)
    if (np.abs(noise.misses(residuals)) > floor)[counts > 0].any():
        low, high = fit_tails(noise.relative(residuals), counts, noise.log_sd).cutoffs()
        noise = replace(noise, low=min(low, -2 * sd), high=max(high, 2 * sd))
    elif logarithm:
        noise = replace(noise, low=-NEAREST_OUTLIER * sd, high=float(np.expm1(min(NEAREST_OUTLIER * sd, 30))))
    within = margins.within(noise.sizes(residuals))
    if noise.widest < np.inf and margins.far.any():  # Far from the other rows, y may be far from theirs too.
        within |= margins.far & margins.within(replace(noise, widest=np.inf).sizes(residuals))
    noise = replace(noise, regions=_centred(regions, residuals, margins, sd))
    looked_at = margins.sample.copies * ~(margins.far | margins.apart)
    if new := find_regions(margins.table, residuals.errors, ~noise.sound(residuals, within), looked_at):
        known = {region.conditions for region in regions}
        new = [region for region in new if region.conditions not in known]
        noise = replace(noise, regions=noise.regions + _centred(tuple(new), residuals, margins, sd))
    noise = with_error_density(noise, residuals, margins, noise.sound(residuals, within))
    sound = noise.sound(residuals, within) | margins.tied | margins.cleared
    if margins.local and not logarithm:
        clear = ~(sound | noise.uncontradicted(residuals) | margins.far) | margins.filled
        if margins.counts @ clear < RARE_ERRORS * margins.counts.sum():
            noise = replace(noise, trusting=True)
            sound |= noise.sound(residuals, within) & ~margins.filled
    return noise, sound


def with_scale(noise: Noise, residuals: Residuals, counts: Floats, margins: Margins) -> Noise:
    """With s(x), as a function of the fitted value and the measured columns."""
    sizes, used = np.abs(residuals.studentised - noise.centre), counts > 0
    if sizes[~margins.filled].max() <= NEAREST_OUTLIER * typical_sd(sizes, counts):
        return noise
    measured = margins.table.graded
    related = related_columns(
        residuals.studentised - noise.centre, counts, residuals.fitted, margins.rank_terms, -2.0
    )
    if related is None:
        return noise
    columns = {int(at): residuals.table[at, used] for at in measured[related]}
    scale = fit_scale(sizes[used], counts[used], residuals.fitted[used], columns, len(measured))[0]
    return replace(
        noise, scale=scale, typical_scale=float(np.median(scale.at(residuals.fitted, residuals.table)[used]))
    )


def with_error_density(noise: Noise, residuals: Residuals, margins: Margins, sound: Mask) -> Noise:
    counts = margins.noise_counts * sound
    if counts.sum() < 5 or not (noise.doubted(residuals) & (counts > 0)).any():
        return noise
    # On few rows the median is erratic, and the furthest row must not excuse itself.
    squares = np.where(counts > 0, noise.standardised(residuals), 0.0) ** 2
    others = (
        (counts @ squares - squares.max() * min(counts[squares.argmax()], 1)) / (counts.sum() - 1)
    ) ** 0.5
    errors = ErrorDensity.of(residuals.y, margins.counts, sound, ~(sound | margins.far | margins.apart))
    sd = min(noise.sd, others) or noise.sd
    return replace(noise, errors=errors, sd=sd, freedom=min(8.0, counts.sum() - 3))


def _centred(
    regions: tuple[Region, ...], residuals: Residuals, margins: Margins, sd: float
) -> tuple[Region, ...]:
    inside = ((region, region.holds(residuals.table) & ~(margins.far | margins.apart)) for region in regions)
    return tuple(
        region.centred_on(residuals.errors[rows], margins.counts[rows], sd / 2)
        for region, rows in inside
        if rows.any()
    )


def _median_sd(values: Floats, counts: Floats) -> float:
    return typical_sd(values, counts) if values[counts > 0].any() else 0.0


def _wider_sd(values: Floats, counts: Floats) -> float:
    """From the median or, under long tails, from the mean size, which is 0.8 for Gaussian noise."""
    sd = _median_sd(values, counts)
    return max(sd, weighted_mean(np.minimum(np.abs(values[counts > 0]), 10 * sd), counts[counts > 0]) / 0.8)


def _sd(values: Floats, counts: Floats) -> float:
    return weighted_mean((values - weighted_mean(values, counts)) ** 2, counts) ** 0.5


def _log_student(errors: Floats, scale: Floats | float, freedom: float) -> Floats:
    constant = math.lgamma((freedom + 1) / 2) - math.lgamma(freedom / 2) - math.log(math.pi * freedom) / 2
    return constant - np.log(scale) - (freedom + 1) * np.log(np.hypot(1, errors / (scale * freedom**0.5)))
