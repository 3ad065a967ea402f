"""Ridge regression on wide sparse rows, where no row's leverage can be computed exactly."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from steadfit.arrays import Floats, Mask, typical_sd, weighted_mean
from steadfit.data.rows import Rows, sample_indices
from steadfit.data.sparse_loops import lone_spreads
from steadfit.links import Identity, Link
from steadfit.losses import Squared
from steadfit.penalties import L2
from steadfit.solvers.conjugate import without_dominance
from steadfit.solvers.problem import linearised
from steadfit.tuning.margins import Margins
from steadfit.tuning.outliers import trimmed
from steadfit.tuning.sample import Sample
from steadfit.tuning.smoothers.base import Expand, Fit, LeftOut, unchanged
from steadfit.tuning.smoothers.folds import Folds, HeldOut
from steadfit.tuning.smoothers.trials import Trial
from steadfit.tuning.spec import Spec


@dataclass
class SparseSmoother:
    sample: Sample
    spec: Spec
    link: Link
    expand: Expand = unchanged
    follows_steps: bool = False
    _latest: tuple[Folds, Trial, LeftOut] | None = field(default=None, init=False)

    def start(self, usual: Mask, margins: Margins) -> Mask:
        return trimmed(self, usual, margins)

    def left_out(self, keep: Mask) -> LeftOut:
        if self._latest is not None and np.array_equal(self._latest[0].keep, keep):
            return self._latest[2]
        kept = self.sample.rows.reweighted(self.sample.rows.weights * keep)
        folds = Folds(self.sample, keep.copy(), self.spec.units(kept), self.link)
        if self._latest is None:
            level = np.zeros(kept.shape[1])
            if not isinstance(self.link, Identity):
                level[: self.spec.free] = self.link.nearest_linear(weighted_mean(kept.y, kept.weights))
            starts, strength = (
                np.tile(level, (len(folds.held), 1)),
                _even_odds(linearised(kept, self.link, level), folds.units) / 3,
            )
        else:
            starts, strength = self._latest[1].coef, self._latest[1].strength
        ridge = folds.best_strength(Squared(), starts, strength, L2())
        errors, spreads = _left_out(folds, ridge)
        variance = (
            max(typical_sd(errors / np.sqrt(1 + spreads), keep.astype(float)), 1e-9 * self.sample.spread) ** 2
        )
        fit = Fit(ridge.coef.mean(axis=0), None, variance, self.link, self.expand)
        self._latest = folds, ridge, LeftOut(errors, spreads, fit)
        return self._latest[2]

    def on_log_scale(self, expand: Expand, margins: Margins) -> "SparseSmoother":
        return SparseSmoother(self.sample.with_rows(expand(self.sample.rows)), self.spec, Identity(), expand)

    def trials(self, keep: Mask, units: Floats) -> HeldOut:
        left_out = self.left_out(keep)
        assert self._latest is not None
        folds, ridge = Folds(self.sample, keep, units, self.link), self._latest[1]
        plain = folds.fit(Squared(), ridge.coef, ridge.strength, L2())
        return HeldOut(folds, plain, (left_out.errors / np.sqrt(1 + left_out.spreads))[keep])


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
    design: Any = linearised(rows, folds.link, coef).design
    errors = rows.y - folds.link.predict(rows.design.matvec(coef))
    own, stiffness = rows.weights / folds.sample.copies, np.maximum(ridge.strength * folds.units**2, 1e-300)
    spreads = lone_spreads(*design.arrays, own, design.squares(rows.weights), stiffness).clip(max=1e12)
    fitted = np.flatnonzero(own)[sample_indices(int(np.count_nonzero(own)), 10_000)]
    low, high = 0.3, 1e6
    for _ in range(10 if len(fitted) and len(held) else 0):
        factor = (low * high) ** 0.5
        inside = (
            errors[fitted]
            * (1 + own[fitted] * factor * spreads[fitted])
            / np.sqrt(1 + factor * spreads[fitted])
        )
        outside = ridge.left_out / np.sqrt(1 + factor * spreads[held])
        low, high = (
            (factor, high) if np.median(np.abs(inside)) < np.median(np.abs(outside)) else (low, factor)
        )
    errors *= 1 + own * low * spreads
    errors[held] = ridge.left_out
    return errors, low * spreads
