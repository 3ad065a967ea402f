"""Taking a table out of compressed files and archives."""

import io
import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib import import_module
from typing import IO, Any

from steadfit.atomic import read_at_most
from steadfit.tables.table import ReadOptions

MAX_BYTES = 1_000_000_000
MOST_LAYERS = 4
_PACKERS = {
    "gzip": rb"\x1f\x8b",
    "bz2": rb"BZh\d1AY",
    "lzma": rb"\xfd7zXZ",
    "zstd": rb"\x28\xb5\x2f\xfd",
    "lz4": rb"\x04\x22\x4d\x18",
    "zip": rb"PK\x03\x04",
    "tar": rb"(?s).{257}ustar( +)?\0",
}
_WORKBOOK_PARTS = {"[Content_Types].xml", "mimetype"}
_NO_TABLE = re.compile(r"(^|/)(\.[^./]|_|readme|metadata|licen[cs]e(?!.*\.[ct]sv$))|\.(pdf|names)$", re.I)


def packer_of(head: bytes) -> str | None:
    return next((name for name, start in _PACKERS.items() if re.match(start, head)), None)


def unpacked(data: bytes, options: ReadOptions) -> tuple[bytes, ReadOptions]:
    """The file within, or the same bytes if they are not packed. Choosing among files uses up `table`."""
    for _ in range(MOST_LAYERS + 1):
        packer = packer_of(data)
        try:
            files = _members(packer, io.BytesIO(data)) if packer else None
            if files is None:
                return data, options
            names = [name for name in files if not _NO_TABLE.search(name)] or list(files)
            if len(names) != 1:
                if not 0 < (options.table or 0) <= len(names):
                    hint = f", such as {names[0]!r} and {names[1]!r}. --table N picks one" if names else ""
                    raise ValueError(f"it holds {len(names):,} tables{hint}")
                names, options = names[(options.table or 1) - 1 :], replace(options, table=None)
            data = read_at_most(files[names[0]](), MAX_BYTES, "the table")
        except Exception as error:  # Each packer has error types of its own.
            raise ValueError(f"The file cannot be unpacked: {str(error).rstrip('.')}.") from error
    raise ValueError(f"The file is packed over {MOST_LAYERS} times, which is the limit.")


def _members(packer: str, file: IO[bytes]) -> dict[str, Callable[[], Any]] | None:
    """A way to open each file within. None for a workbook, which is a zip too."""
    if packer == "tar":
        import tarfile

        tar = tarfile.TarFile(fileobj=file)
        return {member.name: partial(tar.extractfile, member) for member in tar if member.isfile()}
    if packer == "zip":
        from zipfile import ZipFile

        archive = ZipFile(file)
        if not _WORKBOOK_PARTS & set(archive.namelist()):
            return {name: partial(archive.open, name) for name in archive.namelist() if name[-1] != "/"}
        if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
            raise ValueError(f"the workbook unpacks to over {MAX_BYTES:,} bytes, which is the limit")
        return None
    if packer in ("zstd", "lz4"):
        return {"": partial(import_module("pyarrow").CompressedInputStream, file, packer)}
    return {"": partial(import_module(packer).open, file)}
