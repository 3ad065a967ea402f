"""The command line. Commands import what they need as they run, so that `--help` answers at once."""

import io
import os
import sys
from typing import Annotated

import typer

from steadfit import __version__
from steadfit.cli.fit import fit
from steadfit.cli.predict import predict
from steadfit.cli.reproduce import reproduce
from steadfit.cli.score import score
from steadfit.cli.terminal import tell

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
for command in (fit, predict, score, reproduce):
    app.command()(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"steadfit {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version and exit."),
    ] = False,
) -> None:
    """Regression that picks its own loss function. Start with: steadfit fit data.csv"""


def main(arguments: list[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        # Patterns such as parts/*.parquet are for the reader, on Windows too.
        app(arguments, prog_name="steadfit", windows_expand_args=False)
    except Exception as error:
        if os.environ.get("STEADFIT_TRACEBACK"):
            raise
        for each in error.exceptions if isinstance(error, ExceptionGroup) else [error]:
            tell(" ".join(["Error:", *getattr(each, "__notes__", ()), _message(each)]))
        sys.exit(1)


def _message(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "There is not enough memory for this table. Use fewer columns, or convert it to Parquet parts."
    if isinstance(error, OSError) and error.filename:
        return f"{str(error.filename)!r}: {error.strerror}."
    if isinstance(error, ValueError | OSError | ImportError):
        return " ".join(str(error).split("\n"))
    return f"{error!r}. This is a fault in steadfit; set STEADFIT_TRACEBACK=1 to see where."
