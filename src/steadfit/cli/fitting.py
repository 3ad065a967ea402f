"""The work of `steadfit fit`: read, fit, then write what was asked for."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from steadfit.atomic import replacing
from steadfit.cli import terminal
from steadfit.cli.job import Job, Outcome, Progress, naming_lines
from steadfit.cli.options import is_streamed
from steadfit.data.circumstances import Target
from steadfit.model.inputs import Labelled
from steadfit.report.account import Account, Place
from steadfit.report.record import record
from steadfit.report.rows import Verdicts, header
from steadfit.report.summary import summary
from steadfit.tables import open_table
from steadfit.training_set.training import circumstances_of, training_data


def run(
    job: Job, confidence: float, save: Path | None, report: Path | None, rows: Path | None, as_json: bool
) -> None:
    """Print the summary and write the files. One that fails is raised once the others are done."""
    job.check()
    done: dict[str, Any] = {}
    failures: list[Exception] = []
    with terminal.progress() as progress, _fitted(job, progress, bool(rows)) as outcome:
        outputs = {"summary": partial(_text, outcome, confidence, as_json)}
        if save:
            outputs["model"] = partial(_save, outcome, save)
        if report:
            outputs["report"] = partial(_report, outcome, confidence, report)
        if rows:
            outputs["table of rows"] = partial(_rows, outcome, rows)
        for what, make in outputs.items():
            progress(f"Writing the {what}")
            try:
                done[what] = make()
            except Exception as error:
                error.add_note(f"The {what} was not written.")
                failures.append(error)
    if as_json and not outcome.model.solution.converged:
        terminal.tell(f"Warning: {outcome.model.solution.complaint()}")
    if "summary" in done:
        print(done.pop("summary"))
    if done and not as_json:
        print("\n" + " ".join(f"The {what} is in {path}." for what, path in done.items()))
    if failures:
        raise ExceptionGroup("Some outputs failed", failures)


def _text(outcome: Outcome, confidence: float, as_json: bool) -> str:
    if as_json:
        return json.dumps(record(outcome.model, outcome.account, confidence), indent=2, allow_nan=False)
    return summary(outcome.model, level=confidence, account=outcome.account, width=terminal.width())


def _save(outcome: Outcome, path: Path) -> str:
    from steadfit.model.model_file import save_model

    save_model(outcome.model, path, outcome.account.target, outcome.account.columns)
    return str(path)


def _rows(outcome: Outcome, path: Path) -> str:
    with replacing(path) as file:
        file.writelines(outcome.rows())
    return str(path)


def _report(outcome: Outcome, confidence: float, path: Path) -> str:
    # Matplotlib refuses to load if this names a backend that is not installed. The report needs none.
    os.environ.pop("MPLBACKEND", None)
    from steadfit.report.page import page

    html = page(outcome.model, outcome.account, confidence)
    with replacing(path) as file:
        file.write(html)
    return str(path)


@contextmanager
def _fitted(job: Job, progress: Progress, keep_text: bool) -> Iterator[Outcome]:
    if not is_streamed(job.file, job.scheduler):
        yield _fit_in_memory(job, progress, keep_text)
        return
    from steadfit.cli.streaming import fit_streamed

    with fit_streamed(job, progress) as outcome:
        yield outcome


def _fit_in_memory(job: Job, progress: Progress, keep_text: bool) -> Outcome:
    progress("Reading the table")
    source = open_table(job.file, job.reading)
    names, roles, job = tuple(source.names), job.roles(source), job.directed(source.names)
    table = source.read(roles.names, roles.kinds)
    kept = source if keep_text else None
    del source
    data = training_data(table, roles)
    lines, notes = data.table.lines, tuple(data.table.notes)
    X = Labelled(dict(data.table.columns), data.encoding)
    y = Target(data.target, circumstances_of(data.table, roles))
    table.columns.clear()
    data.table.columns.clear()
    account = Account(
        roles.target,
        "standard input" if job.file == "-" else Path(job.file).name,
        names,
        lambda row: Place(int(lines[row])),
        {Place(line): reason for line, reason in data.skipped.items()},
        notes=notes,
    )
    with naming_lines(account):
        model = job.fitter(progress)(X, y, data.weights)

    def row_texts() -> Iterator[str]:
        assert kept
        verdicts, text = Verdicts(model, roles.target), kept.read(names, dict.fromkeys(names, "category"))
        yield header(names, several_files=False)
        yield verdicts.csv(text, None, lines, verdicts.of(0, model.row_results()), data.skipped)

    return job.outcome(model, roles, account, row_texts)
