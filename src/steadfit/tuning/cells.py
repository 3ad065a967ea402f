"""What the input columns show on their own: numbers, levels, and cells far outside their column."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from steadfit.arrays import Floats, Indices, Mask, typical_sd
from steadfit.data.dense import DenseDesign
from steadfit.data.rows import Design, sample_indices
from steadfit.tuning.constants import (
    BEND_REACH,
    CELL_REACH,
    CELL_SCORE,
    FEWEST_LEVELS,
    FEWEST_OF_A_KIND,
    FEWEST_WRONG_CELLS,
)
from steadfit.tuning.extremes import rms_limit
from steadfit.tuning.sample import Sample
from steadfit.tuning.spec import Spec

# With more numeric columns than this, or than a quarter of the rows, they cannot predict each other.
MOST_PREDICTORS = 200


@dataclass(frozen=True)
class Cells:
    """The arrays have an entry for each column of the design."""

    low: Floats
    high: Floats
    """Cells beyond these are far."""
    means: Floats
    deviations: Floats
    """Of the cells that are not."""
    groups: Indices
    """The columns of one category or one curve share a number from 1. The others have 0."""
    numbers: Indices
    """The columns that `table` gives as they are."""
    categories: Floats
    """A row of coefficients for each category, which turns its 0/1 columns into one code."""
    priorities: Indices | None = None
    """For wide sparse rows, whose code is the highest priority among their columns."""

    @classmethod
    def of(cls, sample: Sample, spec: Spec) -> "Cells":
        if not isinstance(sample.rows.design, DenseDesign):
            return _sparse_cells(sample, spec)
        columns, copies = sample.columns, sample.copies
        lowest, highest = columns.min(axis=1), columns.max(axis=1)
        binary = ((columns == lowest[:, None]) | (columns == highest[:, None])).all(axis=1)
        groups, curved = _groups(columns, binary, highest, spec)
        span = np.where(highest > lowest, highest - lowest, np.inf)  # A constant says nothing of other rows.
        low, high = lowest - CELL_REACH * span, highest + CELL_REACH * span
        if len(measured := np.flatnonzero(~binary & (groups == 0))):
            low[measured], high[measured] = _limits(columns[measured], copies, sample.rows.y)
        near = ~sample.rows.design.outside(low, high)
        near |= near.mean() < 0.5
        if curved.any():
            # A curve's columns are far only through its input, and must then be mended with it.
            lowest, highest = columns[curved][:, near].min(axis=1), columns[curved][:, near].max(axis=1)
            low[curved], high[curved] = 2 * lowest - highest, 2 * highest - lowest
        design, shares = sample.rows.design.take(np.flatnonzero(near)), copies[near] / copies[near].sum()
        means = design.rmatvec(shares)
        deviations = np.sqrt(np.maximum(design.squares(shares) - means**2, 0.0))
        codes = (np.arange(len(groups)) + 1) / np.where(np.isfinite(span), span, 1.0)
        categories = (groups == np.unique(groups[(groups > 0) & ~curved])[:, None]) * codes
        return cls(
            low,
            high,
            means,
            deviations,
            groups,
            np.flatnonzero(groups == 0)[spec.intercepts :],
            categories,
        )

    def far(self, design: Design) -> Mask:
        return design.outside(self.low, self.high)

    def table(self, design: Any) -> Floats:
        """A row for each of `numbers`, then a row of codes for each category."""
        if self.priorities is not None:
            cells = design.matrix
            present = np.append(self.priorities[cells.indices] * (cells.data != 0), 0)
            return (np.maximum.reduceat(present, cells.indptr[:-1]) * (np.diff(cells.indptr) > 0))[None] * 1.0
        columns = design.to_array().T
        return np.vstack([columns[self.numbers], (self.categories @ columns).round()])

    def mended(self, design: Any, side: int) -> Design:
        """With each far cell at its column's mean, plus `side` standard deviations."""
        ordinary = self.means + side * self.deviations
        if self.priorities is not None:
            values, at = design.matrix.data, design.matrix.indices
            return design.with_values(
                np.where((values < self.low[at]) | (values > self.high[at]), ordinary[at], values)
            )
        columns = design.to_array().T
        return DenseDesign(np.where(self.beyond(columns), ordinary[:, None], columns))

    def beyond(self, columns: Floats) -> Mask:
        return (columns < self.low[:, None]) | (columns > self.high[:, None])

    def without_level_ranges(self, sample: Sample) -> "Cells":
        """No limits for a column whose far cells crowd into some levels, such as the largest countries.

        Errors strike at random. A line would give such rows all the say in its slope, but a kernel need not.
        """
        if self.priorities is not None or not len(self.categories):
            return self
        far, lifted = self.beyond(sample.columns), np.zeros(len(self.low), dtype=bool)
        for codes in self.table(sample.rows.design)[len(self.numbers) :] if far.any() else ():
            levels = np.unique(codes, return_inverse=True)[1]
            for column in np.flatnonzero(far.any(axis=1)):
                counts, share = np.bincount(levels, far[column]), far[column].mean()
                crowded = (counts >= FEWEST_WRONG_CELLS) & (
                    counts > max(0.3, 3 * share) * np.bincount(levels)
                )
                lifted[column] |= counts @ crowded > counts.sum() / 2
        return replace(
            self, low=np.where(lifted, -np.inf, self.low), high=np.where(lifted, np.inf, self.high)
        )

    def trusted(self, sample: Sample, sound: Mask, wrong: Mask) -> Floats:
        """A row of lows and one of highs, just short of the far cells that were `wrong`, if several were.

        Columns that have long tails together get none: a large city that lost some cells would be far off.
        """
        limits = np.full((2, len(self.low)), [[-np.inf], [np.inf]])
        if np.count_nonzero(wrong) < FEWEST_WRONG_CELLS or self.priorities is not None:
            return limits
        for limit, sign, usual in zip(limits, (-1, 1), (self.low, self.high), strict=True):
            cells = sign * sample.columns
            reached = cells[:, sound].max(axis=1)
            furthest = np.maximum(sign * usual, reached)
            nearest = cells.min(axis=1, where=wrong & (cells > furthest[:, None]), initial=np.inf)
            long = reached - sign * self.means > CELL_REACH * self.deviations
            shown = np.isfinite(nearest) & ~(long & (np.count_nonzero(long & (self.groups == 0)) > 2))
            limit[shown] = sign * (0.9 * nearest + 0.1 * furthest)[shown]
        return limits

    def none_far(self) -> "Cells":
        return replace(self, low=np.full_like(self.low, -np.inf), high=np.full_like(self.high, np.inf))


def _groups(columns: Floats, binary: Mask, highest: Floats, spec: Spec) -> tuple[Indices, Mask]:
    """The blocks that were declared or, in a plain matrix, runs of 0/1 columns that exclude each other."""
    groups, curved = np.zeros(len(columns), np.intp), np.zeros(len(columns), dtype=bool)
    for number, block in enumerate(spec.blocks, 1):
        groups[spec.intercepts :][block.span], curved[spec.intercepts :][block.span] = (
            number,
            block.kind == "curve",
        )
    first = len(columns) if spec.blocks or np.count_nonzero(binary) < FEWEST_LEVELS else spec.intercepts
    while first < len(columns):
        last, taken = first, np.zeros(columns.shape[1], dtype=bool)
        while last < len(columns) and binary[last]:
            members = columns[last] == highest[last]
            members &= not members.all()
            if (taken & members).any():
                break
            last, taken = last + 1, taken | members
        if np.count_nonzero(np.ptp(columns[first:last], axis=1)) >= FEWEST_LEVELS:
            groups[first:last] = groups.max() + 1
        first = max(last, first + 1)
    return groups, curved


def _limits(columns: Floats, copies: Floats, y: Floats) -> tuple[Floats, Floats]:
    """The lowest and highest cell of each column that is not far."""
    ordered, count = np.sort(columns, axis=1), columns.shape[1]
    lower, middle, upper = ordered[:, [count // 7, count // 2, -1 - count // 7]].T
    # About five standard deviations: most columns end well inside, and need no closer look.
    low, high = lower - 2 * (upper - lower), upper + 2 * (upper - lower)
    for at in np.flatnonzero((ordered[:, 0] < low) | (ordered[:, -1] > high)):
        varied = columns[at] != middle[at]
        limit = rms_limit(columns[at, varied] - middle[at], copies[varied], CELL_REACH)
        low[at], high[at] = min(low[at], middle[at] - limit), max(high[at], middle[at] + limit)
    far = (columns < low[:, None]) | (columns > high[:, None])
    if not far.any():
        return low, high
    deviations = columns - middle[:, None]
    ordinary, extreme = beside_y(deviations, far, y)
    plausible = (
        extreme | repeated(deviations, far) | (far & ~unpredictable(deviations, far, copies) & ~ordinary)
    )
    return (
        np.minimum(low, columns.min(axis=1, where=plausible, initial=np.inf)),
        np.maximum(high, columns.max(axis=1, where=plausible, initial=-np.inf)),
    )


def repeated(deviations: Floats, far: Mask) -> Mask:
    """The far cells that several rows share, as slips do not, and that are not as far as codes are."""
    found, sizes = np.zeros_like(far), np.abs(deviations)
    for column in np.flatnonzero(far.sum(axis=1) >= FEWEST_OF_A_KIND):
        _, places, counts = np.unique(deviations[column], return_inverse=True, return_counts=True)
        near = sizes[column] < BEND_REACH * sizes[column, ~far[column]].max()
        found[column] = far[column] & near & (counts[places] >= FEWEST_OF_A_KIND)
    return found


def unpredictable(deviations: Floats, far: Mask, copies: Floats) -> Mask:
    """The far cells that neither their column's tail nor their row's other cells account for.

    On a log scale, each column is regressed on the others. Far cells leave the regression from the outside
    in, so that a sizeable cluster of them stays. A few are no cluster, and never enter it.
    """
    logs = np.arcsinh(deviations / np.array([typical_sd(column, copies) for column in deviations])[:, None])
    together = len(logs) <= min(MOST_PREDICTORS, len(copies) / 4)
    found, few = np.zeros_like(far), far & (far.sum(axis=1, keepdims=True) < FEWEST_OF_A_KIND)
    while (weights := copies * ~(found | few).any(axis=0)).any():
        shares = weights / weights.sum()
        centred = logs - (logs @ shares)[:, None]
        variances = centred**2 @ shares + 1e-9
        scores = centred / np.sqrt(variances)[:, None]
        if together:
            precision = np.linalg.inv((scores * shares) @ scores.T + 0.05 * np.eye(len(logs)))
            scores = precision @ scores / np.sqrt(precision.diagonal())[:, None]
        new = far & ~found & (scores * np.sign(deviations) > CELL_SCORE)
        if not new.any():
            break
        found |= new
    return found


def beside_y(deviations: Floats, far: Mask, y: Floats) -> tuple[Mask, Mask]:
    """Errors strike rows of any y. So each end of a column is judged by the ranks of y in its far rows.

    Returns the far cells where y is more ordinary than in the tenth of rows before them, and those where it
    is extreme.
    """
    ordered, ordinary, extreme = np.sort(y), np.zeros_like(far), np.zeros_like(far)
    ranks = (ordered.searchsorted(y) + ordered.searchsorted(y, "right")) / (2 * len(y)) - 0.5
    for column in np.flatnonzero(far.any(axis=1)):
        for side in (-1, 1):
            values, near = side * deviations[column], ~far[column]
            if (ends := ~near & (values > 0)).any():
                before = ranks[near & (values >= np.quantile(values[near], 0.9))].mean()
                # Ranks at random have a variance of 1/12.
                chance, mean = CELL_SCORE / (12 * ends.sum()) ** 0.5, ranks[ends].mean()
                ordinary[column] |= ends & (np.sign(before) * (before - mean) > max(abs(before) / 2, chance))
                extreme[column] |= ends & (np.sign(before) * mean > max(0.4, chance))
    return ordinary, extreme


def _sparse_cells(sample: Sample, spec: Spec) -> Cells:
    """Most columns have too few non-zeros for limits of their own, so all share one, in geometric means."""
    design: Any = sample.rows.design
    y, ones, sizes = sample.rows.y, np.ones(len(sample.copies)), np.abs(design.matrix.data)
    pattern = design.with_values((sizes > 0).astype(float))
    counts = pattern.rmatvec(ones)
    logs = design.with_values(np.log(sizes, out=np.zeros_like(sizes), where=sizes > 0)).rmatvec(ones)
    typical = np.exp(logs / np.maximum(counts, 1))
    some = sample_indices(len(sizes), 10_000)
    ratios = (sizes[some] / typical[design.matrix.indices[some]])[sizes[some] > 0]
    limit = _limits(ratios[None], *np.ones((2, len(ratios))))[1][0] if len(ratios) else np.inf
    high = np.where(counts >= 5, 2 * max(limit, CELL_REACH) * typical, np.inf)
    # A row's level is taken to be the column, among its own, whose rows most often have an unusual y.
    unusual = np.abs(y - np.median(y)) > 4 * typical_sd(y - np.median(y), ones)
    priorities = (pattern.rmatvec(unusual * 1.0) / (counts + 1)).argsort().argsort() + 1
    priorities[: spec.intercepts] = 0
    means = design.rmatvec(ones) / np.maximum(counts, 1)
    means, none = np.where(np.abs(means) < 2 * typical, means, np.sign(means) * typical), np.zeros(0, np.intp)
    return Cells(
        -high,
        high,
        means,
        typical / 2,
        np.broadcast_to(np.intp(0), len(high)),
        none,
        np.zeros((1, 0)),
        priorities,
    )
