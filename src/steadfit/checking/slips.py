"""How cells go wrong, and the density that each way gives a written value."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from steadfit.arrays import Floats
from steadfit.checking.margins import Margin


class Slip(NamedTuple):
    """written = factor·true + offset."""

    kind: str
    detail: str
    share: float
    """Of all wrong cells, before the table is seen."""
    factor: float
    offset: float = 0.0


def _units(small: str, large: str, factor: float, offset: float = 0.0) -> list[Slip]:
    return [
        Slip("other units", f"as {small} for {large}", 0.005, factor, offset),
        Slip("other units", f"as {large} for {small}", 0.005, 1 / factor, -offset / factor),
    ]


SHIFTS = [
    Slip(kind, "", share, float(factor) ** sign)
    for kind, factor, share in [
        ("decimal point", 10, 0.15),
        ("decimal point or units", 100, 0.02),
        ("decimal point or units", 1000, 0.02),
    ]
    for sign in (1, -1)
]
SLIPS = [
    *SHIFTS,
    Slip("wrong sign", "", 0.04, -1.0),
    *_units("centimetres", "inches", 2.54),
    *_units("pounds", "kilograms", 2.20462),
    *_units("feet", "metres", 3.28084),
    *_units("kilometres", "miles", 1.609344),
    *_units("minutes", "hours", 60),
    *_units("°F", "°C", 1.8, 32),
]
# Beyond this, a value is not taken for a temperature.
HOTTEST = 250.0
# After the slips come another row's value, and anything at all.
SHARES = np.array([*(slip.share for slip in SLIPS), 0.35, 0.17])
_FACTORS, _OFFSETS = np.array([(slip.factor, slip.offset) for slip in SLIPS]).T[:, :, None]


def mended(x: Floats) -> Floats:
    """The true values under each slip."""
    return (x.clip(-1e300, 1e300) - _OFFSETS) / _FACTORS


def densities(x: Floats, margin: Margin, sound: Callable[[Floats], Floats]) -> Floats:
    """A row for each of `SHARES`. `sound` is the density of the true values, given the rest of their rows."""
    true = mended(x)
    jacobians = (x != 0) * ((_OFFSETS == 0) | (np.abs(x) < HOTTEST)) / np.abs(_FACTORS)
    if margin.step:
        # A shifted point keeps the digits, as 4.7 for 47 among whole numbers, unless they are rounded again.
        shifts = slice(len(SHIFTS))
        jacobians[shifts] = (
            jacobians[shifts] + (x != 0) * margin.digits(true[shifts]) / margin.digits(x)
        ) / 2
    z, slopes = margin.standardised(x), margin.transform.slope(margin.transform(x)) / margin.scale
    gaussian = np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)
    return np.vstack([sound(true) * jacobians, gaussian * slopes, wild_density(z) * slopes])


def wild_density(z: Floats) -> Floats:
    """Of a standardised value that may be anything at all: Cauchy, with a scale of 3."""
    return 3 / (np.pi * (9 + z**2))
