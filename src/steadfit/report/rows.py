"""A verdict for every row, and the CSV in which it and predictions are written."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from steadfit.arrays import Floats, Indices, Mask
from steadfit.data.kinds import label_of
from steadfit.inference.suspects import Suspect
from steadfit.model.fitted import FittedModel
from steadfit.report.printable import inert
from steadfit.report.suspects import fate
from steadfit.report.words import blamed_cell, number
from steadfit.tables.table import Table

OURS = ("observed", "expected", "status", "reason", "used")


class Verdicts:
    """What was expected of each row, and whether and why the row is in doubt."""

    def __init__(self, model: FittedModel, target: str) -> None:
        self.model, self.target = model, target
        self._listed = {suspect.row: suspect for suspect in model.suspects.listed}
        self._badly_filled = set(model.badly_filled_rows)

    def of(self, first: int, results: Floats) -> dict[str, np.ndarray]:
        """For consecutive rows from this one, given their columns of `FittedModel.row_results`."""
        observed, expected, sound, weighted, used = results.T
        status, reason = np.full(len(results), "ok", object), np.full(len(results), "", object)
        status[weighted == 0], reason[weighted == 0] = "skipped", "its weight is 0"
        for at in np.flatnonzero((sound == 0) & (weighted > 0)).tolist():
            if first + at not in self._badly_filled:
                suspect = self._listed.get(first + at)
                expected[at] = suspect.expected if suspect else expected[at]
                status[at], reason[at] = "suspect", self._reason(observed[at], expected[at], suspect)
        return dict(zip(OURS, (observed, expected, status, reason, used > 0), strict=True))

    def csv(
        self,
        table: Table,
        file: str | None,
        lines: Indices,
        found: Mapping[str, np.ndarray],
        skipped: Mapping[int, str],
    ) -> str:
        """A table that was read as text. The verdicts are for these of its lines; the others were skipped."""
        fitted: Mask = np.isin(table.lines, lines)
        expected, status, reason = (np.full(len(table), text, object) for text in ("", "skipped", ""))
        expected[fitted], status[fitted] = rounded(found["expected"], self.model.scale), found["status"]
        reason[fitted] = found["reason"]
        used = np.full(len(table), "false", object)
        used[fitted] = np.where(found["used"], "true", "false")
        others = table.lines[~fitted].tolist()
        reason[~fitted] = [skipped.get(line, "not a complete row of data") for line in others]
        return csv_rows(table, file, table.columns, [expected, status, map(inert, reason), used])

    def _reason(self, observed: float, expected: float, suspect: Suspect | None) -> str:
        model = self.model
        if (suspect.observed if suspect else observed) in model.suspects.codes:
            text = f"{self.target} = {number(observed, 7)} looks like a code for no value"
        elif suspect and (cell := blamed_cell(model, suspect)):
            text = f"check {cell}"
        else:
            side = "above" if observed > expected else "below"
            text = f"{self.target} is {number(abs(observed - expected), 3)} {side} the expected value"
        return f"{text}; {fate(model)}"


def header(copied: Iterable[str], several_files: bool, ours: Sequence[str] = OURS[1:]) -> str:
    """Each row has its place, the cells that are copied from it, and then our own."""
    place = ["file", "line"] if several_files else ["line"]
    names = [f"{name} (input)" if name in (*place, *ours) else name for name in copied]
    return csv_text([map(inert, [*place, *names, *ours])])


def csv_rows(table: Table, file: str | None, copied: Iterable[str], ours: Iterable[Iterable[str]]) -> str:
    """`ours` are columns of text that is safe in a spreadsheet."""
    files = [[inert(file)] * len(table)] if file else []
    cells = (_texts(table.columns[name]) for name in copied)
    return csv_text(zip(*files, table.lines.tolist(), *cells, *ours, strict=True))


def table_csv(columns: Mapping[str, np.ndarray]) -> str:
    """With every digit."""
    return csv_text([map(inert, columns), *zip(*map(_texts, columns.values()), strict=True)])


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


def csv_text(rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()
