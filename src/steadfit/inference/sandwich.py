"""The covariance of an unpenalised fit whose rows are independent."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from steadfit.arrays import TINY, Floats
from steadfit.data.rows import Rows, total
from steadfit.inference.hessian import SAMPLE_ROWS, HessianFactor, link_terms
from steadfit.inference.results import Reading
from steadfit.links import Link
from steadfit.losses import Loss, Squared
from steadfit.solvers.problem import Problem

# A row or a group with more leverage than this is fitted exactly, so its residual says nothing.
FULL_LEVERAGE = 1 - 1e-7
# Under a robust loss: so many rows must share a direction before their own scores count by half.
POOLING = 5.0
# Degrees of freedom are at least one over the greatest leverage. Above this many, a sample tells them.
AMPLE_FREEDOM = 200
# The exact degrees of freedom cost rows × columns² for each contrast. Beyond this a lower bound is used.
MOST_WORK = 3e8


@dataclass(frozen=True)
class ScoreFunction:
    """A row's score is weight·ψ(e)·slope·x, with ψ the loss's derivative and `slope` the inverse link's."""

    loss: Loss
    smooth: Loss
    """The loss with its corners rounded, which gives the curvature."""
    link: Link
    coef: Floats
    reading: Reading
    """Unless they are frequencies, the weights must have a mean of 1."""

    def of(self, rows: Rows) -> tuple[Floats, Floats]:
        """ψ(e) and the slope."""
        residuals, slope = link_terms(rows, self.link, self.coef)
        return self.loss.terms(residuals)[1], slope

    def observation_weights(self, rows: Rows) -> Floats | float:
        """A row with a frequency is many observations of weight 1, and any other row is one."""
        return 1.0 if self.reading == "frequency" else rows.weights

    def squares(self, rows: Rows) -> tuple[float, float]:
        return float(self.of(rows)[0] ** 2 @ rows.weights), rows.weight


@dataclass(frozen=True)
class Sandwich:
    """The covariance for independent rows, and the parts from which those for correlated rows are made."""

    problem: Problem
    scores: ScoreFunction
    hessian: HessianFactor
    covariance: Floats
    influence: Floats
    """How the coefficients move with a score, once `hessian.root` has whitened it."""
    pooled: float
    """The variance of ψ(e)."""
    greatest_leverage: float = 1.0

    def freedom(self, contrasts: Floats) -> Floats:
        """Satterthwaite's degrees of freedom for HC2 under noise of one size (Bell and McCaffrey)."""
        data, root = self.problem.data, self.hessian.root
        directions = contrasts @ root.T
        directions /= np.maximum(np.linalg.norm(directions, axis=1), TINY)[:, None]
        sampled = self.greatest_leverage < 1 / AMPLE_FREEDOM
        exact = not sampled and data.shape[0] * root.size * len(contrasts) < MOST_WORK
        rows = data.sample(10 * AMPLE_FREEDOM) if sampled else data
        sums = total(rows, partial(_freedom_sums, self.scores, root, directions, exact))
        mean, variance, crossed, weight = sums
        variance = variance + (np.sum(crossed**2, axis=(1, 2)) if exact else 0.0)
        return mean**2 / np.maximum(variance, 1e-30) * (self.hessian.count / weight)


def classical(
    problem: Problem, scores: ScoreFunction, hessian: HessianFactor, known: float | None
) -> Sandwich:
    """For noise of one size. `known` is its variance, where that need not be estimated."""
    pooled, root = known or _pooled(problem, scores, hessian), hessian.root
    return Sandwich(problem, scores, hessian, root.T @ root * pooled, root.T, pooled)


def robust(problem: Problem, scores: ScoreFunction, hessian: HessianFactor) -> Sandwich:
    """For noise of any size in each row. Under squared loss it is MacKinnon and White's HC2."""
    pooled, root = _pooled(problem, scores, hessian), hessian.root
    meat, curvature, greatest = total(problem.data, partial(_sandwich_sums, scores, hessian, pooled))
    influence = root.T
    if not isinstance(scores.smooth, Squared):
        sizes, axes = np.linalg.eigh(root @ curvature @ root.T * hessian.factor)
        influence = root.T @ (axes / np.maximum(sizes, 0.01)) @ axes.T
    # Whitened first, because the product of three ill-conditioned matrices would lose too many digits.
    covariance = influence @ (root @ meat @ root.T) @ influence.T * pooled
    return Sandwich(problem, scores, hessian, covariance, influence, pooled, max(greatest))


def hc2_squares(
    squares: Floats, leverage: Floats, each: Floats | float, reading: Reading, pooled: float = 1.0
) -> Floats:
    """Each observation's weight times e²/(1 − h). One that is fitted exactly gets the `pooled` variance."""
    own = each * squares / np.maximum(1 - leverage, 1 - FULL_LEVERAGE)
    return np.where(leverage < FULL_LEVERAGE, own, pooled * (1.0 if reading == "precision" else each))


def _sandwich_sums(scores: ScoreFunction, hessian: HessianFactor, pooled: float, rows: Rows) -> tuple:
    """Σ score·scoreᵀ over `pooled`, lest it underflow; the Hessian over its factor; the greatest leverage."""
    residuals, slope = link_terms(rows, scores.link, scores.coef)
    design, each, weights = rows.design, scores.observation_weights(rows), rows.weights * slope**2
    leverage = np.minimum(design.spreads(hessian.root) * slope**2 * (hessian.factor * each), 1.0)
    squares, greatest = scores.loss.terms(residuals)[1] ** 2 / (pooled or 1.0), [leverage.max(initial=0.0)]
    if isinstance(scores.smooth, Squared):
        return design.gram(weights * hc2_squares(squares, leverage, each, scores.reading)), 0.0, greatest
    # A robust loss's curvature rests on few rows. So a row's own gives way to the mean as its leverage grows.
    trust = 1 / (1 + (POOLING * hessian.unevenness * leverage) ** 2)
    own, curvature = (1 - leverage) * trust, scores.smooth.terms(residuals)[2] / hessian.mean_curvature
    meat = design.gram(weights * each * (trust * squares + 1 - own))
    return meat, design.gram(weights * (own * (curvature - 1) + 1)), greatest


def _freedom_sums(scores: ScoreFunction, root: Floats, directions: Floats, exact: bool, rows: Rows) -> tuple:
    """Σ a·e², with e = (I − H)·noise, has the mean Σ a·(1 − h) and the variance 2·Σ aᵢ·aⱼ·(I − H)ᵢⱼ².

    Unless that is `exact`, aᵢ·aⱼ is taken to be (aᵢ² + aⱼ²)/2, which is no less.
    """
    each = scores.observation_weights(rows)
    copies = rows.weights if scores.reading == "frequency" else np.sign(rows.weights)
    white = root @ rows.design.to_array().T * (scores.of(rows)[1] * np.sqrt(each))
    leverage = np.einsum("ij,ij->j", white, white)
    a, rest = (directions @ white) ** 2 * (each if scores.reading == "sampling" else 1.0), 1 - leverage
    # A row that is fitted exactly has the pooled variance, which is all but certain.
    mean, a = a @ copies, a / np.where(leverage < FULL_LEVERAGE, rest, np.inf)
    if not exact:
        return mean, a**2 @ (copies * rest), 0.0, rows.weight
    crossed = np.array([(white * (copies * own)) @ white.T for own in a])
    return mean, a**2 @ (copies * (1 - 2 * leverage)), crossed, rows.weight


def _pooled(problem: Problem, scores: ScoreFunction, hessian: HessianFactor) -> float:
    squared = scores.loss == Squared()
    if squared and problem.normal and (normal := problem.normal.at(scores.coef)):
        squares, weight = normal.sum_of_squares, normal.weight
    else:  # Other losses use it only for the few rows of high leverage, so a sample will do.
        squares, weight = total(problem.data if squared else problem.data.sample(SAMPLE_ROWS), scores.squares)
    return squares / (weight or 1.0) * hessian.count / max(hessian.count - len(scores.coef), 1.0)
