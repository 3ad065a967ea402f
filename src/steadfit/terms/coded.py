"""Categories that are held as codes, in the encoding.

The model looks up each level's effect and slopes, and has them as cells. So in the matrix a term with such a
category has a few columns, of which one for each use has the coefficient 1, and the others 0.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from steadfit.arrays import Floats, Indices
from steadfit.data.coded import Blocks, CodedBlock
from steadfit.data.kinds import Columns
from steadfit.terms.columns import is_large
from steadfit.terms.encoding import Encoding
from steadfit.terms.formula import Factor
from steadfit.terms.spline import MOST_KNOTS


def with_codes(encoding: Encoding, rows: int, quantiles: int, in_products: bool) -> Encoding:
    """Marks the large categories, with cells for so many quantiles. Of two in a product, only the larger."""
    columns = {column.name: column for column in encoding.columns}
    large = [column for column in encoding.columns if is_large(len(column.levels), rows)]
    for column in sorted(large, key=lambda column: -len(column.levels)):
        own = Factor(column.name)
        others = [[f for f in term if f != own] for term in encoding.layout.terms if own in term]
        if any(columns[factor.column].coded or not in_products for term in others for factor in term):
            continue
        uses = sum(
            math.prod(MOST_KNOTS if f.bent else columns[f.column].width for f in term) for term in others
        )
        columns[column.name] = replace(column, effects=np.zeros(quantiles * uses * (len(column.levels) + 1)))
    return replace(encoding, columns=tuple(columns.values())) if large else encoding


def blocks_of(encoding: Encoding, table: Columns, cells: Floats) -> Blocks:
    """These rows' blocks of the design. The last level of each is for labels that the fit never saw."""
    found, ones = [], None
    for column in encoding.coded:
        size, values = len(column.levels) + 1, None
        if any(len(term) > 1 and Factor(column.name) in term for term in encoding.formula):
            ones = _with_ones(encoding, cells) if ones is None else ones
            values = ones.T[encoding.layout.coded_columns(column.name)[0]]
        codes = column.codes(table[column.name])
        found.append(CodedBlock(np.where(codes < 0, size - 1, codes), values, size, column.reference))
    return tuple(found)


def _with_ones(encoding: Encoding, cells: Floats) -> Floats:
    """The matrix if every effect were 1, which is what multiplies them."""
    filled = np.array(encoding.filled(cells))
    for column in encoding.coded:
        filled[:, encoding.places[column.name][1]] = 1.0
    return encoding.expanded(filled)


def level_variances(encoding: Encoding, table: Columns, cells: Floats) -> tuple[Floats | float, float]:
    """What doubt about the coded effects adds to each row's variance; and their main effects', on average."""
    own: Any = 0.0
    usual = 0.0
    for column, block in zip(encoding.coded, blocks_of(encoding, table, cells), strict=True):
        variances = column.variances.reshape(-1, block.size)[: block.depth].T
        own += block.spreads(variances[:, None] * np.eye(block.depth))
        usual += float(variances[:-1, 0] @ column.shares) * ((Factor(column.name),) in encoding.layout.spans)
    return own, usual


@dataclass(frozen=True)
class ByLevel:
    """Results as they would be with a 0/1 column for each level.

    Values `of_levels` run through the coded categories, within each through its levels, and then its uses.
    """

    encoding: Encoding

    @cached_property
    def dummies(self) -> Encoding:
        none = np.zeros(0)
        columns = tuple(replace(each, effects=none, variances=none) for each in self.encoding.columns)
        return replace(self.encoding, columns=columns) if self.encoding.coded else self.encoding

    @cached_property
    def names(self) -> list[str]:
        return [*self.dummies.layout.names, *self.encoding.names[self.encoding.layout.width :]]

    @cached_property
    def uses(self) -> list[Indices]:
        """`TermLayout.coded_columns` of each."""
        return [self.encoding.layout.coded_columns(column.name) for column in self.encoding.coded]

    @cached_property
    def sources(self) -> Indices:
        """For each column, its place among those of the matrix followed by the values `of_levels`."""
        layout, first = self.encoding.layout, len(self.encoding.names)
        found = {term: layout.numbered(term) for term in layout.terms}
        for column, uses in zip(self.encoding.coded, self.uses, strict=True):
            levels, depth = np.arange(len(column.levels)), uses.shape[1]
            for term in (term for term in found if Factor(column.name) in term):
                axis = term.index(Factor(column.name))
                use = uses[0].searchsorted(found[term].take(0, axis))
                found[term] = np.moveaxis(first + np.add.outer(levels * depth, use), 0, axis)
            first += len(levels) * depth
        gaps = np.arange(layout.width, len(self.encoding.names))
        return np.concatenate([*(each.ravel() for each in found.values()), gaps])

    @cached_property
    def columns(self) -> Indices:
        """For each column, the one of the matrix that stands for it."""
        own = [
            np.tile(uses[0], len(each.levels))
            for each, uses in zip(self.encoding.coded, self.uses, strict=True)
        ]
        return np.concatenate([np.arange(len(self.encoding.names)), *own])[self.sources]

    def values(self, stated: Floats, of_levels: Floats | None = None) -> Floats:
        """From the last axis of `stated`, which may begin with an intercept. By default, levels get NaN."""
        if not self.encoding.coded:
            return stated
        first = stated.shape[-1] - len(self.encoding.names)
        if of_levels is None:
            of_levels = np.full((*stated.shape[:-1], len(self.sources)), np.nan)
        places = np.append(np.arange(first), first + self.sources)
        return np.concatenate([stated, of_levels], axis=-1)[..., places]

    def coefficients(self, stated: Floats) -> Floats:
        """From the model's own stated coefficients."""
        slopes = stated[..., stated.shape[-1] - len(self.encoding.names) :] if self.encoding.coded else stated
        own = [
            np.einsum("ck,...cu->...ku", column.lookups[:, :-1], slopes[..., uses]).reshape(
                *stated.shape[:-1], -1
            )
            for column, uses in zip(self.encoding.coded, self.uses, strict=True)
        ]
        return self.values(stated, np.concatenate(own, axis=-1)) if own else stated

    def restating(self, contrasts: Floats) -> list[Floats]:
        """For each category: from a level's fitted coefficients to its stated ones, as by `contrasts`."""
        first = len(contrasts) - len(self.encoding.names)
        # A use's coefficient moves only between the columns of its own cell.
        return [contrasts[first + uses[: uses.shape[1]].T, first + uses.diagonal()] for uses in self.uses]
