"""Tables whose columns have types of their own: Parquet, Feather and ARFF."""

import io
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from steadfit.arrays import Indices
from steadfit.data.frames import columns_of
from steadfit.data.kinds import Categories, label_of
from steadfit.tables.dates import read_date
from steadfit.tables.formats import Format, are_yes_or_no, too_large
from steadfit.tables.numbers import read_duration
from steadfit.tables.options import ReadOptions
from steadfit.tables.table import MAX_CELLS, Fault, Kinds, Table

_UNNAMED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")


@dataclass
class TypedTable:
    schema: Any
    load: Callable[[list[str]], Any]
    """The named columns, as an Arrow table."""
    lines: Sequence[int]
    options: ReadOptions
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        self.names, self.index = names_and_index(self.schema)
        self.default_target = self.names[-1]

    def read(self, names: Sequence[str], kinds: Kinds) -> Table:
        if len(self.lines) * len(names) > MAX_CELLS:
            raise ValueError(f"The table has over {MAX_CELLS:,} cells, the most that are held in memory.")
        with _reading("table"):
            frame = self.load(list(names))
        table = table_of_frame(frame, kinds, np.asarray(self.lines, np.intp), self.options)
        table.notes += [*self.notes, *index_notes(self.index, names)]
        return table


def parquet_file(source: Any) -> Any:
    from pyarrow import parquet

    with _reading("Parquet file"):
        # In nanoseconds, the dates that Spark writes overflow after the year 2262.
        return parquet.ParquetFile(source, coerce_int96_timestamp_unit="us")


def open_parquet(data: bytes, options: ReadOptions) -> TypedTable:
    import pyarrow as pa

    file = parquet_file(pa.BufferReader(data))
    return TypedTable(file.schema_arrow, file.read, range(1, file.metadata.num_rows + 1), options)


def open_feather(data: bytes, options: ReadOptions) -> TypedTable:
    from pyarrow import ipc

    with _reading("Feather file"):
        frame = ipc.open_file(data).read_all()
        frame.validate(full=True)
    return TypedTable(frame.schema, frame.select, range(1, len(frame) + 1), options)


def open_arff(text: str, options: ReadOptions, notes: tuple[str, ...]) -> TypedTable:
    import pyarrow as pa
    from scipy.io.arff import loadarff

    def column(cells: np.ndarray) -> Any:
        if cells.dtype.kind == "S":
            return pa.array(cells.astype(str), mask=cells == b"?").dictionary_encode()
        return cells.astype("datetime64[us]") if cells.dtype.kind == "M" else cells

    try:
        rows, header = loadarff(io.StringIO(text))
    except Exception as error:  # SciPy lets errors of many types through.
        raise ValueError(f"This ARFF file cannot be read ({error!r:.200}). Save it as CSV.") from error
    frame = pa.table({name: column(rows[name]) for name in header.names()})
    lines = [at for at, line in enumerate(text.split("\n"), 1) if line.strip() and line[0] != "%"]
    return TypedTable(frame.schema, frame.select, lines[len(lines) - len(frame) :], options, notes)


def table_of_frame(frame: Any, kinds: Kinds, lines: Indices, options: ReadOptions) -> Table:
    """An Arrow table as ours; a cell that is infinite, or not of the kind asked for, becomes a fault."""
    import pyarrow as pa

    for at, field in enumerate(frame.schema):
        if pa.types.is_nested(field.type):
            name = repr(field.name)
            raise ValueError(f"Column {name} holds lists or records, not single values. Use --ignore {name}.")
        if pa.types.is_integer(field.type):
            # Beyond 2⁵³ a number is rounded, but a label keeps every digit.
            wanted = pa.string() if kinds.get(field.name) == "category" else pa.float64()
            frame = frame.set_column(at, field.name, frame[at].cast(wanted, safe=False))
    table = Table(columns_of(frame), lines)
    for name, column in table.columns.items():
        form = _format_of(column, kinds.get(name), frozenset(map(str.lower, options.missing)))
        if form.kind == "number" and column.dtype.kind == "M":
            raise ValueError(f"Column {name!r} holds dates, where numbers are needed.")
        stray = np.zeros(len(column), bool)
        if form.kind == "category":
            labels = np.fromiter(map(label_of, column.tolist()), object)
            labels[[label is not None and label.lower() in form.missing for label in labels]] = None
            table.columns[name] = labels.view(Categories if name in kinds else type(column))
        elif column.dtype == object:
            table.columns[name], stray = form.convert([text or "" for text in column])
        elif column.dtype.kind == "f":
            stray = too_large(column)
            table.columns[name] = form.without_codes(
                np.where(stray, np.nan, column) if stray.any() else column
            )
        for row in np.flatnonzero(stray):
            table.faults.append(Fault(int(lines[row]), name, form.problem(str(column[row]), name)))
    return table


def names_and_index(schema: Any) -> tuple[list[str], list[str]]:
    """pandas and Dask store their index as the last columns, under a made-up name if it has none."""
    names = [name for name in schema.names if not _UNNAMED_INDEX.fullmatch(name)]
    if not names or len(set(names)) < len(names):
        raise ValueError(
            "The file has two columns of the same name." if names else "The file has no columns."
        )
    with _reading("file's description of its index"):
        index = (schema.pandas_metadata or {}).get("index_columns", ())
    return names, [name for name in index if name in names]


def index_notes(index: Sequence[str], read: Sequence[str]) -> list[str]:
    unused = (name for name in index if name not in read)
    return [
        f"Column {name!r} is the table's index, and was not used. In a fit, --features keeps it."
        for name in unused
    ]


def _format_of(column: np.ndarray, kind: Any, missing: frozenset[str]) -> Format:
    """Text stays text, unless it holds times or durations."""
    if column.dtype != object:
        return Format(kind or ("date" if column.dtype.kind == "M" else "number"), missing=missing)
    texts = [] if kind == "category" else list(islice(filter(None, column), 100))
    if kind == "number" and are_yes_or_no(texts):
        return Format(kind, missing=missing, yes_no=True)
    if texts and all(durations := [read_duration(text) for text in texts]) and durations[0]:
        return Format(kind or "number", unit=durations[0].unit, missing=missing)
    timed = texts and all(
        ":" in text and (date := read_date(text)) and date.dmy == date.mdy for text in texts
    )
    return Format(kind or ("date" if timed else "category"), missing=missing)


@contextmanager
def _reading(what: str) -> Iterator[None]:
    import pyarrow as pa

    try:
        yield
    except (pa.ArrowException, OSError, ValueError) as error:
        raise ValueError(f"This {what} is damaged: {error}") from error
