"""The few kinds of panel that the figures are made of. Bars and bands are one standard error."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from steadfit.experiments.simulation import Records, Result, column, groups

COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9")
DEFAULT_COLOUR = "#d55e00"
DEFAULT_LABEL = "steadfit's default"
RISK = "mean squared error"


def panels(
    title: str, names: Iterable[str], xlabel: str, ylabel: str = "", *, sharey: bool = True
) -> tuple[Figure, list[Axes]]:
    names = list(names)
    figure = Figure(figsize=(10 if len(names) > 1 else 7, 3.8), layout="constrained")
    figure.suptitle(title)
    row = list(figure.subplots(1, len(names), sharey=sharey, squeeze=False)[0])
    for axes, name in zip(row, names, strict=True):
        axes.set_title(name, fontsize="medium")
        axes.set_xlabel(xlabel)
        axes.set_prop_cycle(color=COLOURS)
        axes.spines[["top", "right"]].set_visible(False)
    row[0].set_ylabel(ylabel)
    return figure, row


def with_legend(table: Records, figure: Figure) -> Result:
    """One legend under all panels."""
    entries = {
        label: handle
        for axes in figure.axes
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    figure.legend(entries.values(), entries, loc="outside lower center", ncols=5, frameon=False)
    return Result(table, figure)


def panel_for_each(
    table: Records,
    name: str,
    draw: Callable[[Axes, Records], None],
    title: str,
    xlabel: str,
    ylabel: str = "",
    *,
    sharey: bool = True,
) -> Result:
    """A panel for each value of the named column."""
    parts = groups(table, name)
    names = (value if isinstance(value, str) else f"{name} = {value:g}" for value in parts)
    figure, row = panels(title, names, xlabel, ylabel, sharey=sharey)
    for axes, part in zip(row, parts.values(), strict=True):
        draw(axes, part)
    return with_legend(table, figure)


def bars(axes: Axes, table: Records) -> None:
    """A bar for each method, and one for the default."""
    methods, first = column(table, "method"), table[0]
    axes.barh(
        methods, column(table, "ours"), xerr=column(table, "ours_se"), color=COLOURS[4], label="our rerun"
    )
    axes.barh(
        "default", first["default"], xerr=first["default_se"], color=DEFAULT_COLOUR, label=DEFAULT_LABEL
    )
    if first["published"] is not None:
        axes.plot(column(table, "published"), methods, "D", color="black", mfc="white", label="published")
    axes.set_ylim(len(methods) + 0.6, -0.6)
    axes.locator_params("x", nbins=3)
    axes.xaxis.set_major_formatter("{x:g}")


def curve(axes: Axes, table: Records, places: Sequence[float], label: str) -> None:
    """Methods that differ in one number, against the level of the default."""
    _series(axes, places, table, "ours", label=label)
    level, error = table[0]["default"], table[0]["default_se"]
    axes.axhspan(level - error, level + error, color=DEFAULT_COLOUR, alpha=0.15, linewidth=0)
    axes.axhline(level, color=DEFAULT_COLOUR, linestyle="--", label=DEFAULT_LABEL)


def lines(axes: Axes, table: Records, x: str, default_label: str = DEFAULT_LABEL) -> None:
    """A line for each method against the setting `x`, and one for the default."""
    for method, rows in groups(table, "method").items():
        _series(axes, column(rows, x), rows, "ours", label=method)
    _series(axes, column(rows, x), rows, "default", label=default_label, color=DEFAULT_COLOUR, linestyle="--")


def log_lines(axes: Axes, table: Records, x: str) -> None:
    lines(axes, table, x)
    axes.set_xticks(list(groups(table, x)))
    axes.set_yscale("log")
    low, high = axes.get_ylim()
    axes.yaxis.set_major_locator(LogLocator(subs=(1,) if high > 300 * low else (1, 2, 5)))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axes.yaxis.set_minor_formatter(NullFormatter())


def _series(axes: Axes, places: Sequence[float], table: Records, name: str, **style: Any) -> None:
    axes.errorbar(places, column(table, name), column(table, f"{name}_se"), marker="o", markersize=3, **style)
