"""Opening a file, whatever its format and however it is packed. Its content tells both."""

import re
import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from steadfit.atomic import read_at_most
from steadfit.data.kinds import suggestion
from steadfit.tables import typed
from steadfit.tables.choice import Found, chosen, tables_in
from steadfit.tables.converted import open_arff, open_json_lines, workbook_tables
from steadfit.tables.libsvm import LibsvmTable, is_libsvm
from steadfit.tables.packing import MAX_BYTES, packer_of, unpacked
from steadfit.tables.table import Kinds, OpenTable, ReadOptions, Table
from steadfit.tables.text import SAMPLE_BYTES, TextTable, decode

_NOT_READ = {
    "a Stata file": rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01\0",
    "an SPSS file": rb"\$FL[23]@",
    "a SAS file": rb"\0{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}LIB",
    "an R data file": rb"RD[XA]\d\n|X\n\0\0\0",
    "an HDF5, NetCDF or MATLAB file": rb"\x89HDF|CDF[\x01\x02\x05]|MATLAB \d\.\d MAT-file",
    "a NumPy file": rb"\x93NUMPY",
    "an SQLite database": rb"SQLite format 3\0",
    "an Avro file": rb"Obj\x01",
    "a 7z or RAR archive": rb"7z\xbc\xaf|Rar!\x1a",
    "a PDF document": rb"%PDF-",
    "an HTML or XML page": rb"(?i)(\xef\xbb\xbf)?\s*<(\?xml|!doctype|html|table)\b",
    "JSON that is not one object on each line": rb'(\xef\xbb\xbf)?\s*(\[\s*[{\[]|\{\s*\n\s*")',
}
_ARFF = re.compile(r"(?:[ \t]*+(?:%.*)?\n)*+[ \t]*@relation\b", re.I)
_MARKDOWN_RULE = re.compile(r"^ *[|+](?: *:?-+:? *[|+])+ *$", re.M)
_OUTER_BARS = re.compile(r"^ *\||\| *$", re.M)


def open_table(path: str | Path, options: ReadOptions) -> OpenTable:
    """The table in a file, or on standard input if `path` is "-". The file is held in memory."""
    data, options = unpacked(_bytes_of(path), options)
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return chosen(workbook_tables(data, options), options)
    if _is_parquet(data):
        return chosen([Found(partial(typed.ParquetTable, data, options))], options)
    if data.startswith((b"ARROW1\0", b"ORC")) and b"\0" in data:
        return chosen([Found(partial(typed.open_columnar, data, options))], options)
    if other := _format_not_read(data):
        raise ValueError(f"This is {other}, which steadfit does not read. Save the table as CSV or Parquet.")
    text, notes = decode(data, options.encoding)
    del data
    if text.count("\0", 0, 1000) > len(text[:1000]) / 4:
        raise ValueError(
            "This is not a table: it is not text, a workbook or Parquet. For text, try --encoding utf-16-le."
        )
    return chosen(_text_tables(text, options, notes), options)


def _text_tables(text: str, options: ReadOptions, notes: Sequence[str]) -> list[Found]:
    match _syntax(text, options):
        case "JSON lines":
            return [Found(partial(open_json_lines, text, options, notes))]
        case "ARFF":
            return [Found(partial(open_arff, text, options, notes))]
        case "LIBSVM":
            return [Found(partial(LibsvmTable, text))]
        case "Markdown":
            return tables_in(_OUTER_BARS.sub("", text), replace(options, separator="|"), notes)
    return tables_in(text, options, notes)


def open_on_disk(path: Path, options: ReadOptions, may_be_empty: bool) -> OpenTable | None:
    """The same table, without holding its rows. None if it may be a header alone, and is."""
    with path.open("rb") as file:
        head = file.read(SAMPLE_BYTES)
    if _is_parquet(head):
        return typed.ParquetTable(path, options)
    # Workbooks, binary tables and UTF-16 hold zero bytes; no other text does.
    if b"\0" in head or packer_of(head) or b"\n" not in head or _format_not_read(head):
        return _Reopened(path, options)
    text, notes = decode(
        head if len(head) < SAMPLE_BYTES else head[: head.rfind(b"\n") + 1], options.encoding
    )
    if (syntax := _syntax(text, options)) == "LIBSVM":
        raise ValueError("LIBSVM files are not read in parts. In Python, fit them as a sparse matrix.")
    if syntax or options.table or (len(head) < SAMPLE_BYTES and len(tables_in(text, options)) > 1):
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
