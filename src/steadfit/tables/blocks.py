"""Parsing a stretch of whole lines, once the layout and the columns' formats are known."""

import re
from dataclasses import dataclass

import numpy as np

from steadfit.arrays import Indices
from steadfit.tables.dialect import BLANKS, WIDE_BLANKS, Row, rows_of
from steadfit.tables.formats import Format, is_gap, tidy, too_large
from steadfit.tables.layout import TextLayout
from steadfit.tables.shape import is_value, is_word
from steadfit.tables.table import Fault, Table, line_ranges

# Below this many characters, loading Arrow takes longer than it saves.
_WORTH_ARROW = 1_000_000
# Not a spreadsheet's #N/A, #DIV/0! or #####.
_COMMENT = re.compile(r" *#(?![A-Z][A-Z/0_]+[!?]?$|#+$)")


@dataclass(frozen=True)
class BlockParser:
    """Holds no data and can be pickled, so that blocks of a large file can be parsed anywhere."""

    layout: TextLayout
    formats: dict[str, Format]
    keep_empty_rows: bool = False

    @property
    def notes(self) -> list[str]:
        notes = [f"Column {name!r} was read in {f.unit}." for name, f in self.formats.items() if f.unit]
        notes += [
            f"In column {name!r}, yes is 1 and no is 0." for name, f in self.formats.items() if f.yes_no
        ]
        examples = [f"{f.flagged!r} in column {name!r}" for name, f in self.formats.items() if f.flagged]
        return [*notes, *(f"Flags after numbers were passed over, as in {cell}." for cell in examples[:1])]

    def __call__(self, text: str, first_line: int) -> Table:
        return (len(text) >= _WORTH_ARROW and self._regular(text, first_line)) or self._any(text, first_line)

    def _any(self, text: str, first_line: int) -> Table:
        rows, faults, notes = data_rows(self.layout, text, first_line, self.keep_empty_rows)
        table = Table({}, np.array([row.line for row in rows], np.intp), faults, notes)
        cells = by_column(self.layout, rows)
        for name in self.formats:
            self._add(table, name, cells[name], np.arange(len(rows)))
        return table

    def _regular(self, text: str, first_line: int) -> Table | None:
        """The quick way, for a block in which each line is one row and each number is plain."""
        import pyarrow as pa
        from pyarrow import csv

        separator, names = self.layout.separator, self.layout.names
        width = text.count(separator, 0, text.find("\n")) + 1 if '"' not in text else len(names)
        if separator == WIDE_BLANKS or not separator.isascii() or width < len(names):
            return None
        if f'{separator} "' in text or f"\n{separator * (width - 1)}\n" in f"\n{text}\n":
            return None
        commas = any(form.decimal == "comma" for form in self.formats.values())
        bare = {
            n
            for n, form in self.formats.items()
            if form.is_bare_number and (form.decimal == "comma") == commas
        }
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
        if not bare or arrow.num_rows != text.count("\n") + (not text.endswith("\n")):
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
            table.faults.append(Fault(int(table.lines[row]), name, form.problem(cells[of_row[row]], name)))


def data_rows(
    layout: TextLayout, text: str, first_line: int, keep_empty: bool = False
) -> tuple[list[Row], list[Fault], list[str]]:
    """Rows with a cell for each column, the faults of broken ones, and notes on what was not read."""
    width, probe = len(layout.names), min(layout.measured, default=0)
    rows, faults, passed_over, worded, remarks = [], [], [], [], []
    for row in rows_of(text, layout.separator, first_line):
        line, cells = row
        # Most rows are told from a header by one cell, without reading the others.
        cell = cells[probe] if len(cells) == width else ""
        if cell[-1:].isdigit() and cell[0] in "-0123456789" and cell not in layout.header[probe : probe + 1]:
            rows.append(row)
        elif not any(map(str.strip, cells)):
            if keep_empty and len(cells) >= width:
                rows.append(Row(line, [""] * width))
        elif _is_aside(layout, row):
            passed_over.append(line)
        elif layout.header and _is_other_header(layout, cells):
            worded.append(line)
        elif len(cells) < layout.least_cells or not _ends_in_place(layout, cells):
            # Which cell was lost or split cannot be known, so none of them can be trusted.
            faults.append(Fault(line, None, f"the row has {len(cells)} cells, not {width}"))
            rows.append(Row(line, [""] * width))
        else:
            rows.append(Row(line, (cells + [""] * width)[:width]))
            remarks += [line] * any(map(str.strip, cells[width:]))
    # Below the last row, a line of words is only a footnote.
    if worded and rows and worded[0] < rows[-1].line:
        raise ValueError(
            f"Line {worded[0]} looks like the header of another table. Save each table in a file of its own, "
            "or, if its words stand for missing values, name them with --missing."
        )
    passed_over = sorted(passed_over + worded)
    unread = {"a title, a note or the header again": passed_over, "a remark after the last column": remarks}
    return rows, faults, [f"Not read, being {what}: {line_ranges(at)}." for what, at in unread.items() if at]


def by_column(layout: TextLayout, rows: list[Row]) -> dict[str, tuple[str, ...]]:
    columns = zip(*(row.cells for row in rows), strict=True) if rows else [()] * len(layout.names)
    return dict(zip(layout.names, columns, strict=True))


def _ends_in_place(layout: TextLayout, cells: list[str]) -> bool:
    """Whether anything beyond the last column is only a remark, such as Provisional, after sound numbers."""
    beyond = [cell for cell in cells[len(layout.names) :] if cell.strip()]
    if not beyond:
        return True
    sound = len(layout.names) - 1 in layout.measured and not any(is_word(cells[at]) for at in layout.measured)
    return sound and all(map(is_word, beyond)) and not is_gap(cells[len(layout.names) - 1])


def _is_aside(layout: TextLayout, row: Row) -> bool:
    """Whether a row among the data is a title, a comment or the header again."""
    cells, width = row.cells, len(layout.names)
    if 0 in layout.measured and _COMMENT.match(cells[0]):
        return True
    if len(cells) < layout.least_cells or len(cells) > width + 1:
        return cells[0].startswith("#") or not any(map(is_value, cells))
    if layout.header and cells[0].strip().casefold() == layout.header[0].casefold():
        again = [tidy(cell).casefold() for cell in cells[:width]]
        if again == [name.casefold() for name in layout.header[:width]]:
            return True
    return False


def _is_other_header(layout: TextLayout, cells: list[str]) -> bool:
    words = {cells[at].strip().lower() for at in layout.measured if at < len(cells) and is_word(cells[at])}
    words.difference_update(layout.missing)
    return len(words) == len(layout.measured) > 1 and not any(word.startswith("#") for word in words)
