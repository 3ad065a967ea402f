"""Which rows are errors, as one rule for the rows of the sample and for all others."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from steadfit.arrays import Floats, Indices, Mask
from steadfit.data.expanded import inputs_of
from steadfit.data.rows import Rows
from steadfit.tuning.cells import Cells
from steadfit.tuning.constants import CELL_MARGIN, LONE_REACH, NEAREST_OUTLIER, SMALLEST_PART, TENFOLD, VAGUE
from steadfit.tuning.noise import Noise, Residuals
from steadfit.tuning.regions import Region
from steadfit.tuning.smoothers.base import RidgeFit


class Reason(IntEnum):
    SOUND = 0
    FAR_TARGET = 1
    """Beyond the noise's cutoff, and in no region."""
    FILL_VALUE = 2
    WRONG_CELL = 3


@dataclass(frozen=True)
class Verdict:
    cells: Cells
    fit: RidgeFit
    noise: Noise
    tie: float
    """The value of y's point mass, or NaN."""
    fill_values: Floats
    codes: tuple[float, ...]
    """The fill values that are errors even where X predicts them."""
    regions: tuple[Region, ...] = ()
    """Where far rows are real."""
    groups_apart: tuple[Region, ...] = ()
    """Where they are errors with one cause."""
    local: bool = False
    """Whether the fit can bend to a single row, as a kernel's can."""
    limits: tuple[float, float] = (-np.inf, np.inf)
    """No y beyond these is sound."""
    majority: float = np.inf
    """A row with more weight than this is most of the data, and no error."""
    origin: float | None = None
    """What has been subtracted from y, if slipped decimal points are common."""

    def by_target(self, residuals: Residuals) -> Indices:
        """Each row's `Reason`, without a look at its far cells."""
        y, distances = residuals.y, self.distances(residuals)
        far = distances > 1
        # Where the fit knows little, a miss of an ordinary y may be its own fault.
        lone = (residuals.spreads > (1 if self.local else VAGUE)) & (y == y.clip(*self.noise.plausible))
        far &= ~lone | (distances > LONE_REACH * np.sqrt(residuals.spreads))
        # Among many errors, a kernel's miss of half of y's range is one, unless it is a whole level's.
        misses = np.abs(residuals.values)
        vast = misses > max((self.limits[1] - self.limits[0]) / 2, self.noise.floor)
        slipped = (misses > self.noise.floor) & (
            self.origin is not None and self.is_multiple(residuals, *TENFOLD)
        )
        # A fitted value that no sound y could take contradicts no row.
        possible = residuals.fitted == residuals.fitted.clip(*self.limits)
        reasons = ((far | vast | slipped) & possible) * Reason.FAR_TARGET.value
        if len(self.fill_values):
            reasons[np.isin(y, self.fill_values)] = Reason.FILL_VALUE
        for region in self.regions:
            doubted = (vast & (not region.is_level)) | (slipped & (region.count < SMALLEST_PART))
            reasons[region.explains(residuals.table, residuals.values) & ~doubted] = Reason.SOUND
        reasons[(y != y.clip(*self.limits)) & (reasons == Reason.SOUND)] = Reason.FAR_TARGET
        for code in self.codes:
            reasons[y == code] = Reason.FILL_VALUE
        return reasons * (y != self.tie)

    def is_multiple(self, residuals: Residuals, least: float, most: float) -> Mask:
        """Where y, as it was given, is so many times its fitted value, and a tenfold y would be far off."""
        expected = residuals.y - residuals.values + (self.origin or 0.0)
        ratios = 1 + residuals.values / np.where(expected, expected, np.inf)
        known = (residuals.spreads < VAGUE) & (9 * np.abs(expected) > self.noise.floor)
        return (ratios > least) & (ratios < most) & known

    def distances(self, residuals: Residuals) -> Floats:
        """As `Noise.distances`, but neither a tail nor the fit's uncertainty speaks for a group apart."""
        distances = self.noise.distances(residuals, VAGUE if self.local else 1.0)
        for group in self.groups_apart:
            inside = group.holds(residuals.table)
            distances[inside] = np.abs(residuals.values[inside]) / self.noise.floor
        return distances

    def classify(self, rows: Rows, residuals: Residuals) -> Indices:
        """Each row's `Reason`. A row with a far cell is sound if y bears that cell out."""
        reasons = self.by_target(residuals)
        far = np.flatnonzero(self.cells.far(inputs_of(rows).design) & (reasons != Reason.FILL_VALUE))
        if len(far):
            misses, spreads, variance = residuals.values[far], residuals.spreads[far], self.fit.variance
            on_the_line = misses**2 <= NEAREST_OUTLIER**2 * variance * (1 + spreads.clip(max=VAGUE))
            # Where a kernel only guesses, nothing can contradict it, and so y must speak for the cell.
            needed = np.where(self.local & (spreads > 1), -CELL_MARGIN, CELL_MARGIN)
            against = self.evidence_against_cells(rows.take(far), misses, spreads)
            wrong = (against > needed) & (np.abs(misses) > 1e-6 * np.abs(residuals.y[far]))
            borne_out = on_the_line | (
                self.evidence_against_cells(rows.take(far), misses, 0 * spreads) < -CELL_MARGIN
            )
            borne_out &= residuals.y[far] == residuals.y[far].clip(*self.limits)
            reasons[far] = np.where(wrong, Reason.WRONG_CELL, reasons[far] * ~borne_out)
        return reasons

    def examine(self, rows: Rows) -> tuple[Mask, Indices, Floats]:
        """The sound rows; and those that needed a closer look, with the spreads of their fitted values."""
        misses, far = rows.y - self.fit.predict(rows), self.cells.far(inputs_of(rows).design)
        doubted = np.flatnonzero(
            far | ((np.abs(misses) > self.noise.floor * self.noise.known) & (rows.y != self.tie))
        )
        sound, rows = np.ones(len(far), dtype=bool), rows.take(doubted)
        if not len(doubted):
            return sound, doubted, np.zeros(0)
        with np.errstate(over="ignore", invalid="ignore"):
            spreads, table = self.fit.spreads(rows), self.cells.table(inputs_of(rows).design)
            reasons = self.classify(
                rows,
                Residuals(rows.y, rows.y - misses[doubted], misses[doubted], spreads, rows.weights, table),
            )
        sound[doubted] = (reasons == Reason.SOUND) | (rows.weights > self.majority)
        return sound, doubted, spreads

    def sound(self, rows: Rows) -> Mask:
        return self.examine(rows)[0]

    def keep_sound(self, rows: Rows) -> Rows:
        return rows.reweighted(rows.weights * self.sound(rows))

    def evidence_against_cells(self, rows: Rows, misses: Floats, spreads: Floats) -> Floats:
        """Nats by which y is likelier with ordinary values in place of a row's far cells than with those."""
        inputs, fit = inputs_of(rows), self.fit
        low, high = (
            fit.predict(inputs.with_design(self.cells.mended(inputs.design, side))) for side in (-1, 1)
        )
        # That a kernel has no idea of a row does not speak for its cells.
        variance = fit.variance * (1 + spreads * self.local) + (high - low) ** 2 / 4
        mended = surprise(rows.y - (low + high) / 2, variance)
        return surprise(misses, fit.variance * (1 + spreads)) - mended


def surprise(residuals: Floats, variances: Floats) -> Floats:
    """Negative log-density, with the tails of Student's t on four degrees of freedom."""
    return np.log(variances) / 2 + 5 * np.log(np.hypot(1, residuals / (2 * np.sqrt(variances))))
