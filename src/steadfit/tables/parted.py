"""A table in many files, or in one that is too large to read whole."""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import takewhile
from pathlib import Path
from typing import Any

from steadfit.tables.blocks import BlockParser
from steadfit.tables.decoding import decode
from steadfit.tables.delimited import WINDOWS, DelimitedText, block_parser
from steadfit.tables.layout import TextLayout
from steadfit.tables.libsvm import is_libsvm
from steadfit.tables.options import ReadOptions
from steadfit.tables.pieces import Piece, Stretch, TextPiece, WholeFile, parquet_pieces, stretches
from steadfit.tables.sources import format_not_read, has_own_syntax, is_parquet, open_table
from steadfit.tables.table import Kinds
from steadfit.tables.typed import index_notes, names_and_index, parquet_file

HEAD_BYTES = 1_000_000


def matching_files(pattern: str) -> list[Path]:
    """A file, the files under a folder, or those that match. _SUCCESS and _temporary/ hold no data."""
    if pattern == "-":
        raise ValueError("Standard input cannot be read by a cluster; save the table to a file.")
    given = Path(pattern)
    if given.is_file():
        return [given.absolute()]
    wanted = str(Path(glob.escape(pattern), "**")) if given.is_dir() else pattern
    found = (Path(name).absolute() for name in glob.glob(wanted, recursive=True))
    # Folders that the user spelled out are entered, whatever their names.
    named = len(
        list(takewhile(lambda part: given.is_dir() or not glob.has_magic(part), given.absolute().parts))
    )
    shown = (path for path in found if not any(part.startswith("_") for part in path.parts[named:]))
    files = [path for path in shown if path.is_file() and path.stat().st_size]
    if not files:
        raise ValueError(f"No file with data matches {pattern!r}.")
    # Numbers within names count as numbers, so that part.2 comes before part.10.
    return sorted(files, key=lambda path: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path)))


@dataclass
class _File:
    path: Path
    names: list[str]
    row_groups: list[int] | None = None
    layout: TextLayout | None = None
    stretches: list[Stretch] = field(default_factory=list)
    index: Sequence[str] = ()
    notes: Sequence[str] = ()


class PartedTable:
    def __init__(self, pattern: str, options: ReadOptions) -> None:
        paths = matching_files(pattern)
        self.options, self.several = options, len(paths) > 1
        self._folder = Path(os.path.commonpath([path.parent for path in paths]))
        self._files = []
        for path in paths:
            with blaming(self.label(path)):
                self._files += _opened(path, options, self.several)
        if not self._files:
            raise ValueError("The files have no rows of data.")
        self.names, self.index = self._files[0].names, self._files[0].index
        self.default_target = self.names[-1]
        self.notes = list(dict.fromkeys(note for file in self._files for note in file.notes))
        if any("=" in folder for path in paths for folder in path.relative_to(self._folder).parts[:-1]):
            self.notes.append("Values in folder names, as in year=2024, were not read as columns.")

    def label(self, path: Path) -> str | None:
        """How messages name a file, if there are several."""
        return str(path.relative_to(self._folder)) if self.several else None

    def pieces(self, names: Sequence[str], kinds: Kinds) -> list[Piece]:
        """The named columns of all rows, in order."""
        pieces: list[Piece] = []
        parsers: dict[Any, BlockParser] = {}
        self.notes += [note for note in index_notes(self.index, names) if note not in self.notes]
        for file in self._files:
            if absent := [name for name in names if name not in file.names]:
                first = self.label(self._files[0].path)
                raise ValueError(f"{self.label(file.path)} has no column {absent[0]!r}, though {first} has.")
            if file.row_groups is not None:
                pieces += parquet_pieces(file.path, file.row_groups, names, kinds, self.options)
            elif layout := file.layout:
                if _style(layout) not in parsers:
                    parse = block_parser(layout, self._windows(layout), names, kinds, self.options)
                    parsers[_style(layout)] = parse
                    kinds = {name: form.kind for name, form in parse.formats.items()}
                    self.notes += [note for note in parse.notes if note not in self.notes]
                parse = replace(parsers[_style(layout)], layout=layout)
                pieces += [
                    TextPiece(file.path, part, self.options.encoding, parse) for part in file.stretches
                ]
            else:
                pieces.append(WholeFile(file.path, self.options, names, kinds))
        if not pieces:
            raise ValueError("The file has no rows of data.")
        return pieces

    def _windows(self, layout: TextLayout) -> list[tuple[str, int]]:
        """Short stretches from across all files that are written alike, to tell how their cells are."""
        alike = [file for file in self._files if file.layout and _style(file.layout) == _style(layout)]
        every = [(file.path, stretch) for file in alike for stretch in file.stretches]
        chosen = every[:: len(every) // WINDOWS + 1]
        most = max(HEAD_BYTES // max(len(chosen), 1), 40 * len(layout.names))
        return [(part.text(path, self.options.encoding, most).text, part.first_line) for path, part in chosen]


@contextmanager
def blaming(label: str | None) -> Iterator[None]:
    try:
        yield
    except (ValueError, OSError) as error:
        if label is None:
            raise
        raise ValueError(f"{label}: {error}") from error


def _style(layout: TextLayout) -> tuple[Any, ...]:
    return layout.separator, layout.names


def _opened(path: Path, options: ReadOptions, may_be_empty: bool) -> list[_File]:
    with path.open("rb") as file:
        head = file.read(HEAD_BYTES)
        if is_parquet(head):
            return [_parquet(path)]
        # Packed files, workbooks and UTF-16 hold zero bytes; no other text does.
        if b"\0" in head or b"\n" not in head or format_not_read(head):
            return [_whole(path, options)]
        whole_lines = head if len(head) < HEAD_BYTES else head[: head.rfind(b"\n") + 1]
        text, notes = decode(whole_lines, options.encoding)
        if options.separator is None and has_own_syntax(text):
            return [_whole(path, options)]
        if options.separator is None and is_libsvm(text):
            raise ValueError("LIBSVM files are not read in parts. In Python, fit them as a sparse matrix.")
        if may_be_empty and "\n" not in text.strip() and not re.search(r"(^|[\s,;|])[-.]?\d", text):
            return []  # A header alone.
        layout = DelimitedText(text, options).layout
        cut = list(stretches(file, layout.first_line, layout.separator))
        return [_File(path, list(layout.names), None, layout, cut, notes=(*notes, *layout.notes))]


def _whole(path: Path, options: ReadOptions) -> _File:
    table = open_table(path, options)
    return _File(path, table.names, index=table.index, notes=table.notes)


def _parquet(path: Path) -> _File:
    with parquet_file(path) as file:
        sizes = [file.metadata.row_group(group).num_rows for group in range(file.num_row_groups)]
        names, index = names_and_index(file.schema_arrow)
        return _File(path, names, sizes, index=index)
