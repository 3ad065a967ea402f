"""Moving a tuned kernel's quantiles so that they hold for new rows.

A flexible fit is drawn towards its own rows, so its outer quantiles lie too near the middle for others.
"""

from dataclasses import replace

from steadfit.arrays import weighted_quantile
from steadfit.inference.left_out import ENOUGH_HELD_OUT, by_curvature
from steadfit.model.training import Training
from steadfit.tuning.smoothers.base import Expand


def with_calibrated_levels(training: Training, expand: Expand) -> Training:
    """Each intercept moves to its level's quantile of the left-out residuals."""
    rows, estimates = training.rows.sample(2 * ENOUGH_HELD_OUT), []
    rows = (training.tuned.sound.rule.keep_sound(rows) if training.settings.reject else rows).with_weight()
    for estimate, around, level in zip(
        training.estimates, training.neighbourhoods, training.levels, strict=True
    ):
        left_out = by_curvature(around, estimate.coef, rows, expand, False).charged(training.tuning_cost)
        # A sample's own quantile is off by chance, which the same rows' fitted residuals show.
        chance = 0.0
        if len(rows.y) < training.rows.shape[0] / 2:
            chance = weighted_quantile(rows.y - expand(rows).linear(estimate.coef), rows.weights, level)
        shift = (
            weighted_quantile(left_out.residuals, left_out.counts, level) if len(left_out.counts) else chance
        )
        estimates.append(replace(estimate, shift=shift - chance))
    return replace(training, estimates=estimates)
