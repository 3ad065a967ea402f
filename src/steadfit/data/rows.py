"""A data set in memory, and a lazy view of one."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from operator import add, attrgetter

import numpy as np

from steadfit.arrays import Floats, Indices
from steadfit.data.base import Design, Merge, Result, Source


def sample_indices(count: int, size: int, seed: int = 0) -> Indices:
    """One row at random from each of `size` equal stretches, so that sorted data are covered evenly."""
    if count <= size:
        return np.arange(count)
    edges = np.arange(size + 1) * count // size
    return edges[:-1] + (np.random.default_rng(seed).random(size) * np.diff(edges)).astype(np.intp)


@dataclass(frozen=True)
class Rows:
    """A design with its targets and weights. It is a `Source` and the block that every source yields."""

    design: Design
    y: Floats
    weights: Floats

    @property
    def shape(self) -> tuple[int, int]:
        return self.design.shape

    @property
    def weight(self) -> float:
        return float(self.weights.sum())

    def take(self, rows: Indices | slice) -> "Rows":
        return Rows(self.design.take(rows), self.y[rows], self.weights[rows])

    def take_columns(self, columns: Indices) -> "Rows":
        return Rows(self.design.take_columns(columns), self.y, self.weights)

    def reweighted(self, weights: Floats) -> "Rows":
        return Rows(self.design, self.y, weights)

    def map(self, function: Callable[["Rows"], Result], merge: Merge[Result] = None) -> Iterable[Result]:
        count, step = len(self.y), self.design.block_rows
        if count <= step * 3 // 2:
            return (function(self),)
        return (function(self.take(slice(first, first + step))) for first in range(0, count, step))

    def transformed(self, function: Callable[["Rows"], "Rows"]) -> Source:
        return function(self) if len(self.y) <= self.design.block_rows else Transformed(self, function)

    def sample(self, size: int, seed: int = 0) -> "Rows":
        return self if len(self.y) <= size else self.take(sample_indices(len(self.y), size, seed))


@dataclass(frozen=True)
class Transformed:
    """A source whose blocks are changed as they are visited, so that no second copy of X exists."""

    source: Source
    change: Callable[[Rows], Rows]

    @property
    def shape(self) -> tuple[int, int]:
        return self.source.shape[0], self.sample(1).shape[1]

    @property
    def weight(self) -> float:
        return float(sum(self.map(attrgetter("weight"), add)))

    def map(self, function: Callable[[Rows], Result], merge: Merge[Result] = None) -> Iterable[Result]:
        change = self.change  # Named apart, so that the function sent to a worker does not carry the source.
        return self.source.map(lambda block: function(change(block)), merge)

    def transformed(self, function: Callable[[Rows], Rows]) -> Source:
        return Transformed(self, function)

    def sample(self, size: int, seed: int = 0) -> Rows:
        return self.change(self.source.sample(size, seed))


def joined(blocks: Sequence[Rows]) -> Rows:
    design = blocks[0].design.stacked([block.design for block in blocks[1:]])
    return Rows(design, np.concatenate([b.y for b in blocks]), np.concatenate([b.weights for b in blocks]))
