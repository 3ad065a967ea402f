"""Quick statistics that a few far cells do not move: ranges, a rough fit, and a test for gaps' effects."""

import numpy as np

from steadfit.arrays import SD_PER_MEDIAN, Floats, Mask

# In widths of the central 80% of a column, beyond its ends: nine standard deviations of a Gaussian.
REACH = 3.0
# Residuals are cut off at this many of their scales while a rough fit is made.
CUT = 2.5
ROUNDS = 5
# A gap needs so many rows for an effect of its own.
FEWEST_ROWS = 3
MOST_EFFECTS = 50


def quantiles(ordered: Floats, *shares: float) -> Floats:
    """Cells of columns that are sorted, with any NaN last. An empty column gives NaN."""
    last = np.maximum(np.count_nonzero(ordered == ordered, axis=0) - 1, 0)
    return ordered[np.rint(np.outer(shares, last)).astype(np.intp), np.arange(len(last))]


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


def telling_gaps(predictors: Floats, gaps: Mask, y: Floats) -> list[int]:
    """Which rows of `gaps` tell something of y that the filled, standardised `predictors` do not.

    They are taken one at a time by a score test on the ranks of residuals, which keep a gross error from
    making or hiding an effect.
    """
    design = np.column_stack([np.ones(len(y)), predictors])
    solver = np.linalg.solve(design.T @ design + 0.1 * np.eye(design.shape[1]), design.T)
    residuals = rough_fit(design, solver, y)[0]
    # Among three rows the test's statistic is at most 9, so the hurdle stays under that.
    hurdle = min(4 + 2 * np.log(len(gaps)), 8.0)
    scores = np.sort(residuals).searchsorted(residuals) / len(y)
    sizes = gaps.sum(axis=1).clip(min=1)
    # Filled rows have wider residuals, which makes their mean rank less sure.
    variances = np.maximum(gaps @ scores**2 / sizes - (gaps @ scores / sizes) ** 2, 1 / 12)
    own = gaps - (gaps @ solver.T) @ design.T
    chosen: list[int] = []
    while len(chosen) < MOST_EFFECTS:
        lengths = np.einsum("ij,ij->i", own, own)
        statistics = (own @ (scores - 0.5)) ** 2 / (variances * np.maximum(lengths, 0.5))
        statistics[sizes < FEWEST_ROWS] = 0.0
        if statistics[best := int(statistics.argmax())] < hurdle:
            break
        chosen.append(best)
        own -= np.outer(own @ own[best] / lengths[best], own[best])
    return chosen
