"""From the pieces of a table that is not held in memory to the partitions that are fitted."""

import pickle
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from pathlib import Path

import numpy as np

from steadfit.data.checks import numbers
from steadfit.data.circumstances import row_fields
from steadfit.data.cluster import Runner, later
from steadfit.data.lazy import Part
from steadfit.data.rows import sample_indices
from steadfit.fitting.scan import Counted, Tally
from steadfit.tables.pieces import Piece, TableFiles
from steadfit.tables.spellings import unify_spellings
from steadfit.tables.table import Table
from steadfit.terms.encoding import Encoding
from steadfit.terms.identifiers import NUMBERS_THE_ROWS, named_like_identifier, number_identifies
from steadfit.training_set import training
from steadfit.training_set.roles import Roles

PREVIEW_PIECES = 6
PREVIEW_CELLS = 500_000


def streamed(files: TableFiles, roles: Roles, folder: Path | None) -> training.TrainingSet:
    """Makes the first pass. Parsed text is kept in `folder` if there is room, since parsing is slow."""
    if "censored" in roles.circumstances or np.isfinite(roles.limits).any():
        raise ValueError(training.NOT_STREAMED)
    encoding = _preview(files.pieces(roles.names, roles.kinds, drop_totals=True), roles)
    names = replace(roles, predictors=tuple(encoding.inputs)).names
    kinds = {**{column.name: column.kind for column in encoding.columns}, **roles.kinds}
    # A cell of two bytes in text takes eight once parsed.
    if folder and shutil.disk_usage(folder).free < 6 * sum(path.stat().st_size for path in files.paths):
        folder = None
    loaders = [
        _Loader(piece, roles, encoding, folder / str(at) if folder and not piece.quick else None)
        for at, piece in enumerate(files.pieces(names, kinds, drop_totals=True))
    ]
    runner = Runner()
    tallies, accounts = zip(*runner.compute([later(loader.count) for loader in loaders]), strict=True)
    parts = [later(loader.after(account).part) for loader, account in zip(loaders, accounts, strict=True)]
    X = Counted(parts, runner, reduce(add, tallies), encoding)
    return training.TrainingSet(X, None, None, list(accounts))


def _preview(pieces: Sequence[Piece], roles: Roles) -> Encoding:
    """What the columns mean, by rows from pieces across the table."""
    chosen = np.unique(np.linspace(0, len(pieces) - 1, PREVIEW_PIECES).round().astype(int))
    size = max(PREVIEW_CELLS // len(roles.names), 5000) // len(chosen)
    samples: list[Table] = []
    for at in chosen:
        with pieces[at].table() as table:
            if not samples:
                counters = _row_counters(table.take(slice(size)), roles)
            sample = table.take(sample_indices(len(table), size))
        lines = set(sample.lines.tolist())
        samples.append(replace(sample, faults=[fault for fault in table.faults if fault.line in lines]))
    roles = replace(roles, predictors=tuple(name for name in roles.predictors if name not in counters))
    encoding = training.learn_encoding(Table.joined(samples), roles)[1]
    return replace(encoding, left_out=dict.fromkeys(counters, NUMBERS_THE_ROWS) | encoding.left_out)


def _row_counters(head: Table, roles: Roles) -> list[str]:
    """A column that counts the rows shows as such only in rows that follow one another."""
    return [
        name
        for name in roles.predictors
        if len(roles.predictors) > 1 and not roles.is_named(name) and head.columns[name].dtype.kind == "f"
        if named_like_identifier(name) and number_identifies(name, head.columns[name], len(head))
    ]


@dataclass(frozen=True)
class _Loader:
    """Reads one piece and keeps its usable rows."""

    piece: Piece
    roles: Roles
    encoding: Encoding
    spool: Path | None
    """Where the parsed rows are kept, in this run's private folder."""
    complete: bool = False
    """Whether every row is known to be usable."""
    length: int | None = None
    """How many rows are data, once that is known."""

    def count(self) -> tuple[Tally, training.RowAccount]:
        """The first pass."""
        with self.piece.table() as table:
            self._unify_spellings(table)
            training.refuse_limits(table, self.roles)
            training.refuse_negative_weights(table, self.roles)
            used, account = training.usable_rows(
                table, self.roles, self.encoding, self.piece.label, training.MOST_LISTED
            )
            part = self._part_of(used)
        if self.spool:
            self.spool.write_bytes(pickle.dumps(part, pickle.HIGHEST_PROTOCOL))
        return Tally.of(part), account

    def after(self, account: training.RowAccount) -> "_Loader":
        """With what the first pass found, since telling a row of totals can take a pass of its own."""
        piece = replace(self.piece, drop_totals=False, earlier=())
        length = account.used + account.skipped_count
        return replace(self, piece=piece, complete=not account.skipped_count, length=length)

    def part(self) -> Part:
        """Every later pass."""
        if self.spool:
            return pickle.loads(self.spool.read_bytes())
        with self.piece.table() as table:
            table = table.take(slice(self.length))
            self._unify_spellings(table)
            if not self.complete:
                table = table.where(~training.gaps_in(table, self.roles.needed(self.encoding)))
            return self._part_of(table)

    def _unify_spellings(self, table: Table) -> None:
        for column in self.encoding.columns:
            if column.levels:
                unify_spellings(table, column.name, column.levels)

    def _part_of(self, table: Table) -> Part:
        columns, roles = table.columns, self.roles
        fields = row_fields(training.circumstances_of(table, roles), len(table))
        y = numbers(roles.target, columns[roles.target], 1)
        weights = columns[roles.weights] if roles.weights else np.ones(len(y))
        return Part({name: columns[name] for name in self.encoding.inputs}, y, weights, fields)
