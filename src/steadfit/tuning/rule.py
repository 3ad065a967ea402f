"""The verdict on a sample as a rule, which can be applied to any rows wherever they are stored."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from steadfit.arrays import Floats, Indices, Mask
from steadfit.data.expanded import inputs_of
from steadfit.data.rows import Rows
from steadfit.tuning.cells import Cells
from steadfit.tuning.constants import CELL_MARGIN, NEAREST_OUTLIER
from steadfit.tuning.noise import NoiseModel
from steadfit.tuning.regions import Region
from steadfit.tuning.residuals import Residuals
from steadfit.tuning.smoothers.base import RidgeFit


@dataclass(frozen=True)
class Rule:
    cells: Cells
    fit: RidgeFit
    """The model's own ridge fit to the sound rows."""
    floor: float
    """Rows that it misses by less are sound without a closer look."""
    pilot: RidgeFit
    """The fit around which `noise` was measured: the same, or one on a log scale."""
    noise: NoiseModel
    tie: float
    fill_values: Floats
    groups: tuple[Region, ...]
    """Where groups that were set aside lie."""
    majority: float = np.inf
    """A row with more weight than this is most of the data, and no error."""
    excuse: Callable[[Rows], Mask] | None = None
    """Finds the rows whose miss is ordinary for their weight or their mean."""

    @property
    def local(self) -> bool:
        """As in `Marginals`."""
        return self.noise.lone is not None

    def examine(self, rows: Rows) -> tuple[Mask, Indices, Floats]:
        """The sound rows; and the rows that needed a closer look, with the spreads of their predictions."""
        errors, far = rows.y - self.fit.predict(rows), self.cells.far(inputs_of(rows).design)
        doubted = np.flatnonzero(far | ((np.abs(errors) > self.floor) & (rows.y != self.tie)))
        sound = np.ones(len(far), dtype=bool)
        if not len(doubted):
            return sound, doubted, np.zeros(0)
        rows, errors, far = rows.take(doubted), errors[doubted], far[doubted]
        with np.errstate(over="ignore", invalid="ignore"):
            fitted, y = self.pilot.predict(rows), self.pilot.expand(rows).y
            table = self.cells.table(inputs_of(rows).design)
            residuals = Residuals(rows.y, fitted, y - fitted, self.pilot.spreads(rows), table)
            residuals = self.noise.lone.calibrated(residuals) if self.noise.lone else residuals
            within = (self.noise.sizes(residuals) <= 1) & ~np.isin(rows.y, self.fill_values)
            passed = self.noise.sound(residuals, within) | (rows.y == self.tie)
            if len(at := np.flatnonzero(far)):
                some = rows.take(at)
                spreads = self.fit.spreads(some)
                wrong = is_mistyped(
                    self.cells, self.fit, self.pilot, some, errors[at], spreads, self.local, self.tie
                )
                passed[at] = (passed[at] | on_the_line(self.fit, errors[at], spreads)) & ~wrong
        for region in self.groups:
            passed &= ~region.holds(table) | (np.abs(errors) <= self.floor)
        if self.excuse:
            passed |= self.excuse(rows) & ~np.isin(rows.y, self.fill_values) & ~far
        sound[doubted] = passed | (rows.weights > self.majority)
        return sound, doubted, residuals.spreads

    def sound(self, rows: Rows) -> Mask:
        return self.examine(rows)[0]

    def keep_sound(self, rows: Rows) -> Rows:
        return rows.reweighted(rows.weights * self.sound(rows))


def cell_evidence(cells: Cells, fit: RidgeFit, rows: Rows, errors: Floats, spreads: Floats) -> Floats:
    """Nats by which y is likelier with ordinary values in place of a row's far cells than with those."""
    inputs = inputs_of(rows)
    lower, upper = (replace(inputs, design=cells.mended(inputs.design, side)) for side in (-1, 1))
    low, high = fit.predict(lower), fit.predict(upper)
    mended = _surprise(fit.expand(rows).y - (low + high) / 2, fit.variance + (high - low) ** 2 / 4)
    return _surprise(errors, fit.variance * (1 + spreads)) - mended


def is_mistyped(
    cells: Cells,
    fit: RidgeFit,
    pilot: RidgeFit,
    rows: Rows,
    errors: Floats,
    spreads: Floats,
    local: bool,
    tie: float,
) -> Mask:
    """Whether far cells contradict the fit, unless a pilot that bends bears them out.

    Where a `local` fit only guesses, nothing can contradict it, and so the cells must be borne out.
    """
    evidence = cell_evidence(cells, fit, rows, errors, spreads)
    wrong = evidence > np.where(local & (spreads > 1), -CELL_MARGIN, CELL_MARGIN)
    wrong &= np.abs(errors) > 1e-6 * np.abs(rows.y)  # A row that is met exactly contradicts nothing.
    if pilot.expand == fit.expand:
        return wrong
    errors = pilot.expand(rows).y - pilot.predict(rows)
    borne_out = cell_evidence(cells, pilot, rows, errors, pilot.spreads(rows)) < -2 * CELL_MARGIN
    return wrong & ~(borne_out & (rows.y != tie))


def on_the_line(fit: RidgeFit, errors: Floats, spreads: Floats) -> Mask:
    """Whether rows with far cells agree with the fit. Leverage excuses a miss of at most twice the size."""
    return errors**2 <= NEAREST_OUTLIER**2 * fit.variance * (1 + np.minimum(spreads, 3.0))


def _surprise(errors: Floats, variances: Floats) -> Floats:
    """Negative log-density, with the tails of Student's t on four degrees of freedom."""
    return np.log(variances) / 2 + 5 * np.log(np.hypot(1, errors / (2 * np.sqrt(variances))))
