"""A comparison as text, as JSON and as plots."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from steadfit.arrays import Indices
from steadfit.method_comparison.analysis import Estimate, Pairs, bland_altman
from steadfit.method_comparison.passing_bablok import is_bent
from steadfit.report.account import Place
from steadfit.report.words import Section, counted, digits_for, number

TITLES = {
    "deming": "Deming",
    "weighted_deming": "Weighted Deming",
    "passing_bablok": "Passing-Bablok",
    "bland_altman": "Bland-Altman",
}
Locate = Callable[[int], Place]


def title(pairs: Pairs) -> str:
    return f"{pairs.names[1]} against {pairs.names[0]}"


def sections(pairs: Pairs, locate: Locate, place_word: str, notes: Sequence[str], most: int) -> list[Section]:
    said = [f"From {counted(len(pairs.x), 'pair')}, with {100 * pairs.level:g}% intervals."]
    said[0] += f" Skipped {counted(pairs.skipped, 'incomplete pair')}." * bool(pairs.skipped)
    if np.isnan(pairs.lines["weighted_deming"]).any():
        notes = ["Weighted Deming needs positive values, none of them near zero.", *notes]
    verdict = Section("Agreement", _verdict(pairs))
    estimates = Section("Estimates", said, _table(pairs.estimates), (0, 1), list(notes))
    if not len(wrong := suspects(pairs)):
        return [verdict, Section("Suspects", ["No pair looks wrong."]), estimates]
    table = [[place_word, *pairs.names, "expected"]]
    for at in wrong[:most]:
        values = number(pairs.x[at], 6), number(pairs.y[at], 6), number(pairs.expected[at])
        table.append([str(locate(pairs.rows[at])), *values])
    said[0] += " The suspects are included."
    without = Section("Without the suspects", [], _table(pairs.sound_estimates), (0, 1))
    listed = Section("Suspects", [f"{counted(len(wrong), 'pair')} to check."], table, ())
    return [verdict, listed, estimates, without]


def suspects(pairs: Pairs) -> Indices:
    """Among the complete pairs, the furthest from the line first."""
    wrong = np.flatnonzero(~pairs.sound)
    return wrong[np.argsort(-np.abs(pairs.y - pairs.expected)[wrong], kind="stable")]


def record(pairs: Pairs, locate: Locate, file: str, notes: Sequence[str]) -> dict[str, Any]:
    return {
        "file": file,
        **dict(zip("xy", pairs.names, strict=True)),
        "pairs": len(pairs.x),
        "skipped_count": pairs.skipped,
        "confidence": pairs.level,
        "noise": pairs.noise,
        "suited": pairs.suited,
        "bias": pairs.biases,
        "linear": not _bent(pairs),
        "table": [row._asdict() for row in pairs.estimates],
        "suspects": [
            locate(pairs.rows[at]).record
            | {"x": pairs.x[at], "y": pairs.y[at], "expected": pairs.expected[at]}
            for at in suspects(pairs)
        ],
        "table_without_suspects": [row._asdict() for row in pairs.sound_estimates],
        "notes": notes,
    }


def figures(pairs: Pairs) -> dict[str, list[tuple[str, Any]]]:
    return {
        "Agreement": [
            ("The two methods", partial(plot_line, pairs)),
            ("Their differences", partial(plot_differences, pairs)),
        ]
    }


def plot_line(pairs: Pairs, ax: Any) -> Any:
    from steadfit.report.plots import FAINT, FIT, finish, scatter

    scatter(ax, pairs.x, pairs.y, pairs.sound)
    ends, (intercept, slope) = np.quantile(pairs.x[pairs.sound], [0, 1]), pairs.lines[pairs.suited][:, 0]
    ax.plot(ends, ends, "--", color=FAINT, label="equal")
    if np.isfinite(slope):
        ax.plot(ends, intercept + slope * ends, color=FIT, linewidth=1, label=TITLES[pairs.suited])
    return finish(ax, *pairs.names)


def plot_differences(pairs: Pairs, ax: Any) -> Any:
    from steadfit.report.plots import FIT, finish, scatter

    (bias, *limits), unit = _limits(pairs)
    means, differences = (pairs.x + pairs.y) / 2, pairs.y - pairs.x
    name = f"{pairs.names[1]} − {pairs.names[0]}"
    if unit:
        differences, name = 100 * differences / np.where(means, means, np.nan), f"{name}, % of the mean"
    scatter(ax, means, differences, pairs.sound)
    ax.axhline(bias, color=FIT, linewidth=1, label="bias")
    for limit, label in zip(limits, ("limits of agreement", None), strict=True):
        ax.axhline(limit, color=FIT, linewidth=1, linestyle="--", label=label)
    return finish(ax, "mean of the two", name)


def _verdict(pairs: Pairs) -> list[str]:
    noise = "The noise has one size" if pairs.noise == "even" else "The noise grows with the value"
    noise += " and has heavy tails" * pairs.heavy_tailed
    noise += ", and some pairs look wrong" * (not pairs.sound.all())
    said = [f"{noise}, so {TITLES[pairs.suited]} regression suits it."]
    for (kind, biased), term, row in zip(
        pairs.biases.items(), ("intercept", "slope"), pairs.lines[pairs.suited], strict=True
    ):
        estimate, low, high = _figures(*row)
        interval = f"{low} to {high}" if np.isfinite(row).all() else "its interval is open"
        said.append(
            f"There is {'a' if biased else 'no clear'} {kind} bias: the {term} is {estimate} ({interval})."
        )
    values, unit = _limits(pairs)
    bias, low, high = (number(value, 3) + unit for value in values)
    among = "pairs" if pairs.sound.all() else "sound pairs"
    difference = f"{pairs.names[1]} − {pairs.names[0]}"
    said.append(f"{difference} is {bias} on average, and from {low} to {high} in 95% of {among}.")
    return said + ["The relation is not straight, so no line describes it well."] * _bent(pairs)


def _bent(pairs: Pairs) -> bool:
    line = pairs.lines["passing_bablok"][:, 0]
    return bool(np.isfinite(line).all()) and is_bent(pairs.x, pairs.y, *line)


def _limits(pairs: Pairs) -> tuple[list[float], str]:
    """The bias and the limits of the sound pairs, in the unit that suits the noise."""
    found = [row.estimate for row in bland_altman(pairs.x[pairs.sound], pairs.y[pairs.sound], pairs.level)]
    return (found[3:], "%") if pairs.noise == "proportional" else (found[:3], "")


def _figures(estimate: float, low: float, high: float) -> list[str]:
    """With enough digits to tell the bounds apart, as for the slope of two precise balances."""
    return [number(each, digits_for(estimate, high - low)) for each in (estimate, low, high)]


def _table(estimates: list[Estimate]) -> list[list[str]]:
    rows = (
        [TITLES[method], term.replace("_percent", ", %").replace("_", " "), *_figures(*values)]
        for method, term, *values in estimates
    )
    return [list(Estimate._fields), *rows]
