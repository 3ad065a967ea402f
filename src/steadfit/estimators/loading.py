"""`steadfit.load`."""

import os

from steadfit.estimators.robust import RobustRegressor
from steadfit.estimators.robust_kernel import RobustKernelRegressor
from steadfit.model.linear import LinearModel
from steadfit.saving.model_file import load_saved


def load(path: str | os.PathLike[str]) -> RobustRegressor | RobustKernelRegressor:
    """The fitted estimator in a file written by `save` or by `steadfit fit --save`.

    Loading runs no code from the file. A damaged file, or one from a newer release, raises ValueError.
    """
    model = load_saved(path).model
    kind = RobustRegressor if isinstance(model, LinearModel) else RobustKernelRegressor
    if unknown := model.parameters.keys() - kind().get_params().keys():
        raise ValueError(f"{os.fspath(path)!r} is damaged: there is no parameter {min(unknown)!r}.")
    return kind.from_model(model)
