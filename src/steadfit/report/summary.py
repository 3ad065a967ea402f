"""The summary of a fit as plain text."""

import html
import textwrap
import unicodedata
from collections.abc import Sequence

from steadfit.model.fitted import FittedModel
from steadfit.report.account import Account
from steadfit.report.printable import printable
from steadfit.report.sections import headline, sections
from steadfit.report.words import Section


class Summary(str):
    """Text that a notebook or the interactive prompt shows as it would be printed."""

    __repr__ = str.__str__

    def _repr_html_(self) -> str:
        return f'<pre class="tex2jax_ignore mathjax_ignore">{html.escape(self)}</pre>'


def summary(
    model: FittedModel,
    target: str = "y",
    level: float = 0.95,
    account: Account | None = None,
    width: int = 100,
    more: Sequence[Section] = (),
) -> Summary:
    """The coefficients' intervals are at `level`."""
    account = account or Account(target)
    with model.threads():
        return as_text(headline(model, account), [*sections(model, account, level, most=10), *more], width)


def as_text(title: str, parts: list[Section], width: int) -> Summary:
    return Summary("\n\n".join([printable(title), *(_text_of(section, width) for section in parts)]))


def _text_of(section: Section, width: int) -> str:
    before, after = (
        [line for text in texts for line in _wrapped(printable(text), width - 2)]
        for texts in (section.paragraphs, section.after)
    )
    lines = [*before, *_aligned(section, width), *after]
    lines += [f"    {printable(section.setting)}"] if section.setting else []
    return "\n  ".join([section.title, *lines])


def _wrapped(text: str, width: int) -> list[str]:
    return [text] if len(text) <= width else textwrap.wrap(text, width, break_on_hyphens=False)


def _aligned(section: Section, width: int) -> list[str]:
    if not section.table:
        return []
    *columns, last = (list(map(printable, column)) for column in zip(*section.table, strict=True))
    columns = [_padded(column, at in section.text_columns) for at, column in enumerate(columns)]
    # Text in the last column goes on under itself, where there is room.
    indent, is_text = sum(_width(column[0]) + 3 for column in columns), len(columns) in section.text_columns
    room, lines = width - 2 - indent if is_text else 0, []
    for *cells, text in zip(*columns, last if is_text else _padded(last, False), strict=True):
        first, *rest = _wrapped(text, room) if room >= 30 else [text]
        lines += ["   ".join([*cells, first]).rstrip(), *(" " * indent + more for more in rest)]
    return lines


def _padded(cells: list[str], left: bool) -> list[str]:
    widths = list(map(_width, cells))
    widest = min(max(widths), 60)
    gaps = [" " * (widest - width) for width in widths]
    return [cell + gap if left else gap + cell for cell, gap in zip(cells, gaps, strict=True)]


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in text)
