"""Checks on what the rules are given, and an order of the rows that depends only on their contents."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from steadfit.arrays import Floats, Indices
from steadfit.data.checks import targets_and_weights

BLOCK_CELLS = 2**20


def finite_array(argument: str, given: ArrayLike, dimensions: int = 1) -> Floats:
    """Unlike a fit, the rules take values of any finite size."""
    if np.ma.is_masked(given):
        raise ValueError(f"{argument} has masked values; drop those rows first.")
    array = np.asarray(given, dtype=float)
    if array.ndim != dimensions or not array.size:
        raise ValueError(f"{argument} must be a {dimensions}-D array with values; got shape {array.shape}.")
    if not np.isfinite(array).all():
        raise ValueError(f"{argument} contains NaN or infinity.")
    return array


def frequencies(sample_weight: Any, count: int) -> Floats:
    if np.ndim(sample_weight) and len(sample_weight) != count:
        raise ValueError(f"sample_weight has {len(sample_weight)} values for {count} rows.")
    return targets_and_weights(np.zeros(count), sample_weight, count)[1]


def weighted_values(
    argument: str, given: ArrayLike, sample_weight: ArrayLike | None
) -> tuple[Floats, Floats]:
    """The values that have weight, and their weights."""
    values = finite_array(argument, given)
    weights = frequencies(sample_weight, len(values))
    return values[weights > 0], weights[weights > 0]


def finite_matrix(X: Any, count: int) -> Any:
    """X as a float array or, if it is sparse, a tidy CSR copy."""
    if hasattr(X, "tocsr"):
        from scipy.sparse import csr_array

        X = csr_array(X, dtype=float, copy=True)
        X.sum_duplicates()
        finite_array("X", np.append(X.data, 0.0))
    else:
        X = finite_array("X", X, 2)
    if X.shape[0] != count:
        raise ValueError(f"X has {X.shape[0]} rows but y has {count}.")
    return X


def column_ranges(X: Any) -> Floats:
    """Infinite for a constant column, so that dividing by it removes the column."""
    ranges = X.max(axis=0) - X.min(axis=0)
    ranges = ranges if isinstance(ranges, np.ndarray) else ranges.toarray().ravel()
    return np.where(ranges > 0, ranges, np.inf)


def distinct_rows(X: Any, y: Floats) -> Indices:
    """Each row's rank among the distinct rows, by y and then by X, whatever their order and units."""
    keys = np.zeros(len(y)) if X is None else _projection(X)
    order = np.lexsort((keys, y))
    changes = (np.diff(y[order]) != 0) | (np.diff(keys[order]) != 0)
    ranks = np.empty(len(y), dtype=np.intp)
    ranks[order] = np.append(0, changes.cumsum())
    return ranks


def _projection(X: Any) -> Floats:
    direction = np.random.default_rng(0).standard_normal(X.shape[1]) / column_ranges(X)
    if not isinstance(X, np.ndarray):
        return X @ direction
    # A matrix product may round equal rows differently; a running sum cannot.
    blocks = np.array_split(X, X.size // BLOCK_CELLS + 1)
    return np.concatenate([(block * direction).cumsum(axis=1)[:, -1].copy() for block in blocks])
