"""The CSV files that we write: each row's place, the cells that are copied from it, and then our own."""

import csv
import io
from collections.abc import Iterable, Sequence

import numpy as np

from steadfit.arrays import Floats
from steadfit.data.kinds import label_of
from steadfit.report.printable import inert
from steadfit.tables.table import Table


def csv_header(several_files: bool, copied: Iterable[str], ours: Sequence[str]) -> str:
    place = ["file", "line"] if several_files else ["line"]
    names = [f"{name} (input)" if name in (*place, *ours) else name for name in copied]
    return _csv([map(inert, [*place, *names, *ours])])


def csv_rows(table: Table, file: str | None, copied: Iterable[str], ours: Iterable[Iterable[str]]) -> str:
    """`ours` are columns of text that is safe in a spreadsheet."""
    files = [[inert(file)] * len(table)] if file else []
    cells = (_texts(table.columns[name]) for name in copied)
    return _csv(zip(*files, table.lines.tolist(), *cells, *ours, strict=True))


def rounded(values: Floats, scale: float) -> list[str]:
    """For a table: seven significant digits, or as many as show a thousandth of the noise's scale."""
    with np.errstate(all="ignore"):
        digits = np.nan_to_num(np.ceil(np.log10(np.abs(values) / scale)) + 3).clip(7, 13).astype(int)
    pairs = zip(values.tolist(), digits.tolist(), strict=True)
    return [
        repr(float(f"{value:.{count}g}")).removesuffix(".0") if value == value else ""
        for value, count in pairs
    ]


def _texts(column: np.ndarray) -> list[str]:
    if column.dtype.kind == "M":
        return ["" if text == "NaT" else text for text in np.datetime_as_string(column, "auto").tolist()]
    labels = [label_of(cell) or "" for cell in column.tolist()]
    return list(map(inert, labels)) if column.dtype == object else labels


def _csv(rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()
