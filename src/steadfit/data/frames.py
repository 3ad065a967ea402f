"""Columns from pandas, Polars and Arrow frames."""

import datetime
import numbers
from contextlib import suppress
from decimal import Decimal
from typing import Any

import numpy as np

from steadfit.data.kinds import TIME, Categories, categories, in_utc, label_of


def is_frame(data: Any) -> bool:
    """Whether `data` is a data frame held in memory."""
    if isinstance(data, np.ndarray):
        return False
    from narwhals.dependencies import is_into_dataframe

    return bool(is_into_dataframe(data))


def columns_of(frame: Any) -> dict[str, np.ndarray]:
    """Each column as float64, datetime64 or text. Durations count days; zoned times are taken in UTC."""
    import narwhals as nw

    table = nw.from_native(frame, eager_only=True)
    schema = table.schema
    # Taking a column out costs a fixed 0.2 ms, so where there are many the plain ones come out together.
    plain = [name for name, dtype in schema.items() if dtype in (nw.Float64, nw.Int64)]
    together = {}
    if len(plain) > len(table) / 1000 + 4:
        block = table if len(plain) == len(schema) else table.drop(schema.keys() - set(plain))
        with suppress(TypeError):  # pandas' NA is no float.
            together = dict(zip(plain, np.asarray(block.to_numpy(), np.float64, order="F").T, strict=True))
    columns = {
        str(name): together[name] if name in together else _array_of(table.get_column(name))
        for name in schema
    }
    if len(columns) < table.shape[1]:
        raise ValueError("X has two columns with the same name.")
    return columns


def _array_of(series: Any) -> np.ndarray:
    import narwhals as nw

    dtype = series.dtype
    if dtype.is_numeric() or dtype == nw.Boolean:
        return np.asarray(series.cast(nw.Float64).to_numpy(), np.float64)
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
    held = set(map(type, values)) - {type(None)}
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
        raise ValueError(f"Column {series.name!r} of X holds something other than numbers, dates or text.")
    return np.fromiter(map(label_of, values), object)
