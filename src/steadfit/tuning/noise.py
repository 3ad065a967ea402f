"""The model of the noise, y = f(x) + s(x)·e, and which rows it cannot account for."""

import math
from dataclasses import dataclass, replace

import numpy as np

from steadfit.arrays import TINY, Floats, Mask, weighted_mean, weighted_quantile
from steadfit.tuning.constants import (
    REGION_REACH,
    STRAY_ROWS,
)
from steadfit.tuning.logarithms import Logarithm
from steadfit.tuning.regions import Region
from steadfit.tuning.residuals import LoneRows, Residuals
from steadfit.tuning.scale import Scale
from steadfit.tuning.tails import fit_tails

# Errors are counted along asinh of y in standard deviations, under a Gaussian kernel 0.35 wide.
_STEP = 0.1
_GRID = np.arange(-120, 121) * _STEP
_KERNEL = np.exp(-((_GRID[100:-100] / 0.35) ** 2) / 2) / (0.35 * (2 * np.pi) ** 0.5)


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
        sd = standard_deviation(y[sound], counts[sound]) or 1.0
        places = np.rint((np.arcsinh((y - centre) / sd).clip(_GRID[0], _GRID[-1]) - _GRID[0]) / _STEP)
        rows = counts * (wrong * (np.count_nonzero(wrong) > 1) + sound * STRAY_ROWS / (counts @ sound))
        binned = np.bincount(places.astype(np.intp), rows / counts.sum(), len(_GRID))
        return cls(centre, sd, np.convolve(binned, _KERNEL, "same"))

    def at(self, y: Floats) -> Floats:
        offsets = y - self.centre
        return np.interp(np.arcsinh(offsets / self.sd), _GRID, self.heights) / np.hypot(offsets, self.sd)


@dataclass(frozen=True)
class NoiseModel:
    """Sizes are on the scale that was fitted, unless they say otherwise."""

    logarithm: Logarithm | None
    centre: float
    sd_of_y: float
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
    middle: float = 0.0
    widest: float = np.inf
    """Where the miss and y − `middle` are larger, leverage excuses little, and a kernel's s(x) nothing."""
    lone: LoneRows | None = None
    rare_errors: bool = False
    """Whether errors are so rare that a lone row with a y within one range of the others' is sound."""
    limits: tuple[float, float] = (-np.inf, np.inf)
    """No y beyond these is sound."""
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
        offsets = residuals.targets - self.middle
        if (wide := np.minimum(np.abs(residuals.errors), np.abs(offsets)) > self.widest).any():
            plain = replace(residuals, spreads=np.minimum(residuals.spreads, 0.0 if self.lone else 3.0))
            strict = replace(self, scale=Scale(), typical_scale=1.0) if self.lone else self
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
            needed = 2 * np.log1p(np.abs(errors) / self.sd_of_y)
            rows = rows[
                (np.abs(errors - region.centre) <= REGION_REACH * region.sd) & (region.evidence > needed)
            ]
            sound[rows] = True
            likelihood[rows] = np.maximum(
                likelihood[rows], _log_student(residuals.errors[rows] - region.centre, region.sd, 8)
            )
        (low, high), trusted = self.span, np.zeros_like(sound)
        if self.lone and self.rare_errors:
            trusted = self.lone.plausible(residuals, 2 * low - high, 2 * high - low)
        sound = (sound | trusted) & (residuals.y == residuals.y.clip(*self.limits))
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
        of_fit = max(self.sd, 1e-4 * self.sd_of_y) ** 2 * residuals.spreads
        sd = np.sqrt((np.maximum(tail, self.sd) ** 2 + of_fit) / (1 + residuals.spreads))
        # Where the fit is a guess any y is within the cutoff, but a y like the errors' is one of them.
        likelihood = np.maximum(
            likelihood + np.log(self._slope(residuals)),
            _log_student(self.standardised(residuals), sd, self.freedom) - np.log(self.stretch(residuals)),
        )
        # A fit that is less sure than the spread of y has nothing against an ordinary y.
        blind = (of_fit > self.sd_of_y**2) & (residuals.targets == residuals.targets.clip(low, high))
        return sound & (
            blind
            | trusted
            | ~self.doubted(residuals)
            | (np.log(self.errors.at(residuals.y) + TINY) < likelihood)
        )

    def _slope(self, residuals: Residuals) -> Floats | float:
        return self.logarithm.slope(residuals.y) if self.logarithm else 1.0


def standard_deviation(values: Floats, counts: Floats) -> float:
    return weighted_mean((values - weighted_mean(values, counts)) ** 2, counts) ** 0.5


def _log_student(errors: Floats, scale: Floats | float, freedom: float) -> Floats:
    constant = math.lgamma((freedom + 1) / 2) - math.lgamma(freedom / 2) - math.log(math.pi * freedom) / 2
    return constant - np.log(scale) - (freedom + 1) * np.log(np.hypot(1, errors / (scale * freedom**0.5)))
