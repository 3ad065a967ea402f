"""Passes over many rows in memory, with the blocks shared among threads."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from steadfit.data.workers import Workers

Result = TypeVar("Result")
# Fewer rows do not repay the threads' start. With more columns, those of BLAS do better.
FEWEST_ROWS, MOST_COLUMNS = 2**17, 128
# Between NumPy's calls a block needs the interpreter, so further threads would mostly wait.
MOST_THREADS = 4
# BLAS starts its threads from about so many cells, or multiplications in XᵀX, but they repay only far more.
# In between they gain nothing, and each call waits for the slowest, which is long if a core is busy.
FEW_CELLS, FEW_PRODUCTS, MANY_PRODUCTS = 20_000, 250_000, 1e9
# The results of this many blocks are held at a time.
ROUND = 32

_workers: ContextVar["Workers | None"] = ContextVar("workers", default=None)


@contextmanager
def threads_for(shape: tuple[int, int]) -> Iterator["Workers | None"]:
    """Worth holding across several passes, since BLAS's threads keep a core busy for a while after use."""
    most = _threads_that_pay(shape)
    if not most:
        yield None
    elif held := _workers.get():
        yield held
    else:
        from steadfit.data.workers import Workers  # Small fits start sooner without it.

        with Workers(most=most) as workers:
            token = _workers.set(workers)
            try:
                yield workers
            finally:
                _workers.reset(token)


def _threads_that_pay(shape: tuple[int, int]) -> int:
    """0 leaves the threads to BLAS."""
    count, width = shape
    if count >= FEWEST_ROWS and width <= MOST_COLUMNS:
        return MOST_THREADS
    cells = count * width
    products = cells * min(count, width)
    return int((cells > FEW_CELLS or products > FEW_PRODUCTS) and products < MANY_PRODUCTS)


def by_blocks(function: Callable[[slice], Result], shape: tuple[int, int], step: int) -> Iterator[Result]:
    """The function's result for each `step` rows, in order, so that the number of threads changes nothing."""
    blocks = [slice(first, first + step) for first in range(0, shape[0], step)]
    if shape[0] < FEWEST_ROWS:
        yield from map(function, blocks)
        return
    for first in range(0, len(blocks), ROUND):
        some = blocks[first : first + ROUND]
        with threads_for(shape) as workers:
            results = workers.map(function, some) if workers else map(function, some)
        yield from results
