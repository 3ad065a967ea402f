"""A table in a spreadsheet. It is written out as text, so that one reader finds tables in both."""

import csv
import io
import zipfile
from dataclasses import replace
from typing import Any

from steadfit.data.kinds import label_of, suggestion
from steadfit.tables.delimited import DelimitedText
from steadfit.tables.options import ReadOptions


def open_workbook(data: bytes, options: ReadOptions, most_bytes: int) -> DelimitedText:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        if data.startswith(b"PK") and _unpacked_size(data) > most_bytes:
            raise ValueError(f"The workbook unpacks to over {most_bytes:,} bytes, which is the limit.")
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))
        name, rows = _choose_sheet(workbook, options.sheet)
    except (CalamineError, zipfile.BadZipFile) as error:
        raise ValueError(f"This is not a readable workbook: {error}.") from error
    text = io.StringIO()
    # Without line breaks in cells, each line of the text is that row of the sheet.
    cells = ([" ".join((label_of(cell) or "").split()) for cell in row] for row in rows)
    csv.writer(text, lineterminator="\n").writerows(cells)
    several = len(workbook.sheet_names) > 1 and options.sheet is None
    notes = (f"Sheet {name!r} was read. For another, use --sheet.",) if several else ()
    return DelimitedText(
        text.getvalue(), replace(options, separator=",", decimal=options.decimal or "point"), notes
    )


def _unpacked_size(data: bytes) -> int:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return sum(member.file_size for member in archive.infolist())


def _choose_sheet(workbook: Any, wanted: str | None) -> tuple[str, list[list[Any]]]:
    """The sheet asked for, or else the first with a few rows of numbers, or else the first with anything."""
    names = workbook.sheet_names
    if wanted is not None and wanted not in names:
        if not (wanted.isdecimal() and 1 <= int(wanted) <= len(names)):
            raise ValueError(f"There is no sheet named {wanted!r}. {suggestion(wanted, names)}")
        wanted = names[int(wanted) - 1]
    filled = []
    for name in names if wanted is None else [wanted]:
        rows = workbook.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
        if sum(any(isinstance(cell, int | float) for cell in row) for row in rows[:1000]) >= 3:
            return name, rows
        filled += [(name, rows)] if rows else []
    return filled[0] if filled else (names[0], [])
