"""Quick statistics of columns that a few far cells do not move."""

import numpy as np

from steadfit.arrays import SD_PER_MEDIAN, Floats

# In widths of the central 80% of a column, beyond its ends: nine standard deviations of a Gaussian.
REACH = 3.0
# Residuals are cut off at this many of their scales while a rough fit is made.
CUT = 2.5
ROUNDS = 5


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


def rough_fit(design: Floats, solver: Floats, y: Floats) -> tuple[Floats, Floats]:
    """Residuals of a few steps towards Huber's fit, and y without their excess. `solver` is (XᵀX)⁻¹Xᵀ."""
    y = y - np.median(y)
    tamed = y.clip(*sound_range(np.sort(y)[:, None]))
    for _ in range(ROUNDS):
        residuals = y - (fitted := design @ (solver @ tamed))
        cut = CUT * SD_PER_MEDIAN * np.median(np.abs(residuals))
        tamed = fitted + residuals.clip(-cut, cut)
    return residuals, tamed
