"""The gross errors as a user sees them: where, how far off, and which cell to check."""

from steadfit.inference.results import Uncertainty
from steadfit.inference.suspects import Suspect
from steadfit.model.fitted import FittedModel
from steadfit.model.input_columns import input_names
from steadfit.model.linear import LinearModel
from steadfit.report.account import Account
from steadfit.report.words import Section, blamed_cell, cell_text, counted, digits_for, loss_was_named, number


def suspects_section(model: FittedModel, account: Account, most: int) -> Section:
    count = model.counts.suspects
    if not count:
        return Section("Suspects", ["None: every row is within the reach of the noise."])
    verdict = "looks like a gross error and was" if count == 1 else "look like gross errors and were"
    text = f"{count:,} of {counted(model.counts.rows, 'row')} {verdict} {fate(model)}"
    text += " that predicts, but left out of the table of coefficients." if _only_table_omits(model) else "."
    if not model.has_rows:
        return Section("Suspects", [f"{text} A saved model does not hold them."])
    found, target = model.suspects, account.target
    section = Section("Suspects", [" ".join([text, *_cost(model, target)])], text_columns=(4,))
    if others := [suspect for suspect in found.listed[:most] if suspect.observed not in found.codes]:
        section.table = [[account.place_word, "observed", "expected", "scales off", "likely bad cell"]]
        section.table += [_row(model, account, suspect) for suspect in others]
    if (more := count - sum(found.codes.values()) - len(others)) > 0:
        section.after.append(f"{more:,} more are in {'--rows or --json' if account.source else 'suspects_'}.")
    if fate(model) == "kept in the fit":
        setting = "--reject" if account.source else "reject=True"
        section.after.append(f"To leave them out{' of both' * _only_table_omits(model)}, use {setting}.")
    if remark := subgroup_remark(model):
        section.after.append(remark)
    return section


def kept_code_warnings(model: FittedModel, account: Account) -> list[str]:
    said = []
    for code, kept in (model.suspects.kept_codes if model.has_rows else {}).items():
        count, value = kept + model.suspects.codes.get(code, 0), number(code, 7)
        said.append(
            f"In {counted(count, 'row')}, {account.target} is {value}, which looks like a code for no value. "
            f"The other columns predict it, so {'these' if kept == count else f'{kept:,} of these'} were "
            "fitted as real, and every figure below includes them. If it is a code, "
            + (f"use --missing {value}." if account.source else "drop these rows.")
        )
    return said


def fate(model: FittedModel) -> str:
    if model.counts.set_aside:
        return "left out of the fit"
    return "given no pull by the loss" if model.loss.bounded else "kept in the fit"


def _only_table_omits(model: FittedModel) -> bool:
    """Under the tuned loss, the table is least squares on the sound rows even where the model keeps all."""
    tabled = isinstance(model, LinearModel) and isinstance(model.uncertainty, Uncertainty)
    return tabled and not model.counts.set_aside and not loss_was_named(model)


def _cost(model: FittedModel, target: str) -> list[str]:
    found = model.suspects
    said = [
        f"In {counted(count, 'row')}, {target} is {number(code, 7)}, which looks like a code for no value."
        for code, count in found.codes.items()
    ]
    if (others := found.count - sum(found.codes.values())) > 0:
        share = f"{found.share_of_total:.1%}" if found.share_of_total >= 0.001 else "under 0.1%"
        who = ("The other one", f"The other {others:,}") if said else ("It", "They")
        signed = model.findings.target_range[0] < 0 or any(s.observed < 0 for s in found.listed[:others])
        said.append(
            f"{who[others > 1]} hold{'s' * (others == 1)} {share} of the total of "
            + (f"|{target}|" if signed else target)
            + ("." if others < 3 else f", and {_company(model)}.")
        )
    return said


def _company(model: FittedModel) -> str:
    alike = (found := model.suspects).resemblance
    if alike and (alike.column is not None or found.goes_with is None):
        return "form a group"
    if found.goes_with is None:
        return "go with no column beyond chance"
    name, higher = model.names[found.goes_with[0]], found.goes_with[1] > 0
    if "=" in name and name not in input_names(model):
        return f"are {'commoner' if higher else 'rarer'} where {name}"
    return f"go with {'high' if higher else 'low'} values of {name.partition('[')[0]}"


def subgroup_remark(model: FittedModel) -> str | None:
    if not (alike := model.suspects.resemblance):
        return None
    shared = []
    if alike.offset is not None:
        side = "above" if alike.offset > 0 else "below"
        shared.append(f"lie about {number(abs(alike.offset), 3)} {side} the fit")
    if alike.column is not None and alike.low is not None and alike.high is not None:
        name = model.names[alike.column]
        low, high = cell_text(model, name, alike.low), cell_text(model, name, alike.high)
        if name not in input_names(model):
            shared.append(f"have {name}" if alike.low else f"do not have {name}")
        else:
            shared.append(f"have {name} = {low}" if low == high else f"have {name} from {low} to {high}")
    return (
        f"{alike.count:,} of the suspects resemble each other: they {' and '.join(shared)}. They may be a "
        "real subgroup, or share one mistake; look at them before trusting the fit for such rows."
    )


def _row(model: FittedModel, account: Account, suspect: Suspect) -> list[str]:
    digits = digits_for(suspect.expected, model.scale)
    values = [number(suspect.observed, max(digits, 7)), number(suspect.expected, digits)]
    size = "–" if model.findings.noise.shape == "none" else number(suspect.size, 2)
    return [str(account.locate(suspect.row)), *values, size, blamed_cell(model, suspect) or account.target]
