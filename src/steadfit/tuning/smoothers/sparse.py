"""Ridge regression on wide sparse rows, where no row's leverage can be computed exactly."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from steadfit.arrays import Floats, Mask, typical_sd
from steadfit.data.rows import Rows, sample_indices
from steadfit.data.sparse_loops import lone_spreads
from steadfit.links import Identity, Link
from steadfit.losses import Squared
from steadfit.losses.families import Family
from steadfit.penalties import L2
from steadfit.solvers.conjugate import without_dominance
from steadfit.solvers.problem import constant_fit, linearised
from steadfit.tuning.marginals import Marginals
from steadfit.tuning.outliers import trimmed
from steadfit.tuning.sample import Sample
from steadfit.tuning.smoothers.base import LeftOut, RidgeFit
from steadfit.tuning.smoothers.folds import Folds, HeldOut
from steadfit.tuning.smoothers.trials import Trial
from steadfit.tuning.spec import Spec


@dataclass
class SparseSmoother:
    sample: Sample
    spec: Spec
    link: Link
    family: Family | None = None
    _latest: tuple[Folds, Trial, LeftOut] | None = field(default=None, init=False)

    def start(self, marginals: Marginals) -> Mask:
        return trimmed(self, marginals)

    def left_out(self, keep: Mask) -> LeftOut:
        keep = keep & self.family.admits(self.sample.rows.y) if self.family else keep
        if self._latest is not None and np.array_equal(self._latest[0].keep, keep):
            return self._latest[2]
        kept = self.sample.rows.reweighted(self.sample.rows.weights * keep)
        folds = Folds(self.sample, keep.copy(), self.spec.units(kept), self.link)
        if self._latest is None:
            level = constant_fit(kept, self.spec.intercepts, self.link, self.family)
            starts = np.broadcast_to(level, (len(folds.held), len(level)))
            strength = _even_odds(linearised(kept, self.link, level, self.family), folds.units) / 3
        else:
            starts, strength = self._latest[1].coef, self._latest[1].strength
        ridge = folds.best_strength(self.family or Squared(), starts, strength, L2())
        residuals, spreads = _left_out(folds, ridge)
        if self.family:  # Its left-out means must stay within the range of y.
            y, rows = self.sample.rows.y, np.concatenate(folds.held)
            residuals = y - self.link.predict(self.sample.rows.linear(ridge.coef[0]))
            residuals[rows] = ridge.left_out
        variance = (
            max(typical_sd(residuals / np.sqrt(1 + spreads), keep.astype(float)), 1e-9 * self.sample.y_scale)
            ** 2
        )
        fit = RidgeFit(ridge.coef.mean(axis=0), None, variance, self.link, family=self.family)
        self._latest = folds, ridge, LeftOut(residuals, spreads, fit, self.sample.rows.y - residuals)
        return self._latest[2]

    def under(self, link: Link, family: Family | None) -> "SparseSmoother":
        return self if (link, family) == (self.link, self.family) else replace(self, link=link, family=family)

    def on(self, sample: Sample) -> "SparseSmoother":
        return SparseSmoother(sample, self.spec, Identity())

    def trials(self, keep: Mask, units: Floats) -> HeldOut:
        left_out = self.left_out(keep)
        assert self._latest is not None
        folds, ridge = Folds(self.sample, keep, units, self.link), self._latest[1]
        if self.family:  # Its strength stands, since linearised rows echo the fit and would ask for less.
            rows = linearised(self.sample.rows, self.link, left_out.fit.coef, self.family)
            folds = Folds(self.sample.with_rows(rows), keep, units, Identity())
        plain = folds.fit(Squared(), ridge.coef, ridge.strength, L2())
        return HeldOut(folds, plain, (left_out.residuals / np.sqrt(1 + left_out.spreads))[keep])


def _even_odds(rows: Rows, units: Floats) -> float:
    """The ridge strength that suits data in which signal and noise are equally large."""
    squares = rows.design.squares(rows.weights)[units > 0] / units[units > 0] ** 2
    return float(without_dominance(squares).sum() / np.count_nonzero(rows.weights)) or 1.0


def _left_out(folds: Folds, ridge: Trial) -> tuple[Floats, Floats]:
    """Every row's residual as if it were left out, and the spread of that prediction.

    Spreads come from the diagonal of the normal matrix, times the one factor that makes the fitted rows'
    studentised residuals as large as those of the held-out rows.
    """
    rows, coef, held = folds.training(0), ridge.coef[0], np.concatenate(folds.held)
    design: Any = linearised(rows, folds.link, coef, ridge.loss).design
    residuals = rows.y - folds.link.predict(rows.linear(coef))
    own, curvatures = rows.weights / folds.sample.copies, np.maximum(ridge.strength * folds.units**2, 1e-300)
    spreads = lone_spreads(*design.arrays, own, design.squares(rows.weights), curvatures).clip(max=1e12)
    fitted = np.flatnonzero(own)[sample_indices(int(np.count_nonzero(own)), 10_000)]
    low, high = 0.3, 1e6
    for _ in range(10 if len(fitted) and len(held) else 0):
        factor = (low * high) ** 0.5
        inside = (
            residuals[fitted]
            * (1 + own[fitted] * factor * spreads[fitted])
            / np.sqrt(1 + factor * spreads[fitted])
        )
        outside = ridge.left_out / np.sqrt(1 + factor * spreads[held])
        low, high = (
            (factor, high) if np.median(np.abs(inside)) < np.median(np.abs(outside)) else (low, factor)
        )
    residuals *= 1 + own * low * spreads
    residuals[held] = ridge.left_out
    return residuals, low * spreads
