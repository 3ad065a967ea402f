"""Deming's line, for errors in both variables, with Linnet's weights and jackknife intervals.

`ratio` is the variance of x's errors over that of y's. Each function gives the rows (intercept, slope) and
the columns (estimate, low, high).
"""

import numpy as np
from scipy.special import stdtrit

from steadfit.arrays import Floats

MOST_STEPS, TOLERANCE = 200, 1e-10
# Above this, the jackknife of the weighted line keeps the weights of the whole fit, and takes linear time.
MOST_REFITS = 500


def deming(x: Floats, y: Floats, ratio: float, level: float) -> Floats:
    weights = np.ones(len(x))
    return _jackknife(_line(x, y, weights, ratio), _without_each(x, y, weights, ratio), level)


def weighted_deming(x: Floats, y: Floats, ratio: float, level: float) -> Floats:
    """For errors in proportion to the value. NaN if a value is not positive, or the weights do not settle."""
    if min(x.min(), y.min()) <= 0:
        return np.full((2, 3), np.nan)
    line, weights = _reweighted(x, y, np.ones(len(x)), ratio, _line(x, y, 1 / (x + y) ** 2, ratio))
    if len(x) > MOST_REFITS or np.isnan(line).any():
        return _jackknife(line, _without_each(x, y, weights, ratio), level)
    return _jackknife(line, _reweighted(x, y, 1 - np.eye(len(x)), ratio, line)[0], level)


def _reweighted(x: Floats, y: Floats, used: Floats, ratio: float, line: Floats) -> tuple[Floats, Floats]:
    """A line for each row of `used`. A pair's weight is the inverse square of its estimated true value."""
    for _ in range(MOST_STEPS):
        intercept, slope = line[..., None]
        step = (y - intercept - slope * x) / (1 + ratio * slope**2)
        weights = used / (x + ratio * slope * step + ratio * (y - step)) ** 2
        line = _line(x, y, weights, ratio)
        if not (np.abs(line[1] - slope[..., 0]) > TOLERANCE * np.abs(line[1])).any():
            return line, weights
    return line * np.nan, weights


def _line(x: Floats, y: Floats, weights: Floats, ratio: float) -> Floats:
    return _from_sums(np.moveaxis(weights @ _moments(x, y).T, -1, 0), x, y, ratio)


def _without_each(x: Floats, y: Floats, weights: Floats, ratio: float) -> Floats:
    each = _moments(x, y) * weights
    return _from_sums(each.sum(axis=1, keepdims=True) - each, x, y, ratio)


def _moments(x: Floats, y: Floats) -> Floats:
    x, y = x - np.median(x), y - np.median(y)
    return np.array([np.ones(len(x)), x, y, x * x, y * y, x * y])


def _from_sums(sums: Floats, x: Floats, y: Floats, ratio: float) -> Floats:
    mean_x, mean_y, xx, yy, xy = sums[1:] / sums[0]
    # The major axis, once y is scaled to have errors as large as x's.
    angle = (
        np.arctan2(2 * np.sqrt(ratio) * (xy - mean_x * mean_y), xx - mean_x**2 - ratio * (yy - mean_y**2)) / 2
    )
    slope = np.tan(angle) / np.sqrt(ratio)
    return np.array([np.median(y) + mean_y - slope * (np.median(x) + mean_x), slope])


def _jackknife(line: Floats, without_each: Floats, level: float) -> Floats:
    count = without_each.shape[1]
    half = stdtrit(count - 2, (1 + level) / 2) * np.sqrt(count - 1) * without_each.std(axis=1)
    return np.column_stack([line, line - half, line + half])
