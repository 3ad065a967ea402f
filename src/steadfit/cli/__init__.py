"""The command line. A command's module is loaded when it runs, so that `--help` answers at once."""

import atexit
import gc
import inspect
import io
import os
import signal
import sys
import threading
from contextlib import ExitStack
from importlib import import_module
from typing import Annotated, Any

import typer

from steadfit import __version__
from steadfit.cli import options
from steadfit.cli.terminal import ARGUMENTS, tell

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)


def _add_command(kind: type) -> None:
    """The fields of `kind` are the options, and `run` in the module of the same name does the work."""
    name = kind.__name__.lower()

    def command(**given: Any) -> None:
        import_module(f"steadfit.cli.{name}").run(kind(**given))

    command.__signature__ = inspect.signature(kind)  # type: ignore[attr-defined]
    app.command(name, help=kind.__doc__)(command)


for _kind in (
    options.Fit,
    options.Predict,
    options.Score,
    options.Export,
    options.Check,
    options.Agree,
    options.Reproduce,
):
    _add_command(_kind)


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
    if arguments is None:
        # The process ends here, and searching its modules for garbage takes a tenth of a small fit's time.
        atexit.register(gc.freeze)
    # Matplotlib refuses to load if this names a backend that is not installed. No command needs one.
    os.environ.pop("MPLBACKEND", None)
    ARGUMENTS.set(sys.argv[1:] if arguments is None else arguments)
    try:
        with ExitStack() as stack:
            if threading.current_thread() is threading.main_thread():
                # Leaving by an exception removes drafts and temporary folders, as Ctrl-C does.
                earlier = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
                stack.callback(signal.signal, signal.SIGTERM, earlier)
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
