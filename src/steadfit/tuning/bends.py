"""Far rows at the end of a column, to which a bend in the other rows leads. They are real."""

import numpy as np

from steadfit.arrays import Floats, Mask
from steadfit.tuning.constants import BEND_REACH, BEND_SCORE
from steadfit.tuning.marginals import Marginals
from steadfit.tuning.noise import Residuals


def on_a_bend(residuals: Residuals, sound: Mask, marginals: Marginals) -> Mask:
    """The rows beyond all sound ones along a column or the fitted value, whose y a bend predicts."""
    doubted, found = ~(sound | marginals.is_fill | marginals.apart), np.zeros_like(sound)
    if marginals.local or not doubted.any() or np.count_nonzero(sound) < 8:
        return found
    columns = np.vstack([residuals.table[marginals.table.measured], residuals.fitted])
    kept = columns[:, sound]
    low, high = kept.min(axis=1, keepdims=True), kept.max(axis=1, keepdims=True)
    places = (columns - low) / np.maximum(high - low, 1e-300)
    for ends in places, 1 - places:
        beyond = doubted & (ends > 1) & (ends < BEND_REACH)
        for at in np.flatnonzero(beyond.any(axis=1)):
            misses = residuals.values[beyond[at]]
            # A wrong cell has an ordinary y, so the bend must also beat the median.
            unexplained = (
                np.minimum(np.abs(misses), np.abs(residuals.y[beyond[at]] - np.median(residuals.y))) / 2
            )
            for bend in _bends(ends[at], residuals.values, sound, beyond[at]):
                found[beyond[at]] |= np.abs(misses - bend) < unexplained
    return found


def _bends(places: Floats, residuals: Floats, sound: Mask, beyond: Mask) -> list[Floats]:
    """At the rows `beyond`, each curve that the sound rows' residuals clearly follow: growth or a plateau.

    `places` run from 0 to 1 over the sound rows.
    """
    found, rows = [], sound | beyond
    x, inner = places[rows], sound[rows]
    for curve in x**2, np.exp(3 * x), np.log(x + 0.03):
        design = np.column_stack([np.ones(len(x)), x, curve])
        inverse = np.linalg.pinv(design[inner])
        coef = inverse @ residuals[sound]
        left = residuals[sound] - design[inner] @ coef
        if coef[2] ** 2 > BEND_SCORE**2 * (inverse[2] @ inverse[2]) * (left @ left) / (len(left) - 3):
            found.append(design[~inner] @ coef)
    return found
