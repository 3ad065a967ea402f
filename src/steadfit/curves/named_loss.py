"""A curve under any other loss: Gauss–Newton steps, each a linear fit to the curve's Jacobian."""

from dataclasses import replace

import numpy as np

from steadfit.arrays import Floats
from steadfit.curves.evaluation import evaluated
from steadfit.curves.problem import CurveProblem
from steadfit.curves.table import CurveErrors
from steadfit.fitting.settings import Settings
from steadfit.inference.results import Uncertainty
from steadfit.losses import Loss
from steadfit.model import linear
from steadfit.solvers.solution import Solution, Status

TOL = 1e-11


def in_units(jacobian: Floats) -> tuple[Floats, Floats]:
    """With each coefficient's largest derivative as its unit; and those units."""
    units = np.abs(jacobian).max(axis=1)
    units[units < 1e-100] = np.inf  # As beside a step, where a coefficient has no effect.
    return (jacobian / units[:, None]).round(15), units  # A tail of 1e-200 would pass for the usual size.


def under_loss(
    problem: CurveProblem, coef: Floats, loss: Loss, asked: Settings
) -> tuple[Solution, Loss, CurveErrors]:
    """The first linear fit tunes the loss, and the last gives the errors."""
    settings = Settings.of(loss, alpha=0, fit_intercept=False, reject=False, missing="refuse")
    settings, gap, iterations = replace(settings, classical=asked.classical), np.inf, 0
    while gap > TOL and iterations < asked.max_iter:
        fitted, jacobian = evaluated(problem.points, coef)
        design, units = in_units(jacobian)
        model = linear.fit(design.T, problem.y - fitted, problem.weights, settings)
        settings, gap, iterations = replace(settings, loss=model.loss), 0.0, iterations + 1
        cost = problem.weights @ model.loss.value(problem.y - fitted)
        for step in 0.5 ** np.arange(40)[:, None] * model.coef / units:
            with np.errstate(all="ignore"):
                tried = problem.weights @ model.loss.value(
                    problem.y - evaluated(problem.points, coef + step)[0]
                )
            if tried < cost:
                coef, gap = coef + step, float(1 - tried / cost)
                break
    solution = Solution(coef, Status.ITERATION_LIMIT if gap > TOL else model.solution.status, iterations, gap)
    covariance, freedom = np.full((len(coef), len(coef)), np.nan), np.full(len(coef), np.nan)
    if isinstance(known := model.uncertainty, Uncertainty):
        covariance, freedom = known.covariance / units / units[:, None], known.freedom
    errors = CurveErrors(coef, covariance, freedom, covariance, len(problem.y) - len(coef))
    return solution, model.loss, errors
