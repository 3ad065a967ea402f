"""Which cells lie far outside their column, with nothing in their row to account for that."""

import numpy as np

from steadfit.arrays import TINY, Floats, Mask, tie_bounds, typical_sd
from steadfit.tuning.constants import CELL_REACH, CELL_SCORE, FEWEST_OF_A_KIND
from steadfit.tuning.extremes import rms_limit
from steadfit.tuning.regions import rank_terms

# With more numeric columns than this, or than a quarter of the rows, they cannot predict each other.
MOST_PREDICTORS = 200


def limits_of(columns: Floats, copies: Floats, y: Floats) -> tuple[Floats, Floats]:
    """The lowest and highest cell of each column that is not far."""
    ordered, count = np.sort(columns, axis=1), columns.shape[1]
    lower, middle, upper = ordered[:, [count // 5, count // 2, -1 - count // 5]].T
    # About five standard deviations: most columns end well inside, and need no closer look.
    low, high = lower - 2.7 * (upper - lower), upper + 2.7 * (upper - lower)
    for at in np.flatnonzero((ordered[:, 0] < low) | (ordered[:, -1] > high)):
        varied = columns[at] != middle[at]
        limit = rms_limit(columns[at, varied] - middle[at], copies[varied], CELL_REACH)
        low[at], high[at] = min(low[at], middle[at] - limit), max(high[at], middle[at] + limit)
    far = (columns < low[:, None]) | (columns > high[:, None])
    if not far.any():
        return low, high
    deviations = columns - middle[:, None]
    contradicted, borne_out = beside_y(deviations, far, y)
    plausible = borne_out | (far & ~unpredictable(deviations, far, copies) & ~contradicted)
    return (
        np.minimum(low, columns.min(axis=1, where=plausible, initial=np.inf)),
        np.maximum(high, columns.max(axis=1, where=plausible, initial=-np.inf)),
    )


def unpredictable(deviations: Floats, far: Mask, copies: Floats) -> Mask:
    """The far cells that neither their column's tail nor their row's other cells account for.

    On a log scale, each column is regressed on the others. Far cells leave the regression from the outside
    in, so that a sizeable cluster of them stays. A few among many rows are no cluster, and never enter it.
    """
    logs = np.arcsinh(deviations / np.array([typical_sd(column, copies) for column in deviations])[:, None])
    together = len(logs) <= min(MOST_PREDICTORS, len(copies) / 4)
    few = far & (far.sum(axis=1, keepdims=True) < min(FEWEST_OF_A_KIND, len(copies) / 7))
    found = np.zeros_like(far)
    while (weights := copies * ~(found | few).any(axis=0)).any():
        shares = weights / weights.sum()
        centred = logs - (logs @ shares)[:, None]
        variances = centred**2 @ shares + 1e-9
        scores = centred / np.sqrt(variances)[:, None]
        if together:
            precision = np.linalg.inv((scores * shares) @ scores.T + 0.05 * np.eye(len(logs)))
            scores = precision @ scores / np.sqrt(precision.diagonal())[:, None]
        new = far & ~found & (scores * np.sign(deviations) > CELL_SCORE)
        if not new.any():
            break
        found |= new
    return found


def beside_y(deviations: Floats, far: Mask, y: Floats) -> tuple[Mask, Mask]:
    """Of the far cells that share an end of their column: those that y contradicts, and those it bears out.

    The ranks of y are regressed on those of the columns, which suits any monotone relation. The likelihood
    of the cells' own ranks is set against that of any rank, since errors strike at random.
    """
    contradicted, borne_out, near = np.zeros_like(far), np.zeros_like(far), ~far.any(axis=0)
    if len(far) > MOST_PREDICTORS or np.count_nonzero(near) < 3:
        return contradicted, borne_out
    both = np.vstack([deviations, y])
    ranks = rank_terms(both.argsort(axis=1), *tie_bounds(np.sort(both, axis=1)))[0].astype(float)
    ranks -= ranks[:, near].mean(axis=1, keepdims=True)
    gram = ranks[:, near] @ ranks[:, near].T
    # The ridge is a prior that the columns explain half of y.
    slopes = np.linalg.solve(gram[:-1, :-1] + len(far) * np.eye(len(far)), gram[-1, :-1])
    variance = (gram[-1, -1] - slopes @ gram[-1, :-1]) / np.count_nonzero(near) + 1e-6
    residuals = ranks[-1] - slopes @ ranks[:-1]
    for column in np.flatnonzero(far.sum(axis=1) > 1):
        without, ratio = residuals + slopes[column] * ranks[column], slopes[column] ** 2 / variance
        nats = ((without**2 / (1 + ratio) - residuals**2) / variance + np.log1p(ratio)) / 2
        for end in far[column] & (deviations[column] < 0), far[column] & (deviations[column] > 0):
            if np.count_nonzero(end) > 1:
                # Wrong cells would flatten the slope. The more it explains, the more evidence they need.
                support, needed = nats[end].sum(), np.log(ratio + TINY)
                contradicted[column, end] = support < needed
                borne_out[column, end] = support > max(needed, CELL_SCORE**2 / 2)
    return contradicted, borne_out
