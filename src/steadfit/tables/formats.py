"""How a column is written: deciding that from a sample of its cells, and converting them."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from typing import Any

import numpy as np

from steadfit.arrays import Floats, Mask
from steadfit.data.checks import LARGEST
from steadfit.data.kinds import TIME, are_lettered_codes, categories, is_number
from steadfit.tables.cells import (
    MISSING,
    NumberReadings,
    is_gap,
    read_date,
    read_duration,
    read_number,
    tidy,
    without_flag,
)
from steadfit.tables.table import DateOrder, Decimal, Fault, Kind, ReadOptions, quoted

STRAY_SHARE = 0.05
_YES_NO = {"yes": 1.0, "no": 0.0}
_LIMIT = re.compile(r"([<>≤≥])=? ?(.+)")
_SHEET_ERROR = re.compile(r"#[A-Z][A-Z/0_]+[!?]")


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
    kind: Kind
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
        if self.kind == "text":
            return categories(cells), np.zeros(len(cells), bool)
        if self.is_bare_number and self.decimal == "point" and (plain := plain_numbers(cells)) is not None:
            return self.without_codes(plain), np.zeros(len(cells), bool)
        distinct = {cell: code for code, cell in enumerate(dict.fromkeys(cells))}
        codes = np.fromiter(map(distinct.__getitem__, cells), np.intp, len(cells))
        texts = [None if self.is_missing(text) else text for text in map(tidy, distinct)]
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
            return None if _SHEET_ERROR.fullmatch(text) else text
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

    def fault(self, line: int, column: str, cell: str) -> Fault:
        """Of a cell that could not be converted."""
        signed = _LIMIT.fullmatch(tidy(cell)) if self.kind == "number" else None
        value = signed and self.value(signed[2])
        limit = (-1 if signed[1] in "<≤" else 1, value) if signed and isinstance(value, float) else None
        return Fault(line, column, self.problem(cell, column), limit)

    def problem(self, cell: str, column: str) -> str:
        """What is wrong with a cell that could not be converted."""
        wanted = f"a {self.kind} in {self.unit}" if self.unit else f"a {self.kind}"
        wanted = "yes or no" if self.yes_no else wanted
        huge = self.kind == "number" and is_number(cell) and abs(float(cell)) > LARGEST
        return f"{quoted(cell.strip())} in column {column!r} is {'too large' if huge else f'not {wanted}'}"


@dataclass
class SampledCells:
    """Cells from across a file, by column, with the line of each row."""

    cells: Mapping[str, Sequence[str]]
    lines: Sequence[int]
    separator: str
    options: ReadOptions

    def format_of(self, name: str, kind: Kind | None = None) -> Format:
        """Raises ValueError, naming the line and the option to use, where the cells leave real doubt."""
        blank = Format("number", missing=self.options.missing_words)
        if kind in ("category", "text"):
            return replace(blank, kind=kind)
        if kind != "date" and plain_numbers(self.cells[name]) is not None:
            return replace(blank, decimal=self._decimal(name))
        written = Counter(map(tidy, self.cells[name]))
        texts = Counter({text: count for text, count in written.items() if not blank.is_missing(text)})
        if kind == "number" and are_yes_or_no(texts.elements()):
            return replace(blank, yes_no=True)
        stars = not texts and {"*", "**"} <= written.keys()
        if kind is None and (stars or _are_hours_of_day(texts) or are_lettered_codes(texts)):
            return replace(blank, kind="category")
        numbers = {text: reading for text in texts if (reading := _number(text))}
        dates = [text for text in texts if text not in numbers and read_date(text)]
        total, dated = texts.total(), sum(texts[text] for text in dates)
        if kind == "date" or (kind is None and 2 * dated > total):
            found = replace(blank, kind="date", order=self._date_order(name, dates))
        elif kind == "number" or 2 * sum(texts[text] for text in numbers) >= total:
            unit, flagged = _unit_and_flag(numbers, texts)
            found = replace(blank, decimal=self._decimal(name), unit=unit, flagged=flagged)
        else:
            return replace(blank, kind="category")
        return found if kind else self._unless_too_many_strays(name, found, texts)

    def _unless_too_many_strays(self, name: str, found: Format, texts: Counter[str]) -> Format:
        strays = [text for text in texts if found.value(text) is None]
        count, total = sum(texts[text] for text in strays), texts.total()
        if count <= max(STRAY_SHARE * total, total > 2):
            return found
        words = [text for text in strays if not read_number(text)]
        codes = len(texts) - len(strays) <= 10 and 2 * len(texts) <= total
        if codes or len(words) > max(20, count / 2) or 3 * count > 2 * total:
            return Format("category", missing=found.missing)
        if count <= 3 and 4 * count <= total:
            return found
        remedies = [f"--categorical {name!r}", f"--ignore {name!r}"]
        if words == strays and len(words) <= 4 and max(map(len, words)) <= 40:
            remedies.insert(0, " ".join(f"--missing {word!r}" for word in words) + " if that means no value")
        unit = f" in {found.unit}" if found.unit else ""
        raise ValueError(
            f"Column {name!r} holds {found.kind}s{unit}, but "
            f"{count / total:.0%} of its cells are not, such as {quoted(strays[0])} on line "
            f"{self._line_of(name, strays[0])}. Correct them, or use {', or '.join(remedies)}."
        )

    def _decimal(self, name: str) -> Decimal:
        if mark := self._own_decimal(name):
            return mark
        doubtful = next((cell for cell in self.cells[name] if _has_mark(cell) and _reading(cell)), None)
        if doubtful is None:
            return self.options.decimal or ("comma" if self._marks_elsewhere == {"comma"} else "point")
        if self.options.decimal:
            return self.options.decimal
        if "," in doubtful and len(self._marks_elsewhere) == 1:
            return next(iter(self._marks_elsewhere))
        if "," not in doubtful and "comma" not in self._marks_elsewhere and not self._may_group(name):
            return "point"
        reading = _reading(doubtful)
        assert reading is not None
        point, comma = ("no number" if value is None else f"{value:g}" for value in reading[:2])
        raise ValueError(
            f"Line {self._line_of(name, tidy(doubtful))}: {quoted(tidy(doubtful))} in column {name!r} may be "
            f"{point} or {comma}, and the other numbers in the file do not settle it. "
            "Use --decimal point for the first reading, or --decimal comma for the second."
        )

    def _own_decimal(self, name: str) -> Decimal | None:
        """The mark that most of the column's telling cells use."""
        lead = 0
        for cell in self.cells[name]:
            if _has_mark(cell) and (reading := _reading(cell)):
                lead += (reading.comma is None) - (reading.point is None)
                if abs(lead) >= 5:
                    break
        return None if lead == 0 else "point" if lead > 0 else "comma"

    @cached_property
    def _marks_elsewhere(self) -> set[Decimal]:
        return {mark for name in self.cells if (mark := self._own_decimal(name))}

    def _may_group(self, name: str) -> bool:
        """Whether this looks like 950 and 1.250 from a country that separates cells with semicolons."""
        return self.separator == ";" and not self._marks_elsewhere and any(map(str.isdigit, self.cells[name]))

    def _date_order(self, name: str, dates: list[str]) -> DateOrder:
        if self.options.dates:
            return self.options.dates
        readings = {text: reading for text in dates if (reading := read_date(text))}
        lead = sum((reading.mdy is None) - (reading.dmy is None) for reading in readings.values())
        doubtful = next((text for text, reading in readings.items() if reading.dmy != reading.mdy), None)
        if lead or doubtful is None:
            return "mdy" if lead < 0 else "dmy"
        raise ValueError(
            f"Line {self._line_of(name, doubtful)}: {quoted(doubtful)} in column {name!r} may have the "
            "day or the month first, and the other dates do not settle it. Use --dates dmy or --dates mdy."
        )

    def _line_of(self, name: str, text: str) -> int:
        return next(
            line for line, cell in zip(self.lines, self.cells[name], strict=True) if tidy(cell) == text
        )


def _number(text: str) -> NumberReadings | None:
    return read_number(text) or read_number(without_flag(text))


def _unit_and_flag(numbers: dict[str, NumberReadings], counts: Counter[str]) -> tuple[str, str]:
    """The commonest unit, and a cell with a flag or else nothing."""
    bare = {text: without_flag(text) for text in numbers}
    flagged = {text: found for text in bare if bare[text] != text and (found := read_number(bare[text]))}
    if len(flagged) == len(numbers):
        # With no plain number beside them, the letters of 30 s and 2 d are units.
        flagged = {text: found for text, found in flagged.items() if text[-1] not in "dsc"}
    units: Counter[str] = Counter()
    for text, reading in (numbers | flagged).items():
        units[reading.unit] += counts[text]
    return max(units, key=units.__getitem__, default=""), next(iter(flagged), "")


def _are_hours_of_day(texts: Counter[str]) -> bool:
    """Times that come round day after day are levels, since 23:00 lies next to 0:00."""
    if not 0 < len(texts) <= min(96, texts.total() / 5):
        return False
    days = [reading.point or 0 for text in texts if (reading := read_duration(text))]
    return len(days) == len(texts) and min(days) + 0.75 <= max(days) <= 1


def _has_mark(cell: str) -> bool:
    return "." in cell or "," in cell


def _reading(cell: str) -> NumberReadings | None:
    """The cell's two values, if they differ."""
    reading = _number(cell.strip())
    return reading if reading and reading.point != reading.comma else None
