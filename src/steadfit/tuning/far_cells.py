"""Which cells lie far outside their column, with nothing in their row to account for that."""

import numpy as np

from steadfit.arrays import TINY, Floats, Mask, tie_bounds, typical_sd
from steadfit.tuning.constants import BEND_REACH, CELL_REACH, CELL_SCORE, FEWEST_OF_A_KIND, SMALLEST_PART
from steadfit.tuning.extremes import rms_limit
from steadfit.tuning.regions import rank_terms

# With more numeric columns than this, or than a quarter of the rows, they cannot predict each other.
MOST_PREDICTORS = 200


def limits_of(columns: Floats, copies: Floats, y: Floats) -> tuple[Floats, Floats]:
    """The lowest and highest cell of each column that is not far."""
    ordered, count = np.sort(columns, axis=1), columns.shape[1]
    lower, middle, upper = ordered[:, [count // 7, count // 2, -1 - count // 7]].T
    # With over a seventh of the cells beyond a gap, these quantiles would lie among them.
    fifths, between = ordered[:, [count // 5, -1 - count // 5]].T, np.arange(count // 7, count // 5 + 1)
    gaps = np.abs(np.diff(ordered[:, [between, -1 - between]])).max(axis=(1, 2), initial=0.0)
    lower, upper = np.where(gaps > 4 * (fifths[1] - fifths[0]), fifths, (lower, upper))
    # About five standard deviations: most columns end well inside, and need no closer look.
    low, high = lower - 2 * (upper - lower), upper + 2 * (upper - lower)
    for at in np.flatnonzero((ordered[:, 0] < low) | (ordered[:, -1] > high)):
        varied = columns[at] != middle[at]
        limit = rms_limit(columns[at, varied] - middle[at], copies[varied], CELL_REACH)
        low[at], high[at] = min(low[at], middle[at] - limit), max(high[at], middle[at] + limit)
    far = (columns < low[:, None]) | (columns > high[:, None])
    if not far.any():
        return low, high
    deviations = columns - middle[:, None]
    ordinary, extreme = beside_y(deviations, far, y)
    doubted = ordinary | unpredictable(deviations, far, copies) | against_the_trend(deviations, far, y)
    plausible = extreme | repeated(deviations, far) | (far & ~doubted)
    return (
        np.minimum(low, columns.min(axis=1, where=plausible, initial=np.inf)),
        np.maximum(high, columns.max(axis=1, where=plausible, initial=-np.inf)),
    )


def repeated(deviations: Floats, far: Mask) -> Mask:
    """The far cells that several rows share, as slips do not, and that are not as far as codes are."""
    found, sizes = np.zeros_like(far), np.abs(deviations)
    for column in np.flatnonzero(far.sum(axis=1) >= FEWEST_OF_A_KIND):
        _, places, counts = np.unique(deviations[column], return_inverse=True, return_counts=True)
        near = sizes[column] < BEND_REACH * sizes[column, ~far[column]].max()
        found[column] = far[column] & near & (counts[places] >= FEWEST_OF_A_KIND)
    return found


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
    """Errors strike rows of any y. So each end of a column is judged by the ranks of y in its far rows.

    Returns the far cells where y is more ordinary than in the tenth of rows before them, and those where it
    is extreme.
    """
    ordered, ordinary, extreme = np.sort(y), np.zeros_like(far), np.zeros_like(far)
    ranks = (ordered.searchsorted(y) + ordered.searchsorted(y, "right")) / (2 * len(y)) - 0.5
    for column in np.flatnonzero(far.any(axis=1)):
        for side in (-1, 1):
            values, near = side * deviations[column], ~far[column]
            if (ends := ~near & (values > 0)).any():
                tenth = near & (values >= np.quantile(values[near], 0.9))
                before, mean = ranks[tenth].mean(), ranks[ends].mean()
                # Ranks at random have a variance of 1/12.
                chance, of_tenth = (CELL_SCORE / (12 * each.sum()) ** 0.5 for each in (ends, tenth))
                edge, beyond = abs(before), np.sign(before) * mean
                falls_short = edge - beyond > max(edge / 2, np.hypot(chance, of_tenth))
                ordinary[column] |= ends & (falls_short and beyond > -chance)
                extreme[column] |= ends & (beyond > max(0.4, chance))
    return ordinary, extreme


def against_the_trend(deviations: Floats, far: Mask, y: Floats) -> Mask:
    """The small clusters of far cells whose y is likelier if their true values could be any.

    This sees a few wrong cells that `beside_y` cannot, where the columns together predict y well. The ranks
    of y are regressed on theirs, which suits any monotone relation.
    """
    found, near = np.zeros_like(far), ~far.any(axis=0)
    clustered = np.flatnonzero(far.sum(axis=1) > 1)
    if not (len(clustered) and near.any()) or len(far) > MOST_PREDICTORS:
        return found
    both = np.vstack([deviations, y])
    ranks = rank_terms(both.argsort(axis=1), *tie_bounds(np.sort(both, axis=1)))[0].astype(float)
    ranks -= ranks[:, near].mean(axis=1, keepdims=True)
    gram = ranks[:, near] @ ranks[:, near].T
    # The ridge is a prior that the columns explain half of y.
    slopes = np.linalg.solve(gram[:-1, :-1] + len(far) * np.eye(len(far)), gram[-1, :-1])
    variance = (gram[-1, -1] - slopes @ gram[-1, :-1]) / np.count_nonzero(near) + 1e-6
    residuals = ranks[-1] - slopes @ ranks[:-1]
    for column in clustered:
        without, explained = residuals + slopes[column] * ranks[column], slopes[column] ** 2 / variance
        nats = ((without**2 / (1 + explained) - residuals**2) / variance + np.log1p(explained)) / 2
        # Wrong cells would flatten the slope. The more it explains, the more evidence they need.
        needed = np.log(explained + TINY)
        for end in far[column] & (deviations[column] < 0), far[column] & (deviations[column] > 0):
            found[column, end] = 1 < np.count_nonzero(end) < SMALLEST_PART and nats[end].sum() < needed
    return found
