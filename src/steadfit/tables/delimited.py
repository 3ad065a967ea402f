"""A table in text: separated or aligned columns."""

from collections.abc import Iterator, Sequence
from dataclasses import InitVar, dataclass

from steadfit.tables.blocks import BlockParser, by_column, data_rows
from steadfit.tables.layout import TextLayout, find_layout
from steadfit.tables.meanings import SampledCells
from steadfit.tables.options import ReadOptions
from steadfit.tables.table import Kinds, Table

HEAD_LINES = 1_000
BLOCK = 4_000_000
_SAMPLE = 1_000_000
WINDOWS = 50


def block_parser(
    layout: TextLayout,
    samples: Sequence[tuple[str, int]],
    names: Sequence[str],
    kinds: Kinds,
    options: ReadOptions,
) -> BlockParser:
    """A parser for the named columns, from stretches of whole lines of data, each with its first line."""
    rows = [row for text, first_line in samples for row in data_rows(layout, text, first_line)[0]]
    sample = SampledCells(
        dict(by_column(layout, rows)), [row.line for row in rows], layout.separator, options
    )
    formats = {name: sample.format_of(name, kinds.get(name)) for name in names}
    return BlockParser(layout, formats, options.keep_empty_rows)


def check_rows_fit(table: Table) -> None:
    broken = [fault for fault in table.faults if fault.column is None]
    if len(broken) > max(3, 0.1 * len(table)):
        raise ValueError(
            f"{len(broken):,} of {len(table):,} rows do not fit the table; on line {broken[0].line}, "
            f"{broken[0].problem}. Check that line, or give --separator or --header LINE."
        )


@dataclass
class DelimitedText:
    text: str
    options: ReadOptions
    notes: tuple[str, ...] = ()
    given_layout: InitVar[TextLayout | None] = None
    index = ()

    def __post_init__(self, given_layout: TextLayout | None) -> None:
        lines = HEAD_LINES + (self.options.header or 0)
        head_end = max(min(_after_lines(self.text, lines), _SAMPLE), _after_lines(self.text, lines - 990))
        self.layout = given_layout or find_layout(self.text[: self._row_end(0, head_end - 1)], self.options)

    @property
    def names(self) -> list[str]:
        return list(self.layout.names)

    @property
    def default_target(self) -> str:
        return self.layout.names[-1]

    def read(self, names: Sequence[str], kinds: Kinds) -> Table:
        # Small stretches from across the file, since its start may be untypical.
        stretch = _SAMPLE // WINDOWS
        every = len(self.text) // _SAMPLE + 1
        samples = [block for at, block in enumerate(self._blocks(stretch)) if at % every == 0]
        parse = block_parser(self.layout, samples, names, kinds, self.options)
        table = Table.joined([parse(*block) for block in self._blocks(BLOCK)] or [parse("", 1)])
        table.notes[:0] = [*self.notes, *self.layout.notes, *parse.notes]
        check_rows_fit(table)
        return table

    def _blocks(self, size: int) -> Iterator[tuple[str, int]]:
        line = self.layout.first_line
        start = _after_lines(self.text, line - 1)
        end = len(self.text)
        while end > start and self.text[end - 1] in f"\n {self.layout.separator}":
            end -= 1
        end = self.text.find("\n", end) + 1 or len(self.text)
        while start < end:
            stop = min(self._row_end(start, start + size), end)
            block = self.text[start:stop]
            yield block, line
            start, line = stop, line + block.count("\n")

    def _row_end(self, start: int, position: int) -> int:
        """The first line end from `position` that is outside quotes, if one is near."""
        first = stop = self.text.find("\n", position) + 1 or len(self.text)
        quotes = self.text.count('"', start, stop)
        for _ in range(200):
            if quotes % 2 == 0:
                return stop
            start, stop = stop, self.text.find("\n", stop) + 1 or len(self.text)
            quotes += self.text.count('"', start, stop)
        return first


def _after_lines(text: str, count: int) -> int:
    position = 0
    for _ in range(count):
        position = text.find("\n", position) + 1
        if position == 0:
            return len(text)
    return position
