"""Adjusted means, their differences, and average slopes."""

from dataclasses import replace
from itertools import combinations, islice
from typing import Any

import numpy as np

from steadfit.arrays import Floats
from steadfit.contrasts.averages import FEW_VALUES
from steadfit.contrasts.freedom import LevelNoise
from steadfit.contrasts.stated import StatedFit, position_of
from steadfit.data.kinds import label_of
from steadfit.diagnostics.findings import available
from steadfit.inference.results import Uncertainty, critical_t
from steadfit.links import Identity, Log, Logit
from steadfit.terms.columns import Column
from steadfit.terms.formula import Factor

MOST_CONTRASTS = 2_000
# With more rows, degrees of freedom are so many that the fewest among the coefficients will do.
FEW_ROWS = 2_000
MOST_SAVED, MOST_SAVED_QUESTIONS = 300, 12
Table = dict[str, np.ndarray]
Levels = dict[Any, float]
"""Each label, with the position of that level or the value of that number."""


def means(stated: StatedFit, name: Any, by: Any, level: float) -> Table:
    """Adjusted means: the inverse link of the average row's linear predictor, at each level of the column and
    of `by`."""
    column = _shown(stated, name, "column")
    own, strata = _levels(stated, column), _strata(stated, column, by)
    _check_count(len(own) * len(strata), "means")
    rows = np.vstack([stated.level_rows(column, own.values(), fixed) for fixed in strata.values()])
    found = _uncertainty(stated, rows, column, by)
    (estimate, slope), ends = (
        stated.link.terms(found.centre),
        np.sort(stated.link.predict(found.interval(level))),
    )
    figures = {"estimate": estimate, "std_error": np.abs(slope) * found.standard_errors}
    figures |= {"low": ends[:, 0], "high": ends[:, 1], "df": found.freedom}
    labels = {column.name: np.tile(_labels(own), len(strata))}
    return joined(({} if by is None else {str(by): _labels(strata).repeat(len(own))}) | labels, figures)


def compare(stated: StatedFit, name: Any, by: Any, against: Any, level: float) -> Table:
    """Each level of `by` is a family of comparisons of its own."""
    column = _shown(stated, name, "column")
    strata = _strata(stated, column, by)
    if column.levels or against is not None or is_flag(stated, column.name):
        own = _levels(stated, column)
        if against is None:
            pairs = [(later, earlier) for earlier, later in combinations(range(len(own)), 2)]
        else:
            base = position_of(against, (label_of(each) or "" for each in own), column.name, "against")
            pairs = [(at, base) for at in range(len(own)) if at != base]
        if not pairs:
            raise ValueError(f"{column.name} has only one level in the fitted rows.")
        _check_count(len(pairs) * len(strata), "comparisons; name one level to compare against")
        parts = [_differences(stated, column, by, own, each, pairs, level) for each in strata.values()]
    else:
        parts = [_slope(stated, column, by, fixed, level) for fixed in strata.values()]
    figures = {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}
    return joined({} if by is None else {str(by): _labels(strata).repeat(len(parts[0]["first"]))}, figures)


def is_flag(stated: StatedFit, name: str) -> bool:
    return stated.averages.values.get(name) == (0, 1)


def has_levels(stated: StatedFit, name: str) -> bool:
    return bool(stated.column(name).levels or stated.averages.values.get(name))


def _differences(
    stated: StatedFit, column: Column, by: Any, own: Levels, fixed: dict, pairs: list, level: float
) -> Table:
    from steadfit.contrasts.simultaneous import Largest

    rows = stated.level_rows(column, own.values(), fixed)
    first, second = np.transpose(pairs)
    found = _uncertainty(stated, rows[first] - rows[second], column, by)
    if len(known := np.flatnonzero(found.standard_errors > 0)) > 1:
        if len(set(second)) == 1:
            law = Largest.against_one(found.covariance[np.ix_(known, known)])
        else:
            law = Largest.of_pairs(len({*first[known], *second[known]}))
        with np.errstate(divide="ignore", invalid="ignore"):
            p_values = law.p_values(found.centre / found.standard_errors, found.freedom)
        critical = law.critical(level, found.freedom)
    else:
        p_values, critical = found.p_values, critical_t(found.freedom, level)
    own_scale = found
    if not isinstance(stated.link, Identity):  # By the delta method.
        mean, slope = stated.link.terms(stated.uncertainty(rows).centre)
        gradients = rows * slope[:, None]
        own_scale = stated.uncertainty(np.nan_to_num(gradients[first] - gradients[second]))
        own_scale = replace(own_scale, centre=mean[first] - mean[second])
    labels = {"first": _labels(own)[first], "second": _labels(own)[second]}
    return labels | _figures(stated, own_scale, found, critical, p_values)


def _slope(stated: StatedFit, column: Column, by: Any, fixed: dict, level: float) -> Table:
    row = stated.average_row(fixed, along=column.name)[None]
    if np.isnan(row).any():
        raise ValueError(f"{column.name} has no average slope: that of one of its terms is infinite at 0.")
    found = own_scale = _uncertainty(stated, row, column, by)
    if not isinstance(stated.link, Identity):  # The delta method on h′(η)·slope.
        linear = stated.uncertainty(average := stated.average_row(fixed)[None]).centre
        below, steepness, above = stated.link.terms(linear + np.array([-1e-4, 0, 1e-4]))[1]
        gradient = steepness * row + found.centre * (above - below) / 2e-4 * average
        own_scale = replace(stated.uncertainty(np.nan_to_num(gradient)), centre=steepness * found.centre)
    labels = {"first": _labels({f"{column.name} + 1": 0}), "second": _labels({column.name: 0})}
    return labels | _figures(stated, own_scale, found, critical_t(found.freedom, level), found.p_values)


def _figures(stated: StatedFit, own: Uncertainty, linear: Uncertainty, critical: Floats, p: Floats) -> Table:
    """A table's columns. `own` is the estimate in the units of y, and `linear` that on the link's scale."""
    errors = own.standard_errors + 0 * own.centre
    found = {"estimate": own.centre, "std_error": errors}
    found |= {"low": own.centre - critical * errors, "high": own.centre + critical * errors}
    found |= {"p_value": p, "df": linear.freedom}
    if isinstance(stated.link, Log | Logit):
        with np.errstate(over="ignore"):
            ratios = np.exp(linear.centre + np.outer([0, -1, 1], critical * linear.standard_errors))
            found |= {"ratio": np.exp(linear.centre), "ratio_low": ratios[1], "ratio_high": ratios[2]}
    return found


def _uncertainty(stated: StatedFit, contrasts: Floats, column: Column, by: Any) -> Uncertainty:
    found = stated.uncertainty(contrasts)
    if column.coded or stated.averages_levels(contrasts):
        return found
    if not stated.held:
        pairs = zip(_keys(contrasts, column, by), found.freedom.tolist(), strict=True)
        return replace(found, freedom=np.array([stated.freedoms.get(key, usual) for key, usual in pairs]))
    if noise := LevelNoise.of(stated, [column.name, str(by)]):
        return replace(found, freedom=noise.singly(contrasts @ stated.held.restating, found.freedom))
    return found


def freedoms_to_save(stated: StatedFit) -> dict[str, float]:
    """Degrees of freedom need the rows. Those of the likeliest questions are saved with a model."""
    known, found = stated.known, dict[str, float]()
    if not (
        stated.held
        and isinstance(known, Uncertainty)
        and known.errors != "classical"
        and known.rows <= FEW_ROWS
    ):
        return dict(stated.freedoms)
    columns = [column for column in stated.encoding.columns if not column.coded]
    levelled = [column for column in columns if has_levels(stated, column.name)]
    in_products = {
        factor.column for term in stated.layout.terms if len(term) > 1 or not term[0].plain for factor in term
    }
    asked = [column for column in columns if column in levelled or column.name in in_products]
    questions = (
        (column, by)
        for by in [None, *(each.name for each in levelled)]
        for column in asked
        if column.name != by
    )
    for column, by in islice(questions, MOST_SAVED_QUESTIONS):
        own = _levels(stated, column) if column.levels or is_flag(stated, column.name) else {}
        strata = _strata(stated, column, by)
        if len(found) + len(strata) * (len(own) + 1) ** 2 / 2 > MOST_SAVED:
            continue
        parts = []
        for fixed in strata.values():
            rows = [stated.average_row({column.name: at, **fixed}) for at in own.values()]
            parts.append(
                [*rows, *(b - a for a, b in combinations(rows, 2))]
                or [stated.average_row(fixed, column.name)]
            )
        if np.isfinite(contrasts := np.concatenate(parts)).all():
            found |= zip(
                _keys(contrasts, column, by),
                _uncertainty(stated, contrasts, column, by).freedom.tolist(),
                strict=True,
            )
    return {key: freedom for key, freedom in found.items() if np.isfinite(freedom)}


def _keys(contrasts: Floats, column: Column, by: Any) -> list[str]:
    """The keys under which degrees of freedom are saved. A contrast and its negative share one."""
    checksums = np.abs(contrasts @ np.log(np.pi + np.arange(contrasts.shape[1])))
    return [f"{column.name}|{by}|{each:.9g}" for each in checksums.tolist()]


def _shown(stated: StatedFit, name: Any, argument: str) -> Column:
    column = stated.column(name, argument)
    available(stated.known)
    if not column.coded:
        return column
    terms = [term for term in stated.layout.terms if any(stated.column(f.column).coded for f in term)]
    if not (stated.held and argument == "column" and terms == [(Factor(column.name),)]):
        raise ValueError(
            f"{column.name} has so many levels that it is held as codes. Its means and comparisons need a "
            "fresh fit, in which it is the only such category and in no product; nor can it be `by`. "
            "The table compares each level with the commonest."
        )
    return column


def _levels(stated: StatedFit, column: Column) -> Levels:
    if column.levels:
        return {label: at for at, label in enumerate(column.levels[: -1 if column.rarely_missing else None])}
    if values := stated.averages.values.get(column.name):
        return {value: value for value in values}
    raise ValueError(
        f"{column.name} is a number without a few repeated values (up to {FEW_VALUES}), so it "
        "has no levels. To fit its values as labels, make it a category."
    )


def _strata(stated: StatedFit, column: Column, by: Any) -> dict[Any, dict[str, float]]:
    if by is None:
        return {None: {}}
    if (other := _shown(stated, by, "by")) is column:
        raise ValueError(f"{column.name} cannot be compared within its own levels; name another column.")
    return {label: {other.name: at} for label, at in _levels(stated, other).items()}


def _check_count(count: int, what: str) -> None:
    if count > MOST_CONTRASTS:
        raise ValueError(f"The limit is {MOST_CONTRASTS:,}, but that makes {count:,} {what}.")


def _labels(levels: dict) -> np.ndarray:
    return np.array(list(levels), object)


def joined(labels: Table, figures: Table) -> Table:
    return {f"{name} (input)" if name in figures else name: own for name, own in labels.items()} | figures
