"""What choosing a loss asks of a smoother: to fit the loss, and give residuals of rows that were left out."""

from dataclasses import dataclass
from statistics import NormalDist
from typing import Protocol

import numpy as np

from steadfit.arrays import TINY, Floats, typical_size
from steadfit.data.rows import Rows
from steadfit.losses import Loss
from steadfit.losses.base import secant
from steadfit.penalties import Penalty


@dataclass(frozen=True)
class Trial:
    loss: Loss
    coef: Floats
    """In the smoother's own form, which `Trials.to_design` reads."""
    strength: float
    left_out: Floats


class Trials(Protocol):
    @property
    def rows(self) -> Rows:
        """The sound rows of the sample on the design's columns, linearised under a link."""

    @property
    def units(self) -> Floats:
        """Of the penalty, for the design's columns."""

    @property
    def counts(self) -> Floats:
        """How many observations each left-out residual stands for."""

    @property
    def plain(self) -> Trial:
        """Squared loss at its best ridge strength."""

    @property
    def crowding(self) -> float:
        """Coefficients for each row, where left-out residuals come from a formula that this strains."""

    def try_loss(self, loss: Loss, start: Floats, strength: float, caution: float = 0.0) -> Trial:
        """The loss must be smooth. It is fitted only as closely as comparing losses needs."""

    def under_penalty(self, trial: Trial, penalty: Penalty) -> tuple[float, Floats]:
        """The best strength of a penalty other than L2, and the design's coefficients under it."""

    def to_design(self, trial: Trial) -> Floats: ...

    def noise_sd(self) -> float:
        """For the published rules."""

    def mean_residual(self, trial: Trial) -> tuple[float, float] | None:
        """The intercept's distance from the mean and its squared t statistic, if fitted rows cannot tell."""


def strength_for(loss: Loss, trials: Trials, residuals: Floats) -> float:
    """The ridge strength that means the same prior under this loss: in proportion to E[ψ²]/E[ψ′]."""
    counts, plain = trials.counts, trials.plain
    _, slope, curvature = loss.terms(residuals)
    curvatures = max(float(counts @ curvature), 0.1 * float(counts @ secant(residuals, slope, curvature)))
    noise = float((counts * slope) @ slope) / curvatures if curvatures > TINY else 0.0
    variance = float(plain.left_out**2 @ counts / counts.sum())
    # A tube that holds every row has no slope to measure; any weak ridge then gives the same fit.
    return plain.strength * (noise / variance or 1e-6)


def rounded_for(loss: Loss, residuals: Floats, counts: Floats) -> Loss:
    """The leave-one-out formula needs curvature, so corners are rounded over many of the residuals."""
    return loss.smoothed(0.6 * typical_size(residuals, counts))


def off_zero(residuals: Floats, least: float) -> Floats:
    """An exact fit leaves no noise to measure, so a faint Gaussian one stands in."""
    if np.abs(residuals).max() > least:
        return residuals
    levels = (np.arange(len(residuals)) + 0.5) / len(residuals)
    return np.array([NormalDist(0.0, least).inv_cdf(level) or least for level in levels])


def strongest(penalty: Penalty, trial: Trial, factor: float) -> float:
    """Where an elastic net's squares weigh `factor` times the trial's ridge. In large units they dominate."""
    return factor * trial.strength / (1 - penalty.l1_share) if 0 < penalty.l1_share < 1 else np.inf
