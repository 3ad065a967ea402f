"""Fitting a curve: check the rows, search, judge them, and solve."""

from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import numpy as np

from steadfit.arrays import Floats
from steadfit.curves import adequacy
from steadfit.curves.censored import CensoredCurve, with_limits
from steadfit.curves.model import CurveModel, split
from steadfit.curves.named_loss import under_loss
from steadfit.curves.problem import CurveProblem, Layout
from steadfit.curves.rows import CurveRows
from steadfit.curves.search import search
from steadfit.curves.settings import CurveSettings
from steadfit.curves.table import CurveErrors
from steadfit.curves.verdict import DF, Verdict, judge
from steadfit.curves.weighted import WeightedFit
from steadfit.data.checks import is_sparse, targets_and_weights
from steadfit.data.circumstances import Target, row_fields
from steadfit.fitting.censored import check_measured
from steadfit.fitting.inputs import Labelled, Origin
from steadfit.links import Identity
from steadfit.losses import Censored, Loss, Squared, StudentT
from steadfit.terms.encoding import Encoding, numbered

MOST_COEFFICIENTS = 200
MOST_JACOBIAN_CELLS = 100_000_000
WIDE_RANGE = 50
IN_LOGARITHMS = "bottom + (top - bottom)/(1 + 10^(hill*(log_ec50 - {})))"
_layout = lru_cache(maxsize=32)(Layout)

Solved = tuple[Verdict, WeightedFit, Loss, CurveErrors | None, CensoredCurve | None]
"""The last fields of `CurveRows`."""


def fit(X: Any, y: Any, sample_weight: Any, settings: CurveSettings) -> CurveModel:
    """X is an array, or named columns."""
    target = Target.of(y)
    for name in target.circumstances.keys() - {"censored"}:
        raise ValueError(f"A curve takes no {name}.")
    encoding, cells = _encoded(X, settings)
    y, weights = targets_and_weights(target.y, sample_weight, len(cells))
    sides = row_fields(target.circumstances, len(y)).get("censored", np.zeros(len(y)))
    form = settings.form(encoding)
    x, members = split(encoding, form, cells)
    layout, level = _layout(form, members.shape[1], settings.shared), members.argmax(axis=1)
    # In one order, so that the answer does not depend on the caller's, and replicates lie together.
    order = np.lexsort((sides, y, *x.T, level))
    order = order[weights[order] > 0]
    problem = CurveProblem(
        layout, x[order], level[order], y[order], weights[order] / weights[order].mean(), sides[order]
    )
    _check(problem, encoding)

    if sides[order].any() or isinstance(settings.common.loss, Censored):
        verdict, likeliest, errors, compared = with_limits(problem, settings)
        completed = WeightedFit.at(
            verdict.fit.problem, likeliest.solution, likeliest.used, likeliest.precisions
        )
        solved: Solved = verdict, completed, likeliest.law, errors, likeliest
    else:
        solved, compared = _solved(problem, settings), ()
    first = next((span.start for column, span in encoding.places.values() if column.levels), 0)
    rows = CurveRows(cells, y.copy(), weights, order, first, settings.common, *solved)
    model = CurveModel(
        loss=rows.loss,
        alpha=0.0,
        link=Identity(),
        solution=rows.fit.solution,
        compared=compared,
        origin=Origin(np.zeros(cells.shape[1]), 0.0, False),
        encoding=encoding,
        layout=layout,
        misfit=rows.verdict.misfit,
        flat=() if rows.verdict.misfit else adequacy.flat_levels(rows.verdict.fit),
        rows=rows,
    )
    return replace(model, kept_rows=rows.kept(model.predict))


def _solved(problem: CurveProblem, settings: CurveSettings) -> Solved:
    common, loss, everything = settings.common, settings.common.loss, np.ones(len(problem.y), bool)
    least_squares = partial(WeightedFit.of, problem, tol=common.tol, max_iter=common.max_iter)
    searched = partial(search, problem, settings.start, seed=common.seed)
    # Gross errors stay in this fit, so they can change which local minimum is the best.
    if loss == Squared() and not common.reject:
        final = least_squares(searched(df=0.0), everything, problem.weights)
        starts = np.array([final.solution.coef, searched(df=DF, rounds=0)])
        best = problem.descend(starts, problem.weights, DF, 1e-8, 40).argmin()
        return judge(problem, starts[best]), final, Squared(), None, None
    verdict = judge(
        problem, *(search(each, settings.start, DF, common.seed) for each in _weightings(problem))
    )
    coef, used = verdict.fit.solution.coef, verdict.fit.used if common.reject else everything
    if loss == Squared() or (loss is None and (used == verdict.fit.used).all()):
        final = least_squares(coef, used, problem.weights if loss else verdict.fit.precisions)
        return verdict, final, Squared(), None, None
    solution, loss, errors = under_loss(problem.take(used), coef, loss or StudentT(), common)
    return verdict, WeightedFit.at(problem, solution, used, problem.weights), loss, errors, None


def _weightings(problem: CurveProblem) -> list[CurveProblem]:
    """The weights to search under. With equal ones, a search overlooks the small part of a y that spans
    decades, such as a slow phase."""
    low, high = np.sort(problem.y)[[len(problem.y) // 10, -1 - len(problem.y) // 10]]
    if not 0 < WIDE_RANGE * low < high:
        return [problem]
    return [problem, replace(problem, weights=problem.weights * (low / np.maximum(problem.y, low)) ** 2)]


def _encoded(X: Any, settings: CurveSettings) -> tuple[Encoding, Floats]:
    if isinstance(X, Labelled):
        encoding = settings.narrowed(X.encoding)
        return encoding, encoding.cells(X.columns, gaps=False)
    if not (isinstance(X, np.ndarray) or is_sparse(X)):
        raise ValueError("A curve needs its rows in memory. Fit a sample, or one part at a time.")
    names = ["x"] if X.shape[1] == 1 and "x1" not in settings.names else numbered(X.shape[1])
    encoding = settings.narrowed(replace(Encoding.of_numbers(names), given=tuple(names)))
    cells = encoding.cells(X, gaps=False)
    return encoding, np.array(cells.toarray() if is_sparse(cells) else cells, float)


def _check(problem: CurveProblem, encoding: Encoding) -> None:
    layout, form, rows = problem.layout, problem.layout.form, len(problem.y)
    if (count := len(layout.logged)) > MOST_COEFFICIENTS or count * rows > MOST_JACOBIAN_CELLS:
        raise ValueError(
            f"The curve has {count:,} parameters, counting each level, and {rows:,} rows. The limits are "
            f"{MOST_COEFFICIENTS} parameters and {MOST_JACOBIAN_CELLS:,} for their product. "
            "Fit each level apart, with fit_each or --by."
        )
    if form.named and form.named.dose and problem.x.min() < 0:
        raise ValueError(
            f"The curve {form.curve} needs {form.columns[0]!r} to be at least 0, but it holds "
            f"{problem.x.min():g}. If these are logarithms, give the doses themselves, or a formula such "
            f"as {IN_LOGARITHMS.format(form.columns[0])!r}."
        )
    order, groups = problem.along_columns[0]
    firsts = order[groups.searchsorted(np.arange(groups[-1] + 1))]
    distinct = np.bincount(problem.level[firsts], minlength=layout.levels)
    own, columns = sum(name not in layout.shared for name in form.parameters), " and ".join(form.columns)
    if rows <= count or distinct.sum() < count:
        raise ValueError(
            f"The curve has {count} parameters to fit, more than the rows can carry: there are {rows}, at "
            f"{distinct.sum()} different values of {columns}. It needs {count + 1} rows, at {count} values. "
            "Fix some parameters, or choose a simpler curve."
        )
    check_measured(problem.sides == 0, count + 1)
    if distinct.min() < own:
        category = next(column for column in encoding.columns if column.levels)
        values = "one value" if distinct.min() == 1 else f"{distinct.min()} different values"
        raise ValueError(
            f"{category.level_names[distinct.argmin()]} has {values} of {columns}, too few for {own} "
            "parameters of its own. Share or fix some, or leave that level out."
        )
