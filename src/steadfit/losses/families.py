"""Losses for counts, amounts and shares, whose noise depends on the mean. Each is half a deviance."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from steadfit.arrays import Floats, Mask, weighted_mean
from steadfit.links import Link, Log, Logit
from steadfit.losses.base import Loss, Terms
from steadfit.settings import DomainError, check_number

# Exponents are capped here, so that the squares of a trial step's terms stay finite.
LARGEST_EXPONENT = 300.0


@dataclass
class Family(Loss):
    """A loss of y and the linear predictor, for noise whose variance is a dispersion times V(mean)."""

    link: ClassVar[Link]
    domain: ClassVar[str]
    is_deviance = is_plain = True

    def deviance_terms(self, y: Floats, linear: Floats) -> Terms:
        """Half the deviance, minus its slope in the linear predictor, and its curvature."""
        raise NotImplementedError

    def pearson(self, y: Floats, linear: Floats) -> tuple[Floats, Floats]:
        """The residual and the slope of the inverse link, both over √V."""
        raise NotImplementedError

    def start(self, y: Floats, weights: Floats, offset: Floats | None = None) -> float:
        """A constant linear predictor near the best one. It is finite even if y is all zero."""
        raise NotImplementedError

    def informative(self, y: Floats, linear: Floats, counts: Floats) -> float:
        """The number of observations that tell of the dispersion.

        Zeros do not if the fit is so sure of them that not one other value was to be expected among them all.
        Counted as perfect fits, they would draw the dispersion, and with it a tuned penalty, down to nothing.
        """
        ends = np.flatnonzero(self.variance(y) == 0)
        if not len(ends) or self.dispersion(y):
            return float(counts.sum())
        squares = self.pearson(y, linear)[0] ** 2
        ends = ends[squares[ends].argsort()]
        certain = (squares * counts)[ends].cumsum() < weighted_mean(squares, counts)
        return max(float(counts.sum() - counts[ends] @ certain), 1.0)

    def check_target(self, y: Floats, weights: Floats | None = None, name: str = "y", first: int = 0) -> None:
        wrong = np.flatnonzero(~self.admits(y) & (True if weights is None else weights > 0))
        if len(wrong):
            complaint = f"loss={self.name!r} needs {name} to be {self.domain}, but it is {y[wrong[0]]:g}"
            raise DomainError(complaint, first + int(wrong[0]))

    def terms(self, residuals: Floats) -> Terms:
        raise ValueError(f"{self!r} depends on y and its mean, not on their difference alone.")


@dataclass
class PowerVariance(Family):
    """V = mean^exponent under the log link."""

    link: ClassVar[Link] = Log()
    domain: ClassVar[str] = "zero or more"

    @property
    def exponent(self) -> float:
        raise NotImplementedError

    def variance(self, mean: Floats) -> Floats:
        return mean**self.exponent

    def pearson(self, y: Floats, linear: Floats) -> tuple[Floats, Floats]:
        slope = _exp((1 - self.exponent / 2) * linear)
        return y * _exp(-self.exponent / 2 * linear) - slope, slope

    def start(self, y: Floats, weights: Floats, offset: Floats | None = None) -> float:
        exposure = weights.sum() if offset is None else weights @ _exp(offset)
        return math.log((weights @ y or weights.mean() / 2) / exposure)

    def admits(self, y: Floats) -> Mask:
        return y >= 0


@dataclass
class Poisson(PowerVariance):
    """y·ln(y/μ) − y + μ, for counts: the variance grows as the mean μ."""

    @property
    def exponent(self) -> float:
        return 1.0

    def deviance_terms(self, y: Floats, linear: Floats) -> Terms:
        mean = _exp(linear)
        residuals = y - mean
        # The logarithm of a number near zero is slow, and zero times any other is zero too.
        return y * (np.log(y + (y == 0)) - linear) - residuals, residuals, mean


@dataclass
class Gamma(PowerVariance):
    """y/μ − 1 − ln(y/μ), for positive amounts: the noise is a share of the mean μ."""

    domain: ClassVar[str] = "above zero"

    @property
    def exponent(self) -> float:
        return 2.0

    def deviance_terms(self, y: Floats, linear: Floats) -> Terms:
        excess = np.log(y) - linear
        ratio = _exp(excess)
        return ratio - 1 - excess, ratio - 1, ratio

    def admits(self, y: Floats) -> Mask:
        return y > 0


@dataclass
class Tweedie(PowerVariance):
    """For amounts with a mass at zero: the variance grows as a `power` of the mean between 1 and 2."""

    power: float | str = "auto"
    tunable: ClassVar[str] = "power"

    def check(self) -> None:
        check_number("power", self.power, 1.0, 2.0, words=("auto",))

    @property
    def exponent(self) -> float:
        return float(self.power)

    def span(self, scale: float) -> tuple[float, float]:
        return 1.05, 1.95

    def deviance_terms(self, y: Floats, linear: Floats) -> Terms:
        below, above = self.exponent - 1, 2 - self.exponent
        observed, expected = y * _exp(-below * linear), _exp(above * linear)
        saturated = np.exp(above * np.log(y + (zero := y == 0))) - zero
        value = (observed - saturated) / below + (expected - saturated) / above
        return value, observed - expected, below * observed + above * expected


@dataclass
class Bernoulli(Family):
    """y·ln(y/μ) + (1 − y)·ln((1 − y)/(1 − μ)), for 0/1 outcomes and shares: logistic regression."""

    link: ClassVar[Link] = Logit()
    domain: ClassVar[str] = "from 0 to 1"

    def variance(self, mean: Floats) -> Floats:
        return mean * (1 - mean)

    def deviance_terms(self, y: Floats, linear: Floats) -> Terms:
        # Measured from the likelier outcome, so that no digits are lost where the fit is nearly certain.
        size, likelier = np.abs(linear), linear > 0
        odds, miss = _exp(-size), y - likelier
        rarer = odds / (1 + odds)
        value = np.log1p(odds) - miss * linear
        if len(between := np.flatnonzero((y > 0) & (y < 1))):
            shares = y[between]
            value[between] += shares * np.log(shares) + (1 - shares) * np.log1p(-shares)
        return value, miss + rarer * (2.0 * likelier - 1), rarer * (1 - rarer)

    def pearson(self, y: Floats, linear: Floats) -> tuple[Floats, Floats]:
        root_odds = _exp(linear / 2)
        return y / root_odds - (1 - y) * root_odds, 1 / (root_odds + 1 / root_odds)

    def start(self, y: Floats, weights: Floats, offset: Floats | None = None) -> float:
        ones, zeros = (weights @ part or weights.mean() / 2 for part in (y, 1 - y))
        return math.log(ones / zeros) - (0.0 if offset is None else float(weights @ offset / weights.sum()))

    def admits(self, y: Floats) -> Mask:
        return (y >= 0) & (y <= 1)

    def dispersion(self, y: Floats) -> float | None:
        """The variance of a 0/1 outcome follows from its mean."""
        return None if ((y > 0) & (y < 1)).any() else 1.0


def families_under(link: Link) -> list[Family]:
    """The one with the widest range first."""
    return [family for family in (Poisson(), Tweedie(), Gamma(), Bernoulli()) if family.link == link]


def _exp(exponents: Floats) -> Floats:
    return np.exp(exponents.clip(-LARGEST_EXPONENT, LARGEST_EXPONENT))
