"""`steadfit reproduce`: rerun the experiments of the two papers."""

import typer
from joblib import cpu_count
from rich.console import Console
from rich.table import Table

from steadfit.cli import terminal
from steadfit.cli.options import Reproduce
from steadfit.experiments import EXPERIMENTS, Result, Simulation


def run(options: Reproduce) -> None:
    name, console = options.name, Console(markup=False, highlight=False, emoji=False)
    if name is None:
        for known, experiment in EXPERIMENTS.items():
            console.print(f"{known:18}{experiment.__doc__}", soft_wrap=True)
        return
    if name != "all" and name not in EXPERIMENTS:
        raise typer.BadParameter(
            f"{name!r} is not 'all' or one of {', '.join(EXPERIMENTS)}.", param_hint="NAME"
        )
    options.output.mkdir(parents=True, exist_ok=True)
    names = list(EXPERIMENTS) if name == "all" else [name]
    for number, each in enumerate(names, 1):
        label = f"{number}/{len(names)} {each}"
        result = _result(each, label, options)
        result.save(options.output, each)
        if name != "all":
            console.print(_printable(result))
        console.print(f"{label}: wrote {options.output / each}.csv and .png", soft_wrap=True)


def _result(name: str, label: str, options: Reproduce) -> Result:
    workers = min(options.jobs or cpu_count(), cpu_count())
    with terminal.progress() as progress:
        progress(label)
        simulation = Simulation(
            options.runs, options.seed, workers, progress=lambda percent: progress(f"{label}: {percent}%")
        )
        return EXPERIMENTS[name](simulation)


def _printable(result: Result) -> Table:
    columns = {
        name: cells for name, *cells in zip(result.table[0], *result.cells(4), strict=True) if any(cells)
    }
    columns.pop("runs", None)
    table = Table(*(name if not name.endswith("_se") else "s.e." for name in columns), box=None)
    for row in zip(*columns.values(), strict=True):
        table.add_row(*row)
    return table
