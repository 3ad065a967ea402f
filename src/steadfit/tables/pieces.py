"""A table as pieces that can each be read alone. A file that is held in memory is a single piece."""

import glob
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from fnmatch import fnmatch
from functools import partial
from itertools import islice, takewhile
from pathlib import Path
from urllib.parse import unquote

import numpy as np

from steadfit.tables.blocks import BlockParser
from steadfit.tables.formats import SampledCells
from steadfit.tables.libsvm import LibsvmTable, every_libsvm_name
from steadfit.tables.sources import open_on_disk, open_table
from steadfit.tables.table import Kinds, OpenTable, ReadOptions, Table
from steadfit.tables.text import TextTable, parsed, windows_across
from steadfit.tables.totals import without_totals
from steadfit.tables.typed import ParquetTable

STREAM_ABOVE_BYTES = 500_000_000
MOST_PIECE_NOTES = 10
_PARTITION, _HIVE_NULL = re.compile(r"([^/=]+)=([^/]*)/"), "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class Piece:
    """When streamed it can be pickled, and read in any process that sees the files."""

    read: Callable[[], Table]
    label: str | None
    """How messages name its file, if there are several."""
    drop_totals: bool
    quick: bool
    """Whether reading it again costs little."""
    earlier: Sequence[Callable[[], Table]] = ()
    """The rest of the file that this piece ends, which a row of totals sums too."""

    @contextmanager
    def table(self) -> Iterator[Table]:
        """An error in reading or using the table names its file."""
        with _blaming(self.label):
            yield without_totals(self.read(), self.earlier) if self.drop_totals else self.read()


class TableFiles:
    """The file or files that a command was given."""

    def __init__(self, pattern: str, options: ReadOptions, streamed: bool = False) -> None:
        paths = matching_files(pattern) if streamed else [Path(pattern)]
        folder = os.path.commonpath([path.parent for path in paths])
        self.paths, self.streamed, self.several = paths, streamed, len(paths) > 1
        self.title = pattern if self.several else "standard input" if pattern == "-" else paths[0].name
        self._files: dict[str | None, OpenTable] = {}
        folders = []
        for path in paths:
            label = str(path.relative_to(folder)) if self.several else None
            with _blaming(label):
                file = open_on_disk(path, options, self.several) if streamed else open_table(pattern, options)
            if file:
                self._files[label] = file
                folders.append(dict(_PARTITION.findall(path.as_posix())))
        if not self._files:
            raise ValueError("The files have no rows of data.")
        first = next(iter(self._files.values()))
        self.index, self._libsvm, self._options = first.index, isinstance(first, LibsvmTable), options
        self._partitions = _partitions(folders if streamed else [], first.names, options.wanted)
        self.names = [*self._partitions, *first.names]
        self.default_target = "y" if self._libsvm else self.names[-1]
        self._notes = [note for file in self._files.values() for note in file.notes]
        self._piece_notes: dict[str, None] = {}
        if self._partitions:
            self._notes.append(f"Read from the names of folders: {', '.join(map(repr, self._partitions))}.")

    @property
    def readable_names(self) -> list[str]:
        return every_libsvm_name() if self._libsvm else self.names

    @property
    def notes(self) -> list[str]:
        """What was decided in opening the files and, as far as `add_notes` has told, in reading them."""
        most = MOST_PIECE_NOTES if self.streamed else None
        return [*dict.fromkeys(self._notes), *islice(self._piece_notes, most)]

    def add_notes(self, label: str | None, notes: Sequence[str]) -> None:
        own = (note for note in notes if note not in self._notes)
        self._piece_notes |= dict.fromkeys(f"{label}: {note}" if label else note for note in own)

    def pieces(self, names: Sequence[str], kinds: Kinds, drop_totals: bool = False) -> list[Piece]:
        """The named columns of all rows, in order. Every call cuts them at the same places."""
        self._notes += [
            f"Column {name!r} is the table's index, and was not used. In a fit, --features keeps it."
            for name in self.index
            if name not in names
        ]
        if not self.streamed:
            return [Piece(partial(self._files[None].read, names, kinds), None, drop_totals, False)]
        cells = SampledCells(self._partitions, [0] * len(self._files), ",", self._options)
        forms = {name: cells.format_of(name, kinds.get(name)) for name in names if name in self._partitions}
        constants = {name: form.convert(self._partitions[name])[0] for name, form in forms.items()}
        names = [name for name in names if name not in constants]
        pieces: list[Piece] = []
        parsers: dict[tuple[str, ...], BlockParser] = {}
        for at, (label, file) in enumerate(self._files.items()):
            if absent := [name for name in names if name not in file.names]:
                first = next(iter(self._files))
                raise ValueError(f"{label} has no column {absent[0]!r}, though {first} has.")
            readers: Sequence[Callable[[], Table]]
            if isinstance(file, TextTable):
                if file.style not in parsers:
                    parsers[file.style] = parser = self._parser(file, names, kinds)
                    # Later files must read each column as the same kind.
                    kinds = {name: form.kind for name, form in parser.formats.items()}
                parser = replace(parsers[file.style], layout=file.layout)
                readers = [partial(parsed, parser, [stretch]) for stretch in file.stretches]
            else:
                readers = file.readers(names, kinds)
            own = {name: values[at : at + 1] for name, values in constants.items()}
            readers = [partial(_with_constants, read, own) for read in readers]
            quick = isinstance(file, ParquetTable)
            pieces += [Piece(read, label, False, quick) for read in readers]
            if drop_totals and readers:
                pieces[-1] = replace(pieces[-1], drop_totals=True, earlier=readers[:-1])
        if not pieces:
            raise ValueError("The file has no rows of data.")
        return pieces

    def release(self) -> None:
        """Free the memory of a file that will not be read again."""
        self._files.clear()

    def _parser(self, file: TextTable, names: Sequence[str], kinds: Kinds) -> BlockParser:
        """With the formats that show across all files of the same style."""
        texts = (other for other in self._files.values() if isinstance(other, TextTable))
        parser = file.parser(
            names, kinds, windows_across([text for text in texts if text.style == file.style])
        )
        self._notes += parser.notes
        return parser


def _partitions(
    folders: list[dict[str, str]], names: Sequence[str], wanted: Sequence[str]
) -> dict[str, list[str]]:
    """Hive's columns, as in year=2024/, with a cell for each file. One that is constant must be asked for."""
    keys = dict.fromkeys(key for own in folders for key in own if key not in names)
    cells = {key: [unquote(own.get(key, "")).replace(_HIVE_NULL, "") for own in folders] for key in keys}
    return {key: values for key, values in cells.items() if len(set(values)) > 1 or key in wanted}


def _with_constants(read: Callable[[], Table], constants: dict[str, np.ndarray]) -> Table:
    table = read()
    table.columns |= {name: value.repeat(len(table)) for name, value in constants.items()}
    return table


def needs_streaming(pattern: str) -> bool:
    path = Path(pattern)
    if not path.exists():
        return glob.has_magic(pattern)
    return path.is_dir() or path.stat().st_size > STREAM_ABOVE_BYTES


def matching_files(pattern: str) -> list[Path]:
    """A file, the files under a folder, or those that match. _SUCCESS and _temporary/ hold no data."""
    if pattern == "-":
        raise ValueError("Standard input cannot be read by a cluster; save the table to a file.")
    given = Path(pattern)
    if given.is_file():
        return [given.absolute()]
    found = (Path(name).absolute() for name in glob.glob(_as_pattern(pattern), recursive=True))
    files = [path for path in found if not _hidden(path, pattern) and path.is_file() and path.stat().st_size]
    if not files:
        raise ValueError(f"No file with data matches {pattern!r}.")
    # Numbers within names count as numbers, so that part.2 comes before part.10.
    return sorted(files, key=lambda path: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path)))


def would_read(pattern: str, path: Path) -> bool:
    """Whether a folder or a pattern takes in this file, now or once it has been written."""
    wanted, file = os.path.realpath(_as_pattern(pattern)), path.resolve()
    # In fnmatch a star crosses folders, as only ** should.
    if fnmatch(str(file), wanted.replace(f"**{os.sep}", "*")) if "**" in wanted else file.match(wanted):
        return not _hidden(file, os.path.realpath(pattern))
    return path.exists() and any(map(path.samefile, matching_files(pattern)))


def _as_pattern(pattern: str) -> str:
    return os.path.join(glob.escape(os.path.abspath(pattern)), "**") if os.path.isdir(pattern) else pattern


def _hidden(path: Path, pattern: str) -> bool:
    """Folders that the user spelled out are entered, whatever their names."""
    parts, folder = Path(os.path.abspath(pattern)).parts, os.path.isdir(pattern)
    named = len(list(takewhile(lambda part: folder or not glob.has_magic(part), parts)))
    return any(part.startswith("_") for part in Path(os.path.abspath(path)).parts[named:])


@contextmanager
def _blaming(label: str | None) -> Iterator[None]:
    try:
        yield
    except (ValueError, OSError) as error:
        if label is None:
            raise
        raise ValueError(f"{label}: {error}") from error
