"""Results as the caller knows them: in X's kind of frame, and as a score."""

from dataclasses import dataclass, replace
from typing import Any

import narwhals as nw
import numpy as np
from sklearn.metrics import r2_score

from steadfit.arrays import Floats, weighted_mean
from steadfit.data.checks import is_dask
from steadfit.data.cluster import Runner
from steadfit.data.frames import is_frame
from steadfit.data.lazy import Part, parts_of
from steadfit.report.frames import frame_of


@dataclass(frozen=True)
class CallerFrame:
    """The caller's X, as far as results are to look like it."""

    backend: str | None = None
    index: Any = None
    """The row labels of a pandas frame or target."""
    frame: Any = None
    y: Any = None
    """These three share their cells with the caller's, and are never pickled."""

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
        return frame_of(columns, self.backend)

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
        return vars(CallerFrame(self.backend))

    def __deepcopy__(self, memo: dict[int, Any]) -> "CallerFrame":
        return CallerFrame(self.backend, self.index)


def like(X: Any, columns: dict[str, Floats]) -> Any:
    """A frame of X's kind, with its row labels; or an array, if X is no frame."""
    if not is_frame(X):
        return np.column_stack(list(columns.values()))
    return replace(CallerFrame.of(X, None, None), frame=None).beside_rows(columns)


def series_name(values: Any) -> str | None:
    """A Dask array has a name too, but that is only a key."""
    name = None if is_dask(values) and hasattr(values, "chunks") else getattr(values, "name", None)
    return name if isinstance(name, str) else None


def r_squared(predictions: Any, y: Any, sample_weight: Any) -> float:
    if not is_dask(predictions):
        return float(r2_score(y, predictions, sample_weight=sample_weight))
    runner = Runner()
    parts = parts_of(predictions[:, None], y, sample_weight, runner)
    weights, means, spreads, errors = np.transpose(runner.run([_sums] * len(parts), parts))
    spread = spreads.sum() + weights @ (means - weighted_mean(means, weights)) ** 2
    return float(1 - errors.sum() / spread) if spread else float(not errors.any())


def _sums(part: Part) -> tuple[Any, ...]:
    y, weights = part.y, part.weights
    mean = weighted_mean(y, weights) if weights.any() else 0.0
    return weights.sum(), mean, weights @ (y - mean) ** 2, weights @ (y - part.X[:, 0]) ** 2
