"""The normal matrix of a design with coded blocks, which is never dense, and systems in it."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np

from steadfit.arrays import TINY, Floats, Mask
from steadfit.data.coded import CodedDesign
from steadfit.data.rows import Rows, gram_of, total
from steadfit.linalg import damped_inverse_root, independent_columns
from steadfit.solvers.conjugate import Unformed, conjugate_gradients
from steadfit.terms.layout import consecutive

MOST_PRODUCTS = 5_000
TOL = 1e-11
# A combination of columns with less than this share of its squared length left follows from the levels.
ABSORBED = 1e-11


@dataclass
class CodedNormal(Unformed):
    """Xᵀ·diag(weights)·X + diag(ridge), by its parts."""

    gram: Floats
    """Of the dense columns."""
    sides: Floats
    """Between those and all columns, but zero among themselves."""
    own: list[Floats]
    """`CodedBlock.gram` of each block."""
    crossed: Any
    """Between different blocks: the upper part as a sparse matrix, with at most an entry for each row."""
    ridge: Floats
    lightest: float
    extra: tuple[Floats, Floats] | None = None
    """Rows that span many levels, and their weights."""

    @classmethod
    def of(cls, design: CodedDesign, weights: Floats) -> "CodedNormal":
        (count, dense), width, lightest = design.dense.shape, design.shape[1], weights.min(initial=0.0)
        weights, below = np.split(weights, [count])
        (gram,), sides = total(Rows(design.dense, weights, weights), gram_of), np.zeros((dense, width))
        columns = design.dense.to_array().T
        for at in np.flatnonzero(gram.any(axis=0)):
            weighted = weights * columns[at]
            sides[at, dense:] = np.concatenate([block.rmatvec(weighted) for block in design.blocks])
        own, crossed, extra = [block.gram(weights) for block in design.blocks], None, None
        if len(design.blocks) > 1:
            from scipy.sparse import coo_array  # One category does without this slow import.

            pairs = [
                (weights * a[2] * b[2], a[1], b[1])
                for a, b in combinations(design.entries(), 2)
                if a[0] != b[0]
            ]
            cells, *places = pairs[0] if len(pairs) == 1 else map(np.concatenate, zip(*pairs, strict=True))
            crossed = coo_array((cells, tuple(places)), (width, width))
        if (rows := design.extra) is not None:
            # Those of a penalty or a constraint are heavy, and belong in the parts that precondition.
            local = (np.count_nonzero(rows, axis=1) == 1) | ~rows[:, dense:].any(axis=1)
            gram = gram + (rows[local, :dense].T * below[local]) @ rows[local, :dense]
            diagonal, extra = below[local] @ rows[local] ** 2, (rows[~local], below[~local])
            own = [_with_diagonal(each, diagonal[span]) for each, span in zip(own, design.spans, strict=True)]
        return cls(gram, sides, own, crossed, np.zeros(width), float(lightest), extra)

    def __add__(self, other: "CodedNormal") -> "CodedNormal":
        own = [mine + theirs for mine, theirs in zip(self.own, other.own, strict=True)]
        crossed = None if self.crossed is None else self.crossed + other.crossed
        lightest = min(self.lightest, other.lightest)
        return CodedNormal(
            self.gram + other.gram, self.sides + other.sides, own, crossed, self.ridge, lightest
        )

    def with_ridge(self, ridge: Floats) -> "CodedNormal":
        return replace(self, ridge=ridge)

    def of_levels(self) -> "CodedNormal":
        """With the dense columns zeroed."""
        return replace(self, gram=0 * self.gram, sides=0 * self.sides)

    @cached_property
    def spans(self) -> list[slice]:
        return consecutive([len(self.gram), *(each.shape[0] * each.shape[1] for each in self.own)])[1:]

    @cached_property
    def squares(self) -> Floats:  # type: ignore[override]
        return np.concatenate([self.gram.diagonal(), *(each.diagonal(0, 1, 2).ravel() for each in self.own)])

    @property
    def definite(self) -> bool:
        simple = self.crossed is None and self.own[0].shape[1] == 1
        bent = self.diagonal()[len(self.gram) :].min() > 0
        return bool((simple or self.lightest >= 0) and bent and self._eliminated[3])

    def times(self, vector: Floats) -> Floats:
        dense = len(self.gram)
        image = self.ridge * vector + vector[:dense] @ self.sides
        image[:dense] += self.gram @ vector[:dense] + self.sides @ vector
        for each, span in zip(self.own, self.spans, strict=True):
            image[span] += _each_times(each, vector[span])
        if self.crossed is not None:
            image += self.crossed @ vector + self._transposed @ vector
        if self.extra:
            image += (self.extra[1] * (self.extra[0] @ vector)) @ self.extra[0]
        return image

    def between_levels(self) -> Any:
        """As a sparse matrix, without the dense columns' cells and the ridge."""
        matrix = block_diagonal(len(self.gram), self.own)
        return matrix if self.crossed is None else matrix + self.crossed + self._transposed

    def to_array(self) -> Floats:
        matrix, dense = self.between_levels().toarray() + np.diag(self.ridge), len(self.gram)
        matrix[:dense] += self.sides
        matrix[:, :dense] += self.sides.T
        matrix[:dense, :dense] += self.gram
        return matrix

    @cached_property
    def inverses(self) -> list[Floats]:
        """Generalised inverses of each level's own block."""
        found = []
        for each, span in zip(self.own, self.spans, strict=True):
            each = _with_diagonal(each, self.ridge[span])
            diagonal = each.diagonal(0, 1, 2)
            scaling = np.where(diagonal > TINY, diagonal, np.inf) ** -0.5
            scaling = scaling[:, None] * scaling[:, :, None]
            alone = each.shape[1] == 1
            found.append(
                scaling if alone else scaling * np.linalg.pinv(each * scaling, ABSORBED, hermitian=True)
            )
        return found

    @property
    def largest(self) -> int:
        return int(np.argmax([each.size for each in self.own]))

    @property
    def root(self) -> Floats:
        """R with RᵀR the dense columns' part of the inverse, as if the largest block were the only one."""
        return self._eliminated[2]

    @cached_property
    def _transposed(self) -> Any:
        return self.crossed.T

    @cached_property
    def _eliminated(self) -> tuple[slice, Floats, Floats, bool]:
        """The largest block, the dense columns' regression on it, and the root of their Schur complement."""
        span, gram = self.spans[at := self.largest], self.gram + np.diag(self.ridge[: len(self.gram)])
        means = _each_times(self.inverses[at], self.sides[:, span])
        lengths = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1.0))
        sizes, axes = np.linalg.eigh((gram - means @ self.sides[:, span].T) / lengths / lengths[:, None])
        root = axes[:, sizes > ABSORBED] / np.sqrt(sizes[sizes > ABSORBED]) / lengths[:, None]
        return span, means, root.T, sizes.min(initial=0.0) > -ABSORBED

    def _preconditioned(self, left: Floats) -> Floats:
        (largest, means, root, _), dense = self._eliminated, len(self.gram)
        parts = (_each_times(each, left[span]) for each, span in zip(self.inverses, self.spans, strict=True))
        step = np.concatenate([(root @ (left[:dense] - means @ left[largest])) @ root, *parts])
        step[largest] -= step[:dense] @ means
        return step

    def solved(self, score: Floats, start: Floats | None = None, tol: float = TOL) -> tuple[Floats, bool]:
        """A solution, and whether conjugate gradients converged on it. One block takes one step."""
        enough = tol**2 * float(score @ (first := self._preconditioned(score)))
        if self.crossed is None and not self.extra:
            return first + self._preconditioned(
                score - self.times(first)
            ), True  # Refined once, for rounding.
        left = score if start is None else score - self.times(start)
        iterates = conjugate_gradients(self.times, self._preconditioned, left)
        # They also end where only rounding is left, along a direction that changes no prediction.
        for count, (step, _, squared_length) in enumerate(iterates):  # noqa: B007
            if squared_length <= enough or count == MOST_PRODUCTS:
                break
        return step if start is None else start + step, count < MOST_PRODUCTS

    def step(self, score: Floats) -> Floats:
        """As exact as a step of Newton's or the interior point method needs to be."""
        return self.solved(score, tol=1e-8)[0]

    def stand_in(self, use: slice) -> Floats | None:
        """The dense coefficients that do what a 1 in all these columns would, if there are such."""
        sums, squares, dense = self.sides[:, use].sum(axis=1), self.squares[use].sum(), len(self.gram)
        alone = np.isclose(sums, squares, 1e-12, 0) & np.isclose(self.gram.diagonal(), squares, 1e-12, 0)
        if alone.any() and squares:
            return np.eye(1, dense, int(alone.argmax()))[0]
        kept, found = independent_columns(self.gram), np.zeros(dense)
        root = damped_inverse_root(self.gram[np.ix_(kept, kept)])
        found[kept] = (root @ sums[kept]) @ root
        return found if squares - found @ sums < ABSORBED * squares else None

    def against_references(self, design: CodedDesign, coef: Floats) -> Floats:
        """The same fit with zero for each reference level, where the dense columns can make up for that."""
        coef = coef.copy()
        for use, reference in zip(design.uses, design.references, strict=True):
            if (stand_in := self.stand_in(use)) is not None:
                coef[: len(stand_in)] += coef[reference] * stand_in
                coef[use] -= coef[reference]
        return coef

    def unseen_change(self) -> Floats:
        """A random change of the coefficients that changes no fitted value."""
        sizes = np.where(self.diagonal() > 0, self.diagonal(), 1.0) ** -0.5
        probe = np.random.default_rng(0).uniform(1, 2, len(sizes)) * sizes
        change = probe - self.solved(self.times(probe), tol=1e-10)[0]
        return np.where(np.abs(change) > 1e-6 * sizes, change, 0.0)


def is_told(contrasts: Any, unseen_change: Floats) -> Mask:
    """Whether each has the same value in all fits that predict alike. They may be a sparse matrix."""
    return np.abs(contrasts @ unseen_change) <= 1e-5 * (abs(contrasts) @ np.abs(unseen_change))


def block_diagonal(skipped: int, blocks: list[Floats]) -> Any:
    """A sparse matrix with `skipped` empty rows and columns, and then these stacks of square blocks."""
    from scipy import sparse

    parts = [sparse.bsr_array((each, np.arange(len(each)), np.arange(len(each) + 1))) for each in blocks]
    return sparse.csr_array(sparse.block_diag([sparse.coo_array((skipped, skipped)), *parts]))


def _with_diagonal(blocks: Floats, diagonal: Floats) -> Floats:
    return blocks + diagonal.reshape(len(blocks), -1, 1) * np.eye(blocks.shape[1])


def _each_times(blocks: Floats, vectors: Floats) -> Floats:
    """A block-diagonal matrix times vectors that lie along the last axis."""
    if blocks.shape[1] == 1:
        return vectors * blocks.ravel()
    by_level = vectors.reshape(*vectors.shape[:-1], *blocks.shape[:2])
    return np.einsum("kij,...kj->...ki", blocks, by_level).reshape(vectors.shape)
