"""The work of `steadfit fit`: read, fit, then write what was asked for."""

import json
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from steadfit.atomic import replacing
from steadfit.cli import terminal
from steadfit.cli.options import is_streamed
from steadfit.model import linear
from steadfit.model.fitted import FittedModel
from steadfit.model.settings import Settings
from steadfit.report.account import Account, Place
from steadfit.report.record import record
from steadfit.report.summary import summary
from steadfit.tables import ReadOptions, open_table
from steadfit.training_set.roles import Roles, assign_roles
from steadfit.training_set.training import training_data

Progress = Callable[[str], None]


@dataclass(frozen=True)
class Job:
    file: str
    reading: ReadOptions
    parameters: dict[str, Any]
    """Of the estimator: RobustKernelRegressor if a kernel is among them, otherwise RobustRegressor."""
    target: str | None
    features: list[str]
    ignore: list[str]
    categorical: list[str]
    weights: str | None
    scheduler: str | None

    def roles(self, names: Sequence[str], default_target: str) -> Roles:
        return assign_roles(
            names, default_target, self.target, self.features, self.ignore, self.weights, self.categorical
        )

    def fitter(self, progress: Progress) -> Callable[[Any, Any, Any], FittedModel]:
        """A function of X, y and weights. Making it checks the parameters, before any file is read."""
        if "kernel" in self.parameters:
            from steadfit.model import kernel

            return partial(
                kernel.fit, settings=kernel.KernelSettings.of(**self.parameters, progress=progress)
            )
        return partial(linear.fit, settings=Settings.of(**self.parameters, progress=progress))


class Outcome(NamedTuple):
    model: FittedModel
    account: Account


def run(job: Job, confidence: float, save: Path | None, report: Path | None, as_json: bool) -> str:
    """The text to print. Nothing is written until everything that could fail has been worked out."""
    with terminal.progress() as progress, _fitted(job, progress) as (model, account):
        model.parameters = job.parameters
        progress("Working out intervals and suspects")
        if as_json:
            text = json.dumps(record(model, account, confidence), indent=2, allow_nan=False)
        else:
            width = min(max(shutil.get_terminal_size((100, 24)).columns, 60), 100)
            text = summary(model, level=confidence, account=account, width=width)
        if report:
            progress("Drawing the report")
            from steadfit.report.page import page

            html = page(model, account, confidence)
        if save:
            from steadfit.model.model_file import save_model

            save_model(model, save, account.target, account.columns)
        if report:
            with replacing(report) as file:
                file.write(html)
    if as_json and not model.solution.converged:
        terminal.tell(f"Warning: {model.solution.complaint()}")
    written = [f"The {what} is in {path}." for what, path in (("model", save), ("report", report)) if path]
    return f"{text}\n\n{' '.join(written)}" if written and not as_json else text


@contextmanager
def _fitted(job: Job, progress: Progress) -> Iterator[Outcome]:
    if not is_streamed(job.file, job.scheduler):
        yield _fit_in_memory(job, progress)
        return
    from steadfit.cli.streaming import fit_streamed

    with fit_streamed(job, progress) as outcome:
        yield outcome


def _fit_in_memory(job: Job, progress: Progress) -> Outcome:
    fit = job.fitter(progress)
    progress("Reading the table")
    source = open_table(job.file, job.reading)
    names, roles = tuple(source.names), job.roles(source.names, source.default_target)
    table = source.read(roles.names, roles.kinds)
    del source
    data = training_data(table, roles)
    lines, notes = data.table.lines, tuple(data.table.notes)
    table.columns.clear()
    data.table.columns.clear()
    model = fit(data.matrix, data.target, data.weights)
    model.encoding = data.encoding
    account = Account(
        roles.target,
        "standard input" if job.file == "-" else Path(job.file).name,
        names,
        lambda row: Place(int(lines[row])),
        {Place(line): reason for line, reason in data.skipped.items()},
        notes=notes,
    )
    return Outcome(model, account)
