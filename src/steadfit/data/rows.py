"""What solvers may ask of X and of a whole data set; a data set in memory, and a lazy view of one."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import lru_cache, reduce
from operator import add, attrgetter
from typing import Any, Protocol, Self, TypeVar

import numpy as np

from steadfit.arrays import Floats, Indices, Mask
from steadfit.data.threads import by_blocks, threads_for

Result = TypeVar("Result")
Merge = Callable[[Result, Result], Result] | None


class Design(Protocol):
    """A matrix in memory. An intercept is an ordinary column, the first."""

    @property
    def shape(self) -> tuple[int, int]: ...

    @property
    def block_rows(self) -> int:
        """How many rows to work on at a time."""

    @property
    def wide(self) -> bool:
        """Whether XᵀX would dwarf X, so that only products with X should be used."""

    def matvec(self, coef: Floats) -> Floats:
        """X·coef."""

    def rmatvec(self, values: Floats) -> Floats:
        """Xᵀ·values."""

    def gram(self, weights: Floats) -> Floats:
        """Xᵀ·diag(weights)·X. Weights may be negative."""

    def spreads(self, root: Floats) -> Floats:
        """‖root·x‖² for each row x."""

    def gram_times(self, weights: Floats, vector: Floats) -> Floats:
        """`gram` times a vector, without forming it."""

    def squares(self, weights: Floats) -> Floats:
        """The diagonal of `gram`."""

    def outside(self, low: Floats, high: Floats) -> Mask:
        """The rows with a cell beyond its column's limits."""

    def extremes(self, rows: Mask) -> tuple[Floats, Floats]:
        """Each column's lowest and highest value in these rows; infinite if there are none."""

    def take(self, rows: Indices | slice) -> Self: ...

    def take_columns(self, columns: Indices) -> Self: ...

    def scaled(self, factors: Floats) -> Self:
        """Each row times its factor."""

    def stacked(self, others: Sequence[Self], extra: Floats | None = None) -> Self:
        """These rows, then the other designs' rows, then the rows of the array `extra`."""

    def to_array(self) -> Floats:
        """The matrix itself, possibly a view. For samples and small problems."""


class Source(Protocol):
    """Rows that can be visited block by block, wherever they are stored.

    Functions given to `map` and `transformed` must be pure and must accept an empty block,
    since they may run in another process, and more than once.
    """

    @property
    def shape(self) -> tuple[int, int]: ...

    @property
    def weight(self) -> float:
        """The total weight of the rows. It may take a pass."""

    def map(self, function: Callable[["Rows"], Result], merge: Merge[Result] = None) -> Iterable[Result]:
        """One pass: the function's result for every block, in order.

        A source may `merge` neighbouring results where they arise, so that fewer have to travel.
        """

    def transformed(self, function: Callable[["Rows"], "Rows"]) -> "Source":
        """The same rows, each block changed by the function."""

    def sample(self, size: int, seed: int = 0) -> "Rows":
        """About `size` rows in memory, the same on every call, or all rows if there are no more."""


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
    second_group: Indices | None = None
    incomplete: Floats | None = None
    """1 in the rows that lack a cell, otherwise 0."""
    censored: Floats | None = None
    """−1 where y is an upper limit, 1 where it is a lower one, otherwise 0."""

    @property
    def shape(self) -> tuple[int, int]:
        return self.design.shape

    @property
    def weight(self) -> float:
        return float(self.weights.sum())

    @property
    def fields(self) -> tuple[Any, ...]:
        """Everything that has one value for each row, in the constructor's order."""
        related = self.group, self.time, self.second_group
        return self.y, self.weights, self.offset, *related, self.incomplete, self.censored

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

    def with_weight(self) -> "Rows":
        """Only the rows whose weight is positive."""
        return self if self.weights.all() else self.take(np.flatnonzero(self.weights))

    def reweighted(self, weights: Floats) -> "Rows":
        return Rows(self.design, self.y, weights, *self.fields[2:])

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


def total(source: Source, function: Callable[[Rows], Sequence[Any]]) -> list[Any]:
    """One pass that adds up each of the function's results over the blocks."""
    return list(reduce(added, source.map(function, added)))


def threads_of(source: Source) -> AbstractContextManager[Any]:
    """The threads for passes over rows in memory. Partitions bring their own."""
    return threads_for(source.shape) if isinstance(source, Rows) else nullcontext()


def gram_of(rows: Rows) -> tuple[Floats]:
    """XᵀWX, for `total`."""
    return (rows.design.gram(rows.weights),)


def added(first: Sequence[Any], second: Sequence[Any]) -> Sequence[Any]:
    return [so_far + part for so_far, part in zip(first, second, strict=True)]


def sample_indices(count: int, size: int, seed: int = 0) -> Indices:
    """One row at random from each of `size` equal stretches, so that sorted data are covered evenly."""
    if count <= size:
        return np.arange(count)
    edges = np.arange(size + 1) * count // size
    return edges[:-1] + (_uniform(size, seed) * (edges[1:] - edges[:-1])).astype(np.intp)


@lru_cache(maxsize=16)
def _uniform(size: int, seed: int) -> Floats:
    """Remembered, because seeding a generator takes longer than the rest of a small draw."""
    return np.random.default_rng(seed).random(size)


def joined(blocks: Sequence[Rows]) -> Rows:
    design = blocks[0].design.stacked([block.design for block in blocks[1:]])
    columns = zip(*(block.fields for block in blocks), strict=True)
    fields: list[Any] = [None if parts[0] is None else np.concatenate(parts) for parts in columns]
    return Rows(design, *fields)


def changed(source: Source, change: Callable[[Rows], Rows]) -> Source:
    """As `transformed`, but rows in memory stay so. For changes that do not copy X."""
    return change(source) if isinstance(source, Rows) else source.transformed(change)
