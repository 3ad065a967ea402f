"""The table of a censored fit: maximum likelihood without a penalty, in the coefficients and ln σ."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from steadfit.arrays import Floats, Indices
from steadfit.data.rows import Rows
from steadfit.inference.covariance import UNSETTLED, Approach, PlainFit, plain_fit
from steadfit.inference.hessian import spanning, unpenalised
from steadfit.inference.keyed import Keyed, by_place, groups
from steadfit.inference.results import Errors, Unavailable, Uncertainty
from steadfit.linalg import damped_inverse_root
from steadfit.links import Identity
from steadfit.losses import Squared
from steadfit.solvers.censored import solve_with_scale
from steadfit.solvers.likelihood import CensoredLikelihood
from steadfit.solvers.problem import Problem
from steadfit.solvers.solve import solve
from steadfit.tuning.smoothers.folds import blocks_of

# A series is cut into so many stretches, which count as groups (Bester, Conley and Hansen).
STRETCHES = 12


@dataclass(frozen=True)
class CensoredFit(PlainFit):
    """The measured rows alone decide which contrasts are `identified`: limits can send one to infinity."""

    rows: Rows
    likelihood: CensoredLikelihood
    solved: Floats
    scaled: bool
    """Whether σ was estimated too."""

    @cached_property
    def _parts(self) -> tuple[Floats, Floats, Floats]:
        """R with RᵀR the inverse Hessian, and each observation's scores in η and in ln σ."""
        rows, scale, design = self.rows, self.likelihood.loss.scale, self.rows.design
        u, _, slope, curvature = self.likelihood.standardised(rows, self.solved)
        weights, crossed = rows.weights, curvature * u + slope
        border = design.rmatvec(weights * crossed) / scale
        hessian = np.block(
            [
                [design.gram(weights * curvature) / scale**2, border[:, None]],
                [border, weights @ (crossed * u)],
            ]
        )
        kept = spanning(hessian if self.scaled else hessian[:-1, :-1])
        root = np.zeros((len(kept), len(hessian)))
        root[:, kept] = damped_inverse_root(hessian[np.ix_(kept, kept)])
        # A row draws the fit towards itself. Its score had it been left out is larger by 1/(1 − leverage).
        each = 1.0 if self.approach.weights == "frequency" else weights
        leverage = design.spreads(root[:, :-1]) * each * curvature.clip(0) / scale**2
        growth = 1 / (1 - leverage.clip(0, 0.9))
        return root, growth * slope / scale, growth * (slope * u - (rows.censored == 0))

    def uncertainty(self, contrasts: Floats, offset: Floats | float = 0.0) -> Uncertainty | Unavailable:
        root, known = self._parts[0], np.where(self.identified(contrasts), 1.0, np.nan)
        white, freedom = contrasts @ root[:, :-1].T, self._most_freedom
        errors: Errors = "likelihood" if self.approach.classical else "sandwich"
        if self.approach.classical:
            covariance, freedom = white @ white.T, np.inf
        else:
            meat, count = self._meat()
            covariance, freedom = white @ root @ meat @ root.T @ white.T, min(freedom, count - 1)
        centre, rows = contrasts @ self.solved * known + offset, round(self.rows.weight)
        return Uncertainty(
            centre, covariance * np.outer(known, known), np.full(len(known), freedom), errors, rows
        )

    def _meat(self) -> tuple[Floats, float]:
        """Σ score·scoreᵀ over the independent rows, groups or stretches, and their number."""
        rows, (_, first, second) = self.rows, self._parts
        if keys := groups if rows.group is not None else blocks_of(rows, STRETCHES):
            # The scores travel in fields of the rows, so that a pass can take them block by block.
            scored = replace(rows, y=rows.weights * first, offset=rows.weights * second)
            sums = Keyed.of(scored, keys).sums(_summed_scores)
            return sums.T @ sums * len(sums) / max(len(sums) - 1, 1), len(sums)
        weights = rows.weights if self.approach.weights == "frequency" else rows.weights**2
        border = rows.design.rmatvec(weights * first * second)
        corner = weights @ second**2
        return np.block([[rows.design.gram(weights * first**2), border[:, None]], [border, corner]]), np.inf


def censored_fit(problem: Problem, start: Floats, approach: Approach, scaled: bool) -> PlainFit | Unavailable:
    rows, plain = problem.data, unpenalised(problem)
    assert isinstance(rows, Rows)
    measured = rows.reweighted(rows.weights * (rows.censored == 0))
    reference = plain_fit(replace(plain, data=measured, loss=Squared(), link=Identity()), start, approach)
    if isinstance(reference, Unavailable):
        return reference
    plain, solution = solve_with_scale(plain, start) if scaled else (plain, solve(plain, start))
    if not solution.converged:
        return UNSETTLED
    rows, likelihood = rows.with_weight(), plain.likelihood
    if approach.weights != "frequency":
        rows = rows.reweighted(rows.weights / rows.weights.mean())
    assert isinstance(likelihood, CensoredLikelihood)
    scores = replace(reference.scores, loss=plain.loss)
    shared = vars(replace(reference, scores=scores, centre=reference.folding @ solution.coef))
    return CensoredFit(**shared, rows=rows, likelihood=likelihood, solved=solution.coef, scaled=scaled)


def _summed_scores(rows: Rows, places: Indices, count: int) -> Floats:
    assert rows.offset is not None
    return by_place(np.vstack([rows.design.to_array().T * rows.y, rows.offset]), places, count)
