"""`monotonic_cst` as constraints on the coefficients."""

from collections.abc import Callable, Mapping
from numbers import Integral
from typing import Any

import numpy as np

from steadfit.arrays import Floats
from steadfit.data.kinds import suggestion
from steadfit.data.rows import Rows
from steadfit.fitting.inputs import Prepared
from steadfit.terms.encoding import numbered

Directions = tuple[tuple[str | int, int], ...]
"""A column's name or position, with 1 if predictions may only rise along it, or −1 if they may only fall."""

# Where a column enters through a curve or a product, the fit is held at so many of its values,
# beside so many rows for the other columns' values.
STEPS, ROWS = 400, 30
# A design other than the matrix, such as a kernel's, is smoother, and shares no constraint between rows.
SMOOTH_STEPS, SMOOTH_ROWS = 100, 120


def directions_of(given: Any) -> Directions:
    """From a mapping, or a sequence with a sign for each column."""
    if given is None:
        return ()
    if not isinstance(given, Mapping) and np.ndim(given) != 1:
        raise ValueError(
            f"monotonic_cst must map columns to 1 or -1, or list a sign for each; got {given!r}."
        )
    pairs = list(given.items() if isinstance(given, Mapping) else enumerate(given))
    for column, sign in pairs:
        if np.ndim(sign) or sign not in (-1, 0, 1):
            raise ValueError(
                f"monotonic_cst must be 1, -1 or 0 for each column; got {sign!r} for {column!r}."
            )
    return tuple((int(at) if isinstance(at, Integral) else str(at), int(sign)) for at, sign in pairs)


def rising(grid: Floats) -> Floats:
    """A with A·coef ≥ 0 if no path falls. `grid` holds design rows, as (paths, steps, columns)."""
    rises = np.diff(grid, axis=1).reshape(-1, grid.shape[-1])
    rises[np.abs(rises) <= 1e-11 * np.abs(grid).max(axis=(0, 1))] = 0.0
    rises = rises[rises.any(axis=1)]
    rises /= np.abs(rises).max(axis=1, keepdims=True, initial=0.0)
    return rises[np.unique(rises.astype(np.float32), axis=0, return_index=True)[1]]


def constraints(
    data: Prepared, directions: Directions, expand: Callable[[Rows], Rows] | None = None
) -> tuple[Floats | None, Floats | None]:
    """The `signs` and `inequalities` of a problem. `expand` leads to a design other than the matrix."""
    if not (signed := signed_cells(data, directions)):
        return None, None
    if not (expand or (data.encoding and data.encoding.formula)):
        signs = np.zeros(data.rows.shape[1])
        for at, sign in signed:
            signs[data.origin.intercept + at] = sign
        return signs, None
    rows = np.vstack([sign * rising(_paths(data, at, expand)) for at, sign in signed])
    # A bound on one coefficient is cheaper for the solvers, and is met exactly.
    alone = np.count_nonzero(rows, axis=1) == 1
    up, down = (rows[alone] > 0).any(axis=0), (rows[alone] < 0).any(axis=0)
    return up - 1.0 * down, rows[~alone | rows[:, up & down].any(axis=1)]


def signed_cells(data: Prepared, directions: Directions) -> list[tuple[int, int]]:
    return [(at, sign) for column, sign in directions if (at := _cell_of(data, column, sign)) is not None]


def _cell_of(data: Prepared, column: str | int, sign: int) -> int | None:
    """The column's place among the cells. None if it is free, or was left out."""
    encoding = data.encoding
    names = list(encoding.given or encoding.inputs) if encoding else numbered(len(data.origin.x))
    if isinstance(column, int) and not 0 <= column < len(names):
        raise ValueError(f"monotonic_cst: X has no column {column}; it has {len(names)}, counting from 0.")
    name = names[column] if isinstance(column, int) else column
    if not sign or (encoding and name in encoding.left_out):
        return None
    if name not in names:
        raise ValueError(f"monotonic_cst: no predictor is named {name!r}. {suggestion(name, names)}")
    if not (encoding and encoding.columns):
        return names.index(name)
    if name in encoding.places and encoding.places[name][0].levels:
        raise ValueError(f"monotonic_cst: {name!r} is a category, so it has no direction.")
    return encoding.places[name][1].start if name in encoding.places else None


def _paths(data: Prepared, at: int, expand: Callable[[Rows], Rows] | None) -> Floats:
    """Design rows along one cell's range, with the other cells as in typical rows and in the extreme ones."""
    cells = data.some_cells()
    cells = cells.toarray() if hasattr(cells, "toarray") else np.asarray(cells, float)
    values = cells[:, at]
    shares = np.linspace(0, 1, (SMOOTH_STEPS if expand else STEPS) // 2)
    steps = np.unique([np.quantile(values, shares), values.min() + shares * np.ptp(values)])
    extremes, count = np.unique([cells.argmin(axis=0), cells.argmax(axis=0)]), SMOOTH_ROWS if expand else ROWS
    extremes = extremes[:: len(extremes) // count + 1] if expand else extremes
    others = np.union1d(extremes, range(0, len(cells), len(cells) // count + 1))
    paths = []
    for row in cells[others]:
        grid = np.tile(row, (len(steps), 1))
        grid[:, at] = steps
        X = data.encoding.expanded(grid) if data.encoding else grid
        rows = data.origin.rows(X, np.zeros(len(X)), np.ones(len(X)))
        paths.append((expand(rows) if expand else rows).design.to_array())
    return np.array(paths)
