"""The problem that the linear solvers share."""

from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from steadfit.arrays import Floats, Indices, typical_size
from steadfit.data.base import Source, total
from steadfit.data.rows import Rows
from steadfit.links import Identity, Link
from steadfit.losses import Loss
from steadfit.penalties import L2, Penalty

SCALE_SAMPLE = 2000


@dataclass(frozen=True)
class Problem:
    """Minimise Σ weight·L(y − h(X·coef)) + strength·g(units·coef).

    `strength` is alpha times the total weight. `units` turns each coefficient into the one that is
    penalised, and is zero for the intercept.
    """

    data: Source
    loss: Loss
    strength: float
    units: Floats
    penalty: Penalty = field(default_factory=L2)
    link: Link = field(default_factory=Identity)
    penalty_width: float = 0.0
    """How far from zero a penalty with unbounded curvature is rounded off."""

    @property
    def linear(self) -> bool:
        return isinstance(self.link, Identity)

    @property
    def l1_bounds(self) -> Floats:
        """Each coefficient's factor in the L1 part of the objective."""
        return (self.strength * self.penalty.l1_share) * self.units

    def penalty_terms(self, coef: Floats, caution: float = 0.0) -> tuple[float, Floats, Floats]:
        """The penalty's value, and the gradient and curvature of its smooth part."""
        units, penalty = self.units, self.penalty
        if type(penalty) is L2 or not self.strength:
            ridge = self.strength * units * units
            pull = ridge * coef
            return float(pull @ coef) / 2, pull, ridge
        held = units > 0
        scaled = (units * coef)[held]
        value, slope, curvature = penalty.terms(scaled, self.penalty_width)
        if caution:
            curvature = curvature + caution * (
                penalty.cautious_curvature(scaled, slope, curvature) - curvature
            )
        gradient, ridge = np.zeros((2, len(coef)))
        gradient[held], ridge[held] = slope, curvature
        size = self.strength * value.sum() + self.l1_bounds @ np.abs(coef)
        return float(size), self.strength * units * gradient, self.strength * units * units * ridge

    def objective(self, coef: Floats) -> float:
        return (
            total(self.data, partial(_summed_loss, self.loss, self.link, coef))[0]
            + self.penalty_terms(coef)[0]
        )

    def residual_size(self, coef: Floats) -> float:
        rows = self.data.sample(SCALE_SAMPLE)
        return typical_size(residuals(rows, self.link, coef), rows.weights)

    def on_columns(self, columns: Indices) -> "Problem":
        penalised = (np.cumsum(self.units > 0) - 1)[columns[self.units[columns] > 0]]
        return replace(
            self,
            data=self.data.transformed(partial(Rows.take_columns, columns=columns)),
            units=self.units[columns],
            penalty=self.penalty.for_columns(penalised),
        )


def residuals(rows: Rows, link: Link, coef: Floats) -> Floats:
    """Zero for rows without weight, whose true residuals might overflow a loss."""
    errors = rows.y - link.predict(rows.design.matvec(coef))
    errors[rows.weights == 0] = 0.0
    return errors


def slopes(rows: Rows, loss: Loss, coef: Floats) -> Floats:
    return np.concatenate(list(rows.map(lambda block: loss.terms(residuals(block, Identity(), coef))[1])))


def linearised(rows: Rows, link: Link, coef: Floats) -> Rows:
    """Rows whose linear residuals match those under the link, to first order about `coef`."""
    if isinstance(link, Identity):
        return rows
    linear = rows.design.matvec(coef)
    prediction, slope = link.terms(linear)
    return Rows(rows.design.scaled(slope), rows.y - prediction + slope * linear, rows.weights)


def _summed_loss(loss: Loss, link: Link, coef: Floats, rows: Rows) -> tuple[float]:
    return (float(loss.terms(residuals(rows, link, coef))[0] @ rows.weights),)
