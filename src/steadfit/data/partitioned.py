"""Rows that are read anew for every pass, a partition at a time."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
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
        firsts, holding = (
            self.firsts,
            {at: rows for at, rows in enumerate(self.split(positions)) if len(rows)},
        )
        functions = [partial(_taken, take, rows, firsts[at]) for at, rows in holding.items()]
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
        partitions = self.partitions
        if merge:
            visits = [partial(_merged, function, merge, blocks) for blocks in self._cutters()]
            return partitions.runner.run(visits, partitions.parts, merge)
        listings = [partial(_listed, function, blocks) for blocks in self._cutters()]
        return [result for results in partitions.runner.run(listings, partitions.parts) for result in results]

    def per_row(self, function: Callable[[Rows], np.ndarray]) -> Any:
        """The function's value for every row, as a Dask array that is not yet computed."""
        tasks = [
            later(partial(_concatenated, function, blocks), part)
            for blocks, part in zip(self._cutters(), self.partitions.parts, strict=True)
        ]
        return lazy_rows(tasks, self.partitions.lengths, function(self.held.take(slice(1))))

    def transformed(self, function: Callable[[Rows], Rows]) -> Source:
        return Transformed(self, function)

    def sample(self, size: int, seed: int = 0) -> Rows:
        """The very rows that data in memory would give, if they are held or if too few are."""
        wanted = sample_indices(self.shape[0], size, seed)
        if len(wanted) > len(self.positions):
            self.held, self.positions = joined(self.partitions.gather(wanted, self.read)), wanted
        places = self.positions.searchsorted(wanted).clip(max=len(self.positions) - 1)
        if np.array_equal(self.positions[places], wanted):
            return self.held.take(places)
        return self.held.sample(size, seed)

    def _cutters(self) -> list["_Blocks"]:
        partitions, step = self.partitions, self.held.design.block_rows
        return [
            _Blocks(self.read, step, first, length)
            for first, length in zip(partitions.firsts, partitions.lengths, strict=False)
        ]


@dataclass(frozen=True)
class _Blocks:
    """Cuts one partition into blocks that fit the cache, so that it is never copied whole."""

    read: Reader
    step: int
    first: int
    length: int

    def of(self, part: Any) -> Iterator[Rows]:
        if len(part) != self.length:
            raise ValueError(
                f"The data changed during the fit: a partition of {self.length:,} rows now has {len(part):,}."
            )
        for start in range(0, max(self.length, 1), self.step):
            yield self.read(part, slice(start, start + self.step), self.first)


def _merged(
    function: Callable[[Rows], Result], merge: Callable[[Result, Result], Result], blocks: _Blocks, part: Any
) -> Result:
    return reduce(merge, map(function, blocks.of(part)))


def _listed(function: Callable[[Rows], Result], blocks: _Blocks, part: Any) -> list[Result]:
    return [function(block) for block in blocks.of(part)]


def _concatenated(function: Callable[[Rows], np.ndarray], blocks: _Blocks, part: Any) -> np.ndarray:
    return np.concatenate(_listed(function, blocks, part))
