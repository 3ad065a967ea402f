"""Users' text stays text, on a terminal and in a spreadsheet."""

import re

# Controls, line separators, overrides of the writing direction, and surrogates, which UTF-8 cannot hold.
# Joiners and no-break spaces are part of ordinary spelling, as in Persian and French.
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
# A signed number, or a dash for no value. Neither can name a function or a cell.
_HARMLESS = re.compile(r"-+|[-+][$€£]?[.,]?\d(?:[\d.,'’]|[ \xa0\u202f]\d{3})*(?:[eE][-+]?\d+)? ?[%€]?")


def printable(text: str, allowed: str = "") -> str:
    """Without control characters, through which a cell could give orders to a terminal."""
    return _CONTROL.sub(lambda found: found[0] if found[0] in allowed else repr(found[0])[1:-1], text)


def inert(text: str) -> str:
    """A cell of CSV, with a leading apostrophe if a spreadsheet would take it for a formula."""
    text = printable(text, allowed="\t\n")
    signed = text.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{text}" if signed and not _HARMLESS.fullmatch(text.strip()) else text
