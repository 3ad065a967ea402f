"""Prediction intervals, calibrated on left-out residuals, and the shape of the noise that these show."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress

import numpy as np

from steadfit.arrays import Floats, typical_size, weighted_mean, weighted_quantile
from steadfit.data.rows import Rows
from steadfit.inference.left_out import LeftOutRows
from steadfit.inference.results import Noise, NoiseShape, Unavailable
from steadfit.links import Identity, Link, Log, Logit
from steadfit.losses import Loss
from steadfit.losses.families import families_under
from steadfit.losses.laws import Law, best_law
from steadfit.tuning.scale import LARGEST_RATIO, Scale, best_scale, fit_scale, legendre

FEWEST_ROWS = 4
FEWEST_FOR_SHAPE = 20
QUANTILES = 129
# From here on, ranks are fine enough to screen the columns along which the spread is fitted.
MANY_ROWS = 64
# An end of y's range may be a floor or a ceiling if this share of the rows' 90% intervals reach beyond it.
SHARE_BEYOND = 0.1
# Rows at one value are a pile from this number and this share of all on.
FEWEST_IN_PILE, SHARE_IN_PILE = 4, 0.05
# Beside a pile, the quantiles are taken in stretches of the fitted value that hold at least so many rows.
ROWS_PER_STRETCH, MOST_STRETCHES = 30, 20
LAST_DIGITS = 1e-13


@dataclass(frozen=True)
class Quantiles:
    """Of `count` residuals."""

    shares: Floats
    quantiles: Floats
    count: float

    def quantile(self, share: float) -> float:
        """Beyond the most extreme residual, the tail goes on as Student's t would."""
        inside = float(min(max(share, self.shares[0]), self.shares[-1]))
        middle, found = np.interp((0.5, inside), self.shares, self.quantiles)
        if inside == share:
            return float(found)
        from scipy.special import stdtrit

        wanted, reached = stdtrit(self.count - 1, (share, inside))
        return float(middle + (found - middle) * wanted / reached)


@dataclass(frozen=True)
class Stretch(Quantiles):
    """The residuals of the rows around one fitted value."""

    fitted: float


@dataclass(frozen=True)
class Band(Quantiles):
    """The distribution of a new row's error: these quantiles, stretched by the spread and by leverage."""

    coef: Floats
    """The fit that the errors are measured from, on the design's columns."""
    spread: Scale
    root: Floats | None
    floor: float = -np.inf
    ceiling: float = np.inf
    """Both in the caller's units, unlike `limits`."""
    standardised: bool = False
    """Whether the fit weighted the rows by their spread, so that its own error does not grow with that."""
    law: Law | None = None
    """Of counts, amounts or shares, in place of the quantiles. |root·x|² is then the variance of X·coef."""
    stretches: tuple[Stretch, ...] = ()
    """In place of the quantiles, where a floor or a ceiling changes the errors' shape along the fit."""
    logarithmic: bool = False
    """Whether the residuals are those of ln y."""
    usual_unresolved: float = 0.0
    unresolved_weight: float = 0.0
    """A kernel's variance that its centres leave in a row adds to |root·x|² with this weight, as far as it
    exceeds what is usual in the fitted rows."""

    def admissible(self, limits: Floats) -> Floats:
        limits = limits.round() if self.law and self.law.whole else limits
        floor, ceiling = (
            end + np.array([-1, 1]) * (0.0 if end == float(f"{end:.11g}") else LAST_DIGITS * abs(end))
            for end in (self.floor, self.ceiling)
        )
        return limits.clip(floor, ceiling)

    def centre(self, expanded: Rows) -> Floats:
        doubt = np.zeros(len(expanded.y)) if self.root is None else expanded.design.spreads(self.root)
        return np.column_stack([expanded.linear(self.coef), np.sqrt(doubt)])

    def limits(self, inputs: Rows, expanded: Rows, link: Link, level: float, unresolved: Floats) -> Floats:
        if self.logarithmic:
            of_logs = replace(self, logarithmic=False)
            return link.predict(of_logs.limits(inputs, expanded, Identity(), level, unresolved))
        fitted, slope = link.terms(expanded.linear(self.coef))
        doubt = self.unresolved_weight * np.maximum(unresolved - self.usual_unresolved, 0.0)
        if self.root is not None:
            doubt = (doubt + expanded.design.spreads(self.root)) * slope**2
        if self.law:
            return self.law.limits(fitted, level, doubt)
        stretch = self.spread.of(fitted, inputs.design)
        if self.standardised:
            stretch = np.sqrt(stretch**2 + doubt)
        else:
            # Far from the data the fit is no surer for the nearest rows being quiet.
            quietness = np.maximum(1 - stretch**2, 0.0)
            stretch = np.sqrt(stretch**2 * (1 + doubt) + quietness * doubt**2 / (1 + doubt))
        shares, centres = ((1 - level) / 2, (1 + level) / 2), [each.fitted for each in self.stretches] or [0]
        ends = [[each.quantile(share) for each in self.stretches or (self,)] for share in shares]
        return np.column_stack([fitted + stretch * np.interp(fitted, centres, own) for own in ends])


def calibrated(
    left_out: LeftOutRows, coef: Floats, link: Link, loss: Loss, intercepts: int, origin: float
) -> tuple[Band | Unavailable, Noise]:
    """`intercepts` is 1 if the inputs begin with an intercept. `origin` is what was subtracted from y."""
    counts, count = left_out.counts, float(left_out.counts.sum())
    if count < FEWEST_ROWS - 1e-9:
        reason = f"There are too few rows for prediction intervals: {FEWEST_ROWS} to spare are needed."
        return Unavailable(reason), Noise("unknown")
    exact = np.abs(left_out.studentised).max() <= 1e-8 * typical_size(left_out.fitted, counts)
    scale, factors = (Scale(), np.ones(len(counts))) if exact else _fitted_scale(left_out)
    residuals = left_out.studentised / factors
    bounds = _bounds(link, left_out.targets)
    band = Band(*_quantiles(residuals, counts), count, coef, scale, left_out.root, *bounds)
    if loss.is_deviance:
        band = _with_law(band, left_out, link)
    elif not exact:
        band = _beside_piles(band, left_out, factors, origin)
    if not band.law and left_out.sizes is not None and band.root is not None:
        unit = np.exp(weighted_mean(np.log(left_out.sizes / factors), counts))
        band = replace(band, root=band.root / unit, standardised=True)
    if exact or count < FEWEST_FOR_SHAPE or not np.ptp(residuals):
        return band, Noise("none" if exact else "unknown")

    centred = (residuals - weighted_mean(residuals, counts)) / np.ptp(residuals)
    scores = centred / weighted_mean(centred**2, counts) ** 0.5
    squares = scores**2
    skewness, kurtosis = weighted_mean(squares * scores, counts), weighted_mean(squares**2, counts) - 3
    shape = _shape(band, kurtosis, weighted_mean(1.0 * (np.abs(scores) < 0.35), counts))
    follows = tuple(None if trend.column is None else trend.column - intercepts for trend in scale.trends)
    follows = (None,) if follows and band.stretches else follows
    quiet, noisy = (weighted_quantile(factors, counts, at) for at in (0.05, 0.95)) if follows else (1.0, 1.0)
    return band, Noise(shape, skewness, kurtosis, follows, noisy / quiet)


def textbook_band(coef: Floats, root: Floats, variance: float, freedom: float) -> Band:
    """ŷ ± t·s·√(1 + h). Beyond its two quantiles, both at the very middle, a band follows Student's t."""
    from scipy.special import stdtrit

    shares = np.array([0.499, 0.501])
    return Band(shares, stdtrit(freedom, shares) * variance**0.5, freedom + 1.0, coef, Scale(), root)


def _fitted_scale(left_out: LeftOutRows) -> tuple[Scale, Floats]:
    """How the residuals' size follows the columns and the fitted value, and its value in each row."""
    sizes, counts, fitted = np.abs(left_out.studentised), left_out.counts, left_out.fitted
    columns = dict(enumerate(left_out.rows.design.to_array().T)) if left_out.rows else {}
    uneven = left_out.sizes is not None
    fit = partial(best_scale if uneven else fit_scale, sizes, counts / left_out.design_effect, fitted)
    if not (uneven or np.ptp(counts) or len(sizes) < MANY_ROWS):
        by_fitted, *by_columns = _promising(sizes, [fitted, *columns.values()])
        tried = dict(compress(columns.items(), by_columns))
        scale, factors = fit(tried, len(columns)) if tried or by_fitted else (Scale(), np.ones(len(sizes)))
        if not scale.trends or len(tried) == len(columns):  # Beside one trend, a fainter one may show.
            return scale, factors
    return fit(columns, len(columns))


def _promising(sizes: Floats, variables: list[Floats]) -> Iterator[bool]:
    """A quick screen for `fit_scale`: whether the sizes may follow each variable. One with ties passes."""
    excess = np.minimum(sizes, LARGEST_RATIO * sizes.mean())
    excess = (excess - excess.mean()) / (excess.std() or 1.0)
    shapes = legendre(np.linspace(-1, 1, len(sizes)))
    shapes /= np.linalg.norm(shapes, axis=1, keepdims=True)
    rows, last_bits = np.arange(len(sizes)), 2 ** len(sizes).bit_length() - 1
    needed = 2 * np.log(len(variables)) + 2
    for cells in variables:
        # Sorting with the row's number in each cell's last bits is thrice as fast as argsort.
        order = np.sort((cells.view(np.int64) & ~last_bits | rows).view(float)).view(np.int64) & last_bits
        steps = cells[order[:: len(order) // MANY_ROWS]]
        tied = (steps[1:] == steps[:-1]).any()
        yield cells.min() < cells.max() if tied else ((shapes @ excess[order]) ** 2).max() > needed


def _with_law(band: Band, left_out: LeftOutRows, link: Link) -> Band:
    """The likeliest law under this link, which need not be that of the loss."""
    y, counts, mean = left_out.targets, left_out.counts, left_out.fitted
    laws = [best_law(family, y, mean, counts) for family in families_under(link)]
    if band.root is not None and left_out.sizes is not None:
        dispersion = weighted_mean((left_out.studentised / left_out.sizes) ** 2, counts)
        band = replace(band, root=band.root * dispersion**0.5)
    return replace(band, law=max(laws, key=lambda law: law.log_likelihood))


def _bounds(link: Link, targets: Floats) -> tuple[float, float]:
    """The ends of the link's range, where the targets keep within them too."""
    floor = 0.0 if isinstance(link, Log | Logit) and targets.min() >= 0 else -np.inf
    return floor, 1.0 if isinstance(link, Logit) and targets.max() <= 1 else np.inf


def _beside_piles(band: Band, left_out: LeftOutRows, factors: Floats, origin: float) -> Band:
    """With a floor or a ceiling where y piles up against one, and quantiles that allow for it."""
    y, counts, fitted = origin + left_out.targets, left_out.counts, left_out.fitted
    values, places = np.unique(y, return_inverse=True)
    piles = np.bincount(places, counts)
    # The ends of rounded noise are repeated too, but less often than the values within.
    piled = piles >= max(FEWEST_IN_PILE, SHARE_IN_PILE * band.count, piles[1:-1].max(initial=0.0))
    ends = [_unrounded(end) for end in values[[0, -1]].tolist()]
    floor = 0.0 if _piles_up_at_zero(y, counts) else ends[0] if piled[0] else -np.inf
    ceiling = ends[1] if piled[-1] else np.inf
    low, high = (origin + fitted + factors * band.quantile(share) for share in (0.05, 0.95))
    floored, capped = np.array([low < floor, high > ceiling]) @ counts >= SHARE_BEYOND * band.count
    band = replace(band, floor=floor if floored else band.floor, ceiling=ceiling if capped else band.ceiling)
    at_floor = floored & (y == values[0]) & (floor == ends[0])
    at_end = at_floor | capped & (y == values[-1])
    if counts @ at_end < max(FEWEST_IN_PILE, SHARE_IN_PILE * band.count):
        return band
    parts = int(min(band.count // ROWS_PER_STRETCH, (band.count / 5) ** 0.5, MOST_STRETCHES))
    order, stretches = fitted.argsort(), []
    # The count of rows with a lower fitted value, so that ties stay together.
    before = (counts[order].cumsum() - counts[order])[fitted[order].searchsorted(fitted)]
    places = (before * parts / band.count).astype(np.intp)
    for own in places == np.unique(places)[:, None]:
        centres, weights, end = fitted[own], counts[own], y[own] - origin
        # A limit that reaches the pile must reach it from every fitted value of the stretch.
        end -= np.where(at_floor[own], centres.max(), centres.min())
        found = _quantiles(np.where(at_end[own], end, left_out.studentised[own]), weights)
        if weights.sum() >= ROWS_PER_STRETCH / 2:
            stretches.append(Stretch(*found, float(weights.sum()), weighted_mean(centres, weights)))
    return replace(band, stretches=tuple(stretches), spread=Scale()) if len(stretches) > 1 else band


def _unrounded(y: float) -> float:
    """Centring has cost y its last digit. A round number gets it back; `admissible` allows for others."""
    return short if abs((short := float(f"{y:.11g}")) - y) <= LAST_DIGITS * abs(y) else y


def _piles_up_at_zero(y: Floats, counts: Floats) -> bool:
    """Whether y is never negative, and is often 0 or clearly more often near 0 than a steady rise from it.

    Values spread evenly from 0 upwards have an eighth of their number under a quarter of their mean.
    """
    if y.min() < 0:
        return False
    count = counts.sum()
    zeros, near = counts @ (y == 0), counts @ (y < weighted_mean(y, counts) / 4)
    often_zero = zeros >= max(FEWEST_IN_PILE, SHARE_IN_PILE * count)
    return bool(often_zero or near > count / 8 + 3 * (count / 8 * 7 / 8) ** 0.5)


def _quantiles(residuals: Floats, counts: Floats) -> tuple[Floats, Floats]:
    """The k-th of m residuals exceeds a new one with chance k/(m + 1), whatever their distribution."""
    order = residuals.argsort()
    counts = counts[order]
    reached, half = counts.cumsum(), np.minimum(counts, 1.0) / 2
    ranks = np.stack((reached - counts + half, reached - half), axis=1).ravel() + 0.5
    places = np.maximum.accumulate(ranks / (reached[-1] + 1))
    first, last = np.log(places[[0, -1]] / (1 - places[[0, -1]]))
    shares = 1 / (1 + np.exp(-np.linspace(first, last, QUANTILES)))
    return shares, np.interp(shares, places, residuals[order].repeat(2))


def _shape(band: Band, kurtosis: float, central_share: float) -> NoiseShape:
    """A departure from the Gaussian is named only if it is both sizeable and beyond chance."""
    low, middle, high = (band.quantile(share) for share in (0.05, 0.5, 0.95))
    lean, chance = (high + low - 2 * middle) / (high - low or 1.0), band.count**-0.5
    if kurtosis < -max(0.5, 10 * chance):
        return "two-peaked" if central_share < 0.1 else "light-tailed"
    if abs(lean) > max(0.12, 2.8 * chance):
        return "right-skewed" if lean > 0 else "left-skewed"
    return "heavy-tailed" if kurtosis > max(0.7, 14 * chance) else "gaussian"
