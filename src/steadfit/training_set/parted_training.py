"""From pieces of a table to the partitions that are fitted, with an account of the rows that are not."""

import pickle
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from steadfit.arrays import Indices
from steadfit.data.checks import numbers
from steadfit.data.circumstances import row_fields
from steadfit.data.kinds import is_missing
from steadfit.data.lazy import Part
from steadfit.data.rows import sample_indices
from steadfit.model.scan import Tally
from steadfit.tables.parted import blaming
from steadfit.tables.pieces import Piece
from steadfit.tables.spellings import unify_spellings
from steadfit.tables.table import Table
from steadfit.terms.encoding import Encoding
from steadfit.terms.identifiers import NUMBERS_THE_ROWS, named_like_identifier, number_identifies
from steadfit.training_set.roles import Roles
from steadfit.training_set.training import (
    circumstances_of,
    reasons_for_gaps,
    refuse_negative_weights,
    stray_notes,
    training_data,
    without_totals,
)

PREVIEW_PIECES = 6
PREVIEW_CELLS = 500_000
MOST_LISTED = 1_000


def preview_encoding(pieces: Sequence[Piece], labels: Sequence[str | None], roles: Roles) -> Encoding:
    """What the columns mean, by rows from pieces across the table."""
    chosen = np.unique(np.linspace(0, len(pieces) - 1, PREVIEW_PIECES).round().astype(int))
    size = max(PREVIEW_CELLS // len(roles.names), 5000) // len(chosen)
    tables: list[Table] = []
    for at in chosen:
        with blaming(labels[at]):
            table = pieces[at].read()
        table = without_totals(table)
        if not tables:
            head = _only(table, np.arange(min(size, len(table))))
        tables.append(_only(table, sample_indices(len(table), size)))
    # A column that counts the rows shows as such only in rows that follow one another.
    counters = {
        name: NUMBERS_THE_ROWS
        for name in roles.predictors
        if not roles.chosen and len(roles.predictors) > 1 and _counts_rows(name, head.columns[name])
    }
    counters = {k: why for k, why in counters.items() if not (roles.formula and k in roles.formula.named)}
    roles = replace(roles, predictors=tuple(name for name in roles.predictors if name not in counters))
    encoding = training_data(Table.joined(tables), roles).encoding
    return replace(encoding, left_out=counters | encoding.left_out)


def _counts_rows(name: str, cells: np.ndarray) -> bool:
    return (
        cells.dtype.kind == "f" and named_like_identifier(name) and number_identifies(name, cells, len(cells))
    )


def _only(table: Table, rows: Indices) -> Table:
    columns = {name: column[rows] for name, column in table.columns.items()}
    lines = set(table.lines[rows].tolist())
    return Table(columns, table.lines[rows], [fault for fault in table.faults if fault.line in lines])


@dataclass(frozen=True)
class PieceAccount:
    tally: Tally
    jumps: Indices
    """The usable rows whose line does not follow that of the row before."""
    jump_lines: Indices
    skipped: dict[int, str]
    """The first of the lines that were not used, with the reason."""
    skipped_count: int
    notes: list[str]

    def lines_of(self, rows: Any) -> Any:
        jump = self.jumps.searchsorted(rows, "right") - 1
        return self.jump_lines[jump] + rows - self.jumps[jump]


@dataclass(frozen=True)
class Loader:
    """Reads one piece and keeps its usable rows."""

    piece: Piece
    label: str | None
    ends_file: bool
    roles: Roles
    encoding: Encoding
    spool: Path | None
    """Where to keep the parsed rows, since text is slow to parse again."""
    clean: bool = False
    """Whether every row is known to be complete."""

    def part(self) -> Part:
        if self.spool:
            # Written by `account`, in this run's private folder.
            return pickle.loads(self.spool.read_bytes())
        return self._part_of(*self._read())

    def account(self) -> PieceAccount:
        table, complete = self._read()
        part, lines = self._part_of(table, complete), table.lines[complete]
        if self.spool:
            self.spool.write_bytes(pickle.dumps(part, pickle.HIGHEST_PROTOCOL))
        jumps = np.flatnonzero(np.diff(lines, prepend=-1) != 1)
        listed = ~complete & (np.cumsum(~complete) <= MOST_LISTED)
        skipped = reasons_for_gaps(table, self.roles.needed(self.encoding), listed)
        notes = [
            *table.notes,
            *stray_notes(table.take(complete) if table.faults else table, self.encoding.inputs),
        ]
        return PieceAccount(Tally.of(part), jumps, lines[jumps], skipped, len(table) - len(part), notes)

    def _read(self) -> tuple[Table, np.ndarray]:
        with blaming(self.label):
            table = self.piece.read()
            table = without_totals(table) if self.ends_file else table
            for column in self.encoding.columns:
                if column.levels:
                    unify_spellings(table, column.name, column.levels)
            refuse_negative_weights(table, self.roles)
        if self.clean:
            return table, np.ones(len(table), dtype=bool)
        return table, ~np.logical_or.reduce(
            [is_missing(table.columns[name]) for name in self.roles.needed(self.encoding)]
        )

    def _part_of(self, table: Table, complete: np.ndarray) -> Part:
        table = table if complete.all() else table.take(complete)
        with blaming(self.label):
            columns, fields = table.columns, row_fields(circumstances_of(table, self.roles), len(table))
        y = numbers(self.roles.target, columns[self.roles.target], 1)
        weights = columns[self.roles.weights] if self.roles.weights else np.ones(len(y))
        return Part({name: columns[name] for name in self.encoding.inputs}, y, weights, fields)
