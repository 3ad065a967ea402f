"""The rows that are plotted: all of a small table, an even spread of a large one."""

from dataclasses import dataclass
from functools import partial
from itertools import accumulate

import numpy as np

from steadfit.arrays import Floats, Mask
from steadfit.data.rows import Rows
from steadfit.losses import Loss
from steadfit.losses.piecewise import Levelled
from steadfit.model.effects import Effects
from steadfit.model.fitted import FittedModel
from steadfit.model.input_columns import encoding_of
from steadfit.model.training import Training, nearest_middle

_MOST_SOUND = 50_000
_MOST_SUSPECTS = 1_000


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
        """They take a pass over all rows, so they are kept for as long as the model keeps its rows."""
        if (training := model.training) is None:
            raise ValueError("A saved or pickled model holds no rows to plot; plot it after fitting.")
        if "points" not in model.remembered:
            model.remembered["points"] = cls._gathered(model, training)
        return model.remembered["points"]

    @classmethod
    def _gathered(cls, model: FittedModel, training: Training) -> "Points":
        estimate, counts = training.estimates[training.central], model.counts
        steps = (counts.rows // _MOST_SOUND + 1, counts.suspects // _MOST_SUSPECTS + 1)
        origin, spans = model.origin, _leading_spans(model)
        pickers = np.zeros((len(spans), len(origin.x)))
        for picker, span in zip(pickers, spans.values(), strict=True):
            picker[span] = np.arange(span.stop - span.start) if span.stop > span.start + 1 else 1.0
        thin = partial(_thin, model.bare(), estimate.coef, steps, pickers)
        lengths, blocks = zip(*training.visit(thin), strict=True)
        for first, block in zip(accumulate(lengths, initial=0), blocks, strict=False):
            block[0] += first
        positions, y, fitted, weights, sound, *cells = np.hstack(blocks)
        columns = {name: x + start for name, x, start in zip(spans, cells, pickers @ origin.x, strict=True)}
        shift = estimate.shift if model.link.name == "identity" else 0.0
        return cls(positions, columns, y + origin.y, fitted + origin.y, weights, sound > 0, shift)


def central_loss(loss: Loss) -> Loss:
    """Of several levels, the one nearest the middle."""
    return type(loss)(loss.levels[nearest_middle(loss.levels)]) if isinstance(loss, Levelled) else loss


def _leading_spans(model: FittedModel) -> dict[str, slice]:
    encoding, effects = encoding_of(model), model.effects
    if len(model.names) == 1:
        return {model.names[0]: slice(0, 1)}
    names = [curve.column for curve in effects.curves] if isinstance(effects, Effects) else []
    if not encoding.columns:
        return {name: slice(at := model.names.index(name), at + 1) for name in names}
    alone = encoding.layout.main_effects
    factors = (next((factor for factor in alone if factor.column == name), None) for name in names)
    return {factor.name: alone[factor] for factor in factors if factor}


def _thin(
    model: FittedModel, coef: Floats, steps: tuple[int, int], pickers: Floats, rows: Rows, sound: Mask
) -> tuple[int, Floats]:
    groups = [
        np.flatnonzero((rows.weights > 0) & kind)[::step]
        for kind, step in zip((sound, ~sound), steps, strict=True)
    ]
    if not len(chosen := np.sort(np.concatenate(groups))):
        return len(sound), np.zeros((5 + len(pickers), 0))
    rows, intercept = rows.take(chosen), np.zeros(int(model.origin.intercept))
    fitted = model.link.predict(model.expand(rows).linear(coef))
    cells = [rows.design.matvec(np.append(intercept, picker)) for picker in pickers]
    return len(sound), np.vstack([chosen, rows.y, fitted, rows.weights, sound[chosen], *cells])
