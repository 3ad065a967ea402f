"""Passing and Bablok's line, in O(n log n) time and linear memory.

Their slope is the median of all pairs' slopes, where −1 is dropped and those below it count as the largest.
That is the plain median direction after a turn by 45°, to u = x + y and v = y − x. The pairs whose direction
is below an angle φ are the inversions between the order of u and that of v·cos φ − u·sin φ. So any quantile
is found by bisection on φ, and no slope is ever stored.
"""

from functools import cache

import numpy as np
from scipy.special import ndtri

from steadfit.arrays import Floats, Indices

HALVINGS = 46


def passing_bablok(x: Floats, y: Floats, level: float) -> Floats:
    """Rows (intercept, slope) and columns (estimate, low, high). Too few pairs give an open interval."""
    count, sign = len(x), 1 if _rises(x, y) else -1
    u, v = x + sign * y, sign * y - x
    # Sums that differ only by rounding are ties.
    u = np.round(u - np.median(u), 13 - int(np.log10(np.median(np.abs(x) + np.abs(y)) or 1.0)))
    order, ties = np.lexsort((v, u)), np.unique(u, return_counts=True)[1]
    u, v, pairs = u[order], v[order] - np.median(v), int(count * (count - 1) - ties @ (ties - 1)) // 2

    @cache
    def below(angle: float) -> int:
        return inversions(np.argsort(v * np.cos(angle) - u * np.sin(angle), kind="stable"))

    def direction(rank: int) -> float:
        low, high = -np.pi / 2, np.pi / 2
        for _ in range(HALVINGS):
            middle = (low + high) / 2
            low, high = (middle, high) if below(middle) < rank else (low, middle)
        return (low + high) / 2

    def slope(twice_rank: int) -> float:
        """Between two ranks, the mean of their angles."""
        first, second = twice_rank // 2, (twice_rank + 1) // 2
        angle = (direction(first) + direction(second)) / 2 + np.pi / 4
        if first < 1 or second > pairs or angle > np.pi / 2 - 1e-12:
            return -np.inf if first < 1 else np.inf
        # Rounded data often give exactly 1, which must not fall just outside an interval.
        return float(f"{np.tan(angle):.11g}")

    reach = round(ndtri((1 + level) / 2) * np.sqrt(count * (count - 1) * (2 * count + 5) / 18))
    slopes = sign * np.array([slope(pairs + 1 + shift) for shift in (0, -sign * reach, sign * reach)])
    intercepts = [np.median(y - each * x) if np.isfinite(each) else -each for each in slopes]
    return np.array([[intercepts[0], *sorted(intercepts[1:])], slopes])


def inversions(permutation: Indices) -> int:
    """The pairs i < j with pᵢ > pⱼ, counted at the highest bit in which they differ, during a radix sort."""
    values, places, total = permutation.astype(np.int32), np.arange(len(permutation), dtype=np.int32), 0
    for bit in reversed(range(len(values).bit_length())):
        ones, start = (values >> bit) & 1, values >> (bit + 1) << (bit + 1)
        # The values are sorted by their higher bits, and half of each earlier group has this bit set.
        before = ones.cumsum(dtype=np.int32) - ones - (start >> 1)
        total += int((before * (1 - ones)).sum(dtype=np.int64))
        values[places - before + ones * (start + (1 << bit) + 2 * before - places)] = values.copy()
    return total


def is_bent(x: Floats, y: Floats, intercept: float, slope: float) -> bool:
    """Their cusum test at 1%: whether the residuals' signs come in runs along the line."""
    signs = np.sign(np.round((y - intercept - slope * x) / np.abs(y).max(), 10))
    above, under = np.sum(signs > 0), np.sum(signs < 0)
    scores = np.where(signs > 0, under, above) * signs / np.sqrt(max(above * under, 1))
    # Pairs at the same place enter together, whatever the order of the rows.
    steps = np.bincount(np.unique(x + y / (slope or 1.0), return_inverse=True)[1], scores)
    return bool(np.abs(steps.cumsum()).max() > 1.63 * np.sqrt(above + under))


def _rises(x: Floats, y: Floats) -> bool:
    """Whether Kendall's τ is at least 0."""
    falling, rising = (inversions(np.argsort(t[np.lexsort((t, x))], kind="stable")) for t in (y, -y))
    return rising >= falling
