"""Finding the table, and the names of its columns, among titles, units and blank rows."""

import re
from collections import Counter
from dataclasses import dataclass

from steadfit.tables.dialect import BLANKS, WIDE_BLANKS, Row, rows_of, separator_of, split_blanks
from steadfit.tables.formats import tidy
from steadfit.tables.options import ReadOptions
from steadfit.tables.shape import Shape, filled, holds_units, is_value, is_word
from steadfit.tables.table import line_ranges
from steadfit.terms.encoding import MAX_COLUMNS


@dataclass(frozen=True)
class Layout:
    separator: str
    names: tuple[str, ...]
    header: tuple[str, ...]
    """The names as written, to know them when they come again; empty if there are none."""
    first_line: int
    """Where the data may begin."""
    least_cells: int
    """Some programs leave out the empty cells at the end of a row. A row shorter than this is broken."""
    measured: tuple[int, ...]
    """The columns that mostly hold numbers or dates."""
    notes: tuple[str, ...]
    missing: tuple[str, ...]


def find_layout(head: str, options: ReadOptions) -> Layout:
    """`head` is the start of the text, in whole lines."""
    if not head.strip():
        raise ValueError("The file is empty.")
    declared = re.match(r'"?sep=(.)"?\n', head)
    below_header = head.split("\n", (options.header or 1) - 1)[-1]
    separator = options.separator or (declared[1] if declared else separator_of(below_header or head))
    rows = [row for row in rows_of(head, separator) if filled(row.cells)]
    body = [row for row in rows if row.line > (options.header or 0)]
    if not body:
        raise ValueError("The file has no rows of data.")
    widths = Counter(len(row.cells) for row in body)
    width = max(widths, key=lambda cells: (widths[cells] * (1 if cells > 1 else 0.2), cells))
    if width > MAX_COLUMNS:
        raise ValueError(f"The file has {width:,} columns; the limit is {MAX_COLUMNS:,}.")
    shape = Shape([row.cells for row in body if len(row.cells) == width])

    if options.header is None:
        header, first_line = _locate(rows, shape, head.split("\n"), separator)
    elif options.header == 0:
        header, first_line = None, next(row.line for row in rows if len(row.cells) >= width)
    else:
        named = next((row for row in rows if row.line == options.header), None)
        if named is None:
            raise ValueError(f"--header {options.header} points at an empty line.")
        header, first_line = _aligned(named, shape, head.split("\n"), separator) or named, body[0].line

    written = [tidy(cell) for cell in header.cells] if header else []
    used = max(_reach(written), *(_reach(row.cells) for row in body if len(row.cells) == width))
    notes = _notes(rows, header, first_line, guessed=options.header is None)
    names, missing = _names(written, used), tuple(word.lower() for word in options.missing)
    return Layout(
        separator, names, tuple(written), first_line, min(width, used), shape.measured, notes, missing
    )


def _notes(rows: list[Row], header: Row | None, first_line: int, guessed: bool) -> tuple[str, ...]:
    notes = []
    if guessed and header is None:
        notes.append("No header was found, so columns are named by position. If there is one, use --header.")
    elif guessed and header and any(map(is_value, header.cells)):
        notes.append(f"Line {header.line} was taken as the header. If it is data, use --header 0.")
    named_at = header.line if header else 0
    if passed := [row.line for row in rows if row.line < first_line and row.line != named_at]:
        span = [line for line in range(passed[0], passed[-1] + 1) if line != named_at]
        notes.append(f"Not read, being above the data: {line_ranges(span)}.")
    return tuple(notes)


def _locate(rows: list[Row], shape: Shape, lines: list[str], separator: str) -> tuple[Row | None, int]:
    """The header, if there is one, and the first line of data."""
    start = _first_data(rows, shape)
    if start is None:
        first = next(row for row in rows if len(row.cells) >= shape.width)
        return first, first.line + 1
    first, above = rows[start], rows[max(start - 20, 0) : start]
    aligned = (_aligned(row, shape, lines, separator) for row in above)
    choices = [row for row in aligned if row and shape.holds_names(row.cells)]
    if not choices:
        if shape.holds_numbered_names(first.cells) and len(rows) > start + 1:
            return first, first.line + 1
        if above and above[-1].line + 1 == first.line:
            _refuse_misfit_names(above[-1], shape, separator)
        begun = (row for row in above if len(row.cells) == shape.width and any(map(is_value, row.cells)))
        return None, next(begun, first).line
    header = choices[-1]
    for upper in reversed(choices[:-1]):
        if upper.line + 1 == header.line and _upper_has_names(upper.cells, header.cells, shape):
            header = upper
    # Between the names and the first sound row lie units, or faulty rows that belong to the data.
    between = [row for row in above if row.line > header.line]
    if between and shape.words(between[0].cells) and holds_units(between[0].cells):
        del between[0]
    return header, (between or [first])[0].line


def _first_data(rows: list[Row], shape: Shape) -> int | None:
    """The first row of data, passing over details like "Rows,40" that stand apart from the table."""
    start = next((at for at, row in enumerate(rows) if shape.holds_data(row.cells)), None)
    if start is None:
        return None
    for at in range(start + 1, min(start + 10, len(rows) // 2)):
        cells = rows[at].cells
        apart = rows[at].line > rows[at - 1].line + 1
        repeated = any(row.cells == cells for row in rows[:start])
        if apart and not repeated and len(cells) == shape.width and shape.words(cells) == len(shape.measured):
            return at + (_first_data(rows[at:], shape) or 0)
    return start


def _aligned(row: Row, shape: Shape, lines: list[str], separator: str) -> Row | None:
    """The row with a cell over each column, if it can be read so."""
    cells = row.cells
    if separator in (BLANKS, WIDE_BLANKS):
        # Names may hold spaces, or follow a comment sign or a label such as "Data:".
        line = lines[row.line - 1]
        texts = (re.sub(r"^\s*([#%]+|\S+:\s)", "", line), line)
        splits = [split_blanks(text, blanks) for text in texts for blanks in (BLANKS, WIDE_BLANKS)]
        cells = next((split for split in splits if len(split) == shape.width), cells)
        if len(cells) > shape.width:
            return None
    cells = [re.sub(r"^# +(?=\S)(?!of )", "", cells[0]), *cells[1:]]
    if 1 < len(cells) == shape.width - 1 == shape.used[-1] and shape.starts_with_row_names():
        # R and pandas write row names in a first column that has no name of its own.
        cells = ["", *cells]
    return Row(row.line, cells) if len(cells) > shape.used[-1] else None


def _upper_has_names(upper: list[str], lower: list[str], shape: Shape) -> bool:
    """Names may stand below a title or groups, and above units or a row of data with a stray word."""
    if shape.holds_levels(lower) or any(map(is_value, lower)):
        return True
    return holds_units(lower) and len(set(upper) - {""}) >= len(set(lower) - {""})


def _refuse_misfit_names(row: Row, shape: Shape, separator: str) -> None:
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


def _names(written: list[str], count: int) -> tuple[str, ...]:
    names: dict[str, None] = {}
    for at, cell in enumerate((written + [""] * count)[:count], 1):
        name = cell or (f"unnamed {at}" if written else f"column{at}")
        names[f"{name} ({at})" if name in names else name] = None
    return tuple(names)


def _reach(cells: list[str]) -> int:
    return next((at for at in range(len(cells), 0, -1) if cells[at - 1].strip()), 0)
