"""Covariances where rows of one group, or rows near in time, share part of their noise."""

from functools import partial

import numpy as np

from steadfit.arrays import TINY, Floats, Indices
from steadfit.data.rows import Rows
from steadfit.inference.keyed import Keyed, by_place
from steadfit.inference.sandwich import Sandwich, ScoreFunction

# With more groups than this, or more cells in all their XᵀX, one factor corrects for them all.
MOST_GROUPS = 1000
MOST_CELLS = 2 * 10**7
# As Andrews and Monahan advise, since recolouring divides by 1 − ρ.
HIGHEST_CORRELATION = 0.97


def clustered(keyed: Keyed, found: Sandwich, restate: Floats) -> tuple[Floats, Floats]:
    """The covariance of `restate @ coef`, and each one's degrees of freedom."""
    moves, unseen, freedom = _moves(keyed, found, restate)
    return moves.T @ moves + unseen, freedom


def serial(keyed: Keyed, found: Sandwich, restate: Floats) -> tuple[Floats, Floats]:
    """As `clustered`, for periods in order. Rows of one period are a group, as in Driscoll and Kraay.

    Each coefficient's series is whitened by an AR(1) filter, weighed by Bartlett's kernel and recoloured.
    """
    moves, unseen, freedom = _moves(keyed, found, restate)
    count = len(moves)
    sizes = np.maximum(np.linalg.norm(moves, axis=0), TINY)
    series = moves / sizes
    lagged = (series[1:] * series[:-1]).sum(axis=0) / np.maximum((series[:-1] ** 2).sum(axis=0), TINY)
    white = series[1:] - lagged * series[:-1]
    # A filter that was fitted to a slow swing under quick noise leaves a long, faint tail.
    width = max(_bandwidth(white), _bandwidth(series))
    # The products of sums over every window of this width carry Bartlett's weights.
    running = np.pad(white, ((width, width - 1), (0, 0))).cumsum(axis=0)
    # Kendall's correction: a sample's autocorrelation is too low by (1 + 3ρ)/T.
    rho = (lagged + (1 + 3 * lagged) / count).clip(-HIGHEST_CORRELATION, HIGHEST_CORRELATION)
    memory = (1 + rho) / (1 - rho)
    # The fit absorbs slow swings of the noise: for each coefficient, about as many rows as one swing lasts.
    absorbed = (memory - 1).clip(0) * restate.shape[1] / max(found.hessian_factor.count, count)
    left = np.maximum(1 - (width - 1) / count - absorbed, 0.25)
    windows = (running[width:] - running[:-width]) * (sizes / (1 - rho) / np.sqrt(width * left))
    # Satterthwaite: the relative variances of the squares, of the kernel's lags and of 1/(1 − ρ)² add up.
    doubt = 1 / freedom + (2 / 3 * (width - 1) + 2 * memory) / count
    return windows.T @ windows * count / (count - 1) + unseen, 1 / doubt


def _bandwidth(white: Floats) -> int:
    """Newey and West's rule of 1994, on the autocovariances of all the series together."""
    count = len(white)
    lags = np.arange(1, min(int(3 * (count / 100) ** (2 / 9)), count - 1) + 1)
    products = np.array([np.vdot(white[lag:], white[:-lag]) for lag in lags])
    variance = np.vdot(white, white)
    ratio = 2 * (lags @ products) / max(variance + 2 * products.sum(), 0.1 * variance, TINY)
    return 1 + min(int(1.1447 * (ratio**2 * count) ** (1 / 3)), count // 4)


def _moves(keyed: Keyed, found: Sandwich, restate: Floats) -> tuple[Floats, Floats, Floats]:
    """How far each group moves each coefficient, the covariance that no group can show, and the freedom.

    Bell and McCaffrey's correction (CR2): with H a group's share of the Hessian, its score is scaled by
    (I − H)^−½. The freedom is Satterthwaite's, so it falls where few groups decide a coefficient.
    """
    hessian_factor, contrasts = found.hessian_factor, restate @ found.influence
    root, count, width = hessian_factor.root, len(keyed.labels), restate.shape[1]
    singly = count <= MOST_GROUPS and count * width**2 <= MOST_CELLS
    sums = keyed.sums(partial(_group_sums, found.scores, singly))
    scores, growth = sums[:, 2 : width + 2] @ root.T, count / (count - 1)
    # An intercept that aims at the mean also moves with each group's residuals.
    excess = sums[:, 0] - sums[:, 1] * sums[:, 0].sum() / sums[:, 1].sum()
    levels = np.outer(excess, restate[:, 0] * found.mean_influence * growth**0.5)
    if not singly:
        growth *= (hessian_factor.count - 1) / max(hessian_factor.count - len(root), 1.0)
        moves = scores @ contrasts.T * growth**0.5 + levels
        # So small a variance is that of a group's own dummy, whose residuals add up to zero.
        alone = ((restate @ found.covariance) * restate).sum(axis=1)
        unseen = np.diag(alone * ((moves**2).sum(axis=0) < alone / 4))
        return moves, unseen, np.full(len(restate), count - 1.0)
    shares, axes = np.linalg.eigh(root @ sums[:, width + 2 :].reshape(-1, width, width) @ root.T)
    shares *= hessian_factor.factor
    # A group's own dummy fits its mean exactly. Along such an axis only the pooled variance is known.
    exact = shares > 1 - 1e-7
    stretch = ~exact / np.sqrt(np.where(exact, 1.0, 1 - shares))
    along = contrasts @ axes
    moves = np.einsum("gca,ga->gc", along, np.einsum("gpa,gp->ga", axes, scores) * stretch)
    hidden = along.transpose(0, 2, 1)[exact]
    along /= np.maximum(np.linalg.norm(contrasts, axis=1), TINY)[:, None]
    own = np.einsum("gca,ga->cg", along**2, shares * ~exact)
    shared = ((along * (shares * stretch)[:, None]) @ axes.transpose(0, 2, 1)).transpose(1, 0, 2)
    # The groups' squared moves have the covariance diag(own), less shared·sharedᵀ off the diagonal.
    crossed = [np.sum((part.T @ part) ** 2) - np.sum((part**2).sum(axis=1) ** 2) for part in shared]
    freedom = own.sum(axis=1) ** 2 / np.maximum((own**2).sum(axis=1) + crossed, 1e-20)
    return (
        moves + levels,
        hidden.T @ hidden * found.pooled / hessian_factor.factor,
        freedom.clip(1.0, count - 1),
    )


def _group_sums(scores: ScoreFunction, singly: bool, rows: Rows, places: Indices, count: int) -> Floats:
    """Each group's summed residuals and weight, its score and, if groups are corrected `singly`, its XᵀWX."""
    from scipy.sparse import csc_array

    residuals, score, slope = scores.of(rows)
    weights, width = rows.weights * slope, rows.shape[1]
    summing = csc_array((weights * score, places, np.arange(len(places) + 1)), (count, len(places)))
    design = rows.design
    summed = (summing @ design.matrix).toarray() if hasattr(design, "matrix") else summing @ design.to_array()
    sums = np.hstack([by_place(weights * np.stack((residuals, slope)), places, count), summed])
    if not singly:
        return sums
    members = np.split(places.argsort(), np.bincount(places).cumsum())[:count]
    grams = [design.take(some).gram(weights[some] * slope[some]) for some in members]
    return np.hstack([sums, np.reshape(grams, (count, width * width))])
