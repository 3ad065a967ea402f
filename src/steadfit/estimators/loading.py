"""`steadfit.load`."""

import os

import steadfit
from steadfit.estimators.self_tuning import SelfTuningRegressor
from steadfit.model.fitted import LinearModel
from steadfit.model.model_file import load_model


def load(path: str | os.PathLike[str]) -> SelfTuningRegressor:
    """The fitted estimator in a file written by `save` or by `steadfit fit --save`.

    Loading runs no code from the file. A damaged file, or one from a newer release, raises ValueError.
    """
    model = load_model(path)
    kind = steadfit.RobustRegressor if isinstance(model, LinearModel) else steadfit.RobustKernelRegressor
    if unknown := model.parameters.keys() - kind().get_params().keys():
        raise ValueError(f"{os.fspath(path)!r} is damaged: there is no parameter {min(unknown)!r}.")
    return kind.from_model(model)
