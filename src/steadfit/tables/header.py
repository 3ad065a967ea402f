"""Telling the line of names from the titles, comments and units around it."""

import re
from dataclasses import dataclass
from itertools import islice

from steadfit.tables.dialect import BLANKS, WIDE_BLANKS, Row, is_comment, split_blanks
from steadfit.tables.shape import RowShape, holds_units, is_value, is_word

# The units and whatever else describes the columns take at most this many lines below the names.
MOST_LINES_BELOW = 4
_LABEL = re.compile(r"\s*([#%!/*]+|\S+:\s)")
_SENTENCE = re.compile(r"^@|\s(the|of|and|with|by|for|is|are|was|were)\s", re.I)
_RULE = re.compile(r"[-=_:+|*~#!/\s]+")


@dataclass
class HeaderSearch:
    rows: list[Row]
    """Those that are not empty."""
    lines: list[str]
    separator: str
    shape: RowShape

    def locate(self) -> tuple[Row | None, int]:
        """The header, if there is one, and the first line of data."""
        rows, shape = self.rows, self.shape
        start = self._first_data()
        if start is None:
            first = next(row for row in rows if len(row.cells) >= shape.width)
            return first, first.line + 1
        first = rows[start]
        above = [row for row in rows[max(start - 20, 0) : start] if not _is_rule(row)]
        near = (row for row in above if row in above[-MOST_LINES_BELOW:] or not self._is_comment(row))
        choices = [names for row in near if (names := self.aligned(row)) and self._may_be_names(names)]
        if not choices:
            if shape.holds_numbered_names(first.cells) and len(rows) > start + 1:
                return first, first.line + 1
            if above and above[-1].line + 1 == first.line:
                _refuse_misfit_names(above[-1], shape, self.separator)
            fitting = (row for row in above if len(row.cells) == shape.width and not self._is_comment(row))
            return None, next((row for row in fitting if any(map(is_value, row.cells))), first).line
        header = choices[-1]
        for upper in reversed(choices[:-1]):
            # Units come below the names, so a line below the units describes the columns further.
            below_units = holds_units(upper.cells) and upper is not choices[0]
            if self._in_one_header(upper, header) and (
                below_units or _upper_has_names(upper.cells, header.cells, shape)
            ):
                header = upper
        # Settings like "Points,14" that end in a mark like XYDATA: the supposed names were one of them.
        settings = [row for row in above if row.line > header.line and any(map(is_value, row.cells))]
        if len(settings) > 1 and len(above[-1].cells) < shape.width and is_word(above[-1].cells[0]):
            return None, first.line
        return header, self.data_below(header, first)

    def data_below(self, header: Row, otherwise: Row) -> int:
        """Between the names and the first sound row lie units, or faulty rows that belong to the data."""
        below = (row for row in self.rows if row.line > header.line)
        return next((row for row in below if not self._describes_columns(row)), otherwise).line

    def aligned(self, row: Row) -> Row | None:
        """The row with a cell over each column, if it can be read so."""
        cells, shape, line = row.cells, self.shape, self.lines[row.line - 1]
        commented = is_comment(line)
        if self.separator in (BLANKS, WIDE_BLANKS):
            # Names may hold spaces, or follow a comment sign or a label such as "Data:".
            label = _LABEL.match(line)
            texts = [line[label.end() :]] if label else []
            # A comment sign is itself a name only over a column that numbers the rows.
            texts += [line] if not commented or shape.counts_rows() else []
            splits = [split_blanks(text, blanks) for text in texts for blanks in (BLANKS, WIDE_BLANKS)]
            cells = next((split for split in splits if len(split) == shape.width), cells)
            if len(cells) > shape.width or (commented and (cells not in splits or len(cells) < shape.width)):
                return None
        cells = [re.sub(r"^# +(?=\S)(?!of )", "", cells[0]), *cells[1:]]
        one_short = 1 < len(cells) == shape.width - 1 == shape.used[-1]
        if one_short and not commented and shape.starts_with_row_names():
            # R and pandas write row names in a first column that has no name of its own.
            cells = ["", *cells]
        return Row(row.line, cells) if len(cells) > shape.used[-1] else None

    def _may_be_names(self, row: Row) -> bool:
        return self.shape.holds_names(row.cells) and not self._fits_by_chance(row)

    def _fits_by_chance(self, names: Row) -> bool:
        """Whether a line is prose, or a comment laid out in other columns than it was split into."""
        text, commented = self.lines[names.line - 1].strip().lstrip("#% "), self._is_comment(names)
        if self.separator not in (BLANKS, WIDE_BLANKS):
            return commented and (len(names.cells) > self.shape.width or text.endswith("."))
        if any(" " in name for name in names.cells) and not text.startswith("@"):
            return False
        if _SENTENCE.search(text) or (commented and re.search(r"[.:]$|: ", text)):
            return True
        if not commented or "  " not in text or not re.search(r"\S \S", text):
            return False
        data = next(row for row in self.rows if row.line > names.line and self.shape.holds_data(row.cells))
        words, cells = (_spans(self.lines[row.line - 1]) for row in (names, data))
        pairs = zip(reversed(words), reversed(cells), strict=False)
        return any(word[1] < cell[0] or cell[1] < word[0] for word, cell in pairs)

    def _first_data(self) -> int | None:
        """The first row of data, passing over a few details like "Rows,40" that stand apart."""
        rows, shape = self.rows, self.shape
        found = (
            at for at, row in enumerate(rows) if shape.holds_data(row.cells) and not self._is_comment(row)
        )
        if not (data := list(islice(found, 21))):
            return None
        start = data[0]
        for at in range(start + 1, data[(len(data) - 1) // 2]):
            names = self.aligned(rows[at])
            if not names or len(names.cells) < shape.width or shape.words(names.cells) < len(shape.measured):
                continue
            labelled = 0 in shape.measured and all(is_word(rows[row].cells[0]) for row in data if row < at)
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
        cells, shape = row.cells, self.shape
        if _is_rule(row) or (self._is_comment(row) and 0 in shape.measured):
            return True
        if not shape.words(cells) or (len(cells) >= shape.width and shape.holds_levels(cells)):
            return False
        all_words = shape.words(cells) == len(shape.measured) > 1
        return all_words or holds_units(cells) or not any(map(is_value, cells))

    def _is_comment(self, row: Row) -> bool:
        return is_comment(self.lines[row.line - 1])


def _is_rule(row: Row) -> bool:
    return bool(_RULE.fullmatch("".join(row.cells)))


def _spans(line: str) -> list[tuple[int, int]]:
    return [word.span() for word in re.finditer(r"\S+", line.expandtabs())]


def _upper_has_names(upper: list[str], lower: list[str], shape: RowShape) -> bool:
    """Names may stand below a title or groups, and above units or a row of data with a stray word."""
    if any(map(str.strip, upper[len(lower) :])):
        return False
    if shape.holds_levels(lower) or any(map(is_value, lower)):
        return True
    if any(map(is_value, upper)) and not holds_units(lower):
        return False
    # Names differ from each other, while units and the like repeat or are left empty.
    lead = _count_names(upper) - _count_names(lower)
    return lead > 0 or (lead == 0 and holds_units(lower))


def _count_names(cells: list[str]) -> int:
    """The first column may go without a name, as an index does."""
    return len({cells[0].strip(), *filter(None, map(str.strip, cells[1:]))})


def _refuse_misfit_names(row: Row, shape: RowShape, separator: str) -> None:
    """Two names over four cells are most likely decimal commas that were not quoted."""
    if separator in (BLANKS, WIDE_BLANKS) or row.cells[0].startswith(("#", "sep=")):
        return
    names = len(row.cells)
    if all(map(is_word, row.cells)) and (
        1 < names < shape.width or (separator == "," and shape.width == 2 * names)
    ):
        raise ValueError(
            f"Line {row.line} has {names} name{'s' * (names > 1)}, but the rows below have {shape.width} "
            "cells. If it is a title, use --header 0. If cells hold commas, quote them or give --separator."
        )
