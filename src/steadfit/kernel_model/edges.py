"""How a curved fit goes on beyond the rows that it has seen: along its recent trend."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from steadfit.arrays import Floats, Indices


@dataclass(frozen=True, eq=False)
class Edges:
    """A box around the rows. It may be endless along some columns."""

    low: Floats
    high: Floats
    back: float = 0.5
    """The trend is that of the secant over this share of the box."""
    reach: float = 10.0
    """It fades out after so many ranges, since cells so far off are likelier codes than values."""
    skewed: Indices | None = None
    """The columns whose last few rows set the trend. At d ranges out, it is followed for only ln(1 + d)."""

    def followed(self, ranges: Floats, columns: Indices) -> Floats:
        """For how many ranges the trend is followed, so far out along each of these columns."""
        damped = self.skewed is not None and np.isin(columns, self.skewed)
        return np.where(damped, np.log1p(ranges), ranges)

    def continued(self, function: Callable[[Floats], Floats], X: Floats) -> Floats:
        """The function's values, with the rows of X along the last axis."""
        inside = X.clip(self.low, self.high)
        values = function(inside)
        if len(beyond := np.flatnonzero((inside != X).any(axis=1))):
            excess = X[beyond] - inside[beyond]
            distances = np.abs(excess / (self.high - self.low))
            ranges = distances.max(axis=1)
            earlier = function(inside[beyond] - self.back * excess / ranges[:, None])
            fading = np.exp(-(np.clip(ranges / self.reach - 1, 0.0, 30.0) ** 2))
            steps = self.followed(ranges, distances.argmax(axis=1)) * fading / self.back
            values[..., beyond] += (values[..., beyond] - earlier) * steps
        return values
