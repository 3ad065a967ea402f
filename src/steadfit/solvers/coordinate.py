"""Dual coordinate descent with momentum, for piecewise linear-quadratic losses on wide sparse rows.

Each round measures the duality gap on all rows in float64, then sweeps the rows that may still move. Sweeps
see only the change since the round began, so float32 serves them at any tolerance. A coefficient with too
little ridge to be read off the duals, such as the intercept, is also pulled towards its value of the round
before, which vanishes at the optimum.
"""

from dataclasses import dataclass

import numpy as np

from steadfit.arrays import ROUNDING, TINY, Floats, Indices, Mask, typical_size
from steadfit.compiling import compiled
from steadfit.data.rows import Rows
from steadfit.data.sparse import SparseDesign
from steadfit.losses.piecewise import LossShape
from steadfit.solvers.arms import greatest_scores
from steadfit.solvers.conjugate import LARGEST_SHARE, without_dominance
from steadfit.solvers.constraints import with_signs
from steadfit.solvers.problem import SCALE_SAMPLE, Problem
from steadfit.solvers.solution import Solution, status_of

# A dual may need at most this many typical residuals to cross its range, or sweeps would crawl.
STIFFEST = 100.0
# Sweeps in a round, in units of all rows. A problem that needs many rounds gains from longer ones.
SWEEPS = 4.0
GROWTH = 1.15
MOST_SWEEPS = 200
MOST_IDLE_ROUNDS = 40
# Sums may be reordered, but bounds can be infinite.
REORDERED = {"reassoc", "contract"}


@dataclass(frozen=True)
class DualTerms:
    """The objective as a sum over rows of max(u·e − tube·|u| − soft·u²/2), with u between two bounds."""

    design: SparseDesign
    targets: Floats
    tubes: Floats
    lower: Floats
    upper: Floats
    soft_below: Floats
    soft_above: Floats

    @classmethod
    def of(cls, rows: Rows, shape: LossShape, costs: Floats) -> "DualTerms":
        """`costs` are each coefficient's slopes above and below zero: a pinball loss on one more row."""
        design, weights, held = rows.design, rows.weights, np.flatnonzero(costs.any(axis=0))
        assert isinstance(design, SparseDesign)
        if len(held):
            design = design.stacked([SparseDesign.picking(held, costs.shape[1])])
        used, zeros = weights > 0, np.zeros(len(held))
        weights = np.where(used, weights, 1.0)
        return cls(
            design,
            np.append(np.where(used, rows.y - shape.shift, 0.0), zeros),
            np.append(np.full(len(used), shape.tube), zeros),
            np.append(np.where(used, -shape.fall * weights, 0.0), -costs[0, held]),
            np.append(np.where(used, shape.rise * weights, 0.0), costs[1, held]),
            np.append(shape.soft_below / weights, zeros),
            np.append(shape.soft_above / weights, zeros),
        )

    def resting(self, duals: Floats) -> Floats:
        """The residual at which each dual that is neither zero nor on a bound would stay as it is."""
        return np.sign(duals) * self.tubes + duals * np.where(duals > 0, self.soft_above, self.soft_below)

    def dual_value(self, duals: Floats, residuals: Floats) -> float:
        return float(duals @ (residuals - (self.resting(duals) + np.sign(duals) * self.tubes) / 2))

    def may_move(self, duals: Floats, residuals: Floats) -> np.ndarray:
        """All rows but those that are further inside a straight piece than residuals are yet to change."""
        off = residuals - self.resting(duals)
        at_upper, at_lower = duals >= self.upper, duals <= self.lower
        free = (duals != 0) & ~at_upper & ~at_lower
        slack = np.where(duals == 0, self.tubes - np.abs(residuals), off * at_upper - off * at_lower)
        margin = 2 * np.sqrt(np.mean(off[free] ** 2)) if free.any() else np.inf
        return (slack <= margin) & (self.lower < self.upper)


def coordinate_descent(
    problem: Problem,
    shape: LossShape,
    start: Floats | None,
    tol: float,
    max_iter: int,
    scores: Floats | None = None,
) -> Solution:
    """The penalty must be quadratic apart from L1. An iteration is a round; the gap is a duality gap."""
    rows = problem.data.sample(problem.data.shape[0])
    count, width = rows.shape
    centre, costs = np.zeros(width) if start is None else start, np.tile(problem.l1_bounds, (2, 1))
    if problem.signs is not None:
        costs += greatest_scores(problem, rows, shape, centre)[1] * (problem.signs < 0, problem.signs > 0)
    terms, used = DualTerms.of(rows, shape, costs), rows.weights > 0
    design, held = terms.design, np.flatnonzero(costs.any(axis=0))
    _, linear, ridge = problem.penalty_terms(np.zeros(width))
    some = rows.sample(SCALE_SAMPLE)
    y_size = typical_size(some.y, some.weights)
    weight = typical_size(some.weights, np.ones(len(some.y)))
    capped = np.minimum(rows.weights, 10 * weight)
    squares = rows.design.squares(capped / capped.sum())
    slope = max(shape.rise, shape.fall) if shape.soft_above == 0 else min(max(shape.rise, shape.fall), y_size)
    compliance = _compliance(squares, STIFFEST * y_size / (slope * weight), ridge, problem.units == 0)
    # No coefficient is likely to be further from its optimum than this.
    reach = y_size / np.sqrt(np.where(squares > 0, squares, np.inf))
    anchored = np.where(compliance * ridge < 1 - 1e-9, 1 - compliance * ridge, 0.0)
    sweeper = Sweeper(terms, compliance, float(squares @ compliance) or 1.0, y_size)
    if scores is not None:
        sweeper.duals[:count] = scores.clip(terms.lower[:count], terms.upper[:count])
        unbalanced = (linear - design.rmatvec(sweeper.duals))[held]
        sweeper.duals[count:] = unbalanced.clip(terms.lower[count:], terms.upper[count:])
    best: tuple[float, Floats, Floats] = (np.inf, centre, sweeper.duals)
    # Usually only the intercept is anchored, and moving it needs no product with X.
    first_column = None if anchored[1:].any() else design.matvec(np.eye(1, width)[0])

    for iteration in range(1, max_iter + 1):
        duals = sweeper.duals
        score = design.rmatvec(duals) - linear if duals.any() else -linear
        coef = anchored * centre + compliance * score
        residuals = terms.targets - design.matvec(coef) if coef.any() else terms.targets

        # Far rows count only up to a limit, so that a fill value cannot loosen the stopping rule.
        near = residuals.clip(-1e3 * y_size - shape.tube, 1e3 * y_size + shape.tube)
        loss = float(shape.terms(near[:count] + shape.shift)[0] @ rows.weights)
        cost = np.maximum(terms.upper[count:] * near[count:], terms.lower[count:] * near[count:]).sum()
        excess = loss + cost - terms.dual_value(duals, near)
        unmet = np.abs(score - ridge * coef) * (anchored > 0)
        # Exact under a ridge, but far too large under a weak one.
        distance = unmet / np.maximum(2 * ridge, 1e-9 * unmet / (reach + TINY) + TINY)
        excess += unmet @ np.minimum(np.abs(coef) + reach, distance)
        size = loss + abs(problem.penalty_terms(coef)[0])
        if iteration == 1:
            floor = 1e-18 * size if problem.strength else 1e-13 * size
        gap = max(excess - floor - 100 * ROUNDING * y_size * np.abs(duals).sum(), 0.0) / (size + TINY)
        if gap < best[0] or iteration == 1:
            best, best_at = (gap, coef, duals.copy()), iteration
        if gap <= tol or iteration - best_at >= MOST_IDLE_ROUNDS:
            break
        shift, centre = anchored * (coef - centre), coef
        sweeper.improve(
            residuals - (design.matvec(shift) if first_column is None else shift[0] * first_column)
        )

    gap, coef, duals = best
    coef[held[(terms.lower < duals)[count:] & (duals < terms.upper)[count:]]] = 0.0
    coef = with_signs(coef, problem.signs)
    status = status_of(gap, tol, iteration, max_iter)
    return Solution(coef, status, iteration, float(gap), duals[:count] / np.where(used, rows.weights, 1.0))


def _compliance(squares: Floats, longest: float, ridge: Floats, unpenalised: Mask) -> Floats:
    """How far each coefficient moves for a unit of pull: one over its ridge, within limits."""
    present = squares > 0
    squares = np.where(present, squares, 1.0)
    # Columns share a row's length as they would under their ridge or, without one, equally.
    shares = without_dominance(
        squares / np.maximum(ridge, 1e-30 * squares / longest) * (present & ~unpenalised)
    )
    shares *= min(1.0, longest / (shares.sum() or 1.0))
    shares[unpenalised] = LARGEST_SHARE * (shares.sum() or longest)
    return np.where(present, shares / squares, 1 / np.where(ridge > 0, ridge, np.inf))


class Sweeper:
    """The duals, and the momentum that carries over from round to round."""

    def __init__(self, terms: DualTerms, compliance: Floats, length: float, y_size: float) -> None:
        """Sweeps work in units of a typical row's squared `length` and of y, lest float32 overflow."""
        self.terms, self.column_factors = terms, np.sqrt(compliance) / length**0.5
        self.length, self.conversions = length, (y_size, length / y_size)
        count, cells = len(terms.targets), terms.design.matrix.nnz
        self.duals, self.velocity = np.zeros(count), np.zeros(count)
        self.drift = np.zeros(len(compliance), np.float32)
        self.streak, self.effort = 0, SWEEPS
        self.buffers = np.empty(cells, np.uint32), np.empty(cells, np.float32)
        self.random = np.random.default_rng(0)

    def improve(self, residuals: Floats) -> None:
        terms = self.terms
        active: Indices = np.flatnonzero(terms.may_move(self.duals, residuals) | (self.velocity != 0))
        if not len(active):
            return
        starts, lengths = _pack(*terms.design.arrays, active, self.column_factors, *self.buffers)
        limits = (residuals, terms.tubes, terms.lower, terms.upper, terms.soft_below, terms.soft_above)
        lengths = self.length * np.maximum(lengths, 1e-30)
        facts = np.column_stack([lengths, *(column[active] for column in limits)])
        duals, velocity, moved = self.duals[active], self.velocity[active], np.zeros_like(self.drift)
        # Rows are visited in shuffled runs: random enough to converge, long enough for memory to keep up.
        run = min(max(len(active) // 512, 1), 32)
        self.effort = min(self.effort * GROWTH, MOST_SWEEPS)
        for _ in range(min(int(self.effort * (len(residuals) / len(active)) ** 0.7), MOST_SWEEPS)):
            momentum = self.streak / (self.streak + 3)
            ahead = moved + np.float32(momentum) * self.drift
            order = self.random.permutation(-(-len(active) // run))
            onward = _sweep(
                starts, *self.buffers, order, run, facts, self.conversions, momentum, duals, velocity, ahead
            )
            moved, self.drift = ahead, ahead - moved
            self.streak = self.streak + 1 if onward >= 0 else 0
        self.duals[active], self.velocity[active] = duals, velocity


@compiled(fastmath=REORDERED)
def _pack(
    starts: np.ndarray,
    columns: np.ndarray,
    values: Floats,
    rows: Indices,
    column_factors: Floats,
    packed_columns: np.ndarray,
    packed_values: np.ndarray,
) -> tuple[np.ndarray, Floats]:
    """Copy these CSR rows side by side with scaled columns. Returns their starts and squared lengths."""
    packed_starts, lengths = np.zeros(len(rows) + 1, np.uint64), np.empty(len(rows))
    filled = np.uint64(0)
    for place, row in enumerate(rows):
        length = 0.0
        for cell in range(starts[row], starts[row + 1]):
            value = values[cell] * column_factors[columns[cell]]
            packed_columns[filled], packed_values[filled] = columns[cell], value
            length += value * value
            filled += np.uint64(1)
        packed_starts[place + 1], lengths[place] = filled, length
    return packed_starts, lengths


@compiled(fastmath=REORDERED)
def _sweep(
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    runs: Indices,
    run_length: int,
    facts: Floats,
    conversions: tuple[float, float],
    momentum: float,
    duals: Floats,
    velocity: Floats,
    moved: np.ndarray,
) -> float:
    """Give each row its best dual in turn, adding the effect on the coefficients to `moved`.

    `moved` already holds the effect of the momentum. A row's facts are its squared length, its residual
    when `moved` is zero, its tube, its bounds, and its softness below and above. `conversions` turn a product
    with `moved` into a residual, and a dual into a step of `moved`. The result is negative if the sweep
    worked against the momentum.
    """
    onward = 0.0
    for run in runs:
        for row in range(run * run_length, min((run + 1) * run_length, len(duals))):
            first, last = starts[row], starts[row + 1]
            fitted = np.float32(0.0)
            for cell in range(first, last):
                fitted += values[cell] * moved[columns[cell]]
            length, tube = facts[row, 0], facts[row, 2]
            ahead = duals[row] + momentum * velocity[row]
            score = facts[row, 1] - conversions[0] * fitted + length * ahead
            best = 0.0
            if score > tube:
                best = min((score - tube) / (length + facts[row, 6]), facts[row, 4])
            elif score < -tube:
                best = max((score + tube) / (length + facts[row, 5]), facts[row, 3])
            velocity[row], duals[row] = best - duals[row], best
            if best != ahead:
                onward += (best - ahead) * velocity[row] * length
                step = np.float32(conversions[1] * (best - ahead))
                for cell in range(first, last):
                    moved[columns[cell]] += step * values[cell]
    return onward
