"""The square kernel matrix of the training rows as SMO sees it: stored whole, or through a row cache."""

import numpy as np

from steadfit.arrays import Floats, Indices, Mask
from steadfit.data.workers import Workers
from steadfit.svr.kernel_loops import add_rows, gather
from steadfit.svr.kernel_matrix import KernelMatrix, spans

# Reading fewer entries than this is over before another thread wakes.
_WORTH_SHARING = 500_000
_LEAST_SHARE = 1024  # shorter runs of a row are read at a fraction of the memory's speed


class StoredGram:
    def __init__(self, values: Floats, workers: Workers) -> None:
        self.values, self.workers = values, workers

    def subset(self, rows: Indices) -> "StoredGram":
        out = np.empty((len(rows), len(rows)), self.values.dtype)
        shares = _shares(len(out), out.size)
        self.workers.map(lambda part: gather(self.values, rows[part], rows, out[part]), shares)
        return StoredGram(out, self.workers)

    def product(self, rows: Indices, steps: Floats) -> Floats:
        """steps @ K[rows]."""
        return _combined(self.values, rows, steps, self.workers)


class CachedGram:
    """Computes rows on demand and keeps those that will be wanted again, in at most `budget` bytes."""

    _block: Floats

    def __init__(self, matrix: KernelMatrix, budget: float) -> None:
        self.matrix, self.budget = matrix, budget
        self._misses = np.zeros(matrix.shape[0], int)
        self.clear()

    def block(self, rows: Indices) -> StoredGram:
        """The matrix of these rows, valid until the next call: fresh memory costs as much as the entries."""
        entries = len(rows) ** 2
        if len(self._block) < entries:
            self._block = np.empty(0)  # frees the old one first
            self._block = np.empty(entries, self.matrix.dtype)
        values = self._block[:entries].reshape(len(rows), -1)
        self.matrix.take(rows, rows).write_square(values)
        return StoredGram(values, self.matrix.workers)

    def subset(self, rows: Indices) -> "CachedGram":
        """The matrix of these rows, which takes over the budget."""
        self.clear()
        return CachedGram(self.matrix.take(rows, rows), self.budget)

    def product(self, rows: Indices, steps: Floats, wanted: Mask) -> Floats:
        """steps @ K[rows]. `wanted` marks, among all rows, those worth keeping."""
        held = self._slot_of[rows] >= 0
        total = _combined(self._store, self._slot_of[rows[held]], steps[held], self.matrix.workers)
        missing = np.flatnonzero(~held)
        self._misses[rows[missing]] += 1
        keep = wanted[rows] & (self._misses[rows] > (3 if self.matrix.cheap else 0))
        missing = missing[np.argsort(~keep[missing], kind="stable")]
        slots = self._admit(rows[missing[keep[missing]]], wanted)
        return total + self.matrix.combine(rows[missing], steps[missing], self._store, slots)

    def clear(self) -> None:
        """Gives all memory back."""
        size = self.matrix.shape[0]
        capacity = min(size, int(self.budget / (size * np.dtype(self.matrix.dtype).itemsize)))
        self._store = np.empty((0, size), self.matrix.dtype)
        self._block = np.empty(0)
        self._slot_of = np.full(size, -1)
        self._row_in = np.full(capacity, -1)
        self._admitted = np.zeros(capacity, int)

    def _admit(self, rows: Indices, wanted: Mask) -> Indices:
        """Slots for as many of the rows as fit: empty ones, then unwanted rows', then the newest.

        The solver wants a row again at once and then not for a whole cycle, so replacing the oldest
        would leave nothing for the next cycle.
        """
        if not len(rows):
            return rows
        if not len(self._store):
            self._store = np.empty((len(self._row_in), len(wanted)), self.matrix.dtype)
        used = self._row_in >= 0
        slots = np.lexsort((-self._admitted, wanted[self._row_in] & used, used))[: len(rows)]
        self._admitted[slots] = self._admitted.max(initial=0) + 1
        self._slot_of[self._row_in[slots[used[slots]]]] = -1
        self._row_in[slots] = rows[: len(slots)]
        self._slot_of[rows[: len(slots)]] = slots
        return slots


def _shares(length: int, entries: int) -> list[slice]:
    """The same for any number of threads, so that the rounding is too."""
    return spans(length, max(_LEAST_SHARE, length * _WORTH_SHARING // max(entries, 1)))


def _combined(values: Floats, rows: Indices, steps: Floats, workers: Workers) -> Floats:
    total, padding = np.zeros(values.shape[1]), -len(rows) % 4
    rows, steps = np.append(rows, rows[:1].repeat(padding)), np.append(steps, np.zeros(padding))
    shares = _shares(len(total), len(rows) * len(total))
    workers.map(lambda part: add_rows(values, rows, steps, part.start, total[part]), shares)
    return total
