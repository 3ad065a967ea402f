"""The marginal likelihood of a blend's variances and widths, read as a Gaussian process.

Variances are relative to the noise's, which is profiled out. The rows are split into patches of
neighbours that count as independent, so that the cost is linear in the rows.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotri

from steadfit.arrays import TINY, Floats, Indices, Mask
from steadfit.data.workers import Workers
from steadfit.kernels import Kernel
from steadfit.linalg import damped_inverse_root
from steadfit.terms.layout import consecutive
from steadfit.tuning.smoothers.kernel_layout import Layout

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
        self.precision, log_determinant = _inverse(matrix)
        sums = self.precision.sum(axis=0)
        self.level_precision = float(sums.sum())
        self.level_weights = sums / self.level_precision
        self.precision -= np.outer(sums, self.level_weights)
        self.duals = self.precision @ y
        self.energy = max(float(self.duals @ y), 0.0)
        self.volume = np.log(self.level_precision) + log_determinant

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
        explained = np.einsum("ij,ij->i", cross @ self.precision, cross) + 2 * cross @ self.level_weights
        spreads = np.maximum(own - explained + 1 / self.level_precision, 0.0)
        return cross @ self.duals + self.level_weights @ self.y, spreads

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


def _inverse(matrix: Floats) -> tuple[Floats, float]:
    """With the logarithm of the matrix's determinant."""
    lower, failed = dpotrf(matrix.T, lower=True)
    if failed:
        root = damped_inverse_root(matrix)
        return root.T @ root, -2 * float(np.log(np.abs(root.diagonal())).sum())
    log_determinant = 2 * float(np.log(lower.diagonal()).sum())
    half = dpotri(lower, lower=True, overwrite_c=True)[0]
    half.flat[:: len(half) + 1] /= 2
    return np.add(half, half.T, order="C"), log_determinant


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
    def energy(self) -> float:
        return sum(patch.energy for patch in self.patches) + self.freedom * self.floor + 1e-30

    @property
    def misfit(self) -> float:
        """The negative log-likelihood, up to a constant."""
        return float(self.freedom * np.log(self.energy) + sum(patch.volume for patch in self.patches)) / 2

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
        return columns.T @ products, duals @ columns / self.energy**0.5

    def step(self, workers: Workers) -> tuple[Floats, float]:
        """A step by the average information (Gilmour, Thompson and Cullis), and the nats it promises."""
        by_patch = zip(*workers.map(Patch.derivatives, self.patches), strict=True)
        traces, fits, information = (np.sum(parts, axis=0) for parts in by_patch)
        mean, precision = self.layout.prior
        sharpness = self.freedom / self.energy
        slope = (traces - sharpness * fits) / 2
        curvature = sharpness * (information - np.outer(fits, fits) / self.energy) / 2 + precision
        # On a logarithmic scale, a part that is far too small or too large has a slope but no curvature.
        curvature += np.diag(0.3 * np.abs(slope))
        slope += precision @ (self.logs - mean)
        free = (self.logs < LARGEST) | (slope > 0)
        root = damped_inverse_root(curvature[np.ix_(free, free)])
        step = np.zeros(len(slope))
        step[free] = -(root @ slope[free]) @ root
        promise = -float(step @ slope) / 2
        step *= min(1.0, 2.5 / (np.abs(step).max() + TINY))
        return np.minimum(step, LARGEST - self.logs), promise
