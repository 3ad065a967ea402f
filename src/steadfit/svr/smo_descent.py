"""Decomposition: shrink to the rows still in play, pick a block of them, solve it, update the rest."""

import time
from collections.abc import Callable

import numpy as np

from steadfit.arrays import Floats, Indices, Mask
from steadfit.svr.dual import Dual, Slopes
from steadfit.svr.gram import CachedGram, StoredGram
from steadfit.svr.kernel_matrix import KernelMatrix
from steadfit.svr.smo_steps import (
    LARGEST_BLOCK,
    face_limit,
    face_nanoseconds,
    minimise_on_face,
    take_pair_steps,
)

REPORT_SECONDS = 1.0
_BLOCK = 1024  # rows in a block at first: its float32 matrix stays in the processor's cache
_SHRINK = 0.7  # the share of rows in play below which the others are set aside
_CACHE_SHARE = 0.7  # of the budget; the rest is for the block and its Newton steps


class Descent:
    """Lowers the dual objective, counting its steps and the rounding noise that they leave."""

    def __init__(self, budget: float, shrinking: bool, report: Callable[[str], None] | None) -> None:
        self.budget, self.shrinking, self.report = budget, shrinking, report
        self.steps = self.limit = 0
        self.largest_entry = 1e-100
        self.noise = 0.0
        self._stuck = False
        self._pair_cost = 0.0  # nanoseconds of pair steps since the last Newton step, by estimate
        self._reported = time.monotonic()

    def run(self, matrix: KernelMatrix, dual: Dual, tol: float) -> Dual:
        """A point at which the violation is `tol`, or the noise, as far as `matrix` can tell."""
        self.noise, self._stuck = 0.0, False
        working = dual.copy()
        self._decompose(CachedGram(matrix, _CACHE_SHARE * self.budget), working, tol)
        return working

    def _unfinished(self, slopes: Slopes, tol: float) -> bool:
        return slopes.violation > max(tol, self.noise) and self.steps < self.limit and not self._stuck

    def _shrunk(self, slopes: Slopes) -> Indices | None:
        """The rows still in play, if they are few enough to be worth a matrix of their own."""
        rows = np.flatnonzero(slopes.unsettled())
        return rows if self.shrinking and len(rows) < _SHRINK * slopes.rise.shape[1] else None

    def _decompose(self, gram: CachedGram, dual: Dual, tol: float) -> None:
        size = len(dual)
        # Blocks that sample all rows bring the fit near at once; the worst violators would be too alike.
        unseen = np.random.default_rng(0).permutation(0 if self.steps else size)
        entered = np.zeros(size, int)  # for rows of the last block, the turn at which they joined it
        turn, sweeps = 0, 0.0
        while self._unfinished(slopes := dual.slopes(), tol):
            self._report_progress(slopes)
            if (rows := self._shrunk(slopes)) is not None:
                part = dual.subset(rows)
                self._decompose(gram.subset(rows), part, tol)
                moved, steps = _move(dual, rows, part.coef)
                others = np.delete(np.arange(size), rows)
                dual.residuals[others] -= gram.matrix.take(others, moved).product(steps)
                dual.residuals[rows] = part.residuals
                continue
            # Where entries are dear, computing each once for both halves outweighs the slower steps.
            suits = gram.matrix.dear or size <= 2.5 * _BLOCK
            if suits and size <= _side(gram, 0.8 * self.budget):
                gram.clear()
                self._pair_cost = 0.0
                self._solve_block(gram.block(np.arange(size)), dual, tol, self.budget, whole=True)
                return
            # A block should hold the free rows with room to spare; slow progress earns it more.
            free = dual.free_rows()
            count = int(np.clip(1.5 * free.sum(), _BLOCK, _BLOCK * (1 + sweeps / 5)))
            room = (1 - _CACHE_SHARE) * self.budget
            count = min(count, _side(gram, room / 2), size)
            chosen = _carried_over(free, entered, int(0.45 * count))
            new, unseen = np.split(unseen, [count - chosen.sum()])
            chosen[new] = True
            _add_violators(chosen, slopes, count - int(chosen.sum()))
            turn, sweeps = turn + 1, sweeps + count / size
            entered = np.where(entered, entered, turn) * chosen
            rows = np.flatnonzero(chosen)
            part, self._pair_cost = dual.subset(rows), 0.0
            # Solving a block closely is wasted while the others still move.
            enough = max(tol / 2, 0.15 * slopes.violation)
            self._solve_block(gram.block(rows), part, enough, room)
            moved, steps = _move(dual, rows, part.coef)
            dual.residuals -= gram.product(moved, steps, wanted=dual.free_rows())

    def _solve_block(
        self, gram: StoredGram, dual: Dual, tol: float, room: float, whole: bool = False
    ) -> None:
        """`room` is the bytes for this block, its shrunk copies and their Newton steps."""
        size, room = len(dual), room - gram.values.nbytes
        diagonal = np.abs(gram.values.diagonal(), dtype=np.float64)
        self.largest_entry = max(self.largest_entry, diagonal.max())
        # The float32 figure is optimistic on purpose: what it misses is found in float64.
        precision = (1e-8 if gram.values.dtype == np.float32 else 2e-16) * np.sqrt(diagonal.max())
        stepped = False
        while self._unfinished(slopes := dual.slopes(), tol):
            if whole:
                self._report_progress(slopes)
            rows = self._shrunk(slopes) if stepped and size > 128 else None
            if rows is not None and len(rows) ** 2 * gram.values.itemsize < room:
                part = dual.subset(rows)
                self._solve_block(gram.subset(rows), part, max(tol, 0.01 * slopes.violation), room)
                dual.residuals -= gram.product(*_move(dual, rows, part.coef))
                stepped = False
                continue
            before = dual.coef.copy()
            free = int(dual.free().sum())
            face = min(free, face_limit(room))
            # Newton's turn comes when pair steps have cost as much as it will; later for a partial step.
            if face > 1 and self._pair_cost > face_nanoseconds(face) * (1 if face == free else 4):
                coef = minimise_on_face(gram, dual, face, seed=self.steps)
                dual.residuals -= gram.product(*_move(dual, np.arange(size), coef))
                self._pair_cost, stepped = 0.0, False
            else:
                most = min(max(size // 2, 500_000 // (size + 100)), self.limit - self.steps)
                steps = take_pair_steps(gram.values, dual, slopes, 0.98 * tol, most)
                self.steps += steps
                self._pair_cost += 0.35 * steps * (size + 200)
                self._stuck, stepped = not steps, True
            moved = np.hypot.reduce((dual.coef - before).sum(axis=0) * np.sqrt(diagonal))
            self.noise = float(np.hypot(self.noise, precision * moved))

    def _report_progress(self, slopes: Slopes) -> None:
        if self.report and time.monotonic() - self._reported >= REPORT_SECONDS:
            self._reported = time.monotonic()
            rows = slopes.rise.shape[1]
            self.report(f"{self.steps:,} steps, {rows:,} rows in play, violation {slopes.violation:.1e}")


def _move(dual: Dual, rows: Indices, coef: Floats) -> tuple[Indices, Floats]:
    """Gives these rows new coefficients. Returns the rows whose β changed, and by how much."""
    steps = (coef - dual.coef[:, rows]).sum(axis=0)
    dual.coef[:, rows] = coef
    return rows[steps != 0], steps[steps != 0]


def _side(gram: CachedGram, room: float) -> int:
    """The most rows whose block fits in `room` bytes."""
    entries = room / np.dtype(gram.matrix.dtype).itemsize
    return int(np.clip(np.sqrt(entries), 64, LARGEST_BLOCK))


def _carried_over(free: Mask, entered: Indices, count: int) -> Mask:
    """Free rows of the last block, the latest to join first. Without them blocks undo each other's work."""
    rows = np.flatnonzero(free & (entered > 0))
    chosen = np.zeros(len(free), bool)
    chosen[rows[np.argsort(-entered[rows], kind="stable")[:count]]] = True
    return chosen


def _add_violators(chosen: Mask, slopes: Slopes, count: int) -> None:
    """Marks about `count` more rows: those that most want to rise, and to fall, in each group."""
    if each := count // (2 * len(slopes.rise)):
        for scores in (*-slopes.rise, *slopes.fall):
            chosen[np.argpartition(np.where(chosen, np.inf, scores), each)[:each]] = True
