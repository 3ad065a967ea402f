"""`steadfit fit`: read, fit, then write what was asked for."""

import shlex
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from itertools import accumulate, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, cast

import numpy as np

from steadfit.atomic import replacing
from steadfit.cli import terminal
from steadfit.cli.files import check_outputs, opened, write_text
from steadfit.cli.options import Fit
from steadfit.cli.parameters import fitter, limits_of, parameters_of, signs_of
from steadfit.contrasts.references import located
from steadfit.model.fitted import FittedModel
from steadfit.model.input_columns import encoding_of, input_names
from steadfit.model.inversion import limits
from steadfit.model.linear import LinearModel
from steadfit.model.shown import coefficient_table
from steadfit.report.account import Account, Place
from steadfit.report.comparisons import Comparison
from steadfit.report.printable import printable
from steadfit.report.record import as_json, record
from steadfit.report.rows import Verdicts, header, table_csv
from steadfit.report.summary import summary
from steadfit.report.words import Section, number
from steadfit.settings import DomainError, check_number
from steadfit.tables.pieces import TableFiles
from steadfit.terms.parser import Formula
from steadfit.training_set.roles import Roles, assign_roles, find_column, find_columns, same_name
from steadfit.training_set.streaming import streamed
from steadfit.training_set.training import MOST_LISTED, RowAccount, held_in_memory

# Each option that names a file has a method of `Outcome` with its name.
_OUTPUTS = {
    "save": "model",
    "report": "report",
    "rows": "table of rows",
    "coefficients": "table of coefficients",
}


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
        if not self.options.as_json:
            return summary(model, level=level, account=account, width=terminal.width(), more=self._asked())
        asked = {"limits": self._limits, "compared": [each.record for each in self._comparisons]}
        return as_json(record(model, account, level) | {key: each for key, each in asked.items() if each})

    def _asked(self) -> list[Section]:
        model, name = cast(LinearModel, self.model), self.options.limits or ""
        found = [part for each in self._comparisons for part in each.sections(model, self.account.target)]
        said = f"Of {name} by DIN 32645, for one reading and an error rate of 1%:"
        table = [["limit", name], *([limit, number(value, 3)] for limit, value in self._limits.items())]
        return found + [Section("Limits", [said], table)] * bool(self._limits)

    @cached_property
    def _comparisons(self) -> list[Any]:
        model, options, names = cast(Any, self.model), self.options, input_names(self.model)
        if not options.compare:
            return []
        against = located(model.encoding, options.reference, "--reference") if options.reference else {}
        if options.curve:
            from steadfit.report.curve import CurveComparison

            wanted = [name.strip() for text in options.compare for name in text.split(",")]
            return [CurveComparison.of(model, name, against, options.confidence) for name in wanted]
        within = options.within and find_column(options.within, names, "--within")
        return [
            Comparison.of(model.stated_fit, name, within, against.get(name), options.confidence)
            for name in find_columns(options.compare, names, "--compare")
        ]

    @cached_property
    def _limits(self) -> dict[str, float]:
        if not (wanted := self.options.limits):
            return {}
        if len(names := input_names(self.model)) > 1:
            raise ValueError(f"--limits needs a fit with one predictor; give --features {wanted}.")
        return asdict(limits(self.model, find_column(wanted, names, "--limits"), np.zeros((1, 1)), 0.01))

    def save(self, path: Path) -> None:
        from steadfit.saving.model_file import save_model

        save_model(self.model, path, self.account.target, self.account.columns)

    def report(self, path: Path) -> None:
        from steadfit.report.page import page

        typed = shlex.join(["steadfit", *terminal.ARGUMENTS.get()])
        command = Section("Command", [], setting=printable(typed))
        write_text(path, page(self.model, self.account, self.options.confidence, [*self._asked(), command]))

    def coefficients(self, path: Path) -> None:
        write_text(path, table_csv(coefficient_table(self.model, self.options.confidence)))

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
    paths = {flag: path for flag in _OUTPUTS if (path := getattr(options, flag))}
    check_outputs([options.file], **paths)
    _check_questions(options)
    if options.by:
        _run_for_each(options)
        return
    text, written, failures = None, [], list[Exception]()
    with terminal.progress() as progress, ExitStack() as resources:
        outcome = _fit(options, progress, resources)
        with _writing("summary", progress, failures):
            text = outcome.summary()
        for flag, path in paths.items():
            with _writing(_OUTPUTS[flag], progress, failures):
                getattr(outcome, flag)(path)
                written.append(f"The {_OUTPUTS[flag]} is in {path}.")
    if options.as_json and not outcome.model.solution.converged:
        terminal.tell(f"Warning: {outcome.model.solution.complaint()}")
    if text:
        print(text)
    if written and not options.as_json:
        print("\n" + " ".join(written))
    if failures:
        raise ExceptionGroup("Some outputs failed", failures)


@contextmanager
def _writing(what: str, progress: terminal.Progress, failures: list[Exception]) -> Iterator[None]:
    progress(f"Writing the {what}")
    try:
        yield
    except Exception as error:
        error.add_note(f"The {what} was not written.")
        failures.append(error)


def _check_questions(options: Fit) -> None:
    curved = options.kernel not in (None, "linear")
    if options.within and not options.compare:
        raise ValueError("--within needs --compare.")
    if (options.compare or options.reference) and curved:
        raise ValueError("--compare and --reference need a linear fit or a stated curve.")
    if options.curve and (options.within or (options.reference and not options.compare)):
        raise ValueError("With --curve there is no --within, and --reference needs --compare.")
    if options.coefficients and curved and not options.by:
        raise ValueError("--coefficients cannot be combined with --kernel: such a fit has none.")
    if options.by and options.compare:
        raise ValueError("--by makes separate fits. To compare within each level of a column, give --within.")
    for flag in ("save", "report", "rows", "limits") if options.by else ():
        if getattr(options, flag):
            raise ValueError(f"--{flag} cannot be combined with --by, which writes only --coefficients.")


def _run_for_each(options: Fit) -> None:
    from steadfit.cli.each import fit_groups, show

    with terminal.progress() as progress, ExitStack() as resources:
        found = fit_groups(options, *_opened(options, progress, resources), progress)
    show(options, found)


def _opened(
    options: Fit, progress: terminal.Progress, resources: ExitStack
) -> tuple[TableFiles, int, Roles, dict[str, Any]]:
    """The table, how many pieces can be read at once, its columns' roles, and the estimator's parameters."""
    parameters = parameters_of(options)
    fitter(parameters, options, progress)  # Refuses invalid parameters before any file is read.
    wanted = [options.target, options.weights, options.exposure, options.time, options.censored]
    wanted += [*options.group, *options.features, *options.by, *options.categorical]
    wanted += Formula.of(options.terms).named if options.terms else ()
    files, at_once = resources.enter_context(opened(options, progress, wanted=wanted))
    roles = _roles(files, options)
    if options.curve is not None:
        from steadfit.cli.curve import curve_roles

        roles = curve_roles(roles, parameters, files, options.target is not None)
    return files, at_once, roles, parameters | signs_of(options, files.names)


def _fit(options: Fit, progress: terminal.Progress, resources: ExitStack) -> Outcome:
    """The cluster and the temporary folder are left in `resources`, since the outputs need them too."""
    files, _, roles, parameters = _opened(options, progress, resources)
    for flag, names in (("--compare", options.compare), ("--within", [options.within or ""])):
        find_columns(() if options.curve else names, roles.predictors, flag)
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
    if options.reference and not options.curve:
        encoding = encoding_of(model)
        levels = located(encoding, options.reference, "--reference")
        # A category that is held as codes has a reference only in its comparisons.
        compared = find_columns(options.compare, input_names(model), "--compare")
        stated = {
            name: level
            for name, level in levels.items()
            if not (name in compared and encoding.places[name][0].coded)
        }
        model = cast(LinearModel, model).against(stated, "--reference")
    model = replace(
        model,
        parameters=parameters,
        target=roles.target,
        exposure=roles.circumstances.get("exposure"),
        exposure_in_X=options.exposure is not None,
    )
    if files.streamed:
        passes = f"The fit read the table {data.X.runner.passes} times, a piece at a time."
        account = replace(account, notes=(*account.notes, passes))
    return Outcome(model, account, files, data.accounts, options)


def _roles(files: TableFiles, options: Fit) -> Roles:
    given = {"exposure": options.exposure, "time": options.time, "censored": options.censored}
    by = find_columns(options.by, files.names, "--by")
    if both := [name for name in by if same_name(name, [options.target or "", *options.features])]:
        raise ValueError(f"{both[0]!r} is in --by, so it cannot be the target or a predictor.")
    asked = options.target, options.features, [*options.ignore, *by], options.categorical, options.weights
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
