"""Whether the residuals of neighbouring rows, or of the rows of a group, are correlated."""

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from steadfit.arrays import TINY, Floats, Indices, typical_sd
from steadfit.data.rows import Rows
from steadfit.inference.hessian import link_terms
from steadfit.inference.keyed import Keyed, by_place, groups, periods
from steadfit.links import Link
from steadfit.losses import Loss
from steadfit.solvers.problem import Problem

SAMPLE = 5000
# Residuals count up to this many standard deviations, so that a few far ones decide nothing.
REACH = 3.0
# A correlation is acted on or pointed out if it is at least this strong, and has so small a p-value.
# One of 0.1 between neighbours understates a trend's standard error by a tenth.
WEAKEST, CHANCE = 0.1, 0.005


@dataclass(frozen=True)
class Correlation:
    """Between neighbouring rows or periods, or between the rows of a group."""

    strength: float = 0.0
    p_value: float = 1.0
    """One-sided: only a positive correlation makes the usual standard errors too small."""

    @property
    def clear_strength(self) -> float:
        """0 if it may be chance, or is too weak to matter."""
        return self.strength if self.strength >= WEAKEST and self.p_value < CHANCE else 0.0


@dataclass(frozen=True)
class Clipped:
    """Gives the clipped and centred residuals of the rows that have weight. Each such row counts once."""

    loss: Loss
    link: Link
    coef: Floats
    scale: float = 1.0
    centre: float = 0.0

    @classmethod
    def of(cls, problem: Problem, coef: Floats) -> "Clipped":
        rows = problem.data.sample(SAMPLE)
        errors = link_terms(rows, problem.link, coef, problem.loss)[0][rows.weights > 0]
        if not errors.any():
            return cls(problem.loss, problem.link, coef, np.inf)
        scale = typical_sd(errors, np.ones(len(errors)))
        return cls(
            problem.loss, problem.link, coef, scale, float((errors / scale).clip(-REACH, REACH).mean())
        )

    def residuals(self, rows: Rows) -> Floats:
        errors = link_terms(rows, self.link, self.coef, self.loss)[0][rows.weights > 0]
        return (errors / self.scale).clip(-REACH, REACH) - self.centre

    def lag_sums(self, rows: Rows) -> tuple[float, float, float]:
        """For `between_neighbours`, along the rows' order."""
        return _lag_sums(self.residuals(rows))

    def place_sums(self, rows: Rows, places: Indices, count: int) -> Floats:
        return by_place(self.residuals(rows) ** np.arange(3)[:, None], places, count)


def shared_correlation(problem: Problem, coef: Floats) -> Correlation:
    """Of the residuals within each `group` or, if the rows have none, along their `time`."""
    data, grouped = problem.data, problem.data.sample(1).group is not None
    keyed = Keyed.of(data, groups if grouped else periods(data))
    counts, sums, squares = keyed.sums(Clipped.of(problem, coef).place_sums).T
    within = _within(counts, sums, squares)
    if grouped or len(counts) < 3:
        return within
    between = between_neighbours(*_lag_sums(sums / np.sqrt(counts)))
    if counts.max() == 1:
        return between
    clearer = min(between, within, key=lambda found: found.p_value)
    return Correlation(clearer.strength, min(2 * clearer.p_value, 1.0))


def _lag_sums(series: Floats) -> tuple[float, float, float]:
    products = series[1:] * series[:-1]
    return float(products.sum()), float(products @ products), float(series @ series)


def between_neighbours(products: float, squared_products: float, squares: float) -> Correlation:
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
