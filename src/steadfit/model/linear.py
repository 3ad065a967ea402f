"""Fitting a linear model."""

from dataclasses import replace
from typing import Any

from steadfit.data.rows import Rows
from steadfit.model.fitted import LinearModel
from steadfit.model.inputs import Prepared
from steadfit.model.prepared import prepare
from steadfit.model.settings import Settings
from steadfit.model.training import Training
from steadfit.tuning.tune import is_too_wide

# A dense system of this size takes 0.8 GB, and minutes to factorise.
LARGEST_SYSTEM = 10_000


def fit(X: Any, y: Any, sample_weight: Any, settings: Settings) -> LinearModel:
    data = prepare(X, y, sample_weight, settings)
    model = LinearModel.of(trained(data, settings))
    model.adopt(data)
    return model


def trained(data: Prepared, settings: Settings) -> Training:
    rows = data.weighted
    count, slopes = rows.shape[0], rows.shape[1] - settings.fit_intercept
    if not is_too_wide(rows) and (min(count, slopes) if isinstance(rows, Rows) else slopes) > LARGEST_SYSTEM:
        raise ValueError(
            f"X has {count:,} rows and {slopes:,} columns, counting each level. "
            f"The limit is {LARGEST_SYSTEM:,} columns, or that many rows in memory; a sparse matrix has none."
        )
    return Training.of(data, rows, replace(settings, blocks=data.blocks))
