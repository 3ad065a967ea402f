"""The last step with coded levels: the tuned loss is minimised over slopes and effects together."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from steadfit.arrays import TINY, Floats, Mask
from steadfit.data.coded import coded
from steadfit.data.rows import Rows, Source, changed
from steadfit.fitting.estimate import Estimate
from steadfit.fitting.level_effects import FIRMNESS, LevelFit, fit_levels
from steadfit.fitting.quantile_levels import shift_for_new_rows, with_own_spread
from steadfit.fitting.settings import Settings
from steadfit.inference.hessian import SAMPLE_ROWS, rounded, unpenalised
from steadfit.inference.whole_rows import whole_rows
from steadfit.links import Identity
from steadfit.losses import Squared
from steadfit.losses.piecewise import Levelled
from steadfit.penalties import L2
from steadfit.solvers.levels import TOL
from steadfit.solvers.likelihood import residuals_at
from steadfit.solvers.problem import Problem
from steadfit.solvers.solution import Solution, Status
from steadfit.solvers.solve import solve
from steadfit.tuning.weighting import weighted


@dataclass(frozen=True)
class WholeProblem:
    """An estimate's problem on the whole design."""

    estimate: Estimate
    pooled: LevelFit
    """Least squares on the sound rows, weighted as the estimate's are."""
    effects: Floats
    """Those that the estimate's offset was made from."""
    sound: Source
    settings: Settings

    def stated(self) -> tuple[Solution, Floats]:
        """The solution under the caller's penalty, which treats each level as a 0/1 column; and the ridge
        that comes nearest to that penalty."""
        problem, start = self._problem(False), np.append(self.estimate.solution.coef, self.effects)
        if problem.strength:
            given = self.estimate.problem
            units = self.settings.units(changed(given.data, partial(whole_rows, None, False)))
            problem = replace(problem, units=np.append(given.units, units[len(given.units) :]))
        ridge = problem.strength * problem.units**2 / self._ridge_factor()
        solution = self._solved(problem, 0 * start, start)
        return solution, ridge if problem.penalty == L2() else self.pooled.ridge

    def tuned(self) -> tuple[Solution, Floats]:
        """The solution under each category's tuned ridge, and that ridge.

        Under a quantile loss, a level's effect is its effect on the mean plus a deviation, and only the
        deviation is solved for.
        """
        given, pooled, dense = self.estimate.problem, self.pooled, len(self.estimate.solution.coef)
        problem = self._problem(levelled := isinstance(given.loss, Levelled))
        start = np.append(self.estimate.solution.coef, self.effects * (not levelled))
        (held, prior), factor = self._held(problem, start), self._ridge_factor()
        ridge = np.append(
            given.strength * given.units**2 * (given.penalty == L2()), factor * pooled.ridge[dense:]
        )
        ridge[held] = FIRMNESS * factor * pooled.sums.normal.squares[held]
        problem = problem if given.penalty == L2() else problem.unconstrained()
        problem = replace(problem, penalty=L2(), strength=1.0, units=np.sqrt(ridge))
        if levelled:
            moved, start = with_own_spread(_about(problem, prior), start - prior, partial(_retuned, dense))
            problem, start = replace(problem, units=moved.units), start + prior
        solution = self._solved(problem, prior, start)
        coef = np.where(held, prior, solution.coef) + np.pad(self.effects * levelled, (dense, 0))
        if levelled and self.settings.fit_intercept:
            coef[0] += shift_for_new_rows(problem, solution.coef)
        return replace(solution, coef=coef), pooled.ridge

    def _held(self, problem: Problem, start: Floats) -> tuple[Mask, Floats]:
        """The coefficients that are held fixed, and their values: chiefly slopes that pooling would bias."""
        held, values = self.pooled.held & (not problem.constrained), self.pooled.prior
        if held.any() and self.settings.loss and not problem.loss.is_plain:
            values = solve(unpenalised(problem), start, 1e-8).coef  # A named loss has a plain fit of its own.
        if problem.penalty != L2():
            # A penalty such as the lasso has already chosen the slopes. Only those that are collinear with
            # the levels may move.
            stand_ins = map(self.pooled.sums.normal.stand_in, coded(problem.data.sample(1)).uses)
            shared = sum(np.abs(each) > 1e-9 for each in stand_ins if each is not None)
            values = np.where(held, values, start)
            held = np.pad((self.estimate.problem.units > 0) & (shared == 0), (0, len(self.effects)))
        return held, values * held

    def _problem(self, beside_effects: bool) -> Problem:
        given, levels = self.estimate.problem, len(self.effects)
        data = changed(given.data, partial(whole_rows, self.estimate.choice.weighting, beside_effects))
        signs, inequalities = (
            None if each is None else np.pad(each, [*[(0, 0)] * (each.ndim - 1), (0, levels)])
            for each in (given.signs, given.inequalities)
        )
        units = np.append(given.units, np.ones(levels))
        return replace(given, data=data, units=units, signs=signs, inequalities=inequalities)

    def _solved(self, problem: Problem, prior: Floats, start: Floats) -> Solution:
        """With the penalty centred on `prior`."""
        settings = self.settings
        squares = problem.loss == Squared() and problem.linear and not problem.constrained
        same_rows = self.sound is self.estimate.problem.data
        if squares and same_rows and (problem.penalty == L2() or not problem.strength):
            ridge = problem.strength * problem.units**2
            coef, converged = self.pooled.sums.solved(ridge, prior, self.pooled.coef, TOL)
            return Solution(coef, Status.CONVERGED if converged else Status.ITERATION_LIMIT, 1, 0.0)
        solution = solve(_about(problem, prior), start - prior, settings.tol, settings.max_iter)
        return replace(solution, coef=solution.coef + prior, duals=None)

    def _ridge_factor(self) -> float:
        """A loss's ridge over that of least squares: the size of its score over that of the residuals."""
        given, coef = self.estimate.problem, self.estimate.solution.coef
        if given.loss.is_plain:
            return 1.0
        rows = weighted(replace(given, data=self.sound.sample(SAMPLE_ROWS)), self.estimate.choice.weighting)
        some, count = rows.data.sample(SAMPLE_ROWS), rows.data.weight
        residuals = residuals_at(some, given.link, coef)
        scores = rounded(rows, coef, count, min(len(coef), count / 3)).terms(residuals)[1]
        ratio = (some.weights @ scores**2) / max(float(some.weights @ residuals**2), TINY)
        return float(np.clip(ratio, 1e-200, 1e200) ** 0.5)


def _about(problem: Problem, prior: Floats) -> Problem:
    return replace(problem, data=changed(problem.data, partial(_moved, prior))) if prior.any() else problem


def _moved(prior: Floats, rows: Rows) -> Rows:
    return replace(rows, offset=rows.linear(prior))


def _retuned(dense: int, working: Source, coef: Floats) -> tuple[Floats, float]:
    fit = fit_levels(working, Identity(), None, 0, start=coef)
    freedom = float(np.sum(fit.sums.normal.squares / np.maximum(fit.curvatures, TINY)))
    return np.where(np.arange(len(coef)) < dense, np.nan, fit.ridge), freedom
