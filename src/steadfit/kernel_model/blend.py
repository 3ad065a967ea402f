"""The self-tuned kernel: straight lines, a curve along each column and a joint surface, added up."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from steadfit.arrays import Floats, Indices
from steadfit.kernels import Kernel, shifted

# Gaussian bumps at these places on a standardised axis add up to any smooth curve along it.
KNOTS = np.linspace(-2.25, 2.25, 6)
BUMP_WIDTH = 0.9
FADING = 2.0
# Tuned coordinates are cut off here, long after the kernel has vanished and before their squares overflow.
FURTHEST = 1e8


@dataclass(frozen=True, eq=False)
class Axes:
    """Standardised coordinates. A skewed column has two: itself and its logarithm."""

    columns: Indices
    """The column that each axis is made from."""
    low: Floats
    high: Floats
    """Beyond these coordinates lines fade away. Sparse rows are cut off at them."""
    anchors: Floats
    bends: Floats
    """An axis with a bend is ln(1 + (x − anchor) / bend), mirrored beyond the anchor."""
    means: Floats
    scales: Floats
    curved: Indices
    """The axes that have a curve of their own."""
    sparse: bool = False
    """Whether rows stay sparse, in which case they are only scaled."""
    knots: tuple[float, ...] = tuple(KNOTS.tolist())
    bump_width: float = BUMP_WIDTH
    fading: float = FADING
    furthest: float = FURTHEST
    shapes: Floats | None = None
    """Rows of rises, falls and frequencies for the last axes, which are bounded.

    With a frequency, an axis is cos(frequency·(x − anchor)). Otherwise it is 1 at the anchor and drops to 0
    with slope `rise` before it and `fall` after it: a peak or, with no fall, a step.
    """

    @property
    def unshaped(self) -> int:
        return len(self.columns) - (0 if self.shapes is None else self.shapes.shape[1])

    def of(self, X: Any) -> Any:
        if self.sparse:
            Z = shifted(as_sparse(X)[:, self.columns], self.means, 1 / self.scales)
            np.clip(Z.data, self.low[Z.indices], self.high[Z.indices], out=Z.data)
            return Z
        X = X[:, self.columns]
        Z = X if isinstance(X, np.ndarray) else X.toarray()
        bent = np.flatnonzero(self.bends)
        offsets = (Z[:, bent] - self.anchors[bent]) / self.bends[bent]
        Z[:, bent] = np.copysign(np.log1p(np.abs(offsets)), offsets)
        if self.shapes is not None:
            Z[:, self.unshaped :] = shaped(Z[:, self.unshaped :] - self.anchors[self.unshaped :], self.shapes)
        Z -= self.means
        with np.errstate(over="ignore"):
            Z /= self.scales
        limit = np.where(np.isinf(self.high), np.inf, self.furthest)
        return np.clip(Z, -limit, limit, out=Z)

    def overshoot(self, Z: Floats) -> Floats:
        """How far each coordinate lies beyond its limits, over the distance between them."""
        return (Z - np.clip(Z, self.low, self.high)) / (self.high - self.low)

    def terms(self, Z: Any) -> Any:
        """A line for each axis, then the bumps of each curved one."""
        if self.sparse:
            return Z
        lines = np.clip(Z, self.low, self.high)
        if (lines != Z).any():
            lines *= np.exp(-((self.fading * self.overshoot(Z)) ** 2))
        bumps = np.exp(-0.5 * ((Z[:, self.curved, None] - np.array(self.knots)) / self.bump_width) ** 2)
        return np.hstack([lines, bumps.reshape(len(Z), len(self.curved) * len(self.knots))])


@dataclass(frozen=True, eq=False)
class Blend:
    """k(a, b) = Σ variance·term(a)·term(b) + broad·s(a, b) + fine·s(a, b)⁴, with s the surface's kernel."""

    axes: Axes
    variances: Floats
    surface: Kernel
    broad: float
    fine: float

    @classmethod
    def plain(cls, kernel: Kernel, origin: Floats, sparse: bool) -> "Blend":
        """The kernel alone, on columns from which `origin` has been subtracted."""
        columns, zeros = np.arange(len(origin)), np.zeros(len(origin))
        means = -origin if kernel.name == "poly" else zeros
        axes = Axes(
            columns, zeros - np.inf, zeros + np.inf, zeros, zeros, means, zeros + 1, columns[:0], sparse
        )
        return cls(axes, zeros, kernel, 1.0, 0.0)

    def block(self, A: Any, B: Any) -> Floats:
        return self.at(A)(B)

    def at(self, A: Any) -> Callable[[Any], Floats]:
        """`block` for many B, with the work on A done once."""
        Z = self.axes.of(A)
        centre = self.surface.centre(Z)
        terms = self.axes.terms(Z) * self.variances if self.variances.any() else None
        return partial(self._block, centre, self.surface.left_factor(Z, centre), terms)

    def _block(self, centre: Floats, left: Any, terms: Any, B: Any) -> Floats:
        Z = self.axes.of(B)
        values = self.surface.of_factors(left, self.surface.right_factor(self.surface.left_factor(Z, centre)))
        if self.fine:
            factor = values * values
            factor *= self.fine * values
            factor += self.broad
            values *= factor
        if terms is not None:
            products = terms @ self.axes.terms(Z).T
            values += products.toarray() if self.axes.sparse else products
        return values

    def diagonal(self, X: Any) -> Floats:
        Z = self.axes.of(X)
        terms = self.axes.terms(Z)
        return (terms * terms) @ self.variances + (self.broad + self.fine) * self.surface.diagonal(Z)


def shaped(offsets: Floats, shapes: Floats) -> Floats:
    rises, falls, frequencies = shapes
    values = np.maximum(1 + np.minimum(offsets * rises, -offsets * falls), 0.0)
    waves = np.flatnonzero(frequencies)
    values[:, waves] = np.cos(offsets[:, waves] * frequencies[waves])
    return values


def as_sparse(X: Any) -> Any:
    from scipy.sparse import csr_array

    return csr_array(X)
