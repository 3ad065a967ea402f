"""A curve's gross errors, and the size of its noise.

A plate has too few wells to learn tails from. So the noise is taken to be Gaussian, of one of a few `Spread`s.
From a fit under Student's t, least squares on the sound rows and the verdict take turns. On many rows, the
far ones that the linear model's verdict keeps are sound too.
"""

from math import comb
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtr

from steadfit.arrays import SD_PER_MEDIAN, Floats, Mask
from steadfit.curves.adequacy import misfit
from steadfit.curves.evaluation import evaluated
from steadfit.curves.problem import CurveProblem
from steadfit.curves.weighted import WeightedFit
from steadfit.fitting.settings import Settings
from steadfit.model import linear

# Of Student's t. A third of the rows can be wrong before its scale breaks down.
DF = 2.0
# The chance that Gaussian noise makes any sound row of a fit a suspect.
FALSE_ALARM = 0.02
# The share of rows that are expected to be wrong, and then to lie anywhere in the curve's range.
WRONG_SHARE = 0.02
# The kinds of noise that are compared, as parts of `Spread`. Even and wholly proportional noise are the
# commonest, so the others start further behind, in nats.
PROPORTIONAL = np.array([0.0, 3, 10, 30, 100, 1000, 0, 0])
MIDDLE = np.array([0.0, 0, 0, 0, 0, 0, 3, 8])
HANDICAPS = np.array([0, 3, 3, 2, 1.5, 1.5, 3, 3])
MOST_ROUNDS = 8
ROWS_FOR_TAILS = 100
# A row shares a far row's miss if its own is on the same side, and at least this part of it.
SHARED_MISS = 1 / 3
# Bounds the far rows whose runs are examined, times all rows.
MOST_CELLS = 20_000_000


class Spread(NamedTuple):
    """s(x), in units of its even part. The others are given at their largest, and add as variances."""

    proportional: Any = 0.0
    middle: Any = 0.0
    """Largest halfway up the curve and 0 at its ends, as from errors in the dose or in counted shares."""
    low: float = 0.0
    high: float = 1.0

    @property
    def varies(self) -> bool:
        return bool(self.proportional or self.middle)

    def at(self, fitted: Floats) -> Floats:
        heights = (fitted - self.low) / (self.high - self.low or 1.0)
        shares, bulge = fitted / (max(-self.low, self.high) or 1.0), np.maximum(4 * heights * (1 - heights), 0)
        return np.sqrt(1 + (self.proportional * shares) ** 2 + (self.middle * bulge) ** 2)


class Verdict(NamedTuple):
    fit: WeightedFit
    """To the sound rows."""
    spread: Spread
    misfit: float


def judge(problem: CurveProblem, start: Floats) -> Verdict:
    """From coefficients that fit under Student's t."""
    y, count = problem.y, len(start)
    if len(y) < 2 * count or len(y) < count + 4:  # No row can be told from the rest.
        fit = WeightedFit.of(problem, start, np.ones(len(y), bool), problem.weights)
        return Verdict(fit, Spread(), misfit(fit))
    # A value that a fifth of the rows share, such as 0 or 100%, says nothing of the noise in the others.
    ordered = np.sort(y)
    noisy = ordered.searchsorted(y, "right") - ordered.searchsorted(y) < max(len(y) / 5, 3)
    noisy |= not noisy.any()
    fitted = evaluated(problem.points, start)[0]
    choice, spread, used = _noise(problem, fitted, 1 - count / len(y), noisy)
    # The far rows that proved real, and those that were far even while they were fitted.
    real, tried = np.zeros((2, len(y)), bool)
    unbent = 0.0  # The variance before the rows of a bend came back. A bend is a misfit, whatever F says.
    for rounds_left in reversed(range(MOST_ROUNDS)):
        precisions = problem.weights / spread.at(fitted) ** 2
        fit = WeightedFit.of(problem, start, used, precisions, tol=1e-8)
        start, fitted = fit.solution.coef, fit.fitted
        settled = _noise(problem, fitted, fit.inflation, noisy)
        if settled[0] != choice and rounds_left > MOST_ROUNDS / 2:
            choice, spread, used = settled
            continue
        chances = 2 * stdtr(np.maximum(fit.freedom - used, 1), -np.abs(fit.studentised) * noisy.mean() ** 0.5)
        far = ((chances < FALSE_ALARM / len(y)) | (tried & fit.lone & ~used)) & ~real
        tried |= far & used
        lack = misfit(fit) or ((fit.variance / unbent) ** 0.5 if unbent else 0.0)
        if (bent := _in_bends(fit, far, bool(lack))).any():
            unbent = unbent or fit.variance + fit.rounding
        real |= bent | _in_the_tails(fit, far & ~bent)
        if ((sound := ~far | real) == used).all() or not rounds_left:
            break
        used = sound
    return Verdict(fit, spread, lack)


def _noise(
    problem: CurveProblem, fitted: Floats, inflation: Floats | float, noisy: Mask
) -> tuple[int, Spread, Mask]:
    """Under a mixture of noise and errors: the likeliest kind of noise, its spread, and the sound rows."""
    y, residuals = problem.y, problem.y - fitted
    low, high = float(fitted.min()), float(fitted.max())
    precisions = problem.weights / Spread(PROPORTIONAL[:, None], MIDDLE[:, None], low, high).at(fitted) ** 2
    squares, least = precisions * residuals**2 / inflation, 1e-24 * (precisions @ y**2)[:, None] + 1e-300
    middle = np.count_nonzero(noisy) // 2
    variances = SD_PER_MEDIAN**2 * np.sort(squares[:, noisy])[:, middle, None] + least
    errors = WRONG_SHARE / (high - low + 10 * np.sqrt(variances[0] / problem.weights.mean()))
    for _ in range(3):  # EM
        densities = np.exp(-squares / variances / 2) * np.sqrt(precisions / (2 * np.pi)) / np.sqrt(variances)
        beliefs = densities / (densities + errors)
        variances = ((beliefs * squares) @ noisy / (beliefs @ noisy + 1e-300))[:, None] + least
    costs = HANDICAPS - np.log(densities + errors) @ noisy
    # Noise that is larger than the curve does not come from the curve.
    relative = PROPORTIONAL / (max(-low, high) or 1.0) + MIDDLE / (high - low or 1.0)
    costs[np.sqrt(variances[:, 0]) * relative > 1] = np.inf
    best = int(costs.argmin())
    return best, Spread(PROPORTIONAL[best], MIDDLE[best], low, high), beliefs[best] > 0.5


def _in_the_tails(fit: WeightedFit, far: Mask) -> Mask:
    """The far rows that the linear model's verdict, given the residuals, takes for real noise."""
    if len(far) < ROWS_FOR_TAILS or np.count_nonzero(far) < 3:
        return np.zeros_like(far)
    problem = fit.problem
    X = np.column_stack([problem.x, problem.level[:, None] == np.arange(1, problem.layout.levels)])
    return far & linear.fit(X, fit.residuals, None, Settings.of(missing="refuse")).inlier_mask


def _in_bends(fit: WeightedFit, far: Mask, misfits: bool) -> Mask:
    """The far rows that X predicts: their neighbours share the miss, in a longer run than chance allows.

    It must be rarer than that two errors lie side by side, whose chance is 2/rows. If the form is known not
    to fit, it is enough that no such run is expected.
    """
    problem, found, total = fit.problem, np.zeros_like(far), len(far)
    for order, groups in problem.along_columns if far.any() else ():
        misses, level = (problem.y - fit.fitted)[order], problem.level[order]
        needed = np.where(far[order], SHARED_MISS**2, SHARED_MISS)
        for at in np.flatnonzero(far[order])[: MOST_CELLS // total + 1].tolist():
            shares = (misses / misses[at] > needed) & (level == level[at])
            # The run is of whole groups of replicates.
            broken = np.concatenate([[-1], groups[~shares], [groups[-1] + 1]])
            after = broken.searchsorted(groups[at])
            first, last = groups.searchsorted([broken[after - 1] + 1, broken[after]]).tolist()
            if first <= at < last and (length := min(last - first, 50)) > 1:
                begins, ends = level.searchsorted([level[at], level[at] + 1])
                places = 2 * problem.layout.levels if first == begins or last == ends else groups[-1]
                chance = places * comb(int(shares.sum()), length) / comb(total, length)
                found[order[at]] |= chance < (1.0 if misfits else 1.5 / total)
    return found
