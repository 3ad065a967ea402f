"""A table in a Parquet file."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from steadfit.data.frames import columns_of
from steadfit.data.kinds import categories, label_of
from steadfit.tables.formats import Format, too_large
from steadfit.tables.table import Fault, Kinds, Table

_UNNAMED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")


def table_of_frame(frame: Any, kinds: Kinds, first_row: int = 1) -> Table:
    """Typed columns as a table; a cell that is infinite, or not of the kind asked for, becomes a fault."""
    table = Table(columns_of(frame), np.arange(first_row, first_row + len(frame)))
    for name, column in table.columns.items():
        kind = kinds.get(name)
        if kind == "category":
            table.columns[name] = categories(map(label_of, column.tolist()))
            continue
        if kind == "number" and column.dtype.kind == "M":
            raise ValueError(f"Column {name!r} holds dates, where numbers are needed.")
        if kind and column.dtype == object:
            table.columns[name], stray = Format(kind).convert([text or "" for text in column])
        elif column.dtype.kind == "f" and (stray := too_large(column)).any():
            table.columns[name] = np.where(stray, np.nan, column)
        else:
            continue
        for row in np.flatnonzero(stray).tolist():
            problem = Format(kind or "number").problem(str(column[row]), name)
            table.faults.append(Fault(first_row + row, name, problem))
    return table


def names_and_index(schema: Any) -> tuple[list[str], list[str]]:
    """pandas and Dask store their index as the last columns, under a made-up name if it has none."""
    names = [name for name in schema.names if not _UNNAMED_INDEX.fullmatch(name)]
    if not names:
        raise ValueError("The file has no columns.")
    return names, [name for name in (schema.pandas_metadata or {}).get("index_columns", ()) if name in names]


def index_notes(index: Sequence[str], read: Sequence[str]) -> list[str]:
    unused = (name for name in index if name not in read)
    return [
        f"Column {name!r} is the table's index, and was not used. --features keeps it." for name in unused
    ]


class ParquetFile:
    notes = ()

    def __init__(self, data: bytes, most_cells: int) -> None:
        import pyarrow as pa
        from pyarrow import parquet

        try:
            self._file = parquet.ParquetFile(pa.BufferReader(data))
        except (pa.ArrowException, OSError) as error:
            raise ValueError(f"This Parquet file is damaged: {error}") from error
        self._most_cells = most_cells
        self.names, self.index = names_and_index(self._file.schema_arrow)
        self.default_target = self.names[-1]

    def read(self, names: Sequence[str], kinds: Kinds) -> Table:
        if self._file.metadata.num_rows * len(names) > self._most_cells:
            raise ValueError(
                f"The table has over {self._most_cells:,} cells, the most that are held in memory."
            )
        table = table_of_frame(self._file.read(list(names)), kinds)
        table.notes += index_notes(self.index, names)
        return table
