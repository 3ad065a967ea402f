"""A query that predicts each row of a table, in the SQL that SQLite and DuckDB share."""

from collections.abc import Sequence

import numpy as np

from steadfit.data.checks import LARGEST
from steadfit.export.expression import (
    Dialect,
    is_trimmed,
    level_cells,
    predictions,
    spellings,
    words_for_missing,
)
from steadfit.losses.piecewise import Levelled
from steadfit.model.fitted import FittedModel
from steadfit.terms.columns import MISSING, NO_VALUE, Column
from steadfit.terms.encoding import Encoding
from steadfit.terms.filling import ALIKE, Filling

# Without it SQLite would merge the steps, and so compute a value again wherever it is used.
_ALL_ROWS = "LIMIT 9223372036854775807 OFFSET 0"
MOST_COLUMNS = 2_000


def to_sql(model: FittedModel, table: str, keep: Sequence[str] = (), exposure: object = None) -> str:
    keep = [keep] if isinstance(keep, str) else list(keep)
    query = _Query(_quoted(table), keep)
    found = predictions(model, query, exposure)
    outputs = {"prediction": found[0]}
    if isinstance(model.loss, Levelled) and len(found) > 1:
        ordered, levels = query.ascending(query.named(found)), sorted(model.loss.levels)
        outputs = {"prediction": ordered[levels.index(model.loss.levels[model.central_level])]}
        outputs |= {f"{model.loss.name}_{level:g}": each for level, each in zip(levels, ordered, strict=True)}
    kept = {f"{name} (input)" if name.lower() in outputs else name: f"k{at}" for at, name in enumerate(keep)}
    return query.text(kept | outputs)


class _Query(Dialect):
    """Each step adds columns v1, v2, … to the one before. Only the first reads the user's table."""

    null = "NULL"

    def __init__(self, table: str, keep: list[str]) -> None:
        self.source, self.count = f"{table} AS t", 0
        self.carried = [f"t.{_quoted(name)} AS k{at}" for at, name in enumerate(keep)]
        self.prefix = "part" if table.lower().startswith('"step') else "step"
        self.steps: list[str] = []

    def text(self, outputs: dict[str, str]) -> str:
        columns = ",\n  ".join(f"{value} AS {_quoted(name)}" for name, value in outputs.items())
        return f"WITH {', '.join(self.steps)}\nSELECT {columns}\nFROM {self.source}"

    def literal(self, value: float) -> str:
        """With an exponent, or DuckDB would take it for a decimal of limited range."""
        text = repr(float(value)) + "e0" * ("e" not in repr(float(value)))
        return f"({text})" if text.startswith("-") else text

    def named(self, expressions: Sequence[str]) -> list[str]:
        names = [f"v{self.count + at + 1}" for at in range(len(expressions))]
        if self.count + len(names) > MOST_COLUMNS:
            raise ValueError(
                f"The query would need over {MOST_COLUMNS:,} columns, which is SQLite's limit. "
                "A model that refuses missing cells needs a fifth as many."
            )
        if names:
            own = (f"{each} AS {name}" for each, name in zip(expressions, names, strict=True))
            columns, step = ",\n    ".join([*self.carried, *own]), f"{self.prefix}{len(self.steps) + 1}"
            self.steps.append(f"{step} AS (\n  SELECT {columns}\n  FROM {self.source} {_ALL_ROWS}\n)")
            self.source, self.carried, self.count = step, ["*"], self.count + len(names)
        return names

    def when(self, condition: str, then: str, otherwise: str) -> str:
        return f"CASE WHEN {condition} THEN {then}{f' ELSE {otherwise}' * (otherwise != self.null)} END"

    def clipped(self, value: str, low: float, high: float) -> str:
        least, most = self.literal(low), self.literal(high)
        return f"CASE WHEN {value} < {least} THEN {least} WHEN {value} > {most} THEN {most} ELSE {value} END"

    def chosen(self, position: str, options: Sequence[str]) -> str:
        return (
            f"CASE {position} {' '.join(f'WHEN {at} THEN {each}' for at, each in enumerate(options, 1))} END"
        )

    def ascending(self, values: list[str]) -> list[str]:
        """By odd-even transposition, since the databases have different names for the lesser of two."""
        for turn in range(len(values)):
            for at in range(turn % 2, len(values) - 1, 2):
                a, b = values[at : at + 2]
                values[at : at + 2] = self.when(f"{a} < {b}", a, b), self.when(f"{a} < {b}", b, a)
            values = self.named(values)
        return values

    def cells(self, encoding: Encoding, exposure: str | None) -> tuple[dict[str, str], list[str], str]:
        filling, columns = encoding.filling, encoding.columns
        read = [self._position(each, bool(filling)) if each.levels else _amount(each) for each in columns]
        multiplier = "1"
        if exposure is not None:
            multiplier = self.when(
                f"{(amount := _amount(Column(exposure, 'number')))} > 0", amount, self.null
            )
        # A cell that holds something else than a number is no missing cell, so it is not filled.
        pairs = [(each, own) for each, own in zip(columns, read, strict=True) if filling and not each.levels]
        if unread := [
            self.when(f"{own} IS NOT NULL OR {_is_empty(each)}", "0", self.null) for each, own in pairs
        ]:
            multiplier = f"{multiplier} + {self.total(unread)}"
        *names, multiplier = self.named([*read, multiplier])
        cells = dict(zip(encoding.places, names, strict=True))
        return (*self._filled(encoding, filling, cells), multiplier) if filling else (cells, [], multiplier)

    def _position(self, column: Column, fills: bool) -> str:
        exact, folded = spellings(column)
        # A whole number in a column of floats is written with a point.
        exact = {f"{text}.0": at for text, at in exact.items() if text.removeprefix("-").isdecimal()} | exact
        trimmed = text = f"COALESCE({_text(column)}, '')"
        if any(" " in level for level in column.levels):
            for run in (10, 4, 2, 2):  # Together these shorten any run of up to 28 spaces to one.
                trimmed = f"REPLACE({trimmed}, '{' ' * run}', ' ')"
        trimmed, found = f"TRIM({trimmed})", str(len(column.levels) + 1)
        gap = exact.get(MISSING, found) if fills else self.null
        # Each CASE is the ELSE of the next, so the last is tried first.
        for subject, positions in (
            (f"LOWER({trimmed})", dict.fromkeys(words_for_missing(column) if gap != found else (), gap)),
            (f"RTRIM(LOWER({trimmed}), '.')", folded),
            (trimmed if is_trimmed(column) else text, exact),
        ):
            cases = [f"WHEN {_quoted(label, chr(39))} THEN {at}" for label, at in positions.items()]
            found = f"CASE {subject} {' '.join(cases)} ELSE {found} END" if cases else found
        return found

    def _near(self, value: str, code: float) -> str:
        return f"ABS({value} - {self.literal(code)}) <= {self.literal(ALIKE * abs(code))}"

    def _filled(
        self, encoding: Encoding, filling: Filling, cells: dict[str, str]
    ) -> tuple[dict[str, str], list[str]]:
        """As `Filling.filled`, for a row that lacks one number. With more, each fill needs another."""
        numbers = {span.start: name for name, (column, span) in encoding.places.items() if not column.levels}
        tests = {
            gap: self._near(cells[numbers[gap.column]], gap.code)
            for gap in filling.gaps
            if gap.code is not None
        }
        known, empty = {}, {}
        for at, name in numbers.items():
            value, codes = cells[name], [test for gap, test in tests.items() if gap.column == at]
            limits = filling.limits[:, at] if filling.limits is not None else (-np.inf, np.inf)
            sound = f"{value} BETWEEN {' AND '.join(map(self.literal, np.clip(limits, -LARGEST, LARGEST)))}"
            known[at] = self.when(" AND NOT ".join([sound, *codes]), value, self.null)
            empty[at] = self.when(" OR ".join([sound, *codes]), "0", "1")
        flags = [
            self.when(tests[gap], "1", "0") if gap in tests else empty[gap.column] for gap in encoding.effects
        ]
        known = dict(zip(known, self.named(list(known.values())), strict=True))
        joint, place = filling.joint, {int(cell): at for at, cell in enumerate(filling.joint.columns)}
        read = [at for at in numbers if at in place and at not in filling.unread]
        inside = self.named(
            [self.clipped(known[at], joint.low[place[at]], joint.high[place[at]]) for at in read]
        )
        expected = {}
        for at in (at for at in numbers if at in place):
            constant, slopes = joint.regression(
                place[at], [place[each] for each in filling.unread if each in place]
            )
            parts = [
                f"{self.literal(slopes[place[other]])} * {each}"
                for other, each in zip(read, inside, strict=True)
                if other != at
            ]
            for name, (column, span) in encoding.places.items():
                if column.levels and len(
                    own := np.flatnonzero((joint.columns >= span.start) & (joint.columns < span.stop))
                ):
                    values = level_cells(column)[:, joint.columns[own] - span.start].clip(
                        joint.low[own], joint.high[own]
                    )
                    parts.append(self.of_levels(cells[name], values @ slopes[own]))
            expected[at] = self.when(
                f"{known[at]} IS NULL", self.total([self.literal(constant), *parts]), self.null
            )
        fills = {at: self.literal(filling.medians[at]) for at in numbers}
        for at, each in zip(expected, self.named(list(expected.values())), strict=True):
            fills[at] = self.clipped(each, joint.low[place[at]], joint.high[place[at]])
        filled = self.named([f"COALESCE({known[at]}, {fills[at]})" for at in numbers])
        return cells | dict(zip(numbers.values(), filled, strict=True)), flags


def _amount(column: Column) -> str:
    """A number, or days since 1970. NULL for anything else: SQLite would read any text as 0."""
    cell, text = f"t.{_quoted(column.name)}", _text(column)
    if column.kind == "number":
        value = f"CAST({cell} AS DOUBLE PRECISION)"
        return f"CASE WHEN {value} = {cell} AND ABS({value}) <= {LARGEST:.0e} THEN {value} END"
    # The databases share no function of dates, so ISO text is taken apart. Years begin in March.
    year, month, day, hour, minute, second = (
        f"CAST('0' || SUBSTR({text}, {start}, {2 + 2 * (start == 1)}) AS INTEGER)"
        for start in (1, 6, 9, 12, 15, 18)
    )
    year, months = f"({year} - CASE WHEN {month} < 3 THEN 1 ELSE 0 END)", f"(153 * (({month} + 9) % 12) + 2)"
    days = f"365.2425e0 * {year} - {year} % 4 / 4e0 + {year} % 100 / 1e2 - {year} % 400 / 4e2"
    days = f"ROUND({days} + ({months} - {months} % 5) / 5e0) + {day} - 719469"
    time = f"(3600 * {hour} + 60 * {minute} + {second}) / 864e2"
    return f"CASE WHEN {text} LIKE '____-__-__%' THEN {days} + {time} END"


def _is_empty(column: Column) -> str:
    words = ", ".join(_quoted(word, "'") for word in sorted({*NO_VALUE, "nan"}))
    return f"LOWER(TRIM(COALESCE({_text(column)}, ''))) IN ({words})"


def _text(column: Column) -> str:
    # Qualified, since SQLite would take the bare name of a column that is absent for a string.
    return f"CAST(t.{_quoted(column.name)} AS VARCHAR)"


def _quoted(text: str, mark: str = '"') -> str:
    if not isinstance(text, str) or "\0" in text or not (text or mark == "'"):
        raise ValueError(f"SQL cannot hold the name or level {text!r}.")
    return mark + text.replace(mark, 2 * mark) + mark
