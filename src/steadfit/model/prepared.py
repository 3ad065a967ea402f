"""The caller's data as centred rows, however they are stored."""

from typing import Any

import numpy as np

from steadfit.data.checks import as_frequencies, is_dask, matrix, targets_and_weights
from steadfit.links import Identity
from steadfit.model.inputs import Labelled, Origin, Prepared
from steadfit.model.scan import Counted, sampled
from steadfit.model.settings import Settings


def prepare(X: Any, y: Any, sample_weight: Any, settings: Settings, as_given: bool = False) -> Prepared:
    """X is an array, a sparse matrix, a Dask array or frame, or partitions that hold their own y.

    `as_given` is scikit-learn's convention: weights are not rescaled, and every column is a number.
    """
    if is_dask(X):
        X = Counted.of(X, y, sample_weight)
    if isinstance(X, Counted):
        return sampled(X, settings, as_given)
    encoding = X.encoding if isinstance(X, Labelled) else None
    X = matrix(encoding.matrix(X.columns) if encoding else X)
    y, weights = targets_and_weights(y, sample_weight, X.shape[0])
    if sample_weight is not None and not as_given:
        weights = as_frequencies(weights)
    settings.link.check_target(y[weights > 0] if sample_weight is not None else y)
    origin = Origin.of(X, y, weights, settings.fit_intercept, isinstance(settings.link, Identity))
    rows = origin.rows(X, y, weights)
    weighted = rows if weights.all() else rows.take(np.flatnonzero(weights))
    return Prepared(origin, rows, weighted, encoding, encoding.blocks if encoding else ())
