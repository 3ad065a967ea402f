"""Workbooks, JSON lines and ARFF. All are written out as text, so that one reader interprets all cells."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

from steadfit.data.kinds import label_of, suggestion
from steadfit.tables.cells import tidy
from steadfit.tables.choice import Found, tables_in
from steadfit.tables.layout import TextLayout, check_width, column_names
from steadfit.tables.table import ReadOptions
from steadfit.tables.text import TextTable

# Cells are often absent from JSON, but not nearly all of so many.
MOST_EMPTY_CELLS, LEAST_FILLED = 2_000_000, 0.01
_QUOTED = r"""'(?:\\.|[^'\\])*+'|"(?:\\.|[^"\\])*+\""""
_ATTRIBUTE = re.compile(rf"\s*@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\S+)", re.I)
_ARFF_CELL = re.compile(rf"{_QUOTED}|%.*|[^,\s][^,\t]*")


def open_json_lines(text: str, options: ReadOptions, notes: Sequence[str]) -> TextTable:
    decoder, keys = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str), dict[str, Any]()

    def rows() -> Iterator[Iterable[Any]]:
        filled, alone = 0, "\n" not in text.strip()
        for line, content in enumerate(text.split("\n"), 1):
            try:
                nested = decoder.decode(content.strip() or "{}")
                record = dict(_flattened(nested))
            except (ValueError, AttributeError, RecursionError):
                raise ValueError(f"Line {line} is not one JSON object, as each line must be.") from None
            whole = alone and nested and all(isinstance(value, dict | list) for value in nested.values())
            if whole and record.keys().isdisjoint(options.wanted):
                raise ValueError(
                    "This is JSON that is not one object on each line, which steadfit does not read. "
                    "In pandas, save it by to_json(orient='records', lines=True)."
                )
            keys.update(record)
            check_width(len(keys))
            filled += len(record)
            if len(keys) * line > MOST_EMPTY_CELLS + filled / LEAST_FILLED:
                raise ValueError(
                    f"By line {line} there are {len(keys):,} keys, which the lines do not share."
                )
            yield map(record.get, keys if record else ())

    written, reading = _as_text(rows(), options)
    return TextTable(written, reading, notes, TextLayout(",", column_names([*map(tidy, keys)], len(keys))))


def _flattened(record: dict[str, Any], above: str = "") -> Iterator[tuple[str, Any]]:
    """{"size": {"area": 5}} gives size.area."""
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{above}{key}.")
        else:
            yield above + key, value


def open_arff(text: str, options: ReadOptions, notes: Sequence[str]) -> TextTable:
    if not (data := re.search(r"^[ \t]*@data\b.*", text, re.I | re.M)):
        raise ValueError("This ARFF file has no line @data.")
    head, body = text[: data.start()].split("\n"), text[data.end() :].split("\n")[1:]
    declared = [found.groups() for line in head if (found := _ATTRIBUTE.match(line))]
    if (
        not declared
        or any(kind.lower() == "relational" for _, kind in declared)
        or "\n{" in text[data.end() :]
    ):
        raise ValueError("ARFF is read with plain attributes and dense rows only. Save this file as CSV.")
    check_width(len(declared))
    names = column_names([tidy(_unquoted(name)) for name, _ in declared], len(declared))
    rows = ([_unquoted(cell) for cell in _ARFF_CELL.findall(line) if cell[0] != "%"] for line in body)
    layout = TextLayout(",", names, least_cells=len(names))
    table = TextTable(*_as_text(chain([()] * len(head), rows), options), notes, layout)
    table.kinds = {
        name: "category" for name, (_, kind) in zip(names, declared, strict=True) if kind[0] == "{"
    }
    return table


def _unquoted(cell: str) -> str:
    return re.sub(r"\\(.)", r"\1", cell[1:-1]) if cell[0] in "'\"" else cell


def workbook_tables(data: bytes, options: ReadOptions) -> list[Found]:
    """Those on the sheet asked for, or else on every visible one."""
    from python_calamine import CalamineError, CalamineWorkbook

    found = []
    try:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))
        for name in _sheets(workbook, options.sheet):
            # An error, such as #DIV/0!, has its text in `value`.
            cells = (
                (label_of(getattr(cell, "value", cell)) for cell in row) for row in _rows(workbook, name)
            )
            text, reading = _as_text(cells, options)
            found += tables_in(text, reading, sheet=f"sheet {name!r}") if text else []
    except CalamineError as error:
        raise ValueError(f"This is not a readable workbook: {error}.") from error
    if not found:
        raise ValueError("The file is empty.")
    return [each for each in found if each.size] or found


def _as_text(rows: Iterable[Iterable[Any]], options: ReadOptions) -> tuple[str, ReadOptions]:
    """CSV, and how to read it. Without line breaks in cells, each line of it is that row of the source."""
    text = io.StringIO()
    cells = (["" if cell is None else " ".join(str(cell).splitlines()) for cell in row] for row in rows)
    csv.writer(text, lineterminator="\n").writerows(cells)
    return text.getvalue(), replace(options, separator=",", decimal=options.decimal or "point")


def _sheets(workbook: Any, wanted: str | None) -> list[str]:
    from python_calamine import SheetVisibleEnum

    names = workbook.sheet_names
    visible = [sheet.name for sheet in workbook.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
    if wanted is None:
        return visible or names
    if wanted in names:
        return [wanted]
    if not (wanted.isdecimal() and 1 <= int(wanted) <= len(names)):
        raise ValueError(f"There is no sheet named {wanted!r}. {suggestion(wanted, names)}")
    return [names[int(wanted) - 1]]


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
