"""`RobustCurveRegressor`."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, Self

from steadfit.arrays import Floats
from steadfit.curves.comparison import comparisons
from steadfit.curves.fitting import fit
from steadfit.curves.model import CurveModel
from steadfit.curves.settings import MAX_ITER, TOL, CurveSettings
from steadfit.estimators.checks import LossName, unchanged_on_failure, warn_unless_converged
from steadfit.estimators.self_tuning import SelfTuningRegressor
from steadfit.losses import Loss
from steadfit.report.curve import problems


class RobustCurveRegressor(SelfTuningRegressor):
    """Fits a curve of a stated form, with no starting values, and finds the gross errors.

    By default it minimises Σ (y − f(x))²/s(x)² on the sound rows, where s is the size of the noise.
    A category among the columns of X gives each of its levels a curve.

    Parameters
    ----------
    curve : a name or a formula
        "logistic4", "logistic5", "michaelis_menten", "decay", "decay2", "gompertz", "power", "peak" or
        "hinge", each of one column of numbers. In a formula such as "a*(1 - exp(-k*time))", names that are
        not columns are parameters. An array's columns are x, or x1, x2 and so on. It is never evaluated.
    loss : "auto", a loss's name, or an object from `steadfit.losses`
        "squared" is plain least squares on all rows.
    start : mapping or None
        Values for any of the parameters. The search still runs; they decide between equally good fits.
    fixed : mapping or None
        Parameters that are known, with their values.
    shared : names or None
        The parameters that all levels of the category have in common.
    cov_type : "robust" or "classical"
        HC2 errors, or the textbook's. Intervals are profiled under both.
    tol : number
        The solver stops when a step promises to remove less than this share of the sum of squares.
    random_state : int
        Draws the starting values.
    reject, max_iter
        As in `RobustRegressor`.

    Attributes
    ----------
    params_ : dict
        Each fitted parameter, under its name in `coef_table`.
    undetermined_ : list
        Those whose 95% interval is open.
    problems_ : list
        Sentences on a flat response, a form that does not fit, and undetermined parameters.
    loss_, scale_, inlier_mask_, suspects_, residuals_, solution_
        As in `RobustRegressor`.
    """

    missing = "refuse"

    def __init__(
        self,
        curve: str,
        loss: LossName | str | Loss = "auto",
        *,
        start: Mapping[str, float] | None = None,
        fixed: Mapping[str, float] | None = None,
        shared: Sequence[str] | str | None = None,
        cov_type: str = "robust",
        reject: str | bool = "auto",
        tol: float = TOL,
        max_iter: int = MAX_ITER,
        random_state: Any = 0,
    ) -> None:
        self.curve = curve
        self.loss = loss
        self.start = start
        self.fixed = fixed
        self.shared = shared
        self.cov_type = cov_type
        self.reject = reject
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None, censored: Any = None) -> Self:  # type: ignore[override]
        """X is an array or a frame, and weights are precisions. A flat response or a misfit warns.

        `censored` is −1 where y is an upper limit, 1 where it is a lower one, else 0; or a column's name.
        """
        with unchanged_on_failure(self):
            self._fit(X, y, sample_weight, {} if censored is None else {"censored": censored})
        warn_unless_converged(self.solution_)
        if self.model_.flat or self.model_.misfit:
            warnings.warn(problems(self.model_)[0], UserWarning, stacklevel=2)
        return self

    def _fit_model(self, X: Any, y: Any, sample_weight: Any, **settings: Any) -> CurveModel:
        return fit(X, y, sample_weight, CurveSettings.of(**settings))

    def _adopt(self, model: CurveModel) -> None:
        super()._adopt(model)
        self.coef_ = model.layout.natural(model.solution.coef)
        self.params_ = dict(zip(model.terms, self.coef_.tolist(), strict=True))

    def coef_table(self, level: float = 0.95) -> Any:
        """A frame with a row for each parameter, and the columns of `RobustRegressor.coef_table`.

        An open interval ends at infinity, or at 0 for a positive parameter, and has no standard error.
        """
        return self._caller.table(self._model.figures(level))

    def conf_int(self, level: float = 0.95) -> Floats:
        """A (low, high) row for each of `coef_`."""
        return self._model.layout.natural(self._model.bounds(level).T).T

    def compare(self, column: str, by: str | None = None, against: Any = None, level: float = 0.95) -> Any:
        """A frame with a row for each pair of levels, or for each level `against` one, and each parameter.

        `column` is the category or, like `by`, one parameter such as "ec50". The `measure` of a positive
        parameter is the ratio of `first` to `second`, and that of any other their difference.
        """
        return self._caller.table(comparisons(self._model, column, by, against, level))

    @property
    def undetermined_(self) -> list[str]:
        return self._model.undetermined()

    @property
    def problems_(self) -> list[str]:
        return problems(self._model)
