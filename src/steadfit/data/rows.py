"""A data set in memory, and a lazy view of one."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from operator import add, attrgetter
from typing import Any

import numpy as np

from steadfit.arrays import Floats, Indices
from steadfit.data.base import Design, Merge, Result, Source
from steadfit.data.threads import by_blocks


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
    offset: Floats | None = None
    """Added to the linear predictor, as the logarithm of an exposure is."""
    group: Indices | None = None
    """Any whole number for each group, the same in every block."""
    time: Floats | None = None

    @property
    def shape(self) -> tuple[int, int]:
        return self.design.shape

    @property
    def weight(self) -> float:
        return float(self.weights.sum())

    @property
    def fields(self) -> tuple[Any, ...]:
        """Everything that has one value for each row, in the constructor's order."""
        return self.y, self.weights, self.offset, self.group, self.time

    def linear(self, coef: Floats) -> Floats:
        """The linear predictor, X·coef + offset."""
        products = self.design.matvec(coef)
        return products if self.offset is None else products + self.offset

    def with_design(self, design: Design) -> "Rows":
        return Rows(design, *self.fields)

    def take(self, rows: Indices | slice) -> "Rows":
        fields: list[Any] = [None if field is None else field[rows] for field in self.fields]
        return Rows(self.design.take(rows), *fields)

    def take_columns(self, columns: Indices) -> "Rows":
        return self.with_design(self.design.take_columns(columns))

    def reweighted(self, weights: Floats) -> "Rows":
        return replace(self, weights=weights)

    def map(self, function: Callable[["Rows"], Result], merge: Merge[Result] = None) -> Iterable[Result]:
        count, step = len(self.y), self.design.block_rows
        if count <= step * 3 // 2:
            return (function(self),)
        return by_blocks(lambda block: function(self.take(block)), self.shape, step)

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
    columns = zip(*(block.fields for block in blocks), strict=True)
    fields: list[Any] = [None if parts[0] is None else np.concatenate(parts) for parts in columns]
    return Rows(design, *fields)


def changed(source: Source, change: Callable[[Rows], Rows]) -> Source:
    """As `transformed`, but rows in memory stay so. For changes that do not copy X."""
    return change(source) if isinstance(source, Rows) else source.transformed(change)
