"""How far a category's levels are pooled under a quantile or an expectile.

Levels with one mean have different quantiles if their noise differs, so the ridge that suits least squares
may pool them too much.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from steadfit.arrays import TINY, Floats, Indices, Mask, weighted_mean, weighted_quantile
from steadfit.data.coded import coded
from steadfit.data.rows import Source, changed, total
from steadfit.inference.hessian import SAMPLE_ROWS, rounded
from steadfit.inference.whole_rows import working_rows
from steadfit.solvers.likelihood import residuals_at
from steadfit.solvers.problem import Problem
from steadfit.solvers.solve import solve
from steadfit.terms.blocks import Block
from steadfit.tuning.smoothers.reml import Sums, grouped_ridge

MOST_ROUNDS = 4
# Few rows in a level overstate the spread of its quantiles, though by less than this factor in variance.
CLEAR = 6.0
Retune = Callable[[Source, Floats], tuple[Floats, float]]
"""From rows and coefficients near their fit: each column's ridge under least squares, or NaN where it is to
stay, and the effective number of coefficients."""


def with_own_spread(
    problem: Problem, coef: Floats, retune: Retune, rounds: int = MOST_ROUNDS
) -> tuple[Problem, Floats]:
    """The ridge is tuned on the working response of a rounded loss, in turns with a rough fit (Schall)."""
    count, share = problem.data.weight, 0.0
    some, seen = problem.data.sample(SAMPLE_ROWS), min(count, SAMPLE_ROWS)
    for _ in range(rounds):
        smooth = rounded(problem, coef, seen, share * seen)
        bend = max(weighted_mean(smooth.terms(residuals_at(some, problem.link, coef))[2], some.weights), TINY)
        working = partial(working_rows, problem.link, smooth, coef, bend, 0.0, 1.0)
        ridge, freedom = retune(changed(problem.data, working), coef)
        before, share = share, min(freedom / count, 0.3)
        problem = replace(
            problem, units=np.where(np.isnan(ridge), problem.units, np.sqrt(bend * ridge / problem.strength))
        )
        coef = solve(replace(problem, loss=smooth), coef, 1e-4).coef
        if abs(share - before) < 0.1 * share:
            break
    return problem, coef


def shift_for_new_rows(problem: Problem, coef: Floats) -> float:
    """A level's own part follows its rows, so too few new ones lie beyond it. This restores their share.

    Left out, a row's residual would grow by its score over the curvature of its level's other rows.
    """
    level, rows = problem.loss.level_of_y, problem.data.sample(SAMPLE_ROWS)
    if level is None or not (problem.linear and problem.loss.rough):
        return 0.0
    (squares,) = total(problem.data, lambda block: [block.design.squares(block.weights)])
    residuals, seen = residuals_at(rows, problem.link, coef), min(problem.data.weight, SAMPLE_ROWS)
    pinned = np.abs(residuals) < 1e-6 * problem.residual_size(coef)
    smooth = rounded(problem, coef, seen, weighted_mean(pinned.astype(float), rows.weights) * seen)
    bend = weighted_mean(smooth.terms(residuals)[2], rows.weights)
    # A row that the fit passes through may have any score between those of the two sides.
    scores = level - np.where(pinned, np.random.default_rng(0).random(len(pinned)), residuals < 0)
    ridge, spreads = problem.strength * problem.units**2, np.zeros(len(scores))
    for _, places, values in coded(rows).entries():
        own = rows.weights * values**2
        spreads += own / (bend * (squares[places] - own).clip(0) + ridge[places])
    found, usual = (
        weighted_quantile(each, rows.weights, level) for each in (residuals + scores * spreads, residuals)
    )
    return found - usual


def with_spread_of_dummies(problem: Problem, start: Floats, blocks: Sequence[Block]) -> Problem:
    """Where the levels have 0/1 columns. The ridge of least squares stays unless clearly too strong."""
    groups, levels = np.zeros(len(start), np.intp), np.zeros(len(start), bool)
    for number, block in enumerate(blocks, 1):
        own = np.arange(len(start))[int(problem.units[0] == 0) :][block.span]
        groups[own], levels[own] = number, block.kind == "levels"
    if not (levels.any() and problem.strength):
        return problem
    retune = partial(_retuned_columns, problem.units, groups, levels)
    first, coef = with_own_spread(problem, start, retune, 1)
    if not (clear := CLEAR * first.units**2 < problem.units**2).any():
        return problem
    return replace(
        problem, units=np.where(clear, with_own_spread(first, coef, retune)[0].units, problem.units)
    )


def _retuned_columns(
    units: Floats, groups: Indices, levels: Mask, working: Source, _: Floats
) -> tuple[Floats, float]:
    """A `Retune` for the 0/1 columns of `levels`. Each group has one strength in these `units`."""
    (sums,), scales = total(working, lambda rows: [Sums.of(rows)]), np.where(units > 0, units, 1.0)
    found = grouped_ridge(sums.in_units(scales), int(units[0] == 0), groups, None)
    return np.where(levels, found.strengths * scales**2, np.nan), found.freedom
