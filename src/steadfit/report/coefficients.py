"""The tables of coefficients and of ratios, in the user's units."""

from typing import NamedTuple

import numpy as np

from steadfit.arrays import Indices
from steadfit.inference.results import Uncertainty
from steadfit.model.linear import LinearModel
from steadfit.report.account import Account
from steadfit.report.table_notes import is_plain, method_notes, what_suspects_cost, why_model_differs
from steadfit.report.words import Section, digits_for, listed, number, p_text
from steadfit.terms.columns import Column

MOST_LEVELS = 12
# With fewer degrees of freedom, an interval is a tenth wider than its standard error suggests.
FEW_DEGREES = 15
RATIOS = {"log": ("Ratios", "the mean of"), "logit": ("Odds ratios", "the odds of")}


class Row(NamedTuple):
    """One coefficient, in the order of `LinearModel.figures`."""

    estimate: float
    error: float
    low: float
    high: float
    p_value: float
    coef: float
    freedom: float


def coefficient_sections(model: LinearModel, account: Account, confidence: float, most: int) -> list[Section]:
    """One section for each level of the loss, then the ratios if there is a link."""
    encoding, first, meaningful = model.by_level.dummies, int(model.origin.intercept), _meaningful(model)
    shown, abridged = _abridged(model, meaningful, most)
    shown, figures = shown[:most], model.figures(confidence)
    references = {first + at for at in encoding.layout.references} if first and encoding.blocks else set()
    names, dates = model.table_names, [column.name for column in encoding.columns if column.kind == "date"]
    values = np.stack([np.atleast_2d(each)[:, shown] for each in figures.values()], axis=-1)
    levels = [[Row(*row) for row in rows] for rows in values.tolist()]
    cells = [[_cells(model, row, confidence) for row in rows] for rows in levels]
    header = [name for name in cells[0][0] if any(row[name] for rows in cells for row in rows)]

    # A category of one level has only its reference, which is compared with nothing.
    found, spans = [], [span for span in encoding.layout.main_effects.values() if span.stop > span.start + 1]
    main_effects = {at for at in shown.tolist() for span in spans if span.start <= at - first < span.stop}
    titles = [f"Coefficients at level {level:g}" for level in model.loss.several_levels] or ["Coefficients"]
    for title, rows in zip(titles, cells, strict=True):
        table = [["", *header]]
        for at, row in zip(shown.tolist(), rows, strict=True):
            if at in references and at not in main_effects:
                continue
            label = f"{names[at]} (per day)" if names[at] in dates else names[at]
            row = dict.fromkeys(row, "") | {"estimate": "reference"} if at in references else row
            table.append([label, *(row[name] for name in header)])
        found.append(Section(title, [], table))
    if model.link.name != "identity":
        found[0].paragraphs.append(f"These add up to the {model.link.name} of {account.target}.")

    after = found[-1].after
    if abridged:
        after.append(f"Only the highest and lowest levels are shown of {listed(abridged)}.")
    if constant := [column.name for column in encoding.columns if len(column.levels) == 1 and references]:
        after.append(f"Left out {listed(constant)} (constant).")
    if (unlisted := len(meaningful) - len(shown)) > 0:
        after.append(f"{unlisted:,} more are in {'--json' if account.source else 'coef_table()'}.")
    if not model.tests:
        after += [_spread(column) for column in model.by_level.encoding.coded if column.width == 1]
    if curves := list(dict.fromkeys(each.name for term in encoding.formula for each in term if each.bent)):
        after.append(f"For {listed(curves)} only the straight part is shown, which is the average slope.")
    if any(len(term) > 1 for term in encoding.formula):
        asking = "--compare" if account.source else "compare()"
        after.append(
            "A column's own coefficients hold where the rest of its products are 0 or at their reference. "
            f"{asking} gives its average effect."
        )
    after.append(" ".join(method_notes(model, meaningful, bool(first and dates))))
    after += [why_model_differs(model)] if "in the model" in header else []
    after += what_suspects_cost(model, figures, meaningful[first:])
    if model.link.name in RATIOS and model.coef.ndim == 1:
        rows_by_place = zip(shown.tolist()[first:], levels[0][first:], strict=True)
        slopes = {names[at]: row for at, row in rows_by_place if at not in references}
        found.append(_ratios(model, account.target, slopes, confidence))
    return found


def _cells(model: LinearModel, row: Row, confidence: float) -> dict[str, str]:
    """By heading. A column whose cells are all empty is not shown."""
    digits = digits_for(row.coef, row.error) if row.error == row.error else 5
    estimate = number(row.estimate if row.estimate == row.estimate else row.coef, digits)
    if not isinstance(model.uncertainty, Uncertainty):
        return {"estimate": estimate}
    return {
        "in the model": number(row.coef, digits) if _differs(model, row) else "",
        "estimate": estimate,
        "std. error": number(row.error, 3),
        f"{100 * confidence:g}% from": number(row.low, digits),
        "to": number(row.high, digits),
        "p": p_text(row.p_value),
        "df": f"{row.freedom:.1f}".removesuffix(".0") if row.freedom < FEW_DEGREES else "",
    }


def _differs(model: LinearModel, row: Row) -> bool:
    """Tuning may move a coefficient within its interval unremarked. What the user's settings do is shown."""
    if is_plain(model):
        return bool(row.coef < row.low or row.coef > row.high) and _apart(row, 1e-4 * abs(row.estimate))
    return _apart(row, 0.0 if model.uncertainty.errors is None else row.error / 4)  # type: ignore[union-attr]


def _apart(row: Row, least: float) -> bool:
    digits = digits_for(row.coef, row.error)
    return abs(row.coef - row.estimate) > least and number(row.coef, digits) != number(row.estimate, digits)


def _meaningful(model: LinearModel) -> Indices:
    """Among the stated coefficients. Those that bend a curve mean nothing one by one."""
    first = int(model.origin.intercept)
    shown = np.ones(len(model.table_names), bool)
    for block in model.by_level.dummies.blocks:
        shown[first:][block.span] = block.kind != "curve"
    return np.flatnonzero(shown)


def _abridged(model: LinearModel, places: Indices, lines: int) -> tuple[Indices, list[str]]:
    """Terms with many levels keep their reference and two at each end. Also returns those terms' names."""
    encoding, first, names = model.by_level.dummies, int(model.origin.intercept), []
    for term, span in encoding.layout.spans.items() if encoding.blocks or encoding.formula else ():
        count = span.stop - span.start
        if count > max(MOST_LEVELS, lines // 40) and not any(factor.bent for factor in term):
            order = span.start + np.atleast_2d(model.table_coef)[0, first:][span].argsort()
            kept = encoding.layout.references if first and len(term) == 1 else set()
            places = places[~np.isin(places - first, order[2:-2]) | np.isin(places - first, list(kept))]
            names.append(f"{':'.join(factor.name for factor in term)} ({count:,} levels)")
    return places, names


def _spread(column: Column) -> str:
    """For a model without the table of terms, which would give it."""
    effects, (low, *_, high) = column.effects[:-1], np.array_split(np.sort(column.effects[:-1]), [2, -2])
    deviation = ((effects - column.effects[-1]) ** 2 @ column.shares) ** 0.5
    ends = [listed([number(each, 4) for each in end]) for end in (low, high)]
    return (
        f"The effects of {column.name} have a standard deviation of {number(deviation, 3)}, "
        f"from {ends[0]} to {ends[1]}."
    )


def _ratios(model: LinearModel, target: str, slopes: dict[str, Row], confidence: float) -> Section:
    title, what = RATIOS[model.link.name]
    bounded = isinstance(model.uncertainty, Uncertainty)
    own = bounded and any(_differs(model, row) for row in slopes.values())
    table = [["", *["in the model"] * own, "ratio", *[f"{100 * confidence:g}% from", "to"] * bounded]]
    for name, row in slopes.items():
        estimate = row.estimate if row.estimate == row.estimate else row.coef
        with np.errstate(over="ignore"):
            ratios = np.exp([*[row.coef] * own, estimate, *[row.low, row.high] * bounded]).tolist()
        table.append([name, *(number(ratio, digits_for(ratio, abs(ratio - 1))) for ratio in ratios)])
    said = f"One unit more, or this level in place of the reference, multiplies {what} {target} by:"
    if model.exposure is not None:
        said = f"The mean is in proportion to {model.exposure or 'the exposure'}. {said}"
    return Section(title, [said], table)
