"""How good the fit is, and the settings that would make it better."""

import json
import math
import re
import shlex
from dataclasses import replace
from typing import Any

from steadfit.inference.lacks import LEAST_GAIN, are_shares
from steadfit.inference.quality import Quality
from steadfit.inference.worst_groups import WorstGroups
from steadfit.losses.piecewise import Levelled
from steadfit.model.fitted import FittedModel
from steadfit.report.account import Account
from steadfit.report.words import Section, counted, listed, on_law_scale, roughly
from steadfit.terms.formula import Term


def quality_section(model: FittedModel, account: Account) -> Section:
    found, counts, findings = model.quality, model.counts, model.findings
    if not isinstance(found, Quality):
        return Section("Quality", [found.reason])
    sound = counts.rows - counts.suspects
    if findings.noise.shape == "none" and counts.suspects:
        text = (
            f"Most rows are fitted exactly: {sound:,} of {counts.rows:,}. Every other row is a suspect, "
            "however near it lies, and no error can be measured. If those rows are real, as above a floor "
            "or a detection limit, this fit does not describe them."
        )
        return Section("Quality", [text])
    rows = f"{'sound ' * bool(counts.suspects)}rows"
    explained = f" and R² is {r2_text(found.r2)}" if found.r2 == found.r2 else ""
    target = on_law_scale(model, account.target)
    text = f"On left-out {rows}, the error (RMSE) of {target} is {roughly(found.rmse)}{explained}."
    rate = " rate" * (model.exposure is not None)
    text += f" Predicting the mean{rate} gives {roughly(found.rmse_of_mean)}"
    if (plain := found.rmse_of_least_squares) is not None:
        text += f", and plain least squares{' on all rows' * bool(counts.suspects)} {roughly(plain)}"
    remarks = ["Censored rows count with values drawn from the fitted law."] * any(findings.censoring.rows)
    if findings.structure.whole_blocks:
        blocks = "groups" if findings.structure.groups else "stretches of time"
        remarks.append(f"Whole {blocks} were left out.")
    if worst := findings.worst_groups:
        remarks.append(_blame(worst, found))
    if found.rows < sound / 2:
        remarks.append(f"These are measured on {counted(found.rows, 'distinct row')}.")
    if isinstance(model.loss, Levelled) and (level := model.loss.levels[model.central_level]) != 0.5:
        remarks.append(f"The {level:g} {model.loss.name} does not aim at the mean, which adds to its error.")
    elif worst and found.r2 <= 0:
        remarks.append("Do not rely on this fit for a new group that is unlike the others.")
    elif found.r2 < -1:
        remarks.append("That is far worse than the mean, so do not rely on this fit for new rows.")
    elif found.r2 <= 0:
        remarks.append("The columns do not help to predict it.")
    return Section("Quality", [" ".join([f"{text}.", *remarks])])


def _blame(worst: WorstGroups, found: Quality) -> str:
    cause = "One group causes" if worst.count == 1 else f"Just {worst.count:,} groups cause"
    share = "over 99%" if worst.share > 0.99 else f"{worst.share:.0%}"
    return (
        f"{cause} {share} of the squared error; on the others the RMSE is {roughly(found.rmse * worst.rest)}."
    )


def r2_text(value: float) -> str:
    """Never rounded up to 1 unless the fit is exact."""
    return f"{value:.{max(3, 1 - math.floor(math.log10(1 - value)))}f}" if value < 1 - 1e-9 else "1"


def advice(model: FittedModel) -> list[dict[str, Any]]:
    """Alternatives, the best first: parameters of the estimator, and the quality to expect with them."""
    lacks, quality = model.findings.lacks, model.quality
    if not isinstance(quality, Quality):
        return []
    found: list[tuple[dict[str, Any], str, float]] = []
    if added := [term for term in lacks.terms if all(_quoted(factor.column) for factor in term)]:
        terms = " + ".join([model.parameters.get("terms") or ".", *map(_written, added)])
        found.append(({"terms": terms}, listed([_described(term) for term in added]), lacks.terms_gain))
    if lacks.labels:
        found.append(({"categorical": lacks.labels}, f"an effect for each {lacks.labels}", lacks.terms_gain))
    if lacks.log_gain and are_shares(*model.findings.target_range):
        found.append(({"link": "logit"}, "a logit link, which keeps the fit between 0 and 1", lacks.log_gain))
    elif lacks.log_gain:
        found.append(({"link": "log"}, "a log link, under which effects multiply", lacks.log_gain))
    return [
        {"settings": settings, "lacks": what}
        | {"rmse": quality.rmse * (1 - gain), "r2": 1 - (1 - quality.r2) * (1 - gain) ** 2}
        for settings, what, gain in sorted(found, key=lambda each: -each[-1])
    ]


def advice_sections(model: FittedModel, account: Account) -> list[Section]:
    found: list[Section] = []
    for each in advice(model):
        kind = f"{account.target} looks like counts or amounts. " * (each["settings"].get("link") == "log")
        if labels := each["settings"].get("categorical"):
            group = "--group" if account.source else "groups="
            kind = (
                f"The numbers in {labels} act as labels (if new rows will have other labels, use {group}). "
            )
        text = f"{kind}The model lacks {each['lacks']}. {_prospect(model, each)}:"
        ((parameter, value),) = each["settings"].items()
        setting = _setting(parameter, value, bool(account.source))
        found.append(Section("Or instead" if found else "What the model lacks", [text], setting=setting))
    return found


def _prospect(model: FittedModel, advised: dict[str, Any]) -> str:
    rmse, r2 = roughly(advised["rmse"]), r2_text(advised["r2"])
    if advised["settings"].get("link") == "logit" and model.findings.lacks.log_gain < LEAST_GAIN:
        return "Some fitted values now lie outside. With this setting the error should stay about the same"
    # The gain was measured within groups, and says nothing of those that are missed.
    if model.findings.worst_groups:
        return "With this setting it should fit most groups better"
    return f"With this setting the error should fall to about {rmse}, and R² rise to about {r2}"


def _setting(parameter: str, value: str, on_command_line: bool) -> str:
    """Double quotes suit every shell, unless a name holds something that they would let it expand."""
    if parameter == "categorical" and not on_command_line:
        return f"X = X.astype({json.dumps({value: 'category'}, ensure_ascii=False)})"
    if not on_command_line:
        return f"{parameter}={json.dumps(value, ensure_ascii=False)}"
    plain = value.isalnum() or re.search(r'["\\$`!]', value)
    return f"--{parameter} {shlex.quote(value)}" if plain else f'--{parameter} "{value}"'


def _described(term: Term) -> str:
    if len(term) == 1:
        return f"a bend in {replace(term[0], bent=False).name}"
    return f"an interaction of {term[0].name} with {term[1].name}"


def _written(term: Term) -> str:
    return ":".join(replace(factor, column=_quoted(factor.column)).name for factor in term)


def _quoted(name: str) -> str:
    """As the language of `terms` takes it; empty if it cannot."""
    if re.fullmatch(r"[^\W\d][\w.]*", name):
        return name
    return next((f"{mark}{name}{mark}" for mark in "'\"`" if name and mark not in name), "")
