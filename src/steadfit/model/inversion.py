"""Calibration: the value of one column at which a fit gives an observed y."""

from typing import Any

import numpy as np

from steadfit.arrays import Floats, Indices
from steadfit.data.checks import is_sparse
from steadfit.data.kinds import suggestion
from steadfit.diagnostics.effects import places_of, with_values
from steadfit.inference.columns import MARGIN
from steadfit.model.fitted import FittedModel
from steadfit.model.input_columns import encoding_of
from steadfit.settings import check_number
from steadfit.terms.columns import Column

# The curve is taken to be straight between this many points, and as many again on a log scale.
STEPS = 200
CELLS_AT_ONCE = 2_000_000


def solved_place(model: FittedModel, column: str) -> tuple[Column, slice]:
    places = places_of(model.encoding, len(model.origin.x))
    if column not in places:
        raise ValueError(f"The model has no predictor named {column!r}. {suggestion(column, places)}")
    if places[column][0].kind != "number":
        raise ValueError(f"Only a number can be solved for, but {column!r} is a {places[column][0].kind}.")
    return places[column]


def invert(model: FittedModel, y: Floats, column: str, cells: Any, level: float) -> tuple[Floats, Indices]:
    """An (estimate, low, high) row for each y, which is NaN unless there is one solution; and their number.

    The bounds enclose the values whose prediction interval holds y; one that is never reached is infinite.
    `cells` has a row for each y, or one for all. What it holds in the column itself is ignored.
    """
    check_number("level", level, 0.0, 1.0)
    place, encoding = solved_place(model, column), encoding_of(model)
    low, high = sound_range(model, column)
    grid = _grid(model, column, low, high)
    cells = np.array(cells.toarray() if is_sparse(cells) else cells, float)
    cells[:, place[1]] = (low + high) / 2
    distinct, which = np.unique(encoding.filled(cells), axis=0, return_inverse=True)
    which = np.broadcast_to(which.ravel(), len(y))
    values, solutions = np.full((len(y), 3), np.nan), np.zeros(len(y), np.intp)
    order, step = which.argsort(), max(CELLS_AT_ONCE // (len(grid) * max(len(model.origin.x), 8)), 1)
    for rows in (order[first : first + step] for first in range(0, len(y), step)):
        needed, at = np.unique(which[rows], return_inverse=True)
        X = encoding.expanded(with_values(distinct[needed], place, grid))
        curves = np.column_stack([model.central(X), model.predict_interval(X, level)])
        curves = curves.reshape(len(grid), len(needed), 3)
        defined = np.flatnonzero(
            ~np.isnan(curves).any(axis=(1, 2))
        )  # A stated curve may have no value at a negative dose.
        found, solutions[rows] = _read_off(grid[defined], curves[defined].T[:, at] - y[rows, None], low, high)
        values[rows] = np.maximum(found, grid[defined[0]]) if defined[0] else found
    return values, solutions


def _read_off(grid: Floats, misses: Floats, low: float, high: float) -> tuple[Floats, Indices]:
    """`misses` are the fit and its two bounds less y, with a row for each y and a column for each point."""
    fit, below, above = misses
    each, margin = np.arange(len(fit)), MARGIN * (high - low)
    crossed = np.diff(fit > 0)
    fitted, near = ((grid[:-1] >= low - reach) & (grid[1:] <= high + reach) for reach in (0, margin))
    # A reading of the last standard falls just beyond it half the time.
    crossed &= np.where((crossed & fitted).any(axis=1)[:, None], fitted, near)
    solutions, at = crossed.sum(axis=1), crossed.argmax(axis=1)

    def zero(values: Floats, at: Indices) -> Floats:
        """Between points `at` and `at` + 1."""
        before, after = values[each, at], values[each, at + 1]
        with np.errstate(all="ignore"):
            return grid[at] + np.nan_to_num(before / (before - after)).clip(0, 1) * (grid[at + 1] - grid[at])

    # The steps in which the band holds y: all those in the fitted range, and any that adjoin them outside.
    held = (np.minimum(below[:, 1:], below[:, :-1]) <= 0) & (np.maximum(above[:, 1:], above[:, :-1]) >= 0)
    steps, inner = np.arange(len(grid) - 1), (held & fitted) | crossed
    first, last = inner.argmax(axis=1), steps[-1] - inner[:, ::-1].argmax(axis=1)
    first = np.where(~held & (steps < first[:, None]), steps + 1, 0).max(axis=1)
    last = np.where(~held & (steps > last[:, None]), steps - 1, steps[-1]).min(axis=1)
    ends = []
    for step, outer, endless in ((first, first, -np.inf), (last, last + 1, np.inf)):
        under, over = below[each, outer] > 0, above[each, outer] < 0
        ends.append(np.select([under, over], [zero(below, step), zero(above, step)], endless))
    estimate = zero(fit, at)
    values = np.column_stack([estimate, np.minimum(ends[0], estimate), np.maximum(ends[1], estimate)])
    return np.where((solutions == 1)[:, None], values, np.nan), solutions


def sound_range(model: FittedModel, column: str) -> tuple[float, float]:
    """Of the sound rows' cells. Under `terms` it is read back from the column's own term."""
    ranges, encoding, cell = model.ranges, encoding_of(model), solved_place(model, column)[1].start
    if not encoding.formula:
        return float(ranges.low[cell]), float(ranges.high[cell])
    own = {factor: span for factor, span in encoding.layout.main_effects.items() if factor.column == column}
    if not own:
        raise ValueError(f"To solve for {column!r}, the terms must hold it alone too, not only in products.")
    factor = min(own, key=lambda factor: factor.power != 1)
    at = own[factor].start
    ends = np.array([ranges.low[at], ranges.high[at]])
    ends = np.sign(ends) * np.abs(ends) ** (1 / factor.power)
    ends = np.exp(ends) if factor.function == "log" else ends**2 if factor.function else ends
    return float(ends.min()), float(ends.max())


def _grid(model: FittedModel, column: str, low: float, high: float) -> Floats:
    if not high > low:
        raise ValueError(f"{column!r} was constant in the fit, so it cannot be solved for.")
    beyond = (high - low) * MARGIN * 0.999 * 2.0 ** np.arange(-2, 6, 0.5)
    parts = [low - beyond, np.linspace(low, high, STEPS), high + beyond]
    if 0 <= low < high / 10:
        parts.append(np.geomspace(low / 1000 or high / 1e6, high, STEPS)[:-1])
    grid = np.unique(np.concatenate(parts))
    for factor in {f for term in encoding_of(model).formula for f in term}:
        grid = grid[~np.isnan(factor.along(grid))] if factor.column == column else grid
    return grid
