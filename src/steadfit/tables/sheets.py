"""A table in a spreadsheet. It is written out as text, so that one reader finds tables in both."""

import csv
import io
import zipfile
from dataclasses import replace
from typing import Any

from steadfit.data.kinds import label_of, suggestion
from steadfit.tables.archives import MAX_BYTES, unpacked_size
from steadfit.tables.delimited import DelimitedText
from steadfit.tables.options import ReadOptions


def open_workbook(data: bytes, options: ReadOptions) -> DelimitedText:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        if data.startswith(b"PK") and unpacked_size(data) > MAX_BYTES:
            raise ValueError(f"The workbook unpacks to over {MAX_BYTES:,} bytes, which is the limit.")
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))
        name, rows = _choose_sheet(workbook, options.sheet)
    except (CalamineError, zipfile.BadZipFile) as error:
        raise ValueError(f"This is not a readable workbook: {error}.") from error
    text = io.StringIO()
    # Without line breaks in cells, each line of the text is that row of the sheet. An error, such
    # as #DIV/0!, has its text in `value`.
    cells = (
        [" ".join((label_of(getattr(cell, "value", cell)) or "").split()) for cell in row] for row in rows
    )
    csv.writer(text, lineterminator="\n").writerows(cells)
    several = len(workbook.sheet_names) > 1 and options.sheet is None
    notes = (f"Sheet {name!r} was read. For another, use --sheet.",) if several and name else ()
    return DelimitedText(
        text.getvalue(), replace(options, separator=",", decimal=options.decimal or "point"), notes
    )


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
