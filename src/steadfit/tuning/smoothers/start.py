"""A fit that up to half the rows cannot move: an S-estimate from deterministic starts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from steadfit.arrays import TINY, Floats
from steadfit.data.rows import sample_indices
from steadfit.tuning.sample import Sample
from steadfit.tuning.smoothers.subsets import MANY_COLUMNS, clean_candidates, main_cluster

# With this cutoff a bisquare scale at half its maximum is the standard deviation of Gaussian noise.
CUTOFF = 1.54764


@dataclass(frozen=True)
class Start:
    coef: Floats
    scale: float
    strength: float
    """The weak ridge that held it."""


def resistant_start(sample: Sample, intercepts: int) -> Start:
    """A few steps from a few starts, under a weak ridge. The columns must be standardised."""
    count, width = sample.rows.shape
    return of_main_cluster(_rough, sample.take(sample_indices(count, max(250, 6 * width))), intercepts)


def s_estimate(sample: Sample, intercepts: int) -> Start:
    """The textbook unpenalised estimate, from many starts and to convergence."""
    return of_main_cluster(_least_scale, sample, intercepts)


def of_main_cluster(estimate: Callable[[Sample, int], Start], sample: Sample, intercepts: int) -> Start:
    """The estimate from all rows or, if they clearly disagree, from those outside a separate cluster in X.

    A tight cluster at high leverage can give a wrong fit the least scale, since any plane through it
    fits it closely.
    """
    best = estimate(sample, intercepts)
    main = (
        main_cluster(sample.columns[intercepts:])
        if len(sample.copies) > 4 * len(best.coef) > 4 * intercepts
        else None
    )
    if main is None:
        return best
    part = sample.take(np.flatnonzero(main))
    own = estimate(part, intercepts)
    return best if own.scale > 0.7 * _scale_of(part, best.coef) else own


def _rough(sample: Sample, intercepts: int) -> Start:
    rounds = (2, 1 + (sample.rows.shape[1] < MANY_COLUMNS)), (2, 1)
    return _tournament(
        sample, intercepts, clean_candidates(sample, intercepts, thorough=False), rounds, textbook=False
    )


def _least_scale(sample: Sample, intercepts: int) -> Start:
    count, width = sample.rows.shape
    part, textbook = sample.take(sample_indices(count, max(1000, 6 * width))), count > 2 * width
    subsets = clean_candidates(part, intercepts, thorough=True)
    rounds = ((2, 10), (15, 2), (30, 1)) if width < 100 else ((2, 3), (5, 1))
    rough = _tournament(part, intercepts, subsets, rounds, textbook)
    weights = _weights(sample.rows.y - rough.coef[None] @ sample.columns, np.array([rough.scale]))
    return _tournament(sample, intercepts, weights, ((500, 1),), textbook)


def _scale_of(sample: Sample, coef: Floats) -> float:
    residuals = sample.rows.y - coef[None] @ sample.columns
    return float(_m_scales(residuals, sample, max(sample.count - len(coef), 1.0) / 2, 30)[0])


def _tournament(
    sample: Sample, intercepts: int, weights: Floats, rounds: Sequence[tuple[int, int]], textbook: bool
) -> Start:
    """Each round takes some steps from every start, and keeps some of those with the least scale."""
    scales = None
    for steps, survivors in rounds:
        coef, weights, scales = _descend(sample, intercepts, weights, scales, steps, textbook)
        best = np.argsort(scales, kind="stable")[:survivors]
        coef, weights, scales = coef[best], weights[best], scales[best]
    assert scales is not None
    return Start(coef[0], float(scales[0]), float(_strengths(sample, scales, textbook)[0]))


def _weights(residuals: Floats, scales: Floats) -> Floats:
    rest = np.maximum(1 - (residuals / (CUTOFF * scales[:, None])) ** 2, 0.0)
    return rest * rest


def _strengths(sample: Sample, scales: Floats, textbook: bool) -> Floats:
    """Ridge strengths as if the coefficients could explain twice the spread of y."""
    count, width = sample.rows.shape
    return 1e-12 * count + (0.0 if textbook else 0.5 * width) * np.minimum(scales / sample.y_scale, 1.0) ** 2


def _descend(
    sample: Sample, intercepts: int, weights: Floats, scales: Floats | None, steps: int, textbook: bool
) -> tuple[Floats, Floats, Floats]:
    """Reweighting steps that lower the scale, for every start at once."""
    columns, y, row_weights = sample.columns, sample.rows.y, sample.rows.weights
    width = len(columns)
    # With few rows for each column any half can be fitted closely, so only left-out residuals tell.
    leave_out = not textbook and len(y) < 6 * width
    budget = 0.5 * (sample.count if leave_out else max(sample.count - width, 1.0))
    # Steps are dear on many cells, and the scale's sampling error is far above either figure.
    precision = 1e-9 if columns.size < 10_000 else 1e-4
    penalised = np.diag((np.arange(width) >= intercepts) + 1e-9)
    lifted = 1 + 1e-14 * np.eye(width)
    for _ in range(steps):
        weights = weights * row_weights
        strengths = _strengths(
            sample,
            np.full(len(weights), 0.45 * sample.y_scale * leave_out) if scales is None else scales,
            textbook,
        )
        normal: np.ndarray = (_grams(sample, weights) + strengths[:, None, None] * penalised) * lifted
        coef = np.linalg.solve(normal, ((weights * y) @ columns.T)[:, :, None])[:, :, 0]
        residuals = y - coef @ columns
        if leave_out:
            spreads = np.einsum("kij,ij->kj", np.linalg.inv(normal) @ columns, columns)
            residuals /= np.maximum(1 - spreads * weights / sample.copies, 1e-6)
        previous = scales
        scales = _m_scales(residuals, sample, budget, 30 if textbook else 3)
        weights = _weights(residuals, scales)
        if previous is not None and np.abs(scales / previous - 1).max() < precision:
            break
    assert scales is not None
    return coef, weights, scales


def _grams(sample: Sample, weights: Floats) -> Floats:
    """XᵀWX for each row of weights; in one product, if that stays in the cache."""
    if sample.columns.size * len(weights) < 50_000:
        return (weights[:, None] * sample.columns) @ sample.columns.T
    return np.array([sample.rows.design.gram(row) for row in weights])


def _m_scales(residuals: Floats, sample: Sample, budget: float, steps: int) -> Floats:
    """For each row of errors, the scale at which the bisquare losses (at most 1 each) sum to the budget."""
    weights, least = sample.rows.weights, 1e-12 * sample.y_scale
    squares = (residuals / CUTOFF) ** 2
    middle, spare = residuals.shape[1] // 2, weights.sum() - budget
    variances = np.maximum(5.26 * np.partition(squares, middle, axis=1)[:, middle], least**2)
    for _ in range(steps):
        rest = np.maximum(1 - squares / variances[:, None], 0.0)
        squared = rest * rest
        inside, cubed = squared @ weights, (squared * rest) @ weights
        # Newton's method on the logarithm of the variance.
        change = ((spare - cubed) / (3 * (inside - cubed) + TINY * 1e200)).clip(-1.5, 1.5)
        variances = np.maximum(variances * np.exp(change), least**2)
        if steps > 3 and np.abs(change).max() < 1e-10:
            break
    return np.sqrt(variances)
