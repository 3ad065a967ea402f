"""Workbooks and JSON lines. Both are written out as text, so that one reader interprets all cells."""

import csv
import io
import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from steadfit.data.kinds import label_of, suggestion
from steadfit.tables.cells import tidy
from steadfit.tables.layout import TextLayout, check_width, column_names
from steadfit.tables.table import ReadOptions
from steadfit.tables.text import TextTable


def open_json_lines(text: str, options: ReadOptions, notes: Sequence[str]) -> TextTable:
    decoder, keys = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str), dict[str, Any]()

    def rows() -> Iterator[Iterable[Any]]:
        for line, content in enumerate(text.split("\n"), 1):
            try:
                record = decoder.decode(content.strip() or "{}")
                keys.update(record.items())
            except (ValueError, AttributeError, RecursionError):
                raise ValueError(f"Line {line} is not one JSON object, as each line must be.") from None
            check_width(len(keys))
            yield map(record.get, keys if record else ())

    written, options = _as_text(rows(), options)
    return TextTable(written, options, notes, TextLayout(",", column_names([*map(tidy, keys)], len(keys))))


def open_workbook(data: bytes, options: ReadOptions) -> TextTable:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))
        name, rows = _choose_sheet(workbook, options.sheet)
    except CalamineError as error:
        raise ValueError(f"This is not a readable workbook: {error}.") from error
    several = len(workbook.sheet_names) > 1 and options.sheet is None
    notes = [f"Sheet {name!r} was read. For another, use --sheet."] if several and name else []
    # An error, such as #DIV/0!, has its text in `value`.
    cells = ((label_of(getattr(cell, "value", cell)) for cell in row) for row in rows)
    return TextTable(*_as_text(cells, options), notes)


def _as_text(rows: Iterable[Iterable[Any]], options: ReadOptions) -> tuple[str, ReadOptions]:
    """CSV, and how to read it. Without line breaks in cells, each line of it is that row of the source."""
    text = io.StringIO()
    cells = (["" if cell is None else " ".join(str(cell).splitlines()) for cell in row] for row in rows)
    csv.writer(text, lineterminator="\n").writerows(cells)
    return text.getvalue(), replace(options, separator=",", decimal=options.decimal or "point")


def _choose_sheet(workbook: Any, wanted: str | None) -> tuple[str, list[list[Any]]]:
    """The sheet asked for, or else the first visible one with a few rows of numbers, or with anything."""
    from python_calamine import SheetVisibleEnum

    names = workbook.sheet_names
    visible = [sheet.name for sheet in workbook.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
    if wanted is not None and wanted not in names:
        if not (wanted.isdecimal() and 1 <= int(wanted) <= len(names)):
            raise ValueError(f"There is no sheet named {wanted!r}. {suggestion(wanted, names)}")
        wanted = names[int(wanted) - 1]
    filled = []
    for name in (visible or names) if wanted is None else [wanted]:
        rows = _rows(workbook, name)
        if sum(any(isinstance(cell, int | float) for cell in row) for row in rows[:1000]) >= 3:
            return name, rows
        filled += [(name, rows)] if rows else []
    return filled[0] if filled else ("", [])


def _rows(workbook: Any, name: str) -> list[list[Any]]:
    """A cell that is merged over several rows gives its value to each."""
    from python_calamine import MergedCellsNotSupported

    try:
        sheet = workbook.get_sheet_by_name(name, load_merged_cells=True)
        merged = sheet.merged_cell_ranges
    except MergedCellsNotSupported:  # In ods.
        sheet, merged = workbook.get_sheet_by_name(name, load_merged_cells=False), []
    rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    for (top, column), (bottom, _) in merged:
        for row in rows[top + 1 : bottom + 1]:
            row[column : column + 1] = rows[top][column : column + 1]
    return rows
