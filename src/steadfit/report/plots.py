"""Plots of a fit. Each takes a fitted estimator and draws on `ax`, or on new axes, which it returns."""

import re
from collections.abc import Sequence
from functools import partial
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from steadfit.arrays import Floats, Mask
from steadfit.contrasts.comparisons import means
from steadfit.diagnostics.effects import places_of, with_values
from steadfit.diagnostics.findings import available
from steadfit.inference.results import Unavailable, Uncertainty
from steadfit.losses import Censored, Loss, Squared
from steadfit.losses.evidence import evidence_of
from steadfit.losses.families import Family
from steadfit.model.fitted import FittedModel
from steadfit.model.input_columns import column_named, encoding_of, input_names
from steadfit.model.linear import LinearModel
from steadfit.report.points import Points, central_loss
from steadfit.report.printable import printable
from steadfit.report.words import loss_title

SOUND, SUSPECT, FIT, FAINT = "#3b75af", "#c9372c", "#1c2733", "#a3adb8"
LEVELS = (FIT, "#d9822b", "#2a9d6f", "#8e5bb5", "#8c6239")
_MOST_POINTS = 2_000


def plot_fit(model: Any, *, ax: Axes | None = None, target: str | None = None) -> Axes:
    """Observed against fitted values; for a fit to one column, the curve and its band."""
    fitted, ax = _model(model), _axes(ax)
    rows, target = Points.of(fitted), target or fitted.target
    observed = rows.observed
    if fitted.kind == "curve" and sum(not column.levels for column in encoding_of(fitted).columns) == 1:
        return _plot_curves(fitted, rows, ax, target)
    name, *others = input_names(fitted)
    place = places_of(fitted.encoding, len(fitted.names))[name]
    if others or place[0].levels or name not in rows.columns or fitted.exposure is not None:
        scatter(ax, rows.fitted, observed, rows.sound)
        ends = [rows.fitted[rows.sound].min(), rows.fitted[rows.sound].max()]
        ax.plot(ends, ends, color=FIT, linewidth=1, label="perfect fit")
        return finish(ax, f"fitted {target}", f"observed {target}")
    scatter(ax, x := rows.columns[name], observed, rows.sound)
    grid = np.linspace(x[rows.sound].min(), x[rows.sound].max(), 200)
    X = encoding_of(fitted).expanded(np.pad(grid[:, None], ((0, 0), (0, len(encoding_of(fitted).effects)))))
    _draw_levels(ax, fitted, grid, fitted.predict(X), "-")
    if not (fitted.loss.several_levels or isinstance(fitted.findings.band, Unavailable)):
        low, high = fitted.predict_interval(X, 0.9).T
        ax.fill_between(grid, low, high, color=SOUND, alpha=0.15, linewidth=0, label="90% of new rows")
    _mark_axis(ax, fitted, name)
    return finish(ax, name, target)


def _draw_levels(ax: Axes, model: FittedModel, x: Floats, values: Floats, style: str) -> None:
    """A line for each quantile, or one for the fit."""
    curves = ax.plot(x, values, style, linewidth=1.5)
    for curve, level, colour in zip(curves, model.loss.several_levels or [0], cycle(LEVELS), strict=False):
        curve.set(label=f"{model.loss.name} {level:g}" if level else "fit", color=colour)


def _plot_curves(model: FittedModel, rows: Points, ax: Axes, target: str) -> Axes:
    """A stated curve for each level. Doses that span decades get a log scale, with room for a dose of 0."""
    places, cells = encoding_of(model).places.values(), model.plotted.rows.design.to_array()
    (column, span), *category = sorted(places, key=lambda place: bool(place[0].levels))
    x = cells[:, span.start]
    grid, positive = np.linspace(x.min(), x.max(), 200), np.unique(x[x > 0])
    if x.min() >= 0 and len(positive) > 2 and np.median(positive) < positive[-1] / 4:
        grid = np.union1d(grid, np.geomspace(x.min() or positive[0] / 100, x.max(), 200))
        if x.min():
            ax.set_xscale("log")
        else:
            ax.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(positive[0])), linscale=0.5)
    scatter(ax, x, rows.observed, rows.sound)
    X, names = with_values(cells[:1], (column, span), grid), category[0][0].levels if category else ["fit"]
    for code, (name, colour) in enumerate(zip(names, cycle(LEVELS), strict=False)):
        X = with_values(X, category[0], np.array([code])) if category else X
        label = printable(name)[:30].replace("$", r"\$") if len(names) <= len(LEVELS) else None
        ax.plot(grid, model.predict(X), linewidth=1.5, color=colour, label=label)
        if len(names) <= 2 and not isinstance(model.findings.band, Unavailable):
            ax.fill_between(grid, *model.predict_interval(X, 0.9).T, color=colour, alpha=0.1, linewidth=0)
    return finish(ax, column.name, target)


def plot_effects(model: Any, *, ax: Sequence[Axes] | None = None, target: str | None = None) -> list[Axes]:
    """`plot_effect` for each column that matters, the most important first, on as many axes as there are."""
    columns = [curve.column for curve in available(_model(model).findings.effects).curves]
    if ax is None:
        from matplotlib import pyplot

        across = min(len(columns), 3) or 1
        down = -(-len(columns) // across) or 1
        figure = pyplot.figure(figsize=(4 * across, 3.2 * down), layout="constrained")
        ax = [figure.add_subplot(down, across, at + 1) for at in range(len(columns))]
    panels = zip(columns, np.ravel(np.array(ax, object)), strict=False)
    return [plot_effect(model, column, ax=panel, target=target) for column, panel in panels]


def plot_effect(model: Any, column: str, *, ax: Axes | None = None, target: str | None = None) -> Axes:
    """The mean prediction as one column changes, with the band of an otherwise average row."""
    fitted = _model(model)
    effects = available(fitted.findings.effects)
    if not (curve := next((each for each in effects.curves if each.column == column), None)):
        raise ValueError(f"column must be one that matters: {[each.column for each in effects.curves]}.")
    ax, levels = _axes(ax), column_named(fitted, column).levels
    x = np.arange(len(curve.values), dtype=float) if levels else curve.values
    X, quantiles, style = None, fitted.loss.several_levels, "o" if levels else "-"
    if effects.typical is not None:
        place = places_of(fitted.encoding, len(fitted.names))[column]
        X = encoding_of(fitted).expanded(with_values(effects.typical[None], place, curve.values))
    if quantiles and X is not None:
        spread = fitted.predict(X).T - fitted.central(X)
        _draw_levels(ax, fitted, x, (spread + curve.means).T, style)
    else:
        ax.plot(x, curve.means, style, markersize=3, color=FIT, label="fit, averaged over the rows")
    if not (quantiles or isinstance(band := fitted.findings.band, Unavailable)) and X is not None:
        limits = fitted.predict_interval(X, 0.9).T - fitted.central(X) + curve.means
        draw: Any = partial(ax.vlines, linewidth=9) if levels else partial(ax.fill_between, linewidth=0)
        draw(x, *limits.clip(band.floor, band.ceiling), color=SOUND, alpha=0.2, label="90% of new rows")
        if (reach := _reach_of_means(fitted, column, curve.values)) is not None:
            ax.vlines(x, *(curve.means + reach), color=FIT, linewidth=1.5, label="95% interval of the mean")
    _mark_axis(ax, fitted, column, curve.values)
    return finish(ax, column, target or fitted.target)


def _reach_of_means(model: FittedModel, column: str, codes: Floats) -> Floats | None:
    """How far the intervals of these levels' means lie below and above them."""
    known = isinstance(model.uncertainty, Uncertainty) and column_named(model, column).dummies
    if not (isinstance(model, LinearModel) and known):
        return None
    found = means(model.stated_fit, column, None, 0.95)
    reach = np.array([found["low"], found["high"]]) - found["estimate"]
    # The level of missing cells comes last, and has no mean.
    return np.pad(reach, ((0, 0), (0, 1)), constant_values=np.nan)[:, codes.astype(int)]


def plot_residuals(
    model: Any, against: str = "fitted", *, ax: Axes | None = None, target: str | None = None
) -> Axes:
    """Against "fitted" values, the "row order" or a leading column: a curve or a fan shows a misfit."""
    fitted = _model(model)
    rows = Points.of(fitted)
    known = {"fitted": rows.fitted, "row order": rows.positions + 1} | rows.columns
    if against not in known:
        raise ValueError(f"against must be one of {list(known)}; got {against!r}.")
    scatter(ax := _axes(ax), known[against], rows.residuals, rows.sound)
    ax.axhline(0, color=FIT, linewidth=1)
    _mark_axis(ax, fitted, against)
    label = f"fitted {target or fitted.target}" if known[against] is rows.fitted else against
    return finish(ax, label, "observed − fitted")


def plot_noise(model: Any, *, ax: Axes | None = None) -> Axes:
    """The sound rows' residuals, against the noise density that the loss stands for and a Gaussian."""
    fitted, ax = _model(model), _axes(ax)
    rows, loss = Points.of(fitted), central_loss(fitted.loss)
    residuals, weights = rows.residuals[rows.sound], rows.weights[rows.sound]
    if fitted.findings.noise.shape == "none" or np.ptp(residuals) == 0:
        ax.text(0.5, 0.5, "The sound rows are fitted exactly.", ha="center", transform=ax.transAxes)
        return ax
    low, high = np.quantile(residuals, [0.002, 0.998])
    edges = np.linspace(low, high, int(np.clip(2 * len(residuals) ** 0.5, 8, 60)))
    heights = np.histogram(residuals, edges, weights=weights)[0] / weights.sum() / (edges[1] - edges[0])
    ax.stairs(heights, edges, fill=True, color=SOUND, alpha=0.35, label="residuals of sound rows")
    grid = np.linspace(low - 0.1 * (high - low), high + 0.1 * (high - low), 400)
    if loss.name != "squared":
        mean = np.average(residuals, weights=weights)
        gaussian = _density(Squared(), residuals - mean, weights, grid - mean)
        ax.plot(grid, gaussian, color=FAINT, linestyle="--", label="Gaussian")
    if not (loss.bounded or loss.is_deviance or isinstance(loss, Censored)):
        density = _density(loss, residuals + rows.shift, weights, grid + rows.shift)
        ax.plot(grid, density, color=FIT, label=f"density of the {loss_title(loss).partition(' (')[0]} loss")
    return finish(ax, "observed − fitted", "density")


def plot_losses(model: Any, *, ax: Axes | None = None) -> Axes:
    """How each loss that was tried fared against squared loss; for a named loss, its shape."""
    fitted, ax = _model(model), _axes(ax)
    if len(fitted.compared) < 2:
        grid = np.linspace(-5, 5, 401) * (fitted.scale or 1.0)
        for loss, colour, line in ((Squared(), FAINT, "--"), (central_loss(fitted.loss), FIT, "-")):
            cost = _deviance(loss, grid) if isinstance(loss, Family) else loss.value(grid)
            ax.plot(grid, cost / (cost.max() or 1.0), label=loss_title(loss), color=colour, linestyle=line)
        return finish(ax, "observed − fitted", "cost, relative to the greatest shown")
    groups = {"chosen": SOUND, "tried": FAINT, "estimates the mean worse": SUSPECT}
    belongs = [0 if row.loss == fitted.loss else 1 if row.acceptable else 2 for row in fitted.compared]
    gains = np.nan_to_num([row.gain for row in fitted.compared], posinf=0, neginf=0)
    for group, (label, colour) in enumerate(groups.items()):
        if len(at := np.flatnonzero(np.equal(belongs, group))):
            ax.hlines(at, 0, gains[at], color=colour, linewidth=2)
            ax.scatter(gains[at], at, color=colour, label=label, zorder=3)
    ax.axvline(0, color=FIT, linewidth=0.8)
    ax.set_yticks(range(len(gains)), [_short(row.loss) for row in fitted.compared])
    ax.set_ylim(len(gains) - 0.5, -0.5)
    return finish(ax, "log-likelihood gained over squared loss", "")


def _short(loss: Loss) -> str:
    """The title with its first parameter only, which is the one that differs among the losses tried."""
    return re.sub(r", .*\)", ")", loss_title(loss))


def _deviance(family: Family, grid: Floats) -> Floats:
    """Around a mean from which the grid just reaches the end of y's range."""
    y, linear = 1 + 0.99 * grid / grid[-1], np.zeros(len(grid))
    return family.deviance_terms(y * family.link.predict(linear), linear)[0]


def _density(loss: Loss, residuals: Floats, weights: Floats, grid: Floats) -> Floats:
    beta = evidence_of(loss, residuals, weights).beta
    return np.exp(-beta * loss.value(grid) - loss.log_normaliser(beta))


def scatter(ax: Axes, x: Floats, y: Floats, sound: Mask) -> None:
    """The axes follow the sound rows. Suspects far beyond them are drawn at the edge."""
    good, bad = (
        rows[:: len(rows) // _MOST_POINTS + 1] for rows in (np.flatnonzero(sound), np.flatnonzero(~sound))
    )
    dots = ax.scatter(x[good], y[good], s=14, color=SOUND, alpha=0.55, linewidths=0, label="sound rows")
    dots.set_rasterized(len(good) > 500)  # Or a page of such plots would be too large to mail.
    drawn = []
    for values in (x, y):
        low, high = values[sound].min(), values[sound].max()
        reach = 0.35 * (high - low) or 1.0
        drawn.append(np.clip(values[bad], low - reach, high + reach))
    moved = (drawn[0] != x[bad]) | (drawn[1] != y[bad])
    for rows, marker, label in ((~moved, "x", "suspects"), (moved, "D", "suspects off the scale")):
        if rows.any():
            ax.scatter(drawn[0][rows], drawn[1][rows], s=26, color=SUSPECT, marker=marker, label=label)


def _mark_axis(ax: Axes, model: FittedModel, name: str, codes: Floats | None = None) -> None:
    """With dates, or with the labels of a category's levels: all of them, or those of these codes."""
    column = column_named(model, name)
    if column.kind == "date":
        ax.xaxis_date()
        ax.tick_params(axis="x", labelrotation=30)
    elif levels := column.levels:
        shown = levels if codes is None else [levels[int(code)] for code in codes]
        labels = [printable(level)[:14] for level in shown] if len(shown) <= 30 else []
        ax.set_xticks(range(len(labels)), labels, rotation=45, ha="right", parse_math=False)


def _model(model: Any) -> FittedModel:
    if not isinstance(fitted := getattr(model, "model_", model), FittedModel):
        raise ValueError(
            "model must be a fitted RobustRegressor, RobustKernelRegressor or RobustCurveRegressor."
        )
    return fitted


def _axes(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(layout="constrained")[1]


def finish(ax: Axes, x_label: str, y_label: str) -> Axes:
    # A name with dollar signs must not be typeset as a formula.
    ax.set_xlabel(printable(x_label)[:60], parse_math=False)
    ax.set_ylabel(printable(y_label)[:60], parse_math=False)
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(fontsize="small", ncols=2, frameon=False, loc="lower center", bbox_to_anchor=(0.5, 1.0))
    return ax
