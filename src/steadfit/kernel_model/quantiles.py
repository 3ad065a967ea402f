"""Moving a tuned kernel's quantiles so that they hold for new rows.

A flexible fit is drawn towards its own rows, so its outer quantiles lie too near the middle for others.
"""

from dataclasses import replace

from steadfit.arrays import weighted_quantile
from steadfit.fitting.training import Training
from steadfit.inference.left_out import ENOUGH_HELD_OUT, by_curvature
from steadfit.tuning.smoothers.base import Expand


def with_calibrated_levels(training: Training, expand: Expand) -> Training:
    """Each intercept moves to its level's quantile of the left-out residuals."""
    rows, sound = training.sample(2 * ENOUGH_HELD_OUT)
    rows = (rows.reweighted(rows.weights * sound) if training.settings.reject else rows).with_weight()
    estimates = []
    for estimate, around in zip(training.estimates, training.neighbourhoods, strict=True):
        level, shift = estimate.problem.loss.level_of_y or 0.5, 0.0
        left_out = by_curvature(around, estimate.coef, rows, expand, False).charged(training.tuning_cost)
        if len(left_out.counts):
            shift = weighted_quantile(left_out.residuals, left_out.counts, level)
            if len(rows.y) < training.rows.shape[0] / 2:
                # A sample's own quantile is off by chance, which its fitted residuals show.
                shift -= weighted_quantile(rows.y - expand(rows).linear(estimate.coef), rows.weights, level)
        estimates.append(replace(estimate, shift=shift))
    return replace(training, estimates=estimates)
