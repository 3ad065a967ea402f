"""Losses with corners under a link or a curved penalty, and powers below 1, by a series of convex models.

Each model is a piecewise linear loss of linear residuals with a quadratic penalty, which the
interior point method solves exactly.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from steadfit.arrays import Floats
from steadfit.data.rows import Rows
from steadfit.links import Identity, Link
from steadfit.losses import Absolute, Loss
from steadfit.losses.base import Terms
from steadfit.penalties import L2, Penalty
from steadfit.solvers.constraints import feasible_start, is_feasible
from steadfit.solvers.corners import exactly, is_wide
from steadfit.solvers.likelihood import residuals_at
from steadfit.solvers.problem import SCALE_SAMPLE, Problem, linearised
from steadfit.solvers.reduction import in_row_space, is_flat
from steadfit.solvers.solution import Solution, Status


@dataclass
class Parabola(Penalty):
    """A penalty's second-order expansion, plus a pull towards the point of expansion."""

    about: Floats
    height: Floats
    slope: Floats
    bend: Floats
    share: float

    @property
    def l1_share(self) -> float:
        return self.share

    def terms(self, coef: Floats, width: float = 0.0) -> Terms:
        moved = coef - self.about
        value = self.height + moved * (self.slope + self.bend * moved / 2)
        return value, self.slope + self.bend * moved, self.bend


def successive(problem: Problem, start: Floats, tol: float, max_iter: int) -> Solution:
    """The gap is the decrease that the last model promised, over the objective."""
    start = feasible_start(problem, start)
    coef, value, gap, caution = start, problem.objective(start), np.inf, 1.0
    wide, scores = is_wide(problem.data), None
    for iteration in range(1, max_iter + 1):
        model = _model(problem, coef, caution)
        # Wide models are solved by iterating, so early ones are left rough and each starts from the last.
        slack = min(gap / 30, 1e-3) if wide else 0.0
        if isinstance(model.penalty, Parabola) and is_flat(model.data) and not model.constrained:
            found = _as_ridge(model, coef)
        else:
            found = exactly(model, coef, max(slack, 1e-11), 200, scores)
        target = found.coef
        if wide and isinstance(model.data, Rows) and found.duals is not None:
            scores = found.duals * model.data.weights
        promise = model.objective(coef) - model.objective(target)
        # Far rows add a constant that would hide the rest of the objective.
        sample = problem.data.sample(SCALE_SAMPLE)
        limit = 1e3 * problem.residual_size(coef)
        capped = problem.loss.terms(residuals_at(sample, problem.link, coef).clip(-limit, limit))[0]
        near = float(capped @ sample.weights) * problem.data.shape[0] / len(sample.y)
        size = min(abs(value), near + abs(problem.penalty_terms(coef)[0]))
        gap = max(promise / (size or 1.0), slack)
        length, step = 1.0, target - coef
        while length > 1e-9:
            with np.errstate(over="ignore", invalid="ignore"):
                trial = problem.objective(coef + length * step)
            if trial <= value - 0.1 * length * promise + 1e-14 * abs(value):
                coef, value = coef + length * step, trial
                break
            length /= 2
        if length == 1 and not problem.loss.convex and gap > 1e-7:
            coef, value = _further(problem, coef, value, step)
        if gap <= 10 * tol or (length <= 1e-9 and slack < 1e-8):
            # Below a power of 1 the slope at a fitted row is infinite, so no step at all is a local minimum.
            settled = gap <= max(10 * tol, 1e-7) or not problem.loss.convex
            return Solution(coef, Status.CONVERGED if settled else Status.STALLED, iteration, gap)
        caution = caution / 10 if length == 1 else min(1.0, max(10 * caution, 1e-2))
    return Solution(coef, Status.ITERATION_LIMIT, max_iter, gap)


def _further(problem: Problem, coef: Floats, value: float, step: Floats) -> tuple[Floats, float]:
    """Tangents of a concave power cling to the rows just fitted, so on many rows they step too short."""
    for length in 2.0 ** np.arange(10):
        with np.errstate(over="ignore", invalid="ignore"):
            trial = problem.objective(coef + length * step)
        if not (trial < value and is_feasible(problem, coef + length * step)):
            break
        coef, value = coef + length * step, trial
    return coef, value


def _as_ridge(model: Problem, coef: Floats) -> Solution:
    """A parabola is a ridge about its lowest point, so the answer lies in the span of the rows from there."""
    rows, parabola, held = model.data, model.penalty, model.units > 0
    assert isinstance(rows, Rows) and isinstance(parabola, Parabola)
    bend = np.maximum(parabola.bend, 1e-8 * (np.median(parabola.bend) or parabola.bend.max() or 1.0))
    lowest, units = np.zeros((2, len(coef)))
    lowest[held] = (parabola.about - parabola.slope / bend) / model.units[held]
    units[held] = model.units[held] * np.sqrt(bend)
    moved = replace(rows, y=rows.y - rows.design.matvec(lowest))
    ridge = replace(model, data=moved, units=units, penalty=L2())
    found = in_row_space(ridge, coef - lowest, lambda small, start: exactly(small, start, 1e-11, 200))
    return replace(found, coef=found.coef + lowest)


def _model(problem: Problem, coef: Floats, caution: float) -> Problem:
    loss, penalty = problem.loss, problem.penalty
    nearest = 0.0 if loss.convex else 1e-6 * problem.residual_size(coef)
    data = problem.data.transformed(partial(_model_rows, loss, problem.link, coef, nearest))
    if not penalty.quadratic:
        about = (problem.units * coef)[problem.units > 0]
        terms = penalty.cautious_terms(about, problem.penalty_width, caution)
        penalty = Parabola(about, *terms, penalty.l1_share)
    return replace(
        problem, data=data, loss=loss if loss.convex else Absolute(), penalty=penalty, link=Identity()
    )


def _model_rows(loss: Loss, link: Link, coef: Floats, nearest: float, rows: Rows) -> Rows:
    model = linearised(rows, link, coef)
    if loss.convex:
        return model
    # A concave power lies below its tangent, a weighted absolute loss.
    return model.reweighted(
        rows.weights * loss.terms(np.maximum(np.abs(residuals_at(rows, link, coef)), nearest))[1]
    )
