"""Whether a few groups, each left out whole, cause most of the measured error."""

from dataclasses import dataclass

import numpy as np

from steadfit.inference.left_out import LeftOutRows

# Without them, the RMSE is about half as large or less.
SHARE_OF_ERROR = 0.75
# They are few if they are no more than this share of the groups, and of the rows.
FEW = 0.1


@dataclass(frozen=True)
class WorstGroups:
    count: int
    share: float
    """Of the left-out squared error."""
    rest: float
    """The RMSE of the other groups, over that of all."""


def worst_groups(left_out: LeftOutRows) -> WorstGroups | None:
    groups = left_out.rows.group if left_out.rows else None
    if groups is None or len(groups) != len(left_out.residuals) or not left_out.residuals.any():
        return None
    places, counts = np.unique(groups, return_inverse=True)[1], left_out.counts
    errors = np.bincount(places, counts * (left_out.residuals / np.abs(left_out.residuals).max()) ** 2)
    order = np.argsort(-errors)
    errors, rows = errors[order] / errors.sum(), np.bincount(places, counts)[order] / counts.sum()
    count = int(errors.cumsum().searchsorted(SHARE_OF_ERROR)) + 1
    if count > FEW * len(errors) or rows[:count].sum() > FEW:
        return None
    rest = (errors[count:].sum() / rows[count:].sum()) ** 0.5
    return WorstGroups(count, float(errors[:count].sum()), float(rest))
