"""Penalties g(w): a smooth part, plus a share of the L1 norm that solvers treat exactly."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from steadfit.arrays import TINY, Floats
from steadfit.losses.base import Terms, cautious_curvature
from steadfit.losses.power import HIGHEST_POWER, Power
from steadfit.settings import Setting, check_number, resolve

__all__ = ["L1", "L2", "ElasticNet", "Entropy", "Lq", "Penalty"]


@dataclass
class Penalty(Setting):
    def terms(self, coef: Floats, width: float = 0.0) -> Terms:
        """Value, slope and curvature of the smooth part, rounded off within `width` of zero."""
        ridge = 1 - self.l1_share
        return ridge * coef * coef / 2, ridge * coef, np.full(len(coef), ridge)

    @property
    def l1_share(self) -> float:
        return 0.0

    @property
    def quadratic(self) -> bool:
        """Whether the smooth part is a parabola in each coefficient."""
        return True

    def cautious_terms(self, coef: Floats, width: float, caution: float) -> Terms:
        """As `terms`. At a `caution` of 1, a Newton step under the curvature does not overshoot zero."""
        return self.terms(coef, width)

    def admissible(self, coef: Floats) -> Floats:
        """The nearest coefficients at which the penalty is defined."""
        return coef

    def check_columns(self, count: int) -> None:
        """Raise if the penalty was set up for another number of coefficients."""

    def for_columns(self, columns: np.ndarray) -> "Penalty":
        """The penalty on some of the coefficients."""
        return self

    def value(self, coef: Floats) -> float:
        return float(self.terms(coef)[0].sum() + self.l1_share * np.abs(coef).sum())


@dataclass
class L2(Penalty):
    """½‖w‖²: ridge."""


@dataclass
class L1(Penalty):
    """‖w‖₁: the lasso, which sets coefficients to exactly zero."""

    @property
    def l1_share(self) -> float:
        return 1.0


@dataclass
class ElasticNet(Penalty):
    """l1_ratio·‖w‖₁ + (1 − l1_ratio)·½‖w‖²."""

    l1_ratio: float = 0.5

    def check(self) -> None:
        check_number("l1_ratio", self.l1_ratio, 0.0, 1.0, closed=True)

    @property
    def l1_share(self) -> float:
        return float(self.l1_ratio)


@dataclass
class Lq(Penalty):
    """Σ|w|^q / q for q ≥ 1."""

    q: float = 1.5

    def check(self) -> None:
        check_number("q", self.q, 1.0, HIGHEST_POWER, closed=True)

    @property
    def l1_share(self) -> float:
        return float(self.q == 1)

    @property
    def quadratic(self) -> bool:
        return self.q in (1, 2)

    def terms(self, coef: Floats, width: float = 0.0) -> Terms:
        if self.quadratic:
            return super().terms(coef)
        power = Power(self.q)
        return (power.smoothed(width) if width else power).terms(coef)

    def cautious_terms(self, coef: Floats, width: float, caution: float) -> Terms:
        value, slope, curvature = self.terms(coef, width)
        return value, slope, cautious_curvature(coef, slope, curvature, caution)


@dataclass
class Entropy(Penalty):
    """Σ w·ln(w/prior) − w + prior: keeps every coefficient positive and pulls it towards its prior."""

    prior: float | Sequence[float] = 1.0

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Entropy) and np.array_equal(self.prior, other.prior)

    def check(self) -> None:
        for prior in np.atleast_1d(np.asarray(self.prior, dtype=object)):
            check_number("prior", prior)

    def check_columns(self, count: int) -> None:
        if np.ndim(self.prior) and np.size(self.prior) != count:
            raise ValueError(f"prior has {np.size(self.prior)} values but X has {count} columns.")

    def for_columns(self, columns: np.ndarray) -> Penalty:
        return Entropy(np.asarray(self.prior)[columns].tolist()) if np.ndim(self.prior) else self

    @property
    def quadratic(self) -> bool:
        return False

    def terms(self, coef: Floats, width: float = 0.0) -> Terms:
        # Below the width a parabola takes over, so that a solver may step past zero and return.
        prior = np.asarray(self.prior, dtype=float)
        inside = np.maximum(coef, max(width, TINY))
        past, log_ratio = coef - inside, np.log(inside) - np.log(prior)
        value = coef * log_ratio - inside + prior + past * past / (2 * inside)
        return value, log_ratio + past / inside, 1 / inside

    def admissible(self, coef: Floats) -> Floats:
        return np.maximum(coef, 1e-30 * max(np.abs(coef).max(initial=0.0), 1e-200))


PENALTIES: tuple[type[Penalty], ...] = (L2, L1, ElasticNet, Lq, Entropy)


def as_penalty(given: object) -> Penalty:
    return resolve("penalty", given, Penalty, PENALTIES)
