"""From text to rows of cells."""

import csv
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from steadfit.data.kinds import is_number

BLANKS = " "
WIDE_BLANKS = "  "
"""Aligned columns whose cells hold single spaces."""
ALIGNED = (BLANKS, WIDE_BLANKS)

_SEPARATORS = "\t;|,"
_DIGIT, _LETTER = re.compile(r"\d"), re.compile(r"[^\W\d]")
# #ff0000 and #12 are cells.
COMMENT_SIGN = r"[ \t]*+(?:#++(?![^\s,;|]*\d)|%++(?=\s)|(?:[!*]|//) *[^\W\d]|@(?=[\sA-Z]))"
_COMMENTS = re.compile(rf"(?:(?:{COMMENT_SIGN}.*|[ \t]*+)\n)*+")
_BREAK = re.compile(r"\n *+\n")
_QUOTED = re.compile(r'"[^"]*"')
_NUMBER = r"[-+]?(?:\d+(?:[.,]\d+|\.)?|\.\d+)(?:[eE][-+]?\d+)?"
_SEVERAL_NUMBERS = re.compile(rf"(?!-?\d{{1,3}}( \d{{3}})+([.,]\d+)?$){_NUMBER}( +{_NUMBER})+")
_CELL = {BLANKS: re.compile(r'"[^"]*"|\S+'), WIDE_BLANKS: re.compile(r'"[^"]*"|\S+(?: [^\s"]+)*')}


class Row(NamedTuple):
    line: int
    cells: list[str]


def evidence(line: str) -> float:
    """How much a line counts in deciding what the table's rows look like. Preambles are mostly words."""
    start = line[:300]
    return 1.0 if len(_DIGIT.findall(start)) > len(_LETTER.findall(start)) else 0.2


def most_voted(votes: Iterable[tuple[int, float]]) -> tuple[int, float]:
    """The count with the greatest total weight, and that weight. A tie goes to the larger count."""
    totals: defaultdict[int, float] = defaultdict(float)
    for count, weight in votes:
        totals[count] += weight
    return max(totals.items(), key=lambda item: (round(item[1], 6), item[0]))


def is_comment(line: str) -> bool:
    return bool(re.match(COMMENT_SIGN, line))


def below_comments(head: str) -> int:
    """Where the comments at the top end, unless there is nothing else."""
    end = _COMMENTS.match(head).end()  # type: ignore[union-attr]
    return end if head[end:].strip() else 0


def separator_of(head: str) -> str:
    """The separator of the lines that hold data; titles and notes would mislead the sniffer."""
    text = _QUOTED.sub("q", head[below_comments(head) :]).replace("'", "")
    paragraphs = [
        [line.strip(" ") for line in part.split("\n") if line.strip()] for part in _BREAK.split(text)
    ]
    every = max(paragraphs, key=_regularity)
    if sum(bool(_DIGIT.search(line)) for line in every) < 3:
        every = [line for lines in paragraphs for line in lines]
    numeric = [line for line in every if _DIGIT.search(line)]
    numeric = numeric[len(numeric) // 2 :] if len(numeric) > 20 else numeric
    votes = [(line, evidence(line)) for line in numeric or every or [""]]
    commonest = max(_SEPARATORS, key=lambda mark: sum(weight * line.count(mark) for line, weight in votes))
    usual = most_voted((line.count(commonest), weight) for line, weight in votes)[0]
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


def _regularity(lines: list[str]) -> float:
    """The weight of the lines that have the commonest number of separators, or of words."""
    votes = [(sum(map(line.count, _SEPARATORS)) or -len(line.split()), evidence(line)) for line in lines]
    return most_voted(votes)[1] if votes else 0


def _blanks_of(lines: list[str]) -> str:
    def agreeing(separator: str) -> float:
        widths = ((len(split_blanks(line, separator)), evidence(line)) for line in lines)
        return most_voted((width, weight * (width > 1)) for width, weight in widths)[1]

    return WIDE_BLANKS if agreeing(WIDE_BLANKS) > agreeing(BLANKS) else BLANKS


def split_blanks(line: str, separator: str) -> list[str]:
    if separator == BLANKS and '"' not in line:
        return line.split()
    return [cell.strip('"') for cell in _CELL[separator].findall(line)]


def rows_of(text: str, separator: str, first_line: int = 1) -> Iterator[Row]:
    """Every row, empty ones too, with the line on which it starts."""
    lines = text.removesuffix("\n").split("\n")
    if separator in ALIGNED:
        yield from (Row(at, split_blanks(line, separator)) for at, line in enumerate(lines, first_line))
        return
    reader = csv.reader((line + "\n" for line in lines), delimiter=separator, skipinitialspace=True)
    at = first_line
    try:
        for cells in reader:
            following = first_line + reader.line_num
            if following > at + 1:
                _check_quotes(at, lines[at - first_line : following - first_line], cells, separator)
            yield Row(at, cells)
            at = following
    except csv.Error as error:
        raise ValueError(
            f"Line {at} has a cell of over {csv.field_size_limit():,} characters. Is a quote left open?"
        ) from error


def _check_quotes(line: int, lines: list[str], cells: list[str], separator: str) -> None:
    """A cell may hold line breaks, but one that holds rows of data began with a stray quote."""
    try:
        list(csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True))
        # The quote is properly closed, which only whole rows within it can show to be chance.
        numbers = [[*map(is_number, text.replace('"', "x").split(separator))] for text in lines]
        swallows = len(lines) > 2 and all(len(row) == len(cells) and any(row) for row in numbers)
    except csv.Error:
        mark = re.escape(separator)
        beside_numbers = re.compile(rf"{mark}-?\d|\d{mark}(?! )")
        swallows = any(
            0 < cell.rstrip("\n").count("\n") <= len(beside_numbers.findall(cell)) for cell in cells
        )
    if swallows:
        raise ValueError(f"Line {line} opens a quote that swallows the rows below it. Close or remove it.")
