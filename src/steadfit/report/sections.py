"""What there is to say about a fit, once for the terminal and the web page."""

from typing import Any, cast

import numpy as np

from steadfit.losses import Censored
from steadfit.model.fitted import FittedModel
from steadfit.model.input_columns import column_named, encoding_of, input_names
from steadfit.model.linear import LinearModel
from steadfit.report.account import Account
from steadfit.report.censoring import censoring_notes, law_sentence, pile_warnings
from steadfit.report.coefficients import coefficient_sections
from steadfit.report.comparisons import with_term_tests
from steadfit.report.effects import effects_section
from steadfit.report.quality import advice_sections, quality_section
from steadfit.report.record import codes, filled_counts, kernel_facts
from steadfit.report.suspects import kept_code_warnings, suspects_section
from steadfit.report.words import Section, counted, listed, loss_sentence, noise_words, number

CLEARLY_NARROWER = 0.85
_PENALTIES = {"l2": "ridge (L2)", "l1": "lasso (L1)", "lq": "Lq"}
_READINGS = {
    "frequency": "The weights are frequencies: a row of weight 3 counts as three rows.",
    "precision": "The weights were read as precisions: each row counts once; heavier ones are less noisy.",
    "sampling": "In the standard errors each row counts once, whatever its weight.",
}


def headline(model: FittedModel, account: Account) -> str:
    return f"{model.kind.capitalize()} fit of {account.target}" + (
        f" in {account.source}" if account.source else ""
    )


def sections(model: FittedModel, account: Account, level: float, most: int) -> list[Section]:
    """The coefficients' intervals are at `level`. `most` bounds the lists of rows."""
    warnings = [] if model.solution.converged else [model.solution.complaint()]
    warnings += [*kept_code_warnings(model, account), *pile_warnings(model, account)]
    found = [Section("Warning", warnings)] if warnings else []
    if model.kind == "curve":
        from steadfit.report.curve import curve_sections  # Imports Numba.

        found += curve_sections(cast(Any, model), account, level)
    found += [quality_section(model, account), *advice_sections(model, account)]
    found += [effects_section(model, account), _data(model, account)]
    if isinstance(model, LinearModel):
        found += with_term_tests(model, coefficient_sections(model, account, level, 10 * most), 10 * most)
    elif model.kind == "kernel":
        found.append(_kernel(model))
    if said := [*_weights(model, bool(account.source)), *_sharing(model, bool(account.source))]:
        found.append(Section("Weights and dependence", said))
    found += [_separation(model, account.target)] if model.findings.structure.separated else []
    found.append(suspects_section(model, account, most))
    found += [_skipped(account, most)] if account.skipped_count else []
    return [*found, Section("Noise", [noise_words(model, account.target)]), _loss(model, account)]


def _data(model: FittedModel, account: Account) -> Section:
    counts = model.counts
    text = f"{counted(counts.rows, 'row')}, {counted(len(input_names(model)), 'predictor')}"
    if counts.weight != counts.rows:
        text += f", total weight {number(counts.weight)}"
    if account.skipped_count:
        text += f"; {counted(account.skipped_count, 'more row')} had to be skipped (see below)"
    by_reason: dict[str, list[str]] = {}
    for name, reason in encoding_of(model).left_out.items():
        by_reason.setdefault(reason, []).append(name)
    left_out = [f"Left out {listed(names)} ({reason})." for reason, names in by_reason.items()]
    return Section(
        "Data",
        [f"{text}.", *censoring_notes(model, account.target), *left_out, *_gaps(model), *account.notes],
    )


def _gaps(model: FittedModel) -> list[str]:
    if not (filled := filled_counts(model)):
        return []
    counts = listed([f"{name} ({count:,})" for name, count in filled.items()], 20)
    ways = "filled from the rest of their row", "made a level of their category"
    how = sorted({ways[bool(column_named(model, name).levels)] for name in filled})
    said = [f"Missing cells were {', or '.join(how)}: {counts}."]
    if found := codes(model):
        each = [f"{number(c['value'], 7)} in {c['column']} ({counted(c['rows'], 'row')})" for c in found]
        said.append(f"Taken for a code that means no value, being far off and repeated: {listed(each, 20)}.")
    if effects := encoding_of(model).effects:
        said.append(f"These have an effect of their own: {listed(model.names[-len(effects) :], 20)}.")
    if model.findings.badly_filled and model.counts.set_aside:
        rows = counted(model.findings.badly_filled, "row")
        said.append(f"No weight was given to {rows} whose filled cells are far less exact than the fit.")
    return said


def _loss(model: FittedModel, account: Account) -> Section:
    censored = isinstance(model.loss, Censored)
    paragraphs = [law_sentence(model, account.target) if censored else loss_sentence(model)]
    if isinstance(model, LinearModel) and np.any(model.alpha):
        penalty = _PENALTIES.get(model.penalty.name, model.penalty.name.replace("_", " "))
        paragraphs.append(f"The penalty is {penalty}, with alpha {_strengths(model)}.")
    if isinstance(model, LinearModel) and model.findings.narrower < CLEARLY_NARROWER:
        name = model.loss.name
        setting = f"--loss {name} --reject" if account.source else f'loss="{name}", reject=True'
        gain = "at least 50%" if model.findings.narrower < 0.5 else f"about {1 - model.findings.narrower:.0%}"
        paragraphs.append(
            f"If the noise has this shape in every row, {setting} gives intervals {gain} narrower."
        )
    return Section("Loss", paragraphs)


def _kernel(model: FittedModel) -> Section:
    kernel = kernel_facts(model)
    text = f"The fit combines the {kernel['name']} kernel at {counted(kernel['centres'], 'centre')}"
    return Section("Kernel", [f"{text}, with alpha {_strengths(model)}. It has no coefficients."])


def _strengths(model: FittedModel) -> str:
    return listed([number(alpha, 3) for alpha in np.atleast_1d(model.alpha)])


def _skipped(account: Account, most: int) -> Section:
    rows = [[str(place), reason] for place, reason in list(account.skipped.items())[:most]]
    more = account.skipped_count - len(rows)
    after = [f"{more:,} more are in --json."] if more else []
    return Section("Skipped rows", [], [[account.place_word, "reason"], *rows], (1,), after)


def _weights(model: FittedModel, on_command_line: bool) -> list[str]:
    found, said = model.findings.structure, []
    if found.weights:
        setting = "--weights-are frequency" if on_command_line else 'weights="frequency"'
        stated = model.parameters.get("weights", "auto") != "auto"
        said.append(
            _READINGS[found.weights] + f" If they count repeated rows, give {setting}." * (not stated)
        )
        if getattr(model.uncertainty, "errors", None) == "family" and model.link.name == "logit":
            said = ["The weights were read as numbers of trials, so the errors are binomial."]
    if found.by_scale:
        where = "the fit and its table" if model.kind == "curve" else "predictions"
        said.append(f"The size of the noise clearly varies, so noisier rows count less in {where}.")
    return said


def _sharing(model: FittedModel, on_command_line: bool) -> list[str]:
    found = model.findings.structure
    group, time = ("--group", "--time") if on_command_line else ("groups=", "time=")
    correlated = f"Residuals are correlated ({found.correlation:.2f})"
    errors = getattr(model.uncertainty, "errors", None)
    if (found.groups or found.timed) and errors in ("classical", "family"):
        return ["Rows may share noise, but classical errors do not allow for that."]
    if found.groups:
        also = f", and within {counted(found.second_groups, 'other group')}" if found.second_groups else ""
        also = also or ", and within each time" * (errors == "two-way CR2")
        return [f"Standard errors allow for noise shared within {counted(found.groups, 'group')}{also}."]
    if found.timed:
        date = None if found.date is None else model.names[found.date]
        unasked = "" if date is None else f"{correlated} along {date}, so it was taken for the time. "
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
            "predictor, the fit may lack a curve. If they are sorted by the target, this means nothing."
        ]
    return []


def _separation(model: FittedModel, target: str) -> Section:
    found = model.findings.structure
    columns = listed([model.names[at] for at in found.separating]) if found.separating else "the columns"
    held = "They are only as large as the solver left them"
    if np.any(model.alpha):
        held = "Only the penalty keeps them finite"
    text = (
        f"In {counted(found.separated, 'row')}, {target} is separated by {columns}, so the best "
        f"fit has infinite coefficients. {held}: trust their signs, not their sizes."
    )
    return Section("Separation", [text])
