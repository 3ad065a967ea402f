"""A curve and the rows to which it is fitted."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from steadfit.arrays import Floats, Indices, Mask
from steadfit.curves.descent import CANCELLED, descend, descend_each
from steadfit.curves.evaluation import Points
from steadfit.curves.form import Form
from steadfit.curves.settings import MAX_ITER, TOL
from steadfit.solvers.solution import Solution, Status


@dataclass(frozen=True)
class Layout:
    """The coefficients: one for each parameter and level, or one for all levels if the parameter is shared.

    The coefficient of a positive parameter is its logarithm.
    """

    form: Form
    levels: int = 1
    shared: tuple[str, ...] = ()

    @cached_property
    def parameter_of(self) -> Indices:
        counts = [1 if name in self.shared else self.levels for name in self.form.parameters]
        return np.arange(len(counts)).repeat(counts)

    @cached_property
    def places(self) -> Indices:
        """Each parameter's coefficient, by level."""
        own = np.array([name not in self.shared for name in self.form.parameters])
        return self.parameter_of.searchsorted(np.arange(len(own))) + np.arange(self.levels)[:, None] * own

    @cached_property
    def logged(self) -> Mask:
        return self.form.positive[self.parameter_of]

    @cached_property
    def linear(self) -> Mask:
        return self.form.linear[self.parameter_of]

    @cached_property
    def free(self) -> tuple[Indices, int]:
        """The coefficients with the linear ones first, and the number of those."""
        return np.argsort(~self.linear, kind="stable"), int(self.linear.sum())

    def natural(self, coef: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return np.where(self.logged, np.exp(coef), coef)

    def mirrored(self, coef: Floats) -> Floats:
        """Each level's curve in the usual one of its two forms, where it is free to take either."""
        mirror, names = self.form.named.mirror if self.form.named else {}, self.form.parameters
        if not mirror or not mirror.keys() <= {*names} - {*self.shared}:
            return coef
        places = self.places[:, list(map(names.index, mirror))]
        if (rows := coef[places[:, 0]] > coef[places[:, 1]]).any():
            sources = self.places[rows][:, [names.index(name.lstrip("-")) for name in mirror.values()]]
            coef = coef.copy()
            coef[places[rows]] = coef[sources] * [-1 if name[0] == "-" else 1 for name in mirror.values()]
        return coef

    def points(self, x: Floats, level: Indices) -> Points:
        x, repeats = np.array(x, float, order="C"), np.zeros(len(x), bool)
        repeats[1:] = (x[1:] == x[:-1]).all(axis=1) & (level[1:] == level[:-1])
        return Points(*self.form.program, x, self.places[level], repeats, self.logged)


@dataclass(frozen=True)
class CurveProblem:
    layout: Layout
    x: Floats
    level: Indices
    y: Floats
    weights: Floats
    sides: Floats
    """−1 where y is an upper limit, 1 where it is a lower one, otherwise 0. Least squares ignores it."""

    @cached_property
    def points(self) -> Points:
        return self.layout.points(self.x, self.level)

    @cached_property
    def along_columns(self) -> list[tuple[Indices, Indices]]:
        """For each column, the rows' order by level and that column, and then the number of each row's
        group of replicates."""
        found = []
        for column in self.x.T:
            order = np.lexsort((*self.x.T, column, self.level))
            x, level = self.x[order], self.level[order]
            changes = (x[1:] != x[:-1]).any(axis=1) | (level[1:] != level[:-1])
            found.append((order, np.append(0, changes.cumsum())))
        return found

    def take(self, rows: Indices | Mask) -> Self:
        names = "x", "level", "y", "weights", "sides"
        return replace(self, **{name: getattr(self, name)[rows] for name in names})

    def solve(
        self, start: Floats, weights: Floats, df: float = 0.0, tol: float = TOL, max_iter: int = MAX_ITER
    ) -> Solution:
        """Least squares, or with `df` > 0 the likelihood of Student's t with an unknown scale."""
        coef, rest = start.copy(), (*self.layout.free, df, tol, max_iter)
        cost, iterations, gap = descend(self.points, self.y, weights, coef, *rest)
        status = Status.CONVERGED if iterations < max_iter else Status.ITERATION_LIMIT
        return Solution(
            self.layout.mirrored(coef), status if cost < CANCELLED else Status.STALLED, iterations, gap
        )

    def descend(self, starts: Floats, weights: Floats, df: float, tol: float, max_iter: int) -> Floats:
        """Improves each row of `starts` in place, and returns minus its log-likelihood."""
        costs = descend_each(self.points, self.y, weights, starts, *self.layout.free, df, tol, max_iter)
        return costs if df else len(self.y) / 2 * np.log(costs + self._exact)

    @cached_property
    def _exact(self) -> float:
        """Sums of squares below this differ by rounding alone."""
        return 1e-24 * float(self.weights @ self.y**2) + 1e-300
