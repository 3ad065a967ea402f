"""Comparing a parameter, such as the EC50, between the levels of a category."""

from itertools import combinations
from typing import Any

import numpy as np
from scipy.special import stdtr, stdtrit

from steadfit.arrays import Floats
from steadfit.curves.model import CurveModel
from steadfit.data.kinds import label_of, suggestion
from steadfit.terms.columns import Column


def comparisons(model: CurveModel, column: str, by: str | None, against: Any, level: float) -> dict[str, Any]:
    """The columns of `RobustCurveRegressor.compare`. Positive parameters come first."""
    layout, category, form = model.layout, model.category, model.layout.form
    own = [name for name in form.parameters if name not in layout.shared]
    if not (category and layout.levels > 1 and own):
        raise ValueError("To compare, X needs a category whose levels have parameters of their own.")
    for name in {column, by} - {None, category.name, *own}:
        known = suggestion(str(name), [category.name, *own])
        raise ValueError(
            f"compare takes the category, or a parameter that is not shared; got {name!r}. {known}"
        )
    pairs, wanted, parts = _pairs(category, against), {column, by} & {*own} or own, []
    first, second = np.array(category.levels, object)[pairs]
    for at in np.argsort(~form.positive, kind="stable").tolist():
        if (name := form.parameters[at]) in wanted:
            words = {"term": name, "measure": "ratio" if form.positive[at] else "difference"}
            found = {"first": first, "second": second} | _contrasts(model, layout.places[pairs, at], level)
            parts.append(found | {key: np.full(len(first), word, object) for key, word in words.items()})
    return {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}


def _pairs(category: Column, against: Any) -> Any:
    """The pairs to compare, as two rows: each pair's first level, and its second."""
    levels = category.levels
    if against is None:
        return np.transpose(list(combinations(range(len(levels)), 2)))
    if (control := label_of(against)) not in levels:
        raise ValueError(
            f"against: {category.name} has no level {against!r}. {suggestion(str(against), levels)}"
        )
    return np.transpose([(at, levels.index(control)) for at, name in enumerate(levels) if name != control])


def _contrasts(model: CurveModel, pairs: Any, level: float) -> dict[str, Floats]:
    """Wald's test of each difference of coefficients; that of two logarithms is shown as a ratio.

    Degrees of freedom are Welch's. Intervals and p-values allow for the number of pairs, by Šidák's rule.
    """
    (first, second), errors, count = pairs, model.errors, pairs.shape[1]
    own, gaps = errors.covariance.diagonal()[pairs], errors.coef[first] - errors.coef[second]
    closed = np.isfinite(model.bounds(level)[pairs]).all(axis=(0, 2))
    with np.errstate(all="ignore"):
        # As in the table, the test is never sharper than the classical one. Each array has a row for the
        # robust errors and one for the classical.
        both = np.array([errors.covariance, errors.textbook])
        sizes = np.sqrt(both[:, first, first] + both[:, second, second] - 2 * both[:, first, second])
        freedom = np.full(sizes.shape, errors.most_freedom)
        freedom[0] = np.fmin(own.sum(axis=0) ** 2 / (own**2 / errors.freedom[pairs]).sum(axis=0), freedom[0])
        reach = (stdtrit(freedom, (1 + level ** (1 / count)) / 2) * sizes).max(axis=0)
        chances = -np.expm1(count * np.log1p(-2 * stdtr(freedom, -np.abs(gaps) / sizes).max(axis=0)))
        sizes, chances = np.where(closed, [sizes[0], chances], np.nan)
        reach[~closed] = np.inf
        low, high = gaps - reach, gaps + reach
        if model.layout.logged[first[0]]:
            gaps, sizes, low, high = np.exp(gaps), np.exp(gaps) * sizes, np.exp(low), np.exp(high)
    return {"estimate": gaps, "std_error": sizes, "low": low, "high": high, "p_value": chances}
