"""The covariance of an unpenalised fit."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from steadfit.arrays import Floats
from steadfit.data.base import total
from steadfit.data.rows import Rows
from steadfit.inference.results import Reading
from steadfit.inference.stiffness import (
    Stiffness,
    link_terms,
    spreads,
)
from steadfit.links import Link
from steadfit.losses import Loss, Squared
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
    reading: Reading
    """Unless they are frequencies, the weights must have a mean of 1."""

    def of(self, rows: Rows) -> tuple[Floats, Floats, Floats]:
        errors, slope = link_terms(rows, self.link, self.coef)
        return errors, self.pulling.terms(errors)[1], slope

    def pooled_sums(self, rows: Rows) -> tuple[Floats, float]:
        errors, pull, slope = self.of(rows)
        products = np.stack((pull * pull, pull * errors, errors * errors)) @ rows.weights
        return products, float((rows.weights * slope) @ errors)

    def sandwich_sums(self, stiffness: Stiffness, pooled: Floats, rows: Rows) -> tuple:
        """The Hessian, unless it is XᵀWX; then the scores' products, scaled lest they underflow."""
        errors, pull, slope = self.of(rows)
        # The weight of one observation: a row with a frequency is many, and any other row is one.
        copies = 1.0 if self.reading == "frequency" else rows.weights
        leverage = stiffness.factor * spreads(rows.design, stiffness.root) * slope**2 * copies
        leverage = np.minimum(leverage, 1 - 1e-9)
        own = (1 - leverage) / (1 + (POOLING * stiffness.unevenness * leverage) ** 2)
        weights = rows.weights * slope**2
        hessian: Floats | float = 0.0
        if not isinstance(self.bending, Squared):
            curvature = own * self.bending.terms(errors)[2] / stiffness.mean_curvature + 1 - own
            hessian = rows.design.gram(weights * curvature)
        counted = own / (1 - leverage) * copies
        # A row's variance is the pooled one over its precision, which cancels one of its two weights.
        borrowed = (1 - own) * (1.0 if self.reading == "precision" else copies)

        def mixed(products: Floats, usual: float) -> Floats:
            return (products * counted + usual * borrowed) / (pooled[2] or 1.0) * weights

        level = meat = cross = mixed(errors * errors, pooled[2])
        if self.pulling != Squared():
            meat, cross = mixed(pull * pull, pooled[0]), mixed(pull * errors, pooled[1])
        return hessian, rows.design.gram(meat), rows.design.rmatvec(cross), level.sum()


@dataclass(frozen=True)
class Sandwich:
    """The covariance for independent rows, and the parts from which those for correlated rows are made."""

    scores: Scores
    stiffness: Stiffness
    covariance: Floats
    influence: Floats
    """How the coefficients move with a score, once `stiffness.root` has whitened it."""
    pooled: float
    """The variance of a row's pull."""
    shift: float = 0.0
    """How far the intercept moves if it is to aim at the mean."""
    mean_influence: float = 0.0
    """How that shift moves with the sum of the residuals."""


def sandwich(
    problem: Problem, scores: Scores, stiffness: Stiffness, textbook: bool, to_mean: bool
) -> Sandwich:
    """A row's own pull and curvature give way to the pooled ones as its leverage grows.

    So the estimate is right for unequal variances in large samples, and steady in small ones and for rare
    categories.
    """
    if problem.normal and scores.pulling == Squared() and (normal := problem.normal.at(scores.coef)):
        products, excess = np.full(3, normal.energy), normal.pull[0]
    else:
        products, excess = total(problem.data, scores.pooled_sums)
    pooled = products / max(stiffness.count - len(scores.coef), 1.0)
    root, first = stiffness.root, stiffness.gram[0]
    if textbook:
        return Sandwich(scores, stiffness, root.T @ root * pooled[0], root.T, pooled[0])
    hessian, meat, cross, level = total(problem.data, partial(scores.sandwich_sums, stiffness, pooled))
    hessian = stiffness.factor * (stiffness.gram if isinstance(scores.bending, Squared) else hessian)
    # Whitened first, because the product of three ill-conditioned matrices would lose too many digits.
    sizes, axes = np.linalg.eigh(root @ hessian @ root.T)
    influence = root.T @ (axes / np.maximum(sizes, 0.01)) @ axes.T
    if to_mean:
        influence[0] -= first @ influence / first[0]
    covariance = influence @ (root @ meat @ root.T) @ influence.T * pooled[2]
    found = Sandwich(scores, stiffness, covariance, influence, pooled[0])
    if not to_mean:
        return found
    unit = pooled[2] / first[0]
    shared = influence @ (root @ cross) * unit
    covariance[0] += shared
    covariance[:, 0] += shared
    covariance[0, 0] += level / first[0] * unit
    return replace(found, covariance=covariance, shift=excess / first[0], mean_influence=1 / first[0])
