"""Writing a file whole or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO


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
