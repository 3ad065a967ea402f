"""The coordinates in which a kernel measures distance, learnt from the usual cells of a sample."""

from dataclasses import replace
from typing import Any

import numpy as np

from steadfit.arrays import Floats, Mask
from steadfit.terms.blend import FURTHEST, Axes, Blend, as_sparse

# With more columns than this, all share one width and none has a curve of its own.
MOST_COLUMNS = 150
# A column is skewed if one tail reaches this many times as far from the median as the other.
LOPSIDED = 1.8
# Lines go on for this many times the range of the sound rows.
REACH, TAIL_REACH, STRAIGHT_REACH = 0.5, 1.0, 10.0
# A fit is straight if lines along the plain columns have this share of its variance, and enough
# rows would have shown a bend.
STRAIGHT_SHARE, STRAIGHT_ROWS = 0.85, 100


def learn_axes(X: Any, weights: Floats, far: Mask | None) -> Axes:
    """`far` marks the cells that have no say in the units."""
    if far is None:
        return _sparse_axes(as_sparse(X), weights)
    found = []
    for column, (values, usual) in enumerate(zip(X.T, ~far.T, strict=True)):
        values, counts = values[usual], weights[usual]
        if not len(values) or values.min() == values.max():
            continue
        found.append((column, values, counts, 0.0, 0.0, False))
        if X.shape[1] <= MOST_COLUMNS and len(np.unique(values)) > 3:
            anchor, bend = _bend(values, counts)
            if bend:
                found.append((column, np.log1p((values - anchor) / bend), counts, anchor, bend, False))
            found[-1] = (*found[-1][:-1], True)
    columns = np.array([axis[0] for axis in found], dtype=np.intp)
    anchors, bends, curved = (np.array([axis[at] for axis in found], dtype=float) for at in (3, 4, 5))
    means, scales = np.array([_moments(axis[1], axis[2]) for axis in found]).reshape(-1, 2).T
    limits = np.full(len(columns), FURTHEST)
    return Axes(columns, -limits, limits, anchors, bends, means, scales, np.flatnonzero(curved))


def within_reach(blend: Blend, Z: Any) -> Blend:
    """With lines that end not far beyond these rows, unless the fit is straight and a column heavy-tailed."""
    axes = blend.axes
    if axes.sparse:
        return blend
    lowest, lower, upper, highest = np.quantile(Z, (0.0, 0.05, 0.95, 1.0), axis=0)
    span = np.maximum(highest - lowest, 1.0)
    tails = np.bincount(axes.columns, np.sign(axes.bends))[axes.columns]
    straight = len(Z) >= STRAIGHT_ROWS and blend.variances[: len(span)] @ (axes.bends == 0) > STRAIGHT_SHARE
    # The range of a few hundred Gaussian values is under twice that of their middle 90%.
    heavy = (span > 2 * (upper - lower)) | (tails != 0)
    reach = np.where(straight & heavy, STRAIGHT_REACH, REACH)
    low, high = (span * np.maximum(reach, TAIL_REACH * (tails == side)) for side in (-1, 1))
    return replace(blend, axes=replace(axes, low=lowest - low, high=highest + high))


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
