"""Where a column's cells lie, whatever a few far ones do."""

import numpy as np

from steadfit.arrays import Floats

# In widths of the central 80% of a column, beyond its ends: nine standard deviations of a Gaussian.
REACH = 3.0


def quantiles(ordered: Floats, *shares: float) -> Floats:
    """Cells of columns that are sorted, with any NaN last. An empty column gives NaN."""
    last = np.maximum(np.count_nonzero(ordered == ordered, axis=0) - 1, 0)
    return np.take_along_axis(ordered, np.rint(np.outer(shares, last)).astype(np.intp), axis=0)


def sound_range(ordered: Floats) -> tuple[Floats, Floats]:
    """The least and greatest cell of each sorted column that is within reach of its bulk."""
    low, high = quantiles(ordered, 0.1, 0.9)
    reach = np.where(high > low, REACH * (high - low), np.inf)
    within = np.where((ordered >= low - reach) & (ordered <= high + reach), ordered, np.nan)
    return np.fmin.reduce(within), np.fmax.reduce(within)
