"""What solvers may ask of X, and of a whole data set."""

from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import TYPE_CHECKING, Any, Protocol, Self, TypeVar

from steadfit.arrays import Floats, Indices, Mask

if TYPE_CHECKING:
    from steadfit.data.rows import Rows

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

    def map(self, function: Callable[["Rows"], Result], merge: "Merge[Result]" = None) -> Iterable[Result]:
        """One pass: the function's result for every block, in order.

        A source may `merge` neighbouring results where they arise, so that fewer have to travel.
        """

    def transformed(self, function: Callable[["Rows"], "Rows"]) -> "Source":
        """The same rows, each block changed by the function."""

    def sample(self, size: int, seed: int = 0) -> "Rows":
        """About `size` rows in memory, the same on every call, or all rows if there are no more."""


def total(source: Source, function: Callable[["Rows"], Sequence[Any]]) -> list[Any]:
    """One pass that adds up each of the function's results over the blocks."""
    return list(reduce(added, source.map(function, added)))


def added(first: Sequence[Any], second: Sequence[Any]) -> Sequence[Any]:
    return [so_far + part for so_far, part in zip(first, second, strict=True)]
