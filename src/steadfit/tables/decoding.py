"""From bytes to text."""

from typing import NamedTuple

MAX_LINE_BYTES = 8_000_000


class Decoded(NamedTuple):
    text: str
    """With every kind of line end as a newline."""
    notes: tuple[str, ...]


def decode(data: bytes, encoding: str | None) -> Decoded:
    from charset_normalizer import from_bytes

    _refuse_long_lines(data)
    # A table has too few words to tell code pages apart: given them all, it takes Température for Chinese.
    choices = [encoding.removesuffix("-sig")] if encoding else ["utf_8", "utf_16", "cp1252"]
    matches = from_bytes(data, cp_isolation=choices, threshold=100, preemptive_behaviour=False)
    match = max(matches, key=lambda match: "utf_8" in match.could_be_from_charset, default=None)
    if match is None:
        raise ValueError(
            f"This is not text in {' or '.join(choices)}. If it is text, give its code page with --encoding."
        )
    text = str(match)
    note = (
        f"The text is not UTF-8, and was read as {match.encoding}. If its letters look wrong, "
        "give its code page with --encoding, such as cp1251 or cp949."
    )
    plain = encoding or not data or "utf_8" in match.could_be_from_charset
    return Decoded(text.replace("\r\n", "\n").replace("\r", "\n"), () if plain else (note,))


def _refuse_long_lines(data: bytes) -> None:
    start = 0
    while (stop := start + MAX_LINE_BYTES + 1) <= len(data):
        if (end := max(data.rfind(b"\n", start, stop), data.rfind(b"\r", start, stop))) < 0:
            raise ValueError(f"A line is over {MAX_LINE_BYTES:,} bytes long, which is the limit.")
        start = end + 1
