"""The columns by importance, and how each acts, in words."""

import numpy as np

from steadfit.arrays import Floats
from steadfit.model.effects import LEAST_SHARE, TRIED_LEVELS, Curve, Effects
from steadfit.model.fitted import FittedModel
from steadfit.model.linear import LinearModel
from steadfit.report.account import Account
from steadfit.report.section import Section
from steadfit.report.words import counted, digits_for, roughly, written

# A turn in a curve is told if it undoes this share of the curve's range.
LEAST_TURN = 0.12


def ranked(model: FittedModel, effects: Effects, most: int | None = None) -> dict[str, float]:
    names = model.encoding.inputs if model.encoding else model.names
    return {names[at]: float(effects.shares[at]) for at in np.argsort(-effects.shares, kind="stable")[:most]}


def effects_section(model: FittedModel, account: Account) -> Section:
    effects = model.effects
    if not isinstance(effects, Effects):
        return Section("Effects", [effects.reason])
    if not effects.shares.any():
        return Section("Effects", ["None: the fit is the same for every row."])
    words = {curve.column: how_it_acts(model, curve) for curve in effects.curves}
    for gap in model.encoding.effects if model.encoding else ():
        if (name := model.cell_names[gap.column]) in words:
            words[name] += "; being missing has an effect too"
    shown = {name: share for name, share in ranked(model, effects, 9).items() if share >= LEAST_SHARE}
    table = [
        [
            "share",
            "column",
            f"fitted {account.target}{' per exposure' * (model.exposure is not None)}, on average",
        ]
    ]
    table += [[f"{share:.0%}", name, words.get(name, "")] for name, share in shown.items()]
    after = []
    if rest := len(effects.shares) - len(shown):
        left = max(1 - sum(shown.values()), 0.0)
        after.append(f"The share of {counted(rest, 'column')} not listed is {left:.0%}.")
    if effects.pair:
        after.append(
            f"The strongest pair is {' and '.join(effects.pair)}: the effect of each depends on the other, "
            f"which makes up {effects.pair_share:.0%} of the fit's variance."
        )
    elif len(shown) > 1 and not isinstance(model, LinearModel):
        after.append("No pair of the leading columns interacts much: their effects add up.")
    return Section("Effects", [], table if shown else [], (1, 2), after)


def how_it_acts(model: FittedModel, curve: Curve) -> str:
    values, means = curve.values, curve.means
    levels = levels_of(model, curve.column)
    if not (reach := float(np.ptp(means))) > 1e-9 * np.abs(means).max():
        return "flat on its own"

    def height(at: int) -> str:
        return roughly(means[at], max(digits_for(means[at], reach / 10) - 1, 3))

    def place(at: int) -> str:
        digits = digits_for(values[at], float(np.ptp(values))) - 1
        return levels[int(values[at])] if levels else written(model, curve.column, values[at], digits)

    top, bottom = int(means.argmax()), int(means.argmin())
    if levels:
        among = f", of the {TRIED_LEVELS} commonest" * (len(levels) > TRIED_LEVELS)
        return f"from {height(bottom)} for {place(bottom)} to {height(top)} for {place(top)}{among}"
    turns = _turns(means, LEAST_TURN * reach)
    if len(turns) > 2:
        return f"goes up and down, from {height(bottom)} at {place(bottom)} to {height(top)} at {place(top)}"
    stops = [0, *turns, len(means) - 1]
    verbs = ("rises", "falls") if means[stops[1]] > means[0] else ("falls", "rises")
    text = f"{verbs[0]} from {height(0)} at {place(0)} to {height(stops[1])} at {place(stops[1])}"
    for leg, stop in enumerate(stops[2:], 1):
        text += f", then {verbs[leg % 2]} to {height(stop)} at {place(stop)}"
    halfway = (np.interp(values[[0, -1]].mean(), values, means) - means[0]) / (means[-1] - means[0] or reach)
    if turns or abs(halfway - 0.5) < 0.12:
        return text
    return f"{text}, {'levelling off' if halfway > 0.5 else 'ever more steeply'}"


def levels_of(model: FittedModel, column: str) -> tuple[str, ...]:
    place = model.encoding.places.get(column) if model.encoding else None
    return place[0].levels if place else ()


def _turns(means: Floats, least: float) -> list[int]:
    """The peaks and troughs from which the curve moves by at least so much on both sides."""
    heights, turns, direction, top, bottom = means.tolist(), [], 0, 0, 0
    for at, height in enumerate(heights):
        top, bottom = at if height > heights[top] else top, at if height < heights[bottom] else bottom
        if direction >= 0 and heights[top] - height >= least:
            turns += [top] if direction else []
            direction, bottom = -1, at
        elif direction <= 0 and height - heights[bottom] >= least:
            turns += [bottom] if direction else []
            direction, top = 1, at
    return turns
