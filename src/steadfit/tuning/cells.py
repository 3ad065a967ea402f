"""What the input columns show on their own: numbers, levels, and cells far outside their column."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from steadfit.arrays import Floats, Indices, Mask, typical_sd
from steadfit.data.dense import DenseDesign
from steadfit.data.rows import Design, sample_indices
from steadfit.tuning.constants import (
    CELL_REACH,
    FEWEST_LEVELS,
    FEWEST_WRONG_CELLS,
)
from steadfit.tuning.far_cells import limits_of
from steadfit.tuning.sample import Sample
from steadfit.tuning.spec import Spec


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
            low[measured], high[measured] = limits_of(columns[measured], copies, sample.rows.y)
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
    limit = limits_of(ratios[None], *np.ones((2, len(ratios))))[1][0] if len(ratios) else np.inf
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
