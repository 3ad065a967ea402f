"""The Hessian of a fit's objective, on which covariances, leverage and left-out residuals rest."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from statistics import NormalDist
from typing import Any

import numpy as np

from steadfit.arrays import Floats, Indices, weighted_quantile
from steadfit.data.rows import Rows, Source, total
from steadfit.linalg import DEPENDENT, damped_inverse_root, independent_columns, inverse_root
from steadfit.links import Identity, Link
from steadfit.losses import Loss, Squared
from steadfit.losses.base import secant
from steadfit.losses.piecewise import Piecewise
from steadfit.penalties import L2
from steadfit.solvers.likelihood import residuals_at
from steadfit.solvers.problem import Problem, linearised, link_residuals
from steadfit.solvers.solve import solve

MOST_COLUMNS = 2000
# With more rows than this for each coefficient, no single row moves the fit enough to matter.
AMPLE_ROWS = 500
SAMPLE_ROWS = 10_000
# A sample stands for the curvature of all rows if about this many of its own share in that.
BENDING_ROWS = 1000
FLAT = 1e-150


def too_wide(data: Source) -> bool:
    return data.shape[1] > MOST_COLUMNS + 1


def spanning(gram: Floats) -> Indices:
    """Linearly independent columns that span the rest, given their XᵀWX."""
    root = inverse_root(gram)
    if root is not None and (DEPENDENT * root**2 * gram.diagonal() < 1).all():
        return np.arange(len(gram))
    return independent_columns(gram)


def link_terms(rows: Rows, link: Link, coef: Floats, loss: Loss | None = None) -> tuple[Floats, Floats]:
    """Residuals and the slope of the inverse link, as `link_residuals`, but zero in rows without weight."""
    linear, idle = rows.linear(coef), np.flatnonzero(rows.weights == 0)
    linear[idle] = 0.0
    residuals, slope = link_residuals(rows.y, linear, link, loss)
    residuals[idle] = 0.0
    return residuals, slope * (rows.weights > 0) if len(idle) else slope


def unpenalised(problem: Problem) -> Problem:
    return replace(problem, strength=0.0, penalty=L2(), signs=None, inequalities=None)


def as_squares(problem: Problem, coef: Floats) -> Problem:
    """A family's problem as the least squares on Pearson's residuals that it is near `coef`."""
    data = problem.data.transformed(partial(linearised, link=problem.link, coef=coef, loss=problem.loss))
    return replace(problem, data=data, loss=Squared(), link=Identity())


def without_abandoned(problem: Problem, coef: Floats) -> Problem:
    """A redescending loss lets go of far rows. Counting their cells would overstate precision."""
    if not problem.loss.redescending:
        return problem
    return replace(problem, data=problem.data.transformed(partial(_held, problem.loss, problem.link, coef)))


def _held(loss: Loss, link: Link, coef: Floats, rows: Rows) -> Rows:
    residuals = residuals_at(rows, link, coef)
    return rows.reweighted(rows.weights * (secant(residuals, *loss.terms(residuals)[1:]) > 0.01))


def rounded(problem: Problem, coef: Floats, count: float, rank: float) -> Loss:
    """The loss with its corners rounded over enough residuals to measure their density there.

    The share of residuals follows Hall and Sheather's bandwidth, besides those that the fit has pinned.
    """
    loss = problem.loss
    if isinstance(loss, Squared):
        return loss
    rows = problem.data.sample(SAMPLE_ROWS)
    sizes = np.abs(residuals_at(rows, problem.link, coef))
    distances = np.abs(sizes - loss.shape.tube) if isinstance(loss, Piecewise) else sizes
    score = NormalDist().inv_cdf(loss.level_of_y or 0.5)
    share = 2 * (5.76 * NormalDist().pdf(score) ** 2 / (2 * score**2 + 1) / count) ** (1 / 3)
    share = min(share + (1 - share) * rank / count, 0.9)
    width = weighted_quantile(distances, rows.weights, share)
    return loss.smoothed(max(width, 1e-6 * float(sizes.max()), 1e-100))


def refitted(problem: Problem, loss: Loss, coef: Floats, count: float) -> Floats:
    """The fit under a rounded loss. The one under corners has residuals of exactly zero, which mislead."""
    if loss == problem.loss or count > AMPLE_ROWS * len(coef):
        return coef
    return solve(replace(problem, loss=loss), coef, 1e-8).coef


@dataclass(frozen=True)
class HessianFactor:
    """A smooth loss near its minimum, seen as least squares times a `factor`.

    The factor is the mean curvature, corrected for the rows that the fit has drawn towards itself
    (Bellec and Shen, "Derivatives and residual distribution of regularized M-estimators").
    """

    factor: float
    root: Floats
    """R with RᵀR the inverse of factor·XᵀWX plus the penalty's curvature."""
    gram: Floats
    count: float
    mean_curvature: float
    unevenness: float
    """The mean squared curvature over the squared mean: 1 for squared loss."""

    @classmethod
    def of(cls, problem: Problem, coef: Floats) -> "HessianFactor":
        gram, hessian, squared, count, bend, bend_squared = _curvature(problem, coef)
        mean = max(bend / count, FLAT)
        ridge = np.diag(problem.penalty_terms(coef)[2])
        active = np.flatnonzero((coef != 0) | (problem.l1_bounds == 0))
        active = active[spanning((mean * gram + ridge)[np.ix_(active, active)])]
        part = np.ix_(active, active)
        factor = mean
        if not isinstance(problem.loss, Squared):
            root = damped_inverse_root((hessian + 1e-6 * mean * gram + ridge)[part])
            used, lost = (float(((root @ matrix[part]) * root).sum()) for matrix in (hessian, squared))
            factor = max((bend - lost) / max(count - used, 0.5), 0.05 * mean)
        root = np.zeros((len(active), len(coef)))
        root[:, active] = damped_inverse_root((factor * gram + ridge)[part])
        return cls(factor, root, gram, count, mean, max(bend_squared / count / mean**2, 1.0))


def _curvature(problem: Problem, coef: Floats) -> Sequence[Any]:
    """`_curvature_sums` of all rows. Given XᵀWX and ample rows, a sample tells the rest well enough."""
    normal, loss = problem.normal, problem.loss
    if normal and isinstance(loss, Squared):
        return normal.gram, 0.0, 0.0, *[normal.weight] * 3
    if normal and problem.data.shape[0] > max(AMPLE_ROWS * len(coef), SAMPLE_ROWS):
        rows = problem.data.sample(SAMPLE_ROWS)
        bends = loss.terms(residuals_at(rows, problem.link, coef))[2]
        first, second = rows.weights @ bends, rows.weights @ bends**2
        if first > 0 and first**2 > BENDING_ROWS * np.sum((rows.weights * bends) ** 2):
            gram, weight = normal.gram, normal.weight
            mean, square = float(first / rows.weight), float(second / rows.weight)
            return gram, mean * gram, square * gram, weight, mean * weight, square * weight
    return total(problem.data, partial(_curvature_sums, loss, problem.link, coef))


def _curvature_sums(loss: Loss, link: Link, coef: Floats, rows: Rows) -> tuple:
    residuals, slope = link_terms(rows, link, coef)
    weights, count = rows.weights * slope * slope, float(rows.weights.sum())
    gram = rows.design.gram(weights)
    if isinstance(loss, Squared):
        return gram, 0.0, 0.0, count, count, count
    curvature = loss.terms(residuals)[2]
    # Rows on a redescending flank loosen the fit, but a Hessian that counts them need not be invertible.
    holding = np.maximum(curvature, 0.0)
    hessian, squared = rows.design.gram(weights * holding), rows.design.gram(weights * holding**2)
    return gram, hessian, squared, count, float(rows.weights @ curvature), float(rows.weights @ curvature**2)
