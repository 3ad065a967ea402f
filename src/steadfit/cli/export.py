"""`steadfit export`."""

import io
import sys
from pathlib import Path

from steadfit.cli import terminal
from steadfit.cli.files import check_outputs, write_text
from steadfit.cli.options import Export
from steadfit.export.spreadsheet import to_formula
from steadfit.export.sql import to_sql
from steadfit.model.input_columns import given_names
from steadfit.report.printable import printable
from steadfit.saving.model_file import load_saved


def run(options: Export) -> None:
    output = None if options.output == Path("-") else options.output
    check_outputs([str(options.model)], output=output)
    if options.layout if options.to == "sql" else options.table or options.keep:
        raise ValueError("--table and --keep are for --to sql, and --columns is for --to excel.")
    saved = load_saved(options.model)
    model, note = saved.model, ""
    keep, layout = (
        [name for text in texts for name in ([text] if text in saved.columns else text.split(","))]
        for texts in (options.keep, options.layout)
    )
    if options.to == "sql":
        text = to_sql(model, options.table or "data", keep, options.exposure) + ";"
    else:
        beside = [name for name in (options.exposure or model.exposure,) if name]
        fitted = [*(saved.columns or model.given_columns or given_names(model)), *beside]
        text, cells = to_formula(model, layout or fitted, options.exposure)
        places = ", ".join(f"{name} in {cell[1:]}" for name, cell in cells.items())
        note = f"Paste it into row 2 and fill down. It reads {places}."
    if output:
        write_text(output, text + "\n")
    else:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8")
        print(printable(text, allowed="\n") if sys.stdout.isatty() else text)
    if note:
        terminal.tell(note)
