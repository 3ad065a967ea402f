"""Blaming the user's own cells, where the matrix holds something else in their place: terms, or fills."""

from contextlib import suppress
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np

from steadfit.arrays import Floats
from steadfit.data.rows import sample_indices
from steadfit.diagnostics.fills import Predict
from steadfit.fitting.training import Context
from steadfit.inference.suspects import FAR, TRIED_VALUES, Suspect
from steadfit.settings import DomainError
from steadfit.terms.encoding import Encoding
from steadfit.terms.filling import FEW_ROWS, dense_columns, holes_in


def in_users_cells(suspects: tuple[Suspect, ...], context: Context, rows: int) -> tuple[Suspect, ...]:
    """A far cell is blamed if some value in its column's range would explain the target.

    If such a value of a missing cell would, the row is dropped from the list: the fill is at fault.
    """
    encoding, cells_at, scale = context.encoding, context.cells_at, context.training.scale
    assert encoding and cells_at
    if encoding.filling:  # Limits are for new rows: here, a cell beyond them is to be blamed.
        encoding = replace(encoding, filling=replace(encoding.filling, limits=None))
    positions = np.array([suspect.row for suspect in suspects], np.intp)
    looked = np.union1d(positions, sample_indices(rows, FEW_ROWS))
    cells, own = cells_at(looked), looked.searchsorted(positions)
    sound = np.delete(np.arange(len(looked)), own[: len(looked) - 1])
    filled = encoding.filled(cells).astype(float)
    holed = holes_in(encoding.filling.marked(cells[own]))[1] if encoding.filling else ()
    numbers = [span.start for column, span in encoding.places.values() if not column.levels]
    found = [replace(s, column=None, cell=None, plausible=None) if encoding.formula else s for s in suspects]
    observed, expected = np.array([(suspect.observed, suspect.expected) for suspect in suspects]).T
    allowed = np.maximum(4 * scale, np.abs(observed - expected) / 3)
    furthest, badly_filled = np.full(len(found), FAR), np.zeros(len(found), bool)
    for column in numbers if encoding.formula else np.unique(holed).tolist():
        given, values = dense_columns(cells[own], [column])[:, 0], dense_columns(filled, [column])[:, 0]
        missing, far = given != values[own], _excess(values[own], values[sound]) * bool(encoding.formula)
        if not len(some := np.flatnonzero((missing | (far > furthest)) & ~badly_filled)):
            continue
        tried = np.linspace(values[sound].min(), values[sound].max(), TRIED_VALUES)
        misses = _outcomes(encoding, context.predict, filled[own[some]], column, tried) - observed[some]
        reached = (np.fmin.reduce(misses) <= 4 * scale) & (np.fmax.reduce(misses) >= -4 * scale)
        badly_filled[some] = missing[some] & reached
        misses = np.nan_to_num(np.abs(misses), nan=np.inf)
        for at, miss, value in zip(some, misses.min(axis=0), tried[misses.argmin(axis=0)], strict=True):
            if miss <= allowed[at] and not missing[at]:
                furthest[at] = far[at]
                found[at] = replace(found[at], column=column, cell=float(given[at]), plausible=float(value))
    return tuple(compress(found, ~badly_filled))


def _excess(cells: Floats, sound: Floats) -> Floats:
    """How far each cell lies outside the sound ones' range, as a share of it; in ratios too, if positive."""
    low, high = sound.min(), sound.max()
    with np.errstate(all="ignore"):
        plain = np.maximum(low - cells, cells - high) / (high - low)
        return np.fmax(plain, np.log(low / cells) / np.log(high / low) if low > 0 else 0.0)


def _outcomes(encoding: Encoding, predict: Predict, filled: Any, column: int, tried: Floats) -> Floats:
    """For each value tried in the column, the rows' predictions; NaN outside a term's domain."""
    each = np.arange(filled.shape[0]), np.full(filled.shape[0], column)
    outcomes = np.full((len(tried), filled.shape[0]), np.nan)
    for at, value in enumerate(tried):
        filled[each] = value
        with suppress(DomainError):
            outcomes[at] = predict(encoding.expanded(filled))
    return outcomes
