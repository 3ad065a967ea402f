"""A kernel as a design: columns whose inner products are the kernel's, to within a tolerance."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from steadfit.arrays import Floats, Indices
from steadfit.data.dense import DenseDesign
from steadfit.data.expanded import ExpandedDesign, inputs_of
from steadfit.data.rows import Design, Rows
from steadfit.kernel_model.blend import Blend
from steadfit.kernel_model.edges import Edges
from steadfit.kernel_model.lookup import Lookup
from steadfit.kernels import expanded
from steadfit.linalg import JITTERS, damped_inverse_root

# A row whose variance is explained to this share has nothing but rounding left.
EXPLAINED = 1e-13
CANDIDATES = 48
# However dear the centres, the tolerance grows by no more than this factor.
MOST_GROWTH = 30
# Kernel values are made this many at a time, so that they stay in the cache.
CHUNK = 2**16
# The whitener is triangular, so it is applied in bands of so many rows, each only as far as its diagonal.
BAND = 96


def cells_of(design: Design) -> Any:
    """The input columns of a design with an intercept, as an array or, if they are sparse, as CSR."""
    return (design.to_array() if isinstance(design, DenseDesign) else design.matrix)[:, 1:]  # type: ignore[attr-defined]


@dataclass(frozen=True, eq=False)
class LowRank:
    """The span of a kernel's functions at some centres (Nyström's approximation)."""

    kernel: Blend
    centres: Any
    jitters: tuple[float, ...] = JITTERS
    edges: Edges | None = None
    lookups: tuple[Lookup, ...] = ()
    """Their sum is the rows' offset."""

    @cached_property
    def whitener(self) -> Floats:
        """Makes the functions orthonormal, so that a ridge penalty is the kernel's norm."""
        return damped_inverse_root(self.kernel.block(self.centres, self.centres), self.jitters)

    @cached_property
    def _at_centres(self) -> Callable[[Any], Floats]:
        return self.kernel.at(self.centres)

    @property
    def rank(self) -> int:
        return int(self.centres.shape[0])

    def expand(self, rows: Rows) -> Rows:
        if isinstance(rows.design, ExpandedDesign):
            return rows
        design: DenseDesign = ExpandedDesign(self.columns(cells_of(rows.design)), rows.design)
        return self.with_offset(replace(rows, design=design))

    def with_offset(self, rows: Rows) -> Rows:
        if not self.lookups:
            return rows
        effects = self.looked_up(cells_of(inputs_of(rows).design))
        return replace(rows, offset=effects if rows.offset is None else rows.offset + effects)

    def looked_up(self, X: Any) -> Floats:
        return sum((lookup.of(X) for lookup in self.lookups), np.zeros(X.shape[0]))

    def unresolved(self, rows: Rows, strength: float) -> Floats:
        """The kernel's variance that the centres leave in expanded rows, over that of the noise."""
        columns = rows.design.to_array()[:, 1:]
        whole = self.kernel.diagonal(cells_of(inputs_of(rows).design))
        return np.maximum(whole - np.einsum("ij,ij->i", columns, columns), 0.0) / strength

    def columns(self, X: Any) -> Floats:
        columns = np.empty((1 + self.rank, X.shape[0]))
        columns[0] = 1.0
        for chunk in self._chunks(X):
            values = self._values(X[chunk])
            for first in range(0, self.rank, BAND):
                last = first + BAND
                np.matmul(self.whitener[first:last, :last], values[:last], out=columns[1:][first:last, chunk])
        return columns

    def combined(self, X: Any, weights: Floats) -> Floats:
        """Σ weight·k(centre, x) for each row, with the centres along the last axis of `weights`."""
        sums = np.zeros((X.shape[0], *weights.shape[:-1]))
        for chunk in self._chunks(X):
            sums[chunk] = (weights @ self._values(X[chunk])).T
        return sums

    def _values(self, X: Any) -> Floats:
        return self.edges.continued(self._at_centres, expanded(X)) if self.edges else self._at_centres(X)

    def _chunks(self, X: Any) -> list[slice]:
        step = max(512, CHUNK // max(self.rank, 1))
        return [slice(first, first + step) for first in range(0, X.shape[0] if self.rank else 0, step)]


@dataclass(frozen=True)
class Tolerance:
    """When further centres stop paying."""

    variance: float = 0.0
    """The variance, averaged over the rows, that may be left out."""
    resolution: float = 0.0
    """The variance under which the data cannot tell a single direction from noise."""
    cheap: float = np.inf
    """Past this many centres, `variance` grows as their cost does."""

    def met(self, left_out: float, largest: float, count: int) -> bool:
        """A ridge fit shrinks faint directions, so leaving them out costs only a part of their variance."""
        if count <= self.cheap:
            return left_out * largest <= self.variance * (largest + self.resolution)
        doubling = min(left_out, count * largest / 3)  # About what as many centres again would explain.
        allowed = self.variance * min((count / self.cheap) ** 2, MOST_GROWTH)
        return doubling * largest <= allowed * (largest + self.resolution)


def choose_centres(
    kernel: Blend, X: Any, weights: Floats, tolerance: Tolerance, most: int, seed: int
) -> LowRank:
    """Randomly pivoted Cholesky: rows are drawn in proportion to their variance not yet explained."""
    random, shares = np.random.default_rng(seed), weights / weights.sum()
    unexplained = kernel.diagonal(X)
    least = EXPLAINED * unexplained
    factor = np.empty((min(most, len(shares)), len(shares)))
    chosen: list[int] = []
    at_rows = kernel.at(X)
    while len(chosen) < len(factor) and (reached := (shares * unexplained).cumsum())[-1] > 0:
        draws = (np.arange(CANDIDATES) + random.random(CANDIDATES)) / CANDIDATES
        drawn = random.permutation(reached.searchsorted(draws * reached[-1]))
        drawn = drawn[np.sort(np.unique(drawn, return_index=True)[1])]
        known = factor[: len(chosen)]
        residual = at_rows(X[drawn]).T - known[:, drawn].T @ known
        unexplained[drawn] = residual[np.arange(len(drawn)), drawn]
        kept = _distinct(residual[:, drawn], least[drawn])[: len(factor) - len(chosen)]
        new = damped_inverse_root(residual[np.ix_(kept, drawn[kept])]) @ residual[kept]
        factor[len(chosen) : len(chosen) + len(kept)] = new
        chosen += drawn[kept].tolist()
        squares = new * new
        unexplained -= squares.sum(axis=0)
        unexplained[drawn[kept]] = 0.0
        unexplained[unexplained <= least] = 0.0
        squares[:, drawn[kept]] *= tolerance.cheap > len(chosen)  # A centre's own row flatters it.
        latest = (squares[len(kept) // 2 :] @ shares).mean() if len(kept) else 0.0
        if latest and tolerance.met(float(shares @ unexplained), float(latest), len(chosen)):
            break
    return LowRank(kernel, X[np.array(chosen, dtype=np.intp)])


def _distinct(residual: Floats, least: Floats) -> Indices:
    """The candidates that still have a good part of their variance after those before them."""
    needed = np.maximum(least, 0.1 * residual.diagonal())
    factor, kept = np.zeros_like(residual), []
    for candidate in range(len(residual)):
        rest = residual[candidate] - factor[:, candidate] @ factor
        if rest[candidate] > needed[candidate]:
            factor[candidate] = rest / np.sqrt(rest[candidate])
            kept.append(candidate)
    return np.array(kept, dtype=np.intp)
