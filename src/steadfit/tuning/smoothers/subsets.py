"""Deterministic guesses at which rows are free of errors, for the resistant start."""

import numpy as np

from steadfit.arrays import TINY, Floats, Mask
from steadfit.linalg import damped_inverse_root
from steadfit.tuning.sample import Sample

# From this width on every guess is costly, and the default makes do with the most promising.
MANY_COLUMNS = 25


def clean_candidates(sample: Sample, intercepts: int, thorough: bool) -> Floats:
    """Sets of rows, one of which should be nearly free of errors: 0/1 weights, one set in each row."""
    columns, y, weights = sample.columns, sample.rows.y, sample.rows.weights
    count, width = sample.rows.shape
    root = damped_inverse_root(sample.rows.design.gram(weights) + 1e-8 * count * np.eye(width))
    white = root @ columns
    residuals = y - (white @ (weights * y)) @ white
    leverage = np.einsum("ij,ij->j", white, white)
    lavish = thorough or width < MANY_COLUMNS
    orders = [np.zeros(count), leverage, np.abs(y), np.abs(residuals)]
    if count >= 3 * width:
        views = _views(columns[intercepts:], y, white, residuals, leverage, lavish)
        # Each guess costs rows × columns², so with many columns only the most promising views are kept.
        most = max(3, 2000 // width) if thorough else 3 if lavish else 1
        if not thorough or len(views) > most:
            views = views[np.argsort(-_best_splits(views)[0], kind="stable")[:most]]
        orders = [*orders[: 4 if lavish else 2], *views, *-views]
    subsets = _lower_half(np.array(orders))
    if thorough and count > 2 * width and width < 30:
        draws = np.random.default_rng(0).random((200, count))
        subsets = np.vstack([subsets, draws <= np.partition(draws, width, axis=1)[:, width, None]])
    return subsets.astype(float)


def _lower_half(values: Floats) -> Mask:
    middle = values.shape[-1] // 2
    median = np.partition(values, middle, axis=-1)[..., middle, None]
    return values <= median + 1e-9 * np.abs(median)


def _views(
    columns: Floats, y: Floats, white: Floats, residuals: Floats, leverage: Floats, lavish: bool
) -> Floats:
    """Projections of the rows in which a group of errors may stand apart.

    Besides the columns themselves: the directions of most variance and most skewness and, if `lavish`, of
    extreme kurtosis and of extreme sensitivity of the fit to single rows (Peña and Yohai).
    """
    joint = _standardised(np.vstack([columns, y]))
    views = [joint, residuals, _widest(joint), (white @ (leverage - leverage.mean())) @ white]
    for emphasis in (leverage, (residuals / (np.abs(residuals).max() + TINY)) ** 2) if lavish else ():
        views.append(np.linalg.eigh((white * emphasis) @ white.T)[1][:, [0, -1]].T @ white)
    return np.vstack(views)


def _widest(rows: Floats) -> Floats:
    """Roughly the first principal component of standardised variables, one in each row."""
    widest = rows[-1]
    for _ in range(4):
        widest = (rows @ widest) @ rows
    return widest


def _standardised(rows: Floats) -> Floats:
    centred = rows - rows.mean(axis=1, keepdims=True)
    return centred / (np.sqrt(np.einsum("ij,ij->i", centred, centred))[:, None] + TINY)


def _best_splits(views: Floats) -> tuple[Floats, Floats]:
    """The share of each view's variance that a split in two can explain (0 for dummies), and where."""
    ordered = np.sort(views, axis=1)
    centred = ordered - ordered.mean(axis=1, keepdims=True)
    count = views.shape[1]
    below = np.arange(1, count)
    between = centred.cumsum(axis=1)[:, :-1] ** 2 * (count / (below * (count - below)))
    share = between.max(axis=1) / (np.einsum("ij,ij->i", centred, centred) + TINY)
    return np.where(share < 1 - 1e-9, share.round(9), 0.0), ordered[
        np.arange(len(views)), between.argmax(axis=1)
    ]


def main_cluster(columns: Floats) -> Mask | None:
    """The larger group, if the rows fall into two that lie well apart in the measured columns."""
    lowest, highest = columns.min(axis=1, keepdims=True), columns.max(axis=1, keepdims=True)
    views = _standardised(columns[((columns > lowest) & (columns < highest)).any(axis=1)])
    if not len(views):
        return None
    views = np.vstack([views, _widest(views)])
    shares, cuts = _best_splits(views)
    best = shares.argmax()
    if shares[best] < 0.85:
        return None
    lower = views[best] <= cuts[best]
    return lower if lower.mean() > 0.5 else ~lower
