"""The values that stand out in one column, before anything is fitted: far ones and repeated ones."""

import numpy as np

from steadfit.arrays import Floats, Mask, typical_size, weighted_quantile
from steadfit.tuning.constants import CELL_REACH, FILL_GAP, TIED_SHARE


def rms_limit(deviations: Floats, counts: Floats, reach: float) -> float:
    """The nearest limit, going out from the middle, that is `reach` root mean squares of all within it."""
    order = np.abs(deviations).argsort()
    sizes, limit = np.abs(deviations[order]), 4 * typical_size(deviations, counts)
    scaled = np.minimum(sizes / limit, 1e100)
    limits = reach * limit * np.sqrt((counts[order] * scaled**2).cumsum() / counts[order].cumsum())
    stops = (np.append(sizes[1:], np.inf) > np.maximum(limits, limit)) & (sizes > 0)
    return float(limits[stops.argmax()])


def repeated_values(y: Floats, counts: Floats) -> tuple[float, Floats]:
    """The value of y's point mass, such as "no claim", or NaN; and its fill values, such as 9999."""
    distinct, places = np.unique(y, return_inverse=True)
    masses = np.bincount(places, counts).astype(float)
    if masses.max() < 1.5:
        return np.nan, distinct[:0]
    distances = np.abs(distinct - weighted_quantile(distinct, masses, 0.5))
    ordered, middle = np.sort(distances), max(len(distinct) // 2, 2)
    gaps = np.flatnonzero(ordered[middle:] > FILL_GAP * ordered[middle - 1 : -1])
    filled = (distances >= (ordered[middle + gaps[0]] if len(gaps) else np.inf)) & (masses > 1.5)
    masses = masses * ~filled
    heaviest = masses.argmax()
    tied = masses[heaviest] > max(TIED_SHARE * masses.sum(), 2.5)
    return (float(distinct[heaviest]) if tied else np.nan), distinct[filled]


def is_remote(tie: float, y: Floats, counts: Floats) -> bool:
    """Whether a point mass is a minority far from the other values, as a common code for "missing" is."""
    others = counts * (y != tie)
    if np.isnan(tie) or others.sum() <= counts.sum() / 2:
        return False
    deviations = np.append(y[others > 0], tie) - weighted_quantile(y, others, 0.5)
    return bool(
        deviations[:-1].any()
        and abs(deviations[-1]) > rms_limit(deviations[:-1], others[others > 0], CELL_REACH)
    )


def usual(values: Floats, counts: Floats, reach: float) -> Mask:
    """The values within `reach` root mean squares of the median, of those that have a count."""
    counted = counts > 0
    deviations = values - weighted_quantile(values, counts, 0.5)
    if not deviations[counted].any():
        return counted
    return counted & (np.abs(deviations) <= rms_limit(deviations[counted], counts[counted], reach))
