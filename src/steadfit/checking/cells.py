"""A table as numbers and category codes, and the cells that cannot be read as either."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from steadfit.arrays import Floats, Indices
from steadfit.checking.margins import codes_in
from steadfit.data.kinds import Columns
from steadfit.data.rows import sample_indices
from steadfit.terms.columns import Column, meanings, without_stray_words

SAMPLE_ROWS = 5_000


class Block(NamedTuple):
    """Some rows. `places` gives each one's place in the sample that the models were fitted to, or −1."""

    numbers: Floats
    codes: Indices
    places: Indices

    def take(self, rows: Indices) -> "Block":
        return Block(self.numbers[rows], self.codes[rows], self.places[rows])


@dataclass
class Cells:
    count: int
    sample: Indices
    """The rows that the models are fitted to."""
    numbers: dict[Column, Floats] = field(default_factory=dict)
    """Dates too, as days."""
    codes: dict[Column, Indices] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)
    unreadable: list[tuple[int, str, str]] = field(default_factory=list)
    """Row, column and what is wrong."""
    no_values: dict[Column, list[float]] = field(default_factory=dict)
    """The codes, such as −999, that are missing in a block."""

    @classmethod
    def of(cls, table: Columns) -> "Cells":
        if not (count := len(next(iter(table.values()), ()))):
            raise ValueError("The table has no rows.")
        found, readable = cls(count, sample_indices(count, SAMPLE_ROWS)), {}
        for name, cells in table.items():
            readable[name], strays = without_stray_words(cells)
            found.unreadable += [(row, name, problem) for row, problem in strays.items()]
        for name, column in meanings(readable, None, None, ()).items():
            if isinstance(column, str):
                found.left_out[name] = column
            elif column.levels:
                found.codes[column] = column.codes(readable[name])
            else:
                values = column.numbers(readable[name])
                infinite = np.flatnonzero(np.isinf(values)).tolist()
                found.unreadable += [(row, name, "is infinite") for row in infinite]
                found.numbers[column] = np.where(np.isinf(values), np.nan, values) if infinite else values
                found.no_values[column] = (
                    codes_in(found.numbers[column], found.sample) if column.kind == "number" else []
                )
        return found

    def block(self, rows: Indices) -> Block:
        numbers, sample = np.array([cells[rows] for cells in self.numbers.values()]), self.sample
        for cells, no_values in zip(numbers, self.no_values.values(), strict=True):
            for code in no_values:
                cells[cells == code] = np.nan
        codes = np.array([cells[rows] for cells in self.codes.values()], np.intp).reshape(
            len(self.codes), len(rows)
        )
        places = sample.searchsorted(rows).clip(max=len(sample) - 1)
        return Block(numbers.T, codes.T, np.where(sample[places] == rows, places, -1))

    def by_column(self, block: Block) -> dict[Column, np.ndarray]:
        return dict(zip([*self.numbers, *self.codes], [*block.numbers.T, *block.codes.T], strict=True))
