"""Carrying a sample's verdict to all rows."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from steadfit.arrays import Floats, Mask
from steadfit.data.base import Source, total
from steadfit.data.rows import Rows
from steadfit.links import Link
from steadfit.solvers.problem import linearised
from steadfit.tuning.cells import Cells
from steadfit.tuning.fence import Fence, grown_fence
from steadfit.tuning.gross import Limits, Verdict
from steadfit.tuning.outskirts import Outskirts
from steadfit.tuning.ridge import Ridge, normal_sums
from steadfit.tuning.sample import Sample


@dataclass(frozen=True)
class Judge:
    """Tells sound rows from gross errors by a rule, so that it can be applied wherever the rows are."""

    pilot: Ridge
    limits: Limits
    cells: Cells
    link: Link
    majority: float
    """A row with more weight than this is most of the data, and no error."""
    rare: Mask | None = None
    """Columns seldom set in the sample, such as rare categories. The pilot cannot judge their rows."""
    plausible_y: Fence = Fence(-np.inf, np.inf)
    """Where such a row's y must lie for it to get the benefit of the doubt."""

    def examine(self, rows: Rows) -> tuple[Mask, Floats, Mask, int]:
        """Sound rows, levelled residuals, rows with a far cell, and how many passed for want of knowledge."""
        pilot, fence = self.pilot, self.limits.fence
        fitted = self.link.predict(rows.design.matvec(pilot.coef))
        levelled = self.limits.levelled(rows.y - fitted, fitted)
        far = rows.design.outside(self.cells.low, self.cells.high)
        sound = fence.holds(levelled)
        doubted = np.flatnonzero(far | ~sound)
        if not len(doubted):
            return sound, levelled, far, 0
        closer, fitted = rows.take(doubted), fitted[doubted]
        errors = closer.y - fitted
        spreads = pilot.spreads(linearised(closer, self.link, pilot.coef).design.to_array().T)
        passed = fence.holds(self.limits.levelled(errors / np.sqrt(1 + spreads), fitted))
        columns, unknown = closer.design.to_array().T, np.zeros(len(doubted), dtype=bool)
        if self.rare is not None:
            unknown = columns[self.rare].any(axis=0) & ~far[doubted]
            passed |= unknown & self.plausible_y.holds(closer.y)
        passed &= ~self.cells.mistyped(columns, errors, spreads, pilot.coef, pilot.variance)
        sound[doubted] = passed | (closer.weights > self.majority)
        return sound, levelled, far, int(np.count_nonzero(unknown & passed))

    def keep_sound(self, rows: Rows) -> Rows:
        return rows.reweighted(rows.weights * self.examine(rows)[0])

    def revised(self, coef: Floats, root: Floats, fence: Fence) -> "Judge":
        pilot = replace(self.pilot, coef=coef, root=root)
        return replace(self, pilot=pilot, limits=replace(self.limits, fence=fence), rare=None)


@dataclass(frozen=True)
class Census:
    """What one pass learns about the rows that a judge accepts."""

    gram: Floats
    pull: Floats
    sums: Floats
    weight: float
    fence: Fence
    """Where the fence stands when all rows have a say."""
    misjudged: float
    """The squared residuals of rejected rows within that fence, as a share of all within it."""
    unknown: int
    sound: Mask | None


def take_census(data: Source, judge: Judge, sample: Sample, verdict: Verdict) -> Census:
    tie = float(sample.rows.y[verdict.tied][0]) if verdict.tied.any() else np.nan
    lone = sample.own_weights * sample.weight_unit
    count_block = partial(
        _count_block, judge, tie, float(np.mean(lone)), float(lone.max()), isinstance(data, Rows)
    )
    gram, pull, _, sums, weight, unknown, inner_count, outer, masks = total(data, count_block)
    outer, outer_counts, outer_sound = np.concatenate(outer.parts, axis=1)

    # The sample stands in for the many rows in the inner half of the fence.
    old = judge.limits.fence
    inner = judge.limits.levelled(verdict.deviations, sample.rows.y - verdict.deviations)
    inner_counts = sample.copies * (old.holds(2 * inner) & ~verdict.tied)
    inner_counts *= inner_count / (inner_counts.sum() or 1.0)
    core = min(old.high, -old.low)
    if not inner_counts.any() and len(outer):
        core = 4 * float(np.median(np.abs(outer)))  # The sample held nothing but a point mass.
    deviations, counts = np.append(inner, outer), np.append(inner_counts, outer_counts)
    grown = grown_fence(deviations, counts, core, judge.limits.reach)
    fence = Fence(min(old.low, grown.low), max(old.high, grown.high))
    squares = np.where(fence.holds(deviations), deviations, 0.0) ** 2 * counts
    misjudged = float(squares[len(inner) :] @ (1 - outer_sound) / (squares.sum() or 1.0))
    return Census(
        gram, pull, sums, weight, fence, misjudged, unknown, np.concatenate(masks) if masks else None
    )


def _count_block(
    judge: Judge, tie: float, unit: float, heaviest: float, in_memory: bool, rows: Rows
) -> tuple[Any, ...]:
    sound, levelled, far, unknown = judge.examine(rows)
    kept = rows.reweighted(rows.weights * sound)
    counts = np.minimum(rows.weights, heaviest) * (~far & (rows.y != tie)) / unit
    outer = np.flatnonzero(~judge.limits.fence.holds(2 * levelled) & (counts > 0))
    return (
        *normal_sums(linearised(kept, judge.link, judge.pilot.coef)),
        rows.design.rmatvec(kept.weights),
        kept.weights.sum(),
        unknown,
        counts.sum() - counts[outer].sum(),
        Outskirts.of(levelled[outer], counts[outer], sound[outer]),
        [sound] if in_memory else [],
    )
