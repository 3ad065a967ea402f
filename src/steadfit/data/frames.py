"""Columns from pandas, Polars and Arrow frames."""

import datetime
import numbers
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from steadfit.data.kinds import TIME, Categories, categories, in_utc, label_of


def is_frame(data: Any) -> bool:
    """Whether `data` is a data frame held in memory. A query that would give one is an error."""
    if isinstance(data, np.ndarray):
        return False
    from narwhals import dependencies

    if dependencies.is_polars_lazyframe(data) or dependencies.is_duckdb_relation(data):
        method = "collect" if dependencies.is_polars_lazyframe(data) else "df"
        raise ValueError(f"X is a {type(data).__name__}, a query that has not run. Pass X.{method}().")
    return bool(dependencies.is_into_dataframe(data))


def holds_text(data: Any) -> bool:
    """Whether `data` is an array of objects with text or dates in it, as another library makes of a frame."""
    if not (isinstance(data, np.ndarray) and data.dtype == object and data.ndim == 2):
        return False
    return any(isinstance(cell, str | datetime.date) for cell in data.flat)


def columns_by_position(cells: np.ndarray, names: Sequence[str]) -> dict[str, np.ndarray]:
    """The columns of a frame that another library has turned into an array of objects."""
    if cells.ndim != 2 or cells.shape[1] != len(names):
        raise ValueError(f"X must have the {len(names)} columns of the fit; its shape is {cells.shape}.")
    # NaN and NaT differ from themselves. pandas' NA cannot be compared at all.
    rows = ([None if type(c).__name__ == "NAType" or c != c else c for c in column] for column in cells.T)
    return {name: _from_objects(name, values) for name, values in zip(names, rows, strict=True)}


def columns_of(frame: Any) -> dict[str, np.ndarray]:
    """Each column as float64, datetime64 or text. Durations count days; zoned times are taken in UTC."""
    import narwhals as nw

    table = nw.from_native(frame, eager_only=True)
    if table.implementation.is_pandas():  # Through narwhals, each of its columns would cost 0.2 ms.
        columns = {str(name): _array_of_pandas(series) for name, series in table.to_native().items()}
    else:
        columns = {str(name): _array_of(table.get_column(name)) for name in table.columns}
    if len(columns) < table.shape[1]:
        raise ValueError("X has two columns with the same name.")
    return columns


def _array_of_pandas(series: Any) -> np.ndarray:
    import narwhals as nw

    if isinstance(series.dtype, np.dtype) and series.dtype.kind in "fiub":
        return series.to_numpy(np.float64)
    if series.dtype == object and set(map(type, series.to_numpy())) == {str}:
        return series.to_numpy(copy=True)
    return _array_of(nw.from_native(series, series_only=True))


def _array_of(series: Any) -> np.ndarray:
    import narwhals as nw

    dtype = series.dtype
    if dtype.is_numeric() or dtype == nw.Boolean:
        return np.asarray((series if dtype == nw.Float64 else series.cast(nw.Float64)).to_numpy(), np.float64)
    if dtype == nw.Datetime and dtype.time_zone is not None:
        series = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    if dtype == nw.Datetime:
        return series.to_numpy().astype(TIME)
    if dtype == nw.Duration:
        return series.to_numpy() / np.timedelta64(1, "D")
    if dtype.is_nested():
        raise ValueError(f"Column {series.name!r} of X holds {dtype}, not numbers, dates or text.")
    if dtype == nw.Categorical and series.implementation.is_pandas():
        places, distinct = series.to_native().factorize(use_na_sentinel=False)
        known = distinct.notna()  # Beside a missing value, large whole numbers would be rounded.
        labels = categories([None] * len(distinct))
        labels[known] = categories(map(label_of, distinct[known].tolist()))
        column = labels[places].view(Categories)
        column.factors = labels.tolist(), places
        return column
    absent = series.is_null().to_numpy()
    values = [None if gone else value for value, gone in zip(series.to_list(), absent, strict=True)]
    if dtype in (nw.Categorical, nw.Enum):
        return categories(map(label_of, values))
    return _from_objects(series.name, values)


def _from_objects(name: str, values: list[Any]) -> np.ndarray:
    held = set(map(type, values)) - {type(None)}
    if held and all(kind.__name__ == "Period" for kind in held):
        return np.array([value and value.start_time for value in values], TIME)
    if all(issubclass(kind, numbers.Real | Decimal | np.bool_) for kind in held):
        return np.array([np.nan if value is None else value for value in values], np.float64)
    if all(issubclass(kind, datetime.date) for kind in held):
        return np.array(list(map(in_utc, values)), TIME)
    if held == {datetime.time}:
        values = [value and datetime.datetime.combine(datetime.date.min, value, None) for value in values]
        return (np.array(values, TIME) - np.datetime64(datetime.date.min)) / np.timedelta64(1, "D")
    if all(issubclass(kind, datetime.timedelta) for kind in held):
        return np.array(values, "timedelta64[us]") / np.timedelta64(1, "D")
    if any(issubclass(kind, complex | np.complexfloating | list | dict) for kind in held):
        raise ValueError(f"Column {name!r} of X holds something other than numbers, dates or text.")
    return np.fromiter(map(label_of, values), object)
