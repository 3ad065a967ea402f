"""The marginal likelihood of a blend's variances and widths, read as a Gaussian process.

Variances are relative to the noise's, which is profiled out. The rows are split into patches of
neighbours that count as independent, so that the cost is linear in the rows.
"""

from dataclasses import dataclass

import numpy as np

from steadfit.arrays import TINY, Floats
from steadfit.kernels import Kernel
from steadfit.linalg import damped_inverse_root
from steadfit.tuning.smoothers.kernel_layout import Layout

# Beyond this ratio of signal to noise, rounding in the kernel matrix would pass for noise.
LARGEST = np.log(1e11)


class Patch:
    """The process conditioned on some rows, with a level of its own."""

    def __init__(self, layout: Layout, logs: Floats, Z: Floats, y: Floats, weights: Floats) -> None:
        self.layout, self.Z, self.terms, self.y, self.weights = layout, Z, layout.axes.terms(Z), y, weights
        self.variances, self.gammas, self.broad, self.fine = layout.parts(logs, Z.shape[1])
        self.scales = self._surfaces(Z)
        scaled = self.terms * np.sqrt(self.variances)
        matrix = scaled @ scaled.T
        matrix += self.scales[0]
        matrix += self.scales[1]
        matrix.flat[:: len(y) + 1] += 1 / weights
        root = damped_inverse_root(matrix)
        self.precision = root.T @ root
        sums = self.precision.sum(axis=0)
        self.level_precision = float(sums.sum())
        self.level_weights = sums / self.level_precision
        self.precision -= np.outer(sums, self.level_weights)
        self.duals = self.precision @ y
        self.energy = max(float(self.duals @ y), 0.0)
        self.volume = np.log(self.level_precision) - 2 * float(np.log(np.abs(root.diagonal())).sum())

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

    def predict(self, Z: Floats) -> tuple[Floats, Floats]:
        """Predictions for other rows, and their variances over the noise's."""
        terms = self.layout.axes.terms(Z)
        cross = sum(self._surfaces(Z)) + (terms * self.variances) @ self.terms.T
        own = (terms * terms) @ self.variances + self.broad + self.fine
        explained = np.einsum("ij,ij->i", cross @ self.precision, cross) + 2 * cross @ self.level_weights
        spreads = np.maximum(own - explained + 1 / self.level_precision, 0.0)
        return cross @ self.duals + self.level_weights @ self.y, spreads

    def derivatives(self) -> tuple[Floats, Floats, Floats]:
        """With K′ the matrix's derivative by each parameter: tr(PK′), αᵀK′α, and αᵀK′PK′α for each pair."""
        Z, terms, duals, precision = self.Z, self.terms, self.duals, self.precision
        broad, fine = self.scales
        squares, width = Z * Z, Z.shape[1]
        # A width's derivative is this matrix times the squared differences, which expand into products.
        steep = 4 * fine
        steep += broad
        pulled = steep @ (np.column_stack([np.ones(len(Z)), Z, squares]) * duals[:, None])
        by_axis = squares * pulled[:, :1] - 2 * Z * pulled[:, 1 : 1 + width] + pulled[:, 1 + width :]
        moves = self.layout.gathered(
            (terms * (self.variances * (duals @ terms))).T,
            -(by_axis * self.gammas).T,
            np.array([broad @ duals, fine @ duals]),
        )
        steep *= precision
        traces = self.layout.gathered(
            self.variances * np.einsum("ij,ij->j", precision @ terms, terms),
            2 * self.gammas * (np.einsum("ij,ij->j", steep @ Z, Z) - steep.sum(axis=0) @ squares),
            np.array([np.vdot(precision, broad), np.vdot(precision, fine)]),
        )
        return traces, moves @ duals, moves @ precision @ moves.T


@dataclass(frozen=True)
class Posterior:
    """All the patches at one choice of the parameters."""

    layout: Layout
    logs: Floats
    patches: list[Patch]
    count: float

    @property
    def freedom(self) -> float:
        return max(self.count - len(self.patches), 1.0)

    @property
    def energy(self) -> float:
        return sum(patch.energy for patch in self.patches) + 1e-30

    @property
    def misfit(self) -> float:
        """The negative log-likelihood, up to a constant."""
        return float(self.freedom * np.log(self.energy) + sum(patch.volume for patch in self.patches)) / 2

    @property
    def cost(self) -> float:
        """The same with the prior."""
        mean, precision = self.layout.prior
        return self.misfit + float((self.logs - mean) @ precision @ (self.logs - mean)) / 2

    def step(self) -> tuple[Floats, float]:
        """A step by the average information (Gilmour, Thompson and Cullis), and the nats it promises."""
        by_patch = zip(*(patch.derivatives() for patch in self.patches), strict=True)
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
