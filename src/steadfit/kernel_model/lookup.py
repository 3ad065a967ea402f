"""Effects that are looked up by one or two columns: by their levels, values or stretches."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from steadfit.arrays import Floats, Indices


@dataclass(frozen=True, eq=False)
class Bins:
    """Intervals of Σ factor·column, which is a number itself or a code for the levels of a category."""

    columns: Indices
    factors: Floats
    lows: Floats
    highs: Floats

    @property
    def size(self) -> int:
        """The last bin is for rows in no interval, such as those with a new level."""
        return len(self.lows) + 1

    def of(self, X: Any) -> Indices:
        values = X[:, self.columns] @ self.factors
        places = self.lows.searchsorted(values, "right") - 1
        return np.where((places >= 0) & (values <= self.highs[places]), places, len(self.lows))


@dataclass(frozen=True, eq=False)
class Lookup:
    first: Bins
    second: Bins
    effects: Floats
    """(first.size, second.size)"""

    def of(self, X: Any) -> Floats:
        return self.effects[self.first.of(X), self.second.of(X)]
