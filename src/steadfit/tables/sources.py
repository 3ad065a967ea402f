"""Opening a file, whatever its format and however it is packed. Its content tells both."""

import io
import re
import sys
from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import IO

from steadfit.atomic import read_at_most
from steadfit.data.kinds import suggestion
from steadfit.tables import typed
from steadfit.tables.converted import open_json_lines, open_workbook
from steadfit.tables.libsvm import LibsvmTable, is_libsvm
from steadfit.tables.table import Kinds, OpenTable, ReadOptions, Table
from steadfit.tables.text import SAMPLE_BYTES, TextTable, decode

MAX_BYTES = 1_000_000_000
_PACKERS = {"gzip": rb"\x1f\x8b", "bz2": rb"BZh\d1AY", "lzma": rb"\xfd7zXZ", "zipfile": rb"PK\x03\x04"}
_WORKBOOK_PARTS = {"[Content_Types].xml", "mimetype"}
_NO_TABLE = re.compile(r"/$|(^|/)([._]|readme|licen[cs]e)|\.(pdf|names)$", re.I)
_NOT_READ = {
    "a Stata file": rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01\0",
    "an SPSS file": rb"\$FL[23]@",
    "a SAS file": rb"\0{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}LIB",
    "an R data file": rb"RD[XA]\d\n|X\n\0\0\0",
    "an HDF5, NetCDF or MATLAB file": rb"\x89HDF|CDF[\x01\x02\x05]|MATLAB \d\.\d MAT-file",
    "a NumPy file": rb"\x93NUMPY",
    "an SQLite database": rb"SQLite format 3\0",
    "a PDF document": rb"%PDF-",
    "an HTML or XML page": rb"(?i)(\xef\xbb\xbf)?\s*<(\?xml|!doctype|html|table)\b",
    "JSON that is not one object on each line": rb'(\xef\xbb\xbf)?\s*(\[\s*[{\[]|\{\s*\n\s*")',
}
_ARFF = re.compile(r"(?:[ \t]*+(?:%.*)?\n)*+[ \t]*@relation\b", re.I)
_MARKDOWN_RULE = re.compile(r"^ *[|+](?: *:?-+:? *[|+])+ *$", re.M)
_OUTER_BARS = re.compile(r"^ *\||\| *$", re.M)


def open_table(path: str | Path, options: ReadOptions) -> OpenTable:
    """The table in a file, or on standard input if `path` is "-". The file is held in memory."""
    data = _unpacked(_bytes_of(path))
    if _is_parquet(data):
        return typed.ParquetTable(data, options)
    if data.startswith(b"ARROW1\0"):
        return typed.open_feather(data, options)
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return open_workbook(data, options)
    if other := _format_not_read(data):
        raise ValueError(f"This is {other}, which steadfit does not read. Save the table as CSV or Parquet.")
    text, notes = decode(data, options.encoding)
    del data
    if text.count("\0", 0, 1000) > len(text[:1000]) / 4:
        raise ValueError(
            "This is not a table: it is not text, a workbook or Parquet. For text, try --encoding utf-16-le."
        )
    match _syntax(text, options):
        case "JSON lines":
            return open_json_lines(text, options, notes)
        case "ARFF":
            return typed.open_arff(text, options, notes)
        case "LIBSVM":
            return LibsvmTable(text)
        case "Markdown":
            return TextTable(_OUTER_BARS.sub("", text), replace(options, separator="|"), notes)
    return TextTable(text, options, notes)


def open_on_disk(path: Path, options: ReadOptions, may_be_empty: bool) -> OpenTable | None:
    """The same table, without holding its rows. None if it may be a header alone, and is."""
    with path.open("rb") as file:
        head = file.read(SAMPLE_BYTES)
    if _is_parquet(head):
        return typed.ParquetTable(path, options)
    # Packed files, workbooks and UTF-16 hold zero bytes; no other text does.
    if b"\0" in head or b"\n" not in head or _format_not_read(head):
        return _Reopened(path, options)
    text, notes = decode(
        head if len(head) < SAMPLE_BYTES else head[: head.rfind(b"\n") + 1], options.encoding
    )
    if (syntax := _syntax(text, options)) == "LIBSVM":
        raise ValueError("LIBSVM files are not read in parts. In Python, fit them as a sparse matrix.")
    if syntax:
        return _Reopened(path, options)
    if may_be_empty and "\n" not in text.strip() and not re.search(r"(^|[\s,;|])[-.]?\d", text):
        return None
    return TextTable(text, options, notes, path=path)


class _Reopened(OpenTable):
    """A file that cannot be entered midway, such as packed text or a workbook."""

    def __init__(self, path: Path, options: ReadOptions) -> None:
        table = open_table(path, options)
        self.names, self.index, self.notes = table.names, table.index, table.notes
        self._path, self._options = path, options

    def read(self, names: Sequence[str], kinds: Kinds) -> Table:
        return open_table(self._path, self._options).read(names, kinds)


def _syntax(text: str, options: ReadOptions) -> str | None:
    """The name of the text's format, if it is more than lines of cells."""
    if options.separator is not None:
        return None
    lines = text[:100_000].replace(" ", "").split(maxsplit=10)[:10]
    if 2 * sum(line.startswith('{"') for line in lines) > len(lines):
        return "JSON lines"
    if _ARFF.match(text):
        return "ARFF"
    if is_libsvm(text):
        return "LIBSVM"
    return "Markdown" if _MARKDOWN_RULE.search(text, 0, 100_000) else None


def _is_parquet(head: bytes) -> bool:
    return head.startswith(b"PAR1") and b"\0" in head[:1000]


def _format_not_read(head: bytes) -> str | None:
    return next((name for name, start in _NOT_READ.items() if re.match(start, head[:1000])), None)


def _bytes_of(path: str | Path) -> bytes:
    if str(path) == "-":
        return read_at_most(sys.stdin.buffer, MAX_BYTES, "The table")
    if not (file := Path(path)).exists():
        beside = [entry.name for entry in file.parent.iterdir()] if file.parent.is_dir() else []
        hint = suggestion(file.name, beside)
        raise ValueError(f"There is no file {str(path)!r}. {hint if hint.endswith('?') else ''}".strip())
    with file.open("rb") as plain:
        return read_at_most(plain, MAX_BYTES, "The table", file.stat().st_size)


def _unpacked(data: bytes) -> bytes:
    """The one file within, or the same bytes if they are not packed or are a workbook."""
    packer = next((name for name, start in _PACKERS.items() if re.match(start, data)), None)
    if packer is None:
        return data
    try:
        file = _only_member(data) if packer == "zipfile" else import_module(packer).open(io.BytesIO(data))
        return read_at_most(file, MAX_BYTES, "The table")
    except Exception as error:  # Each packer has error types of its own.
        raise ValueError(f"The file cannot be unpacked: {str(error).rstrip('.')}.") from error


def _only_member(data: bytes) -> IO[bytes]:
    from zipfile import ZipFile

    archive = ZipFile(io.BytesIO(data))
    if _WORKBOOK_PARTS & set(archive.namelist()):
        if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
            raise ValueError(f"The workbook unpacks to over {MAX_BYTES:,} bytes, which is the limit.")
        return io.BytesIO(data)
    tables = [name for name in archive.namelist() if not _NO_TABLE.search(name)]
    if len(tables) != 1:
        listed = f", such as {tables[0]!r} and {tables[1]!r}" if tables else ""
        raise ValueError(f"it holds {len(tables):,} tables{listed}. Unpack it, and name one of them.")
    return archive.open(tables[0])
