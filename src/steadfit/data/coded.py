"""Categories that are held as codes: their blocks, and a design that stacks them after dense columns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, NoReturn

import numpy as np

from steadfit.arrays import Floats, Indices
from steadfit.data.dense import DenseDesign
from steadfit.data.expanded import inputs_of
from steadfit.data.rows import Design, Rows


@dataclass(frozen=True)
class CodedBlock:
    """For each level, `depth` columns that are zero outside its rows: an effect, and any slopes."""

    codes: Indices
    values: Floats | None
    """(depth, rows): the cells in the level's own columns. None is one column of ones."""
    size: int
    reference: int
    """The level against which the others are stated."""

    @property
    def depth(self) -> int:
        return 1 if self.values is None else len(self.values)

    def times(self, at: int, factors: Floats) -> Floats:
        return factors if self.values is None else self.values[at] * factors

    def matvec(self, coef: Floats) -> Floats:
        first, *others = (self.times(at, coef[at :: self.depth].take(self.codes)) for at in range(self.depth))
        return sum(others, first)

    def rmatvec(self, values: Floats) -> Floats:
        sums = [np.bincount(self.codes, self.times(at, values), self.size) for at in range(self.depth)]
        return np.column_stack(sums).ravel().astype(float, copy=False)

    def gram(self, weights: Floats) -> Floats:
        """(size, depth, depth): the diagonal blocks. No two levels share a row."""
        rows = [self.rmatvec(self.times(at, weights)).reshape(self.size, -1) for at in range(self.depth)]
        return np.stack(rows, axis=1)

    def spreads(self, matrices: Floats) -> Floats:
        """xᵀAx for each row, where A has these diagonal blocks."""
        first, *others = (self.times(at, self.matvec(matrices[:, at].ravel())) for at in range(self.depth))
        return sum(others, first)

    def take(self, rows: Indices | slice) -> "CodedBlock":
        values = None if self.values is None else self.values[:, rows]
        return CodedBlock(self.codes[rows], values, self.size, self.reference)

    def scaled(self, factors: Floats) -> "CodedBlock":
        return replace(self, values=factors[None] if self.values is None else self.values * factors)


Blocks = tuple[CodedBlock, ...]


def _stacked(parts: Sequence[Blocks]) -> Blocks:
    return tuple(
        replace(
            alike[0],
            codes=np.concatenate([block.codes for block in alike]),
            values=None if alike[0].values is None else np.hstack([block.values for block in alike]),
        )
        for alike in zip(*parts, strict=True)
    )


@dataclass(frozen=True)
class CodedDesign:
    """A `Design` for the solvers: the dense columns, then each block's, level by level."""

    dense: Design
    blocks: Blocks
    extra: Floats | None = None
    """Further rows below, given in full."""
    wide = False

    @property
    def block_rows(self) -> int:
        """Each block of rows has sums for all levels, and those between two categories are slow to add."""
        return max(self.dense.block_rows, 8 * self.shape[1]) if len(self.blocks) == 1 else 2**40

    @cached_property
    def spans(self) -> list[slice]:
        """Of the blocks."""
        ends = accumulate((block.size * block.depth for block in self.blocks), initial=self.dense.shape[1])
        return [slice(*each) for each in pairwise(ends)]

    @property
    def uses(self) -> list[slice]:
        """The columns of each effect and each slope, through all the levels."""
        pairs = zip(self.blocks, self.spans, strict=True)
        return [
            slice(span.start + at, span.stop, each.depth) for each, span in pairs for at in range(each.depth)
        ]

    @property
    def references(self) -> list[int]:
        """For each of the `uses`, the column of the reference level."""
        own = [block.reference for block in self.blocks for _ in range(block.depth)]
        return [span.start + span.step * level for span, level in zip(self.uses, own, strict=True)]

    @property
    def shape(self) -> tuple[int, int]:
        return self.dense.shape[0] + (0 if self.extra is None else len(self.extra)), self.spans[-1].stop

    def effects(self, coef: Floats) -> Floats:
        """What the levels add to each row."""
        first, *others = (
            block.matvec(coef[span]) for block, span in zip(self.blocks, self.spans, strict=True)
        )
        return sum(others, first)

    def members(self, copies: Floats) -> Floats:
        """For each coded column, how many of the observations have its level. Zero for the dense ones."""
        own = (np.bincount(each.codes, copies, each.size).repeat(each.depth) for each in self.blocks)
        return np.concatenate([np.zeros(self.dense.shape[1]), *own])

    def entries(self) -> list[tuple[int, Indices, Floats | float]]:
        """The cells of each row in the blocks: the block's number, their columns and their values."""
        return [
            (
                number,
                span.start + block.codes * block.depth + at,
                1.0 if block.values is None else block.values[at],
            )
            for number, (block, span) in enumerate(zip(self.blocks, self.spans, strict=True))
            for at in range(block.depth)
        ]

    def matvec(self, coef: Floats) -> Floats:
        products = self.dense.matvec(coef[: self.dense.shape[1]]) + self.effects(coef)
        return products if self.extra is None else np.append(products, self.extra @ coef)

    def rmatvec(self, values: Floats) -> Floats:
        own, below = np.split(values, [self.dense.shape[0]])
        sums = np.concatenate([self.dense.rmatvec(own), *(block.rmatvec(own) for block in self.blocks)])
        return sums if self.extra is None else sums + below @ self.extra

    def squares(self, weights: Floats) -> Floats:
        own, below = np.split(weights, [self.dense.shape[0]])
        diagonals = (block.gram(own).diagonal(0, 1, 2).ravel() for block in self.blocks)
        sums = np.concatenate([self.dense.squares(own), *diagonals])
        return sums if self.extra is None else sums + below @ self.extra**2

    def take(self, rows: Indices | slice) -> "CodedDesign":
        assert self.extra is None
        return CodedDesign(self.dense.take(rows), tuple(block.take(rows) for block in self.blocks))

    def take_columns(self, columns: Indices) -> Any:
        """As a sparse design, since a block has all its levels."""
        from scipy import sparse

        from steadfit.data.sparse import SparseDesign

        count, width = self.dense.shape[0], self.shape[1]
        matrix = sparse.csr_array(self.dense.to_array())
        matrix.resize(count, width)
        for _, places, values in self.entries():
            matrix += sparse.csr_array((values * np.ones(count), (np.arange(count), places)), (count, width))
        return SparseDesign(matrix).stacked([], self.extra).take_columns(columns)

    def scaled(self, factors: Floats) -> "CodedDesign":
        return CodedDesign(self.dense.scaled(factors), tuple(block.scaled(factors) for block in self.blocks))

    def stacked(self, others: Sequence["CodedDesign"], extra: Floats | None = None) -> "CodedDesign":
        dense = self.dense.stacked([other.dense for other in others])
        below = [rows for rows in (self.extra, extra) if rows is not None]
        blocks = _stacked([each.blocks for each in (self, *others)])
        return CodedDesign(dense, blocks, np.vstack(below) if below else None)

    def _too_large(self, *arguments: Any) -> NoReturn:
        raise TypeError("This would make coded levels dense. Their normal matrix is a `CodedNormal`.")

    gram = gram_times = spreads = outside = extremes = to_array = _too_large


@dataclass(frozen=True)
class BesideCodes(DenseDesign):
    """The dense columns alone, as tuning and the diagnostics see them. The levels' effects are an offset."""

    blocks: Blocks
    effects: Floats
    """That part of each row's offset."""

    def take(self, rows: Indices | slice) -> "BesideCodes":
        blocks = tuple(block.take(rows) for block in self.blocks)
        return BesideCodes(super().take(rows).columns, blocks, self.effects[rows])

    def stacked(self, others: Sequence[DenseDesign], extra: Floats | None = None) -> DenseDesign:
        dense = super().stacked(others, extra)
        parts = [each for each in (self, *others) if isinstance(each, BesideCodes)]
        if extra is not None or len(parts) <= len(others):
            return dense
        effects = np.concatenate([part.effects for part in parts])
        return BesideCodes(dense.columns, _stacked([part.blocks for part in parts]), effects)


def beside_codes(rows: Rows) -> BesideCodes | None:
    """None if the rows have no codes."""
    design = inputs_of(rows).design
    return design if isinstance(design, BesideCodes) else None


def coded(rows: Rows) -> CodedDesign:
    assert isinstance(rows.design, CodedDesign)
    return rows.design


def with_blocks(rows: Rows) -> Rows:
    """On the whole design, with the offset as it is."""
    beside = beside_codes(rows)
    assert beside and isinstance(rows.design, DenseDesign)
    return rows.with_design(CodedDesign(DenseDesign(rows.design.columns), beside.blocks))


def in_full(rows: Rows) -> Rows:
    """On the whole design, with no effects in the offset."""
    return with_blocks(rows if rows.offset is None else with_effects(rows, np.zeros(len(rows.y))))


def with_effects(rows: Rows, effects: Floats) -> Rows:
    """With these in the offset, in place of any before."""
    beside = beside_codes(rows)
    assert beside
    design: Any = replace(beside, effects=effects)
    design = design if rows.design is beside else replace(rows.design, inputs=design)  # type: ignore[type-var]
    offset = effects if rows.offset is None else rows.offset - beside.effects + effects
    return replace(rows, design=design, offset=offset)


def with_own_effects(coef: Floats | None, rows: Rows) -> Rows:
    """With the effects of these coefficients of the blocks in the offset, if there are any."""
    return (
        rows
        if coef is None
        else with_effects(rows, coded(with_blocks(rows)).effects(np.pad(coef, (rows.shape[1], 0))))
    )
