"""What curved data add to the rule for gross errors: real peaks, noisy regions and sparse regions."""

from collections.abc import Callable
from dataclasses import dataclass
from math import comb
from typing import Any

import numpy as np

from steadfit.arrays import Floats, Mask
from steadfit.kernels import Kernel
from steadfit.terms.blend import Axes
from steadfit.tuning.cells import Cells, surprise

NEIGHBOURS = (2, 4, 8, 16)
# The chance that errors which fall at random are taken for a feature anywhere in a sample.
FALSE_PARDON = 0.002
# A neighbour keeps a row company if its residual is at least this share of the row's.
COMPARABLE = 0.25

Predict = Callable[[Floats], tuple[Floats, Floats]]


@dataclass(frozen=True)
class Company:
    """Errors fall at random, so large residuals that lie together are a feature of the surface."""

    axes: Axes
    metric: Kernel
    Z: Any
    y: Floats
    sizes: Floats
    """How far out each of the sample's residuals lies; 1 is on the fence."""

    def pardons(self, Z: Any, y: Floats, sizes: Floats) -> Mask:
        """For rows beyond the fence. Rows with the same y are a fill value, and no company for each other."""
        count, pardoned = len(self.y), np.zeros(len(y), dtype=bool)
        most = min(max(NEIGHBOURS), count // 4)
        if most < min(NEIGHBOURS):
            return pardoned
        tries = max(int(np.count_nonzero(self.sizes > 1)), 3)
        for first in range(0, len(y), 256):
            part = slice(first, first + 256)
            pardoned[part] = self._chance(Z[part], y[part], sizes[part], most) * tries < FALSE_PARDON
        return pardoned

    def _chance(self, Z: Any, y: Floats, sizes: Floats, most: int) -> Floats:
        metric, centre = self.metric, self.metric.centre(self.Z)
        distances = -metric.arguments(metric.factors(Z, centre)[0], metric.factors(self.Z, centre)[1])
        distances[y[:, None] == self.y] = np.inf
        nearest = distances.argpartition(most, axis=1)[:, :most]
        nearest = np.take_along_axis(nearest, np.take_along_axis(distances, nearest, 1).argsort(axis=1), 1)
        needed = np.maximum(COMPARABLE * sizes, 0.6)
        company = ((self.sizes[nearest] > needed[:, None]) & (self.y[nearest] != y[:, None])).cumsum(axis=1)
        rate = 1 - np.sort(self.sizes).searchsorted(needed) / len(self.y)
        chance = np.ones(len(y))
        for size in (size for size in NEIGHBOURS if size <= most):
            found = company[:, size - 1]
            tail = sum(
                comb(size, k) * rate**k * (1 - rate) ** (size - k) * (k >= found) for k in range(size + 1)
            )
            chance = np.minimum(chance, np.where(found >= max(2, size // 2), tail, 1.0))
        return chance


def mended_surprise(cells: Cells, X: Floats, y: Floats, predict: Predict, variance: float) -> Floats:
    """How unlikely each y is if ordinary values, low or high, take the place of its row's far cells."""
    far = cells.far(X.T).T
    (lower, spreads), (upper, _) = (
        predict(np.where(far, cells.means + side * np.sqrt(cells.variances), X)) for side in (-1, 1)
    )
    return surprise(y - (lower + upper) / 2, variance * (1 + spreads) + (upper - lower) ** 2 / 4)


def mistyped(mended: Floats, errors: Floats, spreads: Floats, variance: float) -> Mask:
    return mended + 1.0 < surprise(errors, variance * (1 + spreads))
