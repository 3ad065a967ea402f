"""Numbers as people write them: 1,234.5 and 1.234,5, (12), $3, 40 %, 1:30:00."""

import re
import unicodedata
from typing import NamedTuple

from steadfit.data.checks import LARGEST
from steadfit.data.durations import duration_in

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
