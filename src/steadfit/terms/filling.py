"""Missing numbers: which cells count as missing, what fills them, and which gaps get an effect of their own.

Cells are an array or a CSR matrix, with a column for each number and each level of a category.
"""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from steadfit.arrays import Floats, Indices, Mask
from steadfit.data.rows import sample_indices
from steadfit.data.threads import by_blocks
from steadfit.terms.codes import find_codes, rows_per_scan
from steadfit.terms.joint import Joint
from steadfit.terms.resistant import quantiles, telling_gaps

# Columns beyond this many are filled with their medians, and fill no others.
MOST_JOINT = 200
# Rows that are looked at, in a table without gaps and in one with them; with gaps, also the most cells.
FEW_ROWS, MOST_ROWS, MOST_CELLS = 1_000, 100_000, 1_000_000
# The test for effects looks at a fifth of the filling's rows, or this many, and at some more of a rare gap.
ROWS_FOR_EFFECTS, ROWS_PER_GAP = 2_000, 50
FEWEST_FOR_EFFECT = 10
# A code is matched to single precision, in which it may have been stored.
ALIKE = 1e-7


@dataclass(frozen=True)
class Policy:
    """How freely missing cells are dealt with."""

    any_code: bool = True
    """Whether any far value may be a code, or only one of the usual kinds, such as 9999."""
    effects: bool = True
    """Whether a gap may get a column of its own."""


@dataclass(frozen=True)
class Gap:
    """One way in which the fitted cells of a column were missing."""

    column: int
    code: float | None
    """None for empty cells."""
    count: int = 0
    effect: bool = False
    """Whether it has a column of its own, which is 1 in such rows."""


@dataclass(frozen=True, eq=False)
class Unlearnt:
    """The sample for a `Joint`. A table without gaps pays for that only if a later row has one."""

    columns: Indices
    cells: Any
    weights: Floats

    @cached_property
    def learnt(self) -> Joint:
        return Joint.learn(self.columns, dense_columns(self.cells, slice(None)), self.weights)


@dataclass(frozen=True, eq=False)
class Filling:
    medians: Floats
    source: Joint | Unlearnt
    gaps: tuple[Gap, ...] = ()
    limits: Floats | None = None
    """A row of lows and one of highs, beyond which a cell counts as missing. None is no limits."""
    unread: tuple[int, ...] = ()
    """Columns that fill no others, so that predictions stay monotone along them."""
    lone: tuple[tuple[int, float], ...] = ()
    """The column and value of nines that were too rare for a code. They only go into `limits`."""

    @classmethod
    def learn(cls, cells: Any, y: Floats, weights: Floats, numbers: Mask | None, policy: Policy) -> "Filling":
        """`numbers` marks the columns that may hold a code: by default, all. Every row must have weight."""
        count, width = cells.shape
        sample, empty = sample_indices(count, FEW_ROWS), _empty_columns(cells)
        few = cells[sample]
        joint = _joint_columns(few, empty)
        among = np.arange(width) if isinstance(cells, np.ndarray) else joint
        ordered, medians = dense_columns(few, among), np.zeros(width)
        ordered.sort(axis=0)
        medians[among] = np.nan_to_num(quantiles(ordered, 0.5)[0])
        found = find_codes(cells, y, sample, ordered, among, policy.any_code)
        codes, lone = ([pair for pair in each if numbers is None or numbers[pair[0]]] for each in found)
        gaps = (*(Gap(column, None) for column in empty.tolist()), *(Gap(*code) for code in codes))
        filling = cls(medians, Unlearnt(joint, few[:, joint], weights[sample]), gaps)
        filling = filling._with_gaps_learnt(cells, y, weights, policy.effects) if gaps else filling
        return replace(filling, lone=tuple(lone))

    def also_for(self, cells: Any) -> "Filling":
        """With the gaps of rows that are not fitted, and so not counted."""
        new = np.setdiff1d(_empty_columns(cells), [gap.column for gap in self.gaps if gap.code is None])
        return replace(self, gaps=(*self.gaps, *(Gap(column, None) for column in new.tolist())))

    def _with_gaps_learnt(self, cells: Any, y: Floats, weights: Floats, effects: bool) -> "Filling":
        marked, count = self.marked(cells), len(y)
        holed = np.unique([gap.column for gap in self.gaps])
        columns = _joint_columns(few := marked[sample_indices(count, FEW_ROWS)], holed)
        ordered = np.sort(dense_columns(few, columns), axis=0)
        # Where nearly all cells are the same, fills a hair off that value would make the real ones look far.
        even = np.equal(*quantiles(ordered, 0.05, 0.95)) | np.equal(*quantiles(ordered, 0.0, 0.9))
        even &= np.isin(columns, holed)
        columns = columns if even.all() else columns[~even]
        holes = np.isnan(dense_columns(few, columns)).sum(axis=1)
        # A row costs its cells, and the square of its holes.
        size = min(MOST_ROWS, MOST_CELLS // int(len(columns) + np.mean(holes**2) / 4))
        sample = sample_indices(count, max(size, FEW_ROWS))
        joint = Joint.learn(columns, dense_columns(marked[sample], columns), weights[sample])
        medians = self.medians.copy()
        others = np.setdiff1d(holed, columns)
        ordered = np.sort(dense_columns(few, others), axis=0)
        medians[others], medians[columns] = np.nan_to_num(quantiles(ordered, 0.5)[0]), joint.means
        filling = Filling(medians, joint, self.gaps).counted(self.counts(cells))
        return filling._with_effects(cells, marked, y) if effects else filling

    def _with_effects(self, cells: Any, marked: Any, y: Floats) -> "Filling":
        joint, size = self.joint, min(max(ROWS_FOR_EFFECTS, self.joint.rows // 5), len(y))
        rare = [gap for gap in self.gaps if gap.count * size < ROWS_PER_GAP * len(y)]
        places = [np.flatnonzero(self.rows_with(gap, cells))[:ROWS_PER_GAP] for gap in rare]
        rows = np.unique(np.concatenate([sample_indices(len(y), size), *places]))
        predictors, chosen = joint.expected(dense_columns(marked[rows], joint.columns)), cells[rows]
        holes = np.array([self.rows_with(gap, chosen) for gap in self.gaps])
        found = telling_gaps(joint.standardised(predictors), holes, y[rows])
        return replace(self, gaps=tuple(replace(gap, effect=at in found) for at, gap in enumerate(self.gaps)))

    def with_effects_of(self, columns: set[int]) -> "Filling":
        """Each gap of these columns gets an effect, if it has the rows to show one."""
        wanted = [
            gap.effect or (gap.column in columns and gap.count >= FEWEST_FOR_EFFECT) for gap in self.gaps
        ]
        return replace(
            self, gaps=tuple(replace(gap, effect=on) for gap, on in zip(self.gaps, wanted, strict=True))
        )

    @property
    def joint(self) -> Joint:
        return self.source.learnt if isinstance(self.source, Unlearnt) else self.source

    def __getstate__(self) -> dict[str, Any]:
        """An unlearnt source holds training rows."""
        return vars(self) | {"source": self.joint}

    @property
    def effects(self) -> list[Gap]:
        return [gap for gap in self.gaps if gap.effect]

    def counts(self, cells: Any) -> Counter[tuple[int, float | None]]:
        """How many cells of each column are empty, and how many hold each code."""
        empty = [Gap(column, None) for column in _empty_columns(cells).tolist()]
        gaps = [*empty, *(gap for gap in self.gaps if gap.code is not None)]
        return Counter({(gap.column, gap.code): int(self.rows_with(gap, cells).sum()) for gap in gaps})

    def counted(self, counts: Counter[tuple[int, float | None]]) -> "Filling":
        known = {(gap.column, gap.code): gap for gap in self.gaps}
        gaps = (replace(known.get(key) or Gap(*key), count=counts[key]) for key in known | counts)
        return replace(self, gaps=tuple(gaps))

    def rows_with(self, gap: Gap, cells: Any) -> Mask:
        dense = isinstance(cells, np.ndarray)
        values = cells[:, gap.column] if dense else dense_columns(cells, [gap.column])[:, 0]
        if gap.code is not None:
            return np.abs(values - np.float64(gap.code)) <= ALIKE * abs(gap.code)
        if self.limits is None:
            return np.isnan(values)
        coded = [self.rows_with(g, cells) for g in self.gaps if g.column == gap.column and g.code is not None]
        low, high = self.limits[:, gap.column]
        return ~((values >= low) & (values <= high) | np.any(coded, axis=0))

    def marked(self, cells: Any) -> Any:
        """With NaN in every cell that counts as missing. A copy only if that changes some."""
        places = [(self.rows_with(gap, cells), gap.column) for gap in self.gaps if gap.code is not None]
        if self.limits is not None:
            limited = np.flatnonzero(np.isfinite(self.limits).any(axis=0)).tolist()
            places += [(self.rows_with(Gap(column, None), cells), column) for column in limited]
        if not any(rows.any() for rows, _ in places):
            return cells
        cells = cells.astype(float)
        for rows, column in places:
            cells[np.flatnonzero(rows), column] = np.nan
        return cells

    def filled(self, cells: Any) -> Any:
        """The cells without holes, followed by a column for each gap that has an effect."""
        filled = self.marked(cells)
        if len(_empty_columns(filled)):
            filled = self._without_holes(filled.astype(float) if filled is cells else filled)
        if not self.effects:
            return filled
        own = np.column_stack([self.rows_with(gap, cells) for gap in self.effects]).astype(float)
        if isinstance(filled, np.ndarray):
            return np.hstack([filled, own])
        from scipy.sparse import csr_array, hstack

        return hstack([filled, csr_array(own)], "csr")

    def _without_holes(self, marked: Any) -> Any:
        joint = self.joint
        position = np.full(marked.shape[1], -1)
        position[joint.columns] = np.arange(len(joint.columns))
        step = MOST_CELLS // len(joint.columns)
        for first in range(0, marked.shape[0], step):
            block = marked[first : first + step]
            rows, columns = holes_in(block)
            holed, row_at = np.unique(rows, return_inverse=True)
            known = dense_columns(block[holed], joint.columns)
            known[:, np.isin(joint.columns, self.unread)] = np.nan
            expected = joint.expected(known)[row_at, position[columns]]
            marked[first + rows, columns] = np.where(position[columns] < 0, self.medians[columns], expected)
        return marked


def holes_in(cells: Any) -> tuple[Indices, Indices]:
    """The rows and columns of the NaNs."""
    if isinstance(cells, np.ndarray):
        rows, columns = np.isnan(cells).nonzero()
        return rows, columns
    places = np.flatnonzero(np.isnan(cells.data))
    return cells.indptr.searchsorted(places, "right") - 1, cells.indices[places]


def _empty_columns(cells: Any) -> Indices:
    """Those that hold a NaN."""
    if not isinstance(cells, np.ndarray):
        return np.unique(cells.indices[np.isnan(cells.data)])
    least = by_blocks(lambda rows: cells[rows].min(initial=0.0), cells.shape, rows_per_scan(cells))
    if cells.dtype.kind != "f" or not np.isnan(list(least)).any():
        return np.zeros(0, np.intp)
    return np.flatnonzero(np.isnan(cells).any(axis=0))


def dense_columns(cells: Any, columns: Any) -> Floats:
    chosen = cells[:, columns]
    return np.asarray(chosen if isinstance(chosen, np.ndarray) else chosen.toarray(), np.float64)


def _joint_columns(sample: Any, holed: Indices) -> Indices:
    """Those with holes first, then those that are least often zero."""
    if sample.shape[1] <= MOST_JOINT:
        return np.arange(sample.shape[1])
    merit = np.asarray((sample != 0).sum(axis=0), float)
    merit[holed] = np.inf
    return np.sort(np.argsort(-merit, kind="stable")[:MOST_JOINT])
