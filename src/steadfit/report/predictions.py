"""Predictions as CSV: one row for each row of a table, with a note where there is reason for doubt."""

import csv
import io
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from steadfit.arrays import Floats
from steadfit.data.kinds import label_of
from steadfit.model.fitted import FittedModel
from steadfit.report.printable import inert
from steadfit.report.words import cell_text, several_levels
from steadfit.tables.spellings import unify_spellings
from steadfit.tables.table import Kinds, Table, quoted
from steadfit.terms.encoding import Encoding
from steadfit.training_set.training import reasons_for_gaps

_ROWS_AT_ONCE = 50_000


@dataclass(frozen=True)
class Predictor:
    """Can be pickled, so that parts of a large table can be predicted anywhere."""

    model: FittedModel
    interval: float | None
    spelled: dict[str, str]
    """The table's name for each of the model's inputs."""
    kept: tuple[str, ...] = ()
    """The table's columns that are copied to the output."""
    file: str | None = None
    """Which of several files the table is, for a column of its own."""

    @property
    def encoding(self) -> Encoding:
        """The model's, under the table's names."""
        terms = (self.model.encoding or Encoding.of_numbers(self.model.names)).terms
        return Encoding(tuple(replace(term, name=self.spelled[term.name]) for term in terms))

    @property
    def kinds(self) -> Kinds:
        """The columns to read, and how."""
        return {
            **dict.fromkeys(self.kept, "category"),
            **{term.name: term.kind for term in self.encoding.terms},
        }

    @property
    def header(self) -> str:
        loss = self.model.loss
        values = [f"{loss.name}_{level:g}" for level in several_levels(loss)] or ["prediction"]
        ours = ["line", *values, *(["low", "high"] if self.interval else []), "note"]
        copied = [f"{name} (input)" if name in ours else inert(name) for name in self.kept]
        return _csv([[*(["file"] if self.file else []), ours[0], *copied, *ours[1:]]])

    def __call__(self, table: Table) -> tuple[str, Counter[str]]:
        """The rows of CSV, and how many there are of each kind of doubt."""
        for term in self.encoding.terms:
            if term.levels:
                unify_spellings(table, term.name, term.levels)
        doubts: Counter[str] = Counter()
        parts = (table.take(slice(at, at + _ROWS_AT_ONCE)) for at in range(0, len(table), _ROWS_AT_ONCE))
        return "".join(self._rows(part, doubts) for part in parts), doubts

    def _rows(self, table: Table, doubts: Counter[str]) -> str:
        model, encoding = self.model, self.encoding
        matrix = encoding.matrix(table.columns)
        complete = ~np.asarray(np.isnan(matrix).any(axis=1))
        reasons = reasons_for_gaps(table, encoding.inputs, ~complete)
        notes = [
            [f"not predicted: {reasons[line]}"] if line in reasons else [] for line in table.lines.tolist()
        ]
        doubts["not predicted"] += len(reasons)
        unseen = encoding.unseen(table.columns)
        for name, affected in unseen.items():
            for row in np.flatnonzero(affected & complete):
                notes[row].append(f"unseen category: {name} = {quoted(table.columns[name][row])}")
        doubts["unseen category"] += int(np.sum(np.any([*unseen.values()], axis=0) & complete))

        width = (len(several_levels(model.loss)) or 1) + 2 * bool(self.interval)
        values = np.full((len(table), width), "", object)
        if complete.any():
            matrix, rows = matrix if complete.all() else matrix[complete], np.flatnonzero(complete)
            bounds = [model.predict_interval(matrix, self.interval)] if self.interval else []
            values[complete] = np.column_stack([model.predict(matrix), *bounds])
            for at, remark in _extrapolations(model, matrix):
                notes[rows[at]].append(remark)
                doubts["extrapolation"] += 1
        copied = [_texts(table.columns[name]) for name in self.kept]
        remarks = [inert("; ".join(note)) if note else "" for note in notes]
        files = [[inert(self.file)] * len(table)] if self.file else []
        return _csv(zip(*files, table.lines.tolist(), *copied, *values.T.tolist(), remarks, strict=True))


def _extrapolations(model: FittedModel, matrix: Floats) -> Iterator[tuple[int, str]]:
    outside, names, ranges = model.extrapolated(matrix), model.names, model.ranges
    for row in np.flatnonzero(outside >= 0).tolist():
        at = outside[row]
        cell, low, high = (cell_text(model, at, each[at]) for each in (matrix[row], ranges.low, ranges.high))
        yield row, f"extrapolation: {names[at]} = {cell}, fitted from {low} to {high}"


def _texts(column: np.ndarray) -> list[str]:
    if column.dtype.kind == "M":
        return ["" if text == "NaT" else text for text in np.datetime_as_string(column, "auto").tolist()]
    return [
        inert(label_of(cell) or "") if column.dtype == object else label_of(cell) or ""
        for cell in column.tolist()
    ]


def _csv(rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()
