"""Finding the table, and the names of its columns, among titles, units and blank rows."""

import re
from dataclasses import dataclass
from itertools import groupby

from steadfit.tables.cells import is_value, is_word, tidy
from steadfit.tables.dialect import (
    ALIGNED,
    Row,
    below_comments,
    evidence,
    is_comment,
    most_voted,
    rows_of,
    separator_of,
)
from steadfit.tables.header import HeaderSearch, TypicalRow
from steadfit.tables.table import ReadOptions, line_ranges
from steadfit.terms.layout import MAX_COLUMNS


@dataclass(frozen=True)
class TextLayout:
    separator: str
    names: tuple[str, ...]
    header: tuple[str, ...] = ()
    """The names as written, to know them when they come again; empty if there are none."""
    first_line: int = 1
    """Where the data may begin."""
    least_cells: int = 0
    """Some programs leave out the empty cells at the end of a row. A row shorter than this is broken."""
    measured: tuple[int, ...] = ()
    """The columns that mostly hold numbers or dates."""
    notes: tuple[str, ...] = ()


def find_layout(head: str, options: ReadOptions) -> TextLayout:
    """`head` is the start of the text, in whole lines."""
    if not head.strip():
        raise ValueError("The file is empty.")
    declared = re.match(r'"?sep=(.)"?\n', head)
    below_header = head.split("\n", (options.header or 1) - 1)[-1]
    separator = options.separator or (declared[1] if declared else separator_of(below_header or head))
    rows = [row for row in rows_of(head, separator) if any(map(str.strip, row.cells))]
    body = [row for row in rows if row.line > (options.header or 0)]
    if not body:
        raise ValueError("The file has no rows of data.")
    comments = head.count("\n", 0, below_comments(head))
    body = [row for row in body if row.line > comments] or body
    width = _width(body, separator)
    check_width(width)
    search = HeaderSearch(rows, head.split("\n"), separator, TypicalRow(_longest_run(body, width)))

    if options.header is None:
        header, first_line = search.locate()
    elif options.header == 0:
        header, first_line = None, next(row.line for row in body if len(row.cells) >= width)
    else:
        named = next((row for row in rows if row.line == options.header), None)
        if named is None:
            raise ValueError(f"--header {options.header} points at an empty line.")
        header, first_line = search.aligned(named) or named, search.data_below(named, body[0])

    written = [tidy(cell) for cell in header.cells] if header else []
    used = max(_reach(written), *(_reach(row.cells) for row in body if len(row.cells) == width))
    notes = _notes(search, header, first_line, guessed=options.header is None)
    names, measured = column_names(written, used), search.typical.measured
    return TextLayout(separator, names, tuple(written), first_line, min(width, used), measured, notes)


def check_width(width: int) -> None:
    if width > MAX_COLUMNS:
        raise ValueError(f"The file has {width:,} columns; the limit is {MAX_COLUMNS:,}.")


def _width(rows: list[Row], separator: str) -> int:
    votes = ((len(row.cells), evidence(" ".join(row.cells[:50]))) for row in rows)
    width = most_voted((cells, weight if cells > 1 else weight / 5) for cells, weight in votes)[0]
    if separator in ALIGNED and width > 2:
        # A remark such as Provisional that follows most rows, but has no name, is no column.
        full, short = ([row.cells for row in rows if len(row.cells) == n] for n in (width, width - 1))
        remarks = all(is_word(cells[-1]) and is_value(cells[-2]) for cells in full)
        return width - (remarks and sum(is_value(cells[-1]) for cells in short) > 1)
    return width


def _longest_run(rows: list[Row], width: int) -> list[list[str]]:
    """The rows of this width, from where most of them follow one another."""
    alike = [row for row in rows if len(row.cells) == width]
    runs = [[*run] for _, run in groupby(enumerate(alike), lambda pair: pair[1].line - pair[0])]
    longest = max(runs, key=lambda run: sum(evidence(" ".join(row.cells[:50])) for _, row in run))
    return [row.cells for row in alike[longest[0][0] if len(longest) > 2 else 0 :]]


def _notes(search: HeaderSearch, header: Row | None, first_line: int, guessed: bool) -> tuple[str, ...]:
    notes = []
    if guessed and header is None:
        notes.append("No header was found, so columns are named by position. If there is one, use --header.")
    elif guessed and header and any(map(is_value, header.cells)):
        notes.append(f"Line {header.line} was taken as the header. If it is data, use --header 0.")
    elif guessed and header and is_comment(search.lines[header.line - 1]):
        notes.append(f"Line {header.line}, a comment, was taken as the header. If it is not, use --header 0.")
    named_at = header.line if header else 0
    if passed := [row.line for row in search.rows if row.line < first_line and row.line != named_at]:
        span = [line for line in range(passed[0], passed[-1] + 1) if line != named_at]
        notes.append(f"Not read, being above the data: {line_ranges(span)}.")
    return tuple(notes)


def column_names(written: list[str], count: int) -> tuple[str, ...]:
    names: dict[str, None] = {}
    for at, cell in enumerate((written + [""] * count)[:count], 1):
        name = cell or (f"unnamed {at}" if written else f"column{at}")
        names[f"{name} ({at})" if name in names else name] = None
    return tuple(names)


def _reach(cells: list[str]) -> int:
    return next((at for at in range(len(cells), 0, -1) if cells[at - 1].strip()), 0)
