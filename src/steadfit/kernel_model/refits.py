"""The error of a fit that is tuned anew without each tenth of the rows.

On few rows a kernel's widths and shapes suit the rows that chose them, even when each is left out alone.
"""

from collections.abc import Callable

import numpy as np

from steadfit.data.rows import Rows
from steadfit.fitting.training import Training, predicted
from steadfit.inference.left_out import FOLDS
from steadfit.inference.quality import root_mean_square
from steadfit.model.fitted import FittedModel
from steadfit.tuning.sample import Sample

# With more distinct rows, tuning hides little error and ten fits take seconds.
MOST_ROWS = 600
Refit = Callable[[Rows], FittedModel]


def refitted_error(training: Training, refit: Refit) -> float | None:
    """The RMSE on the sound rows, or None if they are too few or too many. Copies share a fold."""
    rows = training.rows
    if not isinstance(rows, Rows) or not FOLDS <= np.count_nonzero(rows.weights) <= 10 * MOST_ROWS:
        return None
    sound, rows = training.sound_mask[rows.weights > 0], rows.take(np.flatnonzero(rows.weights))
    places = Sample.of(rows, dense=not rows.design.wide)[1]
    if not FOLDS <= places.max() + 1 <= MOST_ROWS:
        return None
    residuals = np.empty(len(places))
    for fold in range(FOLDS):
        held = places % FOLDS == fold
        model, unseen = refit(rows.take(np.flatnonzero(~held))), rows.take(np.flatnonzero(held))
        assert model.training
        residuals[held] = unseen.y - predicted(model.expand, model.link, model.training.estimate.coef, unseen)
    return root_mean_square(residuals[sound], rows.weights[sound])
