"""Dates as people write them, with or without a time of day."""

import re
from datetime import UTC, datetime, time
from functools import lru_cache
from typing import NamedTuple

_DATE_AND_TIME = re.compile(
    r"(?P<date>\d{1,4}[-/.]\d\d?(?:[-/.]\d{1,4})?|(?:\d\d?[- ])?[A-Za-z]{3,9}\.?[- ](?:\d\d?,? )?\d{2,4})"
    r"(?:,?[ T](?P<hour>\d\d?)(?P<rest>:\d\d\S*?(?: ?[-+][\d:]+)?) ?(?P<half>[AaPp][Mm])?(?: UTC)?)?"
)
_COMPACT = re.compile(r"((?:19|20)\d\d)(\d\d)(\d\d)[T:_ ](\d\d):?(\d\d)(?::?(\d\d))?(Z?)")
_PLAIN = ("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y")
_NAMED = ("%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y", "%b %Y", "%B %Y")


class DateReadings(NamedTuple):
    """A cell's time if the day comes first and if the month does; None where it cannot."""

    dmy: datetime | None
    mdy: datetime | None


def read_date(text: str) -> DateReadings | None:
    """Times with a zone are taken in UTC."""
    if compact := _COMPACT.fullmatch(text):
        text = "{}-{}-{} {}:{}:{}{}".format(*compact.groups("00"))
    if not (parts := _DATE_AND_TIME.fullmatch(text)) or not any(day := _day(parts["date"])):
        return None
    if parts["hour"] is None:
        return day
    hour = int(parts["hour"])
    if parts["half"]:
        hour = hour % 12 + 12 * (parts["half"].lower() == "pm")
    try:
        clock = time.fromisoformat(f"{hour:02}{parts['rest'].replace(' ', '')}")
        return DateReadings(*(date and _in_utc(datetime.combine(date, clock)) for date in day))
    except (ValueError, OverflowError):
        return None


def _in_utc(moment: datetime) -> datetime:
    return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment


@lru_cache(maxsize=4096)
def _day(text: str) -> DateReadings:
    if re.search("[A-Za-z]", text):
        date = _first_match(re.sub(r"[-., ]+", " ", text), _NAMED)
    elif re.fullmatch(r"(19|20)\d\d[-/]\d\d", text):
        date = _first_match(text.replace("/", "-"), ("%Y-%m",))
    elif re.fullmatch(r"\d\d\.\d\d\.\d\d", text):
        date = _first_match(text, ("%d.%m.%y",))
    elif re.fullmatch(r"\d\d?[-/]\d\d?[-/](\d\d){1,2}", text):
        text = text.replace("-", "/")
        day_first = _first_match(text, ("%d/%m/%Y", "%d/%m/%y"))
        return DateReadings(day_first, _first_match(text, ("%m/%d/%Y", "%m/%d/%y")))
    else:
        date = _first_match(text, _PLAIN)
    return DateReadings(date, date)


def _first_match(text: str, patterns: tuple[str, ...]) -> datetime | None:
    for pattern in patterns:
        try:
            return datetime.strptime(text, pattern)
        except ValueError:
            continue
    return None
