"""Regions of X whose rows are far off together. Errors strike at random, so such rows are real."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from steadfit.arrays import SD_PER_MEDIAN, TINY, Floats, Indices, Mask, tie_bounds, weighted_quantile
from steadfit.tuning.constants import (
    AGREEMENT_EVIDENCE,
    CONDITION_EVIDENCE,
    LEVEL_CREDIT,
    MOST_CONDITIONS,
    MOST_REGIONS,
    REGION_EVIDENCE,
    REGION_REACH,
    SMALLEST_PART,
)


@dataclass(frozen=True)
class Condition:
    """low ≤ cell ≤ high, for one row of `Cells.table`."""

    column: int
    low: float
    high: float

    def holds(self, table: Floats) -> Mask:
        return (table[self.column] >= self.low) & (table[self.column] <= self.high)


@dataclass(frozen=True)
class Region:
    conditions: tuple[Condition, ...]
    evidence: float
    """In nats, beyond what was needed."""
    centre: float = 0.0
    sd: float = 0.0
    """Of its residuals."""
    furthest: float = np.inf
    """The largest residual that its evidence is enough for."""
    count: float = np.inf
    """Of its rows."""

    @property
    def is_level(self) -> bool:
        return all(each.low == each.high for each in self.conditions)

    def holds(self, table: Floats) -> Mask:
        """Everywhere, if there are no conditions."""
        return np.all(
            [np.ones(table.shape[1], bool), *(each.holds(table) for each in self.conditions)], axis=0
        )

    def explains(self, table: Floats, residuals: Floats) -> Mask:
        """Errors inside a region are judged against the region.

        The centre is that of left-out residuals. A fit that has seen a level misses it by up to half less.
        """
        low, high = sorted((self.centre / (2 if self.conditions else 1), self.centre))
        near = np.abs(residuals - residuals.clip(low, high)) <= REGION_REACH * self.sd
        return self.holds(table) & near & (np.abs(residuals) < self.furthest)

    def widened(self, table: Floats) -> "Region":
        """By two interquartile ranges of its rows along each measured column, to hold others like them."""
        inside, conditions = table[:, self.holds(table)], []
        for each in self.conditions:
            margin = 2 * float(np.ptp(np.quantile(inside[each.column], (0.25, 0.75))))
            conditions.append(Condition(each.column, each.low - margin, each.high + margin))
        return replace(self, conditions=tuple(conditions))

    def centred_on(self, residuals: Floats, counts: Floats, noise_sd: float, sd_of_y: float) -> "Region":
        """The further off a row lies, the more it would harm as an error, and the more evidence it needs."""
        centre = weighted_quantile(residuals, counts, 0.5)
        sd = SD_PER_MEDIAN * weighted_quantile(np.abs(residuals - centre), counts, 0.5)
        return replace(
            self,
            centre=centre,
            count=float(counts.sum()),
            sd=max(sd, noise_sd / 2),
            furthest=sd_of_y * math.expm1(min(self.evidence / 2 + 1, 300)),
        )


@dataclass(frozen=True)
class SortedCells:
    """A sample's `Cells.table`, sorted for counting."""

    values: Floats
    numbers: int
    """How many leading rows of `values` are numbers. The others are codes, whose order means nothing."""

    @cached_property
    def order(self) -> Indices:
        return self.values.argsort(axis=1)

    @cached_property
    def ordered(self) -> Floats:
        return np.sort(self.values, axis=1)

    @cached_property
    def ties(self) -> tuple[Indices, Indices]:
        return tie_bounds(self.ordered)

    @cached_property
    def distinct(self) -> Indices:
        return np.count_nonzero(np.diff(self.ordered), axis=1) + 1

    @cached_property
    def measured(self) -> Mask:
        return (self.distinct > 2) & (np.arange(len(self.values)) < self.numbers)

    @cached_property
    def discrete(self) -> Mask:
        """Codes, and numbers that repeat enough to act as levels."""
        return ~self.measured | (3 * self.distinct <= self.values.shape[1])

    @cached_property
    def graded(self) -> Indices:
        """The columns along which the noise may have a trend: measured ones, and even splits in two."""
        rows = min(SMALLEST_PART, self.values.shape[1] // 2)
        return np.flatnonzero(
            self.measured | ((self.distinct == 2) & (self.ordered[:, rows - 1] < self.ordered[:, -rows]))
        )

    @cached_property
    def rank_terms(self) -> Floats:
        """For the `graded` columns."""
        return rank_terms(*(each[self.graded] for each in (self.order, *self.ties)))

    def tally(self, far: Mask, counts: Floats) -> tuple[Floats, Floats, Floats]:
        """The far rows' cells, sorted; and the counts of far and of all rows below each, and up to each."""
        each, ordered_counts = np.arange(len(self.values))[:, None], counts.take(self.order)
        places = np.flatnonzero(far.take(self.order)).reshape(len(self.values), -1)
        cells = self.ordered.take(places)
        of_far, of_all = _running(ordered_counts.take(places)), _running(ordered_counts)
        below, up_to = (
            np.array((of_far[each, among_far], of_all[each, among_all.take(places)]))
            for among_far, among_all in zip(tie_bounds(cells), self.ties, strict=True)
        )
        return cells, below, up_to


def rank_terms(order: Indices, first: Indices, after: Indices) -> Floats:
    """Each column's mid-ranks and their squares, standardised, from its `order` and its `tie_bounds`."""
    count, ranks = order.shape[1], np.empty(order.shape, np.float32)
    np.put(ranks, order + count * np.arange(len(order))[:, None], (first + after) / count - 1)
    terms = np.array((ranks, ranks * ranks))
    terms -= terms.sum(axis=2, keepdims=True) / count
    return terms / (np.sqrt(np.einsum("ijk,ijk->ij", terms, terms) / count)[:, :, None] + 1e-6)


def _running(counts: Floats) -> Floats:
    """Sums along each row, from zero."""
    running = np.zeros((len(counts), counts.shape[1] + 1))
    counts.cumsum(axis=1, out=running[:, 1:])
    return running


def find_regions(
    table: SortedCells, residuals: Floats, far: Mask, counts: Floats, fewest: int = 3
) -> list[Region]:
    """`far` marks the rows beyond the cutoff. Rows without a count are not looked at."""
    far = far & (counts > 0)
    if counts @ far < 2 or not len(table.values):
        return []
    regions = agreeing_levels(table, residuals, far, counts)
    for region in regions:
        counts = counts * ~region.holds(table.values)
    for _ in range(MOST_REGIONS):
        if not (crowded := crowded_region(table, far, counts, fewest)):
            break
        regions.append(crowded)
        counts = counts * ~crowded.holds(table.values)
    return regions


def agreeing_levels(table: SortedCells, residuals: Floats, far: Mask, counts: Floats) -> list[Region]:
    """Levels of whose m rows a majority of k lie in a window that holds only a share q of all rows.

    By chance that has a probability of about k·C(m, k)·q^(k − 1).
    """
    if not table.discrete.any():
        return []
    cells, below, up_to = table.tally(far, counts)
    inside, members = up_to - below
    candidates = table.discrete[:, None] & (inside >= 2) & (2 * inside > members)
    if not candidates.any():
        return []
    order = residuals.argsort()
    ordered, reached = residuals[order], np.append(0.0, counts[order].cumsum())
    all_far = float(counts @ far)
    regions = []
    for column, value in dict.fromkeys(
        zip(candidates.nonzero()[0].tolist(), cells[candidates].tolist(), strict=True)
    ):
        level = table.values[column] == value
        rows, m = np.flatnonzero(level & far), float(counts @ level)
        rows = rows[np.abs(residuals[rows] - np.sort(residuals[rows])[len(rows) // 2]).argsort()]
        low, high = np.minimum.accumulate(residuals[rows]), np.maximum.accumulate(residuals[rows])
        k = counts[rows].cumsum()
        others = reached[ordered.searchsorted(high, "right")] - reached[ordered.searchsorted(low)] - k
        # Where it holds no others, errors spread over a factor of e² would put this many there.
        chance = np.clip((high - low) / (np.abs(high + low) + TINY), 0.01, 1 / all_far) * all_far
        q = (np.maximum(others, 0.0) + chance) / reached[-1]
        evidence = max(
            (1 - k) * math.log(min(q, 1.0)) - math.log(k) - _log_choose(m, k)
            for k, q in zip(k.tolist(), q.tolist(), strict=True)
            if 2 * k > m * (1 - 1e-9)
        )
        searched = all_far * min(int(table.discrete.sum()), 5)
        if column >= table.numbers and far[level & (counts > 0)].all():
            # Only far rows in categories' levels that are as small could have filled theirs.
            searched = min(searched, int(np.count_nonzero(members[table.numbers :] < m + 1)))
        needed = math.log(searched) + AGREEMENT_EVIDENCE
        if evidence > needed:
            evidence += LEVEL_CREDIT * (len(rows) > 2) - needed
            regions.append(Region((Condition(column, value, value),), evidence))
    return regions


def crowded_region(table: SortedCells, far: Mask, counts: Floats, fewest: int = 3) -> Region | None:
    """The conditions that best predict which rows are far, added one at a time."""
    if counts @ far < 2 or not len(table.values):
        return None
    condition, evidence = best_condition(table, far, counts)
    conditions = [condition]
    while evidence > 0 and len(conditions) < MOST_CONDITIONS:
        counts = counts * condition.holds(table.values)
        condition, gain = best_condition(table, far, counts)
        if gain < CONDITION_EVIDENCE:
            break
        conditions, evidence = [*conditions, condition], evidence + gain
    region = Region(tuple(conditions), evidence - REGION_EVIDENCE)
    return (
        region if region.evidence > 0 and counts @ (far & region.holds(table.values)) > fewest - 1 else None
    )


def best_condition(
    table: SortedCells, far: Mask, counts: Floats, intervals: bool = True
) -> tuple[Condition, float]:
    """A level, a threshold or an interval, and its binomial log-likelihood ratio less the search's cost."""
    cells, below, up_to = table.tally(far & (counts > 0), counts)
    totals, each = np.array([counts @ far, counts.sum()])[:, None, None], np.arange(len(cells))[:, None]
    # The interval that ends at each cell and has most far rows beyond a share half way from the average to 1.
    share = (1 + totals[0] / totals[1]) / 2
    surplus = below[0] - share * below[1]
    lowest = surplus == np.minimum.accumulate(surplus, axis=1)
    first = np.maximum.accumulate(lowest * np.arange(cells.shape[1]), axis=1)
    inside = np.stack((up_to - below, up_to, totals - below, up_to - below[:, each, first]), axis=1)
    one_end = 0.7 * math.log(totals[0].item() + 1)
    columns = math.log(max(int(table.measured.sum()), 1))
    levels = math.log(max(int((table.distinct - (table.distinct <= 2)) @ table.discrete), 1))
    costs = np.array([levels, columns + one_end, columns + one_end, columns + math.log(totals[1].item())])[
        :, None
    ]
    allowed = np.array((table.discrete, table.measured, table.measured, table.measured & intervals))
    gains = np.repeat(np.where(allowed, -costs, -np.inf)[:, :, None], cells.shape[1], axis=2)
    # The log-ratio is at most Pearson's χ², so few candidates need their logarithms.
    (k, m), (all_k, all_m) = inside, totals.ravel()
    excess, rate = k - m * (all_k / all_m), all_k / all_m
    hopeful = excess * np.abs(excess) > costs[:, :, None] * (rate * (1 - rate)) * m * (1 - m / all_m)
    gains[hopeful] += _log_ratio(k[hopeful], m[hopeful], all_k, all_m)
    kind, column, at = np.unravel_index(gains.argmax(), gains.shape)
    cell = float(cells[column, at])
    low, high = (
        (cell, cell),
        (-np.inf, cell),
        (cell, np.inf),
        (float(cells[column, first[column, at]]), cell),
    )[kind]
    return Condition(int(column), low, high), float(gains.max())


def _log_ratio(k: Floats, m: Floats, all_k: float, all_m: float) -> Floats:
    """For k far rows among m, against one rate for all."""
    parts = np.array([k, m - k, all_k - k, all_m - m - all_k + k])
    rate = all_k / all_m
    expected = np.array([m * rate, m * (1 - rate), (all_m - m) * rate, (all_m - m) * (1 - rate)])
    return (parts * np.log(np.maximum(parts, 1e-9) / np.maximum(expected, 1e-9))).sum(axis=0)


def _log_choose(m: float, k: float) -> float:
    return math.lgamma(m + 1) - math.lgamma(k + 1) - math.lgamma(max(m - k, 0.0) + 1)
