"""Reading all the pieces of a table into memory."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

from steadfit.cli.files import for_each_piece
from steadfit.cli.terminal import Progress
from steadfit.report.account import Place
from steadfit.tables.pieces import TableFiles
from steadfit.tables.table import Fault, Kinds, Table


@dataclass(frozen=True)
class WholeTable:
    table: Table
    firsts: list[int]
    """The first row of each piece."""
    labels: list[str | None]
    faults: list[tuple[str | None, Fault]]

    @classmethod
    def read(
        cls, files: TableFiles, names: Sequence[str], kinds: Kinds, at_once: int, progress: Progress
    ) -> "WholeTable":
        pieces = files.pieces(names, kinds, drop_totals=True)
        parts = list(for_each_piece(_labelled, files, pieces, at_once, progress, "Reading"))
        firsts = [0, *accumulate(len(table) for table, _ in parts[:-1])]
        faults = [(label, fault) for table, label in parts for fault in table.faults]
        table = Table.joined([table for table, _ in parts]) if parts[1:] else parts[0][0]
        files.release()
        return cls(table, firsts, [label for _, label in parts], faults)

    def locate(self, row: int) -> Place:
        return Place(int(self.table.lines[row]), self.labels[bisect_right(self.firsts, row) - 1])


def _labelled(table: Table, label: str | None) -> tuple[Table, str | None]:
    return table, label
