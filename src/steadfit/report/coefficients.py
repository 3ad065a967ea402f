"""The table of coefficients, in the user's units."""

import numpy as np

from steadfit.arrays import Indices
from steadfit.inference.results import Uncertainty
from steadfit.model.linear import LinearModel
from steadfit.report.account import Account
from steadfit.report.section import Section
from steadfit.report.words import digits_for, listed, number, several_levels
from steadfit.terms.columns import Column

MOST_LEVELS = 12


def coefficient_sections(model: LinearModel, account: Account, confidence: float, most: int) -> list[Section]:
    """One section, or one for each level of the loss."""
    titles = [f"Coefficients at level {level:g}" for level in several_levels(model.loss)] or ["Coefficients"]
    places, abridged = shown_places(model, most)
    found = [
        Section(title, [], _table(model, at, confidence, places[:most])) for at, title in enumerate(titles)
    ]
    if model.link.name != "identity":
        found[0].paragraphs.append(f"These add up to the {model.link.name} of {account.target}.")
    whole = "--json" if account.source else "coef_table()"
    if abridged:
        found[-1].after.append(f"Only the highest and lowest levels are shown of {listed(abridged)}.")
    if (unlisted := len(_listed_places(model)) - len(places[:most])) > 0:
        found[-1].after.append(f"{unlisted:,} more are in {whole}.")
    found[-1].after += [_coded_remark(model, column) for column in _coded(model)]
    found[-1].after += _remarks(model)
    return found


def _table(model: LinearModel, at: int, confidence: float, shown: Indices) -> list[list[str]]:
    estimates, known = np.atleast_2d(model.stated)[at, shown], model.uncertainty
    header, cells = ["", "estimate"], [[number(estimate, 5)] for estimate in estimates]
    if isinstance(known, Uncertainty):
        header += ["std. error", f"{100 * confidence:g}% from", "to", "p"]
        errors, p_values = np.atleast_2d(known.standard_errors)[at], np.atleast_2d(known.p_values)[at]
        bounds = known.interval(confidence).reshape(-1, len(errors), 2)[at, shown]
        errors, p_values = errors[shown], p_values[shown]
        cells = [_with_interval(*each) for each in zip(estimates, errors, bounds, p_values, strict=True)]
        if _shrunk(model):
            header.insert(2, "unpenalised")
            for row, centre, error in zip(cells, np.atleast_2d(known.centre)[at, shown], errors, strict=True):
                row.insert(1, number(centre, digits_for(centre, error)))
    first, encoding = int(model.origin.intercept), model.encoding
    labels = {column.name: f"{column.name} (per day)" for column in _dates(model)}
    references = encoding.layout.references if encoding and first else set()
    reference = ["reference", *[""] * (len(header) - 2)]
    names = model.stated_names
    return [
        header,
        *(
            [labels.get(names[place], names[place]), *(reference if place - first in references else row)]
            for place, row in zip(shown, cells, strict=True)
        ),
    ]


def _listed_places(model: LinearModel) -> Indices:
    """Among the stated coefficients. Those that bend a curve mean nothing one by one."""
    shown = np.ones(len(model.stated_names), bool)
    for block in model.encoding.blocks if model.encoding else ():
        shown[int(model.origin.intercept) :][block.span] = block.kind != "curve"
    shown[int(model.origin.intercept) :][list(model.origin.offsets)] = False
    return np.flatnonzero(shown)


def _coded(model: LinearModel) -> list[Column]:
    return model.encoding.coded if model.encoding else []


def _coded_remark(model: LinearModel, column: Column) -> str:
    effects = column.effects[:-1]
    order, spread = effects.argsort(), ((effects - column.effects[-1]) ** 2 @ column.shares) ** 0.5
    high, low = (
        listed([f"{column.levels[at]} ({number(effects[at], 4)})" for at in ends])
        for ends in (order[:-3:-1], order[:2])
    )
    against = (
        f"Against the commonest, {column.levels[column.reference]}, the" if model.origin.intercept else "The"
    )
    return (
        f"{column.name} has {len(effects):,} levels, whose effects have a standard deviation of "
        f"{number(spread, 3)}. {against} highest are {high}, and the lowest {low}."
    )


def shown_places(model: LinearModel, most: int) -> tuple[Indices, list[str]]:
    """For a table of `most` lines. Terms with many levels keep their reference and two at each end.

    Also returns the names of those terms.
    """
    places, most = _listed_places(model), max(MOST_LEVELS, most // 40)
    first, estimates = int(model.origin.intercept), np.atleast_2d(model.stated)[0]
    names: list[str] = []
    if not (model.encoding and model.encoding.columns):
        return places, names
    layout = model.encoding.layout
    for term, span in layout.spans.items():
        if (count := span.stop - span.start) > most and not any(factor.bent for factor in term):
            order = first + span.start + estimates[first:][span].argsort()
            references = {first + at for at in layout.references} if first and len(term) == 1 else set()
            places = np.setdiff1d(places, list(set(order[2:-2].tolist()) - references))
            names.append(f"{':'.join(factor.name for factor in term)} ({count:,} levels)")
    return places, names


def _dates(model: LinearModel) -> list[Column]:
    return [column for column in model.encoding.columns if column.kind == "date"] if model.encoding else []


def _with_interval(estimate: float, error: float, bounds: np.ndarray, p: float) -> list[str]:
    digits = digits_for(estimate, error)
    chance = "<0.001" if p < 0.001 else "–" if np.isnan(p) else f"{p:.3f}"
    return [number(estimate, digits), number(error, 3), *(number(end, digits) for end in bounds), chance]


def _remarks(model: LinearModel) -> list[str]:
    known, remarks = model.uncertainty, []
    if model.origin.intercept and _dates(model):
        remarks.append("Days count from 1970-01-01.")
    terms = model.encoding.formula if model.encoding else ()
    if curves := list(dict.fromkeys(factor.name for term in terms for factor in term if factor.bent)):
        remarks.append(f"For {listed(curves)} only the straight part is shown, which is the average slope.")
    if not isinstance(known, Uncertainty):
        return [*remarks, known.reason]
    if coded := [column.name for column in _coded(model)]:
        remarks.append(
            f"Intervals rest on differences within the levels of {listed(coded)}, so the intercept has none."
        )
    if np.isnan(known.standard_errors[..., _listed_places(model)[1:] if coded else slice(None)]).any():
        remarks.append(
            "A dash marks a column that is constant or follows from others: its effect cannot be told."
        )
    if _shrunk(model):
        remarks.append(
            "The penalty shrinks the estimates to predict better. Intervals are for unpenalised ones."
        )
    return remarks


def _shrunk(model: LinearModel) -> bool:
    """Whether an estimate lies visibly off the centre of its interval."""
    if not (isinstance(known := model.uncertainty, Uncertainty) and np.any(model.alpha)):
        return False
    return bool(
        (np.abs(known.centre - model.stated) > 0.25 * known.standard_errors)[..., _listed_places(model)].any()
    )
