"""Opening a table, whatever its format."""

import sys
from importlib import import_module
from pathlib import Path

from steadfit.data.kinds import suggestion
from steadfit.tables.decoding import decode
from steadfit.tables.delimited import DelimitedText
from steadfit.tables.libsvm import LibsvmText, is_libsvm
from steadfit.tables.options import ReadOptions
from steadfit.tables.table import OpenTable, Table

MAX_BYTES = 1_000_000_000
MAX_CELLS = 250_000_000
_PACKERS = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma"}


def open_table(path: str | Path, options: ReadOptions | None = None) -> OpenTable:
    """The table in a file, or on standard input if `path` is "-". Its content tells the format."""
    options = options or ReadOptions()
    data = _bytes_of(path)
    if is_parquet(data):
        from steadfit.tables.parquet import ParquetFile

        return ParquetFile(data, MAX_CELLS)
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        from steadfit.tables.sheets import open_workbook

        return open_workbook(data, options, MAX_BYTES)
    text, notes = decode(data, options.encoding)
    del data
    if text.count("\0", 0, 1000) > len(text[:1000]) / 4:
        raise ValueError(
            "This is not a table: it is not text, a workbook or Parquet. For text, try --encoding."
        )
    if options.separator is None and is_libsvm(text):
        return LibsvmText(text, MAX_CELLS)
    return DelimitedText(text, options, notes)


def is_parquet(head: bytes) -> bool:
    return head.startswith(b"PAR1") and b"\0" in head[:1000]


def read_table(path: str | Path, options: ReadOptions | None = None) -> Table:
    """Every column of a table."""
    source = open_table(path, options)
    return source.read(source.names, {})


def _bytes_of(path: str | Path) -> bytes:
    too_large = ValueError(f"The table is over {MAX_BYTES:,} bytes, the most that is read into memory.")
    if str(path) == "-":
        data = sys.stdin.buffer.read(MAX_BYTES + 1)
    elif not (file := Path(path)).exists():
        beside = [entry.name for entry in file.parent.iterdir()] if file.parent.is_dir() else []
        hint = suggestion(file.name, beside)
        raise ValueError(f"There is no file {str(path)!r}. {hint if hint.endswith('?') else ''}".strip())
    elif file.stat().st_size > MAX_BYTES:
        raise too_large
    elif packer := _PACKERS.get(file.suffix.lower()):
        try:
            with import_module(packer).open(file) as packed:
                data = packed.read(MAX_BYTES + 1)
        except Exception as error:  # Each packer has error types of its own.
            raise ValueError(f"{str(path)!r} cannot be unpacked: {error}.") from error
    else:
        with file.open("rb") as plain:
            data = plain.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise too_large
    return data
