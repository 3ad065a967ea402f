"""The columns of the matrix that each term makes."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, combinations, pairwise, product

import numpy as np

from steadfit.arrays import Floats, Indices
from steadfit.terms.blocks import Block
from steadfit.terms.columns import Column
from steadfit.terms.formula import Factor, Term

MAX_COLUMNS = 50_000
MAX_CELLS = 500_000_000


@dataclass(frozen=True)
class TermLayout:
    """A term has a column for each choice of one from every factor, the last factor changing fastest.

    Products are made of centred numbers. Otherwise one with a year would be all but a multiple of its other
    factor, and any penalty would hide the difference.
    """

    terms: tuple[Term, ...]
    places: dict[str, tuple[Column, slice]]
    """Each input column, with its span of the cells."""

    @cached_property
    def spans(self) -> dict[Term, slice]:
        widths = [math.prod(self._shape(term)) for term in self.terms]
        return dict(zip(self.terms, consecutive(widths), strict=True))

    @cached_property
    def width(self) -> int:
        return max((span.stop for span in self.spans.values()), default=0)

    @cached_property
    def names(self) -> list[str]:
        return [":".join(parts) for term in self.spans for parts in product(*map(self._names, term))]

    @property
    def main_effects(self) -> dict[Factor, slice]:
        """The terms of one factor, but for the bends of curves."""
        return {term[0]: span for term, span in self.spans.items() if len(term) == 1 and not term[0].bent}

    @property
    def blocks(self) -> tuple[Block, ...]:
        return tuple(
            Block("curve" if _bent(term) else "levels", span)
            for term, span in self.spans.items()
            if span.stop > span.start and (_bent(term) or all(self._input(factor).dummies for factor in term))
        )

    def matrix(self, cells: Floats, carried: int, first_row: int) -> Floats:
        """The terms, and then the last `carried` columns of the cells."""
        count, width = len(cells), self.width
        check_width(width)
        check_cells(count * width)
        values = {}
        for factor in dict.fromkeys(factor for term in self.terms for factor in term):
            own = cells[:, self.places[factor.column][1]].T.astype(float, copy=False)
            own = own if factor.plain else factor.checked(own[0], first_row)[None]
            values[factor] = factor.spline.columns(own[0]) if factor.spline else own
        matrix = np.empty((width + carried, count))
        matrix[width:] = cells[:, cells.shape[1] - carried :].T
        for term, span in self.spans.items():
            centres = self.centres(term)
            columns, *others = (
                values[factor] - centres[axis] if axis in centres else values[factor]
                for axis, factor in enumerate(term)
            )
            for other in others:
                columns = (columns[:, None] * other).reshape(len(columns) * len(other), count)
            matrix[span] = columns
        return matrix.T

    def coded_columns(self, name: str) -> Indices:
        """The columns of a coded category's terms: a row for each of its cells, and a column for each use."""
        own = [(term, term.index(Factor(name))) for term in self.terms if Factor(name) in term]
        cells = self.places[name][0].width
        return np.hstack([np.moveaxis(self.numbered(term), axis, 0).reshape(cells, -1) for term, axis in own])

    def numbered(self, term: Term) -> Indices:
        """The term's columns, with an axis for each factor."""
        return np.arange(self.spans[term].start, self.spans[term].stop).reshape(self._shape(term))

    @cached_property
    def references(self) -> set[int]:
        """The columns whose coefficient `contrasts` makes zero."""
        probe = np.random.default_rng(0).random(1 + self.width)
        return set(np.flatnonzero(self.contrasts(probe)[1:] == 0).tolist())

    def contrasts(self, values: Floats) -> Floats:
        """Restate [intercept, *slopes], along the first axis, against each category's most common level.

        That level's coefficients move to the term without the category, where there is one, so predictions
        stay the same. Products become those of the numbers as given, not centred.
        A covariance matrix C becomes `contrasts(contrasts(C).T)`.
        """
        restated = np.array(values, np.float64, order="C")
        spans = {(): slice(-1, 0)} | self.spans

        def part(term: Term) -> Floats:
            own = restated[spans[term].start + 1 : spans[term].stop + 1]
            return own.reshape((*self._shape(term), *restated.shape[1:]))

        for term in sorted(self.terms, key=len):
            centres = self.centres(term)
            for axes in _subsets(list(centres)):
                factor_out = math.prod(-centres[axis] for axis in axes)
                part(_without(term, axes))[...] += factor_out * part(term).squeeze(axes)
        for term in sorted(self.terms, key=len, reverse=True):
            for axis, factor in enumerate(term):
                if self._input(factor).dummies and (lower := _without(term, (axis,))) in spans:
                    reference = part(term).take([self._input(factor).reference], axis)
                    part(term)[...] -= reference
                    part(lower)[...] += reference.squeeze(axis)
        return restated

    def centres(self, term: Term) -> dict[int, float]:
        """By the factor's place. A factor is centred only if the model has every term that this implies."""
        centres: dict[int, float] = {}
        for axis, factor in enumerate(term if len(term) > 1 else ()):
            implied = (_without(term, axes) for axes in _subsets([*centres, axis]))
            if factor.centre and all(not lower or lower in self.spans for lower in implied):
                centres[axis] = factor.centre
        return centres

    def _input(self, factor: Factor) -> Column:
        return self.places[factor.column][0]

    def _shape(self, term: Term) -> list[int]:
        return [(factor.spline or self._input(factor)).width for factor in term]

    def _names(self, factor: Factor) -> list[str]:
        if factor.spline:
            return [f"{factor.name}[{at + 1}]" for at in range(factor.spline.width)]
        return self._input(factor).names if factor.plain else [factor.name]


def _bent(term: Term) -> bool:
    return any(factor.bent for factor in term)


def _without(term: Term, axes: tuple[int, ...]) -> Term:
    return tuple(factor for axis, factor in enumerate(term) if axis not in axes)


def _subsets(axes: list[int]) -> Iterator[tuple[int, ...]]:
    return (chosen for size in range(len(axes)) for chosen in combinations(axes, size + 1))


def consecutive(widths: list[int]) -> list[slice]:
    return [slice(*ends) for ends in pairwise(accumulate(widths, initial=0))]


def check_cells(cells: int) -> None:
    if cells > MAX_CELLS:
        raise ValueError(f"terms: they would expand to over {MAX_CELLS:,} cells, which is the limit.")


def check_width(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise ValueError(f"X has {columns:,} columns, counting each level; the limit is {MAX_COLUMNS:,}.")
