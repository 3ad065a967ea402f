"""Rows that are read anew for every pass, a partition at a time."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import pairwise
from typing import Any

import numpy as np

from steadfit.arrays import Indices
from steadfit.data.cluster import Runner, later, lazy_rows
from steadfit.data.rows import Merge, Result, Rows, Source, Transformed, joined, sample_indices

Reader = Callable[[Any, slice | Indices, int], Rows]
"""Some rows of a loaded partition, given the number of the partition's first row for messages."""


@dataclass
class Partitions:
    """Tasks that each load something with a length, and those lengths."""

    parts: Sequence[Any]
    lengths: Sequence[int]
    runner: Runner

    @property
    def firsts(self) -> list[int]:
        return np.cumsum([0, *self.lengths]).tolist()

    def split(self, positions: Indices) -> list[Indices]:
        """For each partition, those of these sorted rows that it holds, counted from its first."""
        firsts = self.firsts
        pieces = np.split(positions, positions.searchsorted(firsts[1:-1]))
        return [rows - first for rows, first in zip(pieces, firsts, strict=False)]

    def gather(self, positions: Indices, take: Callable[[Any, Indices, int], Result]) -> list[Result]:
        """One pass: `take(partition, rows, first)` on each partition that holds some of these sorted rows."""
        firsts, pieces = self.firsts, self.split(positions)
        holding = [at for at, rows in enumerate(pieces) if len(rows)]
        functions = [partial(_taken, take, pieces[at], firsts[at]) for at in holding]
        return self.runner.run(functions, [self.parts[at] for at in holding])


def _taken(take: Callable[[Any, Indices, int], Result], rows: Indices, first: int, part: Any) -> Result:
    return take(part, rows, first)


@dataclass
class Partitioned:
    """A `Source` that holds only a sample in memory, and draws every smaller sample from that."""

    partitions: Partitions
    read: Reader
    weight: float
    held: Rows
    positions: Indices
    """Which rows are held, in order."""

    @property
    def shape(self) -> tuple[int, int]:
        return sum(self.partitions.lengths), self.held.shape[1]

    @property
    def passes(self) -> int:
        return self.partitions.runner.passes

    def map(self, function: Callable[[Rows], Result], merge: Merge[Result] = None) -> Iterable[Result]:
        runner, parts = self.partitions.runner, self.partitions.parts
        if merge:
            return runner.run(self._visits(function, partial(reduce, merge)), parts, merge)
        return [result for results in runner.run(self._visits(function, list), parts) for result in results]

    def per_row(self, function: Callable[[Rows], np.ndarray]) -> Any:
        """The function's value for every row, as a Dask array that is not yet computed."""
        tasks = list(map(later, self._visits(function, _concatenated), self.partitions.parts))
        return lazy_rows(tasks, self.partitions.lengths, function(self.held.take(slice(1))))

    def transformed(self, function: Callable[[Rows], Rows]) -> Source:
        return Transformed(self, function)

    def changed(self, change: Callable[[Rows], Rows]) -> "Partitioned":
        """As `transformed`, for a change that keeps the weights."""
        return replace(self, read=partial(_changed, change, self.read), held=change(self.held))

    def sample(self, size: int, seed: int = 0) -> Rows:
        """The very rows that data in memory would give, if they are held or if too few are."""
        wanted = sample_indices(self.shape[0], size, seed)
        if len(wanted) > len(self.positions):
            self.held, self.positions = joined(self.partitions.gather(wanted, self.read)), wanted
        places = self.positions.searchsorted(wanted).clip(max=len(self.positions) - 1)
        if np.array_equal(self.positions[places], wanted):
            return self.held.take(places)
        return self.held.sample(size, seed)

    def _visits(self, function: Callable[[Rows], Any], join: Callable) -> list[partial]:
        """For each partition, a function of it that joins the results for its blocks."""
        visit = partial(_visit, function, join, self.read, self.held.design.block_rows)
        return [partial(visit, first, after - first) for first, after in pairwise(self.partitions.firsts)]


def _changed(change: Callable[[Rows], Rows], read: Reader, *where: Any) -> Rows:
    return change(read(*where))


def _visit(
    function: Callable, join: Callable, read: Reader, step: int, first: int, length: int, part: Any
) -> Any:
    """The blocks fit the cache, so that the partition is never copied whole."""
    if len(part) != length:
        raise ValueError(
            f"The data changed during the fit: a partition of {length:,} rows now has {len(part):,}."
        )
    return join(function(read(part, slice(at, at + step), first)) for at in range(0, length or 1, step))


def _concatenated(blocks: Iterable[np.ndarray]) -> np.ndarray:
    return np.concatenate(list(blocks))
