"""Cells for the CSV files that we write."""

import csv
import io
from collections.abc import Iterable

import numpy as np

from steadfit.arrays import Floats
from steadfit.data.kinds import label_of
from steadfit.report.printable import inert


def rounded(values: Floats, scale: float) -> list[str]:
    """For a table: seven significant digits, or as many as show a thousandth of the noise's scale."""
    with np.errstate(all="ignore"):
        digits = np.nan_to_num(np.ceil(np.log10(np.abs(values) / scale)) + 3).clip(7, 13).astype(int)
    pairs = zip(values.tolist(), digits.tolist(), strict=True)
    return [
        repr(float(f"{value:.{count}g}")).removesuffix(".0") if value == value else ""
        for value, count in pairs
    ]


def texts(column: np.ndarray) -> list[str]:
    if column.dtype.kind == "M":
        return ["" if text == "NaT" else text for text in np.datetime_as_string(column, "auto").tolist()]
    return [
        inert(label_of(cell) or "") if column.dtype == object else label_of(cell) or ""
        for cell in column.tolist()
    ]


def csv_text(rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()
