"""Columns that name rows instead of describing them."""

import re
from collections.abc import Iterable

import numpy as np

from steadfit.arrays import Floats, row_hashes
from steadfit.terms.resistant import rough_fit, sound_range

# Noise variances by which the best jump must beat a slope. Under a slope, chance seldom gives more.
STEP_LEAD = 6.0
NUMBERS_THE_ROWS = "an identifier: it numbers the rows"
GIVES_Y_AWAY = "an identifier: it numbers rows that are sorted by the target"
_ID_WORD = re.compile(r"(^|[\W_])(?i:id)$|^(?i:id)[\W_]|[a-z](Id|ID)$")
_COUNTER = re.compile(r"(obs|no|nr|order)\.?", re.I)
# What programs call the row labels that they write. These start again in every file.
_ROW_LABEL = re.compile(r"(index|row|rownames?|row[ _]?(number|no)|#|unnamed:? [01]|)\.?", re.I)

# So many rows may be a sample of a longer table, in which a counter rises by large steps.
SAMPLE_ROWS = 1_000
MOST_ROWS, MOST_COLUMNS, STRETCHES = 2_000, 200, 10
# A trend must remove this share of the squared error, and have this likelihood ratio statistic (p = 0.002).
LEAST_GAIN, HURDLE = 0.05, 10.0
# y is sorted if this share of its steps go one way.
SORTED_SHARE = 0.95


def count_distinct(columns: Iterable[np.ndarray]) -> int:
    """How many rows differ. Counting these, not all rows, makes weights equal repeated rows."""
    hashed = (
        np.fromiter(map(hash, cells), np.int64) if cells.dtype == object else cells for cells in columns
    )
    return len(np.unique(row_hashes(hashed)))


def text_identifies(levels: int, rows: int) -> bool:
    """With under two rows to a level, most levels would only memorise their own row."""
    return 2 * levels > rows and (levels >= 12 or levels == rows > 2)


def named_like_identifier(name: str) -> bool:
    return bool(_ID_WORD.search(name) or _COUNTER.fullmatch(name) or _ROW_LABEL.fullmatch(name))


def looks_like_identifier(name: str, values: Floats, rows: int) -> bool:
    """For a column that is named like one. Values alone never suffice: a year or a dose counts up too."""
    present = values[values == values]
    distinct = np.unique(present)
    if len(distinct) < max(rows - (len(values) - len(present)), rows / 2, 3) or (distinct % 1).any():
        return False
    if _ID_WORD.search(name) or name.lower().startswith("unnamed"):
        return True
    # Rows may have been skipped or held out since they were numbered.
    counts_rows = distinct[0] >= 0 and distinct[-1] <= 4 * rows
    return bool(counts_rows or (rows >= SAMPLE_ROWS and (np.diff(present) > 0).all()))


def number_identifies(name: str, values: Floats, rows: int) -> bool:
    """Whether these are a file's row labels, which are left out however well they predict."""
    return bool(_ROW_LABEL.fullmatch(name)) and looks_like_identifier(name, values, rows)


def is_sorted(y: Floats) -> bool:
    steps = np.diff(y)
    return bool(max((steps > 0).sum(), (steps < 0).sum()) >= SORTED_SHARE * np.count_nonzero(steps))


def has_trend(values: Floats, others: Floats, y: Floats) -> bool:
    """Whether a slope in these sorted values predicts left-out stretches of y, beyond the other columns.

    The others are first taken out of both (Frisch and Waugh), so that only that slope is fitted again.
    """
    count, others, values = len(y), _standardised(others), _standardised(values[:, None])
    likeliest = np.argsort(-np.abs(_standardised(y[:, None]).T @ others)[0])[: min(MOST_COLUMNS, count // 3)]
    design = np.column_stack([np.ones(count), others[:, likeliest], values])
    tamed = rough_fit(design, np.linalg.pinv(design), y)[1]
    both = np.column_stack([values, tamed])
    coef, _, rank, _ = np.linalg.lstsq(design[:, :-1], both)
    x, residuals = (both - design[:, :-1] @ coef).T
    if min(x.std(), residuals.std() / (tamed.std() or 1.0)) < 1e-6:
        return False
    stretch = np.arange(count) * STRETCHES // count
    products, squares = np.bincount(stretch, x * residuals), np.bincount(stretch, x * x)
    slopes = (products.sum() - products) / np.maximum(squares.sum() - squares, 1e-12)
    left = np.sum((residuals - slopes[stretch] * x) ** 2) / np.sum(residuals**2)
    return bool(left < min(1 - LEAST_GAIN, np.exp(-HURDLE / (count - rank)))) and not _is_step(x, residuals)


def _is_step(x: Floats, residuals: Floats) -> bool:
    """Whether one jump explains clearly more than a slope, as where cases were entered before controls."""
    count, before = len(x), np.arange(1, len(x))
    by_step = np.max(residuals.cumsum()[:-1] ** 2 * count / (before * (count - before)))
    total, by_slope = residuals @ residuals, (x @ residuals) ** 2 / (x @ x)
    return bool(by_step - by_slope > STEP_LEAD * (total - by_step) / count)


def _standardised(columns: Floats) -> Floats:
    """With far cells moved into the range of the others, and missing ones at the mean."""
    known, clipped = columns == columns, columns.clip(*sound_range(np.sort(columns, axis=0)))
    centred = np.nan_to_num(clipped - np.nansum(clipped, axis=0) / known.sum(axis=0).clip(min=1))
    return centred / np.where(centred.any(axis=0), centred.std(axis=0), 1.0).clip(min=1e-300)
