"""The summary of a fit as plain text."""

import html
import textwrap
import unicodedata
from contextlib import nullcontext

from steadfit.data.threads import threads_for
from steadfit.model.fitted import FittedModel
from steadfit.report.account import Account
from steadfit.report.printable import printable
from steadfit.report.section import Section
from steadfit.report.sections import headline, sections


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
) -> Summary:
    """The coefficients' intervals are at `level`."""
    account = account or Account(target)
    training = model.training if model.is_linear else None
    with threads_for(training.rows.shape) if training and training.in_memory else nullcontext():
        return as_text(headline(model, account), sections(model, account, level, most=10), width)


def as_text(title: str, parts: list[Section], width: int) -> Summary:
    return Summary("\n\n".join([printable(title), *(_text_of(section, width) for section in parts)]))


def _text_of(section: Section, width: int) -> str:
    def wrapped(paragraphs: list[str]) -> list[str]:
        return [
            line
            for text in paragraphs
            for line in textwrap.wrap(printable(text), width - 2, break_on_hyphens=False)
        ]

    lines = [*wrapped(section.paragraphs), *_aligned(section, width), *wrapped(section.after)]
    lines += [f"    {printable(section.setting)}"] if section.setting else []
    return "\n  ".join([section.title, *lines])


def _aligned(section: Section, width: int) -> list[str]:
    rows = [[printable(cell) for cell in row] for row in section.table]
    widths = [min(max(map(_width, column)), 60) for column in zip(*rows, strict=True)]

    def padded(at: int, cell: str) -> str:
        gap = " " * (widths[at] - _width(cell))
        return cell + gap if at in section.text_columns else gap + cell

    # Text in the last column goes on under itself, where there is room.
    indent, lines = sum(widths[:-1]) + 3 * len(widths) - 3, []
    room = width - 2 - indent if len(widths) - 1 in section.text_columns else 0
    for *cells, last in rows:
        first, *rest = textwrap.wrap(last, room, break_on_hyphens=False) if 30 <= room < len(last) else [last]
        lines.append("   ".join(padded(at, cell) for at, cell in enumerate([*cells, first])).rstrip())
        lines += [" " * indent + more for more in rest]
    return lines


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in text)
