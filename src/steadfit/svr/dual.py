"""The dual problem of support vector regression, and a feasible point of it.

    minimise ½ βᵀKβ − yᵀβ + ε‖β‖₁,  lower ≤ coef ≤ upper,  each row of coef keeping its sum,

where β is the sum of the rows of `coef`. ε-SVR has one row, between −C and C. ν-SVR has ε = 0 and two
rows, the positive and the negative parts of β, whose fixed sums make the tube's width a multiplier.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from steadfit.arrays import Floats, Indices, Mask


@dataclass
class Dual:
    coef: Floats
    lower: Floats
    upper: Floats
    epsilon: float
    residuals: Floats  # y − Kβ

    @classmethod
    def of_epsilon_svr(cls, y: Floats, bounds: Floats, epsilon: float) -> Self:
        return cls(np.zeros((1, len(y))), -bounds[None], bounds[None], epsilon, y.copy())

    @classmethod
    def of_nu_svr(cls, y: Floats, bounds: Floats, nu: float) -> Self:
        """Starts at β = 0, with equal and opposite parts on the first rows."""
        part = np.clip(nu * bounds.sum() / 2 - (np.cumsum(bounds) - bounds), 0, bounds)
        zero = np.zeros_like(y)
        return cls(
            np.array([part, -part]), np.array([zero, -bounds]), np.array([bounds, zero]), 0.0, y.copy()
        )

    def __len__(self) -> int:
        return len(self.residuals)

    def copy(self) -> Self:
        return self.subset(np.arange(len(self)))

    def subset(self, rows: Indices) -> Self:
        """A copy of the problem in which only these rows may move."""
        coef, lower, upper = (part.take(rows, axis=1) for part in (self.coef, self.lower, self.upper))
        return type(self)(coef, lower, upper, self.epsilon, self.residuals[rows])

    def with_largest_bound(self, bound: float) -> Self:
        """The problem with a smaller C, from a point at which β = 0."""
        largest = self.upper.max()
        parts = self.coef, self.lower, self.upper
        coef, lower, upper = (bound * (np.sign(a) if np.isinf(largest) else a / largest) for a in parts)
        return type(self)(coef, lower, upper, self.epsilon, self.residuals)

    def free(self) -> Mask:
        """The coefficients that are at neither a bound nor zero."""
        return (self.coef > self.lower) & (self.coef < self.upper) & (self.coef != 0)

    def free_rows(self) -> Mask:
        return np.logical_or.reduce(self.free())

    def snap(self) -> None:
        """Puts on its bound, or on zero, what misses it by rounding only and would pass for free."""
        slack = 1e-12 * np.minimum(self.upper - self.lower, np.abs(self.coef).max())
        for end in (self.lower, self.upper, 0.0):
            self.coef = np.where(np.abs(self.coef - end) <= slack, end, self.coef)

    def tube(self) -> float:
        """ε: as given or, for ν-SVR, half the distance between the two groups' multipliers."""
        levels = self.slopes().levels()[:, 0]
        return self.epsilon + max(0.0, float(levels[0] - levels[-1]) / 2)

    def slopes(self) -> "Slopes":
        above, below = self.residuals - self.epsilon, self.residuals + self.epsilon
        rise, fall = np.where(self.coef >= 0, above, below), np.where(self.coef > 0, above, below)
        rise[self.coef >= self.upper] = -np.inf
        fall[self.coef <= self.lower] = np.inf
        return Slopes(rise, fall)


class Slopes:
    """Raising a coefficient gains `rise` per unit and lowering it costs `fall`; infinite where barred.

    At the optimum no rise is above any fall of its group. `violation` is libsvm's stopping measure.
    """

    def __init__(self, rise: Floats, fall: Floats) -> None:
        self.rise, self.fall = rise, fall
        self.top, self.bottom = rise.max(axis=1, keepdims=True), fall.min(axis=1, keepdims=True)
        self.violation = float((self.top - self.bottom).max())

    def unsettled(self) -> Mask:
        """The rows that belong to a violating pair."""
        return ((self.rise > self.bottom) | (self.fall < self.top)).any(axis=0)

    def levels(self) -> Floats:
        """For each group, the middle of the range in which its multiplier lies."""
        ends = np.array([self.top, self.bottom])
        finite = np.isfinite(ends)
        return np.where(finite, ends, 0).sum(axis=0) / np.maximum(finite.sum(axis=0), 1)
