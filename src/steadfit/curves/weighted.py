"""Weighted least squares on a curve's sound rows, linearised at its solution."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from steadfit.arrays import ROUNDING, Floats, Indices, Mask
from steadfit.curves.descent import descend, triangulate
from steadfit.curves.evaluation import evaluated
from steadfit.curves.problem import CurveProblem
from steadfit.solvers.solution import Solution


@dataclass(frozen=True)
class WeightedFit:
    problem: CurveProblem
    solution: Solution
    used: Mask
    precisions: Floats
    """Of every row, used or not: its weight over the squared size of its noise."""
    fitted: Floats
    jacobian: Floats

    @classmethod
    def at(cls, problem: CurveProblem, solution: Solution, used: Mask, precisions: Floats) -> Self:
        return cls(problem, solution, used, precisions, *evaluated(problem.points, solution.coef))

    @classmethod
    def of(cls, problem: CurveProblem, start: Floats, used: Mask, precisions: Floats, **limits: Any) -> Self:
        return cls.at(problem, problem.solve(start, precisions * used, **limits), used, precisions)

    def part(self, rows: Mask, free: Mask) -> Self:
        """Some rows, with the coefficients that are not `free` taken as known."""
        kept = {name: getattr(self, name)[rows] for name in ("used", "precisions", "fitted")}
        return replace(
            self, problem=self.problem.take(rows), jacobian=self.jacobian[:, rows] * free[:, None], **kept
        )

    def least(self, coef: Floats, free: Indices, linear: int, tol: float) -> float:
        """The least `squares` near `coef`, to which that is moved. The arguments are those of `descend`."""
        return float(
            descend(self.problem.points, self.problem.y, self.weights, coef, free, linear, 0.0, tol, 50)[0]
        )

    @cached_property
    def weights(self) -> Floats:
        return self.precisions * self.used

    @cached_property
    def residuals(self) -> Floats:
        """Weighted to a common variance, as the rows of `design` are."""
        return (self.problem.y - self.fitted) * np.sqrt(self.precisions)

    @cached_property
    def design(self) -> Floats:
        return self.jacobian * np.sqrt(self.precisions)

    @cached_property
    def root(self) -> Floats:
        """R with RᵀR = (JᵀWJ)⁻¹. A coefficient that follows from those before it gets a row of zeros."""
        count = len(self.jacobian)
        triangle = triangulate(np.vstack([self.design * self.used, self.used]), count)[:, :count]
        dependent = triangle.diagonal() == 0
        return (np.linalg.inv(triangle + np.diag(dependent)) * ~dependent).T

    @cached_property
    def whitened(self) -> Floats:
        return self.root @ self.design

    @cached_property
    def leverage(self) -> Floats:
        """Of a row that is not used, the variance of its prediction over that of its noise."""
        return (self.whitened**2).sum(axis=0)

    @cached_property
    def lone(self) -> Mask:
        """The rows with leverage near 1, as on the step of a steep curve, or that would have it if used.

        The linearised curve can meet any y there, though the curve itself may not.
        """
        return self.leverage > np.where(self.used, 0.99, 99.0)

    @cached_property
    def inflation(self) -> Floats:
        """The variance of each residual over that of the noise; 1 for the rows that are `lone`."""
        return np.where(self.used, 1 - self.leverage * ~self.lone, 1 + self.leverage)

    @cached_property
    def freedom(self) -> int:
        return int(np.count_nonzero(self.used) - np.count_nonzero(self.root.diagonal()))

    @cached_property
    def rounding(self) -> float:
        """A sum of squares that rounding alone could leave."""
        return float(self.weights @ (4000 * ROUNDING * self.problem.y) ** 2) + 1e-300

    @cached_property
    def squares(self) -> float:
        return float(self.residuals[self.used] @ self.residuals[self.used])

    @cached_property
    def variance(self) -> float:
        return self.squares / max(self.freedom, 1)

    @cached_property
    def studentised(self) -> Floats:
        """Each residual from a fit without its row, over its standard error: Student's t, for noise."""
        squares = self.residuals**2 / self.inflation
        others = np.maximum(self.squares - squares * self.used, self.rounding)
        return np.copysign(
            np.sqrt(squares * np.maximum(self.freedom - self.used, 0) / others), self.residuals
        )
