"""The gross errors as a user sees them: where, how far off, and which cell to check."""

from steadfit.inference.suspects import Suspect
from steadfit.model.fitted import FittedModel
from steadfit.report.account import Account
from steadfit.report.section import Section
from steadfit.report.words import blamed_cell, cell_text, counted, digits_for, number


def suspects_section(model: FittedModel, account: Account, most: int) -> Section:
    count = model.counts.suspects
    if not count:
        return Section("Suspects", ["None: every row is within the reach of the noise."])
    verdict = "looks like a gross error and was" if count == 1 else "look like gross errors and were"
    fate = "left out of the fit" if model.counts.set_aside else "kept in the fit"
    text = f"{count:,} of {counted(model.counts.rows, 'row')} {verdict} {fate}."
    if not model.has_rows:
        return Section("Suspects", [f"{text} A saved model does not hold them."])
    table = [[account.place_word, "observed", "expected", "scales off", "likely bad cell"]]
    table += [_row(model, account, suspect) for suspect in model.suspects.listed[:most]]
    section = Section("Suspects", [text], table, text_columns=(4,))
    if count > most:
        section.after.append(f"{count - most:,} more are in {'--json' if account.source else 'suspects_'}.")
    if not model.counts.set_aside:
        section.after.append(f"To leave them out, use {'--reject' if account.source else 'reject=True'}.")
    if remark := subgroup_remark(model):
        section.after.append(remark)
    return section


def subgroup_remark(model: FittedModel) -> str | None:
    if not (alike := model.suspects.resemblance):
        return None
    shared = []
    if alike.offset is not None:
        shared.append(
            f"lie about {number(abs(alike.offset), 3)} {'above' if alike.offset > 0 else 'below'} the fit"
        )
    if alike.column is not None and alike.low is not None and alike.high is not None:
        name = model.names[alike.column]
        low, high = cell_text(model, alike.column, alike.low), cell_text(model, alike.column, alike.high)
        if model.encoding and name not in model.encoding.inputs:
            shared.append(f"have {name}" if alike.low else f"do not have {name}")
        else:
            shared.append(f"have {name} = {low}" if low == high else f"have {name} from {low} to {high}")
    return (
        f"{alike.count:,} of the suspects resemble each other: they {' and '.join(shared)}. They may be a "
        "real subgroup, or share one mistake; look at them before trusting the fit for such rows."
    )


def _row(model: FittedModel, account: Account, suspect: Suspect) -> list[str]:
    blamed, column = account.target, suspect.column
    if column is not None and suspect.cell is not None:
        blamed = blamed_cell(model, column, suspect.cell, suspect.plausible)
    digits = digits_for(suspect.expected, model.scale)
    values = [number(suspect.observed, max(digits, 7)), number(suspect.expected, digits)]
    return [str(account.locate(suspect.row)), *values, number(suspect.size, 2), blamed]
