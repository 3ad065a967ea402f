"""One part of what is said about a fit, before it is laid out as text or HTML."""

from dataclasses import dataclass, field


@dataclass
class Section:
    title: str
    paragraphs: list[str]
    table: list[list[str]] = field(default_factory=list)
    """The first row is the header."""
    text_columns: tuple[int, ...] = (0,)
    after: list[str] = field(default_factory=list)
    setting: str = ""
    """To be pasted, so it is never broken across lines."""
