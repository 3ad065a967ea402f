"""Telling the line of names from the rows of data, and from the titles, comments and units around it."""

import re
from dataclasses import dataclass
from itertools import islice, pairwise

from steadfit.tables.cells import is_gap, is_value, is_word, without_flag
from steadfit.tables.dialect import ALIGNED, Row, is_comment, split_blanks

# The units and whatever else describes the columns take at most this many lines below the names.
MOST_LINES_BELOW = 4
_LABEL = re.compile(r"\s*([#%!/*]+|\S+:\s)")
_SENTENCE = re.compile(r"^@|\s(the|of|and|with|by|for|is|are|was|were)\s", re.I)
_RULE = re.compile(r"[-=_:+|*~#!/\s]+")
_UNIT = re.compile(
    r"[(\[].*[)\]]|-*|.{0,5}[/%°$€£²³].{0,5}|[kmcµun]?(m[23]?|g|s|l|pa|hz|w|v|j|mol)|deg ?[cf]?|celsius"
    r"|kelvin|min|h|(second|minute|hour|day|year|unit)s?|percent|count|ppm|bar|lbs?|ft|in|eur|usd|gbp"
    r"|volts?|degrees?|met(er|re)s?|ts|rn",
    re.I,
)


class TypicalRow:
    """What a row of data looks like, by the last of some rows of equal length, since titles come first."""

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
        if len(cells) < self.width or 2 * _filled(cells) < len(self.used):
            return False
        words = self.words(cells)
        values = sum(not is_gap(cells[at]) for at in self.measured) - words
        fits = not _filled(cells[self.width :])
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


@dataclass
class HeaderSearch:
    rows: list[Row]
    """Those that are not empty."""
    lines: list[str]
    separator: str
    typical: TypicalRow

    def locate(self) -> tuple[Row | None, int]:
        """The header, if there is one, and the first line of data."""
        rows, typical = self.rows, self.typical
        start = self._first_data()
        if start is None:
            first = next(row for row in rows if len(row.cells) >= typical.width)
            return first, first.line + 1
        first = rows[start]
        above = [row for row in rows[max(start - 20, 0) : start] if not _is_rule(row)]
        near = (row for row in above if row in above[-MOST_LINES_BELOW:] or not self._is_comment(row))
        choices = [names for row in near if (names := self.aligned(row)) and self._may_be_names(names)]
        if not choices:
            if typical.holds_numbered_names(first.cells) and len(rows) > start + 1:
                return first, first.line + 1
            if above and above[-1].line + 1 == first.line:
                _refuse_misfit_names(above[-1], typical, self.separator)
            fitting = (row for row in above if len(row.cells) == typical.width and not self._is_comment(row))
            return None, next((row for row in fitting if any(map(is_value, row.cells))), first).line
        header = choices[-1]
        for upper in reversed(choices[:-1]):
            # Units come below the names, so a line below the units describes the columns further.
            below_units = _holds_units(upper.cells) and upper is not choices[0]
            if self._in_one_header(upper, header) and (
                below_units or _upper_has_names(upper.cells, header.cells, typical)
            ):
                header = upper
        # Settings like "Points,14" that end in a mark like XYDATA: the supposed names were one of them.
        settings = [row for row in above if row.line > header.line and any(map(is_value, row.cells))]
        if len(settings) > 1 and len(above[-1].cells) < typical.width and is_word(above[-1].cells[0]):
            return None, first.line
        return header, self.data_below(header, first)

    def data_below(self, header: Row, otherwise: Row) -> int:
        """Between the names and the first sound row lie units, or faulty rows that belong to the data."""
        below = (row for row in self.rows if row.line > header.line)
        return next((row for row in below if not self._describes_columns(row)), otherwise).line

    def aligned(self, row: Row) -> Row | None:
        """The row with a cell over each column, if it can be read so."""
        cells, typical, line = row.cells, self.typical, self.lines[row.line - 1]
        commented = is_comment(line)
        if self.separator in ALIGNED:
            # Names may hold spaces, or follow a comment sign or a label such as "Data:".
            label = _LABEL.match(line)
            texts = [line[label.end() :]] if label else []
            # A comment sign is itself a name only over a column that numbers the rows.
            texts += [line] if not commented or typical.counts_rows() else []
            splits = [split_blanks(text, blanks) for text in texts for blanks in ALIGNED]
            cells = next((split for split in splits if len(split) == typical.width), cells)
            if len(cells) > typical.width or (
                commented and (cells not in splits or len(cells) < typical.width)
            ):
                return None
        cells = [re.sub(r"^# +(?=\S)(?!of )", "", cells[0]), *cells[1:]]
        one_short = 1 < len(cells) == typical.width - 1 == typical.used[-1]
        if one_short and not commented and typical.starts_with_row_names():
            # R and pandas write row names in a first column that has no name of its own.
            cells = ["", *cells]
        return Row(row.line, cells) if len(cells) > typical.used[-1] else None

    def _may_be_names(self, row: Row) -> bool:
        return self.typical.holds_names(row.cells) and not self._fits_by_chance(row)

    def _fits_by_chance(self, names: Row) -> bool:
        """Whether a line is prose, or a comment laid out in other columns than it was split into."""
        text, commented = self.lines[names.line - 1].strip().lstrip("#% "), self._is_comment(names)
        if self.separator not in ALIGNED:
            return commented and (len(names.cells) > self.typical.width or text.endswith("."))
        if any(" " in name for name in names.cells) and not text.startswith("@"):
            return False
        if _SENTENCE.search(text) or (commented and re.search(r"[.:]$|: ", text)):
            return True
        if not commented or "  " not in text or not re.search(r"\S \S", text):
            return False
        data = next(row for row in self.rows if row.line > names.line and self.typical.holds_data(row.cells))
        words, cells = (_spans(self.lines[row.line - 1]) for row in (names, data))
        pairs = zip(reversed(words), reversed(cells), strict=False)
        return any(word[1] < cell[0] or cell[1] < word[0] for word, cell in pairs)

    def _first_data(self) -> int | None:
        """The first row of data, passing over a few details like "Rows,40" that stand apart."""
        rows, typical = self.rows, self.typical
        found = (
            at for at, row in enumerate(rows) if typical.holds_data(row.cells) and not self._is_comment(row)
        )
        if not (data := list(islice(found, 21))):
            return None
        start = data[0]
        for at in range(start + 1, data[(len(data) - 1) // 2]):
            names = self.aligned(rows[at])
            if (
                not names
                or len(names.cells) < typical.width
                or typical.words(names.cells) < len(typical.measured)
            ):
                continue
            labelled = 0 in typical.measured and all(is_word(rows[row].cells[0]) for row in data if row < at)
            repeated = any(row.cells == rows[at].cells for row in rows[: data[0]])
            if (labelled or self._gap(rows[at - 1], rows[at])) and not repeated:
                start = next(later for later in data if later > at)
        return start

    def _in_one_header(self, upper: Row, lower: Row) -> bool:
        between = [cell for row in self.rows if upper.line < row.line < lower.line for cell in row.cells]
        near = lower.line - upper.line <= MOST_LINES_BELOW and not self._gap(upper, lower)
        return near and not any(map(is_value, between))

    def _gap(self, upper: Row, lower: Row) -> bool:
        """Whether an empty row stands between the two."""
        return sum(upper.line < row.line <= lower.line for row in self.rows) < lower.line - upper.line

    def _describes_columns(self, row: Row) -> bool:
        cells, typical = row.cells, self.typical
        if _is_rule(row) or (self._is_comment(row) and 0 in typical.measured):
            return True
        if not typical.words(cells) or (len(cells) >= typical.width and typical.holds_levels(cells)):
            return False
        all_words = typical.words(cells) == len(typical.measured) > 1
        return all_words or _holds_units(cells) or not any(map(is_value, cells))

    def _is_comment(self, row: Row) -> bool:
        return is_comment(self.lines[row.line - 1])


def _is_rule(row: Row) -> bool:
    return bool(_RULE.fullmatch("".join(row.cells)))


def _spans(line: str) -> list[tuple[int, int]]:
    return [word.span() for word in re.finditer(r"\S+", line.expandtabs())]


def _upper_has_names(upper: list[str], lower: list[str], typical: TypicalRow) -> bool:
    """Names may stand below a title or groups, and above units or a row of data with a stray word."""
    if any(map(str.strip, upper[len(lower) :])):
        return False
    if typical.holds_levels(lower) or any(map(is_value, lower)):
        return True
    if any(map(is_value, upper)) and not _holds_units(lower):
        return False
    # Names differ from each other, while units and the like repeat or are left empty.
    lead = _count_names(upper) - _count_names(lower)
    return lead > 0 or (lead == 0 and _holds_units(lower))


def _count_names(cells: list[str]) -> int:
    """The first column may go without a name, as an index does."""
    return len({cells[0].strip(), *filter(None, map(str.strip, cells[1:]))})


def _refuse_misfit_names(row: Row, typical: TypicalRow, separator: str) -> None:
    """Two names over four cells are most likely decimal commas that were not quoted."""
    if separator in ALIGNED or row.cells[0].startswith(("#", "sep=")):
        return
    names = len(row.cells)
    if all(map(is_word, row.cells)) and (
        1 < names < typical.width or (separator == "," and typical.width == 2 * names)
    ):
        raise ValueError(
            f"Line {row.line} has {names} name{'s' * (names > 1)}, but the rows below have {typical.width} "
            "cells. If it is a title, use --header 0. If cells hold commas, quote them or give --separator."
        )


def _holds_units(cells: list[str]) -> bool:
    units = sum(bool(_UNIT.fullmatch(cell.strip())) for cell in cells)
    return 3 * units >= 2 * len(cells) or (len(cells) >= 4 and 2 * units >= len(cells))


def _filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)
