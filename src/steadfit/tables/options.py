"""What a user may say about a file, for the cases that its content does not settle."""

from dataclasses import dataclass
from typing import Literal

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
