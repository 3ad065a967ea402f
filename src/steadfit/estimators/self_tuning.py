"""What the two self-tuning estimators share: data frames, intervals, per-row results and saving."""

import sys
import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from numbers import Integral
from os import PathLike
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from steadfit.arrays import Floats, Mask
from steadfit.data.checks import is_dask, targets_and_weights
from steadfit.data.circumstances import Target
from steadfit.data.frames import columns_by_position, columns_of, holds_text, is_frame
from steadfit.data.lazy import by_partition
from steadfit.diagnostics.findings import available
from steadfit.estimators.checks import (
    as_table,
    checked_new_X,
    checked_X,
    checked_y,
    unchanged_on_failure,
    warn_unless_converged,
)
from steadfit.estimators.circumstances import each_grouping, exposure_for, values_in, without
from steadfit.estimators.results import CallerFrame, r_squared, series_name
from steadfit.fitting.inputs import Labelled
from steadfit.fitting.settings import silently
from steadfit.inference.quality import Quality
from steadfit.inference.results import Noise
from steadfit.inference.suspects import Suspects
from steadfit.links import as_link
from steadfit.losses import as_loss
from steadfit.model.centiles import centiles
from steadfit.model.fitted import FittedModel
from steadfit.model.input_columns import encoding_of, given_names, input_names
from steadfit.model.inversion import Limits, invert, limits, solved_place
from steadfit.model.shown import ShownColumns
from steadfit.model.totals import mean_interval, total_interval, total_sums
from steadfit.penalties import as_penalty
from steadfit.settings import check_number
from steadfit.terms.encoding import Encoding, numbered
from steadfit.terms.parser import Formula


class SelfTuningRegressor(RegressorMixin, BaseEstimator):
    """Everything but the fit itself is computed when it is first asked for."""

    _caller = CallerFrame()

    def _fit_model(self, X: Any, y: Target, sample_weight: Any, **settings: Any) -> FittedModel:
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
        estimator.n_features_in_ = len(model.given_columns or given_names(model))
        if model.given_columns:
            estimator.feature_names_in_ = np.array(model.given_columns, dtype=object)
        return estimator

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        exposure: Any = None,
        groups: Any = None,
        time: Any = None,
        censored: Any = None,
    ) -> Self:
        """X is an array, a sparse matrix, or a pandas, Polars or Dask frame with numbers, text or dates.

        The rest hold a value for each row. `exposure` multiplies the mean, as years insured do for claims.
        Rows with the same label in `groups`, or near in `time`, may share part of their noise. `censored`
        is −1 where y is an upper limit, 1 where it is a lower one, and otherwise 0. These four may also name
        a column of X, which then predicts only if `terms` names it too. `groups` may be two.
        """
        given = {"exposure": exposure, "groups": groups, "time": time, "censored": censored}
        with unchanged_on_failure(self):
            self._fit(X, y, sample_weight, each_grouping(given))
        if left_out := encoding_of(self.model_).left_out:
            reasons = "; ".join(f"{name!r} is {reason}" for name, reason in islice(left_out.items(), 10))
            remedy = "To keep an identifier, give it a categorical type or another name."
            warnings.warn(f"Left out of the fit: {reasons}. {remedy}", UserWarning, stacklevel=2)
        warn_unless_converged(self.solution_)
        return self

    def _fit(self, X: Any, given_y: Any, sample_weight: Any, circumstances: dict[str, Any]) -> None:
        parameters, y = self.get_params(deep=False), checked_y(self, given_y)
        self._caller = CallerFrame.of(X, given_y, y)
        formula = None if parameters.get("terms") is None else Formula.of(parameters["terms"])
        named = {argument: each for argument, each in circumstances.items() if isinstance(each, str)}
        circumstances = {argument: values_in(X, argument, each) for argument, each in circumstances.items()}
        if in_memory := holds_text(X) or (is_frame(X) and not is_dask(X)):
            validate_data(self, X, skip_check_array=True)
        else:
            X = checked_X(self, X, reset=True)
        if apart := set(named.values()) - set(formula.named if formula else ()):
            X = without(X, apart)
        if in_memory:
            y, weights = targets_and_weights(y, sample_weight, X.shape[0])
            columns = columns_of(X) if is_frame(X) else columns_by_position(X, numbered(X.shape[1]))
            X = Labelled(columns, Encoding.learn(columns, y, weights, formula=formula))

        settings = parameters | {"exposed": "exposure" in circumstances}
        settings["progress"] = partial(print, file=sys.stderr) if settings.pop("verbose", False) else silently
        model = self._fit_model(X, Target(y, circumstances), sample_weight, **settings)

        names, target = tuple(getattr(self, "feature_names_in_", ())), series_name(given_y)
        model = replace(
            model,
            parameters=parameters,
            given_columns=names,
            exposure=series_name(circumstances.get("exposure")) or model.exposure,
            exposure_in_X="exposure" in named,
            # A Series that was computed from a predictor inherits its name.
            target=target if target and target not in names else model.target,
        )
        self._adopt(model)

    def set_params(self, **params: Any) -> Self:
        """A loss, penalty or link that was given by name takes nested parameters too, as in `loss__delta`."""
        for argument, resolve in (("loss", as_loss), ("penalty", as_penalty), ("link", as_link)):
            given = params.get(argument, getattr(self, argument, None))
            if isinstance(given, str) and any(name.startswith(f"{argument}__") for name in params):
                params[argument] = resolve(given)
        return super().set_params(**params)

    def predict(self, X: Any, exposure: Any = None) -> Floats:
        """A model that was fitted with an exposure needs one: in its column of X, or here. 1 gives rates."""
        return self._predicted(X, exposure, any_order=False)

    def _predicted(self, X: Any, exposure: Any, any_order: bool) -> Any:
        exposure, X = exposure_for(self._model, X, exposure), checked_new_X(self, X)
        if is_dask(X):
            predict = partial(_prediction, self.model_.bare())
            return by_partition(predict, X, np.shape(self.alpha_), any_order, exposure=exposure)
        return _prediction(self.model_, X, exposure)

    def predict_interval(self, X: Any, level: float = 0.9, exposure: Any = None, of: str = "row") -> Floats:
        """A (low, high) row for each row of X, within which this share of sound new targets fall.

        `of="mean"` bounds each row's mean instead, and `of="total"` gives one pair for the sum of y over X.
        """
        if of not in ("row", "mean", "total"):
            raise ValueError(f"of must be 'row', 'mean' or 'total'; got {of!r}.")
        model, exposure = self._model, exposure_for(self._model, X, exposure)
        if of == "total":
            sums = total_sums(model, self._in_memory(X, "A total"), exposure)
            return total_interval(model, sums, level)[0]
        if is_dask(X := checked_new_X(self, X)):
            check_number("level", level, 0.0, 1.0)
            available(model.findings.band)
            return by_partition(partial(_interval, model.for_saving(), level, of), X, (2,), exposure=exposure)
        return _interval(model, level, of, X, exposure)

    def centile(self, X: Any, y: Any, exposure: Any = None) -> Floats:
        """For a fit of several quantiles: the percentage of rows like each of these that lie below its y."""
        return centiles(self._model.loss, self.predict(X, exposure), y)

    def _in_memory(self, X: Any, what: str) -> Any:
        if is_dask(X):
            raise ValueError(f"{what} needs X in memory, not in Dask's partitions.")
        return as_table(self._model, checked_new_X(self, X))

    def score(self, X: Any, y: Any, sample_weight: Any = None, exposure: Any = None) -> float:
        """R² of the predictions; of several levels, the one nearest the median. Dask data take one pass."""
        found = self._predicted(X, exposure, any_order=True)
        found = found[:, self.model_.central_level] if found.ndim == 2 else found
        return r_squared(found, y, sample_weight)

    def invert(self, y: Any, column: str | int, X: Any = None, level: float = 0.95) -> Floats:
        """An (estimate, low, high) row for each y: the value of the column at which the fit gives that y.

        X holds the other predictors, in a row for each y or one for all. The row is NaN if y lies beyond the
        fitted curve, on the side that a warning names, or has several solutions. A bound that the data cannot
        set is infinite. For 0/1 outcomes, y is a probability.
        """
        y, (name, cells) = np.atleast_1d(np.asarray(y, float)), self._beside(column, X)
        if y.ndim != 1 or cells.shape[0] not in (1, len(y)):
            raise ValueError(
                f"y must hold one value for each of the {cells.shape[0]} rows of X; it has shape {y.shape}."
            )
        values, solutions, sides = invert(self.model_, y, name, cells, level)
        for side, words in ((-1, "below the lowest"), (1, "above the highest")):
            if len(rows := np.flatnonzero((sides == side) & (solutions == 0))):
                places = ", ".join(map(str, rows[:10])) + ", …" * (len(rows) > 10)
                warnings.warn(f"{name} lies {words} standard for y[{places}].", UserWarning, stacklevel=2)
        return values

    def limits(self, column: str | int, alpha: float = 0.01, X: Any = None) -> Limits:
        """The `decision`, `detection` and `quantification` limits of DIN 32645, for one reading.

        X holds one row of the other predictors, if there are any.
        """
        name, cells = self._beside(column, X)
        if cells.shape[0] != 1:
            raise ValueError(f"X must have one row; it has {cells.shape[0]}.")
        return limits(self.model_, name, cells, alpha)

    def _beside(self, column: str | int, X: Any) -> tuple[str, Any]:
        """The name of the column that is sought, and the cells of the others."""
        model = self._model
        encoding, given = encoding_of(model), given_names(model)
        by_position = isinstance(column, Integral) and -len(given) <= column < len(given)
        name = given[int(column)] if by_position else str(column)
        solved_place(model, name)
        if X is None and (others := [each for each in input_names(model) if each != name]):
            raise ValueError(f"X must give the other predictors, such as {others[0]!r}.")
        if X is None:
            return name, np.zeros((1, 1))
        if encoding.columns and is_frame(X):  # It need not hold the column that is sought.
            columns = {**columns_of(X), name: np.zeros(X.shape[0])}
            return name, encoding.cells(columns, gaps=bool(encoding.filling))
        return name, encoding.cells(checked_new_X(self, X))

    def summary(self, target: str | None = None) -> str:
        """The fit in plain words. The target's name is by default that of y, if it was a Series."""
        from steadfit.report.summary import summary

        return summary(self._model, target or self.model_.target)

    def row_table(self) -> Any:
        """X as it was given, with each row's `observed` and `expected` value, `status`, `reason` and `used`.

        The status is "ok", "suspect", or "skipped" for a row without weight. The table of coefficients rests
        on the rows that are `used`.
        """
        from steadfit.report.rows import Verdicts

        results = self._model.row_results()
        return self._caller.beside_rows(Verdicts(self.model_, self.model_.target).of(0, results))

    def to_sql(self, table: str, keep: Sequence[str] = (), exposure: str | int | None = None) -> str:
        """A query for a linear model's `prediction` of each row of the table, after the columns `keep`.

        It runs in SQLite and DuckDB. `exposure` names its column, if not as in the fit; 1 gives rates.
        """
        from steadfit.export.sql import to_sql

        return to_sql(self._model, table, keep, exposure)

    def save(self, path: str | PathLike[str]) -> None:
        """Write a model file, which `steadfit.load` reads. It holds no per-row results."""
        from steadfit.saving.model_file import save_model

        save_model(self._model, path, self.model_.target)

    @property
    def quality_(self) -> Quality:
        """`rmse` and `r2` on left-out sound rows, beside the errors of the mean and of least squares."""
        return available(self._model.quality)

    @property
    def importance_(self) -> Floats:
        """For each column of X, its share of the variation in the predictions."""
        effects = available(self._model.findings.effects)
        shares = dict(zip(input_names(self.model_), effects.shares, strict=True))
        names = self.model_.given_columns or given_names(self.model_)
        return np.array([shares.get(name, 0.0) for name in names])

    @property
    def scale_(self) -> float:
        """The noise's resistant scale: its standard deviation if it is Gaussian."""
        return self._model.scale

    @property
    def noise_(self) -> Noise:
        """The noise's shape, and the columns with which its spread changes."""
        return self._shown.noise(self._model.findings.noise)

    @property
    def column_names_(self) -> list[str]:
        """X's columns, with one for each level of a category; or the columns that `terms` makes."""
        return self._shown.names

    @property
    def inlier_mask_(self) -> Mask:
        """False on the gross errors, whether or not they were set aside."""
        return self._model.inlier_mask

    @property
    def suspects_(self) -> Suspects:
        """The gross errors, worst first, and what they have in common."""
        return self._shown.suspects(self._model.suspects)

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
        return available(self._model.per_row.leverage)

    @property
    def _model(self) -> Any:
        if not hasattr(self, "model_"):
            check_is_fitted(self, "model_")
        return self.model_

    @property
    def _shown(self) -> ShownColumns:
        return ShownColumns(self._model)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse, tags.input_tags.allow_nan = True, self.missing != "refuse"
        return tags


def _prediction(model: FittedModel, X: Any, exposure: Any = None) -> Floats:
    return model.exposed(model.predict(model.matrix(as_table(model, X))), exposure)


def _interval(model: FittedModel, level: float, of: str, X: Any, exposure: Any = None) -> Floats:
    X = as_table(model, X)
    return (
        mean_interval(model, X, level, exposure) if of == "mean" else model.interval_for(X, level, exposure)
    )
