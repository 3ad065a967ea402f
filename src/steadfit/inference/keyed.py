"""Sums over the rows of each group or period, wherever those rows are stored."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from steadfit.arrays import Floats, Indices, row_hashes
from steadfit.data.rows import Rows, Source

# More distinct times than this are joined into stretches of about equally many rows.
MOST_PERIODS = 20_000

Keys = Callable[[Rows], Indices]
KeyedSums = tuple[Indices, Floats]
"""Sorted keys, and a row of sums for each."""


def groups(rows: Rows) -> Indices:
    assert rows.group is not None
    return rows.group


def second_groups(rows: Rows) -> Indices:
    assert rows.second_group is not None
    return rows.second_group


def pairs(first: Keys, second: Keys, rows: Rows) -> Indices:
    return row_hashes([first(rows), second(rows)]).view(np.intp)


def periods(data: Source) -> Keys:
    """Keys that rise with the time."""
    times = data.sample(MOST_PERIODS).time
    assert times is not None
    return partial(_period, np.unique(times))


def _period(edges: Floats, rows: Rows) -> Indices:
    assert rows.time is not None
    return edges.searchsorted(rows.time)


@dataclass(frozen=True)
class Keyed:
    """A source's rows with weight, divided by their keys."""

    data: Source
    keys: Keys
    labels: Indices
    """The distinct keys, in order."""

    @classmethod
    def of(cls, data: Source, keys: Keys) -> "Keyed":
        return cls(data, keys, np.unique(np.concatenate(list(data.map(partial(_labels, keys), np.union1d)))))

    def sums(self, function: Callable[[Rows, Indices, int], Floats]) -> Floats:
        """One pass. `function(rows, places, count)` gives a row of sums for each of a block's places."""
        sums = np.zeros(0)
        for labels, part in self.data.map(partial(_table, self.keys, function), _merged):
            sums = sums if sums.ndim > 1 else np.zeros((len(self.labels), part.shape[1]))
            sums[self.labels.searchsorted(labels)] += part
        return sums


def by_place(columns: Floats, places: Indices, count: int) -> Floats:
    """Each of the columns, given as rows, summed within each place."""
    return np.column_stack([np.bincount(places, column, count) for column in columns]).astype(float)


def _labels(keys: Keys, rows: Rows) -> Indices:
    return np.unique(keys(rows)[rows.weights > 0])


def _table(keys: Keys, function: Callable[[Rows, Indices, int], Floats], rows: Rows) -> KeyedSums:
    rows = rows.with_weight()
    labels, places = np.unique(keys(rows), return_inverse=True)
    return labels, function(rows, places, len(labels))


def _merged(first: KeyedSums, second: KeyedSums) -> KeyedSums:
    labels = np.union1d(first[0], second[0])
    sums = np.zeros((len(labels), first[1].shape[1]))
    for some, part in (first, second):
        sums[labels.searchsorted(some)] += part
    return labels, sums
