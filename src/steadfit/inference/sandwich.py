"""The covariance of an unpenalised fit."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from steadfit.arrays import Floats
from steadfit.data.rows import Rows, total
from steadfit.inference.hessian import AMPLE_ROWS, SAMPLE_ROWS, HessianFactor, link_terms
from steadfit.inference.results import Reading
from steadfit.links import Link
from steadfit.losses import Loss, Squared
from steadfit.solvers.problem import Problem

# How many observations must share a direction before their own residuals count as much as the pooled ones.
POOLING = 5.0
# Where POOLING·unevenness·leverage is under this, the pooled residuals count for less than 6%.
NEGLIGIBLE = 0.25


@dataclass(frozen=True)
class ScoreFunction:
    """A row's score is weight·pull·slope·x, with the pull ψ(e) of its residual and the link's slope."""

    pulling: Loss
    """Gives each row's pull on the fit."""
    bending: Loss
    """Gives its curvature."""
    link: Link
    coef: Floats
    reading: Reading
    """Unless they are frequencies, the weights must have a mean of 1."""

    def of(self, rows: Rows) -> tuple[Floats, Floats, Floats]:
        residuals, slope = link_terms(rows, self.link, self.coef)
        return residuals, self.pulling.terms(residuals)[1], slope

    def pooled_sums(self, rows: Rows) -> tuple[Floats, float]:
        residuals, score, _ = self.of(rows)
        return np.stack((score * score, score * residuals, residuals * residuals)) @ rows.weights, rows.weight

    def sandwich_sums(self, hessian_factor: HessianFactor, pooled: Floats, rows: Rows) -> tuple:
        """The Hessian, unless it is XᵀWX; the scores' products, scaled lest they underflow; their sum; Σe."""
        residuals, slope = link_terms(rows, self.link, self.coef)
        design, (_, score, curvature) = rows.design, self.pulling.terms(residuals)
        # The weight of one observation: a row with a frequency is many, and any other row is one.
        copies = 1.0 if self.reading == "frequency" else rows.weights
        leverage = _leverages(rows, hessian_factor, slope**2 * (hessian_factor.factor * copies))
        trust = 1 / (1 + (POOLING * hessian_factor.unevenness * leverage) ** 2)
        own, sloped = (1 - leverage) * trust, rows.weights * slope
        weights = sloped * slope
        hessian: Floats | float = 0.0
        if not isinstance(self.bending, Squared):
            curvature = curvature if self.bending == self.pulling else self.bending.terms(residuals)[2]
            hessian = design.gram(weights * (own * (curvature / hessian_factor.mean_curvature - 1) + 1))
        unit = pooled[2] or 1.0
        counted = trust * copies * weights
        # A row's variance is the pooled one over its precision, which cancels one of its two weights.
        borrowed = (1 - own) * (1.0 if self.reading == "precision" else copies) * weights

        def mixed(products: Floats, usual: float) -> Floats:
            return products / unit * counted + usual / unit * borrowed

        level = meat = cross = mixed(residuals * residuals, pooled[2])
        if self.pulling != Squared():
            meat, cross = mixed(score * score, pooled[0]), mixed(score * residuals, pooled[1])
        products = design.gram(meat), design.rmatvec(cross), level.sum()
        return hessian, *products, design.rmatvec(sloped * score), sloped @ residuals


@dataclass(frozen=True)
class Sandwich:
    """The covariance for independent rows, and the parts from which those for correlated rows are made."""

    problem: Problem
    scores: ScoreFunction
    hessian_factor: HessianFactor
    covariance: Floats
    influence: Floats
    """How the coefficients move with a score, once `hessian_factor.root` has whitened it."""
    pooled: float
    """The variance of a row's pull."""
    step: Floats
    """Newton's, from `scores.coef` towards the minimum."""
    shift: float = 0.0
    """How far the intercept moves if it is to aim at the mean."""
    mean_influence: float = 0.0
    """How that shift moves with the sum of the residuals."""


def sandwich(
    problem: Problem, scores: ScoreFunction, hessian_factor: HessianFactor, textbook: bool, to_mean: bool
) -> Sandwich:
    """A row's own pull and curvature give way to the pooled ones as its leverage grows.

    So the estimate is right for unequal variances in large samples, and steady in small ones and for rare
    categories.
    """
    pooled = _pooled(problem, scores) * (
        hessian_factor.count / max(hessian_factor.count - len(scores.coef), 1.0)
    )
    root, first, parts = hessian_factor.root, hessian_factor.gram[0], (problem, scores, hessian_factor)
    if textbook:
        return Sandwich(*parts, root.T @ root * pooled[0], root.T, pooled[0], 0 * first)
    sums = total(problem.data, partial(scores.sandwich_sums, hessian_factor, pooled))
    hessian, meat, cross, level, gradient, excess = sums
    hessian = hessian_factor.factor * (
        hessian_factor.gram if isinstance(scores.bending, Squared) else hessian
    )
    # Whitened first, because the product of three ill-conditioned matrices would lose too many digits.
    sizes, axes = np.linalg.eigh(root @ hessian @ root.T)
    influence, unit = root.T @ (axes / np.maximum(sizes, 0.01)) @ axes.T, pooled[2] or 1.0
    if to_mean:
        influence[0] -= first @ influence / first[0]
    covariance = influence @ (root @ meat @ root.T) @ influence.T * unit
    found = Sandwich(*parts, covariance, influence, pooled[0], influence @ (root @ gradient))
    if not to_mean:
        return found
    shared = influence @ (root @ cross) * (unit / first[0])
    covariance[0] += shared
    covariance[:, 0] += shared
    covariance[0, 0] += level / first[0] * (unit / first[0])
    return replace(found, shift=excess / first[0], mean_influence=1 / first[0])


def _leverages(rows: Rows, hessian_factor: HessianFactor, factors: Floats) -> Floats | float:
    """factor·‖root·x‖² for each row; or the average, where no row within these cells' ranges could matter."""
    if hessian_factor.count > max(AMPLE_ROWS * rows.shape[1], SAMPLE_ROWS) and rows.weights.any():
        reach = np.abs(rows.design.extremes(rows.weights > 0)).max(axis=0)
        highest = np.sum((np.abs(hessian_factor.root) @ reach) ** 2) * factors.max()
        if POOLING * hessian_factor.unevenness * highest < NEGLIGIBLE:
            return min(rows.shape[1] / hessian_factor.count, highest)
    return np.minimum(rows.design.spreads(hessian_factor.root) * factors, 1 - 1e-9)


def _pooled(problem: Problem, scores: ScoreFunction) -> Floats:
    """The means of pull², pull·e and e²."""
    squared = scores.pulling == Squared()
    if squared and problem.normal and (normal := problem.normal.at(scores.coef)):
        return np.full(3, normal.sum_of_squares / normal.weight)
    # Other losses use them only for the few rows of high leverage, so a sample will do.
    products, weight = total(
        problem.data if squared else problem.data.sample(SAMPLE_ROWS), scores.pooled_sums
    )
    return products / (weight or 1.0)
