"""The penalised spline behind `curve`, in mixed-model form.

A natural cubic spline is a line plus Σ γⱼ·Bⱼ(x), where Bⱼ″ is the hat function at inner knot j. Its roughness
∫f″² is γᵀRγ, with R the hats' Gram matrix. For R = LLᵀ the columns B·L⁻ᵀ thus have the roughness as their
ridge penalty, and it stays so when they are rotated or a line is taken from them.
"""

from dataclasses import dataclass

import numpy as np

from steadfit.arrays import Floats
from steadfit.terms.resistant import sound_range

MOST_KNOTS = 20
VALUES_PER_KNOT = 4
FEWEST_KNOTS = 6


@dataclass(frozen=True, eq=False)
class Spline:
    """Columns [1, u, |u − knot|³ …]·weights, where u runs from 0 at `low` to 1 at `high`; straight beyond."""

    low: float
    high: float
    knots: Floats
    weights: Floats

    @classmethod
    def through(cls, values: Floats) -> "Spline":
        """Knots at quantiles of the values, of which far ones are ignored. Two values leave no column."""
        distinct = np.unique(values) if len(values) else np.zeros(1)
        low, high = (float(end[0]) for end in sound_range(distinct[:, None]))
        if not high > low:
            return cls(0.0, 1.0, np.zeros(0), np.zeros((2, 0)))
        u, distinct = ((v[(v >= low) & (v <= high)] - low) / (high - low) for v in (values, distinct))
        count = min(len(distinct), MOST_KNOTS, max(FEWEST_KNOTS, len(u) // VALUES_PER_KNOT))
        knots = np.unique(np.quantile(distinct, np.linspace(0, 1, count)).round(4))
        gaps = np.diff(knots)
        # Second divided differences of |u − knot|³/12 have the hats as their second derivatives.
        differences = np.diff(np.diff(np.eye(len(knots)), axis=0) / gaps[:, None], axis=0) / 12
        gram = np.diag(gaps[:-1] + gaps[1:]) / 3
        gram[1:, :-1] += np.diag(gaps[1:-1]) / 6  # Cholesky reads the lower triangle only.
        cubes = np.linalg.solve(np.linalg.cholesky(gram), differences).T
        line, columns = np.column_stack([np.ones(len(u)), u]), np.abs(u[:, None] - knots) ** 3 @ cubes
        trend = np.linalg.lstsq(line, columns)[0]
        # Uncorrelated with the line and each other, the smoothest first and of unit variance.
        _, sizes, rotation = np.linalg.svd(columns - line @ trend, full_matrices=False)
        weights = np.vstack([-trend, cubes]) @ rotation.T * len(u) ** 0.5 / sizes.max(initial=1e-12)
        return cls(low, high, knots, weights)

    @property
    def width(self) -> int:
        return self.weights.shape[1]

    def columns(self, values: Floats) -> Floats:
        """One row of the result for each column."""
        u = (values - self.low) / (self.high - self.low)
        inside = u.clip(0.0, 1.0)
        distances = np.abs(inside - self.knots[:, None])
        # Each cube goes on along its tangent at the nearer end.
        cubes = distances * distances * (distances + 3 * np.abs(u - inside))
        return self.weights.T @ np.vstack([np.ones(len(u)), u, cubes])
