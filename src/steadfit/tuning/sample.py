"""The rows that tuning works on: distinct, and in the order of y."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from steadfit.arrays import Floats, Indices, Mask, row_hashes, typical_sd
from steadfit.data.checks import are_whole
from steadfit.data.dense import DenseDesign
from steadfit.data.rows import Rows, Source, joined
from steadfit.tuning.constants import (
    CELL_REACH,
    FEWEST_TALLIED,
    GATHERED_ROWS,
    LARGEST_SHARE,
    MIXED_SHARE,
    RARE_ROWS,
    ROWS_PER_COLUMN,
    SAMPLE_ROWS,
    STRAY_SHARE,
    TIED_SHARE,
)
from steadfit.tuning.extremes import usual


def sample_size(width: int) -> int:
    return max(SAMPLE_ROWS, ROWS_PER_COLUMN * width)


@dataclass(frozen=True)
class Sample:
    """Distinct rows. `rows.weights` sum to the number of observations, `copies.sum()`.

    A repeated row is one observation, left out whole, unless X is discrete or also occurs with another y:
    then the copies are independent observations that happen to agree. Only whole weights count as copies.
    Where most rows are repeated, as in a table of means with their counts, one slip spoils all of a row's
    copies, and so more is asked: see `_independent_in_tally`.
    """

    rows: Rows
    copies: Floats
    weight_unit: float
    """The caller's weight that one unit of weight here stands for."""

    @classmethod
    def of(cls, rows: Rows, dense: bool = True) -> tuple["Sample", Indices]:
        """The sample, and each given row's place in it. All weights must be positive."""
        if dense:
            rows = replace(rows, design=DenseDesign(rows.design.to_array().T))
        order = rows.y.argsort()
        distinct = np.ones(len(order), dtype=bool)
        pattern, discrete = np.arange(len(order)), False
        if not np.diff(rows.y[order]).all() or (rows.weights != 1).any():
            pattern, discrete = _patterns(rows)
            order = np.lexsort((pattern, rows.y))
            distinct[1:] = (np.diff(rows.y[order]) != 0) | (np.diff(pattern[order]) != 0)
        places = np.empty_like(order)
        places[order] = distinct.cumsum() - 1
        kept, pattern = rows.take(order[distinct]), pattern[order[distinct]]
        weights, repeats = np.bincount(places, rows.weights), are_whole(rows.weights)
        shared = np.bincount(pattern)[pattern] > 1
        tallied = repeats and len(weights) >= FEWEST_TALLIED and (discrete or shared.any())
        if tallied and np.median(weights) >= 2:
            shared = _independent_in_tally(kept, weights, pattern, shared, discrete)
        else:
            shared |= discrete
        if weights.min() < weights.max():
            weights = np.minimum(weights, _weight_cap(weights, shared & repeats))
        copies = np.where(shared, np.maximum(weights if repeats else np.bincount(places), 1.0), 1.0)
        unit = float(weights.sum() / copies.sum())
        return cls(kept.reweighted(weights / unit), copies, unit), places

    @cached_property
    def columns(self) -> Floats:
        return self.rows.design.to_array().T

    @cached_property
    def count(self) -> float:
        return float(self.copies.sum())

    @cached_property
    def y_scale(self) -> float:
        """A resistant standard deviation of y."""
        return typical_sd(self.rows.y, self.copies)

    @cached_property
    def own_weights(self) -> Floats:
        """The weight that leaves the fit when one observation is left out."""
        return self.rows.weights / self.copies

    def take(self, rows: Indices) -> "Sample":
        taken, copies = self.rows.take(rows), self.copies[rows]
        factor = float(taken.weights.sum() / copies.sum())
        return Sample(taken.reweighted(taken.weights / factor), copies, self.weight_unit * factor)

    def with_rows(self, rows: Rows) -> "Sample":
        return Sample(rows, self.copies, self.weight_unit)


def draw_sample(data: Source, size: int, seed: int, dense: bool = True) -> tuple[Sample, Indices | None]:
    """The sample and, if it holds every row, each row's place in it. All weights must be positive."""
    rows = data.sample(size, seed)
    sample, places = Sample.of(rows, dense)
    return sample, places if rows is data else None


def with_rare_rows(data: Source, size: int, seed: int) -> tuple[Sample, Indices | None]:
    """As `draw_sample`, with further rows for each column that is nearly constant in the sample."""
    rows = data.sample(size, seed)
    columns = rows.design.to_array().T
    common = np.sort(columns, axis=1)[:, len(rows.y) // 2]
    rare = np.flatnonzero((columns != common[:, None]).sum(axis=1) < RARE_ROWS // 2)
    if rows.shape[0] == data.shape[0] or len(rare) <= 1:  # The intercept is one.
        return draw_sample(data, size, seed)
    differing = partial(_differing, rare, common[rare])
    further = differing(joined(list(data.map(differing))))
    return Sample.of(joined([replace(rows, design=DenseDesign(columns)), further]))[0], None


def _differing(columns: Indices, common: Floats, rows: Rows) -> Rows:
    """For each column, the first few rows that lack its usual value."""
    differs = rows.design.take_columns(columns).to_array() != common
    first = differs & (differs.cumsum(axis=0) <= RARE_ROWS)
    taken = rows.take(np.flatnonzero(first.any(axis=1))[:GATHERED_ROWS])
    return replace(taken, design=DenseDesign(taken.design.to_array().T))


def _patterns(rows: Rows) -> tuple[Indices, bool]:
    """Each row's rank among the distinct rows of X, and whether every column repeats its values."""
    circumstances = [field for field in rows.fields[2:] if field is not None]
    if not isinstance(rows.design, DenseDesign):
        # One projection tells sparse rows apart without making them dense.
        sizes = np.sqrt(rows.design.squares(rows.weights))
        keys = rows.design.matvec(
            np.random.default_rng(0).normal(size=len(sizes)) / np.where(sizes, sizes, 1)
        )
        codes = row_hashes([keys, *circumstances]) if circumstances else keys
        return np.unique(codes, return_inverse=True)[1], False
    columns = rows.design.columns
    keys = np.vstack([columns, *circumstances]) if circumstances else columns
    order = np.lexsort(keys[::-1])
    ordered = keys.take(order, axis=1)
    ranks = np.zeros_like(order)
    ranks[order[1:]] = (ordered[:, 1:] != ordered[:, :-1]).any(axis=0).cumsum()
    patterns = ranks.max() + 1
    return ranks, all(2 * len(np.unique(column)) <= patterns for column in columns)


def _independent_in_tally(
    rows: Rows, weights: np.ndarray, pattern: Indices, shared: Mask, discrete: bool
) -> Mask:
    """The distinct rows whose copies could agree by chance, where most are repeated. A far y's could not.

    `shared` marks those whose X occurs with another y, as it would often if copies were drawn one by one.
    """
    count, heaviest = len(rows.y), np.zeros(pattern.max() + 1)
    np.maximum.at(heaviest, pattern[shared], weights[shared])
    if heaviest.sum() > (1 - STRAY_SHARE) * weights[shared].sum():
        # X fixes y but for some strays, as in a price list. The strays are many of the rows, but light.
        plausible = (shared | discrete) & usual(rows.y, weights, CELL_REACH)
    else:
        _, places, holders = np.unique(rows.y, return_inverse=True, return_counts=True)
        recurring = holders[places] > (2 if 2 * len(holders) <= count else TIED_SHARE * count)
        drawn = shared | (discrete and shared.mean() > MIXED_SHARE)
        plausible = drawn & recurring & usual(rows.y, np.ones(count), CELL_REACH)
    return plausible | (_have_columns(rows) & (weights >= FEWEST_TALLIED))


def _have_columns(rows: Rows) -> Mask:
    """The rows that are the only ones of a level. Their copies are all that can vouch for them."""
    if not isinstance(rows.design, DenseDesign):
        return np.zeros(len(rows.y), dtype=bool)
    differs = rows.design.columns != np.median(rows.design.columns, axis=1, keepdims=True)
    return differs[differs.sum(axis=1) == 1].any(axis=0)


def _weight_cap(weights: np.ndarray, shared: np.ndarray) -> Floats:
    lone = weights[~shared]
    cap = (
        max(5 * float(np.median(lone)), LARGEST_SHARE * float(np.median(lone)) * len(lone))
        if len(lone)
        else np.inf
    )
    return np.where(shared, max(20 * (weights.sum() - weights.max()), weights.min()), cap)
