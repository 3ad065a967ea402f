"""Standard errors beside large categories, from what varies within their levels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from steadfit.arrays import Floats, Indices, Mask
from steadfit.data.dense import DenseDesign
from steadfit.data.rows import Rows, joined
from steadfit.inference.covariance import SPARE_ROWS, Approach, PlainFit, plain_fit
from steadfit.inference.hessian import as_squares
from steadfit.inference.results import Unavailable
from steadfit.solvers.levels import ABSORBED, LevelEquations
from steadfit.solvers.problem import Problem, without_offset
from steadfit.tuning.weighting import Weighting, weighted


@dataclass(frozen=True)
class Within:
    """The levels of the fitted rows."""

    codes: Sequence[Indices]
    sizes: Sequence[int]
    keep: Mask
    """The rows from which the effects were estimated."""
    excess: Floats | float
    """By how much the offset that each row was fitted with exceeds its levels' effects."""

    def plain_fit(
        self, problem: Problem, weighting: Weighting | None, coef: Floats, approach: Approach
    ) -> PlainFit | Unavailable:
        """With a free effect for each level, by the theorem of Frisch, Waugh and Lovell."""
        if problem.units[0]:
            return Unavailable("Standard errors beside a large category need an intercept.")
        rows = _in_memory(problem)
        assert rows.offset is not None
        problem = replace(problem, data=replace(rows, offset=rows.offset - self.excess))
        problem = weighted(problem, weighting) if problem.linear else as_squares(problem, coef)
        rows = without_offset(_in_memory(problem))
        counts = rows.weights if approach.weights == "frequency" else np.sign(rows.weights)
        for codes in self.codes:  # A row that is alone in its level says nothing about the rest.
            counts = counts * (np.bincount(codes, counts * self.keep) > 1)[codes]
        rows = rows.reweighted(rows.weights * (counts > 0))
        rows = self._demeaned(rows)
        if not (varying := np.count_nonzero(rows.design.squares(rows.weights))):
            return Unavailable("There are no standard errors: no column varies within the levels.")
        spare = counts.sum() - varying
        if (used := self._freedom(rows)) + SPARE_ROWS > spare:
            return Unavailable("There are no standard errors: too few rows share a level.")
        return plain_fit(replace(problem, data=rows), coef, replace(approach, absorbed=used))

    def _demeaned(self, rows: Rows) -> Rows:
        columns = np.vstack([rows.design.to_array().T, rows.y])
        factors = columns[0].copy()  # What a link or a weighting has multiplied each row by.
        weights, divisors = rows.weights * self.keep * factors**2, np.where(factors, factors, 1.0)
        equations = LevelEquations(DenseDesign(columns[:0]), self.codes, self.sizes, weights)
        before = columns**2 @ rows.weights
        for at in np.flatnonzero(before):
            effects = equations.solved(equations.score(columns[at] / divisors), 0 * equations.counts)[0]
            columns[at] -= factors * equations.effects(effects)
        columns[:-1][(columns**2 @ rows.weights <= ABSORBED * before)[:-1]] = 0.0
        return replace(rows, design=DenseDesign(columns[:-1]), y=columns[-1])

    def _freedom(self, rows: Rows) -> int:
        """That the levels take. Clustered errors already allow for levels that lie within one group each."""
        used, counts = rows.weights > 0, []
        for codes, size in zip(self.codes, self.sizes, strict=True):
            if rows.group is not None:
                groups = np.zeros(size, rows.group.dtype)
                groups[codes[used]] = rows.group[used]
                if np.array_equal(groups[codes[used]], rows.group[used]):
                    continue
            counts.append(int(np.count_nonzero(np.bincount(codes[used]))))
        return 1 + sum(count - 1 for count in counts)


def _in_memory(problem: Problem) -> Rows:
    data = problem.data
    return data if isinstance(data, Rows) else joined(list(data.map(lambda block: block)))
