"""A kernel matrix that is never held whole: products with it are summed tile by tile."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, Self

import numpy as np
from scipy import sparse

from steadfit.arrays import Floats, Indices
from steadfit.data.workers import Workers
from steadfit.kernels import Kernel, Matrix, expanded, is_plain_product
from steadfit.svr.kernel_loops import exponential_tile

# A tile is tall enough for BLAS to run at full speed, and long enough to outlast waking a thread.
_HEIGHT = 256
_WIDTH = 2048
_TILES_AT_ONCE = 256
_NO_SLOTS = np.empty(0, np.intp)


def spans(stop: int, most: int, start: int = 0) -> list[slice]:
    """Consecutive slices of nearly equal length, none longer than `most`."""
    count = -((start - stop) // most)
    ends = [start + (stop - start) * k // max(count, 1) for k in range(count + 1)]
    return list(map(slice, ends, ends[1:]))


@dataclass(frozen=True)
class KernelMatrix:
    """Entry (i, j) is the kernel of left[i] and right[j]; `evaluate(left, right)` gives a block.

    The operands are a kernel's factors or, for a matrix that is looked up, row and column numbers.
    `fused` says that the block is exp(left @ right.T), for which there is a compiled loop.
    """

    left: Matrix
    right: Matrix
    evaluate: Callable[[Matrix, Matrix], Floats]
    workers: Workers
    fused: bool = False
    dtype: Any = np.float64

    @classmethod
    def of(cls, kernel: Kernel, left: Matrix, right: Matrix, workers: Workers) -> Self:
        fused = kernel.name == "rbf" and is_plain_product(left, right)
        return cls(left, right, kernel.of_factors, workers, fused)

    @property
    def shape(self) -> tuple[int, int]:
        return self.left.shape[0], self.right.shape[0]

    @property
    def cheap(self) -> bool:
        """Whether computing an entry costs no more than writing it to fresh memory."""
        return self.fused and self.left.shape[1] < 20

    @property
    def dear(self) -> bool:
        """Whether computing an entry costs several times as much as copying it."""
        return not self.fused or self.left.shape[1] > 40

    def take(self, rows: Indices, columns: Indices) -> Self:
        return replace(self, left=_take(self.left, rows), right=_take(self.right, columns))

    def single(self) -> Self:
        """The same matrix in float32 if it is fused: other kernels may leave that type's range."""
        if not self.fused:
            return self
        left, right = self.left.astype(np.float32), self.right.astype(np.float32)
        return replace(self, left=left, right=right, dtype=np.float32)

    def write_square(self, out: Floats) -> None:
        """Writes the whole of a square matrix. Dear entries are computed once and copied across."""
        rows, zeros = np.arange(len(out)), np.zeros(len(out), self.dtype)

        def write(strip: slice) -> None:
            for columns in spans(len(out), _WIDTH, strip.start if self.dear else 0):
                self._tile(strip, columns, zeros[strip], zeros[columns], out, rows[strip])
            if self.dear:
                out[strip.stop :, strip] = out[strip, strip.stop :].T

        self.workers.map(write, spans(len(out), _HEIGHT // 2))

    def product(self, vector: Floats) -> Floats:
        """K @ vector."""
        return self._both_products(np.zeros(self.shape[0]), vector)[1]

    def combine(self, rows: Indices, factors: Floats, store: Floats, slots: Indices) -> Floats:
        """factors @ K[rows]. The first len(slots) of these rows are also written to store[slots]."""
        matrix = replace(self, left=_take(self.left, rows))
        return matrix._both_products(factors, np.zeros(self.shape[1]), store, slots)[0]

    def symmetric_product(self, vector: Floats) -> Floats:
        """K @ vector, evaluating once each pair of rows of which either has a non-zero entry."""
        order, count = np.argsort(vector == 0, kind="stable"), np.count_nonzero(vector)
        matrix, vector = self.take(order[:count], order), vector[order]
        down, across = matrix._both_products(vector[:count], vector, triangle=True)
        down[:count] += across
        return down[np.argsort(order, kind="stable")]

    def _both_products(
        self,
        factors: Floats,
        vector: Floats,
        store: Floats | None = None,
        slots: Indices = _NO_SLOTS,
        triangle: bool = False,
    ) -> tuple[Floats, Floats]:
        """factors @ K and K @ vector, with the tiles added in an order that threads do not change.

        `triangle` leaves out the tiles below the diagonal, and in the second product those on it too.
        """
        factors, vector = np.array(factors, self.dtype), np.array(vector, self.dtype)

        def of_tile(tile: tuple[slice, slice]) -> tuple[Floats, Floats]:
            strip, columns = tile
            part = vector[columns]
            if triangle:
                part = part * (np.arange(columns.start, columns.stop) >= strip.stop)
            return self._tile(strip, columns, factors[strip], part, store, slots[strip])

        down, across = np.zeros(len(vector)), np.zeros(len(factors))
        tiles = (
            (strip, columns)
            for strip in spans(len(factors), _HEIGHT)
            for columns in spans(len(vector), _WIDTH, strip.start if triangle else 0)
        )
        while batch := list(islice(tiles, _TILES_AT_ONCE)):
            for (strip, columns), sums in zip(batch, self.workers.map(of_tile, batch), strict=True):
                down[columns] += sums[0]
                across[strip] += sums[1]
        return down, across

    def _tile(
        self,
        strip: slice,
        columns: slice,
        factors: Floats,
        vector: Floats,
        store: Floats | None,
        slots: Indices,
    ) -> tuple[Floats, Floats]:
        """factors @ tile and tile @ vector. Keeps rows as `combine` does."""
        left, right = self.left[strip], self.right[columns]
        if not self.fused:
            tile = self.evaluate(left, right)
            if store is not None:
                store[slots, columns] = tile[: len(slots)]
            return factors @ tile, tile @ vector if vector.any() else np.zeros(len(tile))
        # One memory layout, and never read-only: each other kind would be compiled anew.
        left, right = (np.require(expanded(M), requirements=("C", "W")) for M in (left, right))
        # Narrow data is bound by the processor's cache, wide data by how often BLAS repacks its operands.
        scratch = np.empty((min(8 * left.shape[1], len(left)), len(right)), self.dtype)
        sums = np.zeros(len(right), self.dtype), np.zeros(len(left), self.dtype)
        store = scratch if store is None else store  # with no slots, nothing is written to it
        exponential_tile(left, right, factors, vector, store, slots, columns.start, scratch, *sums)
        return sums


def _take(operand: Matrix, rows: Indices) -> Matrix:
    return operand[rows] if sparse.issparse(operand) else operand.take(rows, axis=0)
