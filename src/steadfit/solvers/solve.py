"""Which method solves which problem."""

from dataclasses import replace
from functools import partial

import numpy as np

from steadfit.arrays import Floats
from steadfit.data.coded import CodedDesign
from steadfit.data.dense import DenseDesign
from steadfit.data.rows import Rows, changed
from steadfit.linalg import damped_inverse_root, inverse_root
from steadfit.losses import Power, Squared
from steadfit.losses.piecewise import LossShape, Piecewise
from steadfit.penalties import L2
from steadfit.solvers.conjugate import FACTORISABLE
from steadfit.solvers.constraints import is_feasible
from steadfit.solvers.corners import exactly, is_wide
from steadfit.solvers.dependence import on_independent_columns
from steadfit.solvers.newton import from_fair_start, newton
from steadfit.solvers.problem import SCALE_SAMPLE, Problem, constant_fit, without_offset
from steadfit.solvers.reduction import in_row_space, merged_repeats, on_working_set
from steadfit.solvers.solution import Solution, Status
from steadfit.solvers.successive import successive

TOL = 1e-10
MAX_ITER = 500
# Newton's method needs more steps than this only when a bend is so narrow that it acts as a corner.
NEWTON_PATIENCE = 25
# From a fair start, a deviance needs fewer steps than this.
FAMILY_PATIENCE = 10
# The least eigenvalue of XᵀX on unit columns at which solving it once loses no digit that `TOL` would keep.
WELL_CONDITIONED = 1e-4


def solve(
    problem: Problem, start: Floats | None = None, tol: float = TOL, max_iter: int = MAX_ITER
) -> Solution:
    """The minimiser or, where the problem is not convex, the local one reached from `start`.

    This function makes the problem smaller where it can. `_by_stages` then rounds off what has unbounded
    curvature, and `_directly` picks the method for each stage.
    """
    count, width = problem.data.shape
    if not width:
        return Solution(np.zeros(0), Status.CONVERGED, 1, 0.0)
    if not problem.strength:
        problem = replace(problem, penalty=L2())
    if (coef := _from_normal_equations(problem)) is not None:
        return Solution(coef, Status.CONVERGED, 1, 0.0)
    if problem.linear and problem.data.sample(1).offset is not None:
        data = changed(problem.data, without_offset)
        problem = replace(problem, data=data, normal=problem.normal and replace(problem.normal, data=data))
    coded = isinstance(problem.data.sample(1).design, CodedDesign)
    unfactorisable = width > FACTORISABLE and (coded or is_wide(problem.data))
    if unfactorisable and problem.inequalities is not None:
        raise ValueError(
            f"A curve cannot be kept monotone among more than {FACTORISABLE:,} columns or levels."
        )
    if problem.constrained and problem.penalty == L2():
        # Constraints rule out the reductions below, and often hold by themselves.
        solution = solve(problem.unconstrained(), start, tol, max_iter)
        if is_feasible(problem, solution.coef):
            return solution
    solver = partial(_by_stages, tol=tol, max_iter=max_iter)
    if not (problem.strength or coded or unfactorisable or problem.constrained):
        solver = partial(on_independent_columns, solver=solver)
    in_memory = problem.data if isinstance(problem.data, Rows) else None
    many_passes = count > max(3000, 20 * width) and not isinstance(problem.loss, Squared)
    if in_memory and many_passes and (found := merged_repeats(in_memory)):
        merged, places = found
        solution = solver(replace(problem, data=merged), start)
        return solution if solution.duals is None else replace(solution, duals=solution.duals[places])
    if not in_memory and problem.loss.convex and not isinstance(problem.loss, Squared):
        start = _from_sample(problem, start)
    dense = in_memory and isinstance(in_memory.design, DenseDesign)
    if dense and width > count + 1 and problem.penalty == L2() and not problem.constrained:
        return in_row_space(problem, start, solver)
    has_slopes = not problem.loss.rough or (problem.linear and problem.loss.convex)
    if in_memory and problem.penalty.l1_share and width > 200 and has_slopes:
        return on_working_set(problem, start, solver)
    return solver(problem, start)


def _from_normal_equations(problem: Problem) -> Floats | None:
    """Ridge regression without a pass, if its sums are known and too well conditioned to need refining."""
    normal = problem.normal
    if not (normal and problem.loss == Squared() and problem.penalty == L2()) or problem.constrained:
        return None
    _, gradient, ridge = problem.penalty_terms(normal.coef)
    hessian = normal.gram + np.diag(ridge)
    if inverse_root(hessian, -WELL_CONDITIONED) is None:
        return None
    root = damped_inverse_root(hessian, (0.0,))
    coef = normal.coef + (root @ (normal.score - gradient)) @ root
    return coef if normal.at(coef) else None


def _from_sample(problem: Problem, start: Floats | None) -> Floats | None:
    """Where a pass is dear, spend the first steps on rows that are at hand."""
    count, width = problem.data.shape
    if count < 3 * (size := rehearsal_size(count, width)):
        return start
    small = problem.on_sample(size)
    if not small.data.weight:
        return start
    smooth = not problem.loss.rough and problem.penalty.quadratic
    if start is not None and smooth and newton(small, start, 3 * width / size, 1).converged:
        return start  # The sample cannot tell it from the minimum, so it may well be closer.
    return solve(small, start, 1e-6, 50).coef


def rehearsal_size(count: int, width: int) -> int:
    """No solver asks for a larger sample than this."""
    return int(3 * (count * width) ** 0.5) + 40 * width


def _by_stages(problem: Problem, start: Floats | None, tol: float, max_iter: int) -> Solution:
    """Where curvature is unbounded near zero, round it off and sharpen it again in stages."""
    loss, penalty = problem.loss, problem.penalty
    if isinstance(loss, Power) and loss.power == 1:
        loss = LossShape(0.0, loss.scale, loss.scale, 0.0, 0.0)
        problem = replace(problem, loss=loss)
    steep = loss.rough and loss.convex and not isinstance(loss, Piecewise)
    if not steep and penalty.quadratic:
        return _directly(problem, start, tol, max_iter)
    held = problem.units > 0
    if start is None or not (start[held].any() or penalty.quadratic):
        rounded = loss.smoothed(problem.residual_size(np.zeros(len(held)) if start is None else start))
        pilot = replace(problem, loss=rounded, penalty=L2(), strength=0.0)
        start = _directly(pilot, start, 1e-2, 5).coef
    coef, iterations = start, 0
    least = 1e-4 * (np.abs(start * problem.units).max() or 1.0)
    width = problem.residual_size(np.zeros(len(held)))
    for level in (1e-1, *(10.0**-digits for digits in range(2, 26, 2))):
        width = max(max(level, 1e-8) * problem.residual_size(coef), width / 50 if level > 1e-11 else width)
        size = max(np.abs(coef * problem.units).max(), least)
        stage = replace(problem, loss=loss.smoothed(width) if steep else loss, penalty_width=level * size)
        solution = _directly(stage, coef, max(tol, level**2 / 10), max_iter, caution=float(level == 1e-1))
        coef, iterations = solution.coef, iterations + solution.iterations
        penalised = (coef * problem.units)[held]
        admissible = penalty.admissible(penalised)
        sharp = level < 1e-9 or (tol > 1e-7 and level**2 < tol / 10)
        if sharp and np.abs(admissible - penalised).max(initial=0.0) <= 1e-13 * size:
            break
    coef[held] = admissible / problem.units[held]
    return replace(solution, coef=coef, iterations=iterations)


def _directly(
    problem: Problem, start: Floats | None, tol: float, max_iter: int, caution: float = 0.0
) -> Solution:
    loss = problem.loss
    origin = np.zeros(len(problem.units)) if start is None else start
    if not (isinstance(loss, Piecewise) and problem.linear and problem.penalty.quadratic):
        if loss.rough:
            return successive(problem, origin, tol, max_iter)
        return _newton_from_afar(problem, start, tol, max_iter, caution)
    # A tube can hold every row. The loss is then flat, and only the duals show how far the penalty may fall.
    tube_may_hold_all = loss.shape.tube and problem.data.shape[0] < max(2000, 10 * len(origin))
    if not loss.rough and not tube_may_hold_all:
        solution = _newton_from_afar(problem, start, tol, min(max_iter, NEWTON_PATIENCE), caution)
        if solution.converged or max_iter <= NEWTON_PATIENCE:
            return solution
        start = solution.coef
    return exactly(problem, start, tol, max_iter)


def _newton_from_afar(
    problem: Problem, start: Floats | None, tol: float, max_iter: int, caution: float
) -> Solution:
    if problem.loss.is_deviance:
        return _newton_for_family(problem, start, tol, max_iter, caution)
    if start is not None and not problem.loss.convex:
        return from_fair_start(problem, start, tol, max_iter)
    if start is not None:
        return newton(problem, start, tol, max_iter, caution)
    start = np.zeros(len(problem.units))
    if isinstance(problem.loss, Squared):
        return newton(problem, start, tol, max_iter)
    if small := _on_fewer_rows(problem):
        return newton(problem, _newton_from_afar(small, None, 1e-4, NEWTON_PATIENCE, 1.0).coef, tol, max_iter)
    if isinstance(problem.loss, Power) and float(problem.loss.power) > 2:
        # From afar a high power gains only a fixed fraction a step.
        start = newton(replace(problem, loss=Squared(), strength=0.0), start, 1e-3, 3).coef
    return newton(problem, start, tol, max_iter, 1.0)


def _on_fewer_rows(problem: Problem) -> Problem | None:
    """The same problem on far fewer rows, if there are that many."""
    count, width = problem.data.shape
    size = max(40 * width, 1000, min(count // 50, rehearsal_size(count, width)))
    return problem.on_sample(size) if count > 4 * size else None


def _newton_for_family(
    problem: Problem, start: Floats | None, tol: float, max_iter: int, caution: float
) -> Solution:
    """A step lowers a linear predictor that is far too high by only 1, so a bad start is given up."""
    if start is None and (small := _on_fewer_rows(problem)):
        rough = newton(small, _constant_fit(small), 1e-4, FAMILY_PATIENCE)
        start = rough.coef if rough.converged else None
    if start is None:
        return newton(problem, _constant_fit(problem), tol, max_iter, caution)
    first = newton(problem, start, tol, min(max_iter, FAMILY_PATIENCE), caution)
    if first.converged or max_iter <= FAMILY_PATIENCE:
        return first
    start = min(_constant_fit(problem), first.coef, key=problem.objective)
    second = newton(problem, start, tol, max_iter - first.iterations, caution)
    return replace(second, iterations=first.iterations + second.iterations)


def _constant_fit(problem: Problem) -> Floats:
    return constant_fit(
        problem.data.sample(SCALE_SAMPLE), int(problem.units[0] == 0), problem.link, problem.loss
    )
