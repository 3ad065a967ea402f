"""A Gaussian process on patches of neighbours, which learns a kernel's widths while rows are judged."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from steadfit.arrays import Floats, Indices, Mask, typical_sd
from steadfit.links import Identity
from steadfit.terms.blend import Blend
from steadfit.terms.low_rank import cells_of
from steadfit.tuning.margins import Margins
from steadfit.tuning.smoothers.base import Fit, LeftOut
from steadfit.tuning.smoothers.kernel_axes import learn_axes, within_reach
from steadfit.tuning.smoothers.kernel_evidence import Patch, Posterior
from steadfit.tuning.smoothers.kernel_layout import Layout

# Up to this many rows are one patch, and the likelihood is exact. More are split into smaller ones.
ONE_PATCH, PATCH = 512, 256
# The widths move until a step promises fewer nats than this for each patch.
ENOUGH = 0.15
# Large residuals count as under Student's t with this many degrees of freedom, so that none sets a width.
TAILS = 7.0
# In more columns than this, no sample is dense enough to show a fine ripple.
MOST_TO_RIPPLE = 4
# Tuning buys a few nats from noise alone, so curves begin to fade once plain lines come this close.
OCCAM = 2.0


@dataclass(frozen=True)
class Learnt:
    blend: Blend
    strength: float
    """The noise's variance over the blend's."""

    @property
    def noiseless(self) -> bool:
        """Whether the residuals are only what the kernel cannot resolve."""
        return self.strength < 1e-7


class Process:
    """Each call of `left_out` also climbs the marginal likelihood of the rows that it is given."""

    def __init__(self, margins: Margins) -> None:
        sample, cells = margins.sample, margins.cells
        X = cells_of(sample.rows.design)
        far = (
            None
            if cells.priorities is not None
            else cells.beyond(sample.columns)[1:].T | margins.apart[:, None]
        )
        axes = learn_axes(X, sample.copies, far)
        self.sample, self.Z, self.unit = sample, axes.of(X), sample.spread
        self.layout = Layout.of(axes, self.Z, sample.copies)
        self.logs, self.weights, self.rounds = self.layout.prior[0], sample.rows.weights, 0
        self.may_ripple = len(np.unique(axes.columns)) <= MOST_TO_RIPPLE
        self._latest: tuple[tuple[bytes, int], Posterior] | None = None
        self._regroup()

    def left_out(self, keep: Mask) -> LeftOut:
        posterior, settled = self.posterior(self.logs, keep), False
        # No step comes before the first verdict, lest plain errors bend the widths. Later, ever more do.
        for _ in range(self.rounds):
            if (better := self._improved(posterior, keep)) is None:
                settled = self.rounds > 2
                break
            posterior = better
        self.logs, self.rounds = posterior.logs, self.rounds + 1
        errors, spreads = self.residuals(posterior, keep)
        if self.rounds == 2 and len(self.patches) > 1:
            self._regroup()
        if self.rounds in (2, 3):
            scores = errors / np.sqrt(1 + spreads)
            scores /= typical_sd(scores, self.sample.copies * keep)
            # Rows that were kept although they lie further out are a peak or a step, which must set a width.
            trust = TAILS / (TAILS + np.where(np.abs(scores) < 6, scores, 0.0) ** 2)
            self.weights = self.sample.rows.weights * trust / trust[keep].mean()
        variance = posterior.energy / posterior.freedom * self.unit**2
        return LeftOut(errors * self.unit, spreads, Fit(np.zeros(0), None, variance, Identity()), settled)

    def learnt(self, keep: Mask) -> Learnt:
        if not self.Z.shape[1]:
            return Learnt(self.layout.blend(self.logs), 1.0)
        layout, posterior = self.layout, self.posterior(self.logs, keep)
        straight = self.posterior(layout.straightened(self.logs), keep)
        share = float(np.clip((posterior.misfit - straight.misfit + OCCAM) / 2, 0.0, 1.0))
        logs = self.logs + share * (straight.logs - self.logs)
        return Learnt(within_reach(layout.blend(logs), self.Z[keep]), 1 / layout.signal(logs))

    def posterior(self, logs: Floats, keep: Mask) -> Posterior:
        key = logs.tobytes() + keep.tobytes(), min(self.rounds, 3)
        if self._latest is None or self._latest[0] != key:
            y = self.sample.rows.y / self.unit
            patches = [
                Patch(self.layout, logs, Z[used], y[rows[used]], self.weights[rows[used]])
                for rows, Z, used in self._members(keep)
            ]
            self._latest = key, Posterior(self.layout, logs, patches, float(self.sample.copies @ keep))
        return self._latest[1]

    def residuals(self, posterior: Posterior, keep: Mask) -> tuple[Floats, Floats]:
        """For every row, its residual in `unit`s and its prediction's spread, had it been left out."""
        errors, spreads = self.sample.rows.y / self.unit, np.zeros(len(keep))
        for patch, (rows, Z, used) in zip(posterior.patches, self._members(keep), strict=True):
            errors[rows[used]], spreads[rows[used]] = patch.left_out(self.sample.copies[rows[used]])
            if not used.all():
                fitted, spreads[rows[~used]] = patch.predict(Z[~used])
                errors[rows[~used]] -= fitted
        return errors, spreads

    def _improved(self, posterior: Posterior, keep: Mask) -> Posterior | None:
        step, promise = posterior.step()
        for length in (1.0, 0.3, 0.1) if promise >= ENOUGH * len(self.patches) else ():
            if (trial := self.posterior(posterior.logs + length * step, keep)).cost < posterior.cost:
                return trial
        if not (self.may_ripple and self.rounds > 2):
            return None
        # To a wide surface a ripple is noise, and no slope leads there.
        self.may_ripple = False
        trials = (
            self.posterior(self.layout.narrowed(posterior.logs, factor), keep) for factor in (20, 300, 5000)
        )
        best = min(trials, key=lambda trial: trial.cost)
        return best if best.cost < posterior.cost else None

    def _regroup(self) -> None:
        count, gammas = len(self.weights), np.asarray(self.layout.blend(self.logs).surface.gamma)
        groups = _neighbourhoods(self.Z, gammas, np.arange(count), ONE_PATCH if count <= ONE_PATCH else PATCH)
        self.patches = [(rows, _coordinates(self.Z[rows])) for rows in groups]

    def _members(self, keep: Mask) -> list[tuple[Indices, Floats, Mask]]:
        return [(rows, Z, keep[rows]) for rows, Z in self.patches if keep[rows].any()]


def _coordinates(Z: Any) -> Floats:
    """Sparse rows as dense ones with the same inner products, which is all that a single width can see."""
    if isinstance(Z, np.ndarray):
        return Z
    sizes, directions = np.linalg.eigh((Z @ Z.T).toarray())
    return directions * np.sqrt(np.maximum(sizes, 0.0))


def _neighbourhoods(Z: Any, gammas: Floats, rows: Indices, size: int) -> list[Indices]:
    """The rows in groups of at most `size`, split again and again across their longest extent."""
    parts = -(-len(rows) // size)
    if parts == 1:
        return [rows]
    points = Z[rows] * np.sqrt(gammas)
    if isinstance(points, np.ndarray):
        points = points.clip(-3.0, 3.0)  # Far cells must not set the direction.
    along = np.sin(np.arange(len(rows)))
    for _ in range(6):
        along = points @ (points.T @ (along - along.mean()))
        along /= np.abs(along).max() or 1.0
    order = rows[along.round(9).argsort(kind="stable")]
    cut = len(rows) * (parts // 2) // parts
    return [group for half in (order[:cut], order[cut:]) for group in _neighbourhoods(Z, gammas, half, size)]
