"""Threads for work that comes in many small tiles."""

import os
import sys
import threading
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from contextvars import copy_context
from functools import cache
from typing import Any, Self

from threadpoolctl import ThreadpoolController

_TAKING_OVER = threading.Lock()
_UNSEEN_IN_USE = threading.Lock()


def _blas() -> ThreadpoolController:
    return _loaded_blas("scipy.linalg" in sys.modules)


@cache
def _loaded_blas(with_scipy: bool) -> ThreadpoolController:
    """SciPy brings a BLAS of its own, so the search is repeated once that is loaded."""
    return ThreadpoolController().select(user_api="blas")


class Workers:
    """Takes over as many threads as BLAS may use, and holds BLAS to one meanwhile.

    A whole tile on one thread stays in that core's cache, and its exponentials run in parallel too.
    """

    def __init__(self, parallel: bool = True, most: int = sys.maxsize) -> None:
        self.parallel, self.most = parallel, most
        self.count = 1
        self._stopped = False
        self._held = ExitStack()

    def __enter__(self) -> Self:
        # A fit that starts while another holds BLAS finds one thread, and so has nothing to restore.
        with _TAKING_OVER:
            if self.parallel:
                # The most, since another package may have loaded a BLAS that has no threads.
                self.count = max((lib.num_threads for lib in _blas().lib_controllers), default=0)
            if not self.count:
                self.count = self._unseen_threads() if self.most > 1 else 1
            if self.count > 1:
                self._held.enter_context(_blas().limit(limits=1))
            if min(self.count, self.most) > 1:
                from concurrent.futures import ThreadPoolExecutor  # Slow to import, for a fit on one thread.

                self._pool = self._held.enter_context(ThreadPoolExecutor(self.count - 1))
        return self

    def __exit__(self, *_: object) -> None:
        self._stopped = True
        self._held.close()

    def _unseen_threads(self) -> int:
        """For a BLAS that threadpoolctl cannot see or hold, such as Apple's Accelerate."""
        from joblib import cpu_count

        if not _UNSEEN_IN_USE.acquire(blocking=False):
            return 1
        self._held.callback(_UNSEEN_IN_USE.release)
        limits = (os.environ.get(name, "") for name in ("VECLIB_MAXIMUM_THREADS", "OMP_NUM_THREADS"))
        return max(next((int(limit) for limit in limits if limit.isdecimal()), cpu_count()), 1)

    def map(self, work: Callable[[Any], Any], tasks: Iterable[Any]) -> list[Any]:
        """Results in task order. The calling thread works too, so Ctrl-C is seen after one task."""
        results = list(tasks)
        waiting = iter(range(len(results)))

        def drain() -> None:
            try:
                for k in waiting:
                    if not self._stopped:
                        results[k] = work(results[k])
            except BaseException:
                list(waiting)  # Leaves nothing for the others.
                raise

        spare = range(min(self.count, self.most, len(results)) - 1)
        # The context holds NumPy's treatment of overflow.
        helpers = [self._pool.submit(copy_context().run, drain) for _ in spare]
        drain()
        for helper in helpers:
            if not helper.cancel():
                helper.result()
        return results
