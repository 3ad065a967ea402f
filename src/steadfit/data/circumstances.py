"""What the caller may say of each row besides y and its weight: its exposure, group, time and censoring."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from hashlib import blake2b
from typing import Any

import numpy as np

from steadfit.arrays import Floats, Indices, Mask
from steadfit.data.checks import is_dask, refuse_masked
from steadfit.data.kinds import TIME, amount_in, days, label_of, time_in
from steadfit.settings import DomainError


@dataclass(frozen=True)
class Target:
    """y with some of the arguments in `FIELDS`, as the caller gave them. It may stand wherever y does."""

    y: Any
    circumstances: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, given: Any) -> "Target":
        return given if isinstance(given, cls) else cls(given)


def offsets(exposure: Any) -> Floats:
    """The logarithm of each exposure. A duration counts days."""
    values = _amounts("exposure", exposure)
    _refuse(~np.isfinite(values), "exposure is missing or infinite")
    if not (values > 0).all():
        _refuse(values <= 0, f"exposure must be above zero, but is {values[values <= 0][0]:g}")
    return np.log(values)


def group_codes(groups: Any) -> Indices:
    """A whole number that depends only on the label, so that all partitions agree."""
    labels = vector("groups", groups)
    if labels.dtype.kind in "biu":
        return labels.astype(np.intp)
    if labels.dtype.kind in "fmM":
        _refuse(np.isnan(labels), "groups is missing")
        return (_amounts("groups", labels) + 0.0).view(np.intp)
    cells = labels.tolist()
    texts = {cell: label_of(cell) for cell in set(cells)}
    if None in texts.values():
        _refuse(np.array([texts[cell] is None for cell in cells]), "groups is missing")
    codes = {
        cell: int.from_bytes(blake2b(ascii(text).encode(), digest_size=7).digest())
        for cell, text in texts.items()
    }
    return np.fromiter(map(codes.__getitem__, cells), np.intp, len(cells))


def moments(time: Any) -> Floats:
    """Numbers as they are, and dates as days."""
    values = _amounts("time", time)
    _refuse(~np.isfinite(values), "time is missing, or is neither a number nor a date,")
    return values


def sides(censored: Any) -> Floats:
    values = _amounts("censored", censored)
    _refuse(~np.isin(values, (-1, 0, 1)), "censored must be -1 (y or less), 1 (y or more) or 0, but is not")
    return values


FIELDS: dict[str, tuple[str, Callable[[Any], np.ndarray]]] = {
    "exposure": ("offset", offsets),
    "groups": ("group", group_codes),
    "second_groups": ("second_group", group_codes),
    "time": ("time", moments),
    "censored": ("censored", sides),
}
"""For each argument, the field of `Rows` that it fills and the way to it."""


def row_fields(circumstances: Mapping[str, Any], count: int) -> dict[str, np.ndarray]:
    """Checked, and under the names that `Rows` has for them."""
    fields = {}
    for argument, given in circumstances.items():
        name, convert = FIELDS[argument]
        fields[name] = convert(np.full(count, given) if np.isscalar(given) else given)
        if len(fields[name]) != count:
            raise ValueError(f"X has {count} rows but {argument} has {len(fields[name])}.")
    return fields


def has_limits(y: Any) -> bool:
    """Whether any row of a target is censored."""
    given = Target.of(y).circumstances.get("censored")
    return given is not None and (is_dask(given) or bool(sides(np.atleast_1d(given)).any()))


def check_groups(codes: Indices | None) -> None:
    if codes is not None and (codes == codes[0]).all():
        raise ValueError("groups must hold two or more groups, but every row is in that of the first.")


def vector(argument: str, given: Any) -> np.ndarray:
    refuse_masked(argument, given)
    values = np.asarray(given)
    if values.dtype == object and hasattr(given, "isna"):
        values = np.where(np.asarray(given.isna()), np.array(None), values)
    values = values[:, 0] if values.shape[1:] == (1,) else values
    if values.ndim != 1:
        raise ValueError(f"{argument} must have one value for each row; its shape is {values.shape}.")
    return values


def _amounts(argument: str, given: Any) -> Floats:
    """NaN where a cell is missing or cannot be read."""
    values = vector(argument, given)
    if values.dtype.kind == "M":
        return days(values)
    if values.dtype.kind == "m":
        return values / np.timedelta64(1, "D")
    if values.dtype.kind in "biuf":
        return values.astype(float)
    cells = values.tolist()
    read = {cell: _amount(cell) for cell in set(cells)}
    return np.array([read[cell] for cell in cells], float)


def _amount(cell: Any) -> float | None:
    if (text := label_of(cell.start_time if hasattr(cell, "start_time") else cell)) is None:
        return None
    moment = time_in(text) or time_in(f"{text}-01")  # A month alone stands for its first day.
    return float(days(np.array(moment, TIME))) if moment else amount_in(text)


def _refuse(wrong: Mask, complaint: str) -> None:
    if wrong.any():
        raise DomainError(complaint, int(wrong.argmax()))
