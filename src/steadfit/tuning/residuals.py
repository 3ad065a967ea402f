"""What a fit says of rows that it did not see."""

from dataclasses import dataclass, replace

import numpy as np

from steadfit.arrays import Floats, Mask, typical_sd, weighted_mean
from steadfit.tuning.constants import FEWEST_LONE, LONE_REACH


@dataclass(frozen=True)
class Residuals:
    y: Floats
    """As given. The next two are on the scale that was fitted."""
    fitted: Floats
    errors: Floats
    spreads: Floats
    """The variance of `fitted` over that of the noise."""
    table: Floats

    @property
    def targets(self) -> Floats:
        return self.fitted + self.errors

    @property
    def studentised(self) -> Floats:
        return self.errors / np.sqrt(1 + self.spreads)


@dataclass(frozen=True)
class LoneRows:
    """How well a kernel predicts rows without near neighbours: those whose spread is over 1.

    Where most rows repeat a neighbour exactly, their residuals say nothing of these.
    """

    size: float
    """The fitted rows' root mean square studentised residual or, if more, the lone rows' typical one."""
    excess: float
    """The variance of the lone rows' studentised residuals over that of all, less 1."""
    most: float
    """The spread of a prediction that is as uncertain as y itself."""

    @classmethod
    def of(cls, residuals: Residuals, counts: Floats, keep: Mask) -> "LoneRows":
        lone, studentised = counts * (residuals.spreads > 2), residuals.studentised
        sd = typical_sd(studentised, counts)
        ratio = typical_sd(studentised, lone) / sd if np.count_nonzero(lone) >= FEWEST_LONE else 1.0
        kept = keep & (counts > 0) if counts @ keep else counts > 0
        return cls(
            max(weighted_mean(studentised[kept] ** 2, counts[kept]) ** 0.5, ratio * sd),
            max(ratio * ratio - 1, 0.0),
            float((residuals.targets[kept].std() / sd) ** 2),
        )

    def calibrated(self, residuals: Residuals) -> Residuals:
        added = np.minimum(self.excess * np.maximum(residuals.spreads - 1, 0.0), self.most)
        return replace(residuals, spreads=residuals.spreads + added)

    def plausible(self, residuals: Residuals, low: float, high: float) -> Mask:
        """The lone rows whose y is between these, and whose miss may be the fit's own."""
        near = (np.abs(residuals.studentised) < LONE_REACH * self.size) | (residuals.spreads > LONE_REACH**2)
        return (residuals.spreads > 1) & near & (residuals.targets >= low) & (residuals.targets <= high)
