"""A Gaussian process on patches of neighbours, which learns a kernel's widths while rows are judged."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from steadfit.arrays import TINY, Floats, Indices, Mask, typical_sd, weighted_mean
from steadfit.data.workers import Workers
from steadfit.kernel_model.axes import learn_axes
from steadfit.kernel_model.blend import Blend
from steadfit.kernel_model.evidence import Neighbours, Patch, Posterior
from steadfit.kernel_model.layout import Layout
from steadfit.kernel_model.low_rank import cells_of
from steadfit.kernel_model.shapes import candidates, worthwhile
from steadfit.links import Identity
from steadfit.tuning.marginals import Marginals
from steadfit.tuning.smoothers.base import LeftOut, RidgeFit

# Up to this many rows are one patch, and the likelihood is exact. More are split into patches, which
# shrink from the largest size to the smallest as rows × size² passes the given work.
ONE_PATCH, PATCH_SIZES, PATCH_WORK = 512, (160, 256), 1e8
# A block with more levels than this counts in the split, by so many times its share of the variance.
MANY_LEVELS, TOGETHER = 12, 8.0
# The widths move until a step promises fewer nats than this times patches^1.4, since all rows refit them.
ENOUGH = 0.15
# Large residuals count as under Student's t with this many degrees of freedom, so that none sets a width.
TAILS = 7.0
# In more columns than this, no sample is dense enough to show a fine ripple.
MOST_TO_RIPPLE = 4
# Tuning buys a few nats from noise alone, so curves begin to fade once plain lines come this close.
OCCAM = 2.0
# Shapes are looked for before the widths can shrink to mimic them, and again once these have settled.
# The first time, they get no credit for what a polynomial of this degree explains.
SEARCHES, SMOOTH_DEGREE = 2, 6
# Rows that repeat exactly would drive the noise to zero, and the fit would swing between them. So this
# share of the squared error on left-out rows is added to the noise's variance. That fades out once the
# error is under the second share of y's variance.
LEAST_NOISE, EXACT = 0.03, 1e-3
# This share of y's variance is always added, since rounding would otherwise pass for a perfect fit.
ROUNDING = 1e-9
# The strength for exact data, whose final columns are better conditioned than a patch.
NOISELESS = 1e-11
# An earlier round's parameters are taken if their squared error is under this share of the last one's.
CLEARLY_BETTER = 0.9


@dataclass(frozen=True)
class Learnt:
    blend: Blend
    strength: float
    """The noise's variance over the blend's."""
    floor: float = 0.0
    """What was added to the noise's variance."""

    @property
    def noiseless(self) -> bool:
        """Whether the residuals are only what the kernel cannot resolve."""
        return self.strength <= NOISELESS


@dataclass(frozen=True)
class ColumnFacts:
    """What is known of each column beforehand."""

    dates: Mask
    monotone: Mask
    """These get neither levels nor cycles."""


class Round(NamedTuple):
    layout: Layout
    logs: Floats
    errors: Floats
    """Of the rows that were fitted, each left out. The others have NaN."""


class Process:
    """Each call of `left_out` also climbs the marginal likelihood of the rows that it is given."""

    def __init__(self, marginals: Marginals, facts: ColumnFacts | None, workers: Workers) -> None:
        """Without `facts` it looks for no shapes."""
        sample, cells = marginals.sample, marginals.cells
        X = cells_of(sample.rows.design)
        far = (
            None
            if cells.priorities is not None
            else cells.beyond(sample.columns)[1:].T | marginals.apart[:, None]
        )
        axes, blocks = learn_axes(X, sample.copies, far, cells.groups[1:])
        self.sample, self.X, self.Z, self.unit = sample, X, axes.of(X), sample.y_scale
        usual = np.flatnonzero(~marginals.far)
        self.layout = Layout.of(axes, blocks, self.Z[usual], sample.copies[usual])
        self.facts, self.shapes, self.searches = facts, set[tuple[str, int, bytes]](), 0
        self.logs, self.weights, self.rounds = self.layout.prior[0], sample.rows.weights, 0
        self.may_ripple = len(np.unique(axes.columns[self.layout.firsts])) <= MOST_TO_RIPPLE
        self.y, self.keep, self.workers = sample.rows.y / self.unit, ~marginals.far, workers
        self.floor, self.exact = 0.0, False
        self.history: list[Round] = []
        self._latest: tuple[bytes, list[Patch]] | None = None
        self._regroup()

    def left_out(self, keep: Mask) -> LeftOut:
        posterior, settled = self.posterior(self.logs, keep), False
        if self.rounds == 2 and (reshaped := self._reshaped(posterior, keep)):
            # Two steps can pass for a narrow peak, and would then hide it.
            posterior = (self.may_ripple and self._rippled(reshaped, keep)) or reshaped
        # No step comes before the first verdict, lest plain errors bend the widths. Later, ever more do.
        for _ in range(self.rounds):
            better = self._improved(posterior, keep)
            if not better and self.rounds > 2 and self.searches < SEARCHES:
                better = self._reshaped(posterior, keep)
            if not better:
                settled = self.rounds > 2
                break
            posterior = better
        # A refused trial may have come last.
        self._latest = self._key(posterior.logs, keep), posterior.patches
        self.logs, self.rounds, self.keep = posterior.logs, self.rounds + 1, keep
        errors, spreads = self.residuals(posterior, keep)
        if self.rounds == 2 and len(self.patches) > 1:
            self._regroup()
        settled &= self._floor_stands(posterior, errors[keep], keep)
        if self.rounds in (2, 3):
            scores = errors / np.sqrt(1 + spreads)
            scores /= typical_sd(scores, self.sample.copies * keep)
            # Rows that were kept although they lie further out are a peak or a step, which must set a width.
            trust = TAILS / (TAILS + np.where(np.abs(scores) < 6, scores, 0.0) ** 2)
            self.weights = self.sample.rows.weights * trust / trust[keep].mean()
        if self.rounds > 1:
            self.history.append(Round(self.layout, self.logs, np.where(keep, errors, np.nan)))
        variance = posterior.sum_of_squares / posterior.freedom * self.unit**2
        fit = RidgeFit(np.zeros(0), None, variance, Identity())
        return LeftOut(errors * self.unit, spreads, fit, (self.y - errors) * self.unit, settled)

    def learnt(self) -> Learnt:
        """From the rows that were last fitted. One error among later arrivals would outweigh every curve."""
        if not self.Z.shape[1]:
            return Learnt(self.layout.blend(self.logs), 1.0)
        layout, logs = self.layout, self.logs
        if len(self.patches) > 1 and self.history and (best := self._best_round()) is not self.history[-1]:
            layout, logs = best.layout, best.logs
        else:
            posterior, straight = (self.posterior(at, self.keep) for at in (logs, layout.straightened(logs)))
            share = float(np.clip((posterior.misfit - straight.misfit + OCCAM) / 2, 0.0, 1.0))
            logs = logs + share * (straight.logs - logs)
        if self.exact:
            return Learnt(layout.blend(logs), NOISELESS)
        return Learnt(layout.blend(logs), 1 / layout.signal(logs), self.floor * self.unit**2)

    def posterior(self, logs: Floats, keep: Mask) -> Posterior:
        key = self._key(logs, keep)
        if self._latest is None or self._latest[0] != key:
            members = [near.take(used) for near, used in self._members(keep)]
            self._latest = (
                key,
                self.workers.map(lambda near: Patch(near, logs, self.y, self.weights), members),
            )
        return Posterior(self.layout, logs, self._latest[1], float(self.sample.copies @ keep), self.floor)

    def _key(self, logs: Floats, keep: Mask) -> bytes:
        return logs.tobytes() + keep.tobytes() + self.weights.tobytes()

    def residuals(self, posterior: Posterior, keep: Mask) -> tuple[Floats, Floats]:
        """For every row, its residual in `unit`s and its prediction's spread, had it been left out."""
        errors, spreads = self.y.copy(), np.zeros(len(keep))
        for patch, (near, used) in zip(posterior.patches, self._members(keep), strict=True):
            rows = near.rows
            errors[rows[used]], spreads[rows[used]] = patch.left_out(self.sample.copies[rows[used]])
            if not used.all():
                fitted, spreads[rows[~used]] = patch.predict(near.take(~used))
                errors[rows[~used]] -= fitted
        return errors, spreads

    def _floor_stands(self, posterior: Posterior, errors: Floats, keep: Mask) -> bool:
        """Sets what is added to the noise's variance, and tells whether the sum is about as it was."""
        y, copies = self.y[keep], self.sample.copies[keep]
        missed, size = (weighted_mean(each**2, copies) for each in (errors, y - weighted_mean(y, copies)))
        self.exact = missed < EXACT * size and typical_sd(errors, copies) ** 2 < self.floor / 4
        before = posterior.sum_of_squares / posterior.freedom
        floor = LEAST_NOISE * missed**2 / (missed + EXACT * size + TINY) + ROUNDING * size
        floor *= self.rounds > 1
        after, self.floor = before - self.floor + floor, floor
        return before / 2 < after < 2 * before

    def _best_round(self) -> Round:
        """The last, unless an earlier one predicts clearly better. Patches' likelihood is approximate."""
        squares = np.array([each.errors for each in self.history]) ** 2
        shared = np.isfinite(squares).all(axis=0)
        misses = squares[:, shared] @ self.sample.copies[shared]
        return self.history[int(misses.argmin()) if misses.min() < CLEARLY_BETTER * misses[-1] else -1]

    def _improved(self, posterior: Posterior, keep: Mask) -> Posterior | None:
        step, promise = posterior.step(self.workers)
        for length in (1.0, 0.3, 0.1) if promise >= ENOUGH * len(self.patches) ** 1.4 else ():
            if (trial := self.posterior(posterior.logs + length * step, keep)).cost < posterior.cost:
                return trial
        if not (self.may_ripple and self.rounds > 2):
            return None
        self.may_ripple = False
        return self._rippled(posterior, keep)

    def _rippled(self, posterior: Posterior, keep: Mask) -> Posterior | None:
        """To a wide surface a ripple is noise, and no slope leads there."""
        trials = (
            self.posterior(self.layout.narrowed(posterior.logs, factor), keep) for factor in (20, 300, 5000)
        )
        best = min(trials, key=lambda trial: trial.cost)
        return best if best.cost < posterior.cost else None

    def _reshaped(self, posterior: Posterior, keep: Mask) -> Posterior | None:
        """With the shapes that the residuals call for, if there are any."""
        self.searches += 1
        if not self.facts:
            return None
        axes, dates, monotone = self.layout.axes, self.facts.dates, self.facts.monotone
        duals, X = np.zeros(len(keep)), self.X
        for patch in posterior.patches:
            duals[patch.near.rows] = patch.duals
        shapes = (
            shape
            for at in axes.columns[axes.curved].tolist()
            for shape in candidates(at, X[keep, at], duals[keep], dates[at])
            if shape.key not in self.shapes and not (monotone[at] and shape.kind in ("levels", "cycle"))
        )
        logs = posterior.logs
        for shape, variance in worthwhile(shapes, X, posterior, self._smooth if self.rounds == 2 else None):
            self.layout, logs = self.layout.with_block(shape.added_to(self.layout.axes, X), logs, variance)
            self.shapes.add(shape.key)
        if logs is posterior.logs:
            return None
        self.Z, self.logs = self.layout.axes.of(X), logs
        self._regroup()
        return self.posterior(logs, keep)

    def _smooth(self, column: int) -> Floats:
        """Orthonormal polynomials along a column. None if it is skewed: smooth curves swing in its tail."""
        axes = self.layout.axes
        (axis,) = axes.curved[axes.columns[axes.curved] == column]
        degree = 0 if axes.bends[axis] else SMOOTH_DEGREE
        return np.linalg.qr(np.vander(self.Z[:, axis].clip(-4.0, 4.0) / 4, degree + 1, increasing=True))[0]

    def _regroup(self) -> None:
        count, layout, blend = len(self.weights), self.layout, self.layout.blend(self.logs)
        points = self.Z * np.sqrt(blend.surface.gamma)
        if isinstance(points, np.ndarray):
            # A block of many levels becomes one more direction, so that the rows of a level stay together.
            codes = np.sin(np.arange(len(layout.blocks)) ** 2.0) * np.sqrt(
                TOGETHER * blend.variances[: len(layout.blocks)]
            )
            many = layout.blocks[:, None] == np.flatnonzero(np.bincount(layout.blocks) > MANY_LEVELS)
            points = np.hstack([points, self.Z @ (many * codes[:, None])])
            points = points.clip(-3.0, 3.0)  # Against far cells.
        size = ONE_PATCH if count <= ONE_PATCH else int(np.clip((PATCH_WORK / count) ** 0.5, *PATCH_SIZES))
        groups = _neighbourhoods(points, np.arange(count), size)
        self.patches, self._latest = [Neighbours.of(self.layout, rows, self.Z[rows]) for rows in groups], None

    def _members(self, keep: Mask) -> list[tuple[Neighbours, Mask]]:
        return [(near, keep[near.rows]) for near in self.patches if keep[near.rows].any()]


def _neighbourhoods(Z: Any, rows: Indices, size: int) -> list[Indices]:
    """The rows in groups of at most `size`, split again and again across their longest extent."""
    parts = -(-len(rows) // size)
    if parts == 1:
        return [rows]
    points, along = Z[rows], np.sin(np.arange(len(rows)))
    for _ in range(6):
        along = points @ (points.T @ (along - along.mean()))
        along /= np.abs(along).max() or 1.0
    order = rows[along.round(9).argsort(kind="stable")]
    cut = len(rows) * (parts // 2) // parts
    return [group for half in (order[:cut], order[cut:]) for group in _neighbourhoods(Z, half, size)]
