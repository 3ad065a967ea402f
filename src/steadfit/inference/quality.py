"""How well a fit predicts sound rows that it has not seen, beside the mean and plain least squares."""

from dataclasses import dataclass, replace

import numpy as np

from steadfit.arrays import Floats, Indices, Mask, weighted_mean
from steadfit.data.rows import Rows
from steadfit.inference.left_out import FOLDS, LeftOutRows
from steadfit.inference.results import Unavailable
from steadfit.linalg import damped_inverse_root
from steadfit.tuning.smoothers.folds import blocks_of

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
    """With an exposure, of the mean rate times that."""
    rmse_of_least_squares: float | None
    """Of a fit to all rows, suspects included. None with an exposure, or with too many columns."""
    rows: int
    """How many distinct rows were measured: a sample, if there are many."""

    def with_rmse(self, rmse: float) -> "Quality":
        r2 = np.nan if np.isnan(self.r2) else 1 - min(rmse / self.rmse_of_mean, 1e100) ** 2
        return replace(self, rmse=rmse, r2=r2)


def quality(left_out: LeftOutRows, least_squares: float | None) -> Quality | Unavailable:
    counts, y = left_out.counts, left_out.targets
    if (count := float(counts.sum())) < FEWEST_ROWS - 1e-9:
        return Unavailable(f"There are too few rows to measure the error: {FEWEST_ROWS} to spare are needed.")
    rmse = root_mean_square(left_out.residuals, counts)
    offset = left_out.rows.offset if left_out.rows else None
    exposure = np.ones(len(y)) if offset is None else np.exp(offset)
    mean = exposure * (y @ counts) / (exposure @ counts)
    of_mean = root_mean_square(y - mean, counts) * count / (count - 1)
    return Quality(of_mean, 0.0 if np.ptp(y) else np.nan, of_mean, least_squares, len(y)).with_rmse(rmse)


def least_squares_error(rows: Rows, sound: Mask, sampled_share: float) -> float | None:
    """On the sound rows of a sample that holds this share of all. Groups and stretches are left out whole."""
    design, weights = rows.design, rows.weights
    spare = int(np.count_nonzero(weights)) - FEWEST_ROWS
    if rows.offset is not None or design.shape[1] > min(MOST_COLUMNS, spare):
        return None
    if fold_of := blocks_of(rows, FOLDS):
        return root_mean_square(_by_blocks(rows, fold_of(rows))[sound], weights[sound])
    root, errors = _least_squares(rows, weights)
    leverage = weights * design.spreads(root)
    known = np.flatnonzero(sound & (weights > 0) & (leverage < 1 - 1e-6))
    if len(known) < FEWEST_ROWS:
        return None
    # Under a fit to all rows, the second factor 1 − h of a left-out variance has a smaller h.
    rest = (1 - leverage[known]) * (1 - sampled_share * leverage[known])
    return root_mean_square(errors[known] / np.sqrt(rest), weights[known])


def _least_squares(rows: Rows, weights: Floats) -> tuple[Floats, Floats]:
    root = damped_inverse_root(rows.design.gram(weights), (1e-12, 1e-8))
    return root, rows.y - rows.design.matvec((root @ rows.design.rmatvec(weights * rows.y)) @ root)


def _by_blocks(rows: Rows, folds: Indices) -> Floats:
    errors = np.empty(len(folds))
    for fold in np.unique(folds):
        errors[folds == fold] = _least_squares(rows, rows.weights * (folds != fold))[1][folds == fold]
    return errors


def root_mean_square(values: Floats, weights: Floats) -> float:
    unit = float(np.abs(values).max()) or 1.0
    return unit * weighted_mean((values / unit) ** 2, weights) ** 0.5
