"""Codes: one far value, repeated, that stands for "no value" in a column of numbers."""

import re
from typing import Any

import numpy as np

from steadfit.arrays import Floats, Indices
from steadfit.data.rows import sample_indices
from steadfit.data.threads import by_blocks
from steadfit.terms.resistant import CUT, quantiles, rough_fit, sound_range

FEWEST_ROWS = 3
# Among fewer different values, the steps of a design (1, 10, 100, 1000) are as far apart as any code.
FEWEST_VALUES = 10
# How far a code lies beyond the other values, in their range: if it is written with nines, if it is the
# only negative value, and otherwise.
NINES_GAP, NEGATIVE_GAP, ANY_GAP = 1.0, 0.2, 5.0
# Nines that are not repeated count only from this size on, and only as far out as any other code.
LEAST_LONE = 99
ROWS_FOR_LINE = 1000
# A block of so many is still in the cache for a second look.
SCANNED_CELLS = 2**18
# Data loggers write -6999 and -7999.
_NINES = re.compile(r"-9|-[67]999|-?(9+[789]|8{3,}|7{3,})(\.9+)?")


def find_codes(
    cells: Any, y: Floats, sample: Indices, ordered: Floats, among: Indices, any_code: bool
) -> tuple[list[tuple], list[tuple]]:
    """(column, value) pairs: the codes, and then far nines that are too rare to be sure of.

    `ordered` holds the sorted cells of the sample in the columns `among`. Only columns with ties or nines in
    the sample, or with cells far beyond it, are looked at one by one.
    """
    tied, ends = ordered[FEWEST_ROWS - 1 :], np.abs(quantiles(ordered, 0.0, 1.0))
    tied = ((tied == ordered[: len(tied)]) & ((tied < 0) | (tied >= 9))).any(axis=0)
    tied |= ((ends >= LEAST_LONE) & (np.floor(ends) % 100 >= 77)).any(axis=0)
    low, high = quantiles(ordered, 0.01, 0.99)
    low, high = 2 * low - high, 2 * high - low
    beyond = np.zeros_like(tied)
    if isinstance(cells, np.ndarray) and len(sample) < len(cells):
        beyond = _any_beyond(cells, among, low, high)
    found: tuple[list[tuple], list[tuple]] = [], []
    for at in np.flatnonzero(tied | beyond).tolist():
        column, rows = int(among[at]), sample
        if beyond[at]:
            far = (cells[:, column] < low[at]) | (cells[:, column] > high[at])
            rows = np.union1d(rows, np.flatnonzero(far))
        values = _dense(cells, rows, np.array([column]))[:, 0]
        codes = codes_among(values, any_code)
        doubted = [*codes, *_lone_nines(values[~np.isin(values, codes)] if codes else values)]
        for code in doubted:
            own, plain = rows[values == code][:100], rows[~np.isin(values, doubted) & (values == values)]
            coded_too = code < 0 and np.mean(y[own] == code) > 0.5  # As when a whole instrument is down.
            if coded_too or not _y_agrees(cells, y, own, plain, np.append(column, among[among != column])):
                # Copies of one row, which equal a weight, repeat its mistakes too.
                repeated = code in codes and _differ(cells[own], y[own])
                found[not repeated].append((column, code))
    return found


def _dense(cells: Any, rows: Indices, columns: Indices) -> Floats:
    dense = isinstance(cells, np.ndarray)
    return (cells[np.ix_(rows, columns)] if dense else cells[rows][:, columns].toarray()).astype(float)


def _lone_nines(cells: Floats) -> list[float]:
    values = np.unique(cells[cells == cells])
    ends = values[[0, -1]].tolist() if len(values) > FEWEST_VALUES else []
    nines = [value for value in ends if abs(value) >= LEAST_LONE and is_nines(value)]
    return [value for value in nines if _gap(value, values[~np.isin(values, nines)]) > ANY_GAP]


def _y_agrees(cells: Any, y: Floats, own: Indices, plain: Indices, columns: Indices) -> bool:
    """Whether y in the `own` rows lies where a fit to the `plain` rows leads, along the first column.

    The fit must reach that far surely enough to tell this from the y of rows with an ordinary cell.
    """
    plain = plain[sample_indices(len(plain), ROWS_FOR_LINE)]
    if (count := len(plain)) < FEWEST_VALUES:
        return False
    X = _dense(cells, np.append(plain, own), columns if len(columns) <= min(count / 4, 30) else columns[:1])
    ordered = np.sort(X[:count], axis=0)
    middle, (low, high) = quantiles(ordered, 0.5)[0], sound_range(ordered)
    if not high[0] > low[0]:
        return False
    distance = (X[-1, 0] - middle[0]) / (high[0] - low[0])
    X = np.nan_to_num((X.clip(low, high) - middle) / np.where(high > low, high - low, 1.0))
    X[count:, 0] = 0.0
    fitted, others = np.split(np.column_stack([X, np.ones(len(X))]), [count])
    solver = np.linalg.solve(fitted.T @ fitted + 1e-6 * np.eye(fitted.shape[1]), fitted.T)
    coef = solver @ (tamed := rough_fit(fitted, solver, y[plain])[1])
    noise = float(np.linalg.norm(tamed - fitted @ coef)) / (count - len(coef)) ** 0.5
    offsets, expected = y[own] - np.median(y[plain]) - others @ coef, coef[0] * distance
    offset = offsets.clip(*np.median(offsets) + CUT * noise * np.array([-1, 1])).mean()
    error = noise * (distance**2 * solver[0] @ solver[0] + 1 / len(own) + 1 / count) ** 0.5
    # Half the expected offset is allowed for a relation that bends.
    near = abs(offset - expected) < min(max(3 * error, abs(expected) / 2), abs(offset))
    return bool(near and abs(offset) > 2 * error)


def codes_among(cells: Floats, any_code: bool = True) -> list[float]:
    """Zero is never a code: it is a real amount too often."""
    values, counts = np.unique(cells[cells == cells], return_counts=True)
    repeated = (counts >= FEWEST_ROWS) & (values != 0)
    if not repeated.any():
        return []
    nines = repeated & (np.abs(values) >= 9) & (np.abs(values) % 10 > 6.9)
    nines[nines] = [is_nines(value) for value in values[nines].tolist()]
    rest = values[~nines]
    if len(rest) < 2:
        return []
    found = [value for value in values[nines].tolist() if _gap(value, rest) > NINES_GAP]
    others = (values != np.array(found)[:, None]).all(axis=0)
    rest, repeated = values[others], repeated[others]
    if len(rest) > FEWEST_VALUES:
        # The outermost repeated value on each side, if few others lie beyond it.
        for at in set(np.flatnonzero(repeated)[[0, -1] if repeated.any() else []].tolist()):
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
