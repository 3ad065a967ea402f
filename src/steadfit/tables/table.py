"""What a user may say about a file, the file once it is open, and the table that is read from it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Literal, NamedTuple, Self

import numpy as np

from steadfit.arrays import Indices, Mask
from steadfit.data.kinds import Categories

MAX_CELLS = 250_000_000

Kind = Literal["number", "date", "category", "text"]
"""Text is for copying: its cells stay exactly as they were written."""
Kinds = Mapping[str, Kind]
Decimal = Literal["point", "comma"]
DateOrder = Literal["dmy", "mdy"]


@dataclass(frozen=True)
class ReadOptions:
    separator: str | None = None
    """One character; a space stands for any run of blanks."""
    encoding: str | None = None
    header: int | None = None
    """The line that holds the names, from 1; 0 when there is none."""
    decimal: Decimal | None = None
    """Settles columns whose numbers can all be read both ways, like 1.234."""
    dates: DateOrder | None = None
    sheet: str | None = None
    missing: tuple[str, ...] = ()
    """More spellings of a missing cell."""
    keep_empty_rows: bool = False
    """Whether a row of bare separators among the data counts as a row."""
    table: int | None = None
    """Which of a file's tables to read, from 1."""
    wanted: tuple[str, ...] = ()
    """Columns that the command will ask for, by which one of several tables is chosen otherwise."""

    @cached_property
    def missing_words(self) -> frozenset[str]:
        return frozenset(word.lower() for word in self.missing)


class Fault(NamedTuple):
    """Something unreadable, now held as missing: one cell, or the whole row if `column` is None."""

    line: int
    column: str | None
    problem: str
    limit: tuple[int, float] | None = None
    """The side and the number of a cell such as <0.5, which a target can use."""


@dataclass
class Table:
    columns: dict[str, np.ndarray]
    lines: Indices
    """Each row's line in a text file, or its row in a sheet or Parquet file, from 1."""
    faults: list[Fault] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """Every decision of the reader that a user might want to overrule, in a sentence."""

    def __len__(self) -> int:
        return len(self.lines)

    def take(self, rows: Mask | Indices | slice) -> Self:
        columns = {name: column[rows] for name, column in self.columns.items()}
        return replace(self, columns=columns, lines=self.lines[rows])

    def where(self, rows: Mask) -> Self:
        """Without a copy if all rows are wanted."""
        return self if rows.all() else self.take(rows)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """The parts one after another. They are emptied on the way, so that memory does not double."""
        columns = {}
        for name in list(parts[0].columns):
            pieces = [part.columns.pop(name) for part in parts]
            whole = np.concatenate(pieces)
            columns[name] = whole.view(Categories) if isinstance(pieces[0], Categories) else whole
        faults = [fault for part in parts for fault in part.faults]
        notes = [note for part in parts for note in part.notes]
        return cls(columns, np.concatenate([part.lines for part in parts]), faults, notes)


class OpenTable(ABC):
    """Only the columns that are read get interpreted, so the others cannot fail."""

    names: list[str]
    index: Sequence[str] = ()
    """The columns that the file marks as row labels."""
    notes: Sequence[str] = ()
    """What was decided in opening the file, such as the code page, the sheet or the header."""

    @abstractmethod
    def read(self, names: Sequence[str], kinds: Kinds) -> Table:
        """The named columns. Those in `kinds` are read as that kind, the rest as what they hold."""

    def readers(self, names: Sequence[str], kinds: Kinds) -> list[Callable[[], Table]]:
        """The same for a file on disk, a piece at a time if its format allows that."""
        return [partial(self.read, names, kinds)]


def quoted(text: str) -> str:
    """A cell as messages show it."""
    return repr(text if len(text) <= 40 else text[:39] + "…")


def line_ranges(lines: Sequence[int], most: int = 8) -> str:
    """As in "lines 1–3, 7 and 12 more"."""
    runs: list[list[int]] = []
    for position, line in enumerate(lines):
        if runs and line == runs[-1][1] + 1:
            runs[-1][1] = line
        elif len(runs) == most:
            return f"{line_ranges(lines[:position], most)} and {len(lines) - position:,} more"
        else:
            runs.append([line, line])
    spans = ", ".join(str(first) if first == last else f"{first}–{last}" for first, last in runs)
    return f"line{'s' * (len(lines) > 1)} {spans}"
