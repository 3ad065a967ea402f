"""Predictions as CSV: one row for each row of a table, with a note where there is reason for doubt."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

import numpy as np

from steadfit.arrays import Floats, Indices
from steadfit.contrasts.contributions import contributions
from steadfit.data.kinds import Columns, is_missing
from steadfit.model.centiles import centiles
from steadfit.model.fitted import FittedModel
from steadfit.model.input_columns import encoding_of, filled_cells, named_encoding
from steadfit.model.inversion import invert, sound_range
from steadfit.model.linear import LinearModel
from steadfit.report.printable import inert
from steadfit.report.rows import csv_rows, header, rounded
from steadfit.report.words import cell_text, number
from steadfit.tables.spellings import unify_spellings
from steadfit.tables.table import Kinds, Table, quoted
from steadfit.terms.encoding import Encoding
from steadfit.training_set.training import reasons_for_gaps

_ROWS_AT_ONCE = 50_000

Remarks = Iterator[tuple[int, str]]
"""Rows, each with something to say of it."""


@dataclass(frozen=True)
class Predictor:
    """Can be pickled, so that parts of a large table can be predicted anywhere."""

    model: FittedModel
    interval: float | None
    spelled: dict[str, str]
    """The table's name for each of the model's inputs."""
    kept: tuple[str, ...] = ()
    """The table's columns that are copied to the output."""
    fill: bool = True
    """Whether missing cells are filled, if the model can do that."""
    exposure: str | None = None
    """The table's column that multiplies the predictions."""
    solve_for: str | None = None
    """The input that is sought instead. `spelled` then gives the table's column of the target for it."""
    contributions: bool = False
    centile_of: str | None = None
    """The table's column of targets, if their centiles are wanted."""

    @cached_property
    def encoding(self) -> Encoding:
        return named_encoding(self.model)

    @property
    def kinds(self) -> Kinds:
        """The columns to read, and how."""
        return {
            **dict.fromkeys(self.kept, "text"),
            **{self.spelled[column.name]: column.kind for column in self.encoding.columns},
            **dict.fromkeys(filter(None, [self.exposure, self.centile_of]), "number"),
        }

    def header(self, several_files: bool) -> str:
        loss = self.model.loss
        values = [f"{loss.name}_{level:g}" for level in loss.several_levels] or ["prediction"]
        ours = [*([self.solve_for] if self.solve_for else values), *["low", "high"] * bool(self.interval)]
        ours += ["centile"] * bool(self.centile_of)
        ours += ["baseline", *(f"due to {name}" for name in self.encoding.places)] * self.contributions
        return header(self.kept, several_files, [*ours, "note"])

    def __call__(self, table: Table, file: str | None) -> tuple[str, Counter[str]]:
        """The rows of CSV, and how many there are of each kind of doubt."""
        doubts: Counter[str] = Counter()
        return "".join(self._rows(part, file, doubts) for part in self.parts(table)), doubts

    def parts(self, table: Table) -> Iterator[Table]:
        for column in self.encoding.columns:
            if column.levels:
                unify_spellings(table, self.spelled[column.name], column.levels)
        return (table.take(slice(at, at + _ROWS_AT_ONCE)) for at in range(0, len(table), _ROWS_AT_ONCE))

    def _rows(self, table: Table, file: str | None, doubts: Counter[str]) -> str:
        values, notes = self.evaluated(table, [self.interval] if self.interval else [], doubts)
        cells = [rounded(column, np.inf if self.solve_for else self.model.scale) for column in values.T]
        if self.centile_of:
            quantiles, y = values[:, : len(self.model.loss.several_levels)], table.columns[self.centile_of]
            cells.append(rounded(centiles(self.model.loss, quantiles, y).round(2), np.inf))
        if self.contributions:
            cells += [
                rounded(column, self.model.scale) for column in self._contributions(table, values[:, 0]).T
            ]
        remarks = [inert("; ".join(note)) if note else "" for note in notes]
        return csv_rows(table, file, self.kept, [*cells, remarks])

    def _contributions(self, table: Table, predicted: Floats) -> Floats:
        """The baseline and each input's contribution."""
        rows, stated = ~np.isnan(predicted), cast(LinearModel, self.model).stated_fit
        found = np.full((len(table), 1 + len(self.encoding.places)), np.nan)
        if rows.any():
            parts = contributions(stated, filled_cells(self.model, self.inputs(table.take(rows))[0]))
            found[rows, 0], found[rows, 1:] = stated.baseline, np.column_stack(list(parts.values()))
        return found

    def inputs(self, table: Table) -> tuple[Any, Floats | None]:
        """X as the model takes it, and the exposure, of rows that can be predicted."""
        given = self._given(table)
        X = given if encoding_of(self.model).columns else self.encoding.cells(given)
        return X, table.columns[self.exposure] if self.exposure else None

    def evaluated(
        self, table: Table, levels: Sequence[float], doubts: Counter[str]
    ) -> tuple[Floats, list[list[str]]]:
        """For each row, its predictions and then its bounds at each level, or NaN; and its notes."""
        model, encoding, given = self.model, self.encoding, self._given(table)
        cells = encoding.cells(given)
        refused = self._refused(table, cells)
        rows = np.delete(np.arange(len(table)), list(refused))
        notes: list[list[str]] = [[] for _ in range(len(table))]
        for row, reason in refused.items():
            notes[row].append(f"not predicted: {reason}")
        doubts["not predicted"] += len(refused)
        read = self.spelled.values()
        strays = {fault.line: fault.problem for fault in table.faults if fault.column in read}
        for row in rows[np.isin(table.lines[rows], list(strays))].tolist():
            notes[row].append(strays[table.lines[row]])

        predicted = 1 if self.solve_for else len(model.loss.several_levels) or 1
        values = np.full((len(table), predicted + 2 * len(levels)), np.nan)
        if not len(rows):
            return values, notes
        if refused:
            given, cells = {name: column[rows] for name, column in given.items()}, cells[rows]
        exposure = table.columns[self.exposure][rows] if self.exposure else None
        remarks = {"filled": _fills(encoding, given, cells), "unseen category": _unseen(encoding, given)}
        if self.solve_for:
            y = table.columns[self.spelled[self.solve_for]][rows] / (1.0 if exposure is None else exposure)
            values[rows], solutions, sides = invert(model, y, self.solve_for, cells, levels[0])
            low, high = (number(end, 6) for end in sound_range(model, self.solve_for))
            words = {-1: f"below the lowest standard ({low})", 1: f"above the highest standard ({high})"}
            remarks["not solved"] = _unsolved(solutions, sides, words)
            remarks["extrapolation"] = (
                (at, words[sides[at]]) for at in np.flatnonzero(sides * solutions).tolist()
            )
        else:
            matrix = encoding.expanded(encoding.filled(cells))
            X = given if encoding_of(model).columns else cells
            bounds = [model.interval_for(X, level, exposure) for level in levels]
            values[rows] = np.column_stack([model.exposed(model.predict(matrix), exposure), *bounds])
            remarks["extrapolation"] = _extrapolations(model, matrix)
            if (exposure is None) == (model.exposure is None):
                remarks["beyond the targets"] = _beyond_targets(model, values[rows, model.central_level])
        for kind, remarks_by_row in remarks.items():
            for at, found in _by_row(remarks_by_row).items():
                notes[rows[at]].append(f"{kind}: {', '.join(found)}")
                doubts[kind] += 1
        return values, notes

    def _given(self, table: Table) -> dict[str, np.ndarray]:
        given = {name: table.columns[spelled] for name, spelled in self.spelled.items()}
        if self.solve_for:
            given[self.solve_for] = np.full(len(table), np.mean(sound_range(self.model, self.solve_for)))
        return given

    def _refused(self, table: Table, cells: Floats) -> dict[int, str]:
        """Why each row that gets no prediction does not."""
        encoding, names = self.encoding, list(self.spelled.values())
        if self.fill and encoding.filling:
            unusable = np.isin(table.lines, [fault.line for fault in table.faults if fault.column is None])
        else:
            unusable = np.logical_or.reduce([is_missing(table.columns[name]) for name in names])
        if self.solve_for:
            unusable |= np.isnan(table.columns[self.spelled[self.solve_for]])
        reasons = reasons_for_gaps(table, names, unusable)
        refused = {row: reasons[table.lines[row]] for row in np.flatnonzero(unusable).tolist()}
        for row in np.flatnonzero(~(table.columns[self.exposure] > 0)).tolist() if self.exposure else ():
            refused.setdefault(row, f"the exposure {self.exposure!r} is missing or not above zero")
        factors = dict.fromkeys(factor for term in encoding.formula for factor in term if not factor.plain)
        filled = encoding.filled(cells) if factors else cells
        for factor in factors:
            own = filled[:, encoding.places[factor.column][1].start]
            for row in np.flatnonzero(np.isnan(factor.along(own))).tolist():
                refused.setdefault(row, factor.complaint(own[row]))
        return refused


def _by_row(remarks: Remarks) -> dict[int, list[str]]:
    found = defaultdict(list)
    for row, remark in remarks:
        found[row].append(remark)
    return found


def _fills(encoding: Encoding, given: Columns, cells: Floats) -> Remarks:
    if not encoding.filling:
        return
    holes = np.isnan(encoding.filling.marked(cells))
    for name, (column, span) in encoding.places.items():
        missing = is_missing(given[name]) if column.levels else holes[:, span.start]
        for row in np.flatnonzero(missing).tolist():
            cell = np.nan if column.levels else cells[row, span.start]
            yield row, name if np.isnan(cell) else f"{name} ({number(cell, 7)} counts as missing)"


def _unseen(encoding: Encoding, given: Columns) -> Remarks:
    for name, rows in encoding.unseen(given).items():
        yield from ((row, f"{name} = {quoted(given[name][row])}") for row in np.flatnonzero(rows).tolist())


def _extrapolations(model: FittedModel, matrix: Floats) -> Remarks:
    outside, names, ranges = model.extrapolated(matrix), model.names, model.ranges
    for row in np.flatnonzero(outside >= 0).tolist():
        at = outside[row]
        values = matrix[row, at], ranges.low[at], ranges.high[at]
        cell, low, high = (cell_text(model, names[at], value) for value in values)
        yield row, f"{names[at]} = {cell}, fitted from {low} to {high}"


def _beyond_targets(model: FittedModel, predictions: Floats) -> Remarks:
    low, high = model.findings.target_range
    margin = 1e-6 * (high - low) + 1e-12 * abs(high)
    text = f"{model.target} was between {number(low, 6)} and {number(high, 6)} in the fit"
    # Censored rows tell of values beyond their limits.
    low, high = np.where(model.findings.censoring.rows, [-np.inf, np.inf], [low, high])
    outside = (predictions < low - margin) | (predictions > high + margin)
    return ((row, text) for row in np.flatnonzero(outside).tolist())


def _unsolved(solutions: Indices, sides: Indices, words: dict[int, str]) -> Remarks:
    for row in np.flatnonzero(solutions != 1).tolist():
        count = solutions[row]
        yield row, f"the curve gives this value at {count} places" if count else "beyond the curve"
        if sides[row]:
            yield row, words[sides[row]]
