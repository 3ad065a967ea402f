"""Durations and times of day in text."""

import re

_CLOCK = re.compile(
    r"(?:(?P<days>-?\d+) days?,? \+?)?(?P<hours>\d+):(?P<minutes>[0-5]\d)"
    r"(?::(?P<seconds>[0-5]\d(?:[.,]\d+)?))? ?(?P<half>[AaPp][Mm])?"
)
_LAP = re.compile(r"(?P<minutes>\d+):(?P<seconds>[0-5]\d[.,]\d+)")
_ISO_DURATION = re.compile(
    r"P(?=T?\d)(?:(?P<days>\d+)D)?"
    r"(?:T(?:(?P<hours>\d+)H)?(?:(?P<minutes>\d+)M)?(?:(?P<seconds>\d+(?:\.\d+)?)S)?)?"
)
_SECONDS = {"days": 86_400, "hours": 3600, "minutes": 60, "seconds": 1}


def duration_in(text: str) -> tuple[float, bool] | None:
    """A duration or a time since midnight, in days, and whether it was written as hours and minutes only."""
    if not (match := _CLOCK.fullmatch(text) or _LAP.fullmatch(text) or _ISO_DURATION.fullmatch(text)):
        return None
    parts = match.groupdict("")
    counts = {name: float(parts[name].replace(",", ".")) for name in _SECONDS if parts.get(name)}
    if half := parts.get("half"):
        counts["hours"] = counts["hours"] % 12 + 12 * (half.lower() == "pm")
    days = sum(_SECONDS[name] * count for name, count in counts.items()) / _SECONDS["days"]
    return days, match.re is _CLOCK and not parts["seconds"]
