"""A dense matrix, stored column by column so that weighting rows runs over contiguous memory."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from steadfit.arrays import Floats, Indices, Mask
from steadfit.data.threads import by_blocks


@dataclass(frozen=True)
class DenseDesign:
    columns: Floats
    """Xᵀ: one row of this array for each column of X."""
    wide = False

    @classmethod
    def of(cls, X: np.ndarray, centre: Floats, intercept: bool) -> "DenseDesign":
        """The one copy of X that a fit makes: float64, centred, after a column of ones if wanted."""
        count, width = X.shape
        columns = np.empty((width + intercept, count))
        step = max(256, 32768 // max(width, 1))  # Transposing is fast only within the cache.

        def fill(rows: slice) -> None:
            columns[:intercept, rows] = 1.0
            for first in range(rows.start, min(rows.stop, count), step):
                block = slice(first, first + step)
                np.subtract(X[block].T, centre[:, None], out=columns[int(intercept) :, block])

        list(by_blocks(fill, (count, width), 8 * step))
        return cls(columns)

    @property
    def shape(self) -> tuple[int, int]:
        return self.columns.shape[1], self.columns.shape[0]

    @property
    def block_rows(self) -> int:
        return min(16384, max(4096, 2**18 // max(len(self.columns), 1)))

    def matvec(self, coef: Floats) -> Floats:
        return coef @ self.columns

    def rmatvec(self, values: Floats) -> Floats:
        return self.columns @ values

    def gram(self, weights: Floats) -> Floats:
        columns = self.columns
        if columns.size < 20_000:
            return (columns * weights) @ columns.T
        if (cells := if_mostly_zero(columns)) is not None:
            return (cells.T @ cells.multiply(weights[:, None]).tocsr()).toarray(order="C")
        present = weights != 0
        if np.count_nonzero(present) < 0.4 * len(weights):
            rows = present.nonzero()[0]
            return DenseDesign(columns.take(rows, axis=1)).gram(weights[rows])
        lightest = weights.min()
        # Unlike @, dot lets other threads run even if the result is small. It would copy a block twice.
        if lightest == weights.max():
            columns = np.ascontiguousarray(columns)
            return lightest * np.dot(columns, columns.T)
        if lightest < 0:
            return (columns * weights) @ columns.T
        rooted = columns * np.sqrt(weights)  # A matrix times its own transpose takes half the work.
        return np.dot(rooted, rooted.T)

    def spreads(self, root: Floats) -> Floats:
        cells = if_mostly_zero(self.columns)
        whitened = root @ self.columns if cells is None else (cells @ root.T).T
        return np.einsum("ij,ij->j", whitened, whitened)

    def gram_times(self, weights: Floats, vector: Floats) -> Floats:
        return self.rmatvec(weights * self.matvec(vector))

    def squares(self, weights: Floats) -> Floats:
        columns, step = self.columns, self.block_rows
        if len(weights) <= step:
            return (columns * columns) @ weights
        blocks = (slice(first, first + step) for first in range(0, len(weights), step))
        return np.sum([self.take(block).squares(weights[block]) for block in blocks], axis=0)

    def outside(self, low: Floats, high: Floats) -> Mask:
        columns = self.columns
        found = np.zeros(columns.shape[1], dtype=bool)
        lowest, highest = _ends(columns)
        for column in np.flatnonzero((lowest < low) | (highest > high)):
            found |= (columns[column] < low[column]) | (columns[column] > high[column])
        return found

    def extremes(self, rows: Mask) -> tuple[Floats, Floats]:
        low, high = _ends(self.columns)
        if not rows.all():
            # Only a column whose end lies in one of the other rows needs a second look.
            least, most = _ends(self.take(np.flatnonzero(~rows)).columns)
            again = (least == low) | (most == high)
            low[again], high[again] = _ends(self.columns[again].compress(rows, axis=1))
        return low, high

    def take(self, rows: Indices | slice) -> "DenseDesign":
        columns = self.columns
        if isinstance(rows, slice):
            return DenseDesign(columns[:, rows])
        if columns.flags.c_contiguous or 8 * len(rows) > columns.shape[1]:
            return DenseDesign(columns.take(rows, axis=1))
        return DenseDesign(np.ascontiguousarray(columns[:, rows]))  # `take` would first copy all of a block.

    def take_columns(self, columns: Indices) -> "DenseDesign":
        return DenseDesign(self.columns[columns])

    def scaled(self, factors: Floats) -> "DenseDesign":
        return DenseDesign(self.columns * factors)

    def stacked(self, others: Sequence["DenseDesign"], extra: Floats | None = None) -> "DenseDesign":
        parts = [self.columns, *(other.columns for other in others)]
        return DenseDesign(np.concatenate(parts if extra is None else [*parts, extra.T], axis=1))

    def to_array(self) -> Floats:
        return self.columns.T


def _ends(columns: Floats) -> tuple[Floats, Floats]:
    return columns.min(axis=1, initial=np.inf), columns.max(axis=1, initial=-np.inf)


def if_mostly_zero(columns: Floats) -> Any:
    """X as a CSR matrix where products with that repay the copy, as they do for a category of many levels."""
    width, count = columns.shape
    if width < 150 or width * width * count < 1e8:
        return None
    if np.count_nonzero(columns[:, :: count // 16 + 1]) > 0.04 * 16 * width:
        return None
    from scipy.sparse import csr_array

    places, rows = np.divmod(np.flatnonzero(columns != 0), count)
    return csr_array((columns[places, rows], (rows, places)), (count, width))
