"""What an experiment produces."""

import csv
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from steadfit.atomic import replacing

Table = list[dict[str, Any]]


@dataclass(frozen=True)
class Result:
    table: Table
    figure: Figure

    def save(self, folder: Path, name: str) -> None:
        """Write NAME.csv and NAME.png."""
        with replacing(folder / f"{name}.csv") as stream:
            writer = csv.writer(stream, lineterminator="\n")
            writer.writerow(self.table[0])
            writer.writerows(self.cells(5))
        with replacing(folder / f"{name}.png") as stream:
            self.figure.savefig(stream.buffer, format="png", dpi=90)

    def cells(self, digits: int) -> list[list[str]]:
        def text(value: Any) -> str:
            return "" if value is None else f"{value:.{digits}g}" if isinstance(value, float) else str(value)

        return [[text(value) for value in row.values()] for row in self.table]


def where(table: Table, **wanted: Any) -> Table:
    return [row for row in table if all(row[name] == value for name, value in wanted.items())]


def column(table: Table, name: str) -> list[Any]:
    return [row[name] for row in table]


def groups(table: Table, name: str) -> dict[Any, Table]:
    return {value: where(table, **{name: value}) for value in dict.fromkeys(column(table, name))}
