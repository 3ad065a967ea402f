"""What one cell holds: no value, a number such as 1.234,5, (12), $3 or 1:30:00, a date, or a word."""

import re
import unicodedata
from contextlib import suppress
from datetime import datetime, time
from functools import lru_cache
from typing import NamedTuple

from steadfit.data.checks import LARGEST
from steadfit.data.durations import duration_in
from steadfit.data.kinds import in_utc

MISSING = frozenset({"", "?", "na", "n/a", "nan", "nat", "null", "<na>", "#n/a", "#na"})
# "None" and "-" are real levels of a category, but never numbers or dates. A mark may carry a flag.
_NO_VALUE = re.compile(r"none|missing|n\.a\.|\\n|[-–—_.…:*?/]+|: ?[a-z]{1,3}|\[[xz]\]")
_INVISIBLE = re.compile(r"\x1b\[[\d;]*m|[\x00-\x08\x0e-\x1f\x7f\ufeff\u200b]")

_WRITTEN = re.compile(
    r"(?P<before>[-+(]?) ?(?P<currency>(?:R|US)?[$€£¥₹₩₽])? ?(?P<between>[-(]?)"
    r"(?P<digits>[.,]?\d(?:[\d.,]|[ '’]\d)*)(?:[eEdD](?P<exponent>[-+]?\d+))?"
    r" ?(?P<unit>[^\d ().,:-][^\d():]{0,8}?[23]?)?(?P<after>[-)]?)"
)
_WITH_POINT = re.compile(r"(\d*|[1-9]\d{0,2}(,\d{2,3})*,\d{3}|[1-9]\d{0,2}([ '’]\d{3})+)(\.\d*)?")
_SWAP_MARKS = str.maketrans(".,", ",.")
_DROP_GROUPING = str.maketrans("", "", ", '’")
_SIGNS = {"": "", "+": "", "-": "-", "()": "-"}
_TRUTH = {"true": 1.0, "false": 0.0}
# Footnote signs, and the letters of statistical offices: b for a break, e estimated, p provisional, …
_FLAG = re.compile(r"(?<=[\d%])( ?[*#†‡]{1,3}| ?[(\[][a-z]{1,2}[)\]]| b?c?d?e?f?n?p?r?s?u?z?| ?[EPR])$")

_DATE_AND_TIME = re.compile(
    r"(?P<date>\d{1,4}[-/.]\d\d?(?:[-/.]\d{1,4})?|(?:\d\d?[- ])?[A-Za-z]{3,9}\.?[- ](?:\d\d?,? )?\d{2,4})"
    r"(?:,?[ T](?P<hour>\d\d?)(?P<rest>:\d\d\S*?(?: ?[-+][\d:]+)?) ?(?P<half>[AaPp][Mm])?(?: UTC)?)?"
)
_COMPACT = re.compile(r"((?:19|20)\d\d)(\d\d)(\d\d)[T:_ ](\d\d):?(\d\d)(?::?(\d\d))?(Z?)")
_PLAIN = ("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y")
_NAMED = ("%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y", "%b %Y", "%B %Y")


def tidy(text: str) -> str:
    """One spelling for text that looks the same."""
    if text.isascii() and text.isprintable() and "  " not in text:
        return text.strip()
    return " ".join(unicodedata.normalize("NFC", _INVISIBLE.sub("", text)).split())


def folded(name: str) -> str:
    """What names share if they differ only in case and spacing."""
    return tidy(name.replace("_", " ")).casefold()


def is_gap(cell: str) -> bool:
    """Whether the cell stands for no value among numbers or dates."""
    folded = cell.strip().lower()
    return folded in MISSING or bool(_NO_VALUE.fullmatch(folded))


def is_value(cell: str) -> bool:
    text = without_flag(cell.strip())
    return text.removeprefix("-").replace(".", "", 1).isdigit() or bool(read_number(text) or read_date(text))


def is_word(cell: str) -> bool:
    return not is_gap(cell) and not is_value(cell)


class NumberReadings(NamedTuple):
    """A cell's value if the decimal mark is a point and if it is a comma; None where it cannot be."""

    point: float | None
    comma: float | None
    unit: str


def read_number(text: str) -> NumberReadings | None:
    if len(text) > 80:
        return None
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).replace("−", "-").replace("–", "-")
    if not (parts := _WRITTEN.fullmatch(text)):
        truth = _TRUTH.get(text.lower())
        return read_duration(text) if truth is None else NumberReadings(truth, truth, "")
    sign = _SIGNS.get(parts["before"] + parts["between"] + parts["after"])
    if sign is None:
        return None

    def value(digits: str) -> float | None:
        if not _WITH_POINT.fullmatch(digits):
            return None
        number = float(f"{sign}{digits.translate(_DROP_GROUPING)}e{parts['exponent'] or 0}")
        return number if abs(number) <= LARGEST else None

    point, comma = value(parts["digits"]), value(parts["digits"].translate(_SWAP_MARKS))
    if parts["exponent"] and None not in (point, comma):
        # Nobody groups thousands in front of an exponent.
        point, comma = (None, comma) if "," in parts["digits"] else (point, comma if point == comma else None)
    if point is None and comma is None:
        return None
    return NumberReadings(point, comma, (parts["currency"] or "") + (parts["unit"] or "").strip())


def read_duration(text: str) -> NumberReadings | None:
    """A duration, or a time since midnight. It counts days, as in a data frame."""
    if not (found := duration_in(text)):
        return None
    days, short = found
    # A unit of its own keeps 59:30 from passing beside 1:02:10, where it means minutes and seconds.
    return NumberReadings(days, days, "days, from h:mm" if short else "days")


def without_flag(text: str) -> str:
    return text if text[-1:].isdigit() else _FLAG.sub("", text)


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
        return DateReadings(*(date and in_utc(datetime.combine(date, clock)) for date in day))
    except (ValueError, OverflowError):
        return None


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
        with suppress(ValueError):
            return datetime.strptime(text, pattern)
    return None
