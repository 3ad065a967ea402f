"""Writing a file whole or not at all, and reading one within a limit."""

import io
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TextIO


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[TextIO]:
    """A text stream whose content takes the place of `path` only if the block ends without an error."""
    if Path(path).exists() and not Path(path).is_file():
        # A pipe or a device such as /dev/null is written to, never replaced.
        with open(path, "w", encoding="utf-8", newline="") as stream:
            yield stream
        return
    final = Path(path).resolve()
    draft = final.with_name(f".{final.name[:100]}.{os.urandom(6).hex()}")
    try:
        with draft.open("x", encoding="utf-8", newline="") as stream:
            if final.exists():
                shutil.copymode(final, draft)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(final)
    except OSError as error:
        if error.filename == str(draft):
            error.filename = os.fspath(path)
        raise
    finally:
        draft.unlink(missing_ok=True)


def read_at_most(file: IO[bytes], limit: int, what: str, size: int = 0) -> bytes:
    """`size` is the one stated, which a pipe lacks. Asking for the limit at once would reserve that much."""
    content = io.BytesIO()
    while size <= limit and content.write(file.read(1 << 20)):
        size = content.tell()
    if size > limit:
        raise ValueError(f"{what} is over {limit:,} bytes, the limit for what is read into memory.")
    return content.getvalue()
