"""What one column of the user's table means: numbers, dates or the levels of a category."""

from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from typing import Any, Literal

import numpy as np

from steadfit.arrays import Floats, Indices
from steadfit.data.kinds import (
    TIME,
    Categories,
    Columns,
    amount_in,
    are_lettered_codes,
    days,
    factorised,
    is_missing,
    spelling_key,
    time_in,
)
from steadfit.data.rows import sample_indices
from steadfit.terms import identifiers

MAX_LEVELS = 1_000_000
# With more, a category cannot have a column for each level.
MOST_DENSE_LEVELS = 1_000
# A category is held as codes if it has over MANY levels, or over FEW and its 0/1 columns over so many cells.
MANY_LEVELS, FEW_LEVELS, FEW_CELLS = 300, 50, 10_000_000
MISSING = "(missing)"
"""The level of a category's empty cells."""
UNSEEN = -1
# With no more different numbers than this, a word among them is one more label, as in 1, 2, ">3".
MOST_CODES = 10
# An identifier is tested beside so many of the commonest levels of each category.
LEVELS_BESIDE = 50
NO_VALUE = frozenset(("", "na", "n/a", "#n/a", "null", "none", "?", "-", "."))

Kind = Literal["number", "date", "category"]


@dataclass(frozen=True)
class Column:
    """A category has levels, and each level's share of the weight."""

    name: str
    kind: Kind
    levels: tuple[str, ...] = ()
    shares: tuple[float, ...] = ()
    effects: Floats = field(default_factory=partial(np.zeros, 0), compare=False)
    """Of a category that is held as codes: each level's and an unseen level's, for one cell after another.

    It has a cell for each column of its terms, such as an effect and a slope, and that for each quantile.
    """
    variances: Floats = field(default_factory=partial(np.zeros, 0), compare=False)
    """Of those effects; with several quantiles, of the first."""
    base: int | None = None
    """The level against which the others are shown, unless that is the most common."""

    @classmethod
    def category(cls, name: str, weights: Counter[str] | None, exact: bool) -> "Column":
        """Unless the labels are `exact`, OSLO and Oslo. join the commonest spelling. None is too many."""
        if weights is None or len(weights) > MAX_LEVELS:
            raise ValueError(
                f"Column {name!r} has over {MAX_LEVELS:,} levels, which is the limit. "
                "Leave it out or merge its rare levels."
            )
        usual: dict[str, str] = {}
        merged: Counter[str] = weights if exact else Counter()
        for label in () if exact else sorted(weights, key=lambda label: (-weights[label], label)):
            merged[usual.setdefault(spelling_key(label), label)] += weights[label]
        levels, total = sorted(merged.keys() - {MISSING}) + [MISSING] * (MISSING in merged), merged.total()
        shares = tuple(float(merged[label] / total) for label in levels)
        # Rows of the missing level are not in the table's fit, unless they are the majority.
        base = int(np.argmax(np.round(shares[:-1], 12))) if 0 < merged[MISSING] <= total / 2 else None
        return cls(name, "category", tuple(levels), shares, base=base)

    @property
    def coded(self) -> bool:
        return len(self.effects) > 0

    @property
    def dummies(self) -> bool:
        """Whether it has a 0/1 column for each level."""
        return bool(self.levels) and not self.coded

    @property
    def rarely_missing(self) -> bool:
        """Whether its last level is the missing one, whose rows the table's fit leaves out."""
        return bool(self.levels) and self.levels[-1] == MISSING and self.shares[-1] <= 0.5

    @property
    def width(self) -> int:
        return len(self.lookups) if self.coded else len(self.levels) or 1

    @property
    def lookups(self) -> Floats:
        """`effects`, with a row for each cell."""
        return self.effects.reshape(-1, len(self.levels) + 1)

    @property
    def names(self) -> list[str]:
        return self.level_names if self.dummies else [self.name] * self.width

    @property
    def level_names(self) -> list[str]:
        return [f"{self.name}={level}" for level in self.levels]

    @property
    def reference(self) -> int:
        return int(np.argmax(np.round(self.shares, 12))) if self.base is None else self.base

    def codes(self, cells: np.ndarray) -> Indices:
        """Each cell's level, however it is spelled, or UNSEEN."""
        labels, places = factorised(cells)
        found = list(map(self._positions.get, labels))
        for at in (at for at, code in enumerate(found) if code is None):
            label = labels[at]
            found[at] = (
                self._positions.get(MISSING, UNSEEN)
                if label is None
                else self._alike.get(spelling_key(label), UNSEEN)
            )
        return np.array(found, np.intp)[places]

    @cached_property
    def _positions(self) -> dict[Any, int]:
        return {level: code for code, level in enumerate(self.levels)}

    @cached_property
    def _alike(self) -> dict[str, int]:
        return {spelling_key(level): code for code, level in enumerate(self.levels)}

    def __getstate__(self) -> dict[str, Any]:
        """Without what is cached."""
        return vars(replace(self))

    def numbers(self, cells: np.ndarray) -> Floats:
        if cells.dtype == object:
            cells = self._from_text(cells)
        if (cells.dtype.kind == "M") != (self.kind == "date") and not np.isnan(cells).all():
            raise ValueError(f"Column {self.name!r} does not hold {self.kind}s, as it did in the fit.")
        return days(cells) if cells.dtype.kind == "M" else cells

    def _from_text(self, cells: np.ndarray) -> np.ndarray:
        read = time_in if self.kind == "date" else amount_in
        values = {text: read(text) for text in dict.fromkeys(cells) if text is not None}
        for text, value in values.items():
            if value is None and not _means_nothing(text):
                raise ValueError(
                    f"Column {self.name!r} holds {self.kind}s, but row {cells.tolist().index(text)} (from 0) "
                    f"has {text!r}. Correct that cell, or give the column a categorical type."
                )
        return np.array(list(map(values.get, cells)), TIME if self.kind == "date" else np.float64)


def without_stray_words(cells: np.ndarray) -> tuple[np.ndarray, dict[int, str]]:
    """Text that is nearly all numbers or dates, with its other cells made missing; and what those held."""
    if cells.dtype != object or isinstance(cells, Categories):
        return cells, {}
    totals = level_weights(cells, None)
    if not (kind := _hidden_kind(totals, identifies=False)):
        return cells, {}
    read = time_in if kind == "date" else amount_in
    words = {text for text in totals if read(text) is None and not _means_nothing(text)}
    strays = {row: f"{text!r} is not a {kind}" for row, text in enumerate(cells.tolist()) if text in words}
    cells = cells.copy()
    cells[list(strays)] = None
    return cells, strays


def is_large(levels: int, rows: int) -> bool:
    """Whether a category is held as codes."""
    return levels > (FEW_LEVELS if levels * rows > FEW_CELLS else MANY_LEVELS)


def level_weights(cells: np.ndarray, weights: Floats | None) -> Counter[str]:
    labels, places = factorised(cells)
    sums = np.bincount(places, weights).tolist()
    found: Counter[str] = Counter()
    for label, weight in zip(labels, sums, strict=True):
        found[MISSING if label is None else label] += weight
    return found


def meanings(
    table: Columns, target: Floats | None, weights: Floats | None, kept: Collection[str]
) -> dict[str, Column | str]:
    """For each name, the column or the reason to leave it out. Those `kept` are never identifiers."""
    beside = [] if target is None else [np.asarray(target, np.float64)]
    rows = cache(lambda: identifiers.count_distinct([*table.values(), *beside]))
    found = {name: _meaning(name, table[name], weights, None if name in kept else rows) for name in table}
    for name in table:
        if found[name] == identifiers.NUMBERS_THE_ROWS and beside:
            used = [column for column in found.values() if isinstance(column, Column)]
            found[name] = _if_it_predicts(Column(name, "number"), used, table, beside[0])
    return found


def _if_it_predicts(column: Column, others: list[Column], table: Columns, y: Floats) -> Column | str:
    """An identifier is kept if y drifts along it, as along the order of runs, and it is no leak."""
    values = column.numbers(table[column.name])
    if identifiers.number_identifies(column.name, values, len(np.unique(values[values == values]))):
        return identifiers.NUMBERS_THE_ROWS
    distinct, order = np.unique(values, return_index=True)
    order = order[distinct == distinct]
    rows = order[sample_indices(len(order), identifiers.MOST_ROWS)]
    cells = [np.zeros((len(rows), 0))]
    for other in others:
        if other.levels:
            commonest = np.argsort(other.shares)[-LEVELS_BESIDE:]
            cells.append(other.codes(table[other.name][rows])[:, None] == commonest)
        else:
            cells.append(other.numbers(table[other.name])[rows])
    if not identifiers.has_trend(values[rows], np.column_stack(cells), y[rows]):
        return identifiers.NUMBERS_THE_ROWS
    return identifiers.GIVES_Y_AWAY if identifiers.is_sorted(y[order]) else column


def _meaning(
    name: str, cells: np.ndarray, weights: Floats | None, rows: Callable[[], int] | None
) -> Column | str:
    """`rows` counts the distinct rows. Without it the column is never taken for an identifier."""
    if is_missing(cells[:1]).all() and is_missing(cells).all():
        return "empty"
    if cells.dtype.kind == "M":
        return Column(name, "date")
    if cells.dtype != object:
        suspect = identifiers.named_like_identifier(name)
        if suspect and rows and identifiers.looks_like_identifier(name, cells, rows()):
            return identifiers.NUMBERS_THE_ROWS
        return Column(name, "number")
    totals, declared = level_weights(cells, weights), isinstance(cells, Categories)
    count = len(totals) - (MISSING in totals)
    identifies = rows is not None and identifiers.text_identifies(count, rows())
    if not declared and (kind := _hidden_kind(totals, identifies)):
        column = Column(name, kind)
        return _meaning(name, column.numbers(cells), weights, rows) if kind == "number" else column
    if identifies:
        return f"an identifier: it has {count:,} different values"
    return Column.category(name, totals, exact=declared)


def _hidden_kind(totals: Counter[str], identifies: bool) -> Kind | None:
    """What text really holds, when a frame's reader gave up on it over a stray word or left dates as text."""
    texts = [text for text in totals if text != MISSING and not _means_nothing(text)]
    most = 0.9 * sum(totals[text] for text in texts)
    if sum(totals[text] for text in texts if time_in(text)) > most:
        return "date"
    numbers = [text for text in texts if amount_in(text) is not None]
    if len(numbers) == len(texts):
        # A few numbers written as text are codes that someone meant as labels.
        measured = len(texts) > 2 * MOST_CODES and not all(text.isdigit() for text in texts)
        return "number" if identifies or measured else None
    if len(numbers) > MOST_CODES and sum(totals[text] for text in numbers) >= most:
        return None if are_lettered_codes(texts) else "number"
    return None


def _means_nothing(text: str) -> bool:
    return text.strip().lower() in NO_VALUE
