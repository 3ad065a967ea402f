"""What there is to say about a fit, once for the terminal and the web page."""

import numpy as np

from steadfit.model.fitted import FittedModel
from steadfit.model.linear import LinearModel
from steadfit.report.account import Account
from steadfit.report.coefficients import coefficient_sections
from steadfit.report.effects import effects_section
from steadfit.report.quality import advice_sections, quality_section
from steadfit.report.record import codes, filled_counts, kernel_facts
from steadfit.report.section import Section
from steadfit.report.structure import structure_sections
from steadfit.report.suspects import kept_code_warnings, suspects_section
from steadfit.report.words import (
    counted,
    listed,
    loss_effect,
    loss_title,
    noise_words,
    number,
    why_this_loss,
)

_PENALTIES = {"l2": "ridge (L2)", "l1": "lasso (L1)", "lq": "Lq"}


def headline(model: FittedModel, account: Account) -> str:
    kind = "Linear" if isinstance(model, LinearModel) else "Kernel"
    return f"{kind} fit of {account.target}" + (f" in {account.source}" if account.source else "")


def sections(model: FittedModel, account: Account, level: float, most: int) -> list[Section]:
    """`most` bounds the lists of rows."""
    warnings = [] if model.solution.converged else [model.solution.complaint()]
    warnings += kept_code_warnings(model, account)
    found = [Section("Warning", warnings)] if warnings else []
    found += [quality_section(model, account), *advice_sections(model, account)]
    found += [effects_section(model, account), _data(model, account)]
    found += (
        coefficient_sections(model, account, level, 10 * most)
        if isinstance(model, LinearModel)
        else [_kernel(model)]
    )
    found += structure_sections(model, account, level, 10 * most)
    found.append(suspects_section(model, account, most))
    found += [_skipped(account, most)] if account.skipped_count else []
    return [*found, Section("Noise", [noise_words(model, account.target)]), _loss(model)]


def _data(model: FittedModel, account: Account) -> Section:
    counts, encoding = model.counts, model.encoding
    predictors = len(encoding.inputs if encoding else model.names)
    text = f"{counted(counts.rows, 'row')}, {counted(predictors, 'predictor')}"
    if counts.weight != counts.rows:
        text += f", total weight {number(counts.weight)}"
    if account.skipped_count:
        text += f"; {counted(account.skipped_count, 'more row')} had to be skipped (see below)"
    by_reason: dict[str, list[str]] = {}
    for name, reason in encoding.left_out.items() if encoding else ():
        by_reason.setdefault(reason, []).append(name)
    left_out = [f"Left out {listed(names)} ({reason})." for reason, names in by_reason.items()]
    return Section("Data", [f"{text}.", *left_out, *_gaps(model), *account.notes])


def _gaps(model: FittedModel) -> list[str]:
    if not (filled := filled_counts(model)) or not model.encoding:
        return []
    counts = listed([f"{name} ({count:,})" for name, count in filled.items()], 20)
    said = [
        f"Missing cells were filled from the rest of their row, or made a level of their category: {counts}."
    ]
    if found := codes(model):
        each = [f"{number(c['value'], 7)} in {c['column']} ({counted(c['rows'], 'row')})" for c in found]
        said.append(f"Taken for a code that means no value, being far off and repeated: {listed(each, 20)}.")
    if effects := model.encoding.effects:
        said.append(f"These have an effect of their own: {listed(model.names[-len(effects) :], 20)}.")
    if model.excused and model.counts.set_aside:
        rows = counted(model.excused, "row")
        said.append(f"No weight was given to {rows} whose fills are too rough for so exact a fit.")
    return said


def _loss(model: FittedModel) -> Section:
    title = loss_title(model.loss)
    paragraphs = [f"{title if title[0] == 'ε' else title[0].upper() + title[1:]}: {loss_effect(model.loss)}."]
    paragraphs[0] = f"{paragraphs[0]} {why_this_loss(model)}".strip()
    if isinstance(model, LinearModel) and np.any(model.alpha):
        penalty = _PENALTIES.get(model.penalty.name, model.penalty.name.replace("_", " "))
        paragraphs.append(f"The penalty is {penalty}, with alpha {_strengths(model)}.")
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
