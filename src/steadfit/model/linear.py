"""Fitting a linear model."""

from typing import Any

from steadfit.data.rows import Rows
from steadfit.model.estimate import estimates
from steadfit.model.fitted import LinearModel
from steadfit.model.inputs import Prepared
from steadfit.model.prepared import prepare
from steadfit.model.settings import Settings
from steadfit.model.training import Training
from steadfit.solvers.corners import is_wide
from steadfit.tuning.survey import Survey

# Sparse data with no more cells than this, zeros included, are tuned like dense data whatever their width.
FEW_CELLS = 2**20
# A dense system of this size takes 0.8 GB, and minutes to factorise.
LARGEST_SYSTEM = 10_000


def fit(X: Any, y: Any, sample_weight: Any, settings: Settings) -> LinearModel:
    data = prepare(X, y, sample_weight, settings)
    model = LinearModel.of(trained(data, settings))
    model.encoding, model.cells_at = data.encoding, data.cells_at
    return model


def trained(data: Prepared, settings: Settings) -> Training:
    count, width = data.weighted.shape
    if is_wide(data.weighted) and count * width > FEW_CELLS and count >= 10:
        from steadfit.model.wide import WideTraining  # Imports Numba.

        return WideTraining.of(data, settings)
    slopes = width - settings.fit_intercept
    if (min(count, slopes) if isinstance(data.weighted, Rows) else slopes) > LARGEST_SYSTEM:
        raise ValueError(
            f"X has {count:,} rows and {slopes:,} columns, counting each level. "
            f"The limit is {LARGEST_SYSTEM:,} columns, or that many rows in memory; a sparse matrix has none."
        )
    survey = Survey(data.weighted, settings.space, settings.seed)
    return Training(settings, data.origin, data.rows, survey, estimates(survey, settings))
