"""From the X that a caller gives a fitted estimator to the model's columns and predictions."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted, validate_data

from steadfit.arrays import Floats
from steadfit.data.checks import is_dask
from steadfit.data.frames import columns_of, is_frame
from steadfit.estimators.checks import checked_X
from steadfit.model.fitted import FittedModel


def checked_new_X(estimator: Any, X: Any) -> Any:
    check_is_fitted(estimator, "model_")
    encoding = estimator.model_.encoding
    columns = encoding.columns if encoding else ()
    if columns and is_frame(X) and not is_dask(X):
        # A model from the command line picks its columns by name, from any frame that has them.
        if encoding.given or estimator.model_.given_columns:
            validate_data(estimator, X, reset=False, skip_check_array=True)
        return X
    if not is_dask(X) and any(column.kind != "number" for column in columns):
        raise ValueError("This model was fitted to a frame with text or dates, so X must be a frame too.")
    X = checked_X(estimator, X, reset=False)
    if columns and not (encoding.given or is_dask(X)) and X.shape[1] > len(columns):
        # Only a file of version 1 has columns left out that its encoding cannot place.
        return X[:, [estimator.model_.given_columns.index(name) for name in encoding.inputs]]
    return X


def cells_beside(estimator: Any, name: str, X: Any) -> Any:
    """The cells of X, which need not hold the named column, nor be given if there is no other."""
    model = estimator.model_
    encoding, others = model.encoding, [each for each in input_names(model) if each != name]
    if X is None and others:
        raise ValueError(f"X must give the other predictors, such as {others[0]!r}.")
    if X is None:
        cells = np.zeros((1, 1))
    elif encoding and encoding.columns and is_frame(X):
        cells = encoding.cells({**columns_of(X), name: np.zeros(X.shape[0])}, gaps=bool(encoding.filling))
    else:
        cells = encoding.cells(checked_new_X(estimator, X)) if encoding else checked_new_X(estimator, X)
    return cells


def given_names(model: FittedModel) -> Sequence[str]:
    return (model.encoding.given or model.encoding.inputs) if model.encoding else model.names


def input_names(model: FittedModel) -> Sequence[str]:
    return model.encoding.inputs if model.encoding else model.names


def _as_table(model: FittedModel, X: Any) -> Any:
    """A frame's columns by name, or by position if the fit was to an array."""
    if not (is_frame(X) and model.encoding and model.encoding.columns):
        return X
    columns, given = columns_of(X), model.encoding.given
    by_position = given and not model.given_columns and set(given) != set(columns)
    return dict(zip(given, columns.values(), strict=True)) if by_position else columns


def predicted(model: FittedModel, X: Any, exposure: Any = None) -> Floats:
    return model.exposed(model.predict(model.matrix(_as_table(model, X))), exposure)


def predicted_interval(model: FittedModel, level: float, X: Any, exposure: Any = None) -> Floats:
    return model.interval_for(_as_table(model, X), level, exposure)
