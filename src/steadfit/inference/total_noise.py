"""How large the noise of a sum of new rows is: each row's size, and how much of it they share."""

from dataclasses import replace

import numpy as np

from steadfit.arrays import TINY, Floats, weighted_mean
from steadfit.data.rows import Rows
from steadfit.inference.band import Band
from steadfit.inference.covariance import PlainFit
from steadfit.inference.left_out import LeftOutRows
from steadfit.inference.patterns import shared_correlation
from steadfit.inference.results import Structure, TotalNoise, Unavailable, Uncertainty
from steadfit.losses import Loss, Squared
from steadfit.solvers.problem import Problem

CENSORED = Unavailable("The total of a censored target has no interval.")
WANDERING = Unavailable("The residuals wander like a random walk, so a total has no interval to trust.")


def row_sizes(band: Band, loss: Loss, fitted: Floats, rows: Rows | None) -> Floats:
    if loss.is_deviance:
        return np.sqrt(np.maximum(loss.variance(fitted), TINY))
    return band.spread.of(fitted, rows.design) if rows else np.ones(len(fitted))


def total_noise(
    left_out: LeftOutRows, band: Band | Unavailable, problem: Problem, table: object, structure: Structure
) -> TotalNoise | Unavailable:
    """`table` is the table's fit, if there is one with an intercept of its own."""
    if isinstance(band, Unavailable):
        return band
    fit = table if isinstance(table, PlainFit) else None
    counts, sizes = left_out.counts, row_sizes(band, problem.loss, left_out.fitted, left_out.rows)
    bias, family = weighted_mean(left_out.residuals, counts), problem.loss.is_deviance
    unbiased = family or (fit is not None and isinstance(fit.scores.loss, Squared))
    bias = 0.0 if unbiased else bias / weighted_mean(sizes, counts)
    noise = TotalNoise(
        weighted_mean((left_out.residuals / sizes - bias) ** 2, counts), band.count - 1, bias=bias
    )
    # The table's dispersion is from all rows, and the left-out residuals only from a sample.
    if fit and unbiased and structure.weights in (None, "frequency"):
        dispersion = fit.sandwich.pooled / (1.0 if family else weighted_mean(sizes**2, counts))
        spare = np.inf if fit.approach.dispersion else fit.spare
        noise = replace(noise, dispersion=dispersion, freedom=spare)
    if fit and fit.approach.classical:
        return noise
    if fit and structure.whole_blocks:
        mean = fit.gram[:1] / (fit.gram[0, 0] or 1.0)
        if not isinstance(found := fit.uncertainty(mean), Uncertainty):
            return found
        if np.isnan(found.freedom[0]):
            return noise if structure.groups else WANDERING
        alone = mean[0, fit.kept] @ fit.sandwich.covariance @ mean[0, fit.kept]
        effect = max(float(found.covariance[0, 0] / max(alone, TINY)), 1.0)
        return replace(noise, design_effect=effect, freedom=float(found.freedom[0]))
    correlation = structure.correlation
    if structure.whole_blocks and structure.date is None:
        correlation = shared_correlation(problem, band.coef).clear_strength
    correlation, rows = min(max(correlation, 0.0), 0.97), problem.data.shape[0]
    # Kish's design effect for groups, and that of an AR(1) series.
    effect = (1 + correlation) / (1 - correlation)
    effect = 1 + (rows / structure.groups - 1) * correlation if structure.groups else effect
    freedom = max(min(noise.freedom, rows / effect**2 if correlation else np.inf), 2.0)
    return replace(noise, design_effect=effect, unallowed=effect, freedom=freedom)
