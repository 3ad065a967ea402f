"""A curve's gross errors, and the size of its noise.

An assay plate has too few wells to estimate tails, so the noise is taken to be Gaussian. From a fit under
Student's t, two steps alternate: a test for outliers, and least squares on the other ("sound") rows. An
outlier is kept if its neighbours miss the curve in the same way, or, on many rows, if the linear model's
rules take it for part of a real tail.
"""

from collections.abc import Sequence
from math import comb
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr

from steadfit.arrays import Floats, Mask
from steadfit.curves.adequacy import misfit
from steadfit.curves.evaluation import evaluated
from steadfit.curves.problem import CurveProblem
from steadfit.curves.spread import PARTS, Candidates, Mixture, Spread
from steadfit.curves.weighted import WeightedFit
from steadfit.fitting.settings import Settings
from steadfit.model import linear

# Of Student's t. A third of the rows can be wrong before its scale breaks down.
DF = 2.0
# The chance that Gaussian noise makes any sound row of a fit a suspect.
FALSE_ALARM = 0.015
MOST_ROUNDS = 8
# A variance function whose log-likelihood is so far below the best is not worth a fit.
HOPELESS = 12.0
ROWS_FOR_TAILS = 100
# A row shares a far row's miss if its own is on the same side, and at least this part of it.
SHARED_MISS = 1 / 3
# Bounds the far rows whose runs are examined, times all rows.
MOST_CELLS = 20_000_000


class Verdict(NamedTuple):
    fit: WeightedFit
    """To the sound rows."""
    spread: Spread
    misfit: float


def judge(problem: CurveProblem, *starts: Floats) -> Verdict:
    """From coefficients that fit under Student's t."""
    y, count = problem.y, len(starts[0])
    if len(y) < 2 * count or len(y) < count + 4:  # No row can be told from the rest.
        fit = WeightedFit.of(problem, starts[0], np.ones(len(y), bool), problem.weights)
        return Verdict(fit, Spread(), misfit(fit))
    # Three masks: outliers kept as a real tail, outliers kept as a bend that the curve misses, and rows that
    # were outliers even while they were in the fit.
    mixture, (tails, bends, tried) = Mixture(problem), np.zeros((3, len(y)), bool)
    choice, spread, fit = _first_fit(mixture, starts)
    # The variance before a bend's rows were taken back. A bend is lack of fit, whatever the F test says.
    unbent = 0.0
    for rounds_left in reversed(range(MOST_ROUNDS)):
        far = (_far(fit, spread, mixture.noisy) | (tried & fit.lone & ~fit.used)) & ~(tails | bends)
        tried |= far & fit.used
        lack = misfit(fit) or ((fit.variance / unbent) ** 0.5 if unbent else 0.0)
        if (bent := _in_bends(fit, far, bool(lack))).any():
            unbent = unbent or fit.variance + fit.rounding
        tails, bends = tails | _in_the_tails(fit, far), bends | bent
        if ((used := ~far | tails | bends) == fit.used).all() or not rounds_left:
            break
        fit = _refitted(fit, spread, used)
        if rounds_left > MOST_ROUNDS / 2:
            found = mixture.candidates(fit.fitted, fit.inflation, tails)
            if choice != (choice := int(found.costs.argmin())) or spread.by_level is not None:
                fit = _refitted(fit, spread := found.spread(choice), used)
    return Verdict(fit, spread, lack)


def _first_fit(mixture: Mixture, starts: Sequence[Floats]) -> tuple[int, Spread, WeightedFit]:
    """A fit favours the kind of noise that weighted it, so even and proportional noise each get one."""
    problem, nothing = mixture.problem, np.zeros(len(mixture.problem.y), bool)
    tried: list[tuple[int, WeightedFit, Candidates]] = []
    for start in starts:
        fitted = evaluated(problem.points, start)[0]
        first = mixture.candidates(fitted, 1 - len(start) / len(fitted), nothing)
        proportional = np.resize(PARTS[:, 0] > 0, len(first.costs))
        for at in {
            int(np.where(each, first.costs, np.inf).argmin()) for each in (~proportional, proportional)
        }:
            if not first.costs[at] > first.costs.min() + HOPELESS:
                precisions = problem.weights / first.spread(at).at(fitted, problem.level) ** 2
                fit = WeightedFit.of(problem, start, first.sound[at], precisions, tol=1e-8)
                tried.append((at, fit, mixture.candidates(fit.fitted, fit.inflation, nothing)))
    at, fit, found = min(tried, key=lambda each: each[2].costs.min())
    spread = found.spread(choice := int(found.costs.argmin()))
    return choice, spread, _refitted(fit, spread, found.sound[choice]) if choice or at else fit


def _refitted(fit: WeightedFit, spread: Spread, used: Mask) -> WeightedFit:
    precisions = fit.problem.weights / spread.at(fit.fitted, fit.problem.level) ** 2
    return WeightedFit.of(fit.problem, fit.solution.coef, used, precisions, tol=1e-8)


def _far(fit: WeightedFit, spread: Spread, noisy: Mask) -> Mask:
    """Bonferroni's test of the studentised residuals, with each row's share of the false alarms in proportion
    to its noise: an error may lie anywhere, so it hides most easily where the noise is large."""
    sizes = fit.precisions**-0.5
    # A value that was drawn for a censored row adds no degree of freedom.
    freedom = (fit.freedom - np.count_nonzero(fit.problem.sides)) / (
        1 if spread.by_level is None else len(spread.by_level)
    )
    chances = 2 * stdtr(np.maximum(freedom - fit.used, 1), -np.abs(fit.studentised) * noisy.mean() ** 0.5)
    return chances < FALSE_ALARM * sizes / sizes.sum()


def _in_the_tails(fit: WeightedFit, far: Mask) -> Mask:
    """The far rows that the linear model's verdict, given the residuals, takes for real noise."""
    if len(far) < ROWS_FOR_TAILS or np.count_nonzero(far) < 3:
        return np.zeros_like(far)
    problem = fit.problem
    X = np.column_stack([problem.x, problem.level[:, None] == np.arange(1, problem.layout.levels)])
    return far & linear.fit(X, fit.residuals, None, Settings.of(missing="refuse")).inlier_mask


def _in_bends(fit: WeightedFit, far: Mask, misfits: bool) -> Mask:
    """The outliers whose neighbours miss the curve in the same way, in a longer run than chance allows.

    The run must be less likely than two errors side by side, whose chance is about 2/rows. If the curve is
    known not to fit, it is enough that the expected number of such runs is below 1.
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
