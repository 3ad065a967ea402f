"""The coordinates in which a kernel measures distance, learnt from the usual cells of a sample."""

from typing import Any

import numpy as np

from steadfit.arrays import Floats, Indices, Mask
from steadfit.kernel_model.blend import FURTHEST, Axes, as_sparse

# With more columns than this, all share one width and none has a curve of its own.
MOST_COLUMNS = 150
# Up to this many levels each get a variance and a width of their own.
FEW_LEVELS = 6
# A column is skewed if one tail reaches this many times as far from the median as the other.
LOPSIDED = 1.8


def learn_axes(X: Any, weights: Floats, far: Mask | None, groups: Indices) -> tuple[Axes, Indices]:
    """The axes, and for each the block with which it shares a variance and a width.

    `far` marks the cells that have no say in the units. The levels of a category share a number in `groups`.
    """
    if far is None:
        axes = _sparse_axes(as_sparse(X), weights)
        return axes, 0 * axes.columns
    found, wide = [], np.count_nonzero(groups == 0) > MOST_COLUMNS
    for column, (values, usual) in enumerate(zip(X.T, ~far.T, strict=True)):
        values, counts = values[usual], weights[usual]
        if not len(values) or values.min() == values.max():
            continue
        found.append((column, values, counts, 0.0, 0.0, False))
        if not wide and len(np.unique(values)) > 3:
            anchor, bend = _bend(values, counts)
            if bend:
                found.append((column, np.log1p((values - anchor) / bend), counts, anchor, bend, False))
            found[-1] = (*found[-1][:-1], True)
    columns = np.array([axis[0] for axis in found], dtype=np.intp)
    anchors, bends, curved = (np.array([axis[at] for axis in found], dtype=float) for at in (3, 4, 5))
    means, scales = np.array([_moments(axis[1], axis[2]) for axis in found]).reshape(-1, 2).T
    own = groups[columns]
    levels = np.bincount(own)[own]
    pooled = (own > 0) & ((levels > FEW_LEVELS) | (levels == 2))
    # Levels are drawn from one distribution, so a rare one lies no further off than a common one.
    scales = np.where(pooled, np.sqrt(np.bincount(own, scales**2))[own], scales)
    blocks = np.unique(np.where(pooled, -own, np.arange(len(own)) * (not wide)), return_inverse=True)[1]
    limits = np.full(len(columns), FURTHEST)
    return Axes(columns, -limits, limits, anchors, bends, means, scales, np.flatnonzero(curved)), blocks


def _moments(values: Floats, weights: Floats) -> tuple[float, float]:
    shares = weights / weights.sum()
    mean, size = float(shares @ values), np.ptp(values)
    return mean, size * float(shares @ ((values - mean) / size) ** 2) ** 0.5


def _bend(values: Floats, weights: Floats) -> tuple[float, float]:
    """The anchor and bend of the logarithm that makes a skewed column symmetric; no bend if it is not."""
    order = values.argsort()
    reached = weights[order].cumsum()
    low, middle, high = values[order[reached.searchsorted(np.array([0.0301, 0.5001, 0.9701]) * reached[-1])]]
    anchor, near, far = (
        (values.min(), low, high) if high - middle > middle - low else (values.max(), high, low)
    )
    short, long = middle - near, far - middle
    if abs(long) <= LOPSIDED * abs(short):
        return 0.0, 0.0
    bend = short * (short / (long - short)) - (near - anchor)
    return float(anchor), float(long * max(bend / long, 0.02))


def _sparse_axes(X: Any, weights: Floats) -> Axes:
    """Each column over the size of its non-zeros, so that rare columns do not outweigh common ones."""
    columns = np.unique(X.indices[X.data != 0]).astype(np.intp)
    sizes = abs(X[:, columns])
    present = sizes.sign().T @ weights
    sizes.data = np.log(sizes.data, where=sizes.data > 0, out=np.zeros_like(sizes.data))
    scales = np.exp(sizes.T @ weights / present)
    zeros, limits = np.zeros(len(columns)), np.full(len(columns), 30.0)
    return Axes(columns, -limits, limits, zeros, zeros, zeros, scales, columns[:0], sparse=True)
