"""What filled cells cost in certainty: wider bands for their rows, and wider intervals for coefficients."""

from collections.abc import Callable
from statistics import NormalDist
from typing import Any

import numpy as np

from steadfit.arrays import Floats
from steadfit.terms.encoding import Encoding
from steadfit.terms.filling import holes_in

Predict = Callable[[Any], Floats]
"""From the matrix to one prediction for each row."""


def fill_variances(encoding: Encoding, predict: Predict, cells: Any) -> Floats:
    """The variance of each row's prediction over the values that its missing cells might have."""
    variances, filling = np.zeros(cells.shape[0]), encoding.filling
    rows, columns = holes_in(filling.marked(cells)) if filling else ((), ())
    if not filling or not len(rows):
        return variances
    joint, (holed, row_at) = filling.joint, np.unique(rows, return_inverse=True)
    filled, slopes = filling.filled(cells[holed]), np.zeros((len(holed), len(joint.columns)))
    steps = joint.scales / np.sqrt(joint.precision.diagonal())
    holes = np.tile(np.isin(joint.columns, filling.unread), (len(holed), 1))
    for at in np.flatnonzero(np.isin(joint.columns, columns)).tolist():
        column = joint.columns[at]
        holes[some := row_at[columns == column], at] = True
        moved, each = filled[some], (np.arange(len(some)), np.full(len(some), column))
        ends = np.clip(moved[each] + [[-steps[at]], [steps[at]]], joint.low[at], joint.high[at])
        outcomes = []
        for end in ends:
            moved[each] = end
            outcomes.append(predict(encoding.expanded(moved)))
        slopes[some, at] = (outcomes[1] - outcomes[0]) / np.maximum(ends[1] - ends[0], 1e-9 * steps[at])
    variances[holed] = joint.variances(holes, slopes)
    return variances


def usual_variances(encoding: Encoding, predict: Predict) -> Floats:
    """For each jointly filled column, what its holes added to the variance of the fitted rows on average."""
    assert encoding.filling
    joint, found = encoding.filling.joint, []
    for column, share in zip(joint.columns, joint.missing, strict=True):
        row = np.where(np.arange(len(encoding.filling.medians)) == column, np.nan, encoding.filling.medians)
        found.append(share * fill_variances(encoding, predict, row[None])[0] if share else 0.0)
    return np.array(found)


def widened(limits: Floats, variances: Floats, usual: Floats | float, level: float) -> Floats:
    """Bands with the variance that their fills add, less the `usual` part that they hold already."""
    half, z = (limits[:, 1] - limits[:, 0]) / 2, NormalDist().inv_cdf((1 + level) / 2)
    extra = np.maximum(z**2 * variances - np.minimum(z**2 * usual, half**2), 0.0)
    growth = np.hypot(half, np.sqrt(extra)) - half
    return limits + growth[:, None] * [-1, 1]


def inflation(encoding: Encoding, usual: Floats, scale: float, rows: int) -> float:
    """The factor on the coefficients' covariance for the error of the filling model itself.

    The residuals show the variance v that a column's holes add, but not that the regression which fills them
    was estimated. With a share f missing and m of n rows used for it, that acts like v·f/(1 − f)·n/m more.
    """
    assert encoding.filling
    joint = encoding.filling.joint
    odds = joint.missing / np.maximum(1 - joint.missing, 1 / joint.rows)
    return 1 + max(rows / joint.rows, 1.0) * float(usual @ odds) / max(scale**2, float(usual.sum()), 1e-300)
