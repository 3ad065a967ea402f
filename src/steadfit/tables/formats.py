"""How one column is written, and the conversion of its cells."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

import numpy as np

from steadfit.arrays import Floats, Mask
from steadfit.data.checks import LARGEST
from steadfit.data.kinds import TIME, categories, is_number
from steadfit.tables.dates import read_date
from steadfit.tables.numbers import read_number, without_flag
from steadfit.tables.options import DateOrder, Decimal
from steadfit.tables.table import quoted

MISSING = frozenset({"", "?", "na", "n/a", "nan", "nat", "null", "<na>", "#n/a", "#na"})
# "None" and "-" are real levels of a category, but never numbers or dates. A mark may carry a flag.
_NO_VALUE = re.compile(r"none|missing|n\.a\.|\\n|[-–—_.…:*?/]+|: ?[a-z]{1,3}|\[[xz]\]")
_YES_NO = {"yes": 1.0, "no": 0.0}
SHEET_ERROR = re.compile(r"#[A-Z][A-Z/0_]+[!?]")
_INVISIBLE = re.compile(r"\x1b\[[\d;]*m|[\x00-\x08\x0e-\x1f\x7f\ufeff\u200b]")


def tidy(text: str) -> str:
    """One spelling for text that looks the same."""
    return " ".join(unicodedata.normalize("NFC", _INVISIBLE.sub("", text)).split())


def is_gap(cell: str) -> bool:
    """Whether the cell stands for no value among numbers or dates."""
    folded = cell.strip().lower()
    return folded in MISSING or bool(_NO_VALUE.fullmatch(folded))


def are_yes_or_no(cells: Iterable[str]) -> bool:
    """Whether most cells are. They count as 1 and 0 only where numbers are needed, as in a target."""
    found = [cell.strip().lower() in _YES_NO for cell in cells if not is_gap(cell)]
    return 2 * sum(found) > len(found)


def too_large(values: Floats) -> Mask:
    """Such a cell, like infinity, marks a lack of data."""
    return (values > LARGEST) | (values < -LARGEST)


def plain_numbers(cells: Sequence[str]) -> Floats | None:
    """The cells as numbers if all are written as a program would; many times quicker than reading each."""
    with suppress(ValueError):
        values = np.fromiter(map(float, cells), np.float64, len(cells))
        # Python would read the label 1_2 as twelve.
        if not too_large(values).any() and "_" not in "".join(cells):
            return values
    return None


@dataclass(frozen=True)
class Format:
    kind: Literal["number", "date", "category"]
    decimal: Decimal = "point"
    unit: str = ""
    order: DateOrder = "dmy"
    missing: frozenset[str] = frozenset()
    """The user's own spellings of a missing cell, in lower case."""
    flagged: str = ""
    """A cell whose number is followed by a flag, if there is one."""
    yes_no: bool = False

    @property
    def is_bare_number(self) -> bool:
        return self.kind == "number" and not (self.unit or self.yes_no)

    def is_missing(self, text: str) -> bool:
        folded = text.lower()
        return folded in self.missing or (folded in MISSING if self.kind == "category" else is_gap(folded))

    def without_codes(self, values: Floats) -> Floats:
        """NaN for each number that the user calls missing, however it is written or stored."""
        readings = (
            found for found in map(read_number, self.missing) if found and found.unit in ("", self.unit)
        )
        codes = np.array([found.comma if found.point is None else found.point for found in readings])
        if not len(codes):
            return values
        with np.errstate(over="ignore"):
            return np.where(np.isin(values, np.append(codes, codes.astype(np.float32))), np.nan, values)

    def convert(self, cells: Sequence[str]) -> tuple[np.ndarray, Mask]:
        """The column, and which cells held something unreadable."""
        if self.is_bare_number and self.decimal == "point" and (plain := plain_numbers(cells)) is not None:
            return self.without_codes(plain), np.zeros(len(cells), bool)
        distinct = {cell: code for code, cell in enumerate(dict.fromkeys(cells))}
        codes = np.fromiter(map(distinct.__getitem__, cells), np.intp, len(cells))
        texts = [None if self.is_missing(text) else text for text in map(self._trimmed, distinct)]
        values: list[Any] = [text and self.value(text) for text in texts]
        stray = np.array([t is not None and v is None for t, v in zip(texts, values, strict=True)], bool)
        if self.kind == "category":
            return categories(values)[codes], stray[codes]
        column = (
            np.array(values, TIME) if self.kind == "date" else self.without_codes(np.array(values, float))
        )
        return column[codes], stray[codes]

    def value(self, text: str) -> float | datetime | str | None:
        if self.kind == "category":
            return None if SHEET_ERROR.fullmatch(text) else text
        if self.kind == "date":
            return (date := read_date(text)) and getattr(date, self.order)
        if self.yes_no and text.lower() in _YES_NO:
            return _YES_NO[text.lower()]
        for written in dict.fromkeys((text, without_flag(text))):
            number = read_number(written)
            # A zero needs no unit. Any other change of unit, 500 g among kilograms, must not pass.
            if number and (number.unit == self.unit or number.point == 0):
                return getattr(number, self.decimal)
        return None

    def problem(self, cell: str, column: str) -> str:
        """What is wrong with a cell that could not be converted."""
        wanted = f"a {self.kind} in {self.unit}" if self.unit else f"a {self.kind}"
        wanted = "yes or no" if self.yes_no else wanted
        huge = self.kind == "number" and is_number(cell) and abs(float(cell)) > LARGEST
        return f"{quoted(cell.strip())} in column {column!r} is {'too large' if huge else f'not {wanted}'}"

    def _trimmed(self, cell: str) -> str:
        return cell.strip() if cell.isascii() and cell.isprintable() and "  " not in cell else tidy(cell)
