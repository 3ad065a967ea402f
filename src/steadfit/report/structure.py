"""Words for effects as ratios, the reading of the weights, rows that share their noise, and separation."""

from dataclasses import asdict
from typing import Any

import numpy as np

from steadfit.inference.results import Structure, Uncertainty
from steadfit.model.fitted import FittedModel
from steadfit.model.linear import LinearModel
from steadfit.report.account import Account
from steadfit.report.coefficients import shown_places
from steadfit.report.section import Section
from steadfit.report.words import counted, digits_for, listed, number

_READINGS = {
    "frequency": "frequencies: a row of weight 3 counts as three rows",
    "precision": "precisions: each row is one observation, whose variance falls as its weight grows",
    "sampling": "sampling weights: each row is one observation, which stands for others",
}
_RATIOS = {"log": ("Ratios", "the mean of {}"), "logit": ("Odds ratios", "the odds of {}")}


def structure_sections(model: FittedModel, account: Account, level: float, most: int) -> list[Section]:
    found, on_command_line = model.structure, account.source is not None
    said = [*_weights(model, on_command_line), *_sharing(model, on_command_line)]
    sections = [Section("Weights and dependence", said)] if said else []
    if found.separated:
        sections.append(Section("Separation", [_separation(model, found, account.target)]))
    if isinstance(model, LinearModel) and model.link.name in _RATIOS and model.coef.ndim == 1:
        sections.insert(0, _ratios(model, account.target, level, most))
    return sections


def structure_facts(model: FittedModel) -> dict[str, Any]:
    found, names = model.structure, model.names
    date = None if found.date is None else names[found.date]
    return asdict(found) | {"date": date, "separating": [names[at] for at in found.separating]}


def _ratios(model: LinearModel, target: str, level: float, most: int) -> Section:
    title, what = _RATIOS[model.link.name]
    first, known, encoding = int(model.origin.intercept), model.uncertainty, model.encoding
    hidden = set(encoding.layout.references if encoding and first else ())
    header, logs = ["", "ratio"], model.stated[:, None]
    if isinstance(known, Uncertainty):
        header, logs = [*header, f"{100 * level:g}% from", "to"], np.hstack([logs, known.interval(level)])
    table = [
        [name, *(number(ratio, digits_for(ratio, abs(ratio - 1))) for ratio in np.exp(row.clip(-700, 700)))]
        for name, row in (
            (model.names[at - first], logs[at])
            for at in shown_places(model, most)[0][first:most]
            if at - first not in hidden
        )
    ]
    said = f"One unit more, or this level in place of the reference, multiplies {what.format(target)} by:"
    if model.exposure is not None:
        said = f"The mean is in proportion to {model.exposure or 'the exposure'}. {said}"
    return Section(title, [said], [header, *table])


def _weights(model: FittedModel, on_command_line: bool) -> list[str]:
    found, said = model.structure, []
    if found.weights:
        said.append(f"The weights were read as {_READINGS[found.weights]}.")
        if model.parameters.get("weights", "auto") == "auto":
            said[0] += f" To say otherwise, give {'--weights-are' if on_command_line else 'weights='}."
    if found.by_scale:
        said.append("The size of the noise clearly varies, so noisier rows were weighted less.")
    return said


def _sharing(model: FittedModel, on_command_line: bool) -> list[str]:
    found, (group, time) = model.structure, ("--group", "--time") if on_command_line else ("groups=", "time=")
    correlated = f"Residuals are correlated ({found.correlation:.2f})"
    if found.groups:
        few = " With so few groups they are rough." * (found.groups < 20)
        return [f"Standard errors allow for noise shared within {counted(found.groups, 'group')}.{few}"]
    if found.timed:
        unasked = (
            ""
            if found.date is None
            else f"{correlated} along {model.names[found.date]}, so it was taken for the time. "
        )
        return [f"{unasked}Standard errors allow for noise shared by rows that are near in time."]
    if found.identifier:
        return [
            f"{correlated} within {found.identifier}, so the fit is less certain than it looks. "
            f"Give that column as {group}."
        ]
    if found.correlation:
        return [
            f"{correlated} from one row to the next, so the fit may be less certain than it looks. If the "
            f"rows are a series, give {time}; if they come in groups, {group}. If they are sorted by a "
            "predictor, the fit may lack a curve."
        ]
    return []


def _separation(model: FittedModel, found: Structure, target: str) -> str:
    columns = listed([model.names[at] for at in found.separating]) if found.separating else "the columns"
    held = (
        "Only the penalty keeps them finite"
        if np.any(model.alpha)
        else "They are only as large as the solver left them"
    )
    return (
        f"In {counted(found.separated, 'row')}, {target} is separated by {columns}, so the best "
        f"fit has infinite coefficients. {held}: trust their signs, not their sizes."
    )
