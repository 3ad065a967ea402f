"""What is learnt about a fit as a whole. It is plain data without training rows, so it can be saved."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from steadfit.arrays import Floats, Mask
from steadfit.settings import check_number

Reading = Literal["frequency", "precision", "sampling"]
"""A weight says how often its row occurred, how small its variance is, or how many others it stands for."""
Errors = Literal["HC2", "CR2", "two-way CR2", "Newey-West", "sandwich", "classical", "family", "likelihood"]
"""How standard errors were made. "family" takes the variance of counts or trials from their mean."""


def critical_t(freedom: Floats | float, level: float) -> Floats:
    """Half the width of an interval at this level, in standard errors."""
    from scipy.special import stdtrit

    return stdtrit(freedom, (1 + level) / 2)


@dataclass(frozen=True)
class Unavailable:
    """Stands in for a result that the data cannot give."""

    reason: str


@dataclass(frozen=True)
class Counts:
    rows: int
    """Rows with weight, suspects included."""
    weight: float
    suspects: int
    set_aside: bool
    """Whether the suspects were left out of the fit."""


@dataclass(frozen=True)
class Censoring:
    rows: tuple[int, int] = (0, 0)
    """In so many, y is an upper limit; and in so many a lower one."""
    piles: tuple[tuple[float, float], ...] = ()
    """Ends of y that may be limits too, each with its share of the rows: negative for the least value."""


@dataclass(frozen=True)
class Structure:
    """How the rows were taken to relate to each other, and what that leaves in doubt."""

    weights: Reading | None = None
    """None if every weight is 1."""
    by_scale: bool = False
    """Whether the fit gave noisier rows less weight of its own accord."""
    groups: int = 0
    timed: bool = False
    date: int | None = None
    """The column of the matrix that was taken for the time, unasked."""
    correlation: float = 0.0
    """Of residuals, where it is clear: along `date`, within `identifier`, or else along the rows' order."""
    identifier: str | None = None
    separated: int = 0
    """How many rows an unpenalised fit would match by sending coefficients to infinity."""
    separating: tuple[int, ...] = ()
    """The columns of the matrix that do most to separate them."""
    group_effects: bool = False
    """Whether the groups are predictors too. A group that was left out whole would lose its effect."""
    second_groups: int = 0
    filled: bool = False
    """Whether rows with filled cells are in the table's fit, because too few are complete."""

    @property
    def whole_blocks(self) -> bool:
        """Whether whole groups or stretches of time are left out to measure the error."""
        return self.timed or bool(self.groups and not self.group_effects)


@dataclass(frozen=True)
class Ranges:
    """The least and greatest value of each column among the sound rows."""

    low: Floats
    high: Floats


@dataclass(frozen=True)
class Uncertainty:
    """Coefficients in the caller's units: the intercept first if there is one, levels on a leading axis.

    A coefficient that the data cannot tell from others is NaN. A category's reference level is exactly zero.
    """

    centre: Floats
    """The plain fit, which has no penalty."""
    covariance: Floats
    freedom: Floats
    """Degrees of freedom of Student's t, for each coefficient. NaN where no standard error can be trusted."""
    errors: Errors | None = None
    rows: int = 0
    """That were used; a frequency counts as so many. Model files of release 0.2 hold neither of these."""
    of_levels: Floats | None = None
    """The estimates, standard errors and degrees of freedom of coded levels, in the order of `ByLevel`."""
    averaged: "Uncertainty | None" = None
    """The other coefficients at the average of those levels, not the reference. Of the central quantile."""
    unseen_change: Floats | None = None
    """Where `centre` has a guess in place of each NaN: a random change of it that changes no fitted value."""

    def at_level(self, level: int) -> "Uncertainty":
        """Of one among several levels of the loss, if there are several."""
        if self.centre.ndim == 1:
            return self
        return replace(
            self, **{name: getattr(self, name)[level] for name in ("centre", "covariance", "freedom")}
        )

    def only_where(self, identified: Mask) -> "Uncertainty":
        """With NaN for the other estimates and their covariances."""
        known = np.where(identified, 1.0, np.nan)
        covariance = self.covariance * known[..., None] * known[..., None, :]
        return replace(self, centre=self.centre * known, covariance=covariance)

    @property
    def standard_errors(self) -> Floats:
        variances = np.diagonal(self.covariance, axis1=-2, axis2=-1)
        return np.sqrt(np.where(np.isnan(self.freedom), np.nan, variances))

    @property
    def singly(self) -> Floats:
        """The estimates, standard errors and degrees of freedom, stacked."""
        return np.array([self.centre, self.standard_errors, self.freedom])

    @property
    def p_values(self) -> Floats:
        from scipy.special import stdtr

        with np.errstate(divide="ignore", invalid="ignore"):
            return 2 * stdtr(self.freedom, -np.abs(self.centre) / self.standard_errors)

    def interval(self, level: float) -> Floats:
        check_number("level", level, 0.0, 1.0)
        half = critical_t(self.freedom, level) * self.standard_errors
        return np.stack((self.centre - half, self.centre + half), axis=-1)


NoiseShape = Literal[
    "unknown", "none", "gaussian", "heavy-tailed", "light-tailed", "two-peaked", "right-skewed", "left-skewed"
]


@dataclass(frozen=True)
class Noise:
    """The sound rows' left-out residuals, once their changing spread is divided out."""

    shape: NoiseShape
    """ "unknown" with too few rows, "none" for an exact fit, "gaussian" if nothing else is evident."""
    skewness: float = 0.0
    excess_kurtosis: float = 0.0
    follows: tuple[int | None, ...] = ()
    """The columns with which the spread changes, the clearest first. None stands for the fitted value."""
    spread_ratio: float = 1.0
    """The spread of the noisiest tenth of the rows over that of the quietest."""


@dataclass(frozen=True)
class TermTest:
    """Whether a whole term adds to the terms that do not contain it. NaN where the data cannot tell."""

    term: str
    df: float
    statistic: float = np.nan
    """F."""
    p_value: float = np.nan
    spread: float = np.nan
    """The standard deviation of the true effects or slopes between a category's levels."""


@dataclass(frozen=True)
class Averages:
    """Over the table's rows."""

    means: Floats
    """Of each distinct factor's columns, in the order of the terms, and then of the gaps' columns."""
    slopes: Floats
    """Of the derivatives of those columns. Empty without a formula, where all are 1."""
    values: dict[str, tuple[float, ...]]
    """Of the numbers that take only a few, such as a dose or a 0/1 flag."""


@dataclass(frozen=True)
class TotalNoise:
    """How the noise of new rows adds up. A row's size is its family's √V, or else the band's spread."""

    dispersion: float
    """A row's variance at a size of 1."""
    freedom: float
    design_effect: float = 1.0
    """How many rows tell as much about a mean as one independent row would."""
    unallowed: float = 1.0
    """The part of that factor which the coefficients' covariance lacks."""
    bias: float = 0.0
    """The mean residual at a size of 1, where the loss does not aim at the mean."""
