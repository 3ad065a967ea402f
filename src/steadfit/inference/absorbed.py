"""Coded levels taken out of a least squares problem, by the theorem of Frisch, Waugh and Lovell.

With X the dense columns, Z the coded ones, G = ZᵀWZ and M = G⁻¹ZᵀWX, the dense coefficients β are those of
X − ZM alone, and the levels' are G⁻¹ZᵀWy − Mβ. A row's leverage is the sum of those in the two parts.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from steadfit.arrays import TINY, Floats, Mask
from steadfit.data.coded import coded
from steadfit.data.dense import DenseDesign
from steadfit.data.rows import Rows, Source, changed, total
from steadfit.inference.hessian import MOST_COLUMNS
from steadfit.inference.results import Reading
from steadfit.linalg import inverse_root, symmetrised
from steadfit.losses import Squared
from steadfit.solvers.levels import ABSORBED, CodedNormal, block_diagonal
from steadfit.solvers.problem import NormalEquations, Problem
from steadfit.solvers.solve import WELL_CONDITIONED

# A ridge of this many times a column's sum of squares keeps its coefficient at zero.
PINNED = 1e40
# A difference of sums is trusted if it keeps this share of them.
KEPT = 1e-5


@dataclass(frozen=True)
class Absorbed:
    """What the levels take out of a least squares problem."""

    data: Source
    normal: CodedNormal
    """With a ridge that holds the reference levels at zero."""
    regressions: Floats
    """A row of coefficients for each dense column, and the last for y."""
    score: Floats
    squares: float
    count: float
    """`score`, `squares` and `count` are XᵀWy, yᵀWy and the total weight."""
    spare: Floats
    """For each coded column, the degrees of freedom of its level's own rows."""

    @classmethod
    def of(cls, data: Source, reading: Reading) -> "Absorbed":
        normal, score, squares, count, counts, first, second = total(data, partial(_sums, reading))
        design, ridge = coded(data.sample(1)), np.zeros(len(score))
        for use, reference in zip(design.uses, design.references, strict=True):
            ridge[reference] = 0.0 if normal.stand_in(use) is None else PINNED * normal.squares[use].sum()
        levels, dense = normal.of_levels().with_ridge(ridge), np.arange(len(score)) < len(normal.gram)
        sides = (*normal.sides, score * ~dense)
        regressions = np.array(
            [levels.solved(each, tol=1e-9)[0] if each.any() else each for each in sides]
        ) * (ridge == 0)
        for block, span in zip(design.blocks, design.spans, strict=True):
            # Kish's effective number, which for a slope is about a third of the rows.
            effective = (
                (first[span] ** 2 / np.maximum(second[span], TINY)).reshape(block.size, -1).min(axis=1)
            )
            counts[span] = effective.repeat(block.depth) * (1 - block.depth / np.maximum(counts[span], 1.0))
        return cls(data, normal.with_ridge(ridge), regressions, score, squares, count, counts)

    def gain(self, tested: Mask, without: Mask) -> float:
        """The sum of squares that the `tested` columns add to all the others but those `without`."""
        pins = PINNED * np.maximum(self.normal.squares, self.normal.squares.mean())
        wider, narrower = (
            self.normal.with_ridge(np.where(pinned, pins, self.normal.ridge)).solved(self.score, tol=1e-9)[0]
            * ~pinned
            for pinned in (without, without | tested)
        )
        change = (wider - narrower) * (self.normal.ridge == 0)
        return float(change @ self.normal.times(change))

    @cached_property
    def inverse(self) -> Any:
        """G⁻¹: dense for several categories, if that is within reach; or else each level's own, in a list."""
        normal, dense = self.normal, len(self.normal.gram)
        if normal.crossed is None or len(normal.ridge) - dense > MOST_COLUMNS:
            return normal.inverses
        # The largest block is eliminated: G⁻¹ = D⁻¹ + U·S⁻¹·Uᵀ, with S the Schur complement of the others.
        largest, matrix = normal.largest, normal.between_levels()
        own = block_diagonal(dense, [each * (at == largest) for at, each in enumerate(normal.inverses)])
        rest = (matrix.diagonal() > 0) & (normal.ridge == 0)
        rest[normal.spans[largest]] = False
        sides = matrix[:, np.flatnonzero(rest)].toarray()
        moves = np.eye(len(rest))[:, rest] - own @ sides
        lengths = np.sqrt(matrix.diagonal()[rest])
        sizes, axes = np.linalg.eigh(moves.T @ sides / lengths / lengths[:, None])
        root = moves @ (axes[:, sizes > ABSORBED] / np.sqrt(sizes[sizes > ABSORBED]) / lengths[:, None])
        return own.toarray() + root @ root.T

    @cached_property
    def unseen_change(self) -> Floats:
        return self.normal.unseen_change()

    @cached_property
    def ranks(self) -> list[float]:
        """The degrees of freedom that each category takes."""
        normal = self.normal
        ranks = [float(np.vdot(*pair)) for pair in zip(normal.inverses, normal.own, strict=True)]
        shared = (
            normal.crossed is not None and (self.unseen_change * normal.squares)[len(normal.gram) :].any()
        )
        if not shared or isinstance(self.inverse, list):
            return ranks
        leverages = (normal.between_levels() * self.inverse).sum(axis=1)  # Nested categories share some.
        return [float(leverages[span].sum()) for span in normal.spans]

    @cached_property
    def within(self) -> partial:
        """From whole rows to what varies within their levels. A column that does not becomes zero."""
        squares = self.normal.gram.diagonal()
        left = squares - np.einsum("ij,ij->i", self.regressions[:-1], self.normal.sides)
        return partial(_within, self.regressions, left > ABSORBED * squares)

    def problem(self, units: Floats) -> Problem:
        """Least squares within levels. It needs no pass if its sums lose few digits by subtraction."""
        normal, varying, dense = self.normal, self.within.args[1], len(units)
        gram = (normal.gram - self.regressions[:-1] @ normal.sides.T) * np.outer(varying, varying)
        score = (self.score[:dense] - normal.sides @ self.regressions[-1]) * varying
        squares, own = self.squares - float(self.regressions[-1] @ self.score), np.flatnonzero(varying)
        precise = (gram.diagonal() >= KEPT * normal.gram.diagonal())[
            own
        ].all() and squares > KEPT * self.squares
        if not precise or inverse_root(gram[np.ix_(own, own)], -WELL_CONDITIONED) is None:
            return Problem(changed(self.data, self.within), Squared(), 0.0, units)
        data = self.data.transformed(self.within)
        sums = NormalEquations(data, np.zeros(dense), symmetrised(gram), score, squares, self.count)
        return Problem(data, Squared(), 0.0, units, normal=sums)

    def rank_beside(self, rows: Rows) -> int:
        """Clustered errors already allow for levels that lie within one group each, as in this sample."""
        found = 0.0
        for block, rank in zip(coded(rows).blocks, self.ranks, strict=True):
            if rows.group is not None:
                groups = np.zeros(block.size, rows.group.dtype)
                groups[block.codes] = rows.group
            found += rank * (rows.group is None or not np.array_equal(groups[block.codes], rows.group))
        return round(found)


def _sums(reading: Reading, rows: Rows) -> tuple:
    """The normal equations; each level's observations; their parts in its variance, and those squared."""
    design, weights = coded(rows), rows.weights
    copies = weights if reading == "frequency" else np.sign(weights)
    members = design.members(copies)
    first: Any = members
    second: Any = members
    if reading != "frequency" or any(block.values is not None for block in design.blocks):
        parts = weights ** {"frequency": 0, "precision": 1, "sampling": 2}[reading]
        first, second = (
            sum(
                np.bincount(places, copies * (parts * values**2) ** power, len(members))
                for _, places, values in design.entries()
            )
            for power in (1, 2)
        )
    return (
        CodedNormal.of(design, weights),
        design.rmatvec(weights * rows.y),
        float((weights * rows.y) @ rows.y),
        rows.weight,
        members.copy(),
        first,
        second,
    )


def _within(regressions: Floats, varying: Any, rows: Rows) -> Rows:
    design = coded(rows)
    columns = np.zeros(design.dense.shape[::-1])
    for at in np.flatnonzero(varying):
        np.subtract(design.dense.to_array()[:, at], design.effects(regressions[at]), out=columns[at])
    return replace(rows, design=DenseDesign(columns), y=rows.y - design.effects(regressions[-1]))
