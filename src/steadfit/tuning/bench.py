"""Where losses are tried: each is fitted to the sample and scored on left-out residuals."""

from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist
from typing import Protocol

import numpy as np

from steadfit.arrays import TINY, Floats, typical_size
from steadfit.data.dense import DenseDesign
from steadfit.linalg import damped_inverse_root
from steadfit.losses import Loss, Squared
from steadfit.losses.base import secant
from steadfit.solvers.newton import newton
from steadfit.solvers.problem import Problem
from steadfit.solvers.reduction import row_space
from steadfit.tuning.ridge import Ridge, normal_sums, ridge
from steadfit.tuning.sample import Basis, Sample


@dataclass(frozen=True)
class Trial:
    loss: Loss
    coef: Floats
    strength: float
    left_out: Floats
    """Residuals of rows that the fit did not see."""


class Trials(Protocol):
    """What choosing a loss needs, however the rows are left out."""

    @property
    def counts(self) -> Floats:
        """How many observations each left-out residual stands for."""

    @property
    def plain(self) -> Trial:
        """Squared loss at its best ridge strength."""

    def try_loss(self, loss: Loss, start: Floats, strength: float, caution: float = 0.0) -> Trial:
        """The loss must be smooth."""


@dataclass(frozen=True)
class Bench:
    """The sample's sound rows on standardised columns, linearised under a link, and their ridge fit."""

    sample: Sample
    basis: Basis
    fit: Ridge

    @classmethod
    def of(cls, sample: Sample, units: Floats) -> "Bench":
        basis, rows = Basis.of(sample.rows, units)
        return cls(sample.with_rows(rows), basis, ridge(*normal_sums(rows), sample.count, basis.free))

    @cached_property
    def units(self) -> Floats:
        return (np.arange(len(self.fit.coef)) >= self.basis.free).astype(float)

    @property
    def counts(self) -> Floats:
        return self.sample.copies

    @cached_property
    def plain(self) -> Trial:
        sample, fit = self.sample, self.fit
        remaining = np.maximum(1 - fit.spreads(sample.columns) * sample.own_weights, 1e-9)
        errors = (sample.rows.y - fit.coef @ sample.columns) / remaining
        return Trial(Squared(), fit.coef, fit.strength, _off_zero(errors, 1e-9 * sample.spread))

    def try_loss(self, loss: Loss, start: Floats, strength: float, caution: float = 0.0) -> Trial:
        """Fitted only as closely as choosing among losses needs."""
        sample = self.sample
        problem = Problem(sample.rows, loss, strength, self.units)
        coef = newton(problem, start, min(0.1 * len(start) / sample.count, 3e-3), 20, caution).coef
        return Trial(
            loss, coef, strength, _off_zero(left_out_residuals(problem, sample, coef), 1e-9 * sample.spread)
        )


def _off_zero(errors: Floats, least: float) -> Floats:
    """An exact fit leaves no noise to measure, so a faint Gaussian one stands in."""
    if np.abs(errors).max() > least:
        return errors
    levels = (np.arange(len(errors)) + 0.5) / len(errors)
    return np.array([NormalDist(0.0, least).inv_cdf(level) or least for level in levels])


def strength_for(loss: Loss, trials: Trials, errors: Floats) -> float:
    """The ridge strength that means the same prior under this loss: in proportion to E[ψ²]/E[ψ′]."""
    counts, plain = trials.counts, trials.plain
    _, slope, curvature = loss.terms(errors)
    stiffness = max(float(counts @ curvature), 0.1 * float(counts @ secant(errors, slope, curvature)))
    noise = float((counts * slope) @ slope) / stiffness if stiffness > TINY else 0.0
    variance = float(plain.left_out**2 @ counts / counts.sum())
    # A tube that holds every row has no slope to measure; any weak ridge then gives the same fit.
    return plain.strength * (noise / variance or 1e-6)


def rounded_for(loss: Loss, errors: Floats, counts: Floats) -> Loss:
    """The leave-one-out formula needs curvature, so corners are rounded over many of the residuals."""
    return loss.smoothed(0.6 * typical_size(errors, counts))


def left_out_residuals(problem: Problem, sample: Sample, coef: Floats) -> Floats:
    """What one Newton step says each residual would be, had its row been left out."""
    rows = sample.rows
    errors = rows.y - rows.design.matvec(coef)
    _, slope, curvature = problem.loss.terms(errors)
    columns, ridge = sample.columns, problem.penalty_terms(coef)[2]
    if problem.penalty.l1_share:
        active = np.flatnonzero((coef != 0) | (problem.units == 0))
        columns, ridge = columns[active], ridge[active]
    if len(columns) > len(errors) + 1 and ridge[1:].min() > 0:
        columns, ridge, _ = row_space(columns, np.sqrt(ridge))
    design = DenseDesign(columns)
    hessian = design.gram(curvature * rows.weights)
    hessian.flat[:: len(hessian) + 1] += ridge
    spreads = design.spreads(damped_inverse_root(hessian)) * sample.own_weights
    return errors + slope * spreads / np.maximum(1 - curvature * spreads, 1e-6)
