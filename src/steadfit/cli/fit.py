"""`steadfit fit`: read, fit, then write what was asked for."""

import json
import os
from bisect import bisect_right
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import accumulate, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from steadfit.atomic import replacing
from steadfit.cli import terminal
from steadfit.cli.files import check_outputs, opened
from steadfit.cli.options import Fit
from steadfit.cli.parameters import curve_roles, fitter, limits_of, parameters_of, signs_of
from steadfit.model.fitted import FittedModel
from steadfit.model.input_columns import input_names
from steadfit.model.inversion import limits
from steadfit.report.account import Account, Place
from steadfit.report.record import record
from steadfit.report.rows import Verdicts, header
from steadfit.report.summary import summary
from steadfit.report.words import Section, number
from steadfit.settings import DomainError, check_number
from steadfit.tables.pieces import TableFiles
from steadfit.terms.parser import Formula
from steadfit.training_set.roles import Roles, assign_roles, find_column, find_columns
from steadfit.training_set.streaming import streamed
from steadfit.training_set.training import MOST_LISTED, RowAccount, held_in_memory


@dataclass(frozen=True)
class Outcome:
    """A fitted model, and a method for each thing that can be made of it."""

    model: FittedModel
    account: Account
    files: TableFiles
    row_accounts: list[RowAccount]
    options: Fit

    def summary(self) -> str:
        model, account, level = self.model, self.account, self.options.confidence
        found = self._limits(self.options.limits) if self.options.limits else {}
        if self.options.as_json:
            own = {name: value if value < np.inf else None for name, value in found.items()}
            whole = record(model, account, level) | ({"limits": own} if own else {})
            return json.dumps(whole, indent=2, allow_nan=False)
        said = f"Of {self.options.limits} by DIN 32645, for one reading and an error rate of 1%:"
        table = [["limit", self.options.limits or ""], *([name, number(found[name], 3)] for name in found)]
        more = [Section("Limits", [said], table)] if found else []
        return summary(model, level=level, account=account, width=terminal.width(), more=more)

    def _limits(self, wanted: str) -> dict[str, float]:
        if len(names := input_names(self.model)) > 1:
            raise ValueError(f"--limits needs a fit with one predictor; give --features {wanted}.")
        return asdict(limits(self.model, find_column(wanted, names, "--limits"), np.zeros((1, 1)), 0.01))

    def save(self, path: Path) -> None:
        from steadfit.saving.model_file import save_model

        save_model(self.model, path, self.account.target, self.account.columns)

    def report(self, path: Path) -> None:
        # Matplotlib refuses to load if this names a backend that is not installed. The report needs none.
        os.environ.pop("MPLBACKEND", None)
        from steadfit.report.page import page

        html = page(self.model, self.account, self.options.confidence)
        with replacing(path) as file:
            file.write(html)

    def rows(self, path: Path) -> None:
        """The same pieces as were fitted, one at a time, with every column as text."""
        files, verdicts, first = self.files, Verdicts(self.model, self.account.target), 0
        results = self.model.row_results(lazily=files.streamed)
        pieces = files.pieces(files.names, dict.fromkeys(files.names, "text"))
        with replacing(path) as file:
            file.write(header(files.names, files.several))
            for at, (piece, account) in enumerate(zip(pieces, self.row_accounts, strict=True)):
                found = verdicts.of(first, results.blocks[at].compute() if files.streamed else results)
                lines = account.lines_of(np.arange(account.used))
                with piece.table() as table:
                    file.write(verdicts.csv(table, piece.label, lines, found, account.skipped))
                first += account.used


def run(options: Fit) -> None:
    """Print the summary and write the files. One that fails is raised once the others are done."""
    check_number("--confidence", options.confidence, 0.0, 1.0)
    check_outputs([options.file], save=options.save, report=options.report, rows=options.rows)
    done: dict[str, Any] = {}
    failures: list[Exception] = []
    with terminal.progress() as progress, ExitStack() as resources:
        outcome = _fit(options, progress, resources)
        paths = {"model": options.save, "report": options.report, "table of rows": options.rows}
        writers = zip(paths.items(), (outcome.save, outcome.report, outcome.rows), strict=True)
        outputs: dict[str, Callable[[], Any]] = {"summary": outcome.summary}
        outputs |= {what: partial(write, path) for (what, path), write in writers if path}
        for what, make in outputs.items():
            progress(f"Writing the {what}")
            try:
                done[what] = make()
            except Exception as error:
                error.add_note(f"The {what} was not written.")
                failures.append(error)
    if options.as_json and not outcome.model.solution.converged:
        terminal.tell(f"Warning: {outcome.model.solution.complaint()}")
    if "summary" in done:
        print(done.pop("summary"))
    if done and not options.as_json:
        print("\n" + " ".join(f"The {what} is in {paths[what]}." for what in done))
    if failures:
        raise ExceptionGroup("Some outputs failed", failures)


def _fit(options: Fit, progress: terminal.Progress, resources: ExitStack) -> Outcome:
    """The cluster and the temporary folder are left in `resources`, since the outputs need them too."""
    parameters = parameters_of(options)
    fitter(parameters, options, progress)  # Refuses invalid parameters before any file is read.
    wanted = [
        options.target,
        options.weights,
        options.exposure,
        *options.group,
        options.time,
        options.censored,
    ]
    wanted += [
        *options.features,
        *options.categorical,
        *(Formula.of(options.terms).named if options.terms else ()),
    ]
    files, _ = resources.enter_context(opened(options, progress, wanted=wanted))
    roles = curve_roles(_roles(files, options), parameters)
    parameters |= signs_of(options, files.names)
    if files.streamed:
        folder = Path(resources.enter_context(TemporaryDirectory(prefix="steadfit-")))
        data = streamed(files, roles, None if options.scheduler else folder)
    else:
        data = held_in_memory(files, roles, read_again=bool(options.rows))
    account = _account(files, roles.target, data.accounts)
    try:
        model = fitter(parameters, options, progress)(data.X, data.y, data.weights)
    except DomainError as error:
        raise ValueError(f"Line {account.locate(error.args[1])}: {error.args[0]}.") from None
    model.parameters, model.target = parameters, roles.target
    model.exposure, model.exposure_in_X = roles.circumstances.get("exposure"), options.exposure is not None
    if files.streamed:
        passes = f"The fit read the table {data.X.runner.passes} times, a piece at a time."
        account = replace(account, notes=(*account.notes, passes))
    return Outcome(model, account, files, data.accounts, options)


def _roles(files: TableFiles, options: Fit) -> Roles:
    asked = options.target, options.features, options.ignore, options.categorical, options.weights
    given = {"exposure": options.exposure, "time": options.time, "censored": options.censored}
    circumstances = {argument: name for argument, name in given.items() if name is not None}
    try:
        if len(groups := find_columns(options.group, files.names, "--group")) > 2:
            raise ValueError(f"--group takes one column or two; got {len(groups)}.")
        circumstances |= zip(("groups", "second_groups"), groups, strict=False)
        formula = None if options.terms is None else Formula.of(options.terms)
        roles = assign_roles(files, *asked, circumstances, options.missing_cells == "fill", formula)
        return replace(roles, limits=limits_of(options))
    except ValueError as error:
        # A name may be absent because of the code page, the sheet or the header that was taken.
        raise ValueError(" ".join([str(error), *files.notes])) from None


def _account(files: TableFiles, target: str, pieces: list[RowAccount]) -> Account:
    firsts = [0, *accumulate(piece.used for piece in pieces)]

    def locate(row: int) -> Place:
        at = bisect_right(firsts, row) - 1
        return Place(int(pieces[at].lines_of(row - firsts[at])), pieces[at].label)

    for piece in pieces:
        files.add_notes(piece.label, piece.notes)
    reasons = ((Place(line, piece.label), why) for piece in pieces for line, why in piece.skipped.items())
    skipped = dict(islice(reasons, MOST_LISTED if files.streamed else None))
    unlisted = sum(piece.skipped_count for piece in pieces) - len(skipped)
    return Account(target, files.title, tuple(files.names), locate, skipped, unlisted, tuple(files.notes))
