"""How much each input column matters and how it acts, found from a model's predictions alone."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from steadfit.arrays import Floats
from steadfit.terms.columns import Column
from steadfit.terms.encoding import Encoding, with_named_columns
from steadfit.terms.layout import consecutive

ROWS = 400
"""The rows on which shares are measured. Every sixteenth of them is behind a curve."""
MOST_PREDICTIONS = 16_000
MOST_CURVES = 9
TRIED_LEVELS = 60
KEPT_LEVELS = 12
MOST_PAIRED = 5
GRID = 17
# A column or a pair with less than this share does not matter.
LEAST_SHARE = 0.01

Places = dict[str, tuple[Column, slice]]


@dataclass(frozen=True)
class Curve:
    """The mean prediction over the rows when one column is set to each of these values."""

    column: str
    values: Floats
    """Numbers in order, days since 1970, or the positions of a category's highest and lowest levels."""
    means: Floats


@dataclass(frozen=True)
class Effects:
    shares: Floats
    """For each input column. They sum to 1, unless the fit is constant."""
    curves: tuple[Curve, ...] = ()
    """For the columns that matter, the most important first."""
    typical: Floats | None = None
    """An average row's filled cells."""
    pair: tuple[str, ...] = ()
    """The two columns that interact most, if any do."""
    pair_share: float = 0.0
    """Of the predictions' variance."""

    def check(self, encoding: Encoding | None, width: int) -> None:
        """Raise unless these can be the effects of a model with this encoding and so many columns."""
        fits = len(self.shares) == (len(encoding.inputs) if encoding else width)
        places = places_of(encoding, width) if self.curves else {}
        cells = len(encoding.cell_names) + len(encoding.effects) if encoding else width
        fits &= self.typical is None or len(self.typical) == cells
        for curve in self.curves:
            fits &= curve.column in places and len(curve.values) > 0
            if fits and (levels := places[curve.column][0].levels):
                fits &= bool(np.isin(curve.values, range(len(levels))).all())
        if not fits:
            raise ValueError("its effects do not fit its columns")


def places_of(encoding: Encoding | None, width: int) -> Places:
    """`Encoding.places`, for the columns of an array too."""
    return with_named_columns(encoding, width).places


def with_values(cells: Floats, place: tuple[Column, slice], values: Floats) -> Floats:
    """All the rows with the first value in the column, then all with the second, and so on."""
    column, span = place
    changed = np.tile(cells, (len(values), 1))
    own = values[:, None] == np.arange(column.width) if column.dummies else values[:, None]
    own = column.lookups.T[values.astype(np.intp)] if column.coded else own
    changed[:, span] = own.repeat(len(cells), axis=0)
    return changed


def shuffled_effects(
    predict: Callable[[Floats], Floats],
    drawn: Callable[[Floats], Floats],
    places: Places,
    cells: Floats,
    pairs: set[frozenset[str]] | None,
) -> Effects:
    """Sobol's total effects: half the mean squared change when a column's cells come from other rows.

    `predict` takes filled cells, as does `drawn`, which gives the curves. Only the given `pairs` can
    interact; None stands for all.
    """
    rng = np.random.default_rng(0)
    cells = cells[rng.permutation(len(cells))[: max(MOST_PREDICTIONS // len(places), 32)]]
    donors, usual = cells[rng.permutation(len(cells))], predict(cells)
    unit = float(np.ptp(usual)) or 1.0

    def change(*names: str) -> Floats:
        mixed = cells.copy()
        for name in names:
            mixed[:, places[name][1]] = donors[:, places[name][1]]
        return (predict(mixed) - usual) / unit

    changes = {name: change(name) for name in places}
    shares = _shares(np.array([np.mean(each**2) for each in changes.values()]))
    ranked = _ranked(places, shares)
    strengths = {
        (a, b): float(np.mean((change(a, b) - changes[a] - changes[b]) ** 2) / 4 / np.var(usual / unit))
        for a, b in combinations(ranked[:MOST_PAIRED], 2)
        if (pairs is None or {a, b} in pairs) and np.ptp(usual)
    }
    pair = max(strengths, key=strengths.__getitem__, default=None)
    grids = [_grid(cells[:, places[name][1].start]) for name in ranked]
    curves = _curves(drawn, places, cells[:: max(len(cells) * 16 // ROWS, 1)], ranked, grids)
    if pair is None or strengths[pair] < LEAST_SHARE:
        return Effects(shares, curves, cells.mean(axis=0))
    return Effects(shares, curves, cells.mean(axis=0), pair, min(strengths[pair], 1.0))


def straight_shares(encoding: Encoding | None, coef: Floats, means: Floats, deviations: Floats) -> Floats:
    """The same shares for a sum of slopes, exactly: the variance of each column's contribution."""
    unit = float(np.abs(coef * deviations).max(initial=0.0)) or 1.0
    variances = (coef * deviations / unit) ** 2
    for at, gap in enumerate(reversed(encoding.effects) if encoding else (), 1):
        variances[gap.column] += variances[-at]
    if not (encoding and encoding.columns):
        return _shares(variances[: len(encoding.inputs) if encoding else None])
    found = []
    for column, span in encoding.places.values():
        if column.coded:
            own = coef[span] @ column.lookups / unit
            variances[span] = (own[:-1] - own[-1]) ** 2 @ column.shares
        levels = (coef[span] - coef[span] @ means[span]) / unit if column.dummies else None
        found.append(variances[span.start] if levels is None else levels**2 @ np.abs(means[span]))
    return _shares(np.array(found))


def straight_effects(
    predict: Callable[[Floats], Floats], places: Places, shares: Floats, means: Floats, ends: Floats
) -> Effects:
    """Curves through the mean row, between each column's `ends`."""
    ranked = _ranked(places, shares)
    low, high = ends[:, [places[name][1].start for name in ranked]]
    grids = list(np.linspace(low, high, GRID).T)
    return Effects(shares, _curves(predict, places, means[None], ranked, grids), means)


def _shares(variances: Floats) -> Floats:
    return variances / (variances.sum() or 1.0)


def _ranked(places: Places, shares: Floats) -> list[str]:
    names = list(places)
    return [names[at] for at in np.argsort(-shares, kind="stable")[:MOST_CURVES] if shares[at] >= LEAST_SHARE]


def _grid(cells: Floats) -> Floats:
    """Even steps, and quantiles for where the cells crowd."""
    if len(distinct := np.unique(cells)) <= GRID:
        return distinct
    quantiles = np.quantile(cells, np.linspace(0.005, 0.995, GRID), method="nearest")
    return np.union1d(quantiles, np.linspace(quantiles[0], quantiles[-1], GRID))


def _curves(
    predict: Callable[[Floats], Floats],
    places: Places,
    cells: Floats,
    names: Sequence[str],
    grids: Sequence[Floats],
) -> tuple[Curve, ...]:
    """`grids` holds the values to try in each column. A category gets its commonest levels instead."""
    cells, tried = cells[:1] if len(places) == 1 else cells, dict(zip(names, grids, strict=True))
    for name in names:
        if shares := places[name][0].shares:
            tried[name] = np.sort(np.argsort(np.negative(shares), kind="stable")[:TRIED_LEVELS]).astype(float)
    tables = (with_values(cells, places[name], values) for name, values in tried.items())
    if len(cells) == 1 and names:  # For so few rows, a call of `predict` costs more than its work.
        means = predict(np.vstack(list(tables)))
    else:
        means = np.concatenate([[], *(predict(each).reshape(-1, len(cells)).mean(axis=1) for each in tables)])
    found = []
    for (name, values), span in zip(tried.items(), consecutive(list(map(len, tried.values()))), strict=True):
        own, kept = means[span], np.ones(len(values), bool)
        if places[name][0].levels:
            kept[own.argsort()[KEPT_LEVELS // 2 : -KEPT_LEVELS // 2]] = False
        found.append(Curve(name, values[kept], own[kept]))
    return tuple(found)
