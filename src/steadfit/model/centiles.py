"""Where a new y lies among the fitted quantiles of its row."""

from typing import Any

import numpy as np

from steadfit.arrays import TINY, Floats
from steadfit.losses import Loss, Quantile


def centile_levels(loss: Loss) -> Floats:
    if not (isinstance(loss, Quantile) and len(loss.levels) > 1):
        raise ValueError("A centile needs a fit of several quantiles, such as 0.03, 0.1, 0.5, 0.9 and 0.97.")
    return np.sort(loss.levels)


def centiles(loss: Loss, quantiles: Floats, y: Any) -> Floats:
    """In percent. Normal scores are interpolated between the quantiles, and go on straight beyond them."""
    from scipy.special import ndtr, ndtri

    scores, quantiles = ndtri(centile_levels(loss)), np.sort(quantiles, axis=1)
    if (y := np.atleast_1d(np.asarray(y, float))).shape != (len(quantiles),):
        raise ValueError(f"y must hold one value for each of the {len(quantiles):,} rows of X.")
    rows, upper = np.arange(len(y)), (quantiles < y[:, None]).sum(axis=1).clip(1, len(scores) - 1)
    low, high = quantiles[rows, upper - 1], quantiles[rows, upper]
    with np.errstate(over="ignore"):
        share = (y - low) / np.maximum(high - low, TINY)
        return 100 * ndtr(scores[upper - 1] + share * np.diff(scores)[upper - 1])
