"""Stretches of files that can each be read alone, in any process that sees the files."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, NamedTuple, Protocol

import numpy as np

from steadfit.tables.blocks import BlockParser
from steadfit.tables.decoding import Decoded, decode
from steadfit.tables.delimited import check_rows_fit
from steadfit.tables.options import ReadOptions
from steadfit.tables.sources import open_table
from steadfit.tables.table import Kinds, Table
from steadfit.tables.typed import parquet_file, table_of_frame

TEXT_BYTES = 8_000_000
PARQUET_CELLS = 4_000_000


class Piece(Protocol):
    @property
    def path(self) -> Path: ...

    def read(self) -> Table: ...


class Stretch(NamedTuple):
    """Whole lines, by their place among a file's bytes."""

    start: int
    size: int
    first_line: int

    def text(self, path: Path, encoding: str | None, most: int | None = None) -> Decoded:
        with path.open("rb") as file:
            file.seek(self.start)
            data = file.read(min(self.size, most or self.size))
        return decode(data if len(data) == self.size else data[: _rows_end(data) or None], encoding)


def stretches(file: BinaryIO, first_line: int, separator: str) -> Iterator[Stretch]:
    """The file from that line on, cut between rows, without the empty rows at its end."""
    file.seek(tail := max(file.seek(0, os.SEEK_END) - TEXT_BYTES, 0))
    file.seek(tail + len(file.read().rstrip(f"\r\n {separator}".encode())))
    end = file.tell() + len(file.readline())
    file.seek(0)
    for _ in range(first_line - 1):
        file.readline()
    start = file.tell()
    while data := file.read(max(min(TEXT_BYTES, end - start), 0)):
        size = len(data) if start + len(data) == end else _rows_end(data)
        if not size:
            raise ValueError(f"Line {first_line} is over {TEXT_BYTES:,} bytes long, which is the limit.")
        yield Stretch(start, size, first_line)
        start, first_line = file.seek(start + size), first_line + data.count(b"\n", 0, size)


def _rows_end(data: bytes) -> int:
    """After the last line end that is outside quotes, if one is near."""
    last = end = data.rfind(b"\n") + 1
    quotes = data.count(b'"', 0, end) if b'"' in data else 0
    for _ in range(200):
        if quotes % 2 == 0:
            return end or last
        end, later = data.rfind(b"\n", 0, end - 1) + 1, end
        quotes -= data.count(b'"', end, later)
    return last


@dataclass(frozen=True)
class TextPiece:
    path: Path
    stretch: Stretch
    encoding: str | None
    parse: BlockParser

    def read(self) -> Table:
        text, notes = self.stretch.text(self.path, self.encoding)
        table = self.parse(text, self.stretch.first_line)
        table.notes += notes
        check_rows_fit(table)
        return table


@dataclass(frozen=True)
class ParquetPiece:
    path: Path
    groups: range
    first_row: int
    names: Sequence[str]
    kinds: Kinds
    options: ReadOptions

    def read(self) -> Table:
        with parquet_file(self.path) as file:
            frame = file.read_row_groups(self.groups, list(self.names), use_threads=False)
        return table_of_frame(frame, self.kinds, self.first_row + np.arange(len(frame)), self.options)


def parquet_pieces(
    path: Path, sizes: Sequence[int], names: Sequence[str], kinds: Kinds, options: ReadOptions
) -> Iterator[Piece]:
    """`sizes` are the rows in each row group. Small groups are read together."""
    first_group, first_row, rows = 0, 1, 0
    for group, size in enumerate(sizes, 1):
        rows += size
        if rows and (group == len(sizes) or rows * len(names) >= PARQUET_CELLS):
            yield ParquetPiece(path, range(first_group, group), first_row, names, kinds, options)
            first_group, first_row, rows = group, first_row + rows, 0


@dataclass(frozen=True)
class WholeFile:
    """For formats that cannot be entered midway, such as packed text and workbooks."""

    path: Path
    options: ReadOptions
    names: Sequence[str]
    kinds: Kinds

    def read(self) -> Table:
        return open_table(self.path, self.options).read(self.names, self.kinds)
