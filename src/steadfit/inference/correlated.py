"""Covariances where rows of one group, or rows near in time, share part of their noise."""

from functools import partial
from typing import NamedTuple

import numpy as np

from steadfit.arrays import TINY, Floats, Indices, Mask
from steadfit.data.rows import Rows
from steadfit.inference.keyed import Keyed, by_place, groups, pairs, periods, second_groups
from steadfit.inference.results import Errors, Unavailable
from steadfit.inference.sandwich import FULL_LEVERAGE, Sandwich, ScoreFunction

# With more groups than this, or more cells in all their XᵀX, one factor corrects for them all (CR1).
MOST_GROUPS = 10_000
MOST_CELLS = 2 * 10**7
LEAST_PERIODS = 3
# As Andrews and Monahan advise, since recolouring divides by 1 − ρ.
HIGHEST_CORRELATION = 0.97
# Residuals of unrelated random walks have T·(1 − ρ) under about this, plus so much for each column, in 99 of
# 100 series (Phillips and Ouliaris). A short series shows that only if ρ itself is high.
UNIT_ROOT, UNIT_ROOT_PER_COLUMN, PERSISTENT = 15.0, 7.0, 0.6


class Influence(NamedTuple):
    """What groups or periods tell about some contrasts."""

    moves: Floats
    """Each group's influence on each contrast: its CR2-corrected score times the inverse Hessian."""
    unseen: Floats
    """The covariance along directions that one group alone settles, were its rows independent."""
    freedom: Floats
    residuals: Floats
    """Each group's summed ψ(e), over the root of its weight."""

    @property
    def covariance(self) -> Floats:
        return self.moves.T @ self.moves + self.unseen

    @property
    def rests_on_one(self) -> Mask:
        """The contrasts for which there is no second group to compare with, as with one treated group."""
        return self.unseen.diagonal() > (self.moves**2).sum(axis=0) / 2


def covariance(found: Sandwich, contrasts: Floats) -> tuple[Floats, Floats, Errors] | Unavailable | None:
    """With the degrees of freedom, which are NaN where no error can be trusted. None for independent rows."""
    data, some = found.problem.data, found.problem.data.sample(1)
    by_time = None if some.time is None else Keyed.of(data, periods(data))
    if some.group is None:
        if by_time and len(by_time.labels) < LEAST_PERIODS:
            return Unavailable(f"Standard errors along a time need {LEAST_PERIODS} different times or more.")
        return (*_serial(by_time, found, contrasts), "Newey-West") if by_time else None
    ways = [Keyed.of(data, keys) for keys in (groups, second_groups)[: 1 + (some.second_group is not None)]]
    if min(len(way.labels) for way in ways) < 2:
        return Unavailable("There are no standard errors: all fitted rows are in one group.")
    influences = [_influence(way, found, contrasts) for way in ways]
    trusted = np.where(np.any([each.rests_on_one for each in influences], axis=0), np.nan, 1.0)
    if len(ways) == 1 and by_time and len(by_time.labels) >= LEAST_PERIODS:
        ways, influences = [*ways, by_time], [*influences, _influence(by_time, found, contrasts)]
    if len(ways) == 1:
        return influences[0].covariance, influences[0].freedom * trusted, "CR2"
    both = _influence(Keyed.of(data, partial(pairs, ways[0].keys, ways[1].keys)), found, contrasts)
    combined, freedom = _two_way(influences[0], influences[1], both.covariance)
    return combined, freedom * trusted, "two-way CR2"


def _two_way(first: Influence, second: Influence, both: Floats) -> tuple[Floats, Floats]:
    """Cameron, Gelbach and Miller: the sum for the two ways, less that for their cells, counted twice.

    Where chance leaves no positive variance, the cells stay counted twice.
    """
    one, other = first.covariance, second.covariance
    combined = one + other - both
    combined += np.diag(both.diagonal() * (combined.diagonal() <= 0))
    variances = np.maximum(combined.diagonal(), TINY)
    doubt = (one.diagonal() / variances) ** 2 / first.freedom + (
        other.diagonal() / variances
    ) ** 2 / second.freedom
    return combined, np.maximum(1 / (doubt + TINY), np.minimum(first.freedom, second.freedom))


def _serial(keyed: Keyed, found: Sandwich, contrasts: Floats) -> tuple[Floats, Floats]:
    """For periods in order. Rows of one period are a group, as in Driscoll and Kraay.

    Each contrast's series is whitened by an AR(1) filter, weighed by Bartlett's kernel and recoloured.
    """
    moves, unseen, freedom, residuals = _influence(keyed, found, contrasts)
    count, columns = len(moves), contrasts.shape[1]
    sizes = np.maximum(np.linalg.norm(moves, axis=0), TINY)
    series = moves / sizes
    lagged = _autocorrelation(series)
    white = series[1:] - lagged * series[:-1]
    # A filter that was fitted to a slow swing under quick noise leaves a long, faint tail.
    width = max(_bandwidth(white), _bandwidth(series))
    # The products of sums over every window of this width carry Bartlett's weights.
    running = np.pad(white, ((width, width - 1), (0, 0))).cumsum(axis=0)
    # Kendall's correction: a sample's autocorrelation is too low by (1 + 3ρ)/T.
    rho = (lagged + (1 + 3 * lagged) / count).clip(-HIGHEST_CORRELATION, HIGHEST_CORRELATION)
    memory = (1 + rho) / (1 - rho)
    # The fit absorbs slow swings of the noise: for each coefficient, about as many rows as one swing lasts.
    absorbed = (memory - 1).clip(0) * columns / max(found.hessian.count, count)
    left = np.maximum(1 - (width - 1) / count - absorbed, 0.25)
    windows = (running[width:] - running[:-width]) * (sizes / (1 - rho) / np.sqrt(width * left))
    # Satterthwaite: the relative variances of the squares, of the kernel's lags and of 1/(1 − ρ)² add up.
    doubt = 1 / freedom + (2 / 3 * (width - 1) + 2 * memory) / count
    # Where the noise never returns to a mean, no correction holds for a column that is persistent too.
    persistence = float(_autocorrelation(residuals))
    if (
        count * (1 - persistence) < UNIT_ROOT + UNIT_ROOT_PER_COLUMN * min(columns, 5)
        and persistence > PERSISTENT
    ):
        doubt[lagged > PERSISTENT / 2] = np.nan
    return windows.T @ windows * count / (count - 1) + unseen, 1 / doubt


def _autocorrelation(series: Floats) -> Floats:
    return (series[1:] * series[:-1]).sum(axis=0) / np.maximum((series[:-1] ** 2).sum(axis=0), TINY)


def _bandwidth(white: Floats) -> int:
    """Newey and West's rule of 1994, on the autocovariances of all the series together."""
    count = len(white)
    lags = np.arange(1, min(int(3 * (count / 100) ** (2 / 9)), count - 1) + 1)
    products = np.array([np.vdot(white[lag:], white[:-lag]) for lag in lags])
    variance = np.vdot(white, white)
    ratio = 2 * (lags @ products) / max(variance + 2 * products.sum(), 0.1 * variance, TINY)
    return 1 + min(int(1.1447 * (ratio**2 * count) ** (1 / 3)), count // 4)


def _influence(keyed: Keyed, found: Sandwich, contrasts: Floats) -> Influence:
    """Bell and McCaffrey's CR2: with H a group's share of the Hessian, its score is scaled by (I − H)^−½.

    The degrees of freedom are Satterthwaite's, so they fall where few groups decide a contrast.
    """
    hessian, directions = found.hessian, contrasts @ found.influence
    root, count, width = hessian.root, len(keyed.labels), contrasts.shape[1]
    singly = count <= MOST_GROUPS and count * width**2 <= MOST_CELLS
    sums = keyed.sums(partial(_group_sums, found.scores, singly))
    scores, residuals = sums[:, 2 : width + 2] @ root.T, sums[:, 0] / np.sqrt(sums[:, 1])
    if not singly:
        growth = count / (count - 1) * (hessian.count - 1) / max(hessian.count - len(root), 1.0)
        moves = scores @ directions.T * growth**0.5
        # So small a variance is that of a group's own dummy, whose residuals add up to zero.
        alone = ((contrasts @ found.covariance) * contrasts).sum(axis=1)
        unseen = np.diag(alone * ((moves**2).sum(axis=0) < alone / 4))
        return Influence(moves, unseen, np.full(len(contrasts), count - 1.0), residuals)
    shares, axes = np.linalg.eigh(root @ sums[:, width + 2 :].reshape(-1, width, width) @ root.T)
    shares *= hessian.factor
    exact = shares > FULL_LEVERAGE
    stretch = ~exact / np.sqrt(np.where(exact, 1.0, 1 - shares))
    along = directions @ axes
    moves = np.einsum("gca,ga->gc", along, np.einsum("gpa,gp->ga", axes, scores) * stretch)
    hidden = along.transpose(0, 2, 1)[exact]
    along /= np.maximum(np.linalg.norm(directions, axis=1), TINY)[:, None]
    own = np.einsum("gca,ga->cg", along**2, shares * ~exact)
    shared = ((along * (shares * stretch)[:, None]) @ axes.transpose(0, 2, 1)).transpose(1, 0, 2)
    # The groups' squared moves have the covariance diag(own), less shared·sharedᵀ off the diagonal.
    crossed = [np.sum((part.T @ part) ** 2) - np.sum((part**2).sum(axis=1) ** 2) for part in shared]
    freedom = own.sum(axis=1) ** 2 / np.maximum((own**2).sum(axis=1) + crossed, 1e-20)
    unseen = hidden.T @ hidden * found.pooled / hessian.factor
    return Influence(moves, unseen, freedom.clip(1.0, count - 1), residuals)


def _group_sums(scores: ScoreFunction, singly: bool, rows: Rows, places: Indices, count: int) -> Floats:
    """Each group's summed ψ(e) and weight, its score and, if groups are corrected `singly`, its XᵀWX."""
    from scipy.sparse import csc_array

    score, slope = scores.of(rows)
    weights, width = rows.weights * slope, rows.shape[1]
    summing = csc_array((weights * score, places, np.arange(len(places) + 1)), (count, len(places)))
    design = rows.design
    summed = (summing @ design.matrix).toarray() if hasattr(design, "matrix") else summing @ design.to_array()
    sums = np.hstack([by_place(np.stack((rows.weights * score, rows.weights)), places, count), summed])
    if not singly:
        return sums
    members = np.split(places.argsort(), np.bincount(places).cumsum())[:count]
    grams = [design.take(some).gram(weights[some] * slope[some]) for some in members]
    return np.hstack([sums, np.reshape(grams, (count, width * width))])
