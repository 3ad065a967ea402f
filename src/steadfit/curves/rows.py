"""A curve together with its rows, from which the diagnostics that all models share are made."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from steadfit.arrays import Floats, Indices
from steadfit.curves.spread import Spread
from steadfit.curves.table import CurveErrors
from steadfit.curves.verdict import ROWS_FOR_TAILS, Verdict
from steadfit.curves.weighted import WeightedFit
from steadfit.data.dense import DenseDesign
from steadfit.data.rows import Rows, sample_indices
from steadfit.diagnostics import effects
from steadfit.diagnostics.diagnosis import censoring_of
from steadfit.diagnostics.findings import Findings, KeptRows
from steadfit.diagnostics.per_row import RowResults
from steadfit.diagnostics.plotted import MOST_SOUND, Plotted
from steadfit.fitting.settings import Settings
from steadfit.inference.band import Band, calibrated, textbook_band
from steadfit.inference.hessian import SAMPLE_ROWS
from steadfit.inference.left_out import LeftOutRows
from steadfit.inference.quality import Quality, quality
from steadfit.inference.results import Counts, Noise, Ranges, Structure, Unavailable
from steadfit.inference.suspects import MOST_LISTED, Suspect, Suspects
from steadfit.links import Identity
from steadfit.losses import Loss
from steadfit.tuning.scale import Scale, Trend


@dataclass(frozen=True)
class CurveRows:
    cells: Floats
    y: Floats
    weights: Floats
    """These three are the caller's rows."""
    order: Indices
    """The caller's row for each that is fitted."""
    first_level: int
    """The column of `cells` at which the category begins."""
    settings: Settings
    verdict: Verdict
    fit: WeightedFit
    """The model's own."""
    loss: Loss
    loss_errors: CurveErrors | None
    """Under a loss other than squared."""
    censored: WeightedFit | None
    """The fit to a censored target. The others are then of the completed rows."""

    @cached_property
    def errors(self) -> CurveErrors:
        return self.loss_errors or CurveErrors.of(self.fit, self.settings.classical)

    def bounds(self, level: float) -> Floats:
        """Other losses get estimate ± t·error, open where the least-squares profile is."""
        if self.censored or not self.loss_errors:
            return self.errors.profiled(self.censored or self.fit, level)
        plain = CurveErrors.of(self.verdict.fit, False).profiled(self.verdict.fit, level)
        bounds = self.errors.coef[:, None] + self.errors.reaches(level)[:, None] * [-1.0, 1.0]
        return np.where(np.isinf(plain), plain, np.where(np.isnan(bounds), [-np.inf, np.inf], bounds))

    @cached_property
    def all_rows(self) -> WeightedFit:
        """The same least squares with the suspects too."""
        fit = self.fit
        return WeightedFit.of(fit.problem, fit.solution.coef, fit.used | True, fit.precisions, tol=1e-12)

    @cached_property
    def counts(self) -> Counts:
        suspects = int(np.count_nonzero(~self.verdict.fit.used))
        return Counts(len(self.order), float(self.weights.sum()), suspects, self.settings.reject)

    @cached_property
    def scale(self) -> float:
        """The noise's standard deviation in a typical row."""
        fit = self.verdict.fit
        return float(np.sqrt(fit.variance / np.sort(fit.precisions)[len(self.order) // 2]))

    @cached_property
    def quality(self) -> Quality | Unavailable:
        return quality(self._left_out, None)

    def kept(self, predict: Callable[[Floats], Floats]) -> KeptRows:
        """`predict` serves the rows without weight."""
        fit, order, y, aside = self.fit, self.order, self.y, self.settings.reject
        fitted = predict(self.cells) if len(order) < len(y) else np.empty(len(y))
        sound, leverage, noise = np.ones(len(y), bool), np.zeros(len(y)), np.ones(len(y))
        fitted[order], sound[order] = fit.fitted, self.verdict.fit.used
        noise[order] = np.sqrt(fit.problem.weights / fit.precisions)
        leverage[order] = fit.leverage / np.where(fit.used, 1.0, fit.inflation)
        masks = sound, self.weights > 0, (self.weights > 0) & (sound | (not aside))
        per_row = RowResults(y, fitted[:, None], 0.0, *masks, noise, leverage, [self.loss], None, aside)
        shown = np.sort(order[(np.arange(len(order)) % (len(order) // MOST_SOUND + 1) == 0) | ~sound[order]])
        plotted = Plotted(shown.astype(float), self._inputs(shown), fitted[shown], sound[shown], 0.0)
        return KeptRows(self._suspects(), [], np.packbits(sound), len(y), per_row, plotted)

    def _suspects(self) -> Suspects:
        plain, y, wrong = self.verdict.fit, self.y[self.order], np.flatnonzero(~self.verdict.fit.used)
        # A fit that the suspects may have drawn towards themselves cannot say what they should have been.
        expected = self.fit.fitted if self.settings.reject else plain.fitted
        scores = plain.residuals / (plain.variance + plain.rounding) ** 0.5
        amounts = plain.problem.weights * abs(y)
        worst = wrong[np.argsort(-np.abs(scores[wrong]))[:MOST_LISTED]]
        listed = map(Suspect, *(each[worst].tolist() for each in (self.order, y, expected, scores)))
        return Suspects(
            len(wrong), tuple(listed), None, {}, float(amounts[wrong].sum() / (amounts.sum() or 1.0))
        )

    def findings(self, predict: Callable[[Floats], Floats], places: effects.Places) -> Findings:
        fit, sound = self.fit, self.order[self.verdict.fit.used]
        cells, zeros = self.cells[sound], np.zeros(len(fit.jacobian))
        band, noise = calibrated(self._left_out, zeros, Identity(), self.loss, 0, 0.0)
        named, sides = bool(self.loss_errors and not self.censored), fit.problem.sides
        spread = Spread() if self.settings.loss or named else self.verdict.spread
        if self.settings.classical or (len(sound) < ROWS_FOR_TAILS and not named):
            band = self._gaussian_band(spread)
            quiet, noisy = np.quantile(self.verdict.spread.at(fit.fitted, fit.problem.level), (0.05, 0.95))
            follows = [trend.column for trend in self._scale(self.verdict.spread).trends]
            noise = replace(noise, follows=tuple(follows), spread_ratio=float(noisy / quiet))
        if not self.verdict.fit.squares > self.verdict.fit.rounding:
            noise = Noise("none")
        return Findings(
            scale=self.scale,
            counts=self.counts,
            noise=noise,
            ranges=Ranges(cells.min(axis=0), cells.max(axis=0)),
            band=band,
            structure=Structure("precision" if np.ptp(self.weights[self.order]) else None, spread.varies),
            quality=self.quality,
            effects=effects.shuffled_effects(
                predict, predict, places, cells[np.arange(effects.ROWS) * len(cells) // effects.ROWS], None
            ),
            target_range=np.array([self.y[sound].min(), self.y[sound].max()]),
            censoring=censoring_of(sides, self.y[self.order][sides == 0], len(sides)),
        )

    def _gaussian_band(self, spread: Spread) -> Band:
        """The classical prediction interval, t·σ·√(s(x)² + the fit's variance), where s(x) is the noise's
        relative size."""
        fit = self.fit
        band = textbook_band(np.zeros(len(fit.root)), fit.root, fit.variance, max(fit.freedom, 1))
        return replace(band, spread=self._scale(spread), standardised=True)

    def _scale(self, spread: Spread) -> Scale:
        # Knots along the curve, and on a log scale from 0 to far beyond it.
        knots = np.sinh(np.linspace(-10, 10, 101)) * np.abs(self.fit.fitted).max() / 1000
        knots = np.union1d(knots, np.linspace(spread.low, spread.high, 41))
        trends = [Trend(None, knots, np.log(spread.along(knots)))] * spread.follows_curve
        for level, size in enumerate(() if spread.by_level is None else spread.by_level):
            trends.append(Trend(self.first_level + level, np.array([0.0, 1.0]), np.log([1.0, size])))
        return Scale(tuple(trends), 20.0)

    @cached_property
    def _left_out(self) -> LeftOutRows:
        """Leave-one-out residuals, approximated by one Newton step from the fit to all rows."""
        fit = self.fit
        known = np.flatnonzero(self.verdict.fit.used & ~fit.lone)
        known = known[sample_indices(len(known), SAMPLE_ROWS)]
        y, noise = fit.problem.y[known], fit.precisions[known] ** -0.5
        residuals = (y - fit.fitted[known]) / fit.inflation[known]
        errors, inputs = residuals * fit.inflation[known] ** 0.5, self._inputs(self.order[known])
        uneven = noise if len(known) and np.ptp(noise) else None
        return LeftOutRows(errors, np.ones(len(y)), y, fit.fitted[known], fit.root, residuals, inputs, uneven)

    def _inputs(self, rows: Indices) -> Rows:
        return Rows(DenseDesign(np.ascontiguousarray(self.cells[rows].T)), self.y[rows], self.weights[rows])
