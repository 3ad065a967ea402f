"""Where the fitted rows came from, and what was not used."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple


class Place(NamedTuple):
    line: int
    file: str | None = None
    """Only when the table is in several files."""

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" if self.file else str(self.line)

    @property
    def record(self) -> dict[str, Any]:
        """For JSON."""
        return {"line": self.line} | ({"file": self.file} if self.file else {})


@dataclass(frozen=True)
class Account:
    """The defaults describe arrays or a frame, whose rows count from 0."""

    target: str = "y"
    source: str | None = None
    columns: tuple[str, ...] = ()
    """Every column of the source, used or not."""
    locate: Callable[[int], Place] = Place
    """From a fitted row's position to its place in the source."""
    skipped: dict[Place, str] = field(default_factory=dict)
    """Rows that could not be used, with the reason."""
    skipped_unlisted: int = 0
    notes: tuple[str, ...] = ()

    @property
    def skipped_count(self) -> int:
        return len(self.skipped) + self.skipped_unlisted

    @property
    def place_word(self) -> str:
        return "line" if self.source else "row"
