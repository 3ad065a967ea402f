"""Options and checks that the commands share."""

import codecs
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from steadfit.tables import ReadOptions

STREAM_ABOVE_BYTES = 500_000_000
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


class Mark(StrEnum):
    point = "point"
    comma = "comma"


class Order(StrEnum):
    dmy = "dmy"
    mdy = "mdy"


class Gaps(StrEnum):
    fill = "fill"
    skip = "skip"


class Readings(StrEnum):
    auto = "auto"
    frequency = "frequency"
    precision = "precision"
    sampling = "sampling"


def option(metavar: str, help: str, *flags: str, **settings: Any) -> Any:
    return typer.Option(*flags, metavar=metavar, help=help, show_default=False, **settings)


File = Annotated[
    str,
    typer.Argument(
        metavar="FILE",
        help="CSV or other text, Excel, Parquet, Feather or JSON lines; - for standard input; or 'parts/*'.",
    ),
]
Separator = Annotated[str | None, option("CHAR", "What separates cells: a character, 'tab' or 'space'.")]
TextEncoding = Annotated[str | None, option("NAME", "For text that is not UTF-8, UTF-16 or Western Windows.")]
Header = Annotated[int | None, option("LINE", "The line that holds the names; 0 for none.", min=0)]
Decimal = Annotated[Mark | None, option("point|comma", "The decimal mark, where 1.234 could be either.")]
Dates = Annotated[Order | None, option("dmy|mdy", "The order of day and month, where it could be either.")]
Sheet = Annotated[str | None, option("NAME", "The sheet of a workbook, by name or number.")]
Missing = Annotated[list[str] | None, option("TEXT", "A cell that means no value, such as -999. Repeatable.")]
MissingCells = Annotated[
    Gaps, option("fill|skip", "Fill missing predictors (the default), or skip such rows.")
]
Exposure = Annotated[
    str | None, option("NAME|1", "The column of exposures, if not named as in the fit; 1 for rates.")
]
Scheduler = Annotated[str | None, option("ADDRESS", "Work on this Dask cluster.")]


def read_options(
    separator: str | None,
    encoding: str | None,
    header: int | None,
    decimal: Mark | None,
    dates: Order | None,
    sheet: str | None,
    missing: list[str] | None,
) -> "ReadOptions":
    from steadfit.tables import ReadOptions

    separator = separator and _SEPARATOR_NAMES.get(separator, separator)
    if separator is not None and (len(separator) != 1 or separator in '"\n\r'):
        raise ValueError(f"--separator must be one character, 'tab' or 'space'; got {separator!r}.")
    try:
        encoding = encoding and codecs.lookup(encoding).name
    except LookupError:
        raise ValueError(
            f"--encoding: {encoding!r} is not known. Examples: cp1251, shift_jis, gbk."
        ) from None
    mark: Any = decimal and decimal.value
    order: Any = dates and dates.value
    return ReadOptions(separator, encoding, header, mark, order, sheet, tuple(missing or ()))


def is_streamed(file: str, scheduler: str | None) -> bool:
    """Whether the table is read part by part instead of whole."""
    path = Path(file)
    if scheduler or path.is_dir():
        return True
    return path.stat().st_size > STREAM_ABOVE_BYTES if path.exists() else any(c in file for c in "*?[")


def check_outputs(inputs: list[str], **outputs: Path | None) -> None:
    """Refuse before any work is done, and never write over an input or another output."""
    taken = {Path(name).resolve(): "an input" for name in inputs if name != "-"}
    for flag, path in outputs.items():
        if path is None:
            continue
        if path.is_dir():
            raise ValueError(f"--{flag}: {str(path)!r} is a folder; give a file name.")
        if not path.parent.is_dir():
            raise ValueError(f"--{flag}: there is no folder {str(path.parent)!r}.")
        for other, role in taken.items():
            if other == path.resolve() or (path.exists() and other.exists() and path.samefile(other)):
                raise ValueError(f"--{flag} would write over {str(path)!r}, which is {role}.")
        taken[path.resolve()] = f"also given to --{flag}"
