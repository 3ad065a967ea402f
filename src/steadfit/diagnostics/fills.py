"""What filled cells cost in certainty: wider bands for their rows, and wider intervals for coefficients."""

from collections.abc import Callable, Collection
from statistics import NormalDist
from typing import Any

import numpy as np

from steadfit.arrays import Floats
from steadfit.fitting.training import Context
from steadfit.inference.band import Band
from steadfit.inference.left_out import LeftOutRows
from steadfit.terms.encoding import Encoding
from steadfit.terms.filling import FEWEST_FOR_EFFECT, Gap, holes_in

# The level at which the band is set against the residuals of a gap's rows.
CHECKED_LEVEL = 0.9

Predict = Callable[[Any], Floats]
"""From the matrix to one prediction for each row."""


def gap_factors(context: Context, band: Band, left_out: LeftOutRows) -> dict[str, float]:
    """For each gap with an effect and enough rows, the factor on the band's width that those rows call for.

    A gap has an effect because its cells are unlike the known ones. So the variance of a fill says little
    about its rows: the cell may not even exist, and the band's spread may already follow the gap's column.
    """
    training, rows, found = context.training, left_out.rows, dict[str, float]()
    if not (rows and context.encoding and (count := len(context.encoding.effects))):
        return found
    expanded, link = context.expand(rows), training.estimate.problem.link
    low, high = band.limits(rows, expanded, link, CHECKED_LEVEL, context.unresolved(expanded)).T
    targets = link.predict(expanded.linear(band.coef)) + left_out.residuals
    needed = np.nan_to_num(np.abs(2 * targets - low - high) / np.where(high > low, high - low, np.inf))
    marks = training.origin.matrix_of(rows)[:, -count:]
    for name, own in zip(context.encoding.named_effects, marks.T > 0.5, strict=True):
        if np.count_nonzero(own) >= FEWEST_FOR_EFFECT:
            found[name] = max(float(np.quantile(needed[own], CHECKED_LEVEL, method="weibull")), 1.0)
    return found


def fill_variances(encoding: Encoding, predict: Predict, cells: Any, exempt: Collection[Gap] = ()) -> Floats:
    """The variance of each row's prediction over the values that its missing cells might have.

    Cells of the `exempt` gaps add none.
    """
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
    for gap in exempt:
        slopes[np.ix_(filling.rows_with(gap, cells[holed]), joint.columns == gap.column)] = 0.0
    variances[holed] = joint.variances(holes, slopes)
    return variances


def usual_variances(encoding: Encoding, predict: Predict, exempt: Collection[Gap] = ()) -> Floats:
    """For each jointly filled column, what its holes added to the variance of the fitted rows on average."""
    assert encoding.filling
    joint, found = encoding.filling.joint, []
    for column, share in zip(joint.columns, joint.missing, strict=True):
        row = np.where(np.arange(len(encoding.filling.medians)) == column, np.nan, encoding.filling.medians)
        found.append(share * fill_variances(encoding, predict, row[None], exempt)[0] if share else 0.0)
    return np.array(found)


def stretched(limits: Floats, factors: Floats) -> Floats:
    """Each band about its middle."""
    return limits + ((factors - 1) * (limits[:, 1] - limits[:, 0]) / 2)[:, None] * [-1, 1]


def widened(limits: Floats, variances: Floats, usual: Floats | float, level: float) -> Floats:
    """Bands with the variance that their fills add, less the `usual` part that they hold already."""
    half, z = (limits[:, 1] - limits[:, 0]) / 2, NormalDist().inv_cdf((1 + level) / 2)
    extra = np.maximum(z**2 * variances - np.minimum(z**2 * usual, half**2), 0.0)
    growth = np.hypot(half, np.sqrt(extra)) - half
    return limits + growth[:, None] * [-1, 1]


def inflation(encoding: Encoding, predict: Predict, scale: float, rows: int) -> float:
    """The factor on the coefficients' covariance for the error of the filling model itself.

    The residuals show the variance v that a column's holes add, but not that the regression which fills them
    was estimated. With a share f missing and m of n rows used for it, that acts like v·f/(1 − f)·n/m more.
    """
    assert encoding.filling
    joint, usual = encoding.filling.joint, usual_variances(encoding, predict)
    odds = joint.missing / np.maximum(1 - joint.missing, 1 / joint.rows)
    return 1 + max(rows / joint.rows, 1.0) * float(usual @ odds) / max(scale**2, float(usual.sum()), 1e-300)
