"""`exposure`, `groups`, `time` and `censored` where they name columns of X, with which they then travel."""

from collections.abc import Mapping
from typing import Any

import narwhals as nw
import numpy as np

from steadfit.data.checks import is_dask
from steadfit.data.frames import is_frame
from steadfit.data.kinds import suggestion
from steadfit.model.fitted import FittedModel


def each_grouping(circumstances: Mapping[str, Any]) -> dict[str, Any]:
    """Without the arguments that are None, and with two groupings as an argument each."""
    given = {argument: each for argument, each in circumstances.items() if each is not None}
    groups: Any = given.get("groups")
    if isinstance(groups, list | tuple) and len(groups) in (1, 2):
        ways = list(groups) if all(isinstance(way, str) or np.ndim(way) for way in groups) else [groups]
    elif getattr(groups, "shape", (0,))[1:] == (2,):
        ways = (
            [groups[name] for name in groups.columns] if _has_names(groups) else [groups[:, 0], groups[:, 1]]
        )
    else:
        return given
    return given | dict(zip(("groups", "second_groups"), ways, strict=False))


def values_in(X: Any, argument: str, given: Any) -> Any:
    """The column of X that is named; anything but a name stays as it is."""
    if not isinstance(given, str):
        return given
    argument = argument.removeprefix("second_")
    if not _has_names(X):
        raise ValueError(f"{argument}={given!r} names a column, so X must be a frame; or give its values.")
    if given not in (names := _names(X)):
        raise ValueError(f"{argument}: X has no column named {given!r}. {suggestion(given, names)}")
    return X[given]


def without(X: Any, names: set[str]) -> Any:
    if is_dask(X):
        return X.drop(columns=sorted(names))
    return nw.from_native(X, eager_only=True).drop(sorted(names)).to_native()


def exposure_for(model: FittedModel, X: Any, given: Any) -> Any:
    """A model that was fitted with an exposure never assumes one."""
    if given is not None or model.exposure is None:
        return values_in(X, "exposure", given)
    if model.exposure_in_X and _has_names(X) and model.exposure in _names(X):
        return X[model.exposure]
    raise ValueError(
        "The model was fitted with an exposure, so give one here too; exposure=1 asks for rates. In a "
        "cross-validation or a pipeline, give fit the name of a column of X, which then travels with X."
    )


def _has_names(X: Any) -> bool:
    return is_frame(X) or (is_dask(X) and hasattr(X, "columns"))


def _names(X: Any) -> list[str]:
    return list(map(str, getattr(X, "column_names", None) or X.columns))
