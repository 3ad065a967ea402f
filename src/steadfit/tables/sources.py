"""Opening a table, whatever its format."""

import re
import sys
from dataclasses import replace
from pathlib import Path

from steadfit.data.kinds import suggestion
from steadfit.tables import typed
from steadfit.tables.archives import MAX_BYTES, TOO_LARGE, read_limited, unpacked
from steadfit.tables.decoding import decode
from steadfit.tables.delimited import DelimitedText
from steadfit.tables.json_lines import is_json_lines, open_json_lines
from steadfit.tables.libsvm import LibsvmText, is_libsvm
from steadfit.tables.options import ReadOptions
from steadfit.tables.table import OpenTable, Table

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


def open_table(path: str | Path, options: ReadOptions | None = None) -> OpenTable:
    """The table in a file, or on standard input if `path` is "-". Its content tells the format."""
    options = options or ReadOptions()
    data = unpacked(_bytes_of(path))
    if is_parquet(data):
        return typed.open_parquet(data, options)
    if data.startswith(b"ARROW1\0"):
        return typed.open_feather(data, options)
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        from steadfit.tables.sheets import open_workbook

        return open_workbook(data, options)
    if other := format_not_read(data):
        raise ValueError(f"This is {other}, which steadfit does not read. Save the table as CSV or Parquet.")
    text, notes = decode(data, options.encoding)
    del data
    if text.count("\0", 0, 1000) > len(text[:1000]) / 4:
        raise ValueError(
            "This is not a table: it is not text, a workbook or Parquet. For text, try --encoding utf-16-le."
        )
    if options.separator is not None:
        return DelimitedText(text, options, notes)
    if is_json_lines(text):
        return open_json_lines(text, options, notes)
    if _ARFF.match(text):
        return typed.open_arff(text, options, notes)
    if is_libsvm(text):
        return LibsvmText(text)
    if _MARKDOWN_RULE.search(text, 0, 100_000):
        return DelimitedText(_OUTER_BARS.sub("", text), replace(options, separator="|"), notes)
    return DelimitedText(text, options, notes)


def is_parquet(head: bytes) -> bool:
    return head.startswith(b"PAR1") and b"\0" in head[:1000]


def format_not_read(head: bytes) -> str | None:
    return next((name for name, start in _NOT_READ.items() if re.match(start, head[:1000])), None)


def has_own_syntax(text: str) -> bool:
    """Whether text that starts so is more than lines of cells, and so cannot be cut into pieces."""
    return bool(is_json_lines(text) or _ARFF.match(text) or _MARKDOWN_RULE.search(text, 0, 100_000))


def read_table(path: str | Path, options: ReadOptions | None = None) -> Table:
    """Every column of a table."""
    source = open_table(path, options)
    return source.read(source.names, {})


def _bytes_of(path: str | Path) -> bytes:
    if str(path) == "-":
        return read_limited(sys.stdin.buffer)
    if not (file := Path(path)).exists():
        beside = [entry.name for entry in file.parent.iterdir()] if file.parent.is_dir() else []
        hint = suggestion(file.name, beside)
        raise ValueError(f"There is no file {str(path)!r}. {hint if hint.endswith('?') else ''}".strip())
    if file.stat().st_size > MAX_BYTES:
        raise ValueError(TOO_LARGE)
    with file.open("rb") as plain:
        return read_limited(plain)
