"""The four analyses of paired measurements, the pairs that look wrong, and which line suits the noise."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit

from steadfit.arrays import TINY, Floats, Indices, Mask
from steadfit.fitting.settings import Settings
from steadfit.method_comparison.deming import deming, weighted_deming
from steadfit.method_comparison.passing_bablok import passing_bablok
from steadfit.model.linear import fit
from steadfit.settings import check_number

FEWEST_PAIRS = 4
Noise = Literal["even", "proportional"]


class Estimate(NamedTuple):
    method: str
    term: str
    estimate: float
    low: float
    high: float


@dataclass(frozen=True)
class Pairs:
    """The complete pairs. x is the reference method, and differences are y − x."""

    x: Floats
    y: Floats
    rows: Indices
    """Their places among all that were given."""
    skipped: int
    names: tuple[str, str]
    level: float
    error_ratio: float

    @classmethod
    def of(cls, x: Floats, y: Floats, names: tuple[str, str], level: float, error_ratio: float) -> "Pairs":
        check_number("level", level, 0.0, 1.0)
        check_number("error_ratio", error_ratio)
        if len(x) != len(y):
            raise ValueError(
                f"{names[0]} has {len(x):,} values and {names[1]} has {len(y):,}; they must be pairs."
            )
        rows = np.flatnonzero(np.isfinite(x) & np.isfinite(y))
        if len(rows) < FEWEST_PAIRS:
            counts = (
                f"{names[0]} has {np.isfinite(x).sum():,} numbers and {names[1]} has {np.isfinite(y).sum():,}"
            )
            raise ValueError(
                f"A comparison needs {FEWEST_PAIRS} complete pairs; there are {len(rows)}. {counts}."
            )
        for name, values in zip(names, (x[rows], y[rows]), strict=True):
            if values.min() == values.max():
                raise ValueError(f"{name} has one value only, so no line can be fitted.")
        return cls(x[rows], y[rows], rows, len(x) - len(rows), names, level, error_ratio)

    @cached_property
    def lines(self) -> dict[str, Floats]:
        """Rows (intercept, slope) and columns (estimate, low, high), from all pairs."""
        return self._deming(self.x, self.y) | {"passing_bablok": passing_bablok(self.x, self.y, self.level)}

    @property
    def estimates(self) -> list[Estimate]:
        return _listed(self.lines) + bland_altman(self.x, self.y, self.level)

    @property
    def sound_estimates(self) -> list[Estimate]:
        """The estimates that are not robust, computed again without the suspect pairs."""
        x, y = self.x[self.sound], self.y[self.sound]
        return [] if self.sound.all() else _listed(self._deming(x, y)) + bland_altman(x, y, self.level)

    @cached_property
    def sound(self) -> Mask:
        """The pairs that the default robust fit of y on x does not take for gross errors."""
        return np.asarray(fit(self.x[:, None], self.y, None, Settings.of()).inlier_mask)

    @cached_property
    def expected(self) -> Floats:
        intercept, slope = self.lines["passing_bablok"][:, 0]
        return intercept + slope * self.x if np.isfinite(slope) else np.full(len(self.x), np.median(self.y))

    @property
    def noise(self) -> Noise:
        """Constant or proportional noise, whichever gives the sound pairs' residuals the higher Gaussian
        likelihood."""
        x, y, residuals = self.x[self.sound], self.y[self.sound], (self.y - self.expected)[self.sound]
        if min(x.min(), y.min()) <= 0:
            return "even"
        sizes = (x + y) / np.exp(np.log(x + y).mean())
        return "proportional" if np.mean((residuals / sizes) ** 2) < np.mean(residuals**2) else "even"

    @property
    def heavy_tailed(self) -> bool:
        """Whether the excess kurtosis is above 1, and three of its standard errors."""
        sizes = (self.x + self.y)[self.sound] if self.noise == "proportional" else 1.0
        squares = ((self.y - self.expected)[self.sound] / sizes) ** 2
        kurtosis = np.mean((squares / (squares.mean() + TINY)) ** 2) - 3
        return bool(kurtosis > max(1, 3 * np.sqrt(24 / len(squares))))

    @cached_property
    def suited(self) -> str:
        method = "deming" if self.noise == "even" else "weighted_deming"
        plain = self.sound.all() and not self.heavy_tailed and np.isfinite(self.lines[method]).all()
        return method if plain else "passing_bablok"

    @property
    def biases(self) -> dict[str, bool]:
        """Whether the suited line's intervals exclude an intercept of 0, and a slope of 1."""
        rounding = 1e-10 * np.array([np.median(np.abs(self.y)), 1.0])
        _, low, high = self.lines[self.suited].T - [0, 1]
        constant, proportional = ((low > rounding) | (high < -rounding)).tolist()
        return {"constant": constant, "proportional": proportional}

    def _deming(self, x: Floats, y: Floats) -> dict[str, Floats]:
        return {each.__name__: each(x, y, self.error_ratio, self.level) for each in (deming, weighted_deming)}


def bland_altman(x: Floats, y: Floats, level: float) -> list[Estimate]:
    """The mean difference and the limits that hold 95% of differences; for amounts, also in % of the mean."""
    kinds = {"": y - x} | ({"_percent": 200 * (y - x) / (x + y)} if min(x.min(), y.min()) > 0 else {})
    count, t, found = len(x), stdtrit(len(x) - 1, (1 + level) / 2), []
    for suffix, differences in kinds.items():
        for term, z in {"bias": 0.0, "lower_limit": ndtri(0.025), "upper_limit": ndtri(0.975)}.items():
            sd = differences.std(ddof=1)
            value, half = differences.mean() + z * sd, t * sd * np.sqrt(1 / count + z**2 / (2 * (count - 1)))
            found.append(Estimate("bland_altman", term + suffix, value, value - half, value + half))
    return found


def _listed(lines: dict[str, Floats]) -> list[Estimate]:
    return [
        Estimate(method, term, *row)
        for method, line in lines.items()
        for term, row in zip(("intercept", "slope"), line.tolist(), strict=True)
    ]
