"""What the residuals say about the rows: whether weights are precisions, and whether noise is shared."""

import math
from dataclasses import dataclass
from functools import partial
from statistics import NormalDist
from typing import Literal

import numpy as np

from steadfit.arrays import TINY, Floats, Indices, typical_sd
from steadfit.data.base import total
from steadfit.data.rows import Rows
from steadfit.inference.keyed import Keyed, by_place, groups, periods
from steadfit.inference.stiffness import link_terms, spreads
from steadfit.linalg import damped_inverse_root
from steadfit.links import Link
from steadfit.losses import Loss, StudentT
from steadfit.losses.evidence import evidence_of
from steadfit.solvers.problem import Problem, linearised

SAMPLE = 5000
# The log-likelihood by which precisions must explain the residuals better than repeats do.
PRECISION_EVIDENCE = 1.0
# Residuals count up to this many standard deviations, so that a few far ones decide nothing.
REACH = 3.0


def act_as_precisions(problem: Problem, coef: Floats) -> bool:
    """Whether the residuals' variance is rather 1/weight than constant, by a likelihood with heavy tails."""
    rows = problem.data.sample(SAMPLE)
    rows = linearised(rows.take(np.flatnonzero(rows.weights)), problem.link, coef, problem.loss)
    design, weights, errors = rows.design, rows.weights, rows.y - rows.design.matvec(coef)
    as_precisions, as_repeats = 1 / weights, np.ones(len(weights))
    if not design.wide and len(weights) > 2 * len(coef):
        # Heavy rows draw the fit towards themselves, so their residuals shrink under either reading.
        root = damped_inverse_root(design.gram(weights), (1e-10, 1e-6))
        leverage = weights * spreads(design, root)
        sizes, axes = np.linalg.eigh(root @ design.gram(weights**2) @ root.T)
        of_fit = spreads(design, (axes * np.sqrt(np.abs(sizes))).T @ root)
        as_precisions, as_repeats = (1 - leverage) / weights, 1 - 2 * leverage + of_fit
    free = as_precisions * weights > 1e-6
    if not errors[free].any():
        return False
    gain = _misfit(errors[free], as_repeats[free]) - _misfit(errors[free], as_precisions[free])
    return gain > PRECISION_EVIDENCE


def _misfit(errors: Floats, variances: Floats) -> float:
    """Minus the log-likelihood, if the variances are right up to a factor."""
    deviations, ones = np.sqrt(np.maximum(variances, 1e-12 * variances.max())), np.ones(len(errors))
    scaled = errors / deviations
    criterion = evidence_of(StudentT(8.0, typical_sd(scaled, ones)), scaled, ones).criterion
    return float(len(errors) * criterion + np.log(deviations).sum())


@dataclass(frozen=True)
class Correlation:
    """Between neighbouring rows or periods, or between the rows of a group."""

    strength: float = 0.0
    p_value: float = 1.0
    """One-sided: only a positive correlation makes the usual standard errors too small."""


def residual_correlation(
    problem: Problem, coef: Floats, along: Literal["rows", "time", "group"]
) -> Correlation:
    """Along the rows' order or their `time`, or within their `group`. Every row with weight counts once."""
    data, rows = problem.data, problem.data.sample(SAMPLE)
    errors = link_terms(rows, problem.link, coef, problem.loss)[0][rows.weights > 0]
    if not errors.any():
        return Correlation()
    scale = typical_sd(errors, np.ones(len(errors)))
    centre = float((errors / scale).clip(-REACH, REACH).mean())
    score = _Score(problem.loss, problem.link, coef, scale, centre)
    if along == "rows":
        return _between_neighbours(*total(data, partial(_row_sums, score)))
    keyed = Keyed.of(data, groups if along == "group" else periods(data))
    counts, sums, squares = keyed.sums(partial(_place_sums, score)).T
    within = _within(counts, sums, squares)
    if along == "group" or len(counts) < 3:
        return within
    between = _between_neighbours(*_lag_sums(sums / np.sqrt(counts)))
    if counts.max() == 1:
        return between
    clearer = min(between, within, key=lambda found: found.p_value)
    return Correlation(clearer.strength, min(2 * clearer.p_value, 1.0))


@dataclass(frozen=True)
class _Score:
    """Clipped and centred residuals of the rows that have weight."""

    loss: Loss
    link: Link
    coef: Floats
    scale: float
    centre: float

    def of(self, rows: Rows) -> Floats:
        errors = link_terms(rows, self.link, self.coef, self.loss)[0][rows.weights > 0]
        return (errors / self.scale).clip(-REACH, REACH) - self.centre


def _row_sums(score: _Score, rows: Rows) -> tuple[float, float, float]:
    return _lag_sums(score.of(rows))


def _place_sums(score: _Score, rows: Rows, places: Indices, count: int) -> Floats:
    return by_place(score.of(rows) ** np.arange(3)[:, None], places, count)


def _lag_sums(series: Floats) -> tuple[float, float, float]:
    products = series[1:] * series[:-1]
    return float(products.sum()), float(products @ products), float(series @ series)


def _between_neighbours(products: float, squared_products: float, squares: float) -> Correlation:
    """The products are measured by their own size, lest a changing spread pass for correlation."""
    score = products / math.sqrt(squared_products + TINY)
    return Correlation(products / (squares + TINY), NormalDist().cdf(-score))


def _within(counts: Floats, sums: Floats, squares: Floats) -> Correlation:
    """The intraclass correlation and the F test of a one-way analysis of variance."""
    from scipy.special import fdtrc

    count, number = counts.sum(), len(counts)
    if not 1 < number < count:
        return Correlation()
    explained = sums @ (sums / counts)
    between = max(explained - sums.sum() ** 2 / count, 0.0) / (number - 1)
    within = max((squares.sum() - explained) / (count - number), 1e-12)
    size = (count - counts @ counts / count) / (number - 1)
    strength = (between - within) / (between + (size - 1) * within + TINY)
    return Correlation(float(strength), float(fdtrc(number - 1, count - number, between / within)))
