"""`RobustRegressor`."""

import warnings
from typing import Any

import numpy as np

from steadfit.arrays import Floats
from steadfit.contrasts.comparisons import compare, means
from steadfit.contrasts.contributions import contributions
from steadfit.contrasts.term_tests import term_table
from steadfit.diagnostics.findings import available
from steadfit.estimators.checks import LossName
from steadfit.estimators.results import like
from steadfit.estimators.self_tuning import SelfTuningRegressor
from steadfit.fitting.settings import Settings
from steadfit.links import Link
from steadfit.losses import Loss
from steadfit.model.input_columns import filled_cells, given_names
from steadfit.model.linear import LARGEST_SYSTEM, LinearModel, fit
from steadfit.model.shown import coefficient_table
from steadfit.penalties import Penalty
from steadfit.settings import check_number
from steadfit.solvers.solve import MAX_ITER, TOL


class RobustRegressor(SelfTuningRegressor):
    """Linear regression that finds the gross errors and picks its own loss and penalty strength.

    Minimises the weighted mean of L(y − h(b + w·x)) plus alpha·g(w).

    Parameters
    ----------
    loss : "auto", a loss's name, or an object from `steadfit.losses`
        "auto" estimates the mean of the sound rows with whichever loss does that best.
    penalty : "l2", "l1", "elastic_net", "lq", "entropy", or an object from `steadfit.penalties`
    alpha : "auto" or a number of at least 0
    link : "identity", "log", "logit", or a `steadfit.links.Custom`
        The losses for counts, amounts and shares bring their own, and an exposure brings "log".
    reject : "auto", True or False
        Whether gross errors are left out of the fit. "auto" does so only for `loss="auto"`.
    sigma : number or None
        The noise's standard deviation, for the published rules. Estimated if None.
    fit_intercept : bool
    standardize : bool
        Whether the penalty acts on the coefficients of standardised columns.
    missing : "fill" or "refuse"
        "fill" gives a missing number, or a repeated code such as −999, its expected value given the row's
        other predictors, and makes a missing category a level.
    terms : text or None
        Such as "log(area) + rooms*district + curve(age)". `.` is the rest of the columns, `-` removes a term
        and `^` is a power. The columns of an array are x1, x2, and so on. The text is never evaluated.
    weights : "auto", "frequency", "precision" or "sampling"
        What `sample_weight` says: how often a row occurred, how small its variance is, or how many others
        it stands for. Only under "frequency" does a row count more than once in the standard errors.
    monotonic_cst : mapping, sequence or None
        For a column's name or position, 1 if predictions may only rise along it, or −1 if only fall.
    cov_type : "robust" or "classical"
        "classical" gives the textbook's standard errors, F tests and t bands, for noise of one size.
    tol : number
        The relative error in the objective at which the solver stops.
    max_iter : int
    random_state : int
        Picks the rows that tuning looks at, when there are too many to look at all.
    verbose : bool
    """

    def __init__(
        self,
        loss: LossName | str | Loss = "auto",
        *,
        penalty: str | Penalty = "l2",
        alpha: str | float = "auto",
        link: str | Link = "identity",
        reject: str | bool = "auto",
        sigma: float | None = None,
        fit_intercept: bool = True,
        standardize: bool = True,
        missing: str = "fill",
        terms: str | None = None,
        weights: str = "auto",
        monotonic_cst: Any = None,
        cov_type: str = "robust",
        tol: float = TOL,
        max_iter: int = MAX_ITER,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.loss = loss
        self.penalty = penalty
        self.alpha = alpha
        self.link = link
        self.reject = reject
        self.sigma = sigma
        self.fit_intercept = fit_intercept
        self.standardize = standardize
        self.missing = missing
        self.terms = terms
        self.weights = weights
        self.monotonic_cst = monotonic_cst
        self.cov_type = cov_type
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.verbose = verbose

    def _fit_model(self, X: Any, y: Any, sample_weight: Any, **settings: Any) -> LinearModel:
        return fit(X, y, sample_weight, Settings.of(**settings))

    def _adopt(self, model: LinearModel) -> None:
        super()._adopt(model)
        shown, stated, first = self._shown, model.stated, int(model.origin.intercept)
        self.coef_, self.intercept_ = shown.values(model.table_coef)[..., first:], model.intercept
        if first:
            self.intercept_ = stated[:, 0] if stated.ndim == 2 else float(stated[0])
        gaps = range(-len(shown.encoding.effects), 0)
        self.missing_effects_ = {model.names[at]: stated.T[at].tolist() for at in gaps}

    def conf_int(self, level: float = 0.95) -> Floats:
        """A (low, high) row for the intercept, if there is one, and then for each of `coef_`.

        The intervals are those of `coef_table`. Collinear columns have NaN.
        """
        figures = self._figures(_checked_level(level))
        return np.stack([self._shown.values(figures[end]) for end in ("low", "high")], axis=-1)

    def coef_table(self, level: float = 0.95, reference: Any = None) -> Any:
        """A frame with `term`, `estimate`, `std_error`, `low`, `high` and `p_value`, the intercept first.

        These are of the plain fit, without penalty or constraints, to the rows that `row_table` marks `used`.
        `coef` holds `intercept_` and `coef_`, which stand in for the estimates that the plain fit lacks. `df`
        are the degrees of freedom. `all_rows`, with its bounds, is the estimate had the suspects been kept.
        Several levels of a quantile or expectile loss follow one another, under a column `level`.
        `reference`, such as {"group": "control"}, names the levels that others are measured against.
        """
        model = self._model if reference is None else self._model.against(reference)
        return self._caller.table(coefficient_table(model, _checked_level(level)))

    def term_table(self) -> Any:
        """A frame with an F test of each whole `term`, after all those that do not contain it (type II).

        `spread` is the standard deviation of the true effects, or slopes, between five or more levels.
        """
        return self._caller.table(term_table(self._model.stated_fit, self.model_.tests))

    def means(self, column: str, by: str | None = None, level: float = 0.95) -> Any:
        """A frame with the mean of y at each level of the column, and of `by`, in a row otherwise average."""
        return self._caller.table(means(self._model.stated_fit, column, by, _checked_level(level)))

    def compare(self, column: str, by: str | None = None, against: Any = None, level: float = 0.95) -> Any:
        """A frame with the mean at level `first` less that at `second`, within each level of `by`.

        Intervals and p-values allow for all pairs (Tukey), or for all levels `against` one (Dunnett).
        A number gets its average slope. A log or logit link adds the `ratio` of the means, or of the odds.
        """
        stated = self._model.stated_fit
        return self._caller.table(compare(stated, column, by, against, _checked_level(level)))

    def contributions(self, X: Any) -> Any:
        """How far each column of X moves each row's linear predictor from `baseline_`, in X's own form."""
        model, given = self._model, self._in_memory(X, "`contributions`")
        found = contributions(model.stated_fit, filled_cells(model, given))
        none = np.zeros_like(next(iter(found.values())))
        return like(X, {name: found.get(name, none) for name in given_names(model)})

    @property
    def baseline_(self) -> float:
        """The linear predictor of the average row."""
        return self._model.stated_fit.baseline

    @property
    def covariance_(self) -> Floats:
        """In the order of `conf_int`."""
        covariance, shown = available(self._model.uncertainty).covariance, self._shown
        if shown.encoding.coded and len(shown.sources) > LARGEST_SYSTEM:
            raise AttributeError("covariance_ is too large with so many levels; see standard_errors_.")
        if shown.encoding.coded:  # Of its levels, only the variances are kept.
            covariance = shown.by_level.values(shown.by_level.values(covariance).swapaxes(-1, -2))
            np.einsum("...ii->...i", covariance)[...] = self._figures()["std_error"] ** 2
        return shown.values(shown.values(covariance), -2)

    @property
    def standard_errors_(self) -> Floats:
        """In the order of `conf_int`."""
        return self._shown.values(self._figures()["std_error"])

    @property
    def p_values_(self) -> Floats:
        """Two-sided, against zero, in the order of `conf_int`."""
        return self._shown.values(self._figures()["p_value"], otherwise=np.nan)

    def _figures(self, level: float = 0.95) -> dict[str, Floats]:
        available(self._model.uncertainty)
        return self._model.figures(level)


def _checked_level(level: float) -> float:
    check_number("level", level, 0.0, 1.0)
    if level <= 0.2:
        warnings.warn(
            f"level={level:g} asks for an interval that holds the truth {level:.0%} of the time. Unlike "
            f"statsmodels' alpha, it is the coverage: you probably want {1 - level:g}.",
            UserWarning,
            stacklevel=3,
        )
    return level
