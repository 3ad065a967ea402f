"""The marginal likelihood of a blend's variances and widths, read as a Gaussian process.

Variances are relative to the noise's, which is profiled out. The rows are split into patches of
neighbours that count as independent, so that the cost is linear in the rows.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotri, dtrtrs

from steadfit.arrays import TINY, Floats, Indices, Mask
from steadfit.data.workers import Workers
from steadfit.kernel_model.layout import Layout
from steadfit.kernels import Kernel
from steadfit.linalg import JITTERS, damped_inverse_root
from steadfit.terms.layout import consecutive

# Beyond this ratio of signal to noise, rounding in the kernel matrix would pass for noise.
LARGEST = np.log(1e11)


@dataclass(frozen=True)
class Neighbours:
    """Some rows, on only the axes and terms that vary among them, each with the number of its parameter."""

    rows: Indices
    Z: Floats
    terms: Floats
    of_axes: Indices
    of_terms: Indices

    @classmethod
    def of(cls, layout: Layout, rows: Indices, Z: Any) -> "Neighbours":
        if layout.axes.sparse:
            # Dense rows with the same inner products, which is all that a single width can see.
            sizes, directions = np.linalg.eigh((Z @ Z.T).toarray())
            Z, first = directions * np.sqrt(np.maximum(sizes, 0.0)), np.zeros(len(rows), np.intp)
            return cls(rows, Z, Z, layout.of_axes[first], first)
        terms = layout.axes.terms(Z)
        axes, varied = np.ptp(Z, axis=0) > 0, np.ptp(terms, axis=0) > 0
        return cls(rows, Z[:, axes], terms[:, varied], layout.of_axes[axes], layout.of_terms[varied])

    def take(self, used: Mask) -> "Neighbours":
        return Neighbours(self.rows[used], self.Z[used], self.terms[used], self.of_axes, self.of_terms)


class Patch:
    """The process conditioned on some rows, with a level of its own."""

    def __init__(self, near: Neighbours, logs: Floats, y: Floats, weights: Floats) -> None:
        values, y, weights = np.exp(logs), y[near.rows], weights[near.rows]
        self.near, self.Z, self.terms, self.y, self.weights = near, near.Z, near.terms, y, weights
        self.variances, self.gammas, self.count = values[near.of_terms], values[near.of_axes], len(logs)
        self.broad, self.fine = values[-2:]
        self.scales = self._surfaces(self.Z)
        scaled = self.terms * np.sqrt(self.variances)
        matrix = scaled @ scaled.T
        matrix += self.scales[0]
        matrix += self.scales[1]
        matrix.flat[:: len(y) + 1] += 1 / weights
        self.lower = _cholesky(matrix)
        half = dpotri(self.lower, lower=True)[0]
        half.flat[:: len(y) + 1] /= 2
        self.precision = np.add(half, half.T, order="C")
        # Where noise is faint, products with the inverse lose the digits that solving with the factor keeps.
        self.ones, white = self._whitened(np.column_stack([np.ones(len(y)), y])).T
        self.level_precision = float(self.ones @ self.ones)
        self.level = float(self.ones @ white) / self.level_precision
        self.white = white - self.level * self.ones
        both = np.column_stack([self.ones, self.white])
        sums, self.duals = dtrtrs(self.lower, both, lower=True, trans=1)[0].T
        self.precision -= np.outer(sums, sums / self.level_precision)
        self.sum_of_squares = float(self.white @ self.white)
        self.volume = np.log(self.level_precision) + 2 * float(np.log(self.lower.diagonal()).sum())

    def _whitened(self, columns: Floats) -> Floats:
        return dtrtrs(self.lower, columns, lower=True)[0]

    def _surfaces(self, Z: Floats) -> tuple[Floats, Floats]:
        broad = Kernel("rbf", self.gammas).block(Z, self.Z)
        fine = broad * broad
        fine *= fine
        fine *= self.fine
        broad *= self.broad
        return broad, fine

    def left_out(self, copies: Floats) -> tuple[Floats, Floats]:
        """Each row's residual, and its prediction's variance over the noise's, had one copy been left out."""
        residuals = self.duals / self.weights
        leverage = np.clip(1 - self.precision.diagonal() / self.weights, 0.0, 1 - 1e-12)
        remaining = 1 - leverage / copies
        return residuals / remaining, leverage / self.weights / remaining

    def predict(self, others: Neighbours) -> tuple[Floats, Floats]:
        """Predictions for other rows, and their variances over the noise's."""
        Z, terms = others.Z, others.terms
        cross = sum(self._surfaces(Z)) + (terms * self.variances) @ self.terms.T
        own = (terms * terms) @ self.variances + self.broad + self.fine
        white = self._whitened(cross.T)
        spreads = (
            own - np.einsum("ij,ij->j", white, white) + (1 - self.ones @ white) ** 2 / self.level_precision
        )
        return self.level + self.white @ white, np.maximum(spreads, 0.0)

    def derivatives(self) -> tuple[Floats, Floats, Floats]:
        """With K′ the matrix's derivative by each parameter: tr(PK′), αᵀK′α, and αᵀK′PK′α for each pair."""
        Z, terms, duals, precision = self.Z, self.terms, self.duals, self.precision
        broad, fine = self.scales
        parameters, width = np.arange(self.count), Z.shape[1]
        # These add up the terms and the axes of each parameter.
        by_term = (self.near.of_terms[:, None] == parameters) * self.variances[:, None]
        by_axis = (self.near.of_axes[:, None] == parameters) * self.gammas[:, None]
        # A width's derivative is this matrix times the squared differences, which expand into products.
        steep, squares = 4 * fine, (Z * Z) @ by_axis
        steep += broad
        pulled = steep @ (
            np.column_stack([np.ones(len(Z)), Z, squares[:, used := by_axis.any(axis=0)]]) * duals[:, None]
        )
        moves = (terms * (duals @ terms)) @ by_term + 2 * (Z * pulled[:, 1 : 1 + width]) @ by_axis
        moves[:, used] -= squares[:, used] * pulled[:, :1] + pulled[:, 1 + width :]
        moves[:, -2], moves[:, -1] = broad @ duals, fine @ duals
        steep *= precision
        traces = np.einsum("ij,ij->j", precision @ terms, terms) @ by_term
        traces += 2 * (np.einsum("ij,ij->j", steep @ Z, Z) @ by_axis - steep.sum(axis=0) @ squares)
        traces[-2:] = np.vdot(precision, broad), np.vdot(precision, fine)
        return traces, duals @ moves, moves.T @ precision @ moves


def _cholesky(matrix: Floats) -> Floats:
    """The lower factor. Rounding can leave the matrix short of definite, and its diagonal is then raised."""
    for jitter in (0.0, *JITTERS):
        matrix.flat[:: len(matrix) + 1] *= 1 + jitter
        lower, failed = dpotrf(matrix.T, lower=True)
        if not failed:
            return lower
    raise FloatingPointError("overflow in the kernel matrix")


@dataclass(frozen=True)
class Posterior:
    """All the patches at one choice of the parameters."""

    layout: Layout
    logs: Floats
    patches: list[Patch]
    count: float
    floor: float = 0.0
    """Added to the noise's variance."""

    @property
    def freedom(self) -> float:
        return max(self.count - len(self.patches), 1.0)

    @property
    def sum_of_squares(self) -> float:
        return sum(patch.sum_of_squares for patch in self.patches) + self.freedom * self.floor + 1e-30

    @property
    def misfit(self) -> float:
        """The negative log-likelihood, up to a constant."""
        return (
            float(self.freedom * np.log(self.sum_of_squares) + sum(patch.volume for patch in self.patches))
            / 2
        )

    @property
    def cost(self) -> float:
        """The same with the prior."""
        mean, precision = self.layout.prior
        return self.misfit + float((self.logs - mean) @ precision @ (self.logs - mean)) / 2

    def sums(self, columns: Floats) -> tuple[Floats, Floats]:
        """SᵀPS and SᵀPy/√(yᵀPy) for further columns S of all the rows, with P the precision."""
        rows = np.concatenate([patch.near.rows for patch in self.patches])
        columns, products = columns.take(rows, axis=0), np.empty((len(rows), columns.shape[1]))
        for patch, span in zip(
            self.patches, consecutive([len(each.y) for each in self.patches]), strict=True
        ):
            np.matmul(patch.precision, columns[span], out=products[span])
        duals = np.concatenate([patch.duals for patch in self.patches])
        return columns.T @ products, duals @ columns / self.sum_of_squares**0.5

    def step(self, workers: Workers) -> tuple[Floats, float]:
        """A step by the average information (Gilmour, Thompson and Cullis), and the nats it promises."""
        by_patch = zip(*workers.map(Patch.derivatives, self.patches), strict=True)
        traces, fits, information = (np.sum(parts, axis=0) for parts in by_patch)
        mean, precision = self.layout.prior
        sharpness = self.freedom / self.sum_of_squares
        slope = (traces - sharpness * fits) / 2
        curvature = sharpness * (information - np.outer(fits, fits) / self.sum_of_squares) / 2 + precision
        # On a logarithmic scale, a part that is far too small or too large has a slope but no curvature.
        curvature += np.diag(0.3 * np.abs(slope))
        slope += precision @ (self.logs - mean)
        moving = (self.logs < LARGEST) | (slope > 0)
        root = damped_inverse_root(curvature[np.ix_(moving, moving)])
        step = np.zeros(len(slope))
        step[moving] = -(root @ slope[moving]) @ root
        promise = -float(step @ slope) / 2
        step *= min(1.0, 2.5 / (np.abs(step).max() + TINY))
        return np.minimum(step, LARGEST - self.logs), promise
