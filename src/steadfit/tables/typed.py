"""Tables whose columns have types of their own: Parquet, Feather and ORC."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from steadfit.data.frames import columns_of
from steadfit.data.kinds import Categories, label_of
from steadfit.tables.cells import read_date, read_duration
from steadfit.tables.formats import Format, are_yes_or_no, too_large
from steadfit.tables.table import MAX_CELLS, Kind, Kinds, OpenTable, ReadOptions, Table

PIECE_CELLS = 4_000_000
# pandas and Dask store their index as the last columns, under a made-up name if it has none.
_UNNAMED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")

Load = Callable[[list[str]], Any]
"""Gives the named columns as an Arrow table."""


class TypedTable(OpenTable):
    def __init__(self, schema: Any, load: Load, lines: range, options: ReadOptions) -> None:
        self._load, self._lines, self._options = load, lines, options
        self.names = [name for name in schema.names if not _UNNAMED_INDEX.fullmatch(name)]
        if not self.names:
            raise ValueError("The file has no columns.")
        if len(set(self.names)) < len(self.names):
            raise ValueError("The file has two columns of the same name.")
        with _reading("file's description of its index"):
            index = (schema.pandas_metadata or {}).get("index_columns", ())
        self.index = [name for name in index if name in self.names]

    def read(self, names: Sequence[str], kinds: Kinds) -> Table:
        if len(self._lines) * len(names) > MAX_CELLS:
            raise ValueError(f"The table has over {MAX_CELLS:,} cells, the most that are held in memory.")
        return _read(self._load, self._lines, names, kinds, self._options)


class ParquetTable(TypedTable):
    def __init__(self, content: bytes | Path, options: ReadOptions) -> None:
        with _parquet_file(content) as file:
            self._sizes = [file.metadata.row_group(group).num_rows for group in range(file.num_row_groups)]
            load = partial(_row_groups, content, range(file.num_row_groups))
            super().__init__(file.schema_arrow, load, range(1, sum(self._sizes) + 1), options)
        self._content, self._width = content, 0

    def readers(self, names: Sequence[str], kinds: Kinds) -> list[Callable[[], Table]]:
        """Small row groups are read together. Later calls cut the file where the first did."""
        self._width = self._width or len(names)
        readers: list[Callable[[], Table]] = []
        first_group, lines = 0, range(1, 1)
        for group, size in enumerate(self._sizes, 1):
            lines = range(lines.start, lines.stop + size)
            if lines and (group == len(self._sizes) or len(lines) * self._width >= PIECE_CELLS):
                load = partial(_row_groups, self._content, range(first_group, group), threads=False)
                readers.append(partial(_read, load, lines, names, kinds, self._options))
                first_group, lines = group, range(lines.stop, lines.stop)
        return readers


def _parquet_file(content: bytes | Path) -> Any:
    from pyarrow import BufferReader, parquet

    with _reading("Parquet file"):
        source = content if isinstance(content, Path) else BufferReader(content)
        # In nanoseconds, the dates that Spark writes overflow after the year 2262.
        return parquet.ParquetFile(source, coerce_int96_timestamp_unit="us")


def _row_groups(content: bytes | Path, groups: range, names: list[str], threads: bool = True) -> Any:
    with _parquet_file(content) as file:
        return file.read_row_groups(groups, names, use_threads=threads)


def open_columnar(data: bytes, options: ReadOptions) -> TypedTable:
    """Feather or ORC."""
    from pyarrow import BufferReader, ipc

    with _reading("file"):
        if data.startswith(b"ORC"):
            frame = import_module("pyarrow.orc").read_table(BufferReader(data))
        else:
            frame = ipc.open_file(data).read_all()
        frame.validate(full=True)
    return TypedTable(frame.schema, frame.select, range(1, len(frame) + 1), options)


def _read(load: Load, lines: range, names: Sequence[str], kinds: Kinds, options: ReadOptions) -> Table:
    """A cell that is infinite, or not of the kind asked for, becomes a fault."""
    import pyarrow as pa

    with _reading("table"):
        frame = load(list(names))
    for at, field in enumerate(frame.schema):
        if pa.types.is_nested(field.type):
            name = repr(field.name)
            raise ValueError(f"Column {name} holds lists or records, not single values. Use --ignore {name}.")
        if pa.types.is_integer(field.type):
            # Beyond 2⁵³ a number is rounded, but a label keeps every digit.
            wanted = pa.string() if kinds.get(field.name) in ("category", "text") else pa.float64()
            frame = frame.set_column(at, field.name, frame[at].cast(wanted, safe=False))
    numbered = np.arange(lines.start, lines.stop)
    table = Table(columns_of(frame), numbered)
    for name, column in table.columns.items():
        form = _format_of(column, kinds.get(name), options.missing_words)
        if form.kind == "number" and column.dtype.kind == "M":
            raise ValueError(f"Column {name!r} holds dates, where numbers are needed.")
        stray = np.zeros(len(column), bool)
        if form.kind in ("category", "text"):
            labels = np.fromiter(map(label_of, column.tolist()), object)
            labels[[label is not None and label.lower() in form.missing for label in labels]] = None
            table.columns[name] = labels.view(Categories if name in kinds else type(column))
        elif column.dtype == object:
            table.columns[name], stray = form.convert([text or "" for text in column])
        elif column.dtype.kind == "f":
            stray = too_large(column)
            finite = np.where(stray, np.nan, column) if stray.any() else column
            table.columns[name] = form.without_codes(finite)
        for row in np.flatnonzero(stray):
            table.faults.append(form.fault(int(numbered[row]), name, str(column[row])))
    return table


def _format_of(column: np.ndarray, kind: Kind | None, missing: frozenset[str]) -> Format:
    """Text stays text, unless it holds times or durations."""
    if kind == "text":
        return Format(kind)
    if column.dtype != object:
        return Format(kind or ("date" if column.dtype.kind == "M" else "number"), missing=missing)
    texts = [] if kind == "category" else list(islice(filter(None, column), 100))
    if kind == "number" and are_yes_or_no(texts):
        return Format(kind, missing=missing, yes_no=True)
    if texts and all(durations := [read_duration(text) for text in texts]) and durations[0]:
        return Format(kind or "number", unit=durations[0].unit, missing=missing)
    dates = (":" in text and read_date(text) for text in texts)
    timed = texts and all(date and date.dmy == date.mdy for date in dates)
    return Format(kind or ("date" if timed else "category"), missing=missing)


@contextmanager
def _reading(what: str) -> Iterator[None]:
    from pyarrow import ArrowException

    try:
        yield
    except (ArrowException, OSError, ValueError) as error:
        raise ValueError(f"This {what} is damaged: {error}") from error
