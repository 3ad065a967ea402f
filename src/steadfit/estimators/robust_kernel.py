"""`RobustKernelRegressor`."""

from typing import Any

import numpy as np

from steadfit.estimators.checks import LossName
from steadfit.estimators.self_tuning import SelfTuningRegressor
from steadfit.kernel_model.model import KernelModel, KernelSettings, fit
from steadfit.links import Link
from steadfit.losses import Loss
from steadfit.solvers.solve import MAX_ITER, TOL


class RobustKernelRegressor(SelfTuningRegressor):
    """Kernel regression that finds the gross errors and picks its own loss, penalty strength and widths.

    Minimises the weighted mean of L(y − b − f(x)) plus alpha·‖f‖²/2, where ‖f‖ is the kernel's norm.

    Parameters
    ----------
    kernel : "rbf", "laplacian", "poly" or "linear"
    gamma : "auto", a number, or one number for each column
        Numbers give the textbook kernel on X as it is, such as exp(−Σ gamma·(a − b)²). "auto" tunes
        a width for each column and, for "rbf", adds a line and a curve for each column.
    degree, coef0 : int, number
        Of the polynomial kernel, (Σ gamma·a·b + coef0)^degree.
    rank : "auto" or int
        The most centres. Fewer are kept if more would not change the fit.
    link : "identity", "log" or "logit"
    random_state : int
        Picks the centres, and the rows that tuning looks at when there are too many to look at all.
    loss, alpha, reject, sigma, missing, weights, monotonic_cst, tol, max_iter, verbose
        As in `RobustRegressor`.

    Attributes
    ----------
    gamma_ : array
        Each column's inverse squared width, in the units of X. It is near 0 for an irrelevant column.
    rank_ : int
        The number of centres.
    loss_, alpha_, scale_, inlier_mask_, suspects_, residuals_, solution_
        As in `RobustRegressor`.
    """

    def __init__(
        self,
        loss: LossName | str | Loss = "auto",
        *,
        kernel: str = "rbf",
        gamma: Any = "auto",
        degree: int = 3,
        coef0: float = 1.0,
        rank: str | int = "auto",
        alpha: str | float = "auto",
        link: str | Link = "identity",
        reject: str | bool = "auto",
        sigma: float | None = None,
        missing: str = "fill",
        weights: str = "auto",
        monotonic_cst: Any = None,
        tol: float = TOL,
        max_iter: int = MAX_ITER,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.loss = loss
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.rank = rank
        self.alpha = alpha
        self.link = link
        self.reject = reject
        self.sigma = sigma
        self.missing = missing
        self.weights = weights
        self.monotonic_cst = monotonic_cst
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.verbose = verbose

    def _fit_model(self, X: Any, y: Any, sample_weight: Any, **settings: Any) -> KernelModel:
        return fit(X, y, sample_weight, KernelSettings.of(**settings))

    def _adopt(self, model: KernelModel) -> None:
        super()._adopt(model)
        shown, self.rank_ = self._shown, model.basis.rank
        # A category that is held as codes is no axis of the kernel.
        self.gamma_ = shown.values(shown.by_level.values(model.gamma, np.zeros(shown.count)))
