"""Columns that name rows instead of describing them."""

import re
from collections.abc import Iterable

import numpy as np

from steadfit.arrays import Floats

NUMBERS_THE_ROWS = "an identifier: it numbers the rows"
_ID_WORD = re.compile(r"(^|[\W_])(?i:id)$|^(?i:id)[\W_]|[a-z](Id|ID)$|^(?i:unnamed:? [01])$")
_COUNTER = re.compile(r"(index|row|rownames?|row[ _]?(number|no)|obs|no|nr|order|#|)\.?", re.I)


def count_distinct(columns: Iterable[np.ndarray]) -> int:
    """How many rows differ. Counting these, not all rows, makes weights equal repeated rows."""
    mixed: np.ndarray = np.zeros(1, np.uint64)
    for column in columns:
        if column.dtype == object:
            bits = np.fromiter(map(hash, column), np.int64, len(column))
        else:
            bits = np.ascontiguousarray(column)
        mixed = (mixed ^ bits.view(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
        mixed ^= mixed >> np.uint64(29)
    return len(np.unique(mixed))


def text_identifies(levels: int, rows: int) -> bool:
    """With under two rows to a level, most levels would only memorise their own row."""
    return 2 * levels > rows and (levels >= 12 or levels == rows > 2)


def named_like_identifier(name: str) -> bool:
    return bool(_ID_WORD.search(name) or _COUNTER.fullmatch(name))


def number_identifies(name: str, values: Floats, rows: int) -> bool:
    """Whether a column that is named like an identifier also looks like one.

    Values alone never suffice: a year or a dose also counts up by one.
    """
    present = values[values == values]
    distinct = np.unique(present)
    if len(distinct) < max(rows - (len(values) - len(present)), rows / 2, 3) or np.any(
        distinct != np.round(distinct)
    ):
        return False
    # Rows may have been skipped or held out since they were numbered.
    counts_rows = distinct[0] >= 0 and distinct[-1] <= 4 * rows
    return bool(_ID_WORD.search(name) or counts_rows)
