"""The error of a fit that is tuned anew without each tenth of the rows.

On few rows a kernel's widths and shapes suit the rows that chose them, even when each is left out alone.
"""

from collections.abc import Callable

import numpy as np

from steadfit.arrays import Floats
from steadfit.data.rows import Rows
from steadfit.fitting.training import Training
from steadfit.inference.left_out import FOLDS
from steadfit.inference.quality import root_mean_square
from steadfit.tuning.sample import Sample

# With more distinct rows, tuning hides little error and ten fits take seconds.
MOST_ROWS = 600
# Nor are they made on more cells than this, of the inputs or of the kernel's columns.
MOST_CELLS = 4_000_000
Refit = Callable[[Rows, Rows], Floats]
"""Fits the first rows, and predicts the second."""


def refitted_error(training: Training, refit: Refit) -> float | None:
    """The RMSE on the sound rows, or None if they are too few or too many. Copies share a fold."""
    rows = training.rows
    if not isinstance(rows, Rows) or not FOLDS <= np.count_nonzero(rows.weights) <= 10 * MOST_ROWS:
        return None
    if len(rows.y) * max(rows.shape[1], len(training.estimate.coef)) > MOST_CELLS:
        return None
    sound, rows = training.sound_mask[rows.weights > 0], rows.take(np.flatnonzero(rows.weights))
    places = Sample.of(rows, dense=not rows.design.wide)[1]
    if not FOLDS <= places.max() + 1 <= MOST_ROWS:
        return None
    residuals = np.empty(len(places))
    for fold in range(FOLDS):
        held = places % FOLDS == fold
        unseen = rows.take(np.flatnonzero(held))
        residuals[held] = unseen.y - refit(rows.take(np.flatnonzero(~held)), unseen)
    return root_mean_square(residuals[sound], rows.weights[sound])
