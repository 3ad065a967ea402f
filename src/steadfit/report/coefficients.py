"""The tables of coefficients and of ratios, in the user's units."""

import numpy as np

from steadfit.arrays import Floats, Indices
from steadfit.inference.results import Uncertainty
from steadfit.model.input_columns import encoding_of
from steadfit.model.linear import LinearModel
from steadfit.report.account import Account
from steadfit.report.words import Section, digits_for, listed, number, several_levels
from steadfit.terms.columns import Column

MOST_LEVELS = 12
_RATIOS = {"log": ("Ratios", "the mean of"), "logit": ("Odds ratios", "the odds of")}


def coefficient_sections(model: LinearModel, account: Account, confidence: float, most: int) -> list[Section]:
    """One section for each level of the loss, then the ratios if there is a link."""
    encoding, first, meaningful = encoding_of(model), int(model.origin.intercept), _meaningful(model)
    shown, abridged = _abridged(model, meaningful, most)
    shown, figures = shown[:most], _figures(model, confidence)
    references = {first + at for at in encoding.layout.references} if first and encoding.blocks else set()
    names, dates = model.stated_names, [column.name for column in encoding.columns if column.kind == "date"]
    cells = [[_cells(*row) for row in rows] for rows in figures[:, shown].tolist()]
    shifted = any(own != estimate for rows in cells for own, estimate, *_ in rows)
    header = ["in the model", "estimate", "std. error", f"{100 * confidence:g}% from", "to", "p"]
    wanted = slice(0 if shifted else 1, None if isinstance(model.uncertainty, Uncertainty) else 2)
    reference = ["reference", *[""] * (len(header[wanted]) - 1)]

    found = []
    titles = [f"Coefficients at level {level:g}" for level in several_levels(model.loss)] or ["Coefficients"]
    for title, rows in zip(titles, cells, strict=True):
        table = [["", *header[wanted]]]
        for at, row in zip(shown.tolist(), rows, strict=True):
            label = f"{names[at]} (per day)" if names[at] in dates else names[at]
            table.append([label, *(reference if at in references else row[wanted])])
        found.append(Section(title, [], table))
    if model.link.name != "identity":
        found[0].paragraphs.append(f"These add up to the {model.link.name} of {account.target}.")

    after = found[-1].after
    if abridged:
        after.append(f"Only the highest and lowest levels are shown of {listed(abridged)}.")
    if (unlisted := len(meaningful) - len(shown)) > 0:
        after.append(f"{unlisted:,} more are in {'--json' if account.source else 'coef_table()'}.")
    after += [_coded_remark(model, column) for column in encoding.coded]
    if first and dates:
        after.append("Days count from 1970-01-01.")
    after += _remarks(model, figures[:, meaningful[bool(encoding.coded) :], 2], shifted)
    if model.link.name in _RATIOS and model.coef.ndim == 1:
        slopes = {names[at]: figures[0, at] for at in shown[first:] if at not in references}
        columns = {at: header[at] for at in range(len(header))[wanted] if at in (0, 3, 4)} | {1: "ratio"}
        found.append(_ratios(model, account.target, dict(sorted(columns.items())), slopes))
    return found


def _figures(model: LinearModel, confidence: float) -> Floats:
    """By level and coefficient: the model's own value, estimate, standard error, both bounds and p-value.

    The estimate is the one that the interval is centred on. Without an interval, it is the model's own.
    """
    own, known = np.atleast_2d(model.stated), model.uncertainty
    figures = np.full((*own.shape, 6), np.nan)
    if isinstance(known, Uncertainty):
        figures[..., 1], figures[..., 2] = known.centre, known.standard_errors
        figures[..., 3:5], figures[..., 5] = known.interval(confidence), known.p_values
    figures[..., 0], figures[..., 1] = own, np.where(np.isnan(figures[..., 2]), own, figures[..., 1])
    return figures


def _cells(own: float, estimate: float, error: float, low: float, high: float, p: float) -> list[str]:
    digits = digits_for(own, error) if error == error else 5
    chance = "<0.001" if p < 0.001 else "–" if p != p else f"{p:.3f}"
    values = [number(value, digits) for value in (own, estimate, low, high)]
    return [*values[:2], number(error, 3), *values[2:], chance]


def _meaningful(model: LinearModel) -> Indices:
    """Among the stated coefficients. Those that bend a curve mean nothing one by one."""
    first = int(model.origin.intercept)
    shown = np.ones(first + len(model.origin.x), bool)
    for block in encoding_of(model).blocks:
        shown[first:][block.span] = block.kind != "curve"
    shown[first:][list(model.origin.offsets)] = False
    return np.flatnonzero(shown)


def _abridged(model: LinearModel, places: Indices, lines: int) -> tuple[Indices, list[str]]:
    """Terms with many levels keep their reference and two at each end. Also returns those terms' names."""
    encoding, first, names = encoding_of(model), int(model.origin.intercept), []
    for term, span in encoding.layout.spans.items() if encoding.blocks or encoding.formula else ():
        count = span.stop - span.start
        if count > max(MOST_LEVELS, lines // 40) and not any(factor.bent for factor in term):
            order = span.start + np.atleast_2d(model.stated)[0, first:][span].argsort()
            kept = encoding.layout.references if first and len(term) == 1 else set()
            places = np.setdiff1d(places, [first + at for at in order[2:-2].tolist() if at not in kept])
            names.append(f"{':'.join(factor.name for factor in term)} ({count:,} levels)")
    return places, names


def _coded_remark(model: LinearModel, column: Column) -> str:
    effects = column.effects[:-1]
    order, deviation = effects.argsort(), ((effects - column.effects[-1]) ** 2 @ column.shares) ** 0.5
    high, low = (
        listed([f"{column.levels[at]} ({number(effects[at], 4)})" for at in ends])
        for ends in (order[:-3:-1], order[:2])
    )
    reference = column.levels[column.reference]
    against = f"Against the commonest, {reference}, the" if model.origin.intercept else "The"
    return (
        f"{column.name} has {len(effects):,} levels, whose effects have a standard deviation of "
        f"{number(deviation, 3)}. {against} highest are {high}, and the lowest {low}."
    )


def _remarks(model: LinearModel, errors: Floats, shifted: bool) -> list[str]:
    encoding, known, remarks = encoding_of(model), model.uncertainty, []
    if curves := list(dict.fromkeys(each.name for term in encoding.formula for each in term if each.bent)):
        remarks.append(f"For {listed(curves)} only the straight part is shown, which is the average slope.")
    if not isinstance(known, Uncertainty):
        return [*remarks, known.reason]
    if coded := [column.name for column in encoding.coded]:
        within = f"within the levels of {listed(coded)}"
        remarks.append(f"Intervals rest on differences {within}, so the intercept has none.")
    if np.isnan(errors).any():
        unclear = "a column that is constant or follows from others"
        remarks.append(f"A dash marks {unclear}: its effect cannot be told.")
    if shifted:
        held = "penalty or constraints" if model.parameters.get("monotonic_cst") is not None else "penalty"
        remarks.append(f"Predictions use the first column. The others are without the {held}.")
    return remarks


def _ratios(model: LinearModel, target: str, columns: dict[int, str], slopes: dict[str, Floats]) -> Section:
    """`slopes` are rows of `_figures`, and `columns` head the entries that are shown."""
    title, what = _RATIOS[model.link.name]
    table = [["", *columns.values()]]
    for name, figures in slopes.items():
        with np.errstate(over="ignore"):
            ratios = np.exp(figures[list(columns)]).tolist()
        table.append([name, *(number(ratio, digits_for(ratio, abs(ratio - 1))) for ratio in ratios)])
    said = f"One unit more, or this level in place of the reference, multiplies {what} {target} by:"
    if model.exposure is not None:
        said = f"The mean is in proportion to {model.exposure or 'the exposure'}. {said}"
    return Section(title, [said], table)
