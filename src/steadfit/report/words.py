"""Numbers and findings in plain words."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from steadfit.inference.suspects import Suspect
from steadfit.losses import Censored, Loss
from steadfit.losses.families import Bernoulli
from steadfit.model.fitted import FittedModel
from steadfit.model.input_columns import column_named

_TITLES = {
    "epsilon_insensitive": "ε-insensitive",
    "squared_epsilon_insensitive": "squared ε-insensitive",
    "huber": "Huber",
    "one_sided_huber": "one-sided Huber",
    "student_t": "Student t",
    **{name.lower(): name for name in ("Poisson", "Tweedie", "Bernoulli")},
}
_EFFECTS = {
    "squared": "ordinary least squares, the best loss for Gaussian noise",
    "absolute": "it aims at the median, and a far row pulls no harder than a near one",
    "epsilon_insensitive": "errors within ±{epsilon} cost nothing, and larger ones count by their size",
    "squared_epsilon_insensitive": "errors within ±{epsilon} cost nothing, and the excess is squared",
    "huber": "errors within ±{delta} count as in least squares, and larger ones pull no harder",
    "one_sided_huber": "as least squares, but in the {tail} tail errors beyond {delta} pull no harder",
    "quantile": "it aims at the value that this share of rows falls below",
    "expectile": "least squares that weighs errors above and below the fit unequally",
    "student_t": "the further a row lies out in the tails, the less it pulls",
    "bisquare": "rows more than {cutoff} from the fit have no pull at all",
    "poisson": "for counts, whose variance grows as their mean",
    "gamma": "for amounts, whose noise is a share of their mean",
    "tweedie": "for counts or amounts whose variance grows as this power of their mean",
    "bernoulli": "logistic regression, for 0/1 outcomes and shares",
}
_SHAPES = {
    "unknown": "There are too few rows to tell its shape.",
    "gaussian": "Its shape is close to Gaussian.",
    "heavy-tailed": "It is heavy-tailed: large errors are common.",
    "light-tailed": "It is light-tailed, as if errors stay within bounds.",
    "two-peaked": "It has two peaks, which may mean that a column is missing.",
    "right-skewed": "It is skewed, with a long tail above the fit.",
    "left-skewed": "It is skewed, with a long tail below the fit.",
}


@dataclass
class Section:
    """One part of what is said about a fit, before it is laid out as text or HTML."""

    title: str
    paragraphs: list[str]
    table: list[list[str]] = field(default_factory=list)
    """The first row is the header."""
    text_columns: tuple[int, ...] = (0,)
    after: list[str] = field(default_factory=list)
    setting: str = ""
    """To be pasted, so it is never broken across lines."""


def number(value: float, digits: int = 4) -> str:
    """Rounded for reading, with an exponent only where digits would be hard to count."""
    if not math.isfinite(value):
        return {math.inf: "∞", -math.inf: "−∞"}.get(value, "–")
    if value == 0:
        return "0"
    if not 1e-4 <= abs(value) < 1e10:
        return f"{value:.{digits - 1}e}"
    return f"{value:.{digits}g}" if abs(value) < 10 ** (digits - 1) else f"{value:.0f}"


def roughly(value: float, digits: int = 3) -> str:
    """As `number`, but without the further digits of a large one: 21,300."""
    return f"{float(f'{value:.{digits}g}'):,.0f}" if 1e4 <= abs(value) < 1e10 else number(value, digits)


def digits_for(value: float, precision: float) -> int:
    """Enough significant digits to show two of `precision`, however large the value's offset."""
    if not (0 < precision < abs(value) < math.inf):
        return 4
    return min(max(4, math.ceil(math.log10(abs(value)) - math.log10(precision)) + 2), 12)


def p_text(p_value: float) -> str:
    return "<0.001" if p_value < 0.001 else "–" if p_value != p_value else f"{p_value:.3f}"


def records(columns: Mapping[str, np.ndarray]) -> list[dict[str, Any]]:
    """A table row by row."""
    rows = zip(*(cells.tolist() for cells in columns.values()), strict=True)
    return [dict(zip(columns, row, strict=True)) for row in rows]


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def listed(items: Sequence[str], most: int = 6) -> str:
    shown = [*items[:most], f"{len(items) - most:,} more"] if len(items) > most + 1 else list(items)
    return " and ".join(filter(None, [", ".join(shown[:-1]), shown[-1]]))


def cell_text(model: FittedModel, name: str, value: float, digits: int = 6) -> str:
    """A value of the named column as the user would write it: a date as a date."""
    if column_named(model, name).kind == "date" and abs(value) < 3e6:
        return str(np.datetime64(math.floor(value), "D"))
    return number(value, digits)


def blamed_cell(model: FittedModel, suspect: Suspect) -> str | None:
    """As in "area = 1200 (about 120 would fit)". None if the target is to blame."""
    if suspect.column is None or suspect.cell is None:
        return None
    name = model.cell_names[suspect.column]
    text = f"{name} = {cell_text(model, name, suspect.cell)}"
    if suspect.plausible is None or not math.isfinite(suspect.plausible):
        return text
    return f"{text} (about {cell_text(model, name, suspect.plausible, 4)} would fit)"


def loss_title(loss: Loss) -> str:
    """As in "Huber (delta 1.3)"."""
    if isinstance(loss, Censored):
        return f"censored {law_title(loss)}"
    shown = _parameters(loss)
    if loss.name == "power":
        return f"power {shown['power']}"
    details = ", ".join(f"{name} {value}" for name, value in shown.items())
    return _TITLES.get(loss.name, loss.name.replace("_", " ")) + (f" ({details})" if details else "")


def law_title(loss: Censored) -> str:
    titles = {"student_t": f"Student t ({loss.df:g} df)", "extreme": "extreme-value", "logistic": "logistic"}
    return titles.get(loss.law, loss.law.title())


def on_law_scale(model: FittedModel, target: str) -> str:
    """What the noise's scale and the error are measured in."""
    return f"ln {target}" if isinstance(model.loss, Censored) and model.link.name == "log" else target


def loss_sentence(model: FittedModel) -> str:
    """Which loss it is, what it does, and why it was chosen."""
    loss, title = model.loss, loss_title(model.loss)
    effect = _EFFECTS.get(loss.name, "a loss of your own").format(**_parameters(loss))
    if loss.name == "power":
        more = "more" if float(loss.get_params()["power"]) > 2 else "no more"
        effect = f"large errors count for {more} than in least squares"
    return f"{title if title[0] == 'ε' else title[0].upper() + title[1:]}: {effect}. {why_this_loss(model)}"


def loss_was_named(model: FittedModel) -> bool:
    return bool(model.parameters.get("loss", "auto") != "auto")


def why_this_loss(model: FittedModel) -> str:
    if not model.compared:
        return "You named this loss." if loss_was_named(model) else "No other losses were compared."
    if isinstance(model.loss, Censored):
        if not (gain := next(row.gain for row in model.compared if row.loss == model.loss)):
            return f"No other law did clearly better ({len(model.compared) - 1} tried)."
        return (
            f"It is the likeliest of {len(model.compared)} laws (log-likelihood {gain:+.1f} over Gaussian)."
        )
    others = [row for row in model.compared if row.loss.name != "squared"]
    if model.loss.name != "squared":
        chosen = next((row for row in others if row.loss == model.loss), None)
        chosen = chosen or max(others, key=lambda row: (row.acceptable, row.gain))
        change = 100 * (chosen.error_ratio - 1)
        more = "more" if change > 0 else "less"
        errors = "about the same" if abs(change) < 0.5 else f"{abs(change):.0f}% {more}"
        cost = "" if model.loss.is_deviance else f", with {errors} squared error"
        return (
            f"It was chosen from {len(model.compared)} losses because it describes the errors on "
            f"left-out rows {'better than' if chosen.gain > 0 else 'about as well as'} squared loss does "
            f"(log-likelihood {chosen.gain:+.1f}){cost}."
        )
    if not others:
        scant = {"none": "too little noise", "unknown": "too few rows"}.get(model.findings.noise.shape)
        if scant:
            return f"With {scant}, other losses could not be compared."
        return "The errors on left-out rows point to no other loss."
    best = max(others, key=lambda row: row.gain)
    if best.gain > 2 and not best.acceptable:
        return (
            f"The {loss_title(best.loss)} loss described the noise better, but it estimated the mean worse, "
            "so squared loss was kept."
        )
    return f"No other loss did clearly better on left-out rows ({len(others)} tried)."


def noise_words(model: FittedModel, target: str) -> str:
    noise = model.findings.noise
    if noise.shape == "none":
        return "None: the sound rows are fitted exactly."
    if isinstance(model.loss, Bernoulli):
        return f"It has no scale of its own: where {target} is fitted as p, its variance goes with p·(1 − p)."
    text = f"The scale is {number(model.scale, 3)}, in the units of {on_law_scale(model, target)}."
    if model.findings.lacks:
        return f"{text} Part of that is what the model lacks, so the noise's own shape cannot be told yet."
    text += f" {_SHAPES[noise.shape]}"
    if noise.follows:
        causes = ["the fitted value" if column is None else model.names[column] for column in noise.follows]
        text += (
            f" Its spread changes with {listed(causes)}, by a factor of about "
            f"{number(noise.spread_ratio, 2)}; prediction intervals follow that."
        )
    return text


def _parameters(loss: Loss) -> dict[str, str]:
    def text(value: Any) -> str:
        return value if isinstance(value, str) else ", ".join(number(each, 3) for each in np.ravel(value))

    return {name: text(value) for name, value in loss.get_params().items()}
