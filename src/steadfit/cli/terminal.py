"""Messages and progress, both on standard error so that standard output holds only the result."""

import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from steadfit.report.printable import printable

Progress = Callable[[str], None]
ARGUMENTS: ContextVar[list[str]] = ContextVar("arguments")
"""As they were typed."""


def tell(message: str) -> None:
    print(printable(message), file=sys.stderr)


def width() -> int:
    return min(max(shutil.get_terminal_size((100, 24)).columns, 60), 100)


@contextmanager
def progress(wanted: bool = True) -> Iterator[Progress]:
    """A function that says what is being done, beside a spinner and a clock. Silent unless on a terminal."""
    if not (wanted and sys.stderr.isatty()):
        yield lambda message: None
        return
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = SpinnerColumn(), TextColumn("{task.description}", markup=False), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as display:
        task = display.add_task("Starting", total=None)
        yield lambda message: display.update(task, description=message, refresh=True)
