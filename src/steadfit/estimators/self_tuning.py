"""What the two self-tuning estimators share: data frames, intervals, per-row results and saving."""

import sys
from collections.abc import Callable
from functools import partial
from os import PathLike
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from steadfit.arrays import Floats, Mask
from steadfit.data.checks import is_dask, targets_and_weights
from steadfit.data.frames import columns_of, is_frame
from steadfit.data.lazy import by_partition
from steadfit.estimators.checks import checked_X, checked_y, warn_unless_converged
from steadfit.estimators.scoring import ScoredRegressor
from steadfit.inference.results import Noise
from steadfit.inference.suspects import Suspects
from steadfit.model.fitted import FittedModel, available
from steadfit.model.inputs import Labelled
from steadfit.model.settings import silently
from steadfit.settings import check_number
from steadfit.terms.encoding import Encoding


class SelfTuningRegressor(ScoredRegressor, BaseEstimator):
    """Everything but the fit itself is computed when it is first asked for."""

    def _fit_model(
        self, X: Any, y: Any, sample_weight: Any, progress: Callable[[str], None], **parameters: Any
    ) -> FittedModel:
        raise NotImplementedError

    def _adopt(self, model: Any) -> None:
        self.model_ = model
        self.loss_, self.alpha_ = model.loss, model.alpha
        self.solution_, self.n_iter_ = model.solution, model.solution.iterations
        self.n_passes_ = getattr(model.training and model.training.rows, "passes", None)

    @classmethod
    def from_model(cls, model: FittedModel) -> Self:
        """The fitted estimator around a model, such as one that was loaded from a file."""
        estimator = cls(**model.parameters)
        estimator._adopt(model)
        estimator.n_features_in_ = len(
            model.given_columns or (model.encoding.inputs if model.encoding else model.names)
        )
        if model.given_columns:
            estimator.feature_names_in_ = np.array(model.given_columns, dtype=object)
        return estimator

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """X is an array, a sparse matrix, or a pandas, Polars or Dask frame with numbers, text or dates."""
        parameters, y, encoding = self.get_params(deep=False), checked_y(self, y), None
        if is_frame(X) and not is_dask(X):
            validate_data(self, X, skip_check_array=True)
            columns = columns_of(X)
            y, weights = targets_and_weights(y, sample_weight, X.shape[0])
            encoding = Encoding.learn(columns, y, None if sample_weight is None else weights)
            _encoded(encoding, columns)
            X = Labelled(columns, encoding)
        else:
            X = checked_X(self, X, reset=True)
        progress = partial(print, file=sys.stderr) if parameters["verbose"] else silently
        asked = {name: value for name, value in parameters.items() if name != "verbose"}
        model = self._fit_model(X, y, sample_weight, progress, **asked)
        model.encoding, model.parameters = encoding or model.encoding, parameters
        model.given_columns = tuple(getattr(self, "feature_names_in_", ()))
        self._adopt(model)
        warn_unless_converged(model.solution)
        return self

    def predict(self, X: Any) -> Floats:
        X = self._checked(X)
        if is_dask(X):
            return by_partition(partial(_predict, self.model_.bare()), X, np.shape(self.alpha_))
        return _predict(self.model_, X)

    def predict_interval(self, X: Any, level: float = 0.9) -> Floats:
        """A (low, high) row for each row of X, within which this share of sound new targets fall."""
        X = self._checked(X)
        if is_dask(X):
            check_number("level", level, 0.0, 1.0)
            available(self.model_.band)
            return by_partition(partial(_predict_interval, self.model_.for_saving(), level), X, (2,))
        return _predict_interval(self.model_, level, X)

    def summary(self, target: str = "y") -> str:
        """The fit in plain words."""
        from steadfit.report.summary import summary

        return summary(self._model, target)

    def save(self, path: str | PathLike[str]) -> None:
        """Write a model file, which `steadfit.load` reads. It holds no per-row results."""
        from steadfit.model.model_file import save_model

        save_model(self._model, path)

    @property
    def scale_(self) -> float:
        """The noise's resistant scale: its standard deviation if it is Gaussian."""
        return self._model.scale

    @property
    def noise_(self) -> Noise:
        """The noise's shape, and the columns with which its spread changes."""
        return self._model.noise

    @property
    def column_names_(self) -> list[str]:
        """The columns that were fitted, with one for each level of a category."""
        return self._model.names

    @property
    def inlier_mask_(self) -> Mask:
        """False on the gross errors, whether or not they were set aside."""
        return self._model.inlier_mask

    @property
    def suspects_(self) -> Suspects:
        """The gross errors, worst first, and what they have in common."""
        return self._model.suspects

    @property
    def residuals_(self) -> Floats:
        return self._model.per_row.residuals

    @property
    def robustness_weights_(self) -> Floats:
        """Each row's say compared with least squares: about 1 for an ordinary row, 0 if it was set aside."""
        return self._model.per_row.robustness_weights

    @property
    def leverage_(self) -> Floats:
        """The diagonal of the hat matrix."""
        return self._model.leverage

    @property
    def _model(self) -> Any:
        check_is_fitted(self, "model_")
        return self.model_

    def _checked(self, X: Any) -> Any:
        encoding = self._model.encoding
        if encoding and is_frame(X) and not is_dask(X):
            if self.model_.given_columns:
                validate_data(self, X, reset=False, skip_check_array=True)
            return X
        if encoding and not is_dask(X) and any(term.kind != "number" for term in encoding.terms):
            raise ValueError("This model was fitted to a frame with text or dates, so X must be a frame too.")
        X = checked_X(self, X, reset=False)
        if encoding and encoding.left_out and not is_dask(X) and X.shape[1] > len(encoding.inputs):
            given = self.model_.given_columns
            return X[:, [given.index(name) for name in encoding.inputs]]
        return X

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _encoded(encoding: Encoding, columns: dict[str, np.ndarray]) -> Floats:
    """The matrix. A missing cell is reported under its column's name."""
    X = encoding.matrix(columns)
    if np.isnan(X).any():
        row, column = np.argwhere(np.isnan(X))[0]
        name = next(term.name for term, span in encoding.spans() if span.stop > column)
        raise ValueError(
            f"X contains NaN or a missing value (first in column {name!r}, row {row}, counting from 0); "
            "drop or mend such rows."
        )
    return X


def _matrix(model: FittedModel, X: Any) -> Any:
    return _encoded(model.encoding, columns_of(X)) if model.encoding and is_frame(X) else X


def _predict(model: FittedModel, X: Any) -> Floats:
    return model.predict(_matrix(model, X))


def _predict_interval(model: FittedModel, level: float, X: Any) -> Floats:
    return model.predict_interval(_matrix(model, X), level)
