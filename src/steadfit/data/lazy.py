"""Dask arrays and frames as lists of tasks, one for each partition."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from math import isnan, nan
from numbers import Real
from typing import Any

import numpy as np

from steadfit.arrays import Floats, Indices
from steadfit.data.checks import checked_vectors, is_dask, is_sparse, numbers, refuse_masked
from steadfit.data.circumstances import FIELDS, Target, row_fields
from steadfit.data.cluster import Runner, later, lazy_rows, require_dask
from steadfit.data.frames import columns_of, is_frame
from steadfit.data.kinds import Categories

# These shuffles leave rows in the order of their arrival, which differs from one computation to the next.
_UNORDERED = re.compile("diskshuffle|p2pshuffle|hashjoinp2p")
_FIX_THE_ORDER = (
    "Call persist() on the whole table before taking columns from it, or save it to Parquet and read it back."
)


@dataclass(frozen=True)
class Part:
    """A loaded partition. X is a matrix or named columns; its cells are checked as they are used."""

    X: Any
    y: Floats
    weights: Floats
    fields: dict[str, np.ndarray] = field(default_factory=dict)
    """Further fields of `Rows`."""

    def __len__(self) -> int:
        return len(self.y)

    def take(self, rows: slice | Indices) -> "Part":
        return Part(taken(self.X, rows), self.y[rows], self.weights[rows], taken(self.fields, rows))

    def weighted(self) -> "Part":
        return self if self.weights.all() else self.take(np.flatnonzero(self.weights))

    @classmethod
    def joined(cls, parts: Sequence["Part"]) -> "Part":
        y, weights = np.concatenate([part.y for part in parts]), np.concatenate([p.weights for p in parts])
        return cls(_stacked([part.X for part in parts]), y, weights, _stacked([p.fields for p in parts]))


def taken(table: Any, rows: slice | Indices) -> Any:
    return {name: cells[rows] for name, cells in table.items()} if isinstance(table, dict) else table[rows]


def _stacked(pieces: list[Any]) -> Any:
    first = pieces[0]
    if isinstance(first, dict):
        return {name: _stacked([piece[name] for piece in pieces]) for name in first}
    if is_sparse(first):
        from scipy.sparse import vstack

        return vstack(pieces, "csr")
    whole = np.concatenate(pieces)
    return whole.view(Categories) if isinstance(first, Categories) else whole


def parts_of(X: Any, y: Any, sample_weight: Any, runner: Runner) -> list[Any]:
    """Tasks that load a `Part` each. Rows are matched by position, as in memory, never by index."""
    target = Target.of(y)
    vectors = {"y": target.y, "sample_weight": 1.0 if sample_weight is None else sample_weight}
    aligned = _aligned(X, {**vectors, **target.circumstances}, runner)
    return [later(partial(_part, at, tuple(target.circumstances)), *each) for at, each in enumerate(aligned)]


def _aligned(X: Any, vectors: Mapping[str, Any], runner: Runner) -> list[tuple[Any, ...]]:
    """For each partition, the task of X and one for the same rows of each vector."""
    tasks, lengths = _partitions("X", X, 2)
    beside = []
    for argument, given in vectors.items():
        check = partial(_values, argument)
        if argument != "y" and isinstance(given, Real):
            beside.append([given] * len(tasks))
            continue
        if not is_dask(given):
            given = check(given)
            given = require_dask("dask.array").from_array(given, name=False)
        elif given.ndim == 2 and given.shape[1] == 1:
            given = given.iloc[:, 0] if hasattr(given, "iloc") else given[:, 0]
        own_tasks, own_lengths = _partitions(argument, given, 1)
        if _shuffles(own_tasks) != _shuffles(tasks):
            raise ValueError(
                f"The rows of X and {argument} may not line up: they do not come out of one shuffle, and "
                f"Dask orders the rows anew in each (as in merge, groupby or set_index). {_FIX_THE_ORDER}"
            )
        if not _cut_alike(lengths, own_lengths):
            lengths, own_lengths = _known(tasks, lengths, runner), _known(own_tasks, own_lengths, runner)
            if sum(lengths) != sum(own_lengths):
                raise ValueError(f"X has {sum(lengths)} rows but {argument} has {sum(own_lengths)}.")
            arrays = [later(check, task) for task in own_tasks]
            own_tasks = lazy_rows(arrays, own_lengths, np.zeros(0)).rechunk((tuple(lengths),)).to_delayed()
        beside.append(list(own_tasks))
    return list(zip(tasks, *beside, strict=True))


def _values(argument: str, given: Any) -> np.ndarray:
    """As numbers, so that they can be cut anew. `_part` takes the exposure's logarithm."""
    if argument not in FIELDS:
        return numbers(argument, given, 1)
    values = FIELDS[argument][1](given)
    return np.exp(values) if argument == "exposure" else values


def by_partition(
    function: Callable[..., np.ndarray],
    X: Any,
    tail: tuple[int, ...] = (),
    any_order: bool = False,
    **vectors: Any,
) -> Any:
    """A Dask array of the function's rows, each of shape `tail`.

    It is given an array or a pandas frame, and then the same rows of each of the `vectors` that is not None.
    `any_order` is for a result that is only computed together with other columns of the same table.
    """
    tasks, lengths = _partitions("X", X, 2)
    if _shuffles(tasks) and not any_order:
        raise ValueError(
            "Predictions would not line up with the rows of X: it comes out of a shuffle (as in merge, "
            f"groupby or set_index), which Dask orders anew each time. {_FIX_THE_ORDER}"
        )
    nothing = np.zeros((0, *tail))
    aligned = _aligned(X, {name: each for name, each in vectors.items() if each is not None}, Runner())
    return lazy_rows(
        [later(partial(_unless_empty, function, nothing), *each) for each in aligned], lengths, nothing
    )


def _unless_empty(function: Callable[..., np.ndarray], nothing: np.ndarray, X: Any, *rest: Any) -> np.ndarray:
    return function(X, *rest) if X.shape[0] else nothing


def _partitions(argument: str, given: Any, dimensions: int) -> tuple[list[Any], list[Any]]:
    """Tasks, and their lengths or NaN."""
    if given.ndim != dimensions:
        raise ValueError(f"{argument} must have {dimensions} dimension(s); it has {given.ndim}.")
    if not hasattr(given, "chunks") or hasattr(given, "iloc"):
        # Optimised apart, X and y from one file would be read twice and could be cut differently.
        return list(given.to_delayed(optimize_graph=False)), [nan] * given.npartitions
    if given.numblocks[1:] > (1,):
        given = given.rechunk({1: -1})
    return list(given.to_delayed(optimize_graph=False).ravel()), list(given.chunks[0])


def _shuffles(tasks: list[Any]) -> set[str]:
    """The names of the steps that give these partitions an arbitrary order. All share one graph."""
    names = {key[0] for task in tasks[:1] for key in task.__dask_graph__() if isinstance(key, tuple)}
    return set(filter(_UNORDERED.search, map(str, names)))


def _cut_alike(first: list[Any], second: list[Any]) -> bool:
    """Unknown lengths are taken on trust if both are unknown; `_part` checks them."""
    return len(first) == len(second) and np.array_equal(first, second, equal_nan=True)


def _known(tasks: list[Any], lengths: list[Any], runner: Runner) -> list[int]:
    return runner.run([_length] * len(tasks), tasks) if any(map(isnan, lengths)) else lengths


def _length(piece: Any) -> int:
    return piece.shape[0]


def _part(number: int, arguments: tuple[str, ...], X: Any, y: Any, weights: Any, *rest: Any) -> Part:
    count = X.shape[0]
    try:
        refuse_masked("X", X)
        y, weights = checked_vectors(y, weights, count, "; partition them alike")
        fields = row_fields(dict(zip(arguments, rest, strict=True)), count)
    except ValueError as error:
        raise ValueError(f"Partition {number} (counting from 0): {error}") from None
    X = columns_of(X) if is_frame(X) else X.tocsr() if is_sparse(X) else X
    return Part(X, y, weights, fields)
