"""`steadfit score`: its options. The work is in `scoring`."""

from pathlib import Path
from typing import Annotated

import typer

from steadfit.cli import options as shared
from steadfit.cli.options import option


def score(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A file from steadfit fit --save.")],
    file: shared.File,
    target: Annotated[
        str | None,
        option("NAME|NUMBER", "The observed values, if not named as in the fit.", "--target", "-t"),
    ] = None,
    interval: Annotated[float, option("LEVEL", "The band that is checked; by default 0.9.")] = 0.9,
    exposure: shared.Exposure = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object instead of text.")] = False,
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
    """Measure a saved model's error on a table with known targets, and say which rows look wrong."""
    from steadfit.cli import predicting, scoring
    from steadfit.settings import check_number

    check_number("--interval", interval, 0.0, 1.0)
    reading = shared.read_options(separator, encoding, header, decimal, dates, sheet, missing)
    request = predicting.Request(interval, [], missing_cells == "fill", exposure)
    scoring.run(model, file, reading, request, target, as_json, scheduler)
