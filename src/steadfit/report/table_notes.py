"""What stands under the table of coefficients: how it was made, and what other answers there are."""

import numpy as np

from steadfit.arrays import Floats, Indices
from steadfit.inference.results import Errors, Uncertainty
from steadfit.losses import Censored, Squared
from steadfit.model.input_columns import encoding_of
from steadfit.model.linear import LinearModel
from steadfit.report.words import counted, digits_for, listed, loss_title, loss_was_named, number

_ERRORS: dict[Errors, str] = {
    "HC2": "HC2 errors",
    "CR2": "CR2 errors",
    "two-way CR2": "two-way CR2 errors",
    "Newey-West": "Newey-West errors",
    "sandwich": "sandwich errors",
    "classical": "classical errors, which assume independent rows and noise of one size",
    "family": "errors that take the variance from the mean",
    "likelihood": "errors from the likelihood's curvature, which assume that the noise has this distribution",
}
MOST_MOVED = 3


def is_plain(model: LinearModel) -> bool:
    """Whether only tuning, and no penalty or constraint of the user's, can part the model from the table."""
    given, known = model.parameters, model.uncertainty
    tuned = given.get("alpha", "auto") in ("auto", 0) and model.penalty.name == "l2"
    return tuned and not given.get("monotonic_cst") and isinstance(known, Uncertainty) and bool(known.errors)


def _only_predicts(model: LinearModel) -> bool:
    """Whether the loss is a robust one that tuning chose. The table is then by least squares."""
    return not (loss_was_named(model) or model.loss.is_plain or isinstance(model.loss, Censored))


def method_notes(model: LinearModel, shown: Indices, dates: bool) -> list[str]:
    """Enough to repeat the table elsewhere, and the reason for each dash among the coefficients `shown`."""
    known, encoding, structure = model.uncertainty, encoding_of(model), model.findings.structure
    notes = ["Days count from 1970-01-01."] * dates
    if not isinstance(known, Uncertainty):
        return [known.reason, *notes]
    if known.errors:
        squares = _only_predicts(model) or model.loss == Squared()
        fit = "least squares" if squares else f"the {loss_title(model.loss)} loss"
        complete = known.rows < model.counts.rows - model.counts.suspects - structure.separated
        noun = "trial" if known.errors == "family" and model.loss.name == "bernoulli" else "row"
        rows = counted(known.rows, f"complete {noun}" if encoding.filling and complete else noun)
        notes.insert(0, f"By {fit} on {rows}, with {_ERRORS[known.errors]}.")
    if structure.filled:
        notes.append(
            "Too few rows are complete, so those with filled cells count too, which can bias a slope."
        )
    estimates, _, freedom = model.singly(known)
    unknown, doubted = (np.isnan(np.atleast_2d(each)[:, shown]).any(axis=0) for each in (estimates, freedom))
    if unknown.any():
        notes.append(
            f"A dash marks {_unidentified(model, shown[unknown])}: its estimate serves only to predict."
        )
    if model.origin.offsets:
        of_levels = np.isin(
            np.append([-1] * model.origin.intercept, model.by_level.columns)[shown], model.origin.offsets
        )
        if (doubted & ~unknown & of_levels).any():
            related = structure.groups or structure.timed
            why = "when the errors allow for groups or time" if related else "beside another large category"
            notes.append(f"So many levels have no standard errors of their own {why}.")
        doubted &= ~of_levels
    if (doubted & ~unknown).any():
        notes.append(_untrusted(model, [model.table_names[at] for at in shown[doubted & ~unknown]]))
    return notes


def _unidentified(model: LinearModel, places: Indices) -> str:
    if model.origin.offsets and getattr(model.uncertainty, "of_levels", None) is None:
        return "what this model file holds no standard error for"
    if model.findings.structure.separated:
        return "an effect that separation sends to infinity"
    names, own = model.table_names, len(model.table_names) - len(encoding_of(model).effects)
    if all(at >= own or names[at].endswith("=(missing)") for at in places):
        return "the effect of a missing cell, which complete rows cannot show"
    rows = "the rows that are not censored" if any(model.findings.censoring.rows) else "these rows"
    return f"a column that is constant or follows from others in {rows}"


def _untrusted(model: LinearModel, names: list[str]) -> str:
    if model.findings.structure.groups:
        return (
            f"There is no p-value for {listed(names, 3)}: an effect that rests on one group, as with one "
            "treated group, cannot be told from that group's own noise."
        )
    return (
        f"Caution: the residuals wander like a random walk, so no p-value for {listed(names, 3)} could be "
        "trusted. Unrelated series often move together by chance: fit the changes from one time to the next."
    )


def why_model_differs(model: LinearModel) -> str:
    """The steps of this fit that the table's lacks."""
    given, encoding = model.parameters, encoding_of(model)
    pooled = any(column.levels for column in encoding.columns)
    steps = {
        f"the {loss_title(model.loss)} loss": _only_predicts(model),
        "less weight for noisier rows": model.findings.structure.by_scale,
        "a penalty that also pools levels" if pooled else "a penalty": np.any(model.alpha),
        "your constraints": given.get("monotonic_cst"),
        "the rows with filled cells": encoding.filling
        and encoding.filling.gaps
        and not model.findings.structure.filled,
    }
    causes = [step for step, applies in steps.items() if applies] or ["less weight for the furthest rows"]
    return f"Predictions use the value in the model, which comes from a fit with {listed(causes)}."


def what_suspects_cost(model: LinearModel, figures: dict[str, Floats], slopes: Indices) -> list[str]:
    """The estimates that would leave their intervals if the suspects were real."""
    if (all_rows := model.all_rows_estimates) is None:
        return []
    columns = figures["estimate"], figures["low"], figures["high"], all_rows
    estimate, low, high, kept = (np.atleast_2d(each)[model.central_level] for each in columns)
    moved = slopes[((kept < low) | (kept > high))[slopes] & (high > low)[slopes]]
    moved = moved[np.argsort(-np.abs(kept - estimate)[moved] / (high - low)[moved], kind="stable")]
    said = [
        f"{model.table_names[at]} {number(kept[at], digits_for(kept[at], high[at] - low[at]))}"
        for at in moved
    ]
    return [f"With the suspects kept: {listed(said, MOST_MOVED)}."] if said else []
