"""Results as data frames."""

from collections.abc import Mapping
from importlib.util import find_spec
from typing import Any

import numpy as np


def frame_like(given: Any, columns: Mapping[str, np.ndarray]) -> Any:
    """Of the same library as the given frame or series; otherwise pandas, or Arrow without it."""
    import narwhals as nw

    own = nw.from_native(given, allow_series=True, pass_through=True)
    default = "pandas" if find_spec("pandas") else "pyarrow"
    backend: Any = own.implementation if isinstance(own, nw.DataFrame | nw.Series) else default
    if backend in ("pandas", nw.Implementation.PANDAS):
        return nw.from_dict(dict(columns), backend=backend).to_native()
    plain = {name: cells.astype(str) if cells.dtype == object else cells for name, cells in columns.items()}
    return nw.from_dict(plain, backend=backend).to_native()
