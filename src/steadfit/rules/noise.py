"""The noise's standard deviation, from the residuals of a fit or from each row's neighbours."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from steadfit.arrays import SD_PER_MEDIAN, Floats, Indices, weighted_mean, weighted_quantile
from steadfit.rules.inputs import (
    BLOCK_CELLS,
    column_ranges,
    distinct_rows,
    finite_array,
    finite_matrix,
    frequencies,
    weighted_values,
)
from steadfit.settings import check_number

# Relative to the larger residuals, this is what a solver leaves of a row it fits exactly.
EXACT = 1e-6
PROBES = 2000
MOST_NEIGHBOURS = 64
TREE_COLUMNS = 8
FAR = 6.0  # In median deviations: four standard deviations of Gaussian noise.
# Without a tree each probe meets every candidate, and in so many columns more would be little nearer.
CANDIDATES = 20_000


def residual_sigma(residuals: ArrayLike, dof: float = 0, sample_weight: ArrayLike | None = None) -> float:
    """√(RSS / (n − dof)), where `dof` counts the fitted parameters, the intercept included."""
    errors, weights = weighted_values("residuals", residuals, sample_weight)
    return root_mean_square(errors, weights) * math.sqrt(weights.sum() / _spare_rows(weights, dof))


def resistant_sigma(residuals: ArrayLike, dof: float = 0, sample_weight: ArrayLike | None = None) -> float:
    """The median size of the residuals, scaled to the sd of Gaussian noise and corrected for `dof`.

    A smooth loss spends its parameters on shrinking every residual, and least modulus on fitting
    `dof` rows exactly; both are allowed for. The result is zero if most other rows are fitted exactly.
    """
    errors, weights = weighted_values("residuals", residuals, sample_weight)
    spare, sizes = _spare_rows(weights, dof), np.abs(errors)
    middle_of_spare = weighted_quantile(sizes, weights, 1 - spare / weights.sum() / 2)
    spent = min(dof, weights[sizes <= EXACT * middle_of_spare].sum())
    median = weighted_quantile(sizes, weights, (1 + spent / weights.sum()) / 2)
    # Rows fitted exactly pass their noise on to the others; the exponent was found by simulation.
    swelling = (1 - spent / weights.sum()) ** -0.2
    return SD_PER_MEDIAN * median * math.sqrt((weights.sum() - spent) / spare) / float(swelling)


def root_mean_square(values: Floats, weights: Floats) -> float:
    largest = float(np.abs(values).max()) or 1.0  # Squares of the values themselves may overflow.
    return largest * math.sqrt(weighted_mean((values / largest) ** 2, weights))


def _spare_rows(weights: Floats, dof: float) -> float:
    check_number("dof", dof, closed=True)
    count = float(weights.sum())
    if count <= dof:
        raise ValueError(f"{count:g} rows cannot show the noise level of a fit with dof={dof:g}; give sigma.")
    return count - dof


def neighbour_sigma(
    X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None, *, resistant: bool = False
) -> float:
    """The noise's sd, from what smooth interpolation between a row's nearest neighbours cannot explain.

    X is dense or sparse; its units do not matter. Identical rows count as one weighted row, not as
    evidence of no noise. Where rows are too few to follow the curve, or it depends on more than
    about 50 columns, the estimate is too high. `resistant` ignores gross errors in y.
    """
    values = finite_array("y", y)
    weights = frequencies(sample_weight, len(values))
    present = weights.nonzero()[0]
    X, values = finite_matrix(X, len(values))[present], values[present]
    ranks = distinct_rows(X, values)
    rows, counts = np.unique(ranks, return_index=True)[1], np.bincount(ranks, weights[present])
    if len(rows) < 2:
        raise ValueError("One distinct row cannot show the noise level; give more rows or sigma.")
    shuffle = np.random.default_rng(0).permutation(len(rows))
    points, values = _standardised(X[rows[shuffle]]), values[rows[shuffle]]
    size = min(len(rows), 2 * points.shape[1] + 8, MOST_NEIGHBOURS)
    groups = _neighbourhoods(points, min(len(rows), PROBES), size)
    blocks = np.array_split(groups, min(groups.size * size // BLOCK_CELLS + 1, len(groups)))
    errors = np.concatenate(
        [_unexplained(_gram(points, block), values[block], resistant) for block in blocks]
    )
    weights = counts[shuffle[: len(groups)]].astype(float)
    return resistant_sigma(errors, 0, weights) if resistant else root_mean_square(errors, weights)


def _standardised(X: Any) -> Any:
    if not isinstance(X, np.ndarray) and X.shape[1] <= MOST_NEIGHBOURS:
        X = X.toarray()
    ranges = column_ranges(X)
    if isinstance(X, np.ndarray):
        X = (X - X.mean(axis=0))[:, np.isfinite(ranges) | (np.arange(len(ranges)) == 0)]
        X /= column_ranges(X)
        variances = X.var(axis=0)
    else:
        X = X.multiply(1 / ranges).tocsr()
        variances = (X * X).mean(axis=0) - X.mean(axis=0) ** 2
    scaled = X * (1 / np.sqrt(np.where(variances > 0, variances, np.inf)))
    return scaled if isinstance(scaled, np.ndarray) else scaled.tocsr()


def _neighbourhoods(points: Any, probes: int, size: int) -> Indices:
    """For each of the first `probes` rows: that row, then the nearest others."""
    if points.shape[1] <= TREE_COLUMNS:
        from scipy.spatial import KDTree

        nearest = KDTree(points, balanced_tree=False).query(points[:probes], size)[1]
    else:
        candidates, found = points[:CANDIDATES], []
        halves = (candidates * candidates).sum(axis=1) / 2
        for block in np.array_split(np.arange(probes), probes * len(halves) // BLOCK_CELLS + 1):
            remoteness = halves - _dense(candidates[block] @ candidates.T)
            found.append(remoteness.argpartition(size - 1, axis=1)[:, :size].copy())
        nearest = np.concatenate(found)
    # Among rows that share their X a probe may come anywhere, or not at all.
    own = np.arange(probes)
    nearest[own, (nearest == own[:, None]).argmax(axis=1)] = nearest[:, 0]
    nearest[:, 0] = own
    return nearest


def _gram(points: Any, groups: Indices) -> Floats:
    """Inner products within each neighbourhood."""
    if not isinstance(points, np.ndarray):
        return np.array([_dense(near @ near.T) for near in (points[group] for group in groups)])
    return np.array([near @ near.T for near in (points[group] - points[group[0]] for group in groups)])


def _unexplained(gram: Floats, values: Floats, resistant: bool) -> Floats:
    """Each probe's error under kernel interpolation, scaled so that pure noise keeps its variance."""
    count, size, _ = gram.shape
    values = values - np.median(values, axis=1, keepdims=True)
    # Half the neighbourhoods may hold a gross error, so a median over the probes alone would not resist.
    deviations = np.median(np.abs(values), axis=1, keepdims=True)
    ignored = resistant & (np.abs(values) > FAR * np.maximum(deviations, np.median(deviations)))
    ignored[:, 0] = False
    lengths = gram.diagonal(axis1=1, axis2=2)
    distances = np.maximum(lengths[:, :, None] + lengths[:, None, :] - 2 * gram, 0.0)
    reach = distances.mean(axis=(1, 2), keepdims=True)
    # The border of ones makes each contrast sum to zero.
    system = np.ones((count, size + 1, size + 1))
    system[:, :size, :size] = np.exp(-distances / np.where(reach > 0, 10 * reach, 1.0))
    system[:, range(size), range(size)] += np.where(ignored, 1e6, 1e-5)
    system[:, size, size] = 0.0
    contrasts = np.linalg.solve(system, np.eye(size + 1)[0])[:, :size]
    return (contrasts * np.where(ignored, 0.0, values)).sum(axis=1) / np.linalg.norm(contrasts, axis=1)


def _dense(block: Any) -> Floats:
    return block if isinstance(block, np.ndarray) else block.toarray()
