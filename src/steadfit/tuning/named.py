"""Filling in the open parameter of a loss that the user named, and the strength of any penalty."""

from dataclasses import replace

import numpy as np

from steadfit import rules
from steadfit.arrays import Floats, Indices, typical_sd, weighted_mean
from steadfit.data.dense import DenseDesign
from steadfit.losses import Loss, Power, Squared
from steadfit.losses.evidence import best_evidence
from steadfit.penalties import Penalty
from steadfit.solvers.problem import Problem, linearised
from steadfit.solvers.solve import solve
from steadfit.tuning.outliers import Outliers
from steadfit.tuning.sample import Sample
from steadfit.tuning.smoothers.base import RidgeFit
from steadfit.tuning.smoothers.basis import Basis
from steadfit.tuning.smoothers.start import s_estimate
from steadfit.tuning.smoothers.trials import Trial, Trials, rounded_for, strength_for

# On wide rows, lower powers take many times as long as a power of exactly 1, for much the same fit.
LEAST_WIDE_POWER = 1.15


def mm_start(sample: Sample, fit: RidgeFit, intercepts: int) -> tuple[Floats, float]:
    """The S-estimate and its scale, from which the bisquare loss makes an MM estimate."""
    # Each column's typical distance from the design's origin, which far cells cannot inflate.
    units = np.array([typical_sd(column, sample.rows.weights) for column in sample.columns])
    units[:intercepts] = 0.0
    basis, standard = Basis.of(linearised(sample.rows, fit.link, fit.coef), units)
    start = s_estimate(sample.with_rows(standard), intercepts)
    return basis.to_design(start.coef), start.scale


def staying_errors(outliers: Outliers, copies: Floats, loss: Loss) -> tuple[Floats, Floats]:
    """Residuals and counts of the errors, for tuning a loss that must withstand them.

    Where a loss's pull is bounded, how far beyond the sound rows they lie makes no difference to its fit.
    """
    wrong, deviations = ~outliers.keep, outliers.deviations
    limit = (1e4 if isinstance(loss, Power) else 1.5) * max(
        4 * outliers.scale, np.abs(deviations[~wrong]).max()
    )
    return np.nan_to_num(deviations[wrong]).clip(-limit, limit), copies[wrong]


def with_parameter(trials: Trials, loss: Loss, staying: tuple[Floats, Floats] | None) -> Trial:
    """Alternate between fitting the loss and taking its parameter from the evidence of left-out residuals."""
    trial, settled, counts = trials.plain, loss, trials.counts
    if isinstance(loss, Squared):
        return trial
    residuals, weights = staying or (np.zeros(0), np.zeros(0))
    weights = np.append(counts, weights * min(counts.sum() / trials.rows.weight, 1.0))
    for _ in range(3 if loss.rule else 1):
        if loss.rule:
            settled = best_evidence(loss, np.append(trial.left_out, residuals), weights, 1e-2).loss
            if (
                isinstance(settled, Power)
                and trials.rows.design.wide
                and float(settled.power) < LEAST_WIDE_POWER
            ):
                settled = replace(settled, power=1.0)
        rounded = rounded_for(settled, trial.left_out, counts)
        trial = trials.try_loss(rounded, trial.coef, strength_for(rounded, trials, trial.left_out), 1.0)
    return replace(trial, loss=settled)


def cross_validated(trials: Trials, loss: Loss, sigma: float, alpha: float | None) -> Loss:
    """ε by cross-validation. Without a given alpha each width gets the ridge strength that suits it."""
    rows, start = trials.rows, trials.to_design(trials.plain)
    dense = isinstance(rows.design, DenseDesign)

    def fit_predict(epsilon: float, train: Indices, test: Indices) -> Floats:
        tried, part = loss.tuned(epsilon, sigma), rows.take(train)
        strength = strength_for(tried.smoothed(sigma / 2), trials, trials.plain.left_out)
        problem = Problem(part, tried, strength if alpha is None else alpha * part.weight, trials.units)
        return rows.design.take(test).matvec(solve(problem, start, 1e-6 if dense else 1e-3).coef)

    distinct = np.arange(len(rows.y), dtype=float)[:, None]
    return loss.tuned(rules.cv_epsilon(fit_predict, rows.y, rows.weights, sigma, X=distinct), sigma)


def penalty_strength(trials: Trials, trial: Trial, penalty: Penalty, growth: float) -> tuple[float, Floats]:
    """For a penalty other than L2 on `growth` times the sample's weight, with a start for that fit."""
    plain, counts = trials.plain, trials.counts
    if isinstance(trial.loss, Power) and float(trial.loss.power) > 2:
        # A path begins at a flat fit, where a high power overflows. So take squared loss's, and convert.
        strength, start = trials.under_penalty(plain, penalty)[0], trials.to_design(trial)
        scores = weighted_mean(trial.loss.terms(trial.left_out)[1] ** 2, counts)
        scores /= weighted_mean(plain.left_out**2, counts)
        strength *= scores**0.5 if penalty.l1_share else trial.strength / plain.strength
    else:
        strength, start = trials.under_penalty(trial, penalty)
    # A threshold must grow like the noise in the gradient; a prior stays as it is.
    return strength * (growth**0.5 if penalty.l1_share else 1.0), start
