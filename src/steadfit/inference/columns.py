"""The ranges and moments of the columns, and rows that lie outside those ranges."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce

import numpy as np

from steadfit.arrays import TINY, Floats, Indices, Mask
from steadfit.data.rows import Rows

# Some new rows always fall just outside the old ones' range; this share of it is not yet extrapolation.
MARGIN = 0.05
# The most cells that are made dense at a time.
MOST_CELLS = 2**22


@dataclass(frozen=True)
class Profile:
    rows: int
    weight: float
    low: Floats
    high: Floats
    sums: Floats
    squares: Floats
    targets: tuple[float, float]
    """The least and the greatest y."""

    @classmethod
    def of(cls, rows: Rows, among: Mask) -> "Profile":
        weights, design = rows.weights * among, rows.design
        low, high = design.extremes(used := weights > 0)
        y = rows.y[used]
        sums, targets = design.rmatvec(weights), (float(y.min(initial=np.inf)), float(y.max(initial=-np.inf)))
        return cls(len(y), float(weights.sum()), low, high, sums, design.squares(weights), targets)

    @classmethod
    def joined(cls, parts: Iterable["Profile"]) -> "Profile":
        return reduce(cls._with, parts)

    def _with(self, other: "Profile") -> "Profile":
        low, high = np.minimum(self.low, other.low), np.maximum(self.high, other.high)
        sums, squares = self.sums + other.sums, self.squares + other.squares
        targets = min(self.targets[0], other.targets[0]), max(self.targets[1], other.targets[1])
        return Profile(self.rows + other.rows, self.weight + other.weight, low, high, sums, squares, targets)

    @property
    def means(self) -> Floats:
        return self.sums / self.weight

    @property
    def deviations(self) -> Floats:
        return np.sqrt(np.maximum(self.squares / self.weight - self.means**2, 0.0))


def excess(columns: Floats, low: Floats, high: Floats) -> Floats:
    """How far each cell lies beyond its column's range, as a share of that range."""
    beyond = np.maximum(low[:, None] - columns, columns - high[:, None])
    with np.errstate(over="ignore"):
        return np.minimum(beyond / np.maximum(high - low, 1e-12 * np.abs(high) + TINY)[:, None], 1e300)


def beyond_range(low: Floats, high: Floats, rows: Rows) -> Indices:
    """For each row, the column that lies furthest outside its range, or −1."""
    margin = MARGIN * (high - low)
    outside = np.flatnonzero(rows.design.outside(low - margin, high + margin))
    columns = np.full(len(rows.y), -1)
    for some in np.array_split(outside, 1 + len(outside) * len(low) // MOST_CELLS):
        columns[some] = excess(rows.design.take(some).to_array().T, low, high).argmax(axis=0)
    return columns
