"""The report of a fit as one self-contained web page."""

import base64
import io
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from importlib.resources import files
from typing import Any

import jinja2
import matplotlib.style
from matplotlib.figure import Figure

from steadfit import __version__
from steadfit.diagnostics.effects import Effects
from steadfit.model.fitted import FittedModel
from steadfit.report import plots
from steadfit.report.account import Account
from steadfit.report.points import Points
from steadfit.report.sections import headline, sections
from steadfit.report.words import Section

MOST_PLOTS = 6


def page(model: FittedModel, account: Account, level: float = 0.95, more: Sequence[Section] = ()) -> str:
    """HTML with no scripts and no links."""
    target, effects = account.target, model.findings.effects
    columns = [curve.column for curve in effects.curves[:MOST_PLOTS]] if isinstance(effects, Effects) else []
    against = ["fitted", *list(Points.of(model).columns)[: MOST_PLOTS - 2], "row order"]
    figures: dict[str, list[tuple[str, Callable[..., Any]]]] = {
        "Quality": [("The fit", partial(plots.plot_fit, model, target=target))],
        "Effects": [(name, partial(plots.plot_effect, model, name, target=target)) for name in columns],
        "Residuals": [
            (f"Against {name}", partial(plots.plot_residuals, model, name, target=target)) for name in against
        ],
        "Loss": [("The losses compared", partial(plots.plot_losses, model))],
        "Noise": [("Residuals against the fitted noise density", partial(plots.plot_noise, model))],
    }
    found = sections(model, account, level, most=200)
    hint = "They should look alike from left to right. A curve, a fan or a drift is something the fit misses."
    found.insert([section.title for section in found].index("Effects") + 1, Section("Residuals", [hint]))
    return rendered(headline(model, account), [*found, *more], figures)


def rendered(
    title: str, parts: list[Section], figures: dict[str, list[tuple[str, Callable[..., Any]]]]
) -> str:
    """`figures` holds, under a section's title, captions and functions that draw on `ax`."""
    images = {name: [(caption, _image(draw)) for caption, draw in row] for name, row in figures.items()}
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined)
    template = environment.from_string(files(__package__).joinpath("page.html").read_text("utf-8"))
    return template.render(title=title, sections=parts, images=images, version=__version__)


def _image(draw: Callable[..., Any]) -> str:
    """An SVG in a data address: inside an img element, nothing in it can run or load."""
    svg = io.BytesIO()
    style = {"svg.fonttype": "none", "svg.hashsalt": "steadfit", "font.size": 9}
    # The user's matplotlibrc could ask for LaTeX, or for colours that do not show on the page.
    with matplotlib.style.context(["default", style]), warnings.catch_warnings():
        # The browser draws the text, with fonts that Matplotlib may lack.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(figsize=(4.2, 3.2), layout="constrained")
        draw(ax=figure.add_subplot())
        figure.savefig(svg, format="svg", dpi=150, metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"
