"""How a curved fit goes on beyond the rows that it has seen: straight, along its recent trend."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from steadfit.arrays import Floats


@dataclass(frozen=True, eq=False)
class Edges:
    """A box around the rows. It may be endless along some columns."""

    low: Floats
    high: Floats
    back: float = 0.5
    """The trend is that of the secant over this share of the box."""
    reach: float = 3.0
    """It fades out after so many ranges, since cells so far off are likelier errors than values."""

    def followed(self, ranges: Floats) -> Floats:
        """For how many ranges the trend is followed, so many ranges out."""
        return ranges * np.exp(-(np.clip(ranges / self.reach - 1, 0.0, 30.0) ** 2))

    def continued(self, function: Callable[[Floats], Floats], X: Floats) -> Floats:
        """The function's values, with the rows of X along the last axis."""
        inside = X.clip(self.low, self.high)
        values = function(inside)
        if len(beyond := np.flatnonzero((inside != X).any(axis=1))):
            excess = X[beyond] - inside[beyond]
            ranges = np.abs(excess / (self.high - self.low)).max(axis=1)
            earlier = function(inside[beyond] - self.back * excess / ranges[:, None])
            values[..., beyond] += (values[..., beyond] - earlier) * (self.followed(ranges) / self.back)
        return values
