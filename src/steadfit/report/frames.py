"""Results as data frames."""

from collections.abc import Mapping
from importlib.util import find_spec
from typing import Any

import numpy as np


def frame_of(columns: Mapping[str, np.ndarray], backend: Any = None) -> Any:
    """By default a pandas frame; or an Arrow table, if pandas is not installed."""
    import narwhals as nw

    # Arrow and Polars infer text from a list, but an empty list has no type.
    plain = {
        name: cells if cells.dtype != object else cells.tolist() or np.zeros(0, str)
        for name, cells in columns.items()
    }
    library: Any = backend or ("pandas" if find_spec("pandas") else "pyarrow")
    return nw.from_dict(plain, backend=library).to_native()


def frame_like(given: Any, columns: Mapping[str, np.ndarray]) -> Any:
    """Of the same library as `given`, if that is a frame or a series."""
    import narwhals as nw

    own = nw.from_native(given, allow_series=True, pass_through=True)
    return frame_of(columns, own.implementation if isinstance(own, nw.DataFrame | nw.Series) else None)
