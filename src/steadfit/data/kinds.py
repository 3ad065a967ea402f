"""The three kinds of column, and the ways from one to another.

A column is an array of float64 (NaN where missing), of datetime64 (NaT), or of str objects (None).
"""

import unicodedata
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from string import ascii_uppercase, digits
from typing import Any

import numpy as np

from steadfit.arrays import Floats, Indices, Mask
from steadfit.data.durations import duration_in

Columns = Mapping[str, np.ndarray]

TIME = np.dtype("datetime64[us]")


class Categories(np.ndarray):
    """Text that is known to be labels, even where it looks like numbers or dates."""

    factors: tuple[list[str | None], Indices] | None = None
    """What `factorised` gives, where the source had it at hand. Slices and copies are without it."""


def categories(labels: Iterable[str | None]) -> Categories:
    return np.fromiter(labels, object).view(Categories)


def factorised(column: np.ndarray) -> tuple[list[str | None], Indices]:
    """The labels that occur, and each cell's place among them."""
    if isinstance(column, Categories) and column.factors:
        return column.factors
    cells = column.tolist() if column.dtype == object else list(map(label_of, column.tolist()))
    places = {label: place for place, label in enumerate(dict.fromkeys(cells))}
    return list(places), np.fromiter(map(places.__getitem__, cells), np.intp, len(cells))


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


def are_lettered_codes(texts: Iterable[str]) -> bool:
    """Whether these are whole numbers, of which some were subdivided by a letter, as in 135, 136A, 136B."""
    endings = {text.lstrip(digits).upper() if text[:1].isdigit() else "?" for text in texts}
    return {"", "A"} <= endings <= {"", *ascii_uppercase}


def amount_in(text: str) -> float | None:
    """The number in some text. A duration, or a time since midnight, counts days."""
    if found := duration_in(text.strip()):
        return found[0]
    return float(text) if is_number(text) else None


def time_in(text: str) -> datetime | None:
    """The date or time in text of an ISO form."""
    try:
        return None if is_number(text) else in_utc(datetime.fromisoformat(text.strip()))
    except (ValueError, OverflowError):
        return None


def in_utc(moment: Any) -> Any:
    return moment.astimezone(UTC).replace(tzinfo=None) if getattr(moment, "tzinfo", None) else moment


def spelling_key(label: str) -> str:
    """What labels share if they differ only in how they were typed."""
    if is_number(label):
        # 4 and 4.0 are one level; 01 and 1, or 1.1 and 1.10, may be two codes.
        return (label_of(float(label)) or label) if label.endswith(".0") else label
    folded = " ".join(unicodedata.normalize("NFKC", label).casefold().split()).removesuffix(".")
    # In a short code the case may be the point, as in the genotypes Aa and aa.
    return folded if len(folded) > 2 or folded == "no" else label


def suggestion(name: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest name, or lists the first few when none is near."""
    from difflib import get_close_matches

    by_folded = {choice.casefold(): choice for choice in choices}
    if near := get_close_matches(name.casefold(), by_folded, n=1, cutoff=0.6):
        return f"Did you mean {by_folded[near[0]]!r}?"
    shown = [repr(choice) for choice in by_folded.values()]
    return f"There are {', '.join(shown[:12])}{f' and {len(shown) - 12:,} more' if shown[12:] else ''}."
