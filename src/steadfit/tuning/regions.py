"""Regions of X whose rows are far off together. Errors strike at random, so such rows are real."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from steadfit.arrays import SD_PER_MEDIAN, TINY, Floats, Indices, Mask, tie_bounds, weighted_quantile
from steadfit.tuning.constants import (
    AGREEMENT_EVIDENCE,
    CLEAR_GAP,
    CONDITION_EVIDENCE,
    MOST_CONDITIONS,
    MOST_REGIONS,
    REGION_EVIDENCE,
    SMALLEST_PART,
    STEP_ROWS,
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

    def holds(self, table: Floats) -> Mask:
        return np.logical_and.reduce([condition.holds(table) for condition in self.conditions])

    def widened(self, table: Floats) -> "Region":
        """By two interquartile ranges of its rows along each measured column, to hold others like them."""
        inside, conditions = table[:, self.holds(table)], []
        for each in self.conditions:
            margin = 2 * float(np.ptp(np.quantile(inside[each.column], (0.25, 0.75))))
            conditions.append(Condition(each.column, each.low - margin, each.high + margin))
        return replace(self, conditions=tuple(conditions))

    def centred_on(self, residuals: Floats, counts: Floats, least_sd: float) -> "Region":
        centre = weighted_quantile(residuals, counts, 0.5)
        sd = SD_PER_MEDIAN * weighted_quantile(np.abs(residuals - centre), counts, 0.5)
        return replace(self, centre=centre, sd=max(sd, least_sd))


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

    def tally(self, far: Mask, counts: Floats) -> tuple[Floats, Floats, Floats]:
        """The far rows' cells, sorted; and the counts of far and of all rows below each, and up to each."""
        each, ordered_counts = np.arange(len(self.values))[:, None], counts.take(self.order)
        places = np.flatnonzero(far.take(self.order)).reshape(len(self.values), -1)
        cells = self.ordered.take(places)
        of_far, of_all = _running(ordered_counts.take(places)), _running(ordered_counts)
        below, up_to = (
            np.stack((of_far[each, among_far], of_all[each, among_all.take(places)]))
            for among_far, among_all in zip(tie_bounds(cells), self.ties, strict=True)
        )
        return cells, below, up_to


def _running(counts: Floats) -> Floats:
    """Sums along each row, from zero."""
    running = np.zeros((len(counts), counts.shape[1] + 1))
    counts.cumsum(axis=1, out=running[:, 1:])
    return running


def find_regions(table: SortedCells, residuals: Floats, far: Mask, counts: Floats) -> list[Region]:
    """`far` marks the rows beyond the cutoff. Rows without a count are not looked at."""
    far = far & (counts > 0)
    if counts @ far < 2 or not len(table.values):
        return []
    tally = table.tally(far, counts)
    regions = agreeing_levels(table, tally, residuals, far, counts)
    for region in regions:
        counts = counts * ~region.holds(table.values)
    for _ in range(MOST_REGIONS):
        if counts @ far < 2:
            break
        crowded = crowded_region(
            table, table.tally(far & (counts > 0), counts) if regions else tally, far, counts
        )
        if crowded is None:
            break
        regions.append(crowded)
        counts = counts * ~crowded.holds(table.values)
    return regions


def agreeing_levels(
    table: SortedCells, tally: tuple, residuals: Floats, far: Mask, counts: Floats
) -> list[Region]:
    """Levels of whose m rows a majority of k lie in a window that holds only a share q of all rows.

    By chance that has a probability of about k·C(m, k)·q^(k − 1).
    """
    cells, below, up_to = tally
    inside, members = up_to - below
    candidates = table.discrete[:, None] & (inside >= 2) & (2 * inside > members)
    if not candidates.any():
        return []
    order = residuals.argsort()
    ordered, reached = residuals[order], np.append(0.0, counts[order].cumsum())
    all_far = float(counts @ far)
    needed = math.log(all_far * min(int(table.discrete.sum()), 5)) + AGREEMENT_EVIDENCE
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
        if evidence > needed:
            regions.append(Region((Condition(column, value, value),), evidence - needed))
    return regions


def crowded_region(table: SortedCells, tally: tuple, far: Mask, counts: Floats) -> Region | None:
    """The conditions that best predict which rows are far, added one at a time."""
    condition, evidence = _best_condition(table, tally, far, counts)
    conditions = [condition]
    while evidence > 0 and len(conditions) < MOST_CONDITIONS:
        counts = counts * condition.holds(table.values)
        condition, gain = _best_condition(table, table.tally(far & (counts > 0), counts), far, counts)
        if gain < CONDITION_EVIDENCE:
            break
        conditions, evidence = [*conditions, condition], evidence + gain
    return Region(tuple(conditions), evidence - REGION_EVIDENCE) if evidence > REGION_EVIDENCE else None


def _best_condition(table: SortedCells, tally: tuple, far: Mask, counts: Floats) -> tuple[Condition, float]:
    """A level, a threshold or an interval, and its binomial log-likelihood ratio less the search's cost."""
    cells, below, up_to = tally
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
    costs = np.array([levels, columns + one_end, columns + one_end, columns + 2 * one_end])[:, None]
    allowed = np.stack((table.discrete, *[table.measured] * 3))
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


def lies_apart(region: Region, table: Floats, sizes: Floats) -> bool:
    """Whether the region's far rows are a compact group along a measured column, and no bend or step.

    `sizes` are signed residuals over the cutoff.
    """
    along, inside = [each for each in region.conditions if each.low < each.high], region.holds(table)
    far = sizes[inside & (np.abs(sizes) > 1)]
    if len(along) < len(region.conditions) or len(far) < max(3, 0.75 * inside.sum()) or inside.all():
        return False
    side, cells = np.sign(np.median(far)), table[along[0].column]
    nearer, further = np.quantile(side * far, (0.2, 0.8))
    if nearer <= CLEAR_GAP or further > nearer**2:
        return False
    lower, middle, upper = np.quantile(cells[inside], (0.25, 0.5, 0.75))
    offsets = cells[~inside] - middle
    neighbours = np.abs(offsets).argsort()[: max(int(inside.sum()) // 8, 3)]
    bend = side * np.median(sizes[~inside][neighbours]) > nearer / 4
    at_end = min(int(np.sum(offsets < 0)), int(np.sum(offsets > 0))) < len(far) / 4
    # Beside a step, an eighth as many other rows lie within 1.25 interquartile ranges of its middle.
    # Rows that share one cell, such as time 0, have no range, so a tenth of the others' stands in.
    width = upper - lower or float(np.ptp(np.quantile(offsets, (0.25, 0.75)))) / 10
    step = at_end and len(far) >= STEP_ROWS and abs(offsets[neighbours[-1]]) < 2.2 * width
    return not (bend or step)
