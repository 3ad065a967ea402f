"""Mehrotra's interior point method on rows in memory. An iteration solves one system in the coefficients."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from steadfit.arrays import TINY, Floats, typical_size
from steadfit.data.coded import CodedDesign
from steadfit.data.rows import Design, Rows
from steadfit.linalg import damped_inverse_root
from steadfit.losses.piecewise import LossShape
from steadfit.solvers.arms import Arms, arms_of
from steadfit.solvers.constraints import with_signs
from steadfit.solvers.levels import CodedNormal
from steadfit.solvers.problem import Problem
from steadfit.solvers.solution import ATTAINABLE, Solution, status_of


class Iterate(NamedTuple):
    """A point of the method, with the linear system that belongs to it.

    `room` is each dual's distance to its two bounds, and `price` their multipliers. `mismatch` and `score`
    are what is left of the optimality conditions of the duals and of the coefficients. `curvatures` holds
    each arm's weight in the normal matrix. `inverse` multiplies by its inverse, whose diagonal is about
    `variances`.
    """

    coef: Floats
    residuals: Floats
    room: Floats
    price: Floats
    complementarity: float
    duals: Floats
    mismatch: Floats
    score: Floats
    curvatures: Floats
    inverse: Callable[[Floats], Floats]
    variances: Floats


@dataclass
class CentralPath:
    """One problem's fixed parts, and the sizes against which progress is measured."""

    problem: Problem
    rows: Rows
    arms: Arms
    scale: float
    y_size: float

    def __post_init__(self) -> None:
        problem, rows, arms = self.problem, self.rows, self.arms
        self.count, width = len(rows.y), arms.upper - arms.lower
        self.width = width[:, : self.count]
        _, self.linear, self.ridge = problem.penalty_terms(np.zeros(len(problem.units)))
        self.sizes = np.sqrt(rows.design.squares(rows.weights) / rows.weights.sum())
        # An objective of zero has no relative gap, so whatever lies under this is rounding.
        self.floor = (1e-24 if problem.strength else 1e-16) * self.y_size * float(self.width.sum())
        # A little give in every dual keeps the rows on a corner from drowning the rest of the normal matrix.
        self.give = 1e-9 * self.scale / width
        self.softness = arms.soft + self.give

    def at(self, coef: Floats, residuals: Floats, room: Floats, price: Floats) -> Iterate:
        arms, count, softness = self.arms, self.count, self.softness
        duals = arms.duals(room)
        mismatch = residuals + price[0] - price[1]
        if np.ndim(arms.soft):
            mismatch -= arms.soft * duals
        if duals.shape[1] > count:
            # Under a weak L1 penalty the duals are tiny, and the give must match them.
            softness = softness.copy()
            largest_share = max(np.abs(duals[:, :count] / self.width).max(), 1e-6)
            softness[:, :count] += self.give[:, :count] / largest_share
        ratios = price / room
        curvatures = 1 / (ratios[0] + ratios[1] + softness)
        inverse = _inverse(arms.design, _summed(curvatures), self.ridge)
        score = arms.design.rmatvec(_summed(duals)) - self.ridge * coef - self.linear
        complementarity = float(np.vdot(room, price))
        return Iterate(
            coef, residuals, room, price, complementarity, duals, mismatch, score, curvatures, *inverse
        )

    def start(self, coef: Floats, residuals: Floats) -> Iterate:
        """Centred on the given fit, and far enough from the bounds for the duals to balance it."""
        product = self.scale * float(np.sort(self.width[0])[self.count // 2]) / 2
        for _ in range(12):
            point = self.at(coef, residuals, *self.arms.centred(residuals, product))
            if abs(point.score @ point.inverse(point.score)) < 2 * point.complementarity:
                break
            product *= 10
        return point

    def step(self, point: Iterate, reach: float) -> Iterate:
        """The predictor aims at zero; the corrector at a fraction set by how far the predictor got."""
        design, room, price = self.arms.design, point.room, point.price
        shifts, relative = -price, np.empty_like(room)
        for correcting in (False, True):
            moved = point.curvatures * (point.mismatch + shifts[0] - shifts[1])
            step = point.inverse(point.score + design.rmatvec(_summed(moved)))
            fitted = design.matvec(step)
            moved -= point.curvatures * fitted
            np.divide(moved, room[0], out=relative[0])
            np.divide(-moved, room[1], out=relative[1])
            price_step = shifts - price * relative
            room_length = -1 / min(relative.min(), -1e-3)
            price_length = -1 / min((price_step / price).min() if correcting else -1 - relative.max(), -1e-3)
            if not correcting:
                length = min(room_length, price_length, 1.0)
                second_order = relative * price_step
                left = 1 - length + length * length * np.vdot(second_order, room) / point.complementarity
                target = max(left, 1e-3) ** 3 * point.complementarity / room.size
                shifts = target / room - second_order * min(1.0, 2 * length) - price
        if np.ndim(self.arms.soft) or self.ridge @ point.variances > 0.01:
            # Curvature ties the two sides together.
            room_length = price_length = min(room_length, price_length)
        room_length, length = min(1.0, reach * room_length), min(1.0, reach * price_length)
        coef, residuals = point.coef + length * step, point.residuals - length * fitted
        return self.at(coef, residuals, room * (1 + room_length * relative), price + length * price_step)

    def excess(self, point: Iterate) -> tuple[float, float]:
        """A bound on how far the objective is above its minimum, and the objective's size."""
        # Far rows count only so far, so that a fill value cannot loosen the stopping rule.
        far, duals, arms = 1e3 * self.y_size, point.duals, self.arms
        size = abs(np.vdot(duals, point.residuals.clip(-far, far))) / 2
        size += abs(self.problem.penalty_terms(point.coef)[0])
        infeasible = abs(np.vdot(np.where(np.abs(point.residuals) < far, point.mismatch, 0.0), duals))
        infeasible += abs(float(point.score @ point.coef)) + abs(
            float(point.score @ point.inverse(point.score))
        )
        inexact = np.minimum(-arms.lower, arms.upper).sum() + np.abs(duals).sum()
        rounding = 1e-15 * max(self.y_size, float(np.abs(point.coef) @ self.sizes)) * inexact + self.floor
        excess = max(point.complementarity - self.floor, 0) + max(infeasible - 100 * rounding, 0)
        return float(excess), float(size + rounding + TINY)

    def duals(self, point: Iterate) -> Floats:
        """Slopes at the rows, with those heading for a bound put on it and the others making up for that."""
        arms, count, weights = self.arms, self.count, self.rows.weights
        largest = np.abs(point.duals[:, :count] / weights).max() * weights
        bound = np.zeros(point.room.shape, dtype=bool)
        bound[..., :count] = point.room[..., :count] * self.scale < point.price[..., :count] * largest * 1e-3
        duals = np.where(bound[0], arms.lower, np.where(bound[1], arms.upper, point.duals))
        score = point.score + arms.design.rmatvec(_summed(duals - point.duals))
        fitted = arms.design.matvec(point.inverse(score))
        duals -= point.curvatures * ~(bound[0] | bound[1]) * fitted
        return _summed(duals.clip(arms.lower, arms.upper))[:count] / weights

    def with_zeros(self, point: Iterate) -> Floats:
        """The coefficients, with those that an L1 penalty or a sign is driving to zero put there."""
        held, coef = np.flatnonzero(self.problem.l1_bounds), point.coef.copy()
        signs = self.problem.signs
        shares = np.abs(_summed(point.duals)[self.count :]) / self.arms.upper[0, self.count :]
        slack = 1 - shares[: len(held)]
        if signs is not None:
            held = np.append(held, np.flatnonzero(signs))
            slack = np.append(slack, shares[len(slack) : len(held)])
        coef[held[np.abs(coef * self.sizes)[held] < self.scale * np.minimum(slack, 1e-6)]] = 0.0
        return with_signs(coef, signs)


def interior_point(
    problem: Problem, rows: Rows, shape: LossShape, start: Floats, tol: float, max_iter: int
) -> Solution:
    """The penalty must be quadratic apart from L1. The gap is the duality gap over the objective."""
    arms, ones = arms_of(problem, rows, shape, start), np.ones(len(rows.y))
    residuals = arms.targets - arms.design.matvec(start)
    scale = typical_size(np.abs(residuals[:, : len(ones)]).min(axis=0), ones)
    y_size = max(scale, typical_size(rows.y, ones))
    # A start that interpolates says nothing about how far away the answer is.
    path = CentralPath(problem, rows, arms, max(scale, 1e-4 * y_size), y_size)
    best = point = path.start(start, residuals)
    (least, size), best_at = path.excess(point), 0
    gap = least / size
    for iteration in range(1, max_iter + 1):
        # Long steps can cycle, rarely; shorter ones restore the centring.
        point = path.step(point, 0.9995 if iteration < 30 else 0.9)
        if point.complementarity > max(1e-6, tol) * size + path.floor and iteration < min(max_iter, 30):
            continue
        excess, size = path.excess(point)
        if excess < least:
            best, best_at, least, gap = point, iteration, excess, excess / size
        spent = point.complementarity < 1e-6 * (tol * size + path.floor)
        if gap <= tol or spent or iteration - best_at >= (2 if gap < ATTAINABLE else 40):
            break

    coef = path.with_zeros(best)
    kept = np.flatnonzero((coef != 0) | (problem.units == 0))
    if len(kept) and np.abs(coef - best.coef) @ path.sizes * path.width.sum() > ATTAINABLE * size:
        # The fit nearly interpolates, so even these small changes count: the other columns make up for them.
        narrowed = problem.on_columns(kept), rows.take_columns(kept)
        coef[kept] = interior_point(*narrowed, shape, coef[kept], tol, max_iter).coef
    if problem.inequalities is not None:
        # A breach would show that the penalty that stands for the inequalities was not steep enough.
        breach = best.residuals[0, -len(problem.inequalities) :].max() / y_size
        gap = max(gap, float(breach))
    return Solution(coef, status_of(gap, tol, iteration, max_iter), iteration, gap, path.duals(best))


def _inverse(design: Design, weights: Floats, ridge: Floats) -> tuple[Callable[[Floats], Floats], Floats]:
    if isinstance(design, CodedDesign):
        coded = CodedNormal.of(design, weights).with_ridge(ridge)
        return coded.step, coded.scaling()
    normal = design.gram(weights)
    normal.flat[:: len(ridge) + 1] += ridge
    root = damped_inverse_root(normal)
    return lambda score: (root @ score) @ root, np.einsum("ij,ij->j", root, root)


def _summed(arms: Floats) -> Floats:
    return arms[0] if len(arms) == 1 else arms[0] + arms[1]
