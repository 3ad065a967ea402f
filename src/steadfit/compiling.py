"""Numba's compiler, as every compiled loop uses it. Importing this module imports Numba, which is slow."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from numba import njit
from numba.core.caching import FunctionCache


class _OptionalCache(FunctionCache):
    """Numba reads and writes its cache at the first call, which a full disk or a cut file would end."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except Exception:  # Unpickling a damaged file can raise anything.
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(Exception):
            super().save_overload(sig, data)


def compiled(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """A decorator. The code releases the interpreter lock, and is kept on disk if any folder can take it."""

    def decorate(function: Callable[..., Any]) -> Any:
        dispatcher: Any = njit(function, nogil=True, **options)
        with suppress(RuntimeError):  # A read-only install with no writable home.
            dispatcher._cache = _OptionalCache(function)  # Where cache=True puts its own.
        return dispatcher

    return decorate
