"""The plotted rows in the caller's units, with the columns that matter most."""

from dataclasses import dataclass

import numpy as np

from steadfit.arrays import Floats, Mask
from steadfit.diagnostics.effects import Effects
from steadfit.fitting.training import nearest_middle
from steadfit.losses import Loss
from steadfit.losses.piecewise import Levelled
from steadfit.model.fitted import FittedModel
from steadfit.model.input_columns import encoding_of


@dataclass(frozen=True)
class Points:
    positions: Floats
    """Among all rows, from 0."""
    columns: dict[str, Floats]
    """By the name of its term, each leading input: numbers, or the positions of a category's levels."""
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
        shown, origin, columns = model.plotted, model.origin, {}
        for name, span in _leading_spans(model).items():
            picker = np.zeros(len(origin.x))
            picker[span] = np.arange(span.stop - span.start) if span.stop > span.start + 1 else 1.0
            cells = shown.rows.design.matvec(np.append(np.zeros(int(origin.intercept)), picker))
            columns[name] = cells + picker @ origin.x
        observed, fitted = shown.rows.y + origin.y, shown.fitted + origin.y
        shift = shown.shift if model.link.name == "identity" else 0.0
        return cls(shown.positions, columns, observed, fitted, shown.rows.weights, shown.sound, shift)


def central_loss(loss: Loss) -> Loss:
    """Of several levels, the one nearest the middle."""
    return type(loss)(loss.levels[nearest_middle(loss.levels)]) if isinstance(loss, Levelled) else loss


def _leading_spans(model: FittedModel) -> dict[str, slice]:
    encoding, effects = encoding_of(model), model.findings.effects
    if len(model.names) == 1:
        return {model.names[0]: slice(0, 1)}
    names = [curve.column for curve in effects.curves] if isinstance(effects, Effects) else []
    if not encoding.columns:
        return {name: slice(at := model.names.index(name), at + 1) for name in names}
    alone = encoding.layout.main_effects
    factors = (next((factor for factor in alone if factor.column == name), None) for name in names)
    return {factor.name: alone[factor] for factor in factors if factor}
