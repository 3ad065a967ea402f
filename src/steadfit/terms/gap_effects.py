"""Whether being missing tells something of y that the filled predictors do not."""

import numpy as np

from steadfit.arrays import Floats, Mask
from steadfit.terms.resistant import rough_fit

FEWEST_ROWS = 3
MOST_EFFECTS = 50


def telling(predictors: Floats, gaps: Mask, y: Floats) -> list[int]:
    """Which rows of `gaps` to fit, taken one at a time by a score test on the ranks of residuals.

    Ranks keep a gross error from making or hiding an effect. `predictors` are standardised.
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
        statistics = (
            (own @ (scores - 0.5)) ** 2 / (variances * np.maximum(lengths, 0.5)) * (sizes >= FEWEST_ROWS)
        )
        if statistics[best := int(statistics.argmax())] < hurdle:
            break
        chosen.append(best)
        own -= np.outer(own @ own[best] / lengths[best], own[best])
    return chosen
