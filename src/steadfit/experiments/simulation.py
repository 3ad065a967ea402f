"""Repeating a seeded trial over a grid of settings, and the table and figure that result."""

import csv
import math
import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from matplotlib.figure import Figure

from steadfit.atomic import replacing

DEFAULT = "default"
"""The method under which a trial reports what steadfit does when left to choose."""

Trial = Callable[..., dict[str, float]]
Records = list[dict[str, Any]]


@dataclass(frozen=True)
class Simulation:
    """`runs` replaces each experiment's own number of data sets. Results do not depend on `jobs`."""

    runs: int | None = None
    seed: int = 0
    jobs: int = 1
    progress: Callable[[int], None] = lambda percent: None

    def generator(self, setting: dict[str, Any], run: int = 0) -> np.random.Generator:
        return np.random.default_rng([self.seed, zlib.crc32(repr(setting).encode()), run])

    def repeat(self, trial: Trial, runs: int, **grid: Iterable[Any]) -> Records:
        """A row for each setting and method: the mean of `trial(rng, **setting)[method]` over the runs."""
        runs = self.runs or runs
        settings = [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]
        calls = (
            delayed(trial)(self.generator(setting, run), **setting)
            for setting in settings
            for run in range(runs)
        )
        outcomes = []
        for outcome in Parallel(self.jobs, return_as="generator")(calls):
            outcomes.append(outcome)
            if len(outcomes) % 10 == 0:
                self.progress(100 * len(outcomes) // (runs * len(settings)))
        return [
            setting | row
            for number, setting in enumerate(settings)
            for row in _summary(outcomes[number * runs : (number + 1) * runs])
        ]


def _summary(outcomes: list[dict[str, float]]) -> Records:
    def mean_and_error(method: str, column: str) -> dict[str, float]:
        values = np.array([outcome[method] for outcome in outcomes])
        return {column: values.mean(), f"{column}_se": values.std(ddof=1) / math.sqrt(len(values))}

    return [
        {"method": method, "runs": len(outcomes), "published": None}
        | mean_and_error(method, "ours")
        | mean_and_error(DEFAULT, DEFAULT)
        for method in outcomes[0]
        if method != DEFAULT
    ]


@dataclass(frozen=True)
class Result:
    table: Records
    figure: Figure

    def save(self, folder: Path, name: str) -> None:
        """Write NAME.csv and NAME.png."""
        with replacing(folder / f"{name}.csv") as stream:
            writer = csv.writer(stream, lineterminator="\n")
            writer.writerow(self.table[0])
            writer.writerows(self.cells(5))
        with replacing(folder / f"{name}.png") as stream:
            self.figure.savefig(stream.buffer, format="png", dpi=90)

    def cells(self, digits: int) -> list[list[str]]:
        def text(value: Any) -> str:
            return "" if value is None else f"{value:.{digits}g}" if isinstance(value, float) else str(value)

        return [[text(value) for value in row.values()] for row in self.table]


def where(table: Records, **wanted: Any) -> Records:
    return [row for row in table if all(row[name] == value for name, value in wanted.items())]


def column(table: Records, name: str) -> list[Any]:
    return [row[name] for row in table]


def groups(table: Records, name: str) -> dict[Any, Records]:
    return {value: where(table, **{name: value}) for value in dict.fromkeys(column(table, name))}
