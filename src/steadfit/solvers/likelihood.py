"""What a row adds to the objective as a function of its linear predictor: by loss, link and censoring."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from steadfit.arrays import Floats, weighted_mean
from steadfit.data.rows import Rows
from steadfit.links import Identity, Link
from steadfit.losses import Bernoulli, Censored, Loss, Squared
from steadfit.losses.base import cautious_curvature
from steadfit.losses.families import Family

WeightedTerms = tuple[float, Floats, Floats, Floats]
"""The summed value, each row's score and curvature times its weight, and the sums for `magnitude`."""


@dataclass(frozen=True)
class Likelihood:
    """L(y − h(η)), with Gauss and Newton's curvature under a link."""

    loss: Any
    link: Link

    @staticmethod
    def of(loss: Loss | None, link: Link) -> "Likelihood":
        if not isinstance(loss, Family):
            return (CensoredLikelihood if isinstance(loss, Censored) else Likelihood)(loss or Squared(), link)
        if not isinstance(link, Identity) and link != loss.link:
            raise ValueError(f"loss={loss.name!r} has the {loss.link.name} link, not {link.name!r}.")
        return Deviance(loss, loss.link)

    def value(self, coef: Floats, rows: Rows) -> tuple[float]:
        return (float(self.loss.terms(residuals_at(rows, self.link, coef))[0] @ rows.weights),)

    def terms(self, rows: Rows, coef: Floats, caution: float = 0.0) -> WeightedTerms:
        weights, prediction, link_slope = rows.weights, rows.linear(coef), None
        if not isinstance(self.link, Identity):
            prediction, link_slope = self.link.terms(prediction)
        residuals = rows.y - prediction
        if not weights.all():
            residuals[weights == 0] = 0.0
        value, slope, curvature = self.loss.terms(residuals)
        curvature = cautious_curvature(residuals, slope, curvature, caution)
        if not self.loss.convex and caution:
            curvature = np.maximum(curvature, 0.0)
        score, curvature = weights * slope, curvature * weights
        sizes = np.array([score @ slope, weights.sum(), np.abs(curvature).sum()])
        if link_slope is not None:
            score, curvature = score * link_slope, curvature * link_slope * link_slope
        return weights @ value, score, curvature, sizes

    def magnitude(self, value: float, sizes: Floats) -> float:
        """About the objective's size, but not inflated by far rows on a straight part of the loss."""
        squared_slopes, weight, curvature = sizes
        return min(value, squared_slopes * weight / curvature) if curvature > 0 else value

    def residuals(self, y: Floats, linear: Floats) -> tuple[Floats, Floats]:
        """With the slope of the inverse link."""
        prediction, slope = self.link.terms(linear)
        return y - prediction, slope

    def start(self, y: Floats, weights: Floats, offset: Floats) -> float:
        """A constant linear predictor near the best one."""
        return self.link.nearest_linear(weighted_mean(y, weights)) - weighted_mean(offset, weights)


class Deviance(Likelihood):
    """Half that of a `Family`. It is convex in η, but so steep where η is high that it needs a fair start."""

    def value(self, coef: Floats, rows: Rows) -> tuple[float]:
        return (self.terms(rows, coef)[0],)

    def terms(self, rows: Rows, coef: Floats, caution: float = 0.0) -> WeightedTerms:
        value, score, curvature = self.loss.deviance_terms(*family_inputs(rows, coef))
        weights, curvature = rows.weights, rows.weights * curvature
        size = weights.sum() if isinstance(self.loss, Bernoulli) else curvature.sum()
        return float(weights @ value), weights * score, curvature, size

    def magnitude(self, value: float, sizes: Floats) -> float:
        """The deviance of separated rows falls for ever, so the rows' own size counts too."""
        return abs(value) + 1e-3 * float(sizes)

    def residuals(self, y: Floats, linear: Floats) -> tuple[Floats, Floats]:
        """Both over √V, as Pearson's are."""
        return self.loss.pearson(y, linear)

    def start(self, y: Floats, weights: Floats, offset: Floats) -> float:
        return self.loss.start(y, weights, offset)


class CensoredLikelihood(Likelihood):
    """σ² times minus the log-likelihood, so that alpha means what it does under squared loss."""

    def misses(self, rows: Rows, coef: Floats) -> Floats:
        """y − η, or ln y − η under the log link. Zero for rows without weight."""
        y, linear = family_inputs(rows, coef)
        return ((y if isinstance(self.link, Identity) else np.log(y)) - linear) * (rows.weights > 0)

    def standardised(self, rows: Rows, coef: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """The misses u in units of σ, and the law's terms in u."""
        u = self.misses(rows, coef) / self.loss.scale
        return u, *self.loss.standard_terms(u, rows.censored)

    def value(self, coef: Floats, rows: Rows) -> tuple[float]:
        return (self.terms(rows, coef)[0],)

    def terms(self, rows: Rows, coef: Floats, caution: float = 0.0) -> WeightedTerms:
        u, value, slope, curvature = self.standardised(rows, coef)
        weights, scale = rows.weights, self.loss.scale
        if caution and not self.loss.convex:  # Far out this is the secant, which a limit lacks at u = 0.
            curvature = (curvature + caution * (slope * u / (1 + u * u) - curvature).clip(0)).clip(0)
        return float(weights @ value) * scale**2, weights * slope * scale, weights * curvature, np.zeros(0)

    def magnitude(self, value: float, sizes: Floats) -> float:
        return value


def residuals_at(rows: Rows, link: Link, coef: Floats) -> Floats:
    """Zero for rows without weight, whose true residuals might overflow a loss."""
    residuals = rows.y - link.predict(rows.linear(coef))
    residuals[rows.weights == 0] = 0.0
    return residuals


def family_inputs(rows: Rows, coef: Floats) -> tuple[Floats, Floats]:
    """y and the linear predictor. Rows without weight may hold anything, so they get harmless values."""
    linear = rows.linear(coef)
    if rows.weights.all():
        return rows.y, linear
    return np.where(rows.weights > 0, rows.y, 1.0), np.where(rows.weights > 0, linear, 0.0)
