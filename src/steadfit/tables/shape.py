"""What a row of data looks like, as against a row of names or of units."""

import re
from itertools import pairwise

from steadfit.tables.dates import read_date
from steadfit.tables.formats import is_gap
from steadfit.tables.numbers import read_number, without_flag

_UNIT = re.compile(
    r"[(\[].*[)\]]|-*|.{0,5}[/%°$€£²³].{0,5}|[kmcµun]?(m[23]?|g|s|l|pa|hz|w|v|j|mol)|deg ?[cf]?|celsius"
    r"|kelvin|min|h|(second|minute|hour|day|year|unit)s?|percent|count|ppm|bar|lbs?|ft|in|eur|usd|gbp"
    r"|volts?|degrees?|met(er|re)s?|ts|rn",
    re.I,
)


def is_value(cell: str) -> bool:
    text = without_flag(cell.strip())
    return text.removeprefix("-").replace(".", "", 1).isdigit() or bool(read_number(text) or read_date(text))


def is_word(cell: str) -> bool:
    return not is_gap(cell) and not is_value(cell)


def holds_units(cells: list[str]) -> bool:
    units = sum(bool(_UNIT.fullmatch(cell.strip())) for cell in cells)
    return 3 * units >= 2 * len(cells) or (len(cells) >= 4 and 2 * units >= len(cells))


def filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


class RowShape:
    """Learned from the last of some rows of equal length, since titles come first."""

    def __init__(self, rows: list[list[str]]) -> None:
        self.width = len(rows[0])
        self._rows = rows[-max(5, min(40, 20_000 // self.width)) :]
        self._columns = [[c for c in cells if not is_gap(c)] for cells in zip(*self._rows, strict=True)]
        self.used = [at for at, cells in enumerate(self._columns) if cells] or [0]
        self.measured = tuple(
            at for at, cells in enumerate(self._columns) if 0 < len(cells) <= 2 * sum(map(is_value, cells))
        )

    def holds_data(self, cells: list[str]) -> bool:
        """Most measured cells are values, or at least one is and none is a word."""
        if len(cells) < self.width or 2 * filled(cells) < len(self.used):
            return False
        words = self.words(cells)
        values = sum(not is_gap(cells[at]) for at in self.measured) - words
        fits = not filled(cells[self.width :])
        return (2 * values > len(self.measured) and fits) or (values > 0 and not words)

    def holds_names(self, cells: list[str]) -> bool:
        words = self.words(cells)
        named = sum(bool(cells[at].strip()) for at in self.used)
        return words > 0 and 2 * words >= len(self.measured) - 1 and 2 * named > len(self.used)

    def holds_levels(self, cells: list[str]) -> bool:
        """Whether some text in the row comes again and again in its column."""
        labels = set(self.used) - set(self.measured)
        return any(self._columns[at].count(cells[at]) > 1 for at in labels)

    def holds_numbered_names(self, cells: list[str]) -> bool:
        """Whether a first row with numbers is a header: 0, 1, 2 from pandas, years or wavelengths."""
        numbers = [float(cell) for cell in cells if re.fullmatch(r" *\d+(\.\d+)? *", cell)]
        steps = {after - before for before, after in pairwise(numbers)}
        if not steps or min(steps) <= 0:
            return False
        if self.words(cells) and (len(steps) == 1 or len(numbers) > 4):
            return True
        if len(steps) > 1 or cells in self._rows[1:]:
            return False
        fractions = any(re.search(r"\d[.,]\d", cell) for row in self._rows for cell in row)
        years = 1900 <= numbers[0] <= numbers[-1] <= 2100
        counting = numbers[0] == 0 and steps == {1} and fractions and not any("." in cell for cell in cells)
        return (years or counting) and len(numbers) >= 3 - (counting and cells[0] == "")

    def starts_with_row_names(self) -> bool:
        firsts = [row[0] for row in self._rows]
        return len(set(firsts)) == len(firsts) and not any("." in cell for cell in firsts)

    def counts_rows(self) -> bool:
        firsts = [row[0].strip() for row in self._rows]
        return all(map(str.isdecimal, firsts)) and {int(b) - int(a) for a, b in pairwise(firsts)} == {1}

    def words(self, cells: list[str]) -> int:
        """How many measured columns hold a word here. Above bare numbers, 10yr is a word."""
        pairs = [(cells[at], self._columns[at][-1]) for at in self.measured if at < len(cells)]
        pairs = [(without_flag(cell.strip()), usual.strip()) for cell, usual in pairs if not is_gap(cell)]
        return sum(is_word(cell) or (cell[-1].isalpha() and usual[-1].isdigit()) for cell, usual in pairs)
