"""The parts of a model that tuning takes as given."""

from dataclasses import dataclass, field

import numpy as np

from steadfit.arrays import Floats, typical_size, weighted_mean
from steadfit.data.base import Source, total
from steadfit.data.rows import Rows
from steadfit.links import Identity, Link
from steadfit.losses import Huber, Squared
from steadfit.solvers.problem import Problem
from steadfit.solvers.solve import solve
from steadfit.tuning.sample import column_units


@dataclass(frozen=True)
class Space:
    free: int = 1
    """1 if the design's first column is an intercept, else 0."""
    standardize: bool = True
    link: Link = field(default_factory=Identity)

    def units(self, data: Source) -> Floats:
        """What turns each coefficient into the one that is penalised. Takes one pass if standardising."""
        if not self.standardize:
            return (np.arange(data.shape[1]) >= self.free).astype(float)
        sums, squares, weight = total(data, _moments)
        return column_units(sums, squares, weight, self.free)

    def constant_fit(self, rows: Rows) -> Floats:
        coef = np.zeros(rows.shape[1])
        if self.free and not isinstance(self.link, Identity):
            coef[0] = self.link.nearest_linear(weighted_mean(rows.y, rows.weights))
        return coef

    def first_fit(self, rows: Rows, units: Floats) -> Floats:
        """A rough fit about which a link can be linearised."""
        coef = self.constant_fit(rows)
        if isinstance(self.link, Identity):
            return coef
        for _ in range(2):
            size = typical_size(rows.y - self.link.predict(rows.design.matvec(coef)), rows.weights)
            coef = self.refit(rows, units, coef, Huber(size))
        return coef

    def refit(self, rows: Rows, units: Floats, coef: Floats, loss: Huber | None = None) -> Floats:
        """A few steps under the link, held by a weak ridge in case the columns outnumber the rows."""
        slopes = self.link.terms(rows.design.matvec(coef))[1]
        strength = 1e-2 * weighted_mean(slopes * slopes * (rows.weights > 0), rows.weights)
        return solve(Problem(rows, loss or Squared(), strength, units, link=self.link), coef, 1e-6, 30).coef


def _moments(rows: Rows) -> tuple[Floats, Floats, float]:
    return rows.design.rmatvec(rows.weights), rows.design.squares(rows.weights), float(rows.weights.sum())
