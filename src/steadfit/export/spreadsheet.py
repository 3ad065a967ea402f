"""A formula for the second row of a sheet, in the functions that Excel, LibreOffice and Gnumeric share."""

from collections import Counter
from collections.abc import Sequence
from string import ascii_uppercase

import numpy as np

from steadfit.data.kinds import spelling_key, suggestion
from steadfit.export.expression import Dialect, is_trimmed, predictions, spellings, words_for_missing
from steadfit.model.fitted import FittedModel
from steadfit.report.printable import printable
from steadfit.terms.columns import MISSING, Column
from steadfit.terms.encoding import Encoding

# Excel's limits: characters in a formula and in a string within it, and values after CHOOSE's first.
MOST_CHARACTERS, LONGEST_TEXT, MOST_CHOICES = 8192, 255, 254
QUOTE = '"'


def to_formula(
    model: FittedModel, layout: Sequence[str], exposure: object = None
) -> tuple[str, dict[str, str]]:
    """For a sheet with these columns from the left. Also gives the cell of each column that it reads."""
    formula, *others = predictions(model, sheet := _Sheet(layout), exposure)
    if others:
        raise ValueError("A formula gives one value: fit one quantile for each, or export to SQL.")
    if sheet.checks:
        formula = sheet.when("*".join(f"({each})" for each in sheet.checks), formula, sheet.null)
    if len(formula) >= MOST_CHARACTERS:
        raise ValueError(
            f"The formula would have {len(formula):,} characters, but Excel takes {MOST_CHARACTERS:,}. "
            "Export to SQL, or fit fewer levels, products or curves."
        )
    return f"={formula}", sheet.read


class _Sheet(Dialect):
    """It fills no missing number: such a row gets #N/A."""

    null = "NA()"

    def __init__(self, layout: Sequence[str]) -> None:
        self.layout = list(layout)
        self.read: dict[str, str] = {}
        self.checks: list[str] = []
        """What a row must pass to get a prediction."""

    def literal(self, value: float) -> str:
        text = f"{value:.15G}"  # A spreadsheet reads no more digits.
        return f"({text})" if text.startswith("-") else text

    def named(self, expressions: Sequence[str]) -> list[str]:
        return [f"({each})" for each in expressions]

    def when(self, condition: str, then: str, otherwise: str) -> str:
        return f"IF({condition},{then},{otherwise})"

    def clipped(self, value: str, low: float, high: float) -> str:
        return f"MEDIAN({self.literal(low)},{self.literal(high)},{value})"

    def chosen(self, position: str, options: Sequence[str]) -> str:
        return f"CHOOSE({position},{','.join(options)})"

    def cells(self, encoding: Encoding, exposure: str | None) -> tuple[dict[str, str], list[str], str]:
        cells, checks, filling = {}, self.checks, encoding.filling
        for name, (column, span) in encoding.places.items():
            cell = self._cell(name)
            if column.levels:
                cells[name] = self._position(column, cell)
                checks += [f"NOT({_is_missing(column, cell)})"] * (not filling)
                continue
            # DATE allows for a workbook whose days count from 1904.
            cells[name] = value = f"({cell}-DATE(1970,1,1))" if column.kind == "date" else cell
            checks.append(f"ISNUMBER({cell})")
            codes = [gap.code for gap in filling.gaps if gap.column == span.start] if filling else []
            checks += [f"{cell}<>{self.literal(code)}" for code in codes if code is not None]
            limits = filling.limits[:, span.start] if filling and filling.limits is not None else ()
            checks += [
                f"{value}{sign}{self.literal(end)}"
                for sign, end in zip((">=", "<="), limits, strict=False)
                if np.isfinite(end)
            ]
        amount = "1" if exposure is None else self._cell(exposure)
        checks += [f"N({amount})>0"] * (exposure is not None)
        return cells, [], amount

    def _cell(self, name: str) -> str:
        if name not in self.layout:
            raise ValueError(
                f"The sheet's columns lack {name!r}, which the model needs. {suggestion(name, self.layout)}"
            )
        letters, place = "", self.layout.index(name) + 1
        while place:
            place, last = divmod(place - 1, 26)
            letters = ascii_uppercase[last] + letters
        return self.read.setdefault(name, f"${letters}2")

    def _position(self, column: Column, cell: str) -> str:
        """MATCH would take * and ? for wildcards, and Gnumeric's EXACT takes no array."""
        (exact, folded), unseen = spellings(column), len(column.levels) + 1
        if unseen > MOST_CHOICES:
            raise ValueError(
                f"{column.name} has too many levels for a formula, which takes {MOST_CHOICES - 1}."
            )
        if unfit := [text for text in exact if len(text) > LONGEST_TEXT or printable(text) != text]:
            raise ValueError(f"A formula cannot hold the level {unfit[0][:40]!r} of {column.name}.")
        keys = Counter(map(spelling_key, exact))
        parts, plain = [str(unseen)], f"TRIM({cell})" if is_trimmed(column) else f'{cell}&""'
        for text, at in exact.items():
            key = text.lower()
            alike = text.isascii() and folded.get(key) == at and keys[key] == 1
            subject, text = (f"LOWER(TRIM({cell}))", key) if alike else (plain, text)
            parts.append(f'{unseen - at}*EXACT({subject},"{text.replace(QUOTE, 2 * QUOTE)}")')
        if MISSING in exact:
            parts.append(f"{unseen - exact[MISSING]}*{_is_missing(column, cell)}")
        return "-".join(parts)


def _is_missing(column: Column, cell: str) -> str:
    return f'ISNUMBER(FIND("|"&LOWER(TRIM({cell}))&"|","|{"|".join(words_for_missing(column))}|"))'
