"""Any smooth loss and penalty on a dense sample, with each row left out by one Newton step."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from steadfit import rules
from steadfit.arrays import Floats
from steadfit.data.dense import DenseDesign
from steadfit.data.rows import Rows
from steadfit.linalg import damped_inverse_root, independent_columns
from steadfit.losses import Loss, Squared
from steadfit.penalties import Penalty
from steadfit.solvers.newton import newton
from steadfit.solvers.problem import Problem, slopes
from steadfit.solvers.reduction import row_space
from steadfit.solvers.solve import solve
from steadfit.tuning.sample import Sample
from steadfit.tuning.smoothers.basis import Basis
from steadfit.tuning.smoothers.reml import Ridge
from steadfit.tuning.smoothers.trials import Trial, off_zero, rounded_for, strongest

# The path of a penalty falls by this factor a step, until so many steps have not improved the score.
STEP, PATIENCE, MOST_STEPS = 0.75, 5, 80
# With more coefficients in use for each row than this, left-out residuals are mostly chance.
CROWDED = 0.8


@dataclass(frozen=True)
class LeaveOneOut:
    sample: Sample
    """The sound rows in the coordinates of `basis`."""
    basis: Basis
    ridge: Ridge
    residuals: Floats
    """The ridge's left-out residuals."""
    given: Sample
    """The same rows on the design's columns."""
    shared_units: Floats
    """Of the penalty, before each group of columns gets its own strength."""
    optimism: float = 0.0
    """The formula is exact for squared loss. Other losses' residuals are enlarged by this times edf/n."""

    @property
    def rows(self) -> Rows:
        return self.given.rows

    @cached_property
    def plain(self) -> Trial:
        strength = float(self.ridge.strengths[self.basis.intercepts :][:1].sum()) or 1.0
        return Trial(
            Squared(), self.ridge.coef, strength, off_zero(self.residuals, 1e-9 * self.sample.y_scale)
        )

    @cached_property
    def _relative_units(self) -> Floats:
        return np.sqrt(self.ridge.strengths / self.plain.strength)

    @property
    def units(self) -> Floats:
        return self.shared_units * (self._relative_units if self.basis.rotation is None else 1.0)

    @property
    def counts(self) -> Floats:
        return self.sample.copies

    @property
    def crowding(self) -> float:
        return len(self.ridge.coef) / self.sample.count

    def try_loss(self, loss: Loss, start: Floats, strength: float, caution: float = 0.0) -> Trial:
        sample = self.sample
        problem = Problem(sample.rows, loss, strength, self._relative_units)
        coef = newton(problem, start, min(0.1 * len(start) / sample.count, 3e-3), 20, caution).coef
        residuals = left_out_residuals(problem, sample, coef) * (
            1 + self.optimism * self.ridge.freedom / sample.count
        )
        return Trial(loss, coef, strength, off_zero(residuals, 1e-9 * sample.y_scale))

    def to_design(self, trial: Trial) -> Floats:
        return self.basis.to_design(trial.coef)

    def noise_sd(self) -> float:
        """From least squares, corrected for degrees of freedom, if there are rows to spare for that."""
        rows = self.sample.rows
        rank = len(independent_columns(rows.design.gram(rows.weights)))
        if self.optimism or len(rows.y) < rank + 2:
            return self.ridge.variance**0.5
        residuals = rows.y - rows.design.matvec(
            solve(Problem(rows, Squared(), 0.0, self._relative_units)).coef
        )
        return rules.residual_sigma(residuals, rank, rows.weights)

    def mean_residual(self, trial: Trial) -> None:
        return None

    def under_penalty(self, trial: Trial, penalty: Penalty) -> tuple[float, Floats]:
        """Along a warm-started path, from a strength that flattens the fit until the score stops falling."""
        sample, rows, units = self.given, self.rows, self.units
        problem = Problem(
            rows, rounded_for(trial.loss, self.plain.left_out, self.counts), 0.0, units, penalty
        )
        held, coef = units > 0, np.zeros(len(units))
        coef[~held] = solve(problem.on_columns(np.flatnonzero(~held)), tol=1e-6).coef
        scores = (
            np.abs(rows.design.rmatvec(rows.weights * slopes(rows, problem.loss, coef)))[held] / units[held]
        )
        if penalty.l1_share:
            resistance, step = max(penalty.l1_share, 1e-2), STEP
        else:
            sizes = penalty.admissible((self.to_design(trial) * units)[held] / 10)
            resistance, step = np.abs(penalty.terms(sizes)[1]).max(initial=0.0) or 1.0, STEP**2.5
        strength = min(float(scores.max(initial=0.0)) / resistance or 1.0, strongest(penalty, trial, 100.0))
        best_score, best, since = np.inf, (strength, coef), 0
        ridge_score = float(problem.loss.terms(trial.left_out)[0] @ sample.copies)
        for _ in range(MOST_STEPS):
            tried = replace(problem, strength=strength)
            coef = solve(tried, coef, 1e-2 / sample.count).coef
            if penalty.l1_share == 1 and np.count_nonzero(coef[held]) > CROWDED * sample.count:
                break
            if not penalty.quadratic:
                tried = replace(tried, penalty_width=1e-6 * np.abs(coef * units).max())
            score = float(problem.loss.terms(left_out_residuals(tried, sample, coef))[0] @ sample.copies)
            since = 0 if score < best_score * (1 - 0.1 / sample.count) else since + 1
            if score < best_score:
                best_score, best = score, (strength, coef)
            stalled = since >= PATIENCE * (1 + (score < 1.02 * best_score and not penalty.quadratic))
            # Columns that help only together, as levels do, raise the score before they lower it.
            if stalled and problem.loss.terms(rows.y - rows.linear(coef))[0] @ sample.copies <= ridge_score:
                break
            strength *= step
        return best


def left_out_residuals(problem: Problem, sample: Sample, coef: Floats) -> Floats:
    """e + ψ·h/(1 − ψ′·h), with h = xᵀH⁻¹x: what one Newton step says e would be without its row."""
    rows = sample.rows
    residuals = rows.y - rows.design.matvec(coef)
    _, slope, curvature = problem.loss.terms(residuals)
    columns, ridge = sample.columns, problem.penalty_terms(coef)[2]
    if problem.penalty.l1_share:
        active = np.flatnonzero((coef != 0) | (problem.units == 0))
        columns, ridge = columns[active], ridge[active]
    spreads = _spreads(columns, ridge, curvature, sample)
    if problem.penalty.l1_share and (alone := curvature * spreads > 0.99).any():
        # Without the one row that holds it, a coefficient falls to zero and no further. The secant says so.
        secant = problem.l1_bounds[active] / np.where(coef[active], np.abs(coef[active]), 1.0)
        spreads = np.where(alone, _spreads(columns, ridge + secant, curvature, sample), spreads)
    return residuals + slope * spreads / np.maximum(1 - curvature * spreads, 1e-6)


def _spreads(columns: Floats, ridge: Floats, curvature: Floats, sample: Sample) -> Floats:
    """h for each row, times its own weight."""
    if len(columns) > len(curvature) + 1 and ridge[1:].min() > 0:
        columns, ridge, _ = row_space(columns, np.sqrt(ridge))
    design = DenseDesign(columns)
    hessian = design.gram(curvature * sample.rows.weights)
    hessian.flat[:: len(hessian) + 1] += ridge
    return design.spreads(damped_inverse_root(hessian)) * sample.own_weights
