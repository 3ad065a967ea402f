"""The rows that are plotted: all of a small table, an even spread of a large one."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from steadfit.arrays import Floats, Mask
from steadfit.data.rows import Rows
from steadfit.losses import Loss
from steadfit.losses.piecewise import Levelled
from steadfit.model.fitted import FittedModel
from steadfit.model.training import nearest_middle

_MOST_SOUND = 50_000
_MOST_SUSPECTS = 1_000


@dataclass(frozen=True)
class Points:
    first_column: Floats
    observed: Floats
    fitted: Floats
    weights: Floats
    sound: Mask
    shift: float
    """How far the intercept was moved from the loss's own centre, towards the mean of skewed noise."""

    @property
    def residuals(self) -> Floats:
        return self.observed - self.fitted

    @classmethod
    def of(cls, model: FittedModel) -> "Points":
        if (training := model.training) is None:
            raise ValueError("A saved or pickled model holds no rows to plot; plot it after fitting.")
        estimate, counts = training.estimates[training.central], model.counts
        steps = (counts.rows // _MOST_SOUND + 1, counts.suspects // _MOST_SUSPECTS + 1)
        x, y, fitted, weights, sound = np.hstack(
            list(training.visit(partial(_thin, model.bare(), estimate.coef, steps)))
        )
        shift = estimate.shift if model.link.name == "identity" else 0.0
        origin = model.origin
        return cls(x + origin.x[0], y + origin.y, fitted + origin.y, weights, sound > 0, shift)


def central_loss(loss: Loss) -> Loss:
    """Of several levels, the one nearest the middle."""
    return type(loss)(loss.levels[nearest_middle(loss.levels)]) if isinstance(loss, Levelled) else loss


def _thin(model: FittedModel, coef: Floats, steps: tuple[int, int], rows: Rows, sound: Mask) -> Floats:
    groups = [
        np.flatnonzero((rows.weights > 0) & kind)[::step]
        for kind, step in zip((sound, ~sound), steps, strict=True)
    ]
    if not len(chosen := np.sort(np.concatenate(groups))):
        return np.zeros((5, 0))
    rows, picker = rows.take(chosen), np.zeros(rows.shape[1])
    picker[int(model.origin.intercept)] = 1.0
    fitted = model.link.predict(model.expand(rows).linear(coef))
    return np.vstack([rows.design.matvec(picker), rows.y, fitted, rows.weights, sound[chosen]])
