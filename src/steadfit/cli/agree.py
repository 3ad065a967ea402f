"""`steadfit agree`."""

from steadfit.cli import terminal
from steadfit.cli.files import check_outputs, opened, write_text
from steadfit.cli.options import Agree
from steadfit.cli.whole_table import WholeTable
from steadfit.method_comparison import output
from steadfit.method_comparison.analysis import Pairs
from steadfit.report.account import Place
from steadfit.report.record import as_json
from steadfit.report.summary import as_text
from steadfit.settings import check_number
from steadfit.training_set.roles import find_column

MOST_FAULTS = 5


def run(options: Agree) -> None:
    check_number("--confidence", options.confidence, 0.0, 1.0)
    check_number("--error-ratio", options.error_ratio)
    check_outputs([options.file], report=options.report)
    with terminal.progress() as progress:
        with opened(options, progress, wanted=[options.a, options.b]) as (files, at_once):
            names = find_column(options.a, files.names, "A"), find_column(options.b, files.names, "B")
            if names[0] == names[1]:
                raise ValueError(f"A and B are both {names[0]!r}; give the columns of two methods.")
            whole = WholeTable.read(files, names, dict.fromkeys(names, "number"), at_once, progress)
        progress("Comparing the methods")
        x, y = (whole.table.columns[name] for name in names)
        faults = [
            f"Line {Place(fault.line, label)}: {fault.problem}."
            for label, fault in whole.faults[:MOST_FAULTS]
        ]
        notes = faults + files.notes
        try:
            pairs = Pairs.of(x, y, names, options.confidence, options.error_ratio)
        except ValueError as error:
            raise ValueError(" ".join([str(error), *faults[:1]])) from None
        title = f"{output.title(pairs)} in {files.title}"
        if options.report:
            from steadfit.report.page import rendered

            sections = output.sections(pairs, whole.locate, "line", notes, 200)
            write_text(options.report, rendered(title, sections, output.figures(pairs)))
        if options.as_json:
            text = as_json(output.record(pairs, whole.locate, files.title, notes))
        else:
            text = as_text(title, output.sections(pairs, whole.locate, "line", notes, 10), terminal.width())
    print(text)
