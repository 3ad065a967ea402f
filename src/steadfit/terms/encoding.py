"""From named columns to the matrix that is fitted, the same way at fit and at predict."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Literal, Self

import numpy as np

from steadfit.arrays import Floats, Indices, Mask
from steadfit.data.kinds import (
    ISO_DATE,
    TIME,
    Categories,
    Columns,
    days,
    is_missing,
    is_number,
    label_of,
    suggestion,
)
from steadfit.terms import identifiers
from steadfit.terms.blocks import Block

MAX_COLUMNS = 50_000
MAX_LEVELS = 1_000
MAX_LEVEL_CELLS = 500_000_000
_MISSING, _UNSEEN = -1, -2


@dataclass(frozen=True)
class Term:
    """One column of the user's table. A category has levels, and each level's share of the weight."""

    name: str
    kind: Literal["number", "date", "category"]
    levels: tuple[str, ...] = ()
    shares: tuple[float, ...] = ()

    @property
    def names(self) -> list[str]:
        return [f"{self.name}={level}" for level in self.levels] or [self.name]

    @property
    def reference(self) -> int:
        """The most common level, against which the others are shown."""
        return int(np.argmax(np.round(self.shares, 12)))

    def codes(self, column: np.ndarray) -> Indices:
        position: dict[Any, int] = {level: code for code, level in enumerate(self.levels)}
        position[None] = _MISSING
        labels = column if column.dtype == object else map(label_of, column.tolist())
        return np.fromiter((position.get(label, _UNSEEN) for label in labels), np.intp, len(column))

    def numbers(self, column: np.ndarray) -> Floats:
        if column.dtype == object:
            column = self._from_text(column)
        if (column.dtype.kind == "M") != (self.kind == "date") and not np.isnan(column).all():
            raise ValueError(f"Column {self.name!r} does not hold {self.kind}s, as it did in the fit.")
        return days(column) if column.dtype.kind == "M" else column

    def _from_text(self, column: np.ndarray) -> np.ndarray:
        fits = ISO_DATE.fullmatch if self.kind == "date" else is_number
        for row, text in enumerate(column):
            if text is not None and not fits(text):
                raise ValueError(
                    f"Column {self.name!r} holds {self.kind}s, but row {row} (from 0) has {text!r}. "
                    "Correct that cell, or give the column a categorical type."
                )
        return np.array(column.tolist(), TIME if self.kind == "date" else np.float64)


@dataclass(frozen=True)
class Encoding:
    """The meaning of each predictor, learned once and stored with the model.

    Every level of a category gets a column. Dropping one would let the penalty pull the others towards it,
    so that predictions would depend on which it was. `contrasts` gives the familiar coefficients back.
    """

    terms: tuple[Term, ...]
    left_out: dict[str, str] = field(default_factory=dict)

    @classmethod
    def learn(
        cls,
        columns: Columns,
        target: Floats | None = None,
        weights: Floats | None = None,
        keep: Collection[str] = (),
    ) -> Self:
        """Rows of zero weight do not count. The columns in `keep` are never taken for identifiers.

        `target` only serves to tell a repeated row from another observation at the same predictors.
        """
        _check_width(len(columns))
        if weights is not None and not (counted := weights > 0).all():
            columns = {name: column[counted] for name, column in columns.items()}
            target, weights = None if target is None else target[counted], weights[counted]
        beside = [] if target is None else [np.asarray(target, np.float64)]
        rows = cache(lambda: identifiers.count_distinct([*columns.values(), *beside]))
        terms, left_out = [], {}
        for name, column in columns.items():
            meaning = _meaning(name, column, weights, None if name in keep or len(columns) == 1 else rows)
            if isinstance(meaning, Term):
                terms.append(meaning)
            else:
                left_out[name] = meaning
        if not terms:
            reasons = "".join(f" {name!r} is {reason}." for name, reason in left_out.items())
            raise ValueError(f"X has no column to predict from.{reasons}")
        _check_width(sum(len(term.levels) or 1 for term in terms))
        return cls(tuple(terms), left_out)

    @classmethod
    def of_numbers(cls, names: Collection[str]) -> Self:
        return cls(tuple(Term(name, "number") for name in names))

    @property
    def names(self) -> list[str]:
        """A name for each column of the matrix."""
        return [name for term in self.terms for name in term.names]

    @property
    def inputs(self) -> list[str]:
        """The table's columns that are used."""
        return [term.name for term in self.terms]

    @property
    def blocks(self) -> tuple[Block, ...]:
        return tuple(Block("levels", span) for term, span in self.spans() if term.levels)

    def spans(self) -> Iterator[tuple[Term, slice]]:
        """Each term with its columns of the matrix."""
        stop = 0
        for term in self.terms:
            start, stop = stop, stop + (len(term.levels) or 1)
            yield term, slice(start, stop)

    def matrix(self, columns: Columns) -> Floats:
        """Missing cells become NaN. An unseen level becomes the average of the levels that were seen."""
        for name in self.inputs:
            if name not in columns:
                raise ValueError(f"The model needs a column named {name!r}. {suggestion(name, columns)}")
        rows = len(columns[self.terms[0].name])
        widest = max(self.terms, key=lambda term: len(term.levels))
        if rows * sum(len(term.levels) for term in self.terms) > MAX_LEVEL_CELLS:
            raise ValueError(
                f"Categories would expand to over {MAX_LEVEL_CELLS:,} cells, which is the limit. "
                f"Leave out {widest.name!r} or merge some of its {len(widest.levels):,} levels."
            )
        matrix = np.zeros((rows, len(self.names)), order="F")
        for term, span in self.spans():
            if term.kind != "category":
                matrix[:, span.start] = term.numbers(columns[term.name])
                continue
            codes = term.codes(columns[term.name])
            known = np.flatnonzero(codes >= 0)
            matrix[known, span.start + codes[known]] = 1.0
            matrix[codes == _UNSEEN, span] = term.shares
            matrix[codes == _MISSING, span] = np.nan
        return matrix

    def unseen(self, columns: Columns) -> dict[str, Mask]:
        """For each category with a level that the fit never saw, the rows that hold one."""
        found = {t.name: t.codes(columns[t.name]) == _UNSEEN for t in self.terms if t.kind == "category"}
        return {name: rows for name, rows in found.items() if rows.any()}

    def contrasts(self, values: Floats) -> Floats:
        """Restate [intercept, *slopes], along the first axis, against each category's most common level.

        Predictions stay the same. A covariance matrix C becomes `contrasts(contrasts(C).T)`.
        """
        restated = np.array(values, np.float64)
        for term, span in self.spans():
            if term.levels:
                reference = values[1 + span.start + term.reference]
                restated[1 + span.start : 1 + span.stop] -= reference
                restated[0] += reference
        return restated


def _check_width(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise ValueError(f"X has {columns:,} columns, counting each level; the limit is {MAX_COLUMNS:,}.")


def _meaning(
    name: str, column: np.ndarray, weights: Floats | None, rows: Callable[[], int] | None
) -> Term | str:
    """The column's term, or the reason to leave it out. Without `rows` it is always kept."""
    if column.dtype.kind == "M":
        return Term(name, "date")
    if column.dtype != object:
        suspect = identifiers.named_like_identifier(name)
        if suspect and rows and identifiers.number_identifies(name, column, rows()):
            return identifiers.NUMBERS_THE_ROWS
        return Term(name, "number")
    levels = sorted(set(column) - {None})
    if not levels:
        return "empty"
    unshared = Term(name, "category", tuple(levels))
    present = ~is_missing(column)
    totals = np.bincount(unshared.codes(column)[present], None if weights is None else weights[present])
    identifies = rows is not None and identifiers.text_identifies(len(levels), rows())
    if not isinstance(column, Categories) and (kind := _hidden_kind(levels, totals, identifies)):
        term = Term(name, kind)
        return _meaning(name, term.numbers(column), weights, rows) if kind == "number" else term
    if identifies:
        return f"an identifier: it has {len(levels):,} different values"
    if len(levels) > MAX_LEVELS:
        raise ValueError(
            f"Column {name!r} has {len(levels):,} levels; the limit is {MAX_LEVELS:,}. "
            "Leave it out or merge its rare levels."
        )
    return Term(name, "category", tuple(levels), tuple((totals / totals.sum()).tolist()))


def _hidden_kind(levels: list[str], totals: np.ndarray, identifies: bool) -> Literal["number", "date"] | None:
    """What text really holds, when a frame's reader gave up on it over a stray word or left dates as text."""
    for kind, fits in (("date", ISO_DATE.fullmatch), ("number", is_number)):
        fitting = np.fromiter((bool(fits(level)) for level in levels), bool, len(levels))
        if fitting.all() and kind == "number":
            # A few numbers written as text are codes that someone meant as labels.
            measured = len(levels) > 20 and not all(level.isdigit() for level in levels)
            return "number" if identifies or measured else None
        if totals[fitting].sum() >= 0.9 * totals.sum():
            return "date" if kind == "date" else "number"
    return None
