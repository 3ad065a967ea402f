"""Parsing a stretch of whole lines, once the layout and the columns' formats are known."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from steadfit.arrays import Indices
from steadfit.tables.cells import is_gap, is_value, is_word, tidy
from steadfit.tables.dialect import BLANKS, WIDE_BLANKS, Row, rows_of
from steadfit.tables.formats import Format, SampledCells, too_large
from steadfit.tables.layout import TextLayout
from steadfit.tables.table import Fault, Kinds, ReadOptions, Table, line_ranges

# Below this many characters, loading Arrow takes longer than it saves.
_WORTH_ARROW = 1_000_000
# Not a spreadsheet's #N/A, #DIV/0! or #####.
_COMMENT = re.compile(r" *#(?![A-Z][A-Z/0_]+[!?]?$|#+$)")


@dataclass(frozen=True)
class BlockParser:
    """Holds no data and can be pickled, so that blocks of a large file can be parsed anywhere."""

    layout: TextLayout
    options: ReadOptions
    formats: dict[str, Format] = field(default_factory=dict)

    def for_columns(self, names: Sequence[str], kinds: Kinds, samples: Iterable[tuple[str, int]]) -> Self:
        """With the formats that some whole lines of data show. Each sample comes with its first line."""
        rows = [row for sample in samples for row in self._rows(*sample, keep_empty=False)[0]]
        lines = [row.line for row in rows]
        cells = SampledCells(self._by_column(rows), lines, self.layout.separator, self.options)
        return replace(self, formats={name: cells.format_of(name, kinds.get(name)) for name in names})

    @property
    def notes(self) -> list[str]:
        formats = self.formats.items()
        units = [f"Column {name!r} was read in {form.unit}." for name, form in formats if form.unit]
        answers = [f"In column {name!r}, yes is 1 and no is 0." for name, form in formats if form.yes_no]
        flagged = [f"{form.flagged!r} in column {name!r}" for name, form in formats if form.flagged]
        flags = [f"Flags after numbers were passed over, as in {cell}." for cell in flagged[:1]]
        return units + answers + flags

    def __call__(self, text: str, first_line: int) -> Table:
        quick = len(text) >= _WORTH_ARROW and self._by_arrow(text, first_line)
        return quick or self._by_cell(text, first_line)

    def _by_cell(self, text: str, first_line: int) -> Table:
        rows, faults, notes = self._rows(text, first_line, self.options.keep_empty_rows)
        table = Table({}, np.array([row.line for row in rows], np.intp), faults, notes)
        cells = self._by_column(rows)
        for name in self.formats:
            self._add(table, name, cells[name], np.arange(len(rows)))
        return table

    def _by_arrow(self, text: str, first_line: int) -> Table | None:
        """The quick way, for a block in which each line is one row and each number is plain."""
        import pyarrow as pa
        from pyarrow import csv

        commas = any(form.decimal == "comma" for form in self.formats.values())
        mark = "comma" if commas else "point"
        bare = {name for name, form in self.formats.items() if form.is_bare_number and form.decimal == mark}
        separator, names = self.layout.separator, self.layout.names
        width = text.count(separator, 0, text.find("\n")) + 1 if '"' not in text else len(names)
        if not bare or separator == WIDE_BLANKS or not separator.isascii() or width < len(names):
            return None
        if f'{separator} "' in text or f"\n{separator * (width - 1)}\n" in f"\n{text}\n":
            return None
        spare = [f"\0{at}" for at in range(width - len(names))]
        types = {name: pa.float64() if name in bare else pa.string() for name in [*self.formats, *spare]}
        try:
            arrow = csv.read_csv(
                pa.py_buffer(text.encode()),
                csv.ReadOptions(column_names=[*names, *spare], use_threads=False, block_size=4 * len(text)),
                csv.ParseOptions(delimiter=separator),
                csv.ConvertOptions(
                    column_types=types,
                    include_columns=list(types),
                    null_values=[] if separator == BLANKS else ["", "NA", "?", "N/A", "null", "NULL"],
                    decimal_point="," if commas else ".",
                ),
            )
        except pa.ArrowInvalid:
            return None
        if arrow.num_rows != text.count("\n") + (not text.endswith("\n")):
            return None
        if any(arrow[name].unique().to_pylist() != [""] for name in spare):
            return None
        table = Table({}, np.arange(first_line, first_line + arrow.num_rows))
        for name in self.formats:
            if name in bare:
                table.columns[name] = self.formats[name].without_codes(arrow[name].to_numpy())
                if too_large(table.columns[name]).any():
                    return None
            else:
                coded = arrow[name].combine_chunks().dictionary_encode()
                self._add(table, name, tuple(coded.dictionary.to_pylist()), coded.indices.to_numpy())
        return table

    def _add(self, table: Table, name: str, cells: tuple[str, ...], of_row: Indices) -> None:
        form = self.formats[name]
        values, stray = form.convert(cells)
        table.columns[name] = values[of_row]
        for row in np.flatnonzero(stray[of_row]):
            table.faults.append(form.fault(int(table.lines[row]), name, cells[of_row[row]]))

    def _rows(self, text: str, first_line: int, keep_empty: bool) -> tuple[list[Row], list[Fault], list[str]]:
        """Rows with a cell for each column, the faults of broken ones, and notes on what was not read."""
        layout, probe = self.layout, min(self.layout.measured, default=0)
        width, probed_name = len(layout.names), layout.header[probe : probe + 1]
        rows, faults, asides, worded, remarks = [], [], [], [], []
        for row in rows_of(text, layout.separator, first_line):
            line, cells = row
            # Most rows are told from a header by one cell, without reading the others.
            cell = cells[probe] if len(cells) == width else ""
            if cell[-1:].isdigit() and cell[0] in "-0123456789" and cell not in probed_name:
                rows.append(row)
            elif not any(map(str.strip, cells)):
                if keep_empty and len(cells) >= width:
                    rows.append(Row(line, [""] * width))
            elif _is_aside(layout, cells):
                asides.append(line)
            elif layout.header and _is_other_header(layout, cells, self.options.missing_words):
                worded.append(line)
            elif not fits(layout, cells):
                # Which cell was lost or split cannot be known, so none of them can be trusted.
                faults.append(Fault(line, None, f"the row has {len(cells)} cells, not {width}"))
                rows.append(Row(line, [""] * width))
            else:
                rows.append(Row(line, (cells + [""] * width)[:width]))
                remarks += [line] * any(map(str.strip, cells[width:]))
        # Below the last row, a line of words is only a footnote.
        if worded and rows and worded[0] < rows[-1].line:
            raise ValueError(
                f"Line {worded[0]} looks like the header of another table. Save each table in a file of "
                "its own, or, if its words stand for missing values, name them with --missing."
            )
        unread = {
            "a title, a note or the header again": sorted(asides + worded),
            "a remark after the last column": remarks,
        }
        notes = [f"Not read, being {what}: {line_ranges(at)}." for what, at in unread.items() if at]
        return rows, faults, notes

    def _by_column(self, rows: list[Row]) -> dict[str, tuple[str, ...]]:
        columns = zip(*(row.cells for row in rows), strict=True) if rows else [()] * len(self.layout.names)
        return dict(zip(self.layout.names, columns, strict=True))


def fits(layout: TextLayout, cells: list[str]) -> bool:
    """Beyond the last column there may be only a remark, such as Provisional, after sound numbers."""
    beyond = [cell for cell in cells[len(layout.names) :] if cell.strip()]
    if not beyond:
        return len(cells) >= layout.least_cells
    sound = len(layout.names) - 1 in layout.measured and not any(is_word(cells[at]) for at in layout.measured)
    return sound and all(map(is_word, beyond)) and not is_gap(cells[len(layout.names) - 1])


def _is_aside(layout: TextLayout, cells: list[str]) -> bool:
    """Whether a row among the data is a title, a comment or the header again."""
    width = len(layout.names)
    if 0 in layout.measured and _COMMENT.match(cells[0]):
        return True
    if len(cells) < layout.least_cells or len(cells) > width + 1:
        return cells[0].startswith("#") or not any(map(is_value, cells))
    return is_header_again(layout, cells)


def is_header_again(layout: TextLayout, cells: list[str]) -> bool:
    width = len(layout.names)
    if not layout.header or cells[0].strip().casefold() != layout.header[0].casefold():
        return False
    again = [tidy(cell).casefold() for cell in cells[:width]]
    return again == [name.casefold() for name in layout.header[:width]]


def _is_other_header(layout: TextLayout, cells: list[str], missing: frozenset[str]) -> bool:
    words = {cells[at].strip().lower() for at in layout.measured if at < len(cells) and is_word(cells[at])}
    words -= missing
    return len(words) == len(layout.measured) > 1 and not any(word.startswith("#") for word in words)
