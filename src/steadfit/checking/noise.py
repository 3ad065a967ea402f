"""The density of a sound cell's standardised residual: Student's t, averaged over what the sample allows.

Averaging over the degrees of freedom and the scale leaves heavy tails wherever few rows could not rule them
out. Each side gets its own, if the sides differ.
"""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np

from steadfit.arrays import Floats

DF = np.array([1.5, 2.5, 4, 7, 15, 60])
DF_PRIOR = np.array([0.02, 0.06, 0.12, 0.18, 0.22, 0.4])
SCALES = np.array([0.5, 0.62, 0.76, 0.9, 1.05, 1.25, 1.6])
# Densities are tabulated along asinh(residual).
_GRID, _SPACING = np.linspace(-20, 20, 801, retstep=True)
_PRIOR = np.log(np.repeat(DF_PRIOR / len(SCALES), len(SCALES)))


@dataclass(frozen=True)
class Noise:
    logs: Floats
    evidence: float
    """The logarithm of the sample's marginal likelihood."""

    @classmethod
    def fit(cls, residuals: Floats, errors: Floats) -> "Noise":
        """Each residual has the density t(residual) + `errors`, the part that wrong cells give it."""
        at = np.rint((np.arcsinh(residuals).clip(_GRID[0], _GRID[-1]) - _GRID[0]) / _SPACING).astype(np.intp)
        mixed = _students()[at] + errors[:, None] + 1e-200
        below, above = np.array([residuals <= 0, residuals > 0]) @ np.log(mixed)
        posteriors = np.array([below, above, below + above]) + _PRIOR
        totals = np.logaddexp.reduce(posteriors, axis=1)
        evidence = float(np.logaddexp(totals[0] + totals[1], totals[2]))
        alike, laws = math.exp(totals[2] - evidence), np.exp(posteriors - totals[:, None])
        sides = alike * laws[2] + (1 - alike) * laws[:2]
        densities = np.where(_GRID <= 0, *sides @ _students().T) + 1e-200
        # A far residual must not vouch for its own tail, so its own likelihood is divided out again.
        places, first = np.unique(at, return_index=True)
        without = sides[1 * (residuals[first] > 0)] / mixed[first]
        left_out = (without * _students()[places]).sum(axis=1) / without.sum(axis=1) + 1e-200
        return cls(
            np.log(densities) + np.interp(_GRID, _GRID[places], np.log(left_out / densities[places])),
            evidence,
        )

    @classmethod
    def prior(cls) -> "Noise":
        return cls(np.log(_students() @ np.exp(_PRIOR)), 0.0)

    def density(self, residuals: Floats) -> Floats:
        return np.exp(np.interp(np.arcsinh(residuals), _GRID, self.logs))

    def beyond(self, residuals: Floats) -> Floats:
        """About the most that the chance of a larger size can be: as if both tails went on like |z|⁻²."""
        return self.density(residuals) * np.abs(residuals)


@cache
def _students() -> Floats:
    df, scale = np.repeat(DF, len(SCALES)), np.tile(SCALES, len(DF))
    peaks = np.exp([math.lgamma((v + 1) / 2) - math.lgamma(v / 2) for v in df]) / np.sqrt(np.pi * df) / scale
    return np.asarray(peaks * (1 + (np.sinh(_GRID)[:, None] / scale) ** 2 / df) ** (-(df + 1) / 2))
