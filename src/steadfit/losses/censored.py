"""Laws of the noise for targets of which some are known only to lie beyond a limit."""

import math
from dataclasses import dataclass, replace

import numpy as np

from steadfit.arrays import Floats
from steadfit.losses.base import Loss, Terms
from steadfit.settings import check_number

LAWS = ("gaussian", "logistic", "student_t", "extreme", "gumbel")
OF_LOGARITHM = {"lognormal": "gaussian", "loglogistic": "logistic", "weibull": "extreme"}
# Standardised noise at which the tails are tabulated.
GRID = np.sinh(np.linspace(-6, 6, 1201))


@dataclass
class Censored(Loss):
    """Maximum likelihood for y = η + scale·e, or for ln y under the log link.

    `law` is that of e. "extreme" has the long tail below, and "gumbel" above. "lognormal", "loglogistic" and
    "weibull" bring the log link. `df` is Student's. If `centred`, e is moved to a mean of 0.
    """

    law: str = "gaussian"
    scale: float | str = "auto"
    df: float = 4.0
    centred: bool = False

    def check(self) -> None:
        if self.law not in (known := (*LAWS, *OF_LOGARITHM)):
            raise ValueError(f"law must be one of {', '.join(known)}; got {self.law!r}.")
        check_number("scale", self.scale, words=("auto",))
        check_number("df", self.df)

    @property
    def convex(self) -> bool:
        return self.law != "student_t"

    def terms(self, residuals: Floats) -> Terms:
        """Of rows that are not censored."""
        scale = float(self.scale)
        value, slope, curvature = self.standard_terms(residuals / scale, None)
        return value * scale**2, slope * scale, curvature

    def standard_terms(self, u: Floats, sides: Floats | None) -> Terms:
        """−ln of the density at u, or of the chance to lie beyond u on a row's side; and two derivatives."""
        if self.law == "gumbel":
            mirrored = replace(self, law="extreme").standard_terms(-u, None if sides is None else -sides)
            return mirrored[0], -mirrored[1], mirrored[2]
        z = u - np.euler_gamma if self.centred and self.law == "extreme" else u
        value, slope, curvature = self._density_terms(z)
        if sides is not None and len(at := np.flatnonzero(sides)):
            side = sides[at]
            tail = -self._log_tail(z[at], side)
            hazard = np.exp(np.minimum(tail - value[at], 50.0))
            bend = hazard * (hazard - side * slope[at])
            value[at], slope[at], curvature[at] = tail, side * hazard, bend.clip(0) if self.convex else bend
        return value, slope, curvature

    def beyond(self, u: Floats, sides: Floats, shares: Floats) -> Floats:
        """For each limit u, the value beyond which this share of the law's tail on that side lies."""
        found, costs = u.copy(), self.standard_terms(u, sides)[0] - np.log(shares)
        for side in (-1, 1):
            own, table = sides == side, self.standard_terms(side * GRID, np.full(len(GRID), side))[0]
            found[own] = side * np.maximum(np.interp(costs[own], table, GRID), side * u[own])
        return found

    def _density_terms(self, z: Floats) -> Terms:
        if self.law == "gaussian":
            return z * z / 2 + math.log(2 * math.pi) / 2, z.copy(), np.ones(len(z))
        if self.law == "logistic":
            slope = np.tanh(z / 2)
            return np.abs(z) + 2 * np.log1p(np.exp(-np.abs(z))), slope, (1 - slope * slope) / 2
        if self.law == "extreme":
            growth = np.exp(z.clip(-700, 100))
            return growth - z, growth - 1, growth
        df, weight = self.df, (self.df + 1) / (self.df + z * z)
        constant = math.lgamma(df / 2) - math.lgamma((df + 1) / 2) + math.log(df * math.pi) / 2
        return (
            (df + 1) / 2 * np.log1p(z * z / df) + constant,
            weight * z,
            weight * (df - z * z) / (df + z * z),
        )

    def _log_tail(self, z: Floats, sides: Floats) -> Floats:
        from scipy import special

        if self.law == "gaussian":
            return special.log_ndtr(-sides * z)
        if self.law == "logistic":
            return special.log_expit(-sides * z)
        if self.law == "extreme":
            growth = np.exp(z.clip(-700, 100))
            return np.where(sides > 0, -growth, np.log(-np.expm1(-growth)) + np.minimum(z + 700, 0))
        if self.df == 4:  # The default has a closed form, which is many times faster.
            angle = np.arcsinh(sides * z / 2)
            return 2 * special.log_expit(-2 * angle) + np.log(2 + np.tanh(angle))
        return np.log(np.maximum(special.stdtr(self.df, -sides * z), 1e-300))
