"""Whole distributions for y, given its mean and the variance dispersion·V(mean) that a loss assumes.

Their likelihoods compare the losses on one y, and their quantiles are prediction limits. To be comparable,
each is a density: a probability at a single value is spread over a step, which is 1 for whole numbers.
"""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from steadfit.arrays import Floats
from steadfit.losses.base import Loss
from steadfit.losses.families import Bernoulli, PowerVariance
from steadfit.settings import check_number

Kind = Literal["normal", "counts", "amounts", "outcomes", "shares"]

# A density that is narrower than this would add up to more than 1 over the whole numbers.
LEAST_WHOLE_VARIANCE = 0.5
# Shares are kept this far from 0 and 1.
NEAREST = 1e-12
POWERS_TRIED = 7


@dataclass(frozen=True)
class Law:
    """Counts are negative binomial, shares are beta, and amounts are gamma but for a mass at zero."""

    loss: Loss
    """A `Family`, or any other loss for normal noise of constant variance."""
    kind: Kind
    whole: bool
    dispersion: float
    log_likelihood: float
    """In nats, for each unit of weight."""
    end_step: float = 0.0
    """Where y reaches an end of its range: how near to it a share stands for the end itself."""

    def limits(self, mean: Floats, level: float, fit_variance: Floats | float = 0.0) -> Floats:
        """Low and high limits on the last axis. `fit_variance` is the variance of the estimated mean."""
        from scipy import stats

        check_number("level", level, 0.0, 1.0)
        tails, mean = np.array([1 - level, 1 + level]) / 2, _inside(self.loss, mean)[:, None]
        variance = self.dispersion * self.loss.variance(mean) + np.reshape(fit_variance, (-1, 1))
        if self.kind == "outcomes":
            return (tails > 1 - mean).astype(float)
        if self.kind == "counts":
            size = _count_size(mean, variance)
            return stats.nbinom.ppf(tails, size, size / (size + mean))
        if self.kind == "shares":
            limits = stats.beta.ppf(tails, *_beta_shapes(mean, variance))
            return np.where(np.abs(limits - (0, 1)) < self.end_step, (0.0, 1.0), limits)
        if self.kind == "amounts":
            log_zero, shape, scale = _amount_parts(self.loss, mean, variance, 0.0)
            above_zero = np.maximum(1 - (1 - tails) / -np.expm1(log_zero), 0.0)
            limits = stats.gamma.ppf(above_zero, shape, scale=scale)
        else:
            limits = stats.norm.ppf(tails, mean, np.sqrt(variance))
        return limits.round() if self.whole else limits


def best_law(loss: Loss, y: Floats, mean: Floats, weights: Floats) -> Law:
    """The likeliest dispersion at these means and, if it is left open, the likeliest Tweedie power."""
    used = weights > 0
    y, mean, weights = y[used], _inside(loss, mean[used]), weights[used] / weights.sum()
    if loss.is_deviance and loss.rule:
        tried = (loss.tuned(power, 1.0) for power in np.linspace(*loss.span(1.0), POWERS_TRIED).round(2))
        laws = [best_law(each, y, mean, weights) for each in tried]
    else:
        whole = bool((y == y.round()).all())
        kinds: list[Kind] = ["normal"]
        if isinstance(loss, Bernoulli):
            kinds = ["outcomes" if whole else "shares"]
        elif loss.is_deviance:
            kinds = ["counts", "amounts"] if whole else ["amounts"]
        laws = [_profiled(loss, kind, whole, y, mean, weights) for kind in kinds]
    return max(laws, key=lambda law: law.log_likelihood)


def _profiled(loss: Loss, kind: Kind, whole: bool, y: Floats, mean: Floats, weights: Floats) -> Law:
    from scipy import special
    from scipy.optimize import minimize_scalar

    if not loss.admits(y).all():
        return Law(loss, kind, whole, 1.0, -math.inf)
    if kind == "outcomes":
        return Law(loss, kind, whole, 1.0, float(weights @ np.log(np.where(y > 0, mean, 1 - mean))))
    unit, least = loss.variance(mean), LEAST_WHOLE_VARIANCE * whole
    # The step at an end of the range reaches as far as the nearest twentieth of the other values.
    gaps = np.minimum(y, 1 - y) if kind == "shares" else y
    step = 1.0 if whole or not (gaps > 0).any() else float(np.quantile(gaps[gaps > 0], 0.05))

    def log_density(variance: Floats) -> Floats:
        if kind == "normal":
            variance = np.maximum(variance, least)
            return -((y - mean) ** 2 / variance + np.log(2 * np.pi * variance)) / 2
        if kind == "counts":
            size, short = _count_size(mean, variance), np.maximum(mean / variance, 1.0)
            chance = -special.betaln(size, y + 1) - np.log(size + y)
            chance -= size * np.log1p(mean / size) + y * np.log1p(size / mean)
            # A variance under Poisson's is charged what claiming it would cost, or every power would fit.
            return chance - (short - 1 - np.log(short)) / 2
        inner = np.where(gaps > 0, y, 0.5)
        if kind == "shares":
            a, b = _beta_shapes(mean, variance)
            inside = (a - 1) * np.log(inner) + (b - 1) * np.log1p(-inner) - special.betaln(a, b)
            at_end = special.betainc(np.where(y, b, a), np.where(y, a, b), step)
            return np.where(gaps > 0, inside, np.log(at_end / step + 1e-300))
        log_zero, shape, scale = _amount_parts(loss, mean, variance, least)
        inside = shape * np.log(inner / scale) - inner / scale - np.log(inner) - special.gammaln(shape)
        return np.where(y > 0, inside + np.log(-np.expm1(log_zero)), log_zero - math.log(step))

    # Pearson's dispersion is only a bracket: a few rows with a tiny mean can inflate it greatly.
    guess = math.log(weights @ (((y - mean) ** 2 + (1e-6 * mean) ** 2) / unit) or 1.0)
    found = minimize_scalar(
        lambda log_dispersion: -weights @ log_density(math.exp(log_dispersion) * unit),
        bounds=(guess - 10, guess + 3),
        options={"xatol": 1e-3},
    )
    return Law(loss, kind, whole, math.exp(found.x), -float(found.fun), 0.0 if gaps.all() else step)


def _inside(loss: Loss, mean: Floats) -> Floats:
    if isinstance(loss, Bernoulli):
        return mean.clip(NEAREST, 1 - NEAREST)
    return np.maximum(mean, 1e-100) if loss.is_deviance else mean


def _count_size(mean: Floats, variance: Floats) -> Floats:
    """r in the negative binomial's variance, mean + mean²/r. It is never quite Poisson's."""
    return mean / np.maximum(variance / mean - 1, 1e-6)


def _beta_shapes(mean: Floats, variance: Floats) -> tuple[Floats, Floats]:
    size = np.maximum(mean * (1 - mean) / variance - 1, 1e-3)
    return mean * size, (1 - mean) * size


def _amount_parts(loss: Loss, mean: Floats, variance: Floats, least: float) -> tuple[Floats, Floats, Floats]:
    """ln P(0) as in Tweedie's compound Poisson law, and the gamma law that completes its two moments."""
    assert isinstance(loss, PowerVariance)
    log_zero = -mean * (mean / variance) / max(2 - loss.exponent, 1e-12)
    present = -np.expm1(log_zero)
    centre = mean / present
    gamma_variance = np.maximum(variance / present - np.exp(log_zero) * centre**2, 1e-12 * centre**2 + least)
    return log_zero, centre**2 / gamma_variance, gamma_variance / centre
