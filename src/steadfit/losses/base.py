"""What a loss must provide."""

import math
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from steadfit.arrays import Floats, Mask
from steadfit.settings import Setting

Terms = tuple[Floats, Floats, Floats]


@dataclass
class Loss(Setting):
    """A function L(e) of the residual, and the noise density exp(−βL)/Z that it stands for."""

    tunable: ClassVar[str | None] = None
    """The parameter that may be "auto" or a rule's name."""
    redescending: ClassVar[bool] = False
    """Whether far rows lose all pull."""
    bounded: ClassVar[bool] = False
    """Whether the value levels off, so that no noise density belongs to it."""
    is_deviance: ClassVar[bool] = False
    """Whether it is a `Family`'s: a function of y and its mean, and not of their difference alone."""
    is_plain: ClassVar[bool] = False
    """Least squares or a family: its fit is the mean under any noise, and needs no tuning."""

    def terms(self, residuals: Floats) -> Terms:
        """Value, slope and curvature at each residual."""
        raise NotImplementedError

    def log_normaliser(self, beta: float) -> float:
        """ln Z, where Z is the integral of exp(−βL)."""
        raise NotImplementedError

    def span(self, scale: float) -> tuple[float, float]:
        """Bounds of the tunable parameter for noise of this scale, the end nearest squared loss first."""
        raise NotImplementedError

    @property
    def convex(self) -> bool:
        return True

    @property
    def rough(self) -> bool:
        """Whether the curvature is unbounded somewhere, so that Newton's method needs `smoothed`."""
        return False

    @property
    def level_of_y(self) -> float | None:
        """The quantile or expectile level aimed at, for losses that do not aim at the centre."""
        return None

    @property
    def several_levels(self) -> list[float]:
        """The quantile or expectile levels, if they were given as a sequence; each then gets a fit."""
        return []

    def variance(self, mean: Floats) -> Floats:
        """V(mean): how the noise's variance goes with the mean."""
        return np.ones_like(mean)

    def dispersion(self, y: Floats) -> float | None:
        """The noise's variance over V, if that follows from the kind of target and need not be estimated."""
        return None

    def admits(self, y: Floats) -> Mask:
        """The targets at which the loss has a value."""
        return np.ones(len(y), bool)

    def check_target(self, y: Floats, weights: Floats | None = None, name: str = "y", first: int = 0) -> None:
        """Raise for the first row with weight that the loss does not admit. Rows count from `first`."""

    def smoothed(self, width: float) -> "Loss":
        """This loss with anything rough rounded off over about ±width."""
        return self

    def tuned(self, parameter: float, scale: float) -> Self:
        """A copy with the tunable parameter set, for noise of this scale."""
        return replace(self, **{str(self.tunable): float(parameter)})

    @property
    def rule(self) -> str | None:
        """The word that stands in place of the tunable parameter, if one does."""
        given = getattr(self, self.tunable) if self.tunable else None
        return given if isinstance(given, str) else None

    def best_beta(self, mean_loss: float, guess: float) -> float:
        """The β that minimises β·mean_loss + ln Z(β), by Newton's method on ln β."""
        beta, nudge = guess, 1e-3
        for _ in range(60):
            below, here, above = (self.log_normaliser(beta * math.exp(k * nudge)) for k in (-1, 0, 1))
            if not math.isfinite(below):
                beta *= 2
                continue
            slope = beta * mean_loss + (above - below) / (2 * nudge)
            curvature = beta * mean_loss + max((above - 2 * here + below) / nudge**2, 0.0)
            step = max(-2.0, min(2.0, -slope / curvature))
            while not math.isfinite(self.log_normaliser(beta * math.exp(step - 2 * nudge))):
                step = step / 2 + nudge
            beta *= math.exp(step)
            if abs(step) < 1e-3:
                break
        return beta

    def value(self, residuals: ArrayLike) -> Floats:
        return self._term(residuals, 0)

    def slope(self, residuals: ArrayLike) -> Floats:
        return self._term(residuals, 1)

    def curvature(self, residuals: ArrayLike) -> Floats:
        return self._term(residuals, 2)

    def _term(self, residuals: ArrayLike, order: int) -> Floats:
        if self.rule:
            raise ValueError(f"{self!r} has no values until {self.tunable} is a number; use a model's loss_.")
        array = np.asarray(residuals, dtype=float)
        return self.terms(array.ravel())[order].reshape(array.shape)


def secant(residuals: Floats, slopes: Floats, curvatures: Floats) -> Floats:
    """Slope over residual: the weight a row has in reweighted least squares. At 0 it is the curvature."""
    return np.divide(slopes, residuals, out=curvatures.copy(), where=np.abs(residuals) > 1e-150)


def cautious_curvature(residuals: Floats, slopes: Floats, curvatures: Floats, caution: float) -> Floats:
    """The curvature, moved this share of the way to the secant where that is greater."""
    if not caution:
        return curvatures
    return curvatures + caution * np.maximum(secant(residuals, slopes, curvatures) - curvatures, 0.0)
