"""A sparse matrix, stored by rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from steadfit.arrays import Floats, Indices, Mask

# With more columns than this, products with X are cheaper than forming and factorising XᵀX.
WIDE = 300
# Compiled loops repay the import of Numba only from about this many non-zeros.
COMPILED = 50_000


@dataclass(frozen=True)
class SparseDesign:
    matrix: sparse.csr_array
    """float64, with sorted indices and no duplicates. It is never written to."""

    @classmethod
    def of(cls, X: sparse.csr_array, centre: Floats, intercept: bool) -> "SparseDesign":
        """A copy, after a column of ones if wanted. Only columns that are mostly full may have a centre."""
        count, moved = X.shape[0], np.flatnonzero(centre).astype(X.indices.dtype)
        if len(moved):
            starts = np.arange(count + 1) * len(moved)
            X = X - sparse.csr_array((np.tile(centre[moved], count), np.tile(moved, count), starts), X.shape)
        if not intercept:
            return cls(X.copy())
        if not COMPILED <= X.nnz < 2**31 - count:
            return cls(sparse.hstack([sparse.csr_array(np.ones((count, 1))), X], format="csr"))
        from steadfit.data.sparse_loops import put_ones_first

        columns, values = np.empty(X.nnz + count, np.int32), np.empty(X.nnz + count)
        put_ones_first(*cls(X).arrays, columns, values)
        starts = (X.indptr + np.arange(count + 1)).astype(np.int32)
        return cls(sparse.csr_array((values, columns, starts), (count, X.shape[1] + 1)))

    @classmethod
    def picking(cls, columns: Indices, width: int) -> "SparseDesign":
        """A row for each of these columns, holding a single 1."""
        return cls(sparse.eye_array(width, format="csr")[columns])

    @property
    def shape(self) -> tuple[int, int]:
        return self.matrix.shape

    @property
    def wide(self) -> bool:
        return self.shape[1] > WIDE

    @property
    def block_rows(self) -> int:
        # A narrow block is small enough for all its doubtful rows to be examined as an array.
        return max(self.shape[0], 1) if self.wide else min(65536, 2**21 // max(self.shape[1], 1))

    @cached_property
    def arrays(self) -> tuple[np.ndarray, np.ndarray, Floats]:
        """Row starts, columns and values for compiled loops. Unsigned indices need no check for wrapping."""
        matrix = self.matrix
        columns = matrix.indices.astype(np.int32, copy=False).view(np.uint32)
        return matrix.indptr.astype(np.uint64), columns, matrix.data

    def matvec(self, coef: Floats) -> Floats:
        return self.matrix @ coef

    def rmatvec(self, values: Floats) -> Floats:
        return self.matrix.T @ values

    def gram(self, weights: Floats) -> Floats:
        if self.matrix.nnz < COMPILED:
            return (self.matrix.T @ self.scaled(weights).matrix).toarray(order="C")
        from steadfit.data.sparse_loops import upper_gram

        upper = upper_gram(*self.arrays, np.ascontiguousarray(weights), self.shape[1])
        return upper + np.triu(upper, 1).T

    def spreads(self, root: Floats) -> Floats:
        axes, step = np.ascontiguousarray(root.T), 2**20 // max(len(root), 1)
        whitened = (self.matrix[first : first + step] @ axes for first in range(0, self.shape[0] or 1, step))
        return np.concatenate([np.einsum("ij,ij->i", part, part) for part in whitened])

    def gram_times(self, weights: Floats, vector: Floats) -> Floats:
        from steadfit.data.sparse_loops import gram_times

        return gram_times(*self.arrays, weights, vector)

    def squares(self, weights: Floats) -> Floats:
        if self.matrix.nnz < COMPILED:
            return self.with_values(self.matrix.data**2).rmatvec(weights)
        from steadfit.data.sparse_loops import column_squares

        return column_squares(*self.arrays, np.ascontiguousarray(weights), self.shape[1])

    def outside(self, low: Floats, high: Floats) -> Mask:
        matrix, zero_is_far = self.matrix, (low > 0) | (high < 0)
        far = (matrix.data < low[matrix.indices]) | (matrix.data > high[matrix.indices])
        # Count as if every cell were zero, then correct for the stored ones.
        corrections = self.with_values(far.astype(float) - zero_is_far[matrix.indices])
        return corrections.matvec(np.ones(len(low))) + np.count_nonzero(zero_is_far) > 0

    def extremes(self, rows: Mask) -> tuple[Floats, Floats]:
        cells = self.matrix if rows.all() else self.matrix[rows]
        has_zero = np.bincount(cells.indices, minlength=self.shape[1]) < cells.shape[0]
        low, high = np.where(has_zero, 0.0, np.inf), np.where(has_zero, 0.0, -np.inf)
        np.minimum.at(low, cells.indices, cells.data)
        np.maximum.at(high, cells.indices, cells.data)
        return low, high

    def take(self, rows: Indices | slice) -> "SparseDesign":
        return self if isinstance(rows, slice) and rows == slice(None) else SparseDesign(self.matrix[rows])

    def take_columns(self, columns: Indices) -> "SparseDesign":
        return SparseDesign(self.matrix[:, columns].sorted_indices())

    def scaled(self, factors: Floats) -> "SparseDesign":
        return self.with_values(self.matrix.data * np.repeat(factors, np.diff(self.matrix.indptr)))

    def stacked(self, others: Sequence["SparseDesign"], extra: Floats | None = None) -> "SparseDesign":
        parts = [self.matrix, *(other.matrix for other in others)]
        return SparseDesign(
            sparse.vstack(parts if extra is None else [*parts, sparse.csr_array(extra)], "csr")
        )

    def to_array(self) -> Floats:
        return self.matrix.toarray(order="F")

    def with_values(self, values: Floats) -> "SparseDesign":
        return SparseDesign(sparse.csr_array((values, self.matrix.indices, self.matrix.indptr), self.shape))
