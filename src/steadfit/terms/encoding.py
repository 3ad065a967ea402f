"""From the user's table to the matrix that is fitted, the same way at fit and at predict.

table → cells (a column for each number and each level) → filled cells → matrix (the columns of the terms).
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from steadfit.arrays import Floats, Mask
from steadfit.data import checks
from steadfit.data.kinds import Categories, Columns, is_missing, label_of, suggestion
from steadfit.data.rows import sample_indices
from steadfit.terms.blocks import Block
from steadfit.terms.columns import MOST_DENSE_LEVELS, UNSEEN, Column, meanings
from steadfit.terms.filling import Filling, Gap, Policy
from steadfit.terms.formula import Factor, Term
from steadfit.terms.layout import TermLayout, check_cells, check_width, consecutive
from steadfit.terms.parser import Formula
from steadfit.terms.spline import Spline

MAX_LEVEL_CELLS = 500_000_000
ROWS_FOR_KNOTS = 2_000


@dataclass(frozen=True)
class Encoding:
    """The meaning of each predictor, learned once and stored with the model.

    Unless a category is held as codes, every level gets a column. Dropping one would let the penalty pull the
    others towards it, so that predictions would depend on which it was. `contrasts` gives the familiar
    coefficients back.
    """

    columns: tuple[Column, ...]
    """Those that are used. None are listed for an array whose columns are fitted as they are."""
    left_out: dict[str, str] = field(default_factory=dict)
    given: tuple[str, ...] = ()
    """All the columns of the caller's frame or array, in order."""
    formula: tuple[Term, ...] = ()
    """Without one, each column is a term."""
    filling: Filling | None = None
    """None refuses missing cells."""

    @classmethod
    def learn(
        cls,
        table: Columns,
        target: Floats | None = None,
        weights: Floats | None = None,
        keep: Collection[str] | None = None,
        formula: Formula | None = None,
    ) -> Self:
        """What the columns mean. Rows of zero weight do not count.

        The columns in `keep`, by default those of a categorical type, are never taken for identifiers.
        Nor are numbers along which the `target` drifts. It also tells repeated rows from new observations.
        """
        given, terms = tuple(table), _terms_of(formula, list(table)) if formula else []
        if keep is None:
            keep = [name for name, cells in table.items() if isinstance(cells, Categories)]
        kept = {*keep, *(formula.named if formula else ()), *given * (len(given) == 1)}
        if terms:
            table = {name: table[name] for name in dict.fromkeys(f.column for term in terms for f in term)}
        check_width(len(table))
        if weights is not None and not (counted := weights > 0).all():
            table = {name: cells[counted] for name, cells in table.items()}
            target, weights = None if target is None else target[counted], weights[counted]
        found = meanings(table, target, weights, kept)
        left_out = {name: reason for name, reason in found.items() if isinstance(reason, str)}
        terms = [term for term in terms if not any(factor.column in left_out for factor in term)]
        if len(left_out) == len(found) or (formula and not terms):
            reasons = "".join(f" {name!r} is {reason}." for name, reason in left_out.items())
            raise ValueError(f"X has no column to predict from.{reasons}")
        columns = tuple(column for column in found.values() if isinstance(column, Column))
        return cls(columns, left_out, given, tuple(terms))

    @classmethod
    def of_numbers(cls, names: Collection[str]) -> Self:
        return cls(tuple(Column(name, "number") for name in names))

    @classmethod
    def of_array(cls, width: int, formula: Formula | None) -> Self:
        """Terms call its columns x1, x2, and so on."""
        if formula is None:
            return cls(())
        check_width(width)
        terms = _terms_of(formula, given := numbered(width))
        used = dict.fromkeys(factor.column for term in terms for factor in term)
        return replace(cls.of_numbers(used), given=tuple(given), formula=tuple(terms))

    def trained(self, cells: Any, y: Floats, weights: Floats, policy: Policy | None, intercept: bool) -> Self:
        """With knots, centres and, if there is a policy for it, the filling learnt from these rows."""
        everything = cells
        if not weights.all():
            cells, y, weights = (each[np.flatnonzero(weights)] for each in (cells, y, weights))
        trained = self
        if policy:
            numbers = np.repeat([c.kind == "number" for c in self.columns], [c.width for c in self.columns])
            filling = Filling.learn(cells, y, weights, numbers if self.columns else None, policy)
            if policy.effects:
                # A curve at a filled cell is not the curve's mean over what the cell might be (Jensen).
                curved = {f.column for term in self.formula for f in term if not f.plain}
                filling = filling.with_effects_of({self.places[name][1].start for name in curved})
            trained = replace(self, filling=filling if cells is everything else filling.also_for(everything))
        if not self.formula:
            return trained
        sample, factors = trained.filled(cells[sample_indices(len(y), ROWS_FOR_KNOTS)]), {}
        for factor in {factor for term in self.formula for factor in term}:
            column, span = self.places[factor.column]
            if column.levels and not factor.plain:
                raise ValueError(f"terms: {factor.name} needs numbers, but {column.name!r} is a category.")
            values = factor.along(sample[:, span.start])
            values = values[values == values]
            if factor.bent:
                factors[factor] = replace(factor, spline=Spline.through(values))
            else:
                centred = intercept and not column.levels and len(values)
                factors[factor] = replace(factor, centre=float(np.median(values)) if centred else 0.0)
        return replace(trained, formula=tuple(tuple(map(factors.__getitem__, term)) for term in self.formula))

    def __getstate__(self) -> dict[str, Any]:
        """Without what is cached, whose keys skops cannot store."""
        return vars(replace(self))

    @cached_property
    def places(self) -> dict[str, tuple[Column, slice]]:
        """Each column with its span of the cells."""
        spans = consecutive([column.width for column in self.columns])
        return {column.name: (column, span) for column, span in zip(self.columns, spans, strict=True)}

    @cached_property
    def layout(self) -> TermLayout:
        terms = self.formula or tuple((Factor(column.name),) for column in self.columns)
        return TermLayout(terms, self.places)

    @cached_property
    def cell_names(self) -> list[str]:
        if not self.columns and self.filling:
            return numbered(len(self.filling.medians))
        return [name for column in self.columns for name in column.names]

    @property
    def inputs(self) -> list[str]:
        """The table's columns that are used."""
        return list(self.places) or self.cell_names

    @property
    def coded(self) -> list[Column]:
        return [column for column in self.columns if column.coded]

    @property
    def effects(self) -> list[Gap]:
        """The gaps whose columns end the matrix."""
        return self.filling.effects if self.filling else []

    @property
    def named_effects(self) -> dict[str, Gap]:
        """By the names of their columns."""
        return dict(zip(self.names[-len(self.effects) :], self.effects, strict=True)) if self.effects else {}

    @cached_property
    def names(self) -> list[str]:
        """A name for each column of the matrix."""
        check_width(self.layout.width if self.formula else 0)
        ways = [(self.cell_names[gap.column], label_of(gap.code)) for gap in self.effects]
        own = [f"{name}={code}" if code else f"{name} missing" for name, code in ways]
        return [*(self.layout.names if self.formula else self.cell_names), *own]

    @property
    def changes_cells(self) -> bool:
        """Whether the fitted matrix differs from the fitted cells."""
        return bool(self.formula or (self.filling and self.filling.gaps))

    @cached_property
    def blocks(self) -> tuple[Block, ...]:
        return self.layout.blocks if self.formula or any(column.dummies for column in self.columns) else ()

    def matrix(self, X: Any, first_row: int = 0) -> Any:
        """From named columns or an array. `first_row` numbers the rows in messages."""
        return self.expanded(self.filled_cells(X, first_row), first_row)

    def filled_cells(self, X: Any, first_row: int = 0) -> Any:
        return self.filled(self.cells(X, first_row, self.filling is not None))

    def cells(self, X: Any, first_row: int = 0, gaps: bool = True) -> Any:
        """Missing numbers become NaN if `gaps` are allowed. An unseen level becomes the average level."""
        if not isinstance(X, Mapping):
            if self.given and self.inputs != list(self.given):
                X = checks.matrix(X, first_row, gaps=True)
                position = {name: at for at, name in enumerate(self.given)}
                X = X[:, [position[name] for name in self.inputs]]
            X = checks.matrix(X, first_row, gaps)
            if self.formula and checks.is_sparse(X):
                check_cells(X.shape[0] * X.shape[1])
                return X.toarray()
            return X
        for name in self.inputs:
            if name not in X:
                raise ValueError(f"The model needs a column named {name!r}. {suggestion(name, X)}")
            if not gaps and (holes := is_missing(X[name])).any():
                raise ValueError(
                    f"X contains NaN or a missing value (first in column {name!r}, row "
                    f"{first_row + holes.argmax()}, counting from 0); drop or mend such rows."
                )
        self._check_size(rows := len(X[self.columns[0].name]))
        cells = np.zeros((rows, len(self.cell_names)), order="F")
        for column, span in self.places.values():
            if not column.levels:
                cells[:, span.start] = column.numbers(X[column.name])
                continue
            if column.coded:  # Until they are fitted, its effects are zero.
                cells[:, span] = (
                    column.lookups.T[column.codes(X[column.name])] if column.variances.size else 0.0
                )
                continue
            codes = column.codes(X[column.name])
            known = np.flatnonzero(codes != UNSEEN)
            cells[known, span.start + codes[known]] = 1.0
            cells[codes == UNSEEN, span] = column.shares
        return checks.matrix(cells, first_row, gaps)

    def _check_size(self, rows: int) -> None:
        widest = max(self.columns, key=lambda column: column.width)
        if widest.dummies and widest.width > MOST_DENSE_LEVELS:
            raise ValueError(
                f"Column {widest.name!r} has over {MOST_DENSE_LEVELS:,} levels, which is the limit for a "
                "stated curve, a censored target, and a product with a larger category or monotonic_cst."
            )
        check_width(sum(column.width for column in self.columns))
        if rows * sum(column.width for column in self.columns if column.dummies) > MAX_LEVEL_CELLS:
            raise ValueError(
                f"Categories would expand to over {MAX_LEVEL_CELLS:,} cells, which is the limit. "
                f"Leave out {widest.name!r} or merge some of its {widest.width:,} levels."
            )

    def filled(self, cells: Any) -> Any:
        return self.filling.filled(cells) if self.filling else cells

    def expanded(self, filled: Any, first_row: int = 0) -> Any:
        return self.layout.matrix(filled, len(self.effects), first_row) if self.formula else filled

    def limited(self, low: Floats, high: Floats) -> Self:
        """With limits for each column of the matrix, beyond which a new cell counts as missing.

        They are taken over for the columns that hold a number or a date as it was given. Lone nines, which y
        did not bear out, lie beyond them too.
        """
        if not self.filling:
            return self
        limits = np.array([low, high], np.float64)[:, : len(low) - len(self.effects)]
        if self.columns:
            given, limits = limits, np.full((2, len(self.cell_names)), [[-np.inf], [np.inf]])
            for column, span in self.places.values():
                if not column.levels and (own := self.layout.spans.get((Factor(column.name),))):
                    limits[:, span] = given[:, own]
        for at, value in self.filling.lone:
            middle = self.filling.medians[at]
            limits[int(value > middle), at] = np.clip(0.9 * value + 0.1 * middle, *limits[:, at])
        if not np.isfinite(limits).any():
            return self
        return replace(self, filling=replace(self.filling, limits=limits))

    def monotone_along(self, cells: list[int]) -> Self:
        return replace(self, filling=replace(self.filling, unread=tuple(cells))) if self.filling else self

    def unseen(self, table: Columns) -> dict[str, Mask]:
        """For each category with a level that the fit never saw, the rows that hold one."""
        labelled = [(column, table[column.name]) for column in self.columns if column.levels]
        found = {each.name: (each.codes(cells) == UNSEEN) & ~is_missing(cells) for each, cells in labelled}
        return {name: rows for name, rows in found.items() if rows.any()}

    def contrasts(self, values: Floats) -> Floats:
        """See `TermLayout.contrasts`."""
        return self.layout.contrasts(values) if self.formula or self.blocks else np.array(values, np.float64)


def with_named_columns(encoding: Encoding | None, width: int) -> Encoding:
    """A fit to an array lists no columns, or has no encoding. Its columns become the numbers x1, x2, …."""
    if encoding and encoding.columns:
        return encoding
    numbers = Encoding.of_numbers(encoding.inputs if encoding else numbered(width))
    return replace(encoding, columns=numbers.columns) if encoding else numbers


def _terms_of(formula: Formula, given: list[str]) -> list[Term]:
    """Terms of one column each keep the order of X, since other libraries pair `coef_` with X by position."""
    terms = formula.terms(given)
    by_column = {term[0].column: term for term in terms if len(term) == 1}
    return [by_column[name] for name in given] if len(by_column) == len(terms) == len(given) else terms


def numbered(count: int) -> list[str]:
    """The names of an array's columns."""
    return [f"x{at + 1}" for at in range(count)]
