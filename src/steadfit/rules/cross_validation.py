"""The tube width by cross-validation, for any model."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from steadfit.arrays import Floats, Indices, typical_size
from steadfit.rules.inputs import distinct_rows, finite_array, finite_matrix, frequencies
from steadfit.settings import check_number

# Errors are capped at this many typical errors, so that gross ones cannot decide the choice.
ERROR_CAP = 7.0


def cv_epsilon(
    fit_predict: Callable[[float, Indices, Indices], Floats],
    y: ArrayLike,
    weights: ArrayLike | None,
    sigma: float,
    X: Any = None,
    folds: int = 5,
    widths: int = 10,
) -> float:
    """Of `widths` values of ε from 0 to 2σ, the one with the least squared error on held-out rows.

    `fit_predict(epsilon, train, test)` fits the rows numbered `train`, with their weights, and predicts
    the rows numbered `test`. It gets each fold's widths in a run, the widest first, so it can warm-start.
    Distinct rows are dealt to the folds in order of y; without X, rows of equal y count as identical.
    """
    values = finite_array("y", y)
    counts = frequencies(weights, len(values))
    check_number("sigma", sigma, closed=True)
    check_number("folds", folds, 2, closed=True)
    check_number("widths", widths, 2, closed=True)
    rows = counts.nonzero()[0]
    ranks = distinct_rows(None if X is None else finite_matrix(X, len(values))[rows], values[rows])
    if not sigma or not ranks.any():
        return 0.0
    candidates = np.linspace(2 * sigma, 0, widths)
    residuals = np.empty((widths, len(rows)))
    for fold in np.unique(ranks % folds):
        held = ranks % folds == fold
        train, test = rows[~held], rows[held]
        residuals[:, held] = [
            values[test] - fit_predict(float(epsilon), train, test) for epsilon in candidates
        ]
    cap = ERROR_CAP * max(sigma, min(typical_size(row, counts[rows]) for row in residuals))
    scores = (residuals.clip(-cap, cap) / cap) ** 2 @ counts[rows]
    return float(candidates[(scores <= scores.min() * (1 + 1e-7)).argmax()])
