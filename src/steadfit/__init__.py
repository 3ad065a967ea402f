"""Regression that picks its own loss function."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from steadfit import links as links
    from steadfit import losses as losses
    from steadfit import penalties as penalties
    from steadfit import rules as rules
    from steadfit.checking.frame import check
    from steadfit.estimators.each import fit_each
    from steadfit.estimators.linear_svr import LinearSVR
    from steadfit.estimators.loading import load
    from steadfit.estimators.robust import RobustRegressor
    from steadfit.estimators.robust_curve import RobustCurveRegressor
    from steadfit.estimators.robust_kernel import RobustKernelRegressor
    from steadfit.estimators.svr import SVR, NuSVR
    from steadfit.method_comparison.result import agreement

__version__ = "0.3.0"
__all__ = [
    "SVR",
    "LinearSVR",
    "NuSVR",
    "RobustCurveRegressor",
    "RobustKernelRegressor",
    "RobustRegressor",
    "agreement",
    "check",
    "fit_each",
    "load",
]

# Imported on first use: scikit-learn takes a second to load, and the command line never needs it.
_HOMES = {
    "LinearSVR": "estimators.linear_svr",
    "NuSVR": "estimators.svr",
    "RobustCurveRegressor": "estimators.robust_curve",
    "RobustKernelRegressor": "estimators.robust_kernel",
    "RobustRegressor": "estimators.robust",
    "SVR": "estimators.svr",
    "agreement": "method_comparison.result",
    "check": "checking.frame",
    "fit_each": "estimators.each",
    "load": "estimators.loading",
}
_MODULES = ("links", "losses", "penalties", "rules")


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"steadfit.{_HOMES[name]}"), name)
    if name in _MODULES:
        return import_module(f"steadfit.{name}")
    raise AttributeError(f"module 'steadfit' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*__all__, *_MODULES])
