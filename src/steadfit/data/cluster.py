"""Running a function on every partition, with whichever Dask scheduler is in force."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np

from steadfit.data.rows import Merge, Result

FAN_IN = 8


def require_dask(module: str = "dask") -> ModuleType:
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(
            "Data in partitions, or larger than memory, need steadfit's dask extra: "
            f"in steadfit's source folder, run pip install '.[dask]'. ({error})"
        ) from None


def later(function: Callable[..., Any], *parts: Any) -> Any:
    """A task. Only `parts` are searched for other tasks; bind everything else to the function."""
    return require_dask().delayed(function, pure=False, traverse=False)(*parts)


@dataclass
class Runner:
    """Counts the passes over one data set."""

    passes: int = 0

    def run(
        self, functions: Sequence[Callable[[Any], Result]], parts: Sequence[Any], merge: Merge[Result] = None
    ) -> list[Result]:
        """Each function's result for its part. Merging follows a fixed tree, so rounding is repeatable."""
        tasks = [
            later(partial(_guarded, np.geterr(), function), part)
            for function, part in zip(functions, parts, strict=True)
        ]
        while merge and len(tasks) > 1:
            tasks = [
                later(partial(_guarded, np.geterr(), partial(reduce, merge)), tasks[first : first + FAN_IN])
                for first in range(0, len(tasks), FAN_IN)
            ]
        return self.compute(tasks)

    def compute(self, tasks: Sequence[Any]) -> list[Any]:
        from steadfit.data.workers import Workers  # Small fits start sooner without it.

        self.passes += 1
        with Workers():  # Holds BLAS to one thread, since Dask gives each core a partition.
            return list(require_dask().compute(*tasks))


def _guarded(on_errors: Any, function: Callable[[Any], Result], part: Any) -> Result:
    """Workers must treat overflow as the caller does."""
    with np.errstate(**on_errors):
        return function(part)


def lazy_rows(parts: Sequence[Any], lengths: Sequence[float], like: np.ndarray) -> Any:
    """One Dask array from tasks that each give rows like those of `like`. A length may be NaN."""
    arrays = require_dask("dask.array")
    return arrays.concatenate(
        [
            arrays.from_delayed(part, (length, *like.shape[1:]), meta=like[:0])
            for part, length in zip(parts, lengths, strict=True)
        ]
    )
