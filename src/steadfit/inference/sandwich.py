"""The covariance of an unpenalised fit."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from steadfit.arrays import Floats
from steadfit.data.base import total
from steadfit.data.rows import Rows
from steadfit.inference.stiffness import (
    Stiffness,
    link_terms,
    spreads,
)
from steadfit.links import Link
from steadfit.losses import Loss
from steadfit.solvers.problem import Problem

# How many observations must share a direction before their own residuals count as much as the pooled ones.
POOLING = 5.0


@dataclass(frozen=True)
class Scores:
    pulling: Loss
    """Gives each row's pull on the fit."""
    bending: Loss
    """Gives its curvature."""
    link: Link
    coef: Floats

    def of(self, rows: Rows) -> tuple[Floats, Floats, Floats]:
        errors, slope = link_terms(rows, self.link, self.coef)
        return errors, self.pulling.terms(errors)[1], slope

    def pooled_sums(self, rows: Rows) -> tuple[Floats, float]:
        errors, pull, slope = self.of(rows)
        products = np.stack((pull * pull, pull * errors, errors * errors)) @ rows.weights
        return products, float((rows.weights * slope) @ errors)

    def sandwich_sums(self, stiffness: Stiffness, pooled: Floats, rows: Rows) -> tuple:
        """The Hessian, then the scores' products over the residuals' variance, lest they underflow."""
        errors, pull, slope = self.of(rows)
        leverage = np.minimum(stiffness.factor * spreads(rows.design, stiffness.root) * slope**2, 1 - 1e-9)
        own = (1 - leverage) / (1 + (POOLING * stiffness.unevenness * leverage) ** 2)
        weights = rows.weights * slope**2
        curvature = own * self.bending.terms(errors)[2] / stiffness.mean_curvature + 1 - own
        products = np.stack((pull * pull, pull * errors, errors * errors)) * (own / (1 - leverage))
        products = (products + pooled[:, None] * (1 - own)) / (pooled[2] or 1.0) * weights
        return (
            rows.design.gram(weights * curvature * stiffness.factor),
            rows.design.gram(products[0]),
            rows.design.rmatvec(products[1]),
            products[2].sum(),
        )


def sandwich(
    problem: Problem, scores: Scores, stiffness: Stiffness, textbook: bool, to_mean: bool
) -> tuple[Floats, float]:
    """The sandwich covariance, and how far the intercept moves if it is to aim at the mean.

    A row's own pull and curvature give way to the pooled ones as its leverage grows, so the estimate is
    right for unequal variances in large samples and steady in small ones and for rare categories.
    """
    products, excess = total(problem.data, scores.pooled_sums)
    pooled = products / max(stiffness.count - len(scores.coef), 1.0)
    root, first = stiffness.root, stiffness.gram[0]
    if textbook:
        return root.T @ root * pooled[0], 0.0
    hessian, meat, cross, level = total(problem.data, partial(scores.sandwich_sums, stiffness, pooled))
    # Whitened first, because the product of three ill-conditioned matrices would lose too many digits.
    sizes, axes = np.linalg.eigh(root @ hessian @ root.T)
    influence = root.T @ (axes / np.maximum(sizes, 0.01)) @ axes.T
    if to_mean:
        influence[0] -= first @ influence / first[0]
    covariance = influence @ (root @ meat @ root.T) @ influence.T * pooled[2]
    if not to_mean:
        return covariance, 0.0
    unit = pooled[2] / first[0]
    shared = influence @ (root @ cross) * unit
    covariance[0] += shared
    covariance[:, 0] += shared
    covariance[0, 0] += level / first[0] * unit
    return covariance, excess / first[0]
