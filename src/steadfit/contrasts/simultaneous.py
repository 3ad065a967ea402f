"""The law of the largest of several t statistics: Tukey's for all pairs, and Dunnett's against one level.

Both are the law for a known variance, mixed over the χ law of the standard error. That is tabulated once for
all pairs, where SciPy's `studentized_range` would integrate anew for each.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtri, gammaincinv, ndtr, stdtrit

from steadfit.arrays import Floats

# Trapezoid nodes for a standard normal variable, and the sizes at which the law is tabulated.
_NODES = np.linspace(-12, 12, 241)
_WEIGHTS = np.exp(-(_NODES**2) / 2) / np.exp(-(_NODES**2) / 2).sum()
_SIZES = np.linspace(0, 8, 1601)
# Beyond so many comparisons with one level, their correlations are rounded.
FEW = 12


@dataclass(frozen=True)
class Largest:
    excess: Floats
    """For each threshold, P(the largest |z| exceeds it) over P(one |z| does). It rises to the number of
    comparisons."""

    @classmethod
    def of_pairs(cls, levels: int) -> "Largest":
        """Given the least of the means, one of the others must lie √2·size above it."""
        above, beyond = ndtr(-_NODES), ndtr(-_NODES - 2**0.5 * _SIZES[:, None])
        tail = _any((levels - 1) * _log_rest(beyond / above)) @ (levels * above ** (levels - 1) * _WEIGHTS)
        return cls(tail / (2 * ndtr(-_SIZES)))

    @classmethod
    def against_one(cls, covariance: Floats) -> "Largest":
        """Given the error of the level that they share, the differences are independent."""
        count, variances = len(covariance), covariance.diagonal()
        shared = (covariance.sum() - variances.sum()) / max(count * (count - 1), 1)
        shares = np.nan_to_num(shared / np.where(variances > 0, variances, np.inf)).clip(0, 0.97)
        logs = np.zeros((len(_SIZES), len(_NODES)))
        for share, times in zip(
            *np.unique(shares.round(8 if count <= FEW else 2), return_counts=True), strict=True
        ):
            sides = (
                ndtr((sign * share**0.5 * _NODES - _SIZES[:, None]) / (1 - share) ** 0.5) for sign in (1, -1)
            )
            logs += times * _log_rest(np.add(*sides))
        return cls(_any(logs) @ _WEIGHTS / (2 * ndtr(-_SIZES)))

    def p_values(self, statistics: Floats, freedom: Floats) -> Floats:
        return self._tail(np.abs(statistics), _errors(freedom))

    def critical(self, level: float, freedom: Floats) -> Floats:
        """By bisection between the quantile for one comparison and Bonferroni's."""
        errors = _errors(freedom)
        low, high = (-stdtrit(freedom, (1 - level) / 2 / count) for count in (1, self.excess.max() + 1))
        for _ in range(30):
            short = self._tail(middle := (low + high) / 2, errors) > 1 - level
            low, high = np.where(short, middle, low), np.where(short, high, middle)
        return high

    def _tail(self, statistics: Floats, errors: Floats) -> Floats:
        sizes = statistics[:, None] * errors
        return np.minimum((np.interp(sizes, _SIZES, self.excess) * 2 * ndtr(-sizes)) @ _WEIGHTS, 1.0)


def _errors(freedom: Floats) -> Floats:
    """The quantiles of a standard error over its true value, at the nodes."""
    distinct, places = np.unique(np.minimum(freedom, 1e9), return_inverse=True)
    degrees, chance = distinct[:, None], ndtr(-np.abs(_NODES))
    squares = np.where(_NODES < 0, 2 * gammaincinv(degrees / 2, chance), chdtri(degrees, chance))
    return np.sqrt(squares / degrees)[places]


def _log_rest(chance: Floats) -> Floats:
    return np.log1p(-np.minimum(chance, 1 - 1e-16))


def _any(log_none: Floats) -> Floats:
    return -np.expm1(log_none)
