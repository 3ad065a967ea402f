"""The files that a command reads and writes."""

import codecs
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

from steadfit.atomic import replacing
from steadfit.cli.options import FileOptions
from steadfit.cli.terminal import Progress
from steadfit.data.cluster import Runner, later, require_dask
from steadfit.data.rows import Result
from steadfit.tables.pieces import Piece, TableFiles, needs_streaming, would_read
from steadfit.tables.table import ReadOptions, Table

CONNECT_SECONDS = 10
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_NOT_CSV = re.compile(r"\.(xls[xmb]?|ods|parquet|feather|orc|jsonl?|html|tsv|gz|bz2|xz|zst|zip)", re.I)


@contextmanager
def opened(
    options: FileOptions, progress: Progress, keep_empty_rows: bool = False, wanted: Iterable[str | None] = ()
) -> Iterator[tuple[TableFiles, int]]:
    """The table, and how many pieces can be worked on at once: by threads here, or on the cluster.

    `wanted` are the columns that the command was given, by which one of a file's tables is chosen.
    """
    names = tuple(name for given in wanted if given for name in {given, *given.split(",")})
    reading = _read_options(options, keep_empty_rows, names)
    streamed = bool(options.scheduler) or needs_streaming(options.file)
    with ExitStack() as stack:
        at_once = os.cpu_count() or 1
        if streamed:
            require_dask()
        if options.scheduler:
            client = require_dask("distributed").Client(options.scheduler, timeout=CONNECT_SECONDS)
            at_once = max(sum(stack.enter_context(client).nthreads().values()), 1)
        progress("Reading the table")
        yield TableFiles(options.file, reading, streamed), at_once


def _read_options(options: FileOptions, keep_empty_rows: bool, wanted: tuple[str, ...]) -> ReadOptions:
    separator = options.separator and _SEPARATOR_NAMES.get(options.separator, options.separator)
    if separator is not None and (len(separator) != 1 or separator in '"\n\r'):
        raise ValueError(f"--separator must be one character, 'tab' or 'space'; got {separator!r}.")
    try:
        encoding = options.encoding and codecs.lookup(options.encoding).name
    except LookupError:
        raise ValueError(
            f"--encoding: {options.encoding!r} is not known. Examples: cp1251, shift_jis, gbk."
        ) from None
    as_typed = options.header, options.decimal, options.dates, options.sheet
    return ReadOptions(
        separator, encoding, *as_typed, tuple(options.missing), keep_empty_rows, options.table, wanted
    )


def for_each_piece(
    function: Callable[[Table, str | None], Result],
    files: TableFiles,
    pieces: list[Piece],
    at_once: int,
    progress: Progress,
    doing: str = "Predicting",
) -> Iterator[Result]:
    """The result for each piece that has rows, in order, and only a few pieces ahead of the caller."""
    empty = True
    for first in range(0, len(pieces), at_once):
        batch = pieces[first : first + at_once]
        if files.streamed:
            progress(f"{doing} piece {first + 1:,} of {len(pieces):,}")
            done = Runner().compute([later(partial(_applied, function, piece)) for piece in batch])
        else:
            done = [_applied(function, piece) for piece in batch]
        for piece, (result, notes) in zip(batch, done, strict=True):
            files.add_notes(piece.label, notes)
            if result is not None:
                empty = False
                yield result
    if empty:
        raise ValueError("The file has no rows of data.")


def _applied(
    function: Callable[[Table, str | None], Result], piece: Piece
) -> tuple[Result | None, list[str]]:
    with piece.table() as table:
        return function(table, piece.label) if len(table) else None, table.notes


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
        if flag not in ("save", "report") and _NOT_CSV.fullmatch(path.suffix):
            raise ValueError(f"--{flag} writes CSV, not {path.suffix}. Name the file {path.stem + '.csv'!r}.")
        if "-" in inputs and _is_standard_input(path):
            raise ValueError(f"--{flag} would write over {str(path)!r}, which is an input.")
        for name in inputs:
            if needs_streaming(name) and not Path(name).is_file() and would_read(name, path):
                raise ValueError(f"--{flag}: {str(path)!r} is within the input {name!r}. Write it elsewhere.")
        for other, role in taken.items():
            if other == path.resolve() or (path.exists() and other.exists() and path.samefile(other)):
                raise ValueError(f"--{flag} would write over {str(path)!r}, which is {role}.")
        taken[path.resolve()] = f"also given to --{flag}"


def write_text(path: Path, text: str) -> None:
    with replacing(path) as file:
        file.write(text)


def _is_standard_input(path: Path) -> bool:
    with suppress(OSError):  # Standard input need not be a file.
        return path.is_file() and os.path.samestat(path.stat(), os.fstat(sys.stdin.fileno()))
    return False
