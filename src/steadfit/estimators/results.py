"""Results as the caller knows them: by the columns of X, in X's kind of frame, and as a score."""

from dataclasses import dataclass, replace
from functools import cached_property
from importlib.util import find_spec
from typing import Any

import narwhals as nw
import numpy as np
from sklearn.metrics import r2_score

from steadfit.arrays import Floats, Indices, weighted_mean
from steadfit.data.checks import is_dask
from steadfit.data.cluster import Runner
from steadfit.data.frames import is_frame
from steadfit.data.lazy import Part, parts_of
from steadfit.inference.results import Noise
from steadfit.inference.suspects import Suspects
from steadfit.model.fitted import FittedModel
from steadfit.model.input_columns import encoding_of, given_names


class ShownColumns:
    """Translates results from the columns of the matrix to those of `column_names_`.

    These include the columns that were left out and each level of a coded category, but no gap's own column.
    """

    def __init__(self, model: FittedModel) -> None:
        self.model, self.encoding = model, (encoding := encoding_of(model))
        self.own = len(model.origin.x) - len(encoding.effects)
        self.left_out: dict[int, str] = {}
        at = 0
        for name in encoding.given if encoding.left_out and not encoding.formula else ():
            if name in encoding.left_out:
                self.left_out[at] = name
            at += len(encoding.places[name][0].levels) or 1 if name in encoding.places else 1
        repeats = np.ones(self.own, np.intp)
        repeats[list(model.origin.offsets)] = [len(column.levels) for column in encoding.coded]
        self.sources = np.arange(self.own).repeat(repeats)
        """For each shown column, its column of the matrix, or −1."""
        if self.left_out:
            self.sources = np.insert(self.sources, list(self.left_out) - np.arange(len(self.left_out)), -1)

    @property
    def names(self) -> list[str]:
        names = self.values(np.array(self.model.names, object))
        names[list(self.left_out)] = list(self.left_out.values())
        for at, column in zip(self.model.origin.offsets, self.encoding.coded, strict=True):
            names[self.sources == at] = column.level_names
        return names.tolist()

    def coefficients(self, stated: Floats) -> Floats:
        shown, first = self.values(stated), int(self.model.origin.intercept)
        for at, column in zip(self.model.origin.offsets, self.encoding.coded, strict=True):
            shown[..., first:][..., self.sources == at] = column.effects[:-1]
        return shown

    def values(self, fitted: np.ndarray, axis: int = -1, otherwise: float = 0.0) -> np.ndarray:
        """The columns lie along `axis`, perhaps after an intercept. Those left out get `otherwise`."""
        first = fitted.shape[axis] - len(self.model.origin.x)
        shown = fitted.take(np.append(np.arange(first), first + self.sources), axis)
        shown.swapaxes(axis, 0)[first:][list(self.left_out)] = otherwise
        return shown

    def noise(self, found: Noise) -> Noise:
        return replace(found, follows=tuple(dict.fromkeys(map(self._position, found.follows))))

    def suspects(self, found: Suspects) -> Suspects:
        listed = tuple(replace(each, column=self._cell_position(each.column)) for each in found.listed)
        if alike := found.resemblance:
            alike = replace(alike, column=self._position(alike.column))
        column = found.goes_with and (int(self._position(found.goes_with[0]) or 0), found.goes_with[1])
        return replace(found, listed=listed, resemblance=alike, goes_with=column)

    @cached_property
    def _starts(self) -> Indices:
        """Where each column of the matrix is first shown."""
        return np.flatnonzero((self.sources >= 0) & (np.diff(self.sources, prepend=-1) != 0))

    def _position(self, column: int | None) -> int | None:
        if column is not None and column >= self.own:
            return self._cell_position(self.encoding.effects[column - self.own].column)
        return None if column is None else int(self._starts[column])

    def _cell_position(self, column: int | None) -> int | None:
        """Under `terms`, a cell belongs to no one term: it is numbered among the columns of X."""
        if column is not None and self.encoding.formula:
            return given_names(self.model).index(self.encoding.cell_names[column])
        return self._position(column)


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
        return vars(CallerFrame(self.backend))

    def __deepcopy__(self, memo: dict[int, Any]) -> "CallerFrame":
        return CallerFrame(self.backend, self.index)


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
