"""Telling apart the tables in one text: where each lies, and whether it continues the one above."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

from steadfit.tables.blocks import fits, is_header_again
from steadfit.tables.cells import is_gap, is_value, is_word, tidy
from steadfit.tables.dialect import ALIGNED, COMMENT_SIGN, rows_of
from steadfit.tables.layout import TextLayout, find_layout
from steadfit.tables.table import ReadOptions

# Text beyond either limit is taken for one table, in which another header is an error.
MOST_CHARACTERS, MOST_BLOCKS = 20_000_000, 2_000
# A block is judged by so many of its rows, and of the lines above them.
TELLING_LINES = 40
FEWEST_ROWS = 3
_CELL, _MARK = r"[^,;\t|\n]", r"[,;\t|]"
# A row has two cells or more, and a number. Among aligned text, "gain = 12" and "gain: 12" are settings.
_SEPARATED = rf"(?={_MARK}*+{_CELL}++{_MARK}[,;\t| ]*+.)(?:{_CELL}*+{_MARK})*?"
_ALIGNED = rf"(?={_CELL}*+$)(?!.*(?:=|: ))(?= *+\S++ ++\S)(?:.*?[^ ] )??"
_ROWS = re.compile(rf'(?:^(?!{COMMENT_SIGN})(?:{_SEPARATED}|{_ALIGNED}) *+"? *+[-+−($€£]?\.?\d.*\n?)++', re.M)
_UNUSED_ROWS = re.compile(r"(?:\d\S*+[ \t]*+\n)*+")
_PERIOD = re.compile(r"(1[89]|20)\d\d(?!\.\d+$).*|.+[-/. ](1[89]|20)\d\d")


class Block(NamedTuple):
    """Rows that follow one another, and the titles, names and blank lines that lead in to them."""

    lead: list[str]
    rows: list[str]
    line: int
    """That of the first row."""
    stop: int
    size: int


@dataclass
class Section:
    """A table and what stands above it, by their place in the text."""

    start: int
    stop: int
    size: int
    """About how many numbers it holds."""
    layout: TextLayout
    first: Block


def sections_of(text: str, options: ReadOptions) -> list[Section]:
    blocks = list(islice(_blocks(text), MOST_BLOCKS)) if len(text) <= MOST_CHARACTERS else []
    sections: list[Section] = []
    for block in blocks if len(blocks) < MOST_BLOCKS else []:
        last = sections[-1] if sections else None
        alike = last is not None and fits_line(last.layout, block.rows[len(block.rows) // 2])
        apart = not (last and alike) or _has_own_header(last, block, options.missing_words)
        if apart and (layout := _layout_of(block, options)) and _is_table(layout, block, alike):
            start = _below_unused(text, last.stop) if last else 0
            sections.append(Section(start, block.stop, block.size, layout, block))
        elif last and alike:
            last.stop, last.size = block.stop, last.size + block.size
    while sections and _holds_settings(sections[0]):
        sections[:2] = [replace(following, start=0) for following in sections[1:2]]
    return sections


def fits_line(layout: TextLayout, line: str) -> bool:
    return fits(layout, _cells(layout, line))


def _blocks(text: str) -> Iterator[Block]:
    stop = quotes = lines = 0
    for run in _ROWS.finditer(text):
        above, count = text[stop : run.start()], run[0].count("\n", 0, -1) + 1
        rows = run[0].rstrip("\n").split("\n", TELLING_LINES)[:TELLING_LINES]
        size = count * len(re.findall(r"\d[\d.:/]*", rows[len(rows) // 2]))
        # Within a quoted cell, lines are neither titles nor names.
        quoted = quotes % 2 or above.count('"') % 2
        lead = [] if quoted else above[_below_unused(above, 0) :].split("\n")[-TELLING_LINES:-1]
        line = lines + above.count("\n") + 1
        yield Block(lead, rows, line, run.end(), size)
        stop, quotes, lines = run.end(), quotes + text.count('"', stop, run.end()), line + count - 1


def _below_unused(text: str, start: int) -> int:
    """Instruments list the times of readings that were never taken."""
    return _UNUSED_ROWS.match(text, start).end()  # type: ignore[union-attr]


def _layout_of(block: Block, options: ReadOptions) -> TextLayout | None:
    with suppress(ValueError):
        return find_layout("\n".join([*block.lead, *block.rows, ""]), options)
    return None


def _is_table(layout: TextLayout, block: Block, alike: bool) -> bool:
    """Prose and settings hold numbers too, but not in columns."""
    rows, measured = [*block.lead, *block.rows][layout.first_line - 1 :], len(layout.measured)
    if not measured or sum(fits_line(layout, row) for row in rows) < 0.8 * len(rows):
        return False
    if not layout.header:
        return len(rows) >= FEWEST_ROWS and measured >= 2 and not alike
    return len(rows) >= FEWEST_ROWS or layout.separator not in ALIGNED or measured == len(layout.names)


def _holds_settings(top: Section) -> bool:
    """A line or two at the top, or pairs among other lines, describe the table below."""
    pairs = len(top.layout.names) <= 2 and len(top.first.rows) < FEWEST_ROWS
    return pairs or top.size < FEWEST_ROWS * len(top.layout.measured)


def _has_own_header(last: Section, block: Block, missing: frozenset[str]) -> bool:
    """Whether rows that would fit the table above are under other names, or begin its time anew."""
    layout = last.layout
    lines = [[*map(tidy, _cells(layout, line))] for line in [*block.lead, block.rows[0]]]
    set_off = any(len(cells) == 1 or not any(cells) for cells in lines)
    if any(cells and is_header_again(layout, cells) for cells in lines):
        above, below = _periods(layout, last.first), _periods(layout, block)
        other_step = above and below and abs(len(max(above, key=len)) - len(max(below, key=len))) > 1
        return bool(other_step or (set_off and above & below))
    return any(_may_be_names(layout, cells, set_off, missing) for cells in lines)


def _may_be_names(layout: TextLayout, cells: list[str], set_off: bool, missing: frozenset[str]) -> bool:
    """Unless a title or a blank line sets it off, a line with a few words may be a row of failed readings."""
    filled = [cell for cell in cells if cell]
    if len(filled) < 2 or any(is_gap(cell) or cell.lower() in missing for cell in filled):
        return False
    if is_word(cells[0]) and (cells[0],) == layout.header[:1]:
        return True
    measured = [cells[at] for at in layout.measured if at < len(cells)]
    words, values = list(filter(is_word, measured)), sum(map(is_value, measured))
    if len(set(words)) < min(len(words), 3) or 0 < values >= len(words):
        return False
    return set_off or len(set(words)) >= 3 or len(set(words) & set(layout.header)) >= 2


def _periods(layout: TextLayout, block: Block) -> set[str]:
    """The first cells of the rows, if each is another year, month or day."""
    keys = [cells[0].strip() for line in block.rows[1:] if (cells := _cells(layout, line))]
    return set(keys) if len(set(keys)) == len(keys) and all(map(_PERIOD.fullmatch, keys)) else set()


def _cells(layout: TextLayout, line: str) -> list[str]:
    with suppress(ValueError):  # A cell over the limit is named once its table is read.
        return next(rows_of(line, layout.separator)).cells
    return []
