"""A curve through censored targets, by maximum likelihood.

The search for outliers and the diagnostics need a value in every row, so each censored one is imputed by a
draw beyond its limit. No parameter or interval rests on those draws.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, cast

import numpy as np

from steadfit.arrays import Floats, Indices, Mask
from steadfit.curves.descent import CANCELLED, descend
from steadfit.curves.evaluation import evaluated
from steadfit.curves.named_loss import in_units
from steadfit.curves.problem import CurveProblem
from steadfit.curves.search import search
from steadfit.curves.settings import CurveSettings
from steadfit.curves.spread import Mixture
from steadfit.curves.table import CurveErrors
from steadfit.curves.verdict import DF, Verdict, judge
from steadfit.curves.weighted import WeightedFit
from steadfit.data.dense import DenseDesign
from steadfit.data.rows import Rows
from steadfit.fitting import censored as linear_model
from steadfit.inference.censored import censored_fit
from steadfit.inference.covariance import Approach
from steadfit.inference.results import Unavailable, Uncertainty
from steadfit.losses import Censored
from steadfit.solvers.problem import Problem
from steadfit.solvers.solution import Solution, Status
from steadfit.tuning.selection import Compared

ROUGH_TOL, TOL = 1e-4, 1e-12
MOST_ROUNDS, MOST_STEPS = 100, 60
# The variance of Gaussian noise over the squared scale that Student's t on 4 degrees of freedom finds for it.
STUDENT_TO_GAUSSIAN = 1.44


@dataclass(frozen=True)
class CensoredCurve(WeightedFit):
    """A censored fit with the interface of least squares: `squares` is −2σ² times the log-likelihood, and the
    cross-product of `design` is σ² times the information."""

    law: Censored

    @cached_property
    def variance(self) -> float:
        return float(self.law.scale) ** 2

    @cached_property
    def freedom(self) -> int:
        return max(int(np.sum(self.used & (self.problem.sides == 0))) - len(self.jacobian), 1)

    @cached_property
    def squares(self) -> float:
        return self._terms(self.fitted)[0]

    @cached_property
    def design(self) -> Floats:
        return self.jacobian * np.sqrt(self.precisions * self._terms(self.fitted)[2])

    def _terms(self, fitted: Floats) -> tuple[float, Floats, Floats]:
        """`squares`; each row's score, in the units of y; and its curvature, which is 1 in least squares."""
        sizes = np.sqrt(self.variance / self.precisions)
        misses = np.where(self.used, (self.problem.y - fitted) / sizes, 0.0)
        value, slope, curvature = self.law.standard_terms(misses, self.problem.sides)
        return 2 * self.variance * float(value @ self.used), sizes * slope, curvature.clip(0)

    @np.errstate(all="ignore")
    def least(self, coef: Floats, free: Indices, linear: int, tol: float) -> float:
        """Newton's method in the fitted values, each step a least-squares curve."""
        points, damping = self.problem.points, 0.1
        cost, scores, curvature = self._terms(fitted := evaluated(points, coef)[0])
        for _ in range(MOST_STEPS):
            weights, trial = curvature + damping, coef.copy()
            working = fitted + scores / weights, self.weights * weights
            if (
                failed := descend(points, *working, trial, free, linear, 0.0, tol, 10)[0]
            ) >= CANCELLED and damping > 1:
                return float(failed)
            terms = self._terms(tried := evaluated(points, trial)[0])
            if (fall := cost - terms[0]) > 0 and failed < CANCELLED:
                coef[:], fitted, (cost, scores, curvature) = trial, tried, terms
            if abs(fall) <= tol * cost and (damping < 1e-4 or fall < 0) and failed < CANCELLED:
                break
            damping = max(damping / 30, 1e-9) if fall >= 0 and failed < CANCELLED else 10 * damping
        return cost if cost == cost else np.inf

    def linearised(self) -> tuple[Problem, Floats, Floats]:
        """The linear model of the residuals on the Jacobian, the units of its columns, and its start."""
        design, units = in_units(self.jacobian * np.sqrt(self.precisions))
        rows = Rows(DenseDesign(design), self.residuals, self.used.astype(float), censored=self.problem.sides)
        return Problem(rows, self.law, 0.0, np.ones(len(units))), units, np.zeros(len(units))

    def solved(self, tol: float, **changes: Any) -> Self:
        """Maximises the likelihood in the coefficients and in the scale by turns."""
        fit, status, gap = replace(self, **changes), Status.ITERATION_LIMIT, np.inf
        estimated, problem, rounds = fit.law.scale == "auto", fit.problem, 0
        while status != Status.CONVERGED and (rounds := rounds + 1) < MOST_ROUNDS:
            if estimated:
                linear, _, start = replace(fit, law=replace(fit.law, scale="auto")).linearised()
                fit = replace(
                    fit, law=cast(Censored, linear_model.solved(linear, start, max(tol, 1e-8), 20)[0].loss)
                )
            coef = fit.solution.coef.copy()
            gap = 1 - fit.least(coef, *problem.layout.free, tol) / fit.squares
            status = Status.CONVERGED if gap <= 10 * tol else status
            fit = fit.moved(Solution(problem.layout.mirrored(coef), status, rounds, gap))
        return fit

    def moved(self, solution: Solution) -> Self:
        fitted, jacobian = evaluated(self.problem.points, solution.coef)
        return replace(self, solution=solution, fitted=fitted, jacobian=jacobian)

    def completed(self) -> CurveProblem:
        """The problem with censored values imputed. The draws are Gaussian whatever the fitted law, since
        draws from a long tail would be taken for gross errors."""
        problem, (linear, _, start) = self.problem, replace(self, used=self.used | True).linearised()
        variance = (
            self.variance
            * (1 + len(start) / self.freedom)
            * (1.0 if self.law.convex else STUDENT_TO_GAUSSIAN)
        )
        gaussian = replace(linear, loss=Censored(scale=variance**0.5))
        drawn = linear_model.completed(cast(Rows, linear.data), gaussian, start).y
        y = np.where(problem.sides, self.fitted + drawn / np.sqrt(self.precisions), problem.y)
        return replace(problem, y=y)

    def errors(self, scaled: bool, classical: bool) -> CurveErrors:
        """Classical or sandwich errors. Both allow for the uncertainty of σ if it was estimated (`scaled`).

        Maximum likelihood underestimates σ on few rows. So the classical errors, which are the sandwich's
        lower bound, get the degrees of freedom of the uncensored rows, as in least squares.
        """
        (linear, units, start), coef, found = self.linearised(), self.solution.coef, []
        for approach in (Approach("precision", classical), Approach("precision", True)):
            fit = censored_fit(linear, start, approach, scaled)
            known = fit if isinstance(fit, Unavailable) else fit.uncertainty(np.diag(1 / units))
            unknown = np.full((len(coef), len(coef)), np.nan)
            found.append(known.covariance if isinstance(known, Uncertainty) else unknown)
        freedom = np.inf if classical else float(self.freedom)
        floor = found[1] * (1 + len(coef) / freedom)
        return CurveErrors(coef, found[0], np.full(len(coef), freedom), floor, freedom)


def with_limits(
    problem: CurveProblem, settings: CurveSettings
) -> tuple[Verdict, CensoredCurve, CurveErrors, tuple[Compared, ...]]:
    common, everything = settings.common, np.ones(len(problem.y), bool)
    named, fit = linear_model.named_law(common)[0], _pilot(problem, settings)
    for _ in range(2):
        verdict = judge(fit.completed(), fit.solution.coef)
        fit = fit.solved(ROUGH_TOL, used=verdict.fit.used, precisions=verdict.fit.precisions, law=Censored())
    law, compared, _ = linear_model.likeliest(*fit.linearised()[::2]) if named is None else (named, (), None)
    precisions, used = problem.weights if named else fit.precisions, fit.used if common.reject else everything
    fit = fit.solved(TOL, used=used, precisions=precisions, law=law)
    compared = tuple(replace(row, loss=fit.law) if row.loss == law else row for row in compared)
    return verdict, fit, fit.errors(law.scale == "auto", common.classical), compared


def _pilot(problem: CurveProblem, settings: CurveSettings) -> CensoredCurve:
    """Under Student's t, from the likelier of two starts: with the limits as values, and without them."""
    measured: Mask = problem.sides == 0
    plain, fits, law = problem.take(measured), [], Censored("student_t")
    enough = np.bincount(plain.level, minlength=problem.layout.levels).min() > len(
        problem.layout.form.parameters
    )
    for rows in (problem, plain)[: 1 + enough]:
        start = Solution(search(rows, settings.start, DF, settings.common.seed), Status.CONVERGED, 0, 0.0)
        fitted, jacobian = evaluated(problem.points, start.coef)
        if np.isfinite(fitted).all():
            fits.append(
                CensoredCurve(problem, start, measured | True, problem.weights, fitted, jacobian, law).solved(
                    ROUGH_TOL
                )
            )
    fit = min(fits, key=lambda each: each.squares / each.variance + len(plain.y) * np.log(each.variance))
    if len(plain.y) < 2 * len(fit.jacobian):
        return fit
    # Imputed values would confirm whichever variance function they were drawn from, so only the uncensored
    # rows choose it.
    found = Mixture(plain).candidates(fit.fitted[measured], 1.0, plain.sides != 0)
    sizes = found.spread(int(found.costs.argmin())).at(fit.fitted, problem.level)
    return fit.solved(ROUGH_TOL, precisions=problem.weights / sizes**2, law=law)
