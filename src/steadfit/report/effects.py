"""The columns by importance, and how each acts, in words."""

import numpy as np

from steadfit.diagnostics.effects import LEAST_SHARE, TRIED_LEVELS, Curve, Effects
from steadfit.model.fitted import FittedModel
from steadfit.model.input_columns import column_named, encoding_of, input_names
from steadfit.model.linear import LinearModel
from steadfit.report.account import Account
from steadfit.report.words import Section, cell_text, counted, digits_for, roughly

# A turn or a bend in a curve is told if it amounts to this share of the curve's range.
LEAST_TURN = 0.12


def ranked(model: FittedModel, effects: Effects, most: int | None = None) -> dict[str, float]:
    names = input_names(model)
    return {names[at]: float(effects.shares[at]) for at in np.argsort(-effects.shares, kind="stable")[:most]}


def effects_section(model: FittedModel, account: Account) -> Section:
    effects = model.findings.effects
    if not isinstance(effects, Effects):
        return Section("Effects", [effects.reason])
    if not effects.shares.any():
        return Section("Effects", ["None: the fit is the same for every row."])
    words = {curve.column: how_it_acts(model, curve) for curve in effects.curves}
    for gap in encoding_of(model).effects:
        if (name := model.cell_names[gap.column]) in words:
            words[name] += "; being missing has an effect too"
    shown = {name: share for name, share in ranked(model, effects, 9).items() if share >= LEAST_SHARE}
    fitted = f"fitted {account.target}{' per exposure' * (model.exposure is not None)}, on average"
    table = [["share", "column", fitted]]
    table += [[f"{share:.0%}", name, words.get(name, "")] for name, share in shown.items()]
    after = []
    if rest := len(effects.shares) - len(shown):
        left = max(1 - sum(shown.values()), 0.0)
        share = f"{left:.0%}" if left >= 0.01 else "under 1%"
        after.append(f"{counted(rest, 'other column')} {'has' if rest == 1 else 'share'} {share}.")
    if model.findings.lacks.bends_tried and not model.findings.lacks:
        bent = any(factor.bent for term in encoding_of(model).formula for factor in term)
        after = [" ".join([*after, f"No {'other ' * bent}bend was found."])]
    if effects.pair:
        after.append(
            f"The strongest pair is {' and '.join(effects.pair)}: the effect of each depends on the other, "
            f"which makes up {effects.pair_share:.0%} of the fit's variance."
        )
    elif len(shown) > 1 and not isinstance(model, LinearModel):
        after.append("No pair of the leading columns interacts much: their effects add up.")
    return Section("Effects", [], table if shown else [], (1, 2), after)


def how_it_acts(model: FittedModel, curve: Curve) -> str:
    values, means = curve.values.tolist(), curve.means.tolist()
    top, bottom = int(curve.means.argmax()), int(curve.means.argmin())
    levels, reach = column_named(model, curve.column).levels, means[top] - means[bottom]
    if not reach > 1e-9 * max(map(abs, means)):
        return "no effect on average; it acts only with other columns"

    def point(at: int) -> str:
        height = roughly(means[at], max(digits_for(means[at], reach / 10) - 1, 3))
        if levels:
            return f"{height} for {levels[int(values[at])]}"
        digits = digits_for(values[at], values[-1] - values[0]) - 1
        return f"{height} at {cell_text(model, curve.column, values[at], digits)}"

    if levels:
        among = f", of the {TRIED_LEVELS} commonest" * (len(levels) > TRIED_LEVELS)
        return f"from {point(bottom)} to {point(top)}{among}"
    turns = _turns(means, LEAST_TURN * reach)
    if len(turns) > 2:
        return f"goes up and down, from {point(bottom)} to {point(top)}"
    stops = [0, *turns, len(means) - 1]
    verbs = ("rises", "falls") if means[stops[1]] > means[0] else ("falls", "rises")
    text = f"{verbs[0]} from {point(0)} to {point(stops[1])}"
    for leg, stop in enumerate(stops[2:], 1):
        text += f", then {verbs[leg % 2]} to {point(stop)}"
    return text if turns else text + _bend(values, means)


def _bend(values: list[float], means: list[float]) -> str:
    """By the share of its whole change that a curve has made halfway, and three quarters of the way."""
    marks = [values[0] + share * (values[-1] - values[0]) for share in (0.5, 0.75)]
    half, most = ((np.interp(marks, values, means) - means[0]) / (means[-1] - means[0] or 1.0)).tolist()
    if half >= 0.5 + LEAST_TURN and most > 0.75:
        return ", levelling off"
    return ", ever more steeply" if half <= 0.5 - LEAST_TURN and most < 0.75 else ""


def _turns(heights: list[float], least: float) -> list[int]:
    """The peaks and troughs from which the curve moves by at least so much on both sides."""
    turns, direction, top, bottom = [], 0, 0, 0
    for at, height in enumerate(heights):
        top, bottom = at if height > heights[top] else top, at if height < heights[bottom] else bottom
        if direction >= 0 and heights[top] - height >= least:
            turns += [top] if direction else []
            direction, bottom = -1, at
        elif direction <= 0 and height - heights[bottom] >= least:
            turns += [bottom] if direction else []
            direction, top = 1, at
    return turns
