"""Least squares on dense columns and on categories that are held as codes."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from steadfit.arrays import Floats, Indices
from steadfit.data.rows import Design
from steadfit.solvers.conjugate import conjugate_gradients
from steadfit.terms.layout import consecutive

MOST_PRODUCTS = 5_000
TOL = 1e-11
# A combination of columns with less than this share of its squared length left follows from the levels.
ABSORBED = 1e-10


class LevelEquations:
    """The normal equations for the design's coefficients followed by the effects of each category.

    A category's own block is diagonal, and that of two categories has at most one entry for each row.
    """

    def __init__(
        self, design: Design, codes: Sequence[Indices], sizes: Sequence[int], weights: Floats
    ) -> None:
        self.design, self.codes, self.sizes, self.weights = design, codes, sizes, weights
        self.dense, *self.spans = consecutive([design.shape[1], *sizes])
        self.gram, self.counts = design.gram(weights), self._by_level(weights)
        self.sides = np.zeros((len(self.gram), len(self.counts)))
        columns = design.to_array().T
        for at in np.flatnonzero(self.gram.diagonal()):
            self.sides[at] = self._by_level(weights * columns[at])
        self.crossings = []
        for a, b in combinations(range(len(codes)), 2):
            from scipy.sparse import coo_array  # One category does without this slow import.

            crossing = coo_array((weights, (codes[a], codes[b])), (sizes[a], sizes[b]))
            self.crossings.append((self.spans[a], self.spans[b], crossing, crossing.T))

    def _by_level(self, values: Floats) -> Floats:
        """Zero for the dense columns, then the sum over each level."""
        sums = (np.bincount(codes, values, size) for codes, size in zip(self.codes, self.sizes, strict=True))
        return np.concatenate([np.zeros(self.dense.stop), *sums])

    def effects(self, coef: Floats) -> Floats:
        """What the levels add to each row."""
        first, *others = (coef[span][codes] for span, codes in zip(self.spans, self.codes, strict=True))
        return sum(others, first)

    def score(self, y: Floats) -> Floats:
        score = self._by_level(weighted := self.weights * y)
        score[self.dense] = self.design.rmatvec(weighted)
        return score

    def times(self, coef: Floats) -> Floats:
        image = self.counts * coef + coef[self.dense] @ self.sides
        image[self.dense] = self.gram @ coef[self.dense] + self.sides @ coef
        for a, b, crossing, transposed in self.crossings:
            image[a] += crossing @ coef[b]
            image[b] += transposed @ coef[a]
        return image

    def solved(self, score: Floats, ridge: Floats, start: Floats | None = None) -> tuple[Floats, bool]:
        """The coefficients, and whether conjugate gradients converged on them.

        The preconditioner is exact for the dense columns with the largest category, whose diagonal block is
        eliminated (a Schur complement). So one category takes one step.
        """
        dense, largest = self.dense, self.spans[int(np.argmax(self.sizes))]
        curvatures = self.counts + ridge
        scaling = 1 / np.where(curvatures > 0, curvatures, np.inf)
        means = self.sides[:, largest] * scaling[largest]
        lengths = np.sqrt(np.where(self.gram.diagonal() > 0, self.gram.diagonal(), 1.0))
        schur = self.gram + np.diag(ridge[dense]) - means @ self.sides[:, largest].T
        sizes, axes = np.linalg.eigh(schur / lengths / lengths[:, None])
        root = axes[:, sizes > ABSORBED] / np.sqrt(sizes[sizes > ABSORBED]) / lengths[:, None]

        def preconditioned(left: Floats) -> Floats:
            step = left * scaling
            step[dense] = root @ ((left[dense] - means @ left[largest]) @ root)
            step[largest] -= step[dense] @ means
            return step

        def times(coef: Floats) -> Floats:
            return self.times(coef) + ridge * coef

        enough = TOL**2 * float(score @ preconditioned(score))
        iterates = conjugate_gradients(
            times, preconditioned, score if start is None else score - times(start)
        )
        # They also end where only rounding is left, along a direction that changes no prediction.
        for count, (step, _, squared_length) in enumerate(iterates):  # noqa: B007
            if squared_length <= enough or count == MOST_PRODUCTS:
                break
        return step if start is None else start + step, count < MOST_PRODUCTS
