"""Separated or aligned text, in memory or on disk. It is cut between rows, and parsed a stretch at a time."""

import io
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, islice
from pathlib import Path
from types import MappingProxyType
from typing import BinaryIO, NamedTuple

import numpy as np

from steadfit.tables.blocks import BlockParser
from steadfit.tables.layout import TextLayout, find_layout
from steadfit.tables.table import Kinds, OpenTable, ReadOptions, Table

MAX_LINE_BYTES = 8_000_000
PIECE_BYTES = 8_000_000
# Formats are decided on this much text, in windows from across the file, since its start may be untypical.
SAMPLE_BYTES = 1_000_000
WINDOWS = 50
_LONG_LINE = f"A line is over {MAX_LINE_BYTES:,} bytes long, which is the limit."


class Stretch(NamedTuple):
    """Whole rows, by their place among the bytes of a text."""

    content: bytes | Path
    """Text that was decoded, as UTF-8; or a file as it was saved."""
    start: int
    stop: int
    first_line: int

    def cut(self, size: int) -> Iterator["Stretch"]:
        """Shorter stretches, of about that many bytes each."""
        content, start, stop, line = self
        with _binary(content) as file:
            while start < stop:
                file.seek(start)
                data = _whole_rows(file, size)[: stop - start]
                if not data:
                    raise ValueError("The file became shorter while it was read.")
                yield Stretch(content, start, start + len(data), line)
                start, line = start + len(data), line + _count(data, "\n")

    def decoded(self, encoding: str | None) -> tuple[str, list[str]]:
        with _binary(self.content) as file:
            file.seek(self.start)
            data = file.read(self.stop - self.start)
        if isinstance(self.content, Path):
            return decode(data, encoding, self.first_line)
        return data.decode(), []


class TextTable(OpenTable):
    kinds: Kinds = MappingProxyType({})
    """Those that the file declares."""

    def __init__(
        self,
        text: str,
        options: ReadOptions,
        notes: Sequence[str] = (),
        layout: TextLayout | None = None,
        path: Path | None = None,
    ) -> None:
        """With `path`, the text is only the start of that file, and the rows stay on disk."""
        data = text.encode(errors="backslashreplace")
        blank = len(text) - len(text.lstrip("\n"))
        self.layout = layout or find_layout(_head(data, options.header or blank), options)
        self.options = options
        self.names, self.notes = list(self.layout.names), [*notes, *self.layout.notes]
        self.style = (self.layout.separator, *self.names)
        with _binary(path or data) as file:
            start = sum(map(len, islice(file, self.layout.first_line - 1)))
            stop = _end_of_data(file, self.layout.separator)
        self._body = Stretch(path or data, start, stop, self.layout.first_line)
        # In memory, half as much is parsed at once, since the whole table is held too.
        self.stretches = list(self._body.cut(PIECE_BYTES if path else PIECE_BYTES // 2))

    def read(self, names: Sequence[str], kinds: Kinds) -> Table:
        every = self._body.stop // SAMPLE_BYTES + 1
        parser = self.parser(names, kinds, islice(self._body.cut(SAMPLE_BYTES // WINDOWS), 0, None, every))
        table = parsed(parser, self.stretches)
        table.notes[:0] = parser.notes
        return table

    def parser(self, names: Sequence[str], kinds: Kinds, windows: Iterable[Stretch]) -> BlockParser:
        samples = ((window.decoded(self.options.encoding)[0], window.first_line) for window in windows)
        return BlockParser(self.layout, self.options).for_columns(names, {**self.kinds, **kinds}, samples)


def windows_across(tables: Sequence[TextTable]) -> list[Stretch]:
    """The starts of stretches from across some files on disk."""
    every = [stretch for table in tables for stretch in table.stretches]
    chosen = every[:: len(every) // WINDOWS + 1]
    size = max(SAMPLE_BYTES // max(len(chosen), 1), 40 * len(tables[0].names))
    return [next(stretch.cut(size)) for stretch in chosen]


def parsed(parser: BlockParser, stretches: Iterable[Stretch]) -> Table:
    parts = []
    for stretch in stretches:
        text, notes = stretch.decoded(parser.options.encoding)
        parts.append(parser(text, stretch.first_line))
        parts[-1].notes += notes
    table = parts[0] if len(parts) == 1 else Table.joined(parts or [parser("", 1)])
    broken = [fault for fault in table.faults if fault.column is None]
    if len(broken) > max(3, 0.1 * len(table)):
        raise ValueError(
            f"{len(broken):,} of {len(table):,} rows do not fit the table; on line {broken[0].line}, "
            f"{broken[0].problem}. Check that line, or give --separator or --header LINE."
        )
    return table


def decode(data: bytes, encoding: str | None, first_line: int = 1) -> tuple[str, list[str]]:
    """The text, with every kind of line end as a newline, and a note if its code page was assumed."""
    from charset_normalizer import from_bytes

    _refuse_long_lines(data)
    # A table has too few words to tell code pages apart: given them all, it takes Température for Chinese.
    choices = [encoding.removesuffix("-sig")] if encoding else ["utf_8", "utf_16", "cp1252"]
    matches = from_bytes(data, cp_isolation=choices, threshold=100, preemptive_behaviour=False)
    match = max(matches, key=lambda match: "utf_8" in match.could_be_from_charset, default=None)
    is_utf8 = not data or (match is not None and "utf_8" in match.could_be_from_charset)
    if not is_utf8 and encoding in (None, "utf-8", "utf-8-sig"):
        _refuse_damaged_utf8(data, first_line)
    if match is None:
        raise ValueError(
            f"This is not text in {' or '.join(choices)}. If it is text, give its code page with --encoding."
        )
    note = (
        f"The text is not UTF-8, and was read as {match.encoding}. If its letters look wrong, "
        "give its code page with --encoding, such as cp1251 or cp949."
    )
    certain = encoding or is_utf8 or match.bom
    return str(match).replace("\r\n", "\n").replace("\r", "\n"), [] if certain else [note]


def _refuse_damaged_utf8(data: bytes, first_line: int) -> None:
    """For the sake of a few stray bytes, another code page would garble every accent."""
    text = data.decode(errors="replace")
    if 0 < 2 * text.count("\ufffd") <= len(text) - len(text.encode("ascii", "ignore")):
        line = first_line + text.count("\n", 0, text.find("\ufffd"))
        raise ValueError(
            f"Line {line} holds a byte that is not UTF-8, unlike the rest. Mend it, or give --encoding."
        )


def _refuse_long_lines(data: bytes) -> None:
    start = 0
    while (stop := start + MAX_LINE_BYTES + 1) <= len(data):
        if (end := max(data.rfind(b"\n", start, stop), data.rfind(b"\r", start, stop))) < 0:
            raise ValueError(_LONG_LINE)
        start = end + 1


def _binary(content: bytes | Path) -> BinaryIO:
    return content.open("rb") if isinstance(content, Path) else io.BytesIO(content)


def _count(data: bytes, character: str) -> int:
    """Several times quicker than `data.count`."""
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord(character)))


def _whole_rows(file: BinaryIO, size: int) -> bytes:
    """That many bytes, and more up to a line end: one outside quotes, if it is near."""
    parts = [file.read(size)]
    quotes = _count(parts[0], '"')
    for _ in range(200):
        parts.append(file.readline(MAX_LINE_BYTES + 2))
        if len(parts[-1]) > MAX_LINE_BYTES + 1:
            raise ValueError(_LONG_LINE)
        quotes += parts[-1].count(b'"')
        if quotes % 2 == 0:
            return b"".join(parts)
    return b"".join(parts[:2])


def _head(data: bytes, header: int) -> str:
    """Where the layout is sought: 1,000 lines below the header, or as few as 10 if they are long."""
    ends = list(accumulate(map(len, islice(io.BytesIO(data), header + 1000)), initial=0))
    size = max(min(ends[-1], SAMPLE_BYTES), *ends[: header + 11])
    return _whole_rows(io.BytesIO(data), size - 1).decode()


def _end_of_data(file: BinaryIO, separator: str) -> int:
    """Where the empty rows at the end begin."""
    for start in range(file.seek(0, io.SEEK_END) // 65_536 * 65_536, -1, -65_536):
        file.seek(start)
        if data := file.read(65_536).rstrip(f"\r\n {separator}".encode()):
            return file.seek(start + len(data)) + len(file.readline())
    return 0
