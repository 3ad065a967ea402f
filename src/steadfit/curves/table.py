"""Standard errors and intervals of a curve's parameters."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtri, stdtr

from steadfit.arrays import Floats
from steadfit.curves.problem import Layout
from steadfit.curves.profiles import profile_bounds
from steadfit.curves.weighted import WeightedFit
from steadfit.inference.results import critical_t

# A model file holds the intervals at these levels. Others are interpolated.
SAVED_LEVELS = np.array([0.5, 0.8, 0.9, 0.95, 0.99, 0.999])
MOST_ROWS_FOR_EXACT_DF = 2000
# The least degrees of freedom. On seven doses HC2 may get only one, which would make every interval
# unbounded. No interval is narrower than the classical one, so such caution is needless.
FEWEST_DF = 5.0


@dataclass(frozen=True)
class CurveErrors:
    """The covariance of the coefficients. That of a positive parameter is for its logarithm."""

    coef: Floats
    covariance: Floats
    freedom: Floats
    textbook: Floats
    most_freedom: float
    """The classical covariance, and its degrees of freedom. No interval is narrower than these make it,
    because the few rows that settle a parameter may be quiet by chance."""
    bounds: Floats | None = None
    """At `SAVED_LEVELS`, once the rows are gone."""

    @classmethod
    def of(cls, fit: WeightedFit, classical: bool) -> Self:
        """Classical errors, or HC2 with Bell and McCaffrey's degrees of freedom."""
        coef, most = fit.solution.coef, float(max(fit.freedom, 1))
        textbook = fit.variance * fit.root.T @ fit.root
        if classical:
            return cls(coef, textbook, np.full(len(coef), most), textbook, most)
        whitened, rest = fit.whitened[:, fit.used], np.maximum(1 - fit.leverage[fit.used], 1e-6)
        # A row that alone settles a coefficient has no residual to show its noise.
        squares = np.where(fit.lone, fit.variance, fit.residuals**2 / fit.inflation)[fit.used]
        influences = fit.root.T @ whitened
        shares = influences**2 / ((influences**2).sum(axis=1, keepdims=True) + 1e-300)
        if len(rest) > MOST_ROWS_FOR_EXACT_DF:
            spread = (shares**2).sum(axis=1)
        else:
            shares /= rest
            spread = (shares @ (np.eye(len(rest)) - whitened.T @ whitened) ** 2 * shares).sum(axis=1)
        freedom = (1 / (spread + 1e-300)).clip(min(FEWEST_DF, most), most)
        return cls(coef, (influences * squares) @ influences.T, freedom, textbook, most)

    @property
    def standard_errors(self) -> Floats:
        return np.sqrt(self.covariance.diagonal())

    def reaches(self, level: float) -> Floats:
        """Half the width of each interval, were the curve linear in its coefficients."""
        textbook = critical_t(self.most_freedom, level) * np.sqrt(self.textbook.diagonal())
        return np.maximum(critical_t(self.freedom, level) * self.standard_errors, textbook)

    def profiled(self, fit: WeightedFit, level: float) -> Floats:
        return profile_bounds(fit, self.reaches(level))

    def interpolated(self, level: float) -> Floats:
        assert self.bounds is not None
        knots, wanted = ndtri((1 + np.append(0.0, SAVED_LEVELS)) / 2), ndtri((1 + level) / 2)
        bounds = np.concatenate([self.coef[None, :, None].repeat(2, axis=2), self.bounds])
        at = min(max(int(knots.searchsorted(wanted)), 1), len(knots) - 1)
        share = (wanted - knots[at - 1]) / (knots[at] - knots[at - 1])
        with np.errstate(invalid="ignore"):
            return np.where(
                np.isinf(bounds[at]), bounds[at], bounds[at] + (share - 1) * (bounds[at] - bounds[at - 1])
            )


def columns(layout: Layout, errors: CurveErrors, bounds: Floats) -> dict[str, Floats]:
    """In the parameters' own units. A positive parameter is not tested against 0."""
    estimates, closed = layout.natural(errors.coef), np.isfinite(bounds).all(axis=1)
    with np.errstate(all="ignore"):
        sizes = np.where(closed, errors.standard_errors * np.where(layout.logged, estimates, 1.0), np.nan)
        textbook = stdtr(errors.most_freedom, -np.abs(estimates) / np.sqrt(errors.textbook.diagonal()))
        chances = 2 * np.maximum(stdtr(errors.freedom, -np.abs(estimates) / sizes), textbook)
    low, high = layout.natural(bounds.T)
    return {
        "estimate": estimates,
        "std_error": sizes,
        "low": low,
        "high": high,
        "p_value": np.where(layout.logged, np.nan, chances),
        "coef": estimates,
        "df": errors.freedom,
    }
