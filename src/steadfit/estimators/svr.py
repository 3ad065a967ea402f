"""`SVR` and `NuSVR`."""

import math
from typing import Any

from steadfit.estimators.svr_base import BaseSVR
from steadfit.settings import check_number
from steadfit.svr.model import SupportVectors, SVRProblem


class SVR(BaseSVR):
    """Minimises ½‖f‖² + C·Σ weight·max(|y − f(x)| − ε, 0), exactly to `tol`.

    The parameters, defaults and fitted attributes are scikit-learn's. In addition `kernel` may be
    "laplacian", `C` may be "cherkassky_ma", and `epsilon` may be "cherkassky_ma", "smola", "kwok_tsang"
    or "cv"; these use the noise level `sigma`, or estimate it. A fit also sets the values used, `C_`,
    `epsilon_` and `gamma_`, and `solution_`. `cache_size` (MB) bounds all stored kernel entries.
    """

    def __init__(
        self,
        *,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        C: float | str = 1.0,
        epsilon: float | str = 0.1,
        shrinking: bool = True,
        cache_size: float = 200,
        verbose: bool | int = False,
        max_iter: int = -1,
        sigma: float | None = None,
    ) -> None:
        super().__init__(kernel, degree, gamma, coef0, tol, C, shrinking, cache_size, verbose, max_iter)
        self.epsilon = epsilon
        self.sigma = sigma

    def _solve(self, problem: SVRProblem, C: float) -> SupportVectors:
        check_number(
            "epsilon", self.epsilon, closed=True, words=("cherkassky_ma", "smola", "kwok_tsang", "cv")
        )
        if self.sigma is not None:
            check_number("sigma", self.sigma)
        if self.kernel != "linear" or math.isinf(C):
            return problem.fit_epsilon_svr(C, self.epsilon, self.sigma)
        return problem.fit_linear_svr(C, self.epsilon, self.sigma)


class NuSVR(BaseSVR):
    """`SVR` with the tube's width chosen so that at most a share `nu` of the weight lies outside it.

    The parameters, defaults and fitted attributes are scikit-learn's, with the additions of `SVR`.
    `epsilon_` is the width that was found.
    """

    def __init__(
        self,
        *,
        nu: float = 0.5,
        C: float | str = 1.0,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        tol: float = 1e-3,
        cache_size: float = 200,
        verbose: bool | int = False,
        max_iter: int = -1,
    ) -> None:
        super().__init__(kernel, degree, gamma, coef0, tol, C, shrinking, cache_size, verbose, max_iter)
        self.nu = nu

    def _solve(self, problem: SVRProblem, C: float) -> SupportVectors:
        check_number("nu", self.nu)
        check_number("nu", self.nu, 0, 1, closed=True)
        check_number("C", C)
        return problem.fit_nu_svr(C, self.nu)
