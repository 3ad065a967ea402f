"""`steadfit.load`."""

import os
from typing import Any

import steadfit
from steadfit.saving.model_file import load_saved

_ESTIMATORS = {
    "linear": "RobustRegressor",
    "kernel": "RobustKernelRegressor",
    "curve": "RobustCurveRegressor",
}


def load(path: str | os.PathLike[str]) -> Any:
    """The fitted estimator in a file written by `save` or by `steadfit fit --save`.

    Loading runs no code from the file. A damaged file, or one from a newer release, raises ValueError.
    """
    model = load_saved(path).model
    kind = getattr(steadfit, _ESTIMATORS[model.kind])
    if unknown := model.parameters.keys() - set(kind._get_param_names()):
        raise ValueError(f"{os.fspath(path)!r} is damaged: there is no parameter {min(unknown)!r}.")
    return kind.from_model(model)
