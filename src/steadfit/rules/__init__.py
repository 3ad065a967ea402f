"""Published rules for a loss's parameter, the noise levels they need, and the evidence criterion."""

from steadfit.rules.cross_validation import cv_epsilon
from steadfit.rules.noise import neighbour_sigma, residual_sigma, resistant_sigma
from steadfit.rules.published import (
    by_rule,
    cherkassky_ma_c,
    cherkassky_ma_epsilon,
    evidence,
    kwok_tsang_epsilon,
    smola_epsilon,
    wang_delta,
    wang_power,
)

__all__ = [
    "by_rule",
    "cherkassky_ma_c",
    "cherkassky_ma_epsilon",
    "cv_epsilon",
    "evidence",
    "kwok_tsang_epsilon",
    "neighbour_sigma",
    "residual_sigma",
    "resistant_sigma",
    "smola_epsilon",
    "wang_delta",
    "wang_power",
]
