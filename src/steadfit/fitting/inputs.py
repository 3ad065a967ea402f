"""From checked arrays to centred rows."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from steadfit.arrays import ROUNDING, Floats, Indices, column_medians
from steadfit.data.checks import is_sparse
from steadfit.data.coded import BesideCodes
from steadfit.data.dense import DenseDesign
from steadfit.data.kinds import Columns
from steadfit.data.rows import Design, Rows, Source, sample_indices
from steadfit.terms.blocks import Block
from steadfit.terms.coded import blocks_of
from steadfit.terms.encoding import Encoding

CENTRE_SAMPLE = 255
SOME_ROWS = 20_000


@dataclass(frozen=True)
class Origin:
    """What is subtracted from X and y before fitting, so that large offsets cost no digits."""

    x: Floats
    y: float
    intercept: bool
    offsets: tuple[int, ...] = ()
    """The columns of the terms with a coded category. The rows have their sum as an offset instead."""
    summed: tuple[tuple[int, ...], ...] = ()
    """For each quantile, those of them whose coefficient is 1, unless that is all."""
    central: int = 0
    """The quantile whose offset the rows have."""

    @classmethod
    def of(cls, X: Any, y: Floats, weights: Floats, intercept: bool, shift_y: bool) -> "Origin":
        """Medians of a sample that are values of the data, so that a constant column becomes exactly zero."""
        if not intercept:
            return cls(np.zeros(X.shape[1]), 0.0, False)
        used = np.arange(len(y)) if weights.all() else np.flatnonzero(weights)
        used = used[sample_indices(len(used), CENTRE_SAMPLE)]
        middle = len(used) // 2
        x = column_medians(X[used])
        return cls(x, float(np.sort(y[used])[middle]) if shift_y else 0.0, True)

    def rows(self, X: Any, y: Floats, weights: Floats, **fields: Any) -> Rows:
        if is_sparse(X):
            return Rows(self._sparse_design(X), y - self.y, weights, **fields)
        design = DenseDesign.of(X, self.x, self.intercept)
        if self.offsets:
            fields["offset"] = X[:, self.in_sum()].sum(axis=1) + fields.get("offset", 0.0)
            design.columns[np.add(self.offsets, self.intercept)] = 0.0
        # A column that varies only in its last digit is constant, not a feature to be scaled up.
        columns, residue = design.columns[int(self.intercept) :], 4 * ROUNDING * np.abs(self.x)
        begins_flat = np.abs(columns[:, :32]).max(axis=1, initial=0.0) <= residue
        for column in np.flatnonzero(begins_flat & (residue > 0)):
            if np.abs(columns[column]).max(initial=0.0) <= residue[column]:
                columns[column] = 0.0
        return Rows(design, y - self.y, weights, **fields)

    def matrix_of(self, rows: Rows) -> Floats:
        """The X that `rows` were made from."""
        return rows.design.to_array()[:, int(self.intercept) :] + self.x

    def in_sum(self, quantile: int | None = None) -> list[int]:
        """The columns that add up to the coded levels' effect on this quantile."""
        return list(
            self.summed[self.central if quantile is None else quantile] if self.summed else self.offsets
        )

    def _sparse_design(self, X: Any) -> Design:
        from steadfit.data.sparse import SparseDesign

        design = SparseDesign.of(X, self.x, self.intercept)
        if self.x.any():
            cells, residue = design.matrix, 4 * ROUNDING * np.abs(np.append(0.0, self.x))
            varies = np.zeros(len(residue), dtype=bool)
            varies[cells.indices[np.abs(cells.data) > residue[cells.indices]]] = True
            cells.data[~varies[cells.indices]] = 0.0
        return design

    def contrasts(self, encoding: Encoding | None) -> Floats:
        """Turns the design's coefficients into those that the caller sees, but for the origin of y."""
        contrasts = np.eye(len(self.x) + self.intercept)
        if not self.intercept:
            return contrasts
        contrasts[0, 1:] = -self.x
        return encoding.contrasts(contrasts) if encoding else contrasts

    def restored(self, coef: Floats, quantile: int | None = None) -> tuple[Floats, float]:
        """Slopes and intercept in the caller's units."""
        slopes = coef[int(self.intercept) :].copy()
        intercept = float(self.y + coef[0] - slopes @ self.x) if self.intercept else 0.0
        slopes[self.in_sum(quantile)] = 1.0
        return slopes, intercept


def beside_blocks(rows: Rows, encoding: Encoding, table: Columns, cells: Floats) -> Rows:
    """With the codes of any large categories. A row that lacks its label is incomplete."""
    if not encoding.coded:
        return rows
    assert isinstance(rows.design, DenseDesign)
    blocks, incomplete = blocks_of(encoding, table, cells), rows.incomplete
    for column, block in zip(encoding.coded, blocks, strict=True):
        if column.rarely_missing:
            lacking = 1.0 * (block.codes == len(column.levels) - 1)
            incomplete = lacking if incomplete is None else np.maximum(incomplete, lacking)
    design: Any = BesideCodes(rows.design.columns, blocks, np.zeros(len(rows.y)))
    return replace(rows, design=design, incomplete=incomplete)


@dataclass(frozen=True)
class Labelled:
    """Named columns in memory, and what they mean."""

    columns: Columns
    encoding: Encoding


@dataclass(frozen=True)
class Prepared:
    origin: Origin
    rows: Source
    """All the caller's rows."""
    weighted: Source
    """Those with a positive weight."""
    encoding: Encoding | None = None
    """From the caller's columns to the matrix."""
    blocks: tuple[Block, ...] = ()
    """The columns that share a penalty of their own. All others are plain numbers."""
    cells_at: Callable[[Indices], Any] | None = None
    """The input cells of some rows, given in order, where the matrix holds terms or fills instead."""
    identifiers: Columns = field(default_factory=dict)
    """The columns that were left out for naming rows, for the rows with weight."""
    table_at: Callable[[Indices], Columns] | None = None
    """The named columns of some rows, if `cells_at` lacks the effects of coded categories."""

    def some_cells(self) -> Any:
        """The filled input cells of rows with weight from across the data."""
        rows = self.rows.sample(SOME_ROWS)
        if self.cells_at and self.encoding:
            cells = self.encoding.filled(self.cells_at(sample_indices(self.rows.shape[0], SOME_ROWS)))
            return cells[np.flatnonzero(rows.weights)] if len(rows.y) == cells.shape[0] else cells
        return self.origin.matrix_of(rows)[rows.weights > 0]

    def slopes(self) -> Floats:
        """The contrasts of the coefficients that the table shows, but for the intercept and any bends."""
        first, contrasts = int(self.origin.intercept), self.origin.contrasts(self.encoding)
        for block in self.blocks:
            contrasts[first:][block.span] *= block.kind != "curve"
        return contrasts[first:][contrasts[first:].any(axis=1)]

    @property
    def passes(self) -> int | None:
        """How often partitions have been read so far; None for data in memory."""
        return getattr(self.rows, "passes", None)

    @property
    def gaps(self) -> int:
        """How many of the last columns mark the rows with a missing cell or a code."""
        return len(self.encoding.effects) if self.encoding else 0
