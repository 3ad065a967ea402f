"""Cells that are ordinary for their column, but far from what the rest of their row predicts.

Such a row has so much leverage that its miss would pass for the fit's own error, and then turn the fit.
"""

import numpy as np

from steadfit.arrays import Mask
from steadfit.tuning.constants import CELL_MARGIN, CELL_REACH
from steadfit.tuning.marginals import Marginals
from steadfit.tuning.smoothers.base import LeftOut
from steadfit.tuning.verdict import surprise


def with_odd_cell(left_out: LeftOut, fitted: Mask, marginals: Marginals) -> Mask:
    """The rows whose y is clearly likelier with the predicted value in place of such a cell.

    With H the normal matrix without the row, its cell j lies (H⁻¹x)ⱼ/H⁻¹ⱼⱼ from the regression of that
    column on the others, whose residual variance is 1/(n·H⁻¹ⱼⱼ).
    """
    sample, fit, table, found = marginals.sample, left_out.fit, marginals.table, np.zeros_like(fitted)
    count = float(sample.rows.weights @ fitted)
    rows = np.flatnonzero((count * left_out.spreads > CELL_REACH**2) & ~marginals.far & ~marginals.tied)
    if not len(rows) or fit.root is None or marginals.local or not fit.linear:
        return found
    columns = marginals.cells.numbers[table.measured[: table.numbers]]
    residuals, spreads = left_out.residuals[rows], left_out.spreads[rows]
    own = (sample.own_weights * fitted)[rows]
    # Sherman and Morrison's formula takes each fitted row out.
    inside = fit.root[:, columns].T @ (fit.root @ sample.columns[:, rows])
    outside = inside * (1 + own * spreads)
    diagonal = np.sum(fit.root[:, columns] ** 2, axis=0)[:, None] + own * inside * outside
    slopes = fit.coef[columns, None] - own * inside * residuals
    mended = surprise(residuals + slopes * outside / diagonal, fit.variance + slopes**2 / (count * diagonal))
    gains = surprise(residuals, fit.variance * (1 + spreads)) - mended
    found[rows] = ((count * outside**2 > CELL_REACH**2 * diagonal) & (gains > 2 * CELL_MARGIN)).any(axis=0)
    return found
