"""What there is to say of a censored target, and of one that looks censored."""

from steadfit.losses import Censored
from steadfit.model.fitted import FittedModel
from steadfit.report.account import Account
from steadfit.report.words import counted, law_title, listed, number, on_law_scale, why_this_loss


def censoring_notes(model: FittedModel, target: str) -> list[str]:
    below, above = model.findings.censoring.rows
    said = [f"an upper limit in {counted(below, 'row')}"] * bool(below)
    said += [f"a lower limit in {counted(above, 'row')}"] * bool(above)
    return [f"{target} is censored: it is {listed(said)}."] if said else []


def pile_warnings(model: FittedModel, account: Account) -> list[str]:
    said = []
    for value, share in model.findings.censoring.piles:
        end, side, sign = ("largest", "above", 1) if share > 0 else ("least", "below", -1)
        given = (
            f"--censored-{side} {number(value, 10)}" if account.source else f"censored={sign} for those rows"
        )
        said.append(
            f"In {abs(share):.0%} of the rows {account.target} is {number(value, 7)}, its {end} value. "
            f"If that is a limit, with true values {side} it, the effects are too small: give {given}."
        )
    return said


def law_sentence(model: FittedModel, target: str) -> str:
    assert isinstance(model.loss, Censored)
    text = (
        f"Maximum likelihood with {law_title(model.loss)} noise in {on_law_scale(model, target)}. A censored "
        "row counts by its chance to lie beyond its limit."
    )
    if model.link.name == "log" and model.compared and model.parameters.get("link", "identity") == "identity":
        text += " The log scale describes the rows clearly better than the plain one."
    return f"{text} {why_this_loss(model)}"
