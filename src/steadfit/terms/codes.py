"""Codes: one far value, repeated, that stands for "no value" in a column of numbers."""

import re
from typing import Any

import numpy as np

from steadfit.arrays import Floats, Indices
from steadfit.data.threads import by_blocks
from steadfit.terms.resistant import quantiles

FEWEST_ROWS = 3
# Among fewer different values, the steps of a design (1, 10, 100, 1000) are as far apart as any code.
FEWEST_VALUES = 10
# How far a code lies beyond the other values, in their range: if it is written with nines, if it is the
# only negative value, and otherwise.
NINES_GAP, NEGATIVE_GAP, ANY_GAP = 1.0, 0.2, 5.0
# In standard errors of the slope.
CLEAR_TREND = 4.0
# A block of so many is still in the cache for a second look.
SCANNED_CELLS = 2**18
# Data loggers write -6999 and -7999.
_NINES = re.compile(r"-9|-[67]999|-?(9+[789]|8{3,}|7{3,})(\.9+)?")


def find_codes(
    cells: Any, y: Floats, sample: Indices, ordered: Floats, among: Indices, any_code: bool
) -> list[tuple]:
    """(column, value) pairs. `ordered` holds the sorted cells of the sample in the columns `among`.

    Only columns with ties in the sample, or with cells far beyond it, are looked at one by one.
    """
    tied = ordered[FEWEST_ROWS - 1 :]
    tied = ((tied == ordered[: len(tied)]) & ((tied < 0) | (tied >= 9))).any(axis=0)
    low, high = quantiles(ordered, 0.01, 0.99)
    low, high = 2 * low - high, 2 * high - low
    beyond = np.zeros_like(tied)
    if isinstance(cells, np.ndarray) and len(sample) < len(cells):
        beyond = _any_beyond(cells, among, low, high)
    found = []
    for at in np.flatnonzero(tied | beyond).tolist():
        column, rows = int(among[at]), sample
        if beyond[at]:
            far = (cells[:, column] < low[at]) | (cells[:, column] > high[at])
            rows = np.union1d(rows, np.flatnonzero(far))
        values = cells[rows, column] if isinstance(cells, np.ndarray) else cells[rows][:, [column]].toarray()
        values = values.ravel().astype(float)
        for code in codes_among(values, any_code):
            # Copies of one row, which equal a weight, repeat its mistakes too.
            holding = rows[values == code][:100]
            if _differ(cells[holding], y[holding]) and not _y_agrees(values, y[rows], code):
                found.append((column, code))
    return found


def codes_among(cells: Floats, any_code: bool = True) -> list[float]:
    """Zero is never a code: it is a real amount too often."""
    values, counts = np.unique(cells[cells == cells], return_counts=True)
    repeated = (counts >= FEWEST_ROWS) & (values != 0)
    nines = repeated & (np.abs(values) >= 9)
    nines[nines] = [is_nines(value) for value in values[nines].tolist()]
    rest = values[~nines]
    if len(rest) < 2:
        return []
    found = [value for value in values[nines].tolist() if _gap(value, rest) > NINES_GAP]
    rest, repeated = values[~np.isin(values, found)], repeated[~np.isin(values, found)]
    if len(rest) > FEWEST_VALUES:
        # The outermost repeated value on each side, if few others lie beyond it.
        for at in np.unique(np.flatnonzero(repeated)[[0, -1] if repeated.any() else []]).tolist():
            value = float(rest[at])
            alone = at == 0 and value < 0 <= rest[1] and value.is_integer()
            least = NEGATIVE_GAP if alone else ANY_GAP
            if (alone or any_code) and _gap(value, np.delete(rest, at)) > least:
                found.append(value)
    return sorted(found)


def is_nines(value: float) -> bool:
    return bool(_NINES.fullmatch(f"{value:.7g}"))


def _gap(value: float, others: Floats) -> float:
    """The distance from the nearer end of the sorted others, over twice that end's from their middle.

    One in fifty of them may lie further out, since cells are mistyped too.
    """
    if value < others[len(others) // 2]:
        value, others = -value, -others[::-1]
    end, middle = others[-1 - len(others) // 50], others[(len(others) - 1) // 2]
    # The end of a long tail is no gap, though its last few values lie beyond `end`.
    nearest = np.abs(others - value).min()
    return float(min(value - end, 2 * nearest) / (2 * (end - middle))) if end > middle else 0.0


def _y_agrees(x: Floats, y: Floats, value: float) -> bool:
    """Whether y at this value carries on a clear trend of the other rows, as it does at a price of 99."""
    others = np.abs(x - value) > 0
    dx, dy = x[others] - x[others].mean(), y[others] - y[others].mean()
    with np.errstate(all="ignore"):
        slope = dx @ dy / (dx @ dx)
        clear = slope**2 * (dx @ dx) > CLEAR_TREND**2 * np.var(dy - slope * dx)
        share = (np.median(y[x == value]) - y[others].mean()) / (slope * (value - x[others].mean()))
    return bool(clear and 0.5 < share < 2)


def _differ(rows: Any, y: Floats) -> bool:
    sums = np.nan_to_num(rows.sum(axis=1, dtype=float))
    return len(set(zip(sums.tolist(), y.tolist(), strict=True))) >= FEWEST_ROWS


def _any_beyond(cells: np.ndarray, among: Indices, low: Floats, high: Floats) -> np.ndarray:
    ends = np.array(list(by_blocks(lambda rows: _ends(cells[rows]), cells.shape, rows_per_scan(cells))))
    return (ends[:, 0].min(axis=0)[among] < low) | (ends[:, 1].max(axis=0)[among] > high)


def rows_per_scan(cells: np.ndarray) -> int:
    """Blocks for a quick look at every cell. Each column's stretch is long, in case they are stored so."""
    return max(SCANNED_CELLS // max(cells.shape[1], 1), 4096)


def _ends(cells: np.ndarray) -> tuple[Floats, Floats]:
    """The least and the greatest of each column, passing over NaN."""
    count, width = cells.shape
    # NumPy reduces short rows slowly, so many are laid side by side.
    fold = max(1, 1024 // width) if cells.flags.c_contiguous else 1
    least, most = np.full(width, np.inf), np.full(width, -np.inf)
    for part in (cells[: count - count % fold].reshape(-1, fold * width), cells[count - count % fold :]):
        if len(part):
            least = np.fmin(least, np.fmin.reduce(np.fmin.reduce(part).reshape(-1, width)))
            most = np.fmax(most, np.fmax.reduce(np.fmax.reduce(part).reshape(-1, width)))
    return least, most
