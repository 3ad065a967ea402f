"""A kernel matrix that is never held whole: products with it are summed tile by tile."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, Self

import numpy as np
from scipy import sparse

from steadfit.arrays import Floats, Indices
from steadfit.data.workers import Workers
from steadfit.kernels import Kernel, Rows, expanded, is_plain_product
from steadfit.svr.kernel_loops import sweep_exponentials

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

    left: Rows
    right: Rows
    evaluate: Callable[[Rows, Rows], Floats]
    workers: Workers
    fused: bool = False
    dtype: Any = np.float64

    @classmethod
    def of(cls, kernel: Kernel, left: Rows, right: Rows, workers: Workers) -> Self:
        fused = kernel.name == "rbf" and is_plain_product(left, right)
        return cls(left, right, lambda a, b: kernel.finish(kernel.arguments(a, b)), workers, fused)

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
        rows, unused = np.arange(len(out)), np.zeros(len(out), self.dtype)

        def write(strip: slice) -> None:
            for columns in spans(len(out), _WIDTH, strip.start if self.dear else 0):
                self._sweep(self.left[strip], columns, unused[strip], store=out, slots=rows[strip])
            if self.dear:
                out[strip.stop :, strip] = out[strip, strip.stop :].T

        self.workers.map(write, spans(len(out), _HEIGHT // 2))

    def product(self, vector: Floats) -> Floats:
        """K @ vector."""
        unused, vector = np.zeros(self.shape[0], self.dtype), np.array(vector, self.dtype)

        def sweep(strip: slice, columns: slice) -> tuple[Floats, Floats]:
            return self._sweep(self.left[strip], columns, unused[strip], vector[columns])

        return self._add_up(sweep, self.shape[0])[1]

    def combine(self, rows: Indices, factors: Floats, store: Floats, slots: Indices) -> Floats:
        """factors @ K[rows]. The first len(slots) of these rows are also written to store[slots]."""
        left, factors = _take(self.left, rows), factors.astype(self.dtype)

        def sweep(strip: slice, columns: slice) -> tuple[Floats, Floats]:
            return self._sweep(left[strip], columns, factors[strip], store=store, slots=slots[strip])

        return self._add_up(sweep, len(rows))[0]

    def symmetric_product(self, vector: Floats) -> Floats:
        """K @ vector, evaluating once each pair of rows of which either has a non-zero entry."""
        order = np.argsort(vector == 0, kind="stable")
        matrix, factors = self.take(order, order), vector[order].astype(self.dtype)

        def sweep(strip: slice, columns: slice) -> tuple[Floats, Floats]:
            mirror = factors[columns] * (np.arange(columns.start, columns.stop) >= strip.stop)
            return matrix._sweep(matrix.left[strip], columns, factors[strip], mirror)

        down, across = self._add_up(sweep, int(np.count_nonzero(vector)), triangle=True)
        down[: len(across)] += across
        return down[np.argsort(order, kind="stable")]

    def _add_up(
        self, sweep: Callable[[slice, slice], tuple[Floats, Floats]], height: int, triangle: bool = False
    ) -> tuple[Floats, Floats]:
        """Totals of the tiles' column and row sums, added in an order that threads do not change."""
        width = self.shape[1]
        down, across = np.zeros(width), np.zeros(height)
        tiles = (
            (strip, columns)
            for strip in spans(height, _HEIGHT)
            for columns in spans(width, _WIDTH, strip.start if triangle else 0)
        )
        while batch := list(islice(tiles, _TILES_AT_ONCE)):
            for (strip, columns), sums in zip(
                batch, self.workers.map(lambda t: sweep(*t), batch), strict=True
            ):
                down[columns] += sums[0]
                across[strip] += sums[1]
        return down, across

    def _sweep(
        self,
        left: Rows,
        columns: slice,
        factors: Floats,
        mirror: Floats | None = None,
        store: Floats | None = None,
        slots: Indices = _NO_SLOTS,
    ) -> tuple[Floats, Floats]:
        """factors @ tile and tile @ mirror. Keeps rows as `combine` does."""
        right = self.right[columns]
        if not self.fused:
            tile = self.evaluate(left, right)
            if store is not None:
                store[slots, columns] = tile[: len(slots)]
            return factors @ tile, np.zeros(len(tile)) if mirror is None else tile @ mirror
        # One memory layout, and never read-only: each other kind would be compiled anew.
        left, right = (np.require(expanded(M), requirements=("C", "W")) for M in (left, right))
        # Narrow data is bound by the processor's cache, wide data by how often BLAS repacks its operands.
        scratch = np.empty((min(8 * left.shape[1], len(left)), len(right)), self.dtype)
        sums = np.zeros(len(right), self.dtype), np.zeros(len(left), self.dtype)
        mirror = np.zeros_like(sums[0]) if mirror is None else mirror
        store = scratch if store is None else store  # with no slots, nothing is written to it
        sweep_exponentials(left, right, factors, mirror, store, slots, columns.start, scratch, *sums)
        return sums


def _take(operand: Rows, rows: Indices) -> Rows:
    return operand[rows] if sparse.issparse(operand) else operand.take(rows, axis=0)
