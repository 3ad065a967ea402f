"""`steadfit fit --by`."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from steadfit.cli import terminal
from steadfit.cli.files import write_text
from steadfit.cli.options import Fit
from steadfit.cli.parameters import fitter
from steadfit.cli.whole_table import WholeTable
from steadfit.contrasts.comparisons import joined
from steadfit.contrasts.references import commonest_levels, located, with_references_held
from steadfit.fitting.inputs import Labelled
from steadfit.fitting.settings import silently
from steadfit.model.fitted import FittedModel
from steadfit.report.each import Results, each_sections, for_each, results_of, rows_by_label
from steadfit.report.record import as_json
from steadfit.report.rows import table_csv
from steadfit.report.summary import as_text
from steadfit.report.words import counted, listed, records
from steadfit.settings import DomainError
from steadfit.tables.pieces import TableFiles
from steadfit.tables.table import Kinds, Table
from steadfit.training_set.censoring import with_limits
from steadfit.training_set.roles import Roles, find_columns
from steadfit.training_set.training import learn_encoding, target_of


@dataclass(frozen=True)
class Fits:
    title: str
    labels: dict[str, np.ndarray]
    table: dict[str, np.ndarray]
    notes: list[str]


def fit_groups(
    options: Fit,
    files: TableFiles,
    at_once: int,
    roles: Roles,
    parameters: dict[str, Any],
    progress: terminal.Progress,
) -> Fits:
    by = find_columns(options.by, files.names, "--by")
    labels: Kinds = dict.fromkeys(by, "category")
    table = WholeTable.read(
        files, [*dict.fromkeys([*by, *roles.names])], {**roles.kinds, **labels}, at_once, progress
    ).table
    # The lines of several files would be confused, so their limits are left to be refused.
    table, written = (table, {}) if files.several else with_limits(table, roles.target)
    # What is wrong with the table as a whole is an error, and a column that it leaves out is in no fit.
    _, encoding, account = learn_encoding(table, roles)
    references = commonest_levels({name: table.columns[name] for name in encoding.inputs})
    references |= located(encoding, options.reference, "--reference") if options.reference else {}
    roles = replace(roles, predictors=tuple(encoding.inputs), chosen=True)
    groups = rows_by_label([table.columns[name].tolist() for name in by])
    progress(f"Fitting {counted(len(groups), 'group')}")
    fit = partial(
        _results, fitter(parameters, options, silently), roles, references, written, options.confidence
    )
    firsts, found = for_each(fit, table.take, groups, -1)
    notes = [f"Left out {name} ({reason})." for name, reason in encoding.left_out.items()]
    if account.skipped_count:
        line, reason = next(iter(account.skipped.items()))
        notes.append(f"Skipped {counted(account.skipped_count, 'row')}; on line {line}, {reason}.")
    title = f"One fit of {roles.target} for each {listed(by)} in {files.title}"
    notes = list(dict.fromkeys([*notes, *files.notes, *account.notes]))
    return Fits(title, {name: table.columns[name][firsts] for name in by}, found, notes)


def show(options: Fit, fits: Fits) -> None:
    whole = joined(fits.labels, fits.table)
    if options.as_json:
        print(as_json({"coefficients": records(whole), "notes": fits.notes}))
    else:
        sections = each_sections(fits.labels, fits.table, options.confidence, fits.notes)
        print(as_text(fits.title, sections, terminal.width()))
    if options.coefficients:
        write_text(options.coefficients, table_csv(whole))
        if not options.as_json:
            print(f"\nThe table of coefficients is in {options.coefficients}.")


def _results(
    fit: Callable[..., FittedModel],
    roles: Roles,
    references: dict[str, str],
    written: dict[int, int],
    level: float,
    table: Table,
) -> Results:
    table, encoding, _ = learn_encoding(table, roles)
    X = Labelled(table.columns, with_references_held(encoding, references))
    try:
        model = fit(X, target_of(table, roles, written), roles.weights_in(table))
    except DomainError as error:
        raise ValueError(f"Line {table.lines[error.args[1]]}: {error.args[0]}.") from None
    return results_of(replace(model, target=roles.target), level)
