"""The tables that a file holds, and which of them is read."""

import math
import string
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from steadfit.tables.cells import folded
from steadfit.tables.sections import fits_line, sections_of
from steadfit.tables.table import OpenTable, ReadOptions, line_ranges
from steadfit.tables.text import SAMPLE_BYTES, TextTable

MOST_NAMED, DIGITS_IN_NUMBER = 8, 5
# So many lines below the last table may be broken rows, which are listed as such.
MOST_BROKEN = 3


class Found(NamedTuple):
    open: Callable[[], OpenTable]
    place: str = ""
    names: Sequence[str] = ()
    size: int = 0


def chosen(found: Sequence[Found], options: ReadOptions) -> OpenTable:
    """The one asked for, or else the largest of those that have the most of the wanted columns."""
    wanted = set(map(folded, options.wanted))
    merits = [(len(wanted & set(map(folded, each.names))), each.size) for each in found]
    number = options.table or merits.index(max(merits)) + 1
    if number > len(found):
        raise ValueError(f"There is no table {number}; the file holds {len(found):,}.")
    if len(found) == 1:
        return found[0].open()
    listed = [f"{at} ({each.place})" for at, each in enumerate(found, 1) if at != number]
    others = ", ".join(listed[:MOST_NAMED]) + (f" and so on to {len(found):,}" if listed[MOST_NAMED:] else "")
    note = f"Table {number} ({found[number - 1].place}) was read. For another, give --table {others}."
    try:
        table = found[number - 1].open()
    except ValueError as error:
        raise ValueError(f"{error} {note}") from None
    table.notes = [note, *table.notes]
    return table


def tables_in(text: str, options: ReadOptions, notes: Sequence[str] = (), sheet: str = "") -> list[Found]:
    """At least one. `--header` picks the table in which its line lies."""

    def opened(above: int, rows: slice, unread: list[str]) -> TextTable:
        # Blank lines stand in for the text above, so that rows keep their lines.
        return TextTable("\n" * above + text[rows], options, [*notes, *unread])

    sections, found = sections_of(text, replace(options, header=None)), []
    by_header = 0 if options.table else options.header or 0
    for section in sections:
        rows, unread = slice(section.start, section.stop), []
        above, last = text.count("\n", 0, rows.start), text.count("\n", 0, rows.stop - 1) + 1
        if section is sections[-1]:
            below = text[rows.stop :].rstrip().split("\n")
            if (
                sum(line[:1].isdigit() and not fits_line(section.layout, line) for line in below)
                > MOST_BROKEN
            ):
                lines = range(last + 1, last + len(below) + 1)
                unread = [f"Not read, being below the data: {line_ranges(lines)}."]
            else:
                rows = slice(rows.start, None)
        elif last < by_header:
            continue
        place = ", ".join(filter(None, [sheet, f"lines {section.first.line}–{last}"]))
        found.append(Found(partial(opened, above, rows, unread), place, section.layout.names, section.size))
    if found:
        return found[:1] if by_header else found
    # Too short or too long to be told apart, the whole of a sheet still competes with the other sheets.
    names: Sequence[str] = ()
    with suppress(ValueError):
        names = TextTable(text[:SAMPLE_BYTES], options).names if sheet else ()
    size = math.ceil(sum(map(text.count, string.digits)) / DIGITS_IN_NUMBER) if sheet else 0
    return [Found(partial(TextTable, text, options, notes), sheet, names, size)]
