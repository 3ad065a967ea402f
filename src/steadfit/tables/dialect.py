"""From text to rows of cells."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

BLANKS = " "
WIDE_BLANKS = "  "
"""Aligned columns whose cells hold single spaces."""

_SEPARATORS = "\t;|,"
_QUOTED = re.compile(r'"[^"]*"')
_NUMBER = r"[-+]?(?:\d+(?:[.,]\d+|\.)?|\.\d+)(?:[eE][-+]?\d+)?"
_SEVERAL_NUMBERS = re.compile(rf"(?!-?\d{{1,3}}( \d{{3}})+([.,]\d+)?$){_NUMBER}( +{_NUMBER})+")
_CELL = {BLANKS: re.compile(r'"[^"]*"|\S+'), WIDE_BLANKS: re.compile(r'"[^"]*"|\S+(?: [^\s"]+)*')}


class Row(NamedTuple):
    line: int
    cells: list[str]


def separator_of(head: str) -> str:
    """The separator of the lines that hold data; titles and notes would mislead the sniffer."""
    every = [line.strip(" ") for line in _QUOTED.sub("q", head).replace("'", "").split("\n") if line.strip()]
    numeric = [line for line in every if re.search(r"\d", line)]
    numeric = numeric[len(numeric) // 2 :] if len(numeric) > 20 else numeric
    commonest = max(_SEPARATORS, key="".join(numeric or every).count)
    usual = Counter(line.count(commonest) for line in numeric or every or [""]).most_common(1)[0][0]
    alike = [line for line in every if line.count(commonest) == usual]
    lines = [line for line in numeric if line.count(commonest) == usual][-30:]
    sniffer = csv.Sniffer()
    # Commas come last because decimal commas can be as regular as the separator.
    sniffer.preferred = list(_SEPARATORS)
    try:
        separator = sniffer.sniff("\n".join(alike[:1] + lines), _SEPARATORS).delimiter
    except csv.Error:
        return _blanks_of(lines) if lines else ","
    # Numbers side by side with only blanks between: the tab or comma that was found is not the separator.
    aligned = sum(bool(_SEVERAL_NUMBERS.fullmatch(line.split("\t")[0])) for line in lines)
    return _blanks_of(lines) if separator in ",\t" and 2 * aligned > len(lines) else separator


def _blanks_of(lines: list[str]) -> str:
    def agreeing(separator: str) -> int:
        widths = Counter(len(split_blanks(line, separator)) for line in lines)
        return max((count for width, count in widths.items() if width > 1), default=0)

    return WIDE_BLANKS if agreeing(WIDE_BLANKS) > agreeing(BLANKS) else BLANKS


def split_blanks(line: str, separator: str) -> list[str]:
    if separator == BLANKS and '"' not in line:
        return line.split()
    return [cell.strip('"') for cell in _CELL[separator].findall(line)]


def rows_of(text: str, separator: str, first_line: int = 1) -> Iterator[Row]:
    """Every row, empty ones too, with the line on which it starts."""
    lines = text.removesuffix("\n").split("\n")
    if separator in _CELL:
        yield from (Row(at, split_blanks(line, separator)) for at, line in enumerate(lines, first_line))
        return
    reader = csv.reader((line + "\n" for line in lines), delimiter=separator, skipinitialspace=True)
    at = first_line
    try:
        for cells in reader:
            following = first_line + reader.line_num
            if following > at + 1:
                _check_quotes(at, cells, separator)
            yield Row(at, cells)
            at = following
    except csv.Error as error:
        raise ValueError(
            f"Line {at} has a cell of over {csv.field_size_limit():,} characters. Is a quote left open?"
        ) from error


def _check_quotes(line: int, cells: list[str], separator: str) -> None:
    """A cell may hold line breaks, but one that holds rows of data began with a stray quote."""
    mark = re.escape(separator)
    for cell in cells:
        breaks = cell.rstrip("\n").count("\n")
        beside_numbers = len(re.findall(rf"{mark}-?\d|\d{mark}(?! )", cell))
        if 0 < breaks <= beside_numbers and cell.count(separator) >= len(cells) - 1:
            raise ValueError(
                f"Line {line} opens a quote that swallows the rows below it. Close or remove it."
            )
