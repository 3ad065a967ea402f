"""`steadfit predict`: its options. The work is in `predicting`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from steadfit.cli import options as shared
from steadfit.cli.options import option


def predict(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A file from steadfit fit --save.")],
    file: shared.File,
    interval: Annotated[
        float | None, option("LEVEL", "Add bounds that hold this share of new rows, such as 0.9.")
    ] = None,
    output: Annotated[
        Path | None, option("FILE.csv", "Write here instead of to standard output.", "--output", "-o")
    ] = None,
    keep: Annotated[list[str] | None, option("A,B", "Copy these columns to the output.")] = None,
    exposure: shared.Exposure = None,
    solve_for: Annotated[
        str | None,
        option("NAME", "Give the value of this predictor at which the fit equals the row's target."),
    ] = None,
    separator: shared.Separator = None,
    encoding: shared.TextEncoding = None,
    header: shared.Header = None,
    decimal: shared.Decimal = None,
    dates: shared.Dates = None,
    sheet: shared.Sheet = None,
    missing: shared.Missing = None,
    missing_cells: shared.MissingCells = shared.Gaps.fill,
    scheduler: shared.Scheduler = None,
) -> None:
    """Predict each row of a table with a saved model, as CSV, and flag the rows to doubt."""
    from steadfit.cli import predicting
    from steadfit.settings import check_number

    if interval is not None:
        check_number("--interval", interval, 0.0, 1.0)
    if output == Path("-"):
        output = None
    shared.check_outputs([str(model), file], output=output)
    reading = shared.read_options(separator, encoding, header, decimal, dates, sheet, missing)
    reading = replace(reading, keep_empty_rows=True)
    request = predicting.Request(interval, keep or [], missing_cells == "fill", exposure, solve_for)
    predicting.run(model, file, reading, request, output, scheduler)
