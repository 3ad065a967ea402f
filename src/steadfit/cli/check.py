"""`steadfit check`."""

from dataclasses import replace

import numpy as np
from typer import Exit

from steadfit.checking import output
from steadfit.checking.findings import Finding
from steadfit.checking.search import search
from steadfit.cli import terminal
from steadfit.cli.files import check_outputs, opened, write_text
from steadfit.cli.options import Check
from steadfit.cli.whole_table import WholeTable
from steadfit.report.account import Place
from steadfit.report.record import as_json
from steadfit.report.summary import as_text
from steadfit.tables.spellings import unify_spellings
from steadfit.training_set.roles import find_columns

# 1 is an error, and 2 a mistake in the options.
CELLS_LISTED = 3


def run(options: Check) -> None:
    check_outputs([options.file], output=options.output, report=options.report)
    with terminal.progress() as progress:
        with opened(options, progress, wanted=options.categorical) as (files, at_once):
            labels = find_columns(options.categorical, files.names, "--categorical")
            unused = {*files.index, *find_columns(options.ignore, files.names, "--ignore")}
            if not (names := [name for name in files.names if name not in unused]):
                raise ValueError("--ignore leaves no column to check.")
            whole = WholeTable.read(files, names, dict.fromkeys(labels, "category"), at_once, progress)
        for name in names:
            if whole.table.columns[name].dtype == object:
                unify_spellings(whole.table, name)
        found = search(whole.table.columns, progress)
        notes = list(dict.fromkeys(files.notes + whole.table.notes))
        # A line that could not be read has no row, so from here on each finding has its place beside it.
        places = [Place(fault.line, label) for label, fault in whole.faults]
        places += [whole.locate(cell.row) for cell in found.cells]
        unread = [
            Finding(-1, fault.column or "", np.nan, np.nan, np.inf, fault.problem)
            for _, fault in whole.faults
        ]
        found, title = replace(found, cells=unread + found.cells), f"Check of {files.title}"
        if options.output:
            write_text(options.output, output.as_csv(found, places, files.several))
        if options.report:
            progress("Writing the report")
            from steadfit.report.page import rendered

            sections = output.sections(found, places, notes, 1000)
            write_text(options.report, rendered(title, sections, output.figures(found)))
    if options.as_json:
        print(as_json(output.record(found, places, files.title, notes)))
    else:
        print(as_text(title, output.sections(found, places, notes, 20), terminal.width()))
    if found.cells:
        raise Exit(CELLS_LISTED)
