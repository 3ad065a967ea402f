"""Exact fits of losses with corners on many rows, by solving only for the rows near a corner.

A smoothed fit shows on which straight piece most rows lie. The rows of each piece are folded into
their mean, which by convexity can only lower the objective and is exact while none leaves its piece.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from steadfit.arrays import Floats, Indices, Mask, typical_size
from steadfit.data.rows import Rows, joined
from steadfit.losses.piecewise import LossShape
from steadfit.solvers.interior import interior_point
from steadfit.solvers.newton import newton
from steadfit.solvers.problem import Problem, slopes
from steadfit.solvers.solution import Solution, Status

MOST_ROUNDS = 30


@dataclass(frozen=True)
class Split:
    """One block's rows that are solved for, and the sums of the rest above and below the corners."""

    near: Rows
    positions: Indices
    count: int
    folded: Floats
    """A row for above and one for below: Σ weight·x, then Σ weight."""
    strays: int


def screened(problem: Problem, shape: LossShape, start: Floats | None, tol: float, max_iter: int) -> Solution:
    count, width = problem.data.shape
    wanted = int(2.2 * np.sqrt(count * width)) + 4 * width
    if count < max(3 * wanted, 1500):
        rows = problem.data.sample(count)
        used = np.flatnonzero(rows.weights)
        origin = np.zeros(width) if start is None else start
        solution = interior_point(problem, rows.take(used), shape, origin, tol, max_iter)
        if solution.status is Status.STALLED and origin.any():
            # A start that passes through most rows can lie too near the bounds to get away from them.
            again = interior_point(problem, rows.take(used), shape, np.zeros(width), tol, max_iter)
            solution = min(solution, again, key=lambda found: found.gap)
        return _with_all_duals(solution, used, rows, shape)

    sample = problem.data.sample(max(20 * width, min(int(1.3 * wanted), count // 4)))
    anchor, iterations = _smoothed_fit(problem, shape, sample, start, wanted / count)
    band = _band(shape, sample, anchor, wanted / count)
    reach = 100 * max(band, problem.residual_size(anchor))
    tried: list[Floats] = []

    def split_all(*fits: Floats) -> list[Split]:
        return list(problem.data.map(partial(_split, shape, anchor, band, fits)))

    splits = split_all()
    for _ in range(MOST_ROUNDS):
        solved = splits
        rows, near = _reduced(shape, solved, anchor, reach)
        if not len(rows.y):  # The tube holds every row, and ties leave none of them within the band.
            band *= 2
            splits = split_all(*tried)
            continue
        solution = interior_point(problem, rows, shape, anchor, tol, max_iter)
        iterations += solution.iterations
        splits = split_all(*tried, solution.coef)
        strays = sum(split.strays for split in splits)
        if strays > near or solution.status is Status.STALLED:
            # The reduced fit ran off; a wider band holds it better than its strays would.
            band = max(2 * band, _band(shape, sample, anchor, 2 * near / count))
            splits = split_all(*tried)
        elif strays:
            tried.append(solution.coef)
        elif np.abs(rows.design.matvec(solution.coef - anchor)[near:]).max(initial=0.0) < reach:
            break
        else:
            reach *= 1e3
    else:
        solution = replace(solution, status=Status.ITERATION_LIMIT)
    solution = replace(solution, iterations=iterations)
    if not isinstance(problem.data, Rows):
        return replace(solution, duals=None)
    firsts = np.cumsum([0] + [split.count for split in solved[:-1]])
    positions = np.concatenate([at + split.positions for at, split in zip(firsts, solved, strict=True)])
    return _with_all_duals(solution, positions, problem.data, shape)


def _with_all_duals(solution: Solution, solved_for: Indices, rows: Rows, shape: LossShape) -> Solution:
    assert solution.duals is not None
    duals = slopes(rows, shape, solution.coef) if len(solved_for) < len(rows.y) else np.zeros(len(rows.y))
    duals[solved_for] = solution.duals[: len(solved_for)]
    return replace(solution, duals=duals)


def _smoothed_fit(
    problem: Problem, shape: LossShape, sample: Rows, start: Floats | None, share: float
) -> tuple[Floats, int]:
    """A rough fit of the sample with ever sharper corners, then a few Newton steps on all rows."""
    count, width = problem.data.shape
    # Rounding over more rows than lie beyond a far quantile would move the fit off it.
    jump = shape.rise + shape.fall
    tail = min(shape.rise, shape.fall) / jump if np.isfinite(jump) else 0.5

    def sharpened(
        part: Problem, coef: Floats, share: float, tol: float, steps: int, caution: float
    ) -> tuple[Floats, int]:
        rounding, iterations = np.inf, 0
        for _ in range(30):
            previous, rounding = rounding, _band(shape, sample, coef, share)
            if rounding > 0.7 * previous:
                break
            solution = newton(replace(part, loss=shape.smoothed(rounding)), coef, tol, steps, caution)
            coef, iterations = solution.coef, iterations + solution.iterations
            if not caution and tail > 0.4:
                break
        return coef, iterations

    if start is None:
        small = replace(problem, data=sample, strength=problem.strength * len(sample.y) / count)
        start, _ = sharpened(small, np.zeros(width), 0.5, 1e-3, 2, 1.0)
        if tail <= 0.4:
            start, _ = sharpened(small, start, max(tail / 2, 6 * width / len(sample.y)), 1e-2, 6, 0.0)
    rounded_share = max(min(tail, 2 * share), 10 * width / count)
    return sharpened(problem, start, rounded_share, 0.3 * width / count, 12, 0.0)


def _edges(shape: LossShape) -> tuple[float, float]:
    """The residuals below and above which the loss is straight."""
    return -shape.tube - shape.fall * shape.soft_below, shape.tube + shape.rise * shape.soft_above


def _band(shape: LossShape, sample: Rows, coef: Floats, share: float) -> float:
    """The distance from a corner within which this share of the rows lies; never zero."""
    residuals = (sample.y - sample.design.matvec(coef))[sample.weights > 0]
    distances = np.abs(np.abs(residuals) - shape.tube)
    if not len(distances):
        return 1.0
    rank = min(int(share * len(distances)), len(distances) - 1)
    band = max(float(np.partition(distances, rank)[rank]), 1e-9 * float(np.median(np.abs(sample.y))))
    return band or 1e-3 * typical_size(distances, np.ones_like(residuals))


def _pieces(shape: LossShape, residuals: Floats, band: float) -> tuple[Mask, Mask, Mask]:
    low, high = _edges(shape)
    return residuals >= high + band, residuals <= low - band, np.abs(residuals) <= shape.tube - band


def _split(shape: LossShape, anchor: Floats, band: float, tried: tuple[Floats, ...], rows: Rows) -> Split:
    """Rows near a corner at the anchor, or on another piece under any tried fit, are solved for."""
    above, below, inside = _pieces(shape, rows.y - rows.design.matvec(anchor), band)
    weighted = rows.weights > 0
    folded = (above | below | inside) & weighted
    strays = 0
    for coef in tried:
        still_above, still_below, still_inside = _pieces(shape, rows.y - rows.design.matvec(coef), 0.0)
        stayed = folded & ((above & still_above) | (below & still_below) | (inside & still_inside))
        strays, folded = int(np.count_nonzero(folded) - np.count_nonzero(stayed)), stayed
    sums = np.empty((2, len(anchor) + 1))
    for side, members in enumerate((above, below)):
        weights = rows.weights * (members & folded)
        sums[side, :-1], sums[side, -1] = rows.design.rmatvec(weights), weights.sum()
    positions = np.flatnonzero(weighted & ~folded)
    return Split(rows.take(positions), positions, len(rows.y), sums, int(strays))


def _reduced(shape: LossShape, splits: list[Split], anchor: Floats, reach: float) -> tuple[Rows, int]:
    """The near rows, followed by a mean row for each side, and the number of the former.

    A mean row's y is placed `reach` away: that changes only a constant, and keeps fill values out.
    """
    near = joined([split.near for split in splits])
    sums = np.sum([split.folded for split in splits], axis=0)
    present = sums[:, -1] > 0
    weights = sums[present, -1]
    means = sums[present, :-1] / weights[:, None]
    low, high = _edges(shape)
    targets = means @ anchor + np.array([high + reach, low - reach])[present]
    design = near.design.stacked([], means)
    return Rows(design, np.append(near.y, targets), np.append(near.weights, weights)), len(near.y)
