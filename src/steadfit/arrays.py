"""Array types and the weighted statistics that every layer needs."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]

TINY = float(np.finfo(float).tiny)
ROUNDING = float(np.finfo(float).eps)
# The standard deviation of Gaussian noise over its median magnitude.
SD_PER_MEDIAN = 1.482602218505602


def weighted_mean(values: Floats, weights: Floats) -> float:
    return float(values @ weights / weights.sum())


def weighted_quantile(values: Floats, weights: Floats, level: float) -> float:
    """The quantile of the values repeated by weight; the midpoint where it falls between two."""
    order = values.argsort()
    reached = weights[order].cumsum()
    mark, before_last = level * reached.item(-1), reached[:-1]
    below, above = before_last.searchsorted(mark * (1 - 1e-12)), before_last.searchsorted(mark * (1 + 1e-12))
    return (values.item(order[below]) + values.item(order[above])) / 2


def typical_size(values: Floats, weights: Floats) -> float:
    """The median magnitude of the values that are not zero, or 1 if all are."""
    weights = weights * (values != 0)
    return weighted_quantile(np.abs(values), weights, 0.5) if np.count_nonzero(weights) else 1.0


def typical_sd(values: Floats, weights: Floats) -> float:
    """`typical_size`, scaled to be the standard deviation of Gaussian noise."""
    return SD_PER_MEDIAN * typical_size(values, weights)


def tie_bounds(ordered: Floats) -> tuple[Indices, Indices]:
    """For each entry of sorted rows, where its run of equal values begins and where the next one does."""
    places, changes = np.arange(ordered.shape[1]), ordered[:, 1:] != ordered[:, :-1]
    first, after = np.zeros(ordered.shape, np.intp), np.full(ordered.shape, len(places))
    if changes.all():
        return first + places, first + (places + 1)
    np.maximum.accumulate(places[1:] * changes, axis=1, out=first[:, 1:])
    starts = np.where(changes, places[1:], len(places))
    after[:, :-1] = np.minimum.accumulate(starts[:, ::-1], axis=1)[:, ::-1]
    return first, after


def row_hashes(columns: Iterable[np.ndarray]) -> NDArray[np.uint64]:
    """Evenly spread, and equal for equal rows. The columns hold eight bytes a cell."""
    mixed: np.ndarray = np.zeros(1, np.uint64)
    for column in columns:
        mixed = (mixed ^ np.ascontiguousarray(column).view(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
        mixed ^= mixed >> np.uint64(29)
    return mixed * np.uint64(0xBF58476D1CE4E5B9)


def column_medians(X: Any) -> Floats:
    """Values of the data. In CSR, zero unless half the column is filled, so centring at most doubles it."""
    if isinstance(X, np.ndarray):
        return np.sort(X, axis=0)[len(X) // 2].astype(float)
    medians = np.zeros(X.shape[1])
    full = np.flatnonzero(2 * np.bincount(X.indices, minlength=X.shape[1]) >= X.shape[0])
    medians[full] = column_medians(X[:, full].toarray())
    return medians
