"""The three kinds of column, and the ways from one to another.

A column is an array of float64 (NaN where missing), of datetime64 (NaT), or of str objects (None).
"""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from steadfit.arrays import Floats, Mask

Columns = Mapping[str, np.ndarray]

TIME = np.dtype("datetime64[us]")
ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?)?")


class Categories(np.ndarray):
    """Text that is known to be labels, even where it looks like numbers or dates."""


def categories(labels: Iterable[str | None]) -> Categories:
    return np.fromiter(labels, object).view(Categories)


def is_missing(column: np.ndarray) -> Mask:
    if column.dtype == object:
        return np.asarray(np.equal(column, np.array(None)))
    return np.isnan(column)


def days(times: np.ndarray) -> Floats:
    """Days since 1 January 1970, NaN where missing."""
    return (times.astype(TIME) - np.datetime64(0, "us")) / np.timedelta64(1, "D")


def label_of(value: Any) -> str | None:
    """One spelling for a level, whether it arrives as 4, 4.0 or "4"."""
    if value is None or value != value:
        return None
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value)


def is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return "_" not in text


def suggestion(name: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest name, or lists the first few when none is near."""
    from difflib import get_close_matches

    by_folded = {choice.casefold(): choice for choice in choices}
    if near := get_close_matches(name.casefold(), by_folded, n=1, cutoff=0.6):
        return f"Did you mean {by_folded[near[0]]!r}?"
    shown = [repr(choice) for choice in by_folded.values()]
    return f"There are {', '.join(shown[:12])}{f' and {len(shown) - 12:,} more' if shown[12:] else ''}."
