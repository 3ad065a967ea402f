"""How well a fit predicts sound rows that it has not seen, beside the mean and plain least squares."""

from dataclasses import dataclass

import numpy as np

from steadfit.arrays import Floats, Mask, weighted_mean
from steadfit.data.rows import Rows
from steadfit.inference.left_out import LeftOut
from steadfit.inference.results import Unavailable
from steadfit.inference.stiffness import spreads
from steadfit.linalg import damped_inverse_root

FEWEST_ROWS = 3
# Least squares is fitted for comparison only while that costs little beside the fit itself.
MOST_COLUMNS = 1000


@dataclass(frozen=True)
class Quality:
    """Root mean squared errors on sound rows, each left out of the fit that predicts it."""

    rmse: float
    r2: float
    """1 − (rmse/rmse_of_mean)²."""
    rmse_of_mean: float
    rmse_of_least_squares: float | None
    """Of an unpenalised linear fit to all rows, suspects included. None if there are too many columns."""
    rows: int
    """How many distinct rows were measured: a sample, if there are many."""


def quality(left_out: LeftOut, least_squares: float | None) -> Quality | Unavailable:
    counts, y = left_out.counts, left_out.targets
    if (count := float(counts.sum())) < FEWEST_ROWS - 1e-9:
        return Unavailable(f"There are too few rows to measure the error: {FEWEST_ROWS} to spare are needed.")
    rmse = root_mean_square(left_out.residuals, counts)
    of_mean = root_mean_square(y - weighted_mean(y, counts), counts) * count / (count - 1)
    r2 = 1 - min(rmse / of_mean, 1e100) ** 2 if np.ptp(y) else np.nan
    return Quality(rmse, r2, of_mean, least_squares, len(y))


def least_squares_error(rows: Rows, sound: Mask, sampled_share: float) -> float | None:
    """Leave-one-out, on the sound ones of these rows, which are a sample of the given share of all."""
    design, weights = rows.design, rows.weights
    if design.shape[1] > min(MOST_COLUMNS, int(np.count_nonzero(weights)) - FEWEST_ROWS):
        return None
    root = damped_inverse_root(design.gram(weights), (1e-12, 1e-8))
    errors = rows.y - design.matvec((root @ design.rmatvec(weights * rows.y)) @ root)
    leverage = weights * spreads(design, root)
    known = np.flatnonzero(sound & (weights > 0) & (leverage < 1 - 1e-6))
    if len(known) < FEWEST_ROWS:
        return None
    # Under a fit to all rows, the second factor 1 − h of a left-out variance has a smaller h.
    rest = (1 - leverage[known]) * (1 - sampled_share * leverage[known])
    return root_mean_square(errors[known] / np.sqrt(rest), weights[known])


def root_mean_square(values: Floats, weights: Floats) -> float:
    unit = float(np.abs(values).max()) or 1.0
    return unit * weighted_mean((values / unit) ** 2, weights) ** 0.5
