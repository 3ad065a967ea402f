"""Results as the kind of frame that the caller gave."""

from dataclasses import dataclass, replace
from importlib.util import find_spec
from typing import Any

import narwhals as nw
import numpy as np

from steadfit.data.checks import is_dask
from steadfit.data.frames import is_frame
from steadfit.model.findings import MOST_PICKLED_ROWS


@dataclass(frozen=True)
class CallerFrame:
    """The caller's X, as far as results are to look like it."""

    backend: str | None = None
    index: Any = None
    """The row labels of a pandas frame or target."""
    frame: Any = None
    y: Any = None
    """These two share their cells with the caller's, and are never pickled."""

    @classmethod
    def of(cls, X: Any, y: Any, checked_y: Any) -> "CallerFrame":
        if is_dask(X):
            return cls()
        if not is_frame(X):
            return cls(None, y.index if nw.dependencies.is_pandas_series(y) else None, None, checked_y)
        frame = nw.from_native(X, eager_only=True)
        index = nw.maybe_get_index(frame)
        return cls(str(frame.implementation), index, X if index is None else X.copy(deep=False), checked_y)

    def table(self, columns: dict[str, Any]) -> Any:
        """For arrays, a pandas frame; or an Arrow table, if pandas is not installed."""
        backend: Any = self.backend or ("pandas" if find_spec("pandas") else "pyarrow")
        plain = {name: cells.tolist() if cells.dtype == object else cells for name, cells in columns.items()}
        return nw.from_dict(plain, backend=backend).to_native()

    def beside_rows(self, columns: dict[str, Any]) -> Any:
        """One row for each of the caller's, after that row's own cells."""
        if isinstance(self.y, np.ndarray):  # The fit's own copy is centred, which costs the last digit.
            same = np.isclose(self.y, columns["observed"])
            columns = columns | {"observed": np.where(same, self.y, columns["observed"])}
        ours = self.table(columns)
        if self.frame is not None:
            own = nw.from_native(self.frame, eager_only=True)
            own = own.rename({name: f"{name} (input)" for name in own.columns if name in columns})
            parts = [nw.maybe_reset_index(own), nw.from_native(ours, eager_only=True)]
            ours = nw.concat(parts, how="horizontal").to_native()
        return ours if self.index is None else ours.set_axis(self.index)

    def __getstate__(self) -> dict[str, Any]:
        few = self.index is not None and len(self.index) <= MOST_PICKLED_ROWS
        return vars(replace(self, index=self.index if few else None, frame=None, y=None))


def series_name(values: Any) -> str | None:
    """A Dask array has a name too, but that is only a key."""
    name = None if is_dask(values) and hasattr(values, "chunks") else getattr(values, "name", None)
    return name if isinstance(name, str) else None
