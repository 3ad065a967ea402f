"""Large categories, held as codes. Their effects are fitted first, and are an offset for the rest of the fit.

In the matrix such a category is one column, which holds the row's effect and has a coefficient of 1.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from steadfit.arrays import TINY, Floats, Indices, Mask, weighted_mean
from steadfit.data.kinds import Columns
from steadfit.data.rows import Rows
from steadfit.fitting.inputs import Labelled, Prepared
from steadfit.fitting.level_effects import LevelFit, fit_levels, near_medians
from steadfit.fitting.settings import Settings, silently
from steadfit.inference.levels import Within
from steadfit.links import Identity
from steadfit.losses import Squared
from steadfit.losses.base import secant
from steadfit.losses.families import Family
from steadfit.losses.piecewise import Levelled
from steadfit.penalties import L2
from steadfit.terms.columns import MOST_DENSE_LEVELS, Column
from steadfit.terms.encoding import MAX_LEVEL_CELLS
from steadfit.terms.formula import Factor
from steadfit.tuning.tune import Choice, tune

# Up to so many levels, or cells of 0/1 columns, the columns are cheap, and give each level an interval.
FEW_LEVELS, FEW_CELLS = 50, 10_000_000
# Tuning 0/1 columns costs the square of their number, so with this many it is slow on far fewer cells.
MANY_LEVELS, FEW_TUNED_CELLS = 300, 1_000_000
ROWS_FOR_START = 2_000


def with_codes(X: Labelled, settings: Settings) -> Labelled:
    """Marks the categories that are held as codes. One that is part of a product needs its columns."""
    encoding, count = X.encoding, len(next(iter(X.columns.values())))
    in_products = {factor.column for term in encoding.formula if len(term) > 1 for factor in term}
    # For any other stated problem only the columns give the exact minimum, so they are kept while they fit.
    exact = settings.penalty == L2() and (
        settings.loss is None or isinstance(settings.loss, Squared | Family)
    )
    cells = count * sum(len(column.levels) for column in encoding.columns)
    most = FEW_LEVELS if cells > (FEW_CELLS if exact else MAX_LEVEL_CELLS) else MOST_DENSE_LEVELS
    if exact and cells > FEW_TUNED_CELLS and not _is_stated(settings):
        most = min(most, MANY_LEVELS)
    columns = tuple(
        replace(column, effects=np.zeros(len(column.levels) + 1))
        if len(column.levels) > most and column.name not in in_products
        else column
        for column in encoding.columns
    )
    return replace(X, encoding=replace(encoding, columns=columns))


@dataclass(frozen=True)
class WithLevels:
    data: Prepared
    """Its `rows` have the effects as an offset. Those to fit, `weighted`, have `LevelFit.offsets`."""
    within: Within
    optimism: float
    converged: bool


def with_effects(data: Prepared, table: Columns, settings: Settings) -> WithLevels:
    encoding, everything, rows = data.encoding, data.rows, data.weighted
    assert encoding and isinstance(everything, Rows) and isinstance(rows, Rows)
    settings.progress("Fitting the levels")
    coded, used = encoding.coded, slice(None) if rows is everything else everything.weights > 0
    all_codes = [column.codes(table[column.name]) for column in coded]
    codes, sizes = [each[used] for each in all_codes], [len(column.levels) for column in coded]
    quiet = replace(settings, blocks=data.blocks, origin=data.origin.y, progress=silently)
    fit, keep = _fitted(rows, codes, sizes, quiet)

    learnt = [_learnt(c, fit, span, settings) for c, span in zip(coded, fit.equations.spans, strict=True)]
    by_name = {column.name: column for column in learnt}
    encoding = replace(encoding, columns=tuple(by_name.get(c.name, c) for c in encoding.columns))
    effects = sum((c.effects[own] for c, own in zip(learnt, all_codes, strict=True)), np.zeros(1))
    linear = isinstance(settings.link, Identity)
    excess = 0.0 if _is_stated(settings) else fit.offsets(linear) - fit.effects

    places, x = [encoding.layout.spans[(Factor(name),)].start for name in by_name], data.origin.x.copy()
    x[places] = [column.effects[-1] for column in learnt]
    cells_at = data.cells_at and partial(
        _cells_at, data.cells_at, [encoding.places[name] for name in by_name], all_codes
    )
    data = replace(
        data,
        origin=replace(data.origin, x=x, offsets=tuple(places)),
        rows=_with_offset(everything, effects),
        weighted=_with_offset(rows, effects[used] + excess),
        encoding=encoding,
        cells_at=cells_at,
    )
    return WithLevels(data, Within(codes, sizes, keep, excess), _optimism(fit), fit.converged)


def _is_stated(settings: Settings) -> bool:
    """Whether alpha applies to the levels too."""
    return settings.alpha == 0 or (settings.alpha is not None and settings.penalty == L2())


def _fitted(
    rows: Rows, codes: Sequence[Indices], sizes: Sequence[int], settings: Settings
) -> tuple[LevelFit, Mask]:
    """The fit, and the rows that it used: all, or under a robust loss those that tuning finds sound."""
    linear, keep = isinstance(settings.link, Identity), np.ones(len(rows.y), bool)
    family = settings.loss if isinstance(settings.loss, Family) else None
    fit = partial(fit_levels, codes=codes, sizes=sizes, link=settings.link, intercepts=settings.intercepts)
    if settings.reject or not isinstance(settings.loss, Squared | Family):
        rule = tune(rows.sample(ROWS_FOR_START, settings.seed), settings, []).sound.rule
        family = family or rule.fit.family
        usable = ~rule.cells.far(rows.design) & ~np.isin(rows.y, rule.fill_values)
        usable &= family.admits(rows.y) if family else True
        if linear and np.isnan(rule.tie):  # A point mass would be every level's median.
            keep = near_medians(rows.y - rule.fit.predict(rows), codes, sizes, usable)
        else:
            keep = sound = rule.sound(rows)
            for own in codes:  # A level most of whose rows are far off is real.
                keep = keep | (np.bincount(own, np.where(sound, -1.0, 1.0)) > 1)[own]
            keep = keep & usable
        first, loss = fit(rows, keep=keep, family=family), settings.loss
        follows = linear and not _is_stated(settings) and not isinstance(loss, Levelled)
        tuned = tune(_with_offset(rows, first.offsets(linear)), settings, [loss] if follows else [])
        mask = tuned.sound.mask
        assert mask is not None
        keep = mask & ~np.isin(rows.y, rule.fill_values) & (family.admits(rows.y) if family else True)
        if follows and ((choice := tuned.choices[0]).weighting or not isinstance(choice.loss, Squared)):
            rows = _reweighted(rows, keep, fit(rows, keep=keep, family=None), choice)
    if not _is_stated(settings):
        return fit(rows, keep=keep, family=family), keep
    ridge = np.zeros(rows.shape[1] + sum(sizes))
    if settings.alpha:
        kept = rows.reweighted(rows.weights * keep)
        counts = [np.bincount(own, kept.weights, size) for own, size in zip(codes, sizes, strict=True)]
        shares = np.concatenate(counts) / kept.weight
        variances = shares * (1 - shares) if settings.standardize else np.ones(len(shares))
        ridge = settings.alpha * kept.weight * np.append(settings.units(kept) ** 2, variances)
    return fit(rows, keep=keep, family=family, ridge=ridge), keep


def _reweighted(rows: Rows, keep: Mask, plain: LevelFit, choice: Choice) -> Rows:
    """One step of reweighted least squares, where the chosen loss or scale gives some rows less say."""
    loss, weighting, weights = choice.loss, choice.weighting, np.ones(len(keep))
    residuals = plain.residuals
    if weighting:
        sizes = weighting.sizes(_with_offset(rows, plain.effects))
        residuals, weights = residuals / sizes, sizes**-2 if weighting.scale else weights
    if not (loss.rough or choice.skewed or isinstance(loss, Squared)):
        residuals = np.where(keep, residuals, 0.0)
        says = secant(residuals, *loss.terms(residuals)[1:])
        centre = loss.terms(np.zeros(1))[2][0]
        weights = weights * (says / centre).clip(1e-3, 1.0) if centre > 0 else weights
    return rows.reweighted(rows.weights * weights / weighted_mean(weights, rows.weights * keep))


def _learnt(column: Column, fit: LevelFit, span: slice, settings: Settings) -> Column:
    """With its effects against the commonest level, if an intercept can make up for that."""
    effects = fit.coef[span] - settings.intercepts * fit.coef[span][column.reference]
    shares = np.array(column.shares)
    curvatures, average = fit.equations.counts[span] + fit.ridge[span], float(effects @ shares)
    unseen = float(np.var(effects)) if _is_stated(settings) else fit.variance / float(fit.ridge[span].max())
    variances = np.where(curvatures > 0, fit.variance / np.where(curvatures > 0, curvatures, 1.0), unseen)
    return replace(column, effects=np.append(effects, average), variances=np.append(variances, unseen))


def _optimism(fit: LevelFit) -> float:
    """How much larger the residuals are when each row has no part in its levels' effects."""
    weights = fit.equations.weights
    weights = weights * (weights * fit.spreads < 1e9)  # Without a penalty a lone row has no such residual.
    inside, outside = (
        float((weights * residuals) @ residuals) for residuals in (fit.residuals, fit.left_out)
    )
    return max(outside / max(inside, TINY), 1.0) ** 0.5


def _with_offset(rows: Rows, offset: Floats) -> Rows:
    return replace(rows, offset=offset if rows.offset is None else rows.offset + offset)


def _cells_at(
    bare: Callable[[Indices], Floats], places: list[tuple[Column, slice]], codes: list[Indices], rows: Indices
) -> Floats:
    cells = bare(rows)
    for (column, span), own in zip(places, codes, strict=True):
        cells[:, span.start] = column.effects[own[rows]]
    return cells
