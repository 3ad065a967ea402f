"""Unpacking a table from gzip, bzip2, xz or zip."""

import io
import re
from importlib import import_module
from typing import IO

MAX_BYTES = 1_000_000_000
TOO_LARGE = f"The table is over {MAX_BYTES:,} bytes, the most that is read into memory."
_PACKERS = {"gzip": rb"\x1f\x8b", "bz2": rb"BZh\d1AY", "lzma": rb"\xfd7zXZ", "zipfile": rb"PK\x03\x04"}
_WORKBOOK_PARTS = {"[Content_Types].xml", "mimetype"}
_NO_TABLE = re.compile(r"/$|(^|/)([._]|readme|licen[cs]e)|\.(pdf|names)$", re.I)


def unpacked(data: bytes) -> bytes:
    """The one file within, or the same bytes if they are not packed or are a workbook."""
    packer = next((name for name, start in _PACKERS.items() if re.match(start, data)), None)
    if packer is None:
        return data
    try:
        file = _only_member(data) if packer == "zipfile" else import_module(packer).open(io.BytesIO(data))
        return read_limited(file)
    except Exception as error:  # Each packer has error types of its own.
        raise ValueError(f"The file cannot be unpacked: {str(error).rstrip('.')}.") from error


def read_limited(file: IO[bytes]) -> bytes:
    """In steps, since asking for the limit at once would reserve that much memory."""
    content = io.BytesIO()
    while content.write(file.read(1 << 20)):
        if content.tell() > MAX_BYTES:
            raise ValueError(TOO_LARGE)
    return content.getvalue()


def unpacked_size(data: bytes) -> int:
    from zipfile import ZipFile

    return sum(member.file_size for member in ZipFile(io.BytesIO(data)).infolist())


def _only_member(data: bytes) -> IO[bytes]:
    from zipfile import ZipFile

    archive = ZipFile(io.BytesIO(data))
    if _WORKBOOK_PARTS & set(archive.namelist()):
        return io.BytesIO(data)
    tables = [name for name in archive.namelist() if not _NO_TABLE.search(name)]
    if len(tables) != 1:
        listed = f", such as {tables[0]!r} and {tables[1]!r}" if tables else ""
        raise ValueError(f"it holds {len(tables):,} tables{listed}. Unpack it, and name one of them.")
    return archive.open(tables[0])
