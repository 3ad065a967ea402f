"""Calibration: the value of one column at which a fit gives an observed y, and the limits of that."""

from dataclasses import dataclass
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from steadfit.arrays import Floats, Indices
from steadfit.data.checks import LARGEST, is_sparse
from steadfit.data.kinds import suggestion
from steadfit.diagnostics.effects import places_of, with_values
from steadfit.diagnostics.findings import available
from steadfit.inference.columns import MARGIN
from steadfit.inference.results import Uncertainty, critical_t
from steadfit.losses import Bernoulli
from steadfit.model.fitted import FittedModel
from steadfit.model.input_columns import encoding_of
from steadfit.settings import check_number
from steadfit.terms.columns import Column

# The curve is taken to be straight between this many points, and as many again on a log scale.
STEPS = 200
CELLS_AT_ONCE = 2_000_000


def solved_place(model: FittedModel, column: str) -> tuple[Column, slice]:
    places = places_of(model.encoding, len(model.origin.x))
    if column not in places:
        raise ValueError(f"The model has no predictor named {column!r}. {suggestion(column, places)}")
    if places[column][0].kind != "number":
        raise ValueError(f"Only a number can be solved for, but {column!r} is a {places[column][0].kind}.")
    return places[column]


class Inverted(NamedTuple):
    values: Floats
    """An (estimate, low, high) row for each y, which is NaN unless there is one solution."""
    solutions: Indices
    sides: Indices
    """−1 where y belongs below the fitted range of the column, 1 where above it, otherwise 0."""


@dataclass(frozen=True)
class Limits:
    """Those of DIN 32645, in the column's units. One that the data never reach is infinite."""

    decision: float
    """A blank reads higher than this with chance alpha."""
    detection: float
    """This amount reads lower than the decision limit with chance alpha."""
    quantification: float
    """From here on, the interval at level 1 − alpha reaches no further than a third of the value."""


def invert(model: FittedModel, y: Floats, column: str, cells: Any, level: float) -> Inverted:
    """The bounds enclose the values whose band holds y; one that is never reached is infinite.

    `cells` has a row for each y, or one for all. What it holds in the column itself is ignored.
    """
    check_number("level", level, 0.0, 1.0)
    low, high = sound_range(model, column)
    grid = _grid(model, column, low, high)
    distinct, which = np.unique(_filled(model, column, cells), axis=0, return_inverse=True)
    which = np.broadcast_to(which.ravel(), len(y))
    values, (solutions, sides) = np.full((len(y), 3), np.nan), np.zeros((2, len(y)), np.intp)
    if _reads_chances(model):
        y = np.log((chances := y.clip(1e-300, 1 - 1e-16)) / (1 - chances))
    order, step = which.argsort(), max(CELLS_AT_ONCE // (len(grid) * max(len(model.origin.x), 8)), 1)
    for rows in (order[first : first + step] for first in range(0, len(y), step)):
        needed, at = np.unique(which[rows], return_inverse=True)
        points, curves = _curves(model, column, distinct[needed], grid, level)
        misses = curves[:, at] - y[rows, None]
        if model.parameters.get("cov_type") == "classical":
            # The textbook takes the band's width at the estimate for its width everywhere (Wald).
            estimates = _read_off(points, misses, low, high)[0][:, 0]
            place = np.interp(np.nan_to_num(estimates), points, np.arange(len(points)))
            nearness = np.maximum(1 - np.abs(np.arange(len(points)) - place[:, None]), 0.0)
            misses = misses[0] + ((misses - misses[0]) * nearness).sum(axis=2, keepdims=True)
        found, solutions[rows] = _read_off(points, misses, low, high)
        values[rows] = np.maximum(found, points[0]) if points[0] > grid[0] else found
        ends = np.abs(misses[0][:, points.searchsorted([low, high])])
        outside = np.sign(found[:, 0] - found[:, 0].clip(low, high))
        sides[rows] = np.nan_to_num(np.where(solutions[rows], outside, np.sign(ends[:, 0] - ends[:, 1])))
    return Inverted(values, solutions, sides)


def limits(model: FittedModel, column: str, cells: Any, alpha: float) -> Limits:
    """For one reading of a sample whose other `cells` are as in this one row. A blank has the value 0."""
    check_number("alpha", alpha, 0.0, 0.5)
    high, cells = sound_range(model, column)[1], _filled(model, column, cells)
    factors = [factor for term in encoding_of(model).formula for factor in term if factor.column == column]
    if (
        high <= 0
        or any(np.isnan(factor.along(np.zeros(1)))[0] for factor in factors)
        or _reads_chances(model)
    ):
        raise ValueError(f"Limits need a measured signal, and a fit that holds from {column} = 0 upwards.")
    grid = np.append(0.0, np.geomspace(high / 1e7, 3 * high, 20 * STEPS))
    grid, ((fit,), (lower,), (upper,)) = _curves(model, column, cells, grid, 1 - 2 * alpha)
    if fit[grid.searchsorted(high)] < fit[0]:  # A signal that falls.
        fit, lower, upper = -fit, -upper, -lower
    # Under noise of one size, the standard takes the blank's band for that at the detection limit too.
    band = available(model.findings.band)
    lower = lower if band.spread.trends or band.law else fit - (upper[0] - fit[0])
    reach = np.ptp(_curves(model, column, cells, grid, 1 - alpha)[1][1:, 0], axis=0) / 2
    excesses = fit - upper[0], lower - upper[0], grid * np.gradient(fit, grid) - 3 * reach
    return Limits(*(_first_zero(grid, excess) for excess in excesses))


def _first_zero(grid: Floats, excess: Floats) -> float:
    at = int((excess[1:] > 0).argmax())
    return float(np.interp(0.0, excess[at : at + 2], grid[at : at + 2])) if excess[at + 1] > 0 else np.inf


def _reads_chances(model: FittedModel) -> bool:
    """Whether y counts outcomes, so that what is read back is a fitted probability, not a new observation."""
    band = available(model.findings.band)
    trials = isinstance(model.loss, Bernoulli) and model.findings.structure.weights is not None
    return bool(band.law and (band.law.kind == "outcomes" or trials))


def _filled(model: FittedModel, column: str, cells: Any) -> Floats:
    cells = np.array(cells.toarray() if is_sparse(cells) else cells, float)
    cells[:, solved_place(model, column)[1]] = np.mean(sound_range(model, column))
    return encoding_of(model).filled(cells)


def _curves(
    model: FittedModel, column: str, cells: Floats, grid: Floats, level: float
) -> tuple[Floats, Floats]:
    """The points at which the fit has a value; and the fit and its two bounds, by row of `cells` and point.

    Chances are on the logit scale, and their bounds are those of the fit alone.
    """
    X = encoding_of(model).expanded(with_values(cells, solved_place(model, column), grid))
    if _reads_chances(model):
        linear, reach = _logits(model, X, level)
        curves = np.column_stack([linear, linear - reach, linear + reach])
    else:
        curves = np.column_stack([model.central(X), model.predict_interval(X, level)])
        if model.is_linear:  # A textbook band lies around the table's fit, from which a tuned one may differ.
            curves[:, 0] = model.link.predict(model.linear_predictor(X)[:, 0]) + model.origin.y
    curves = curves.reshape(len(grid), len(cells), 3)
    defined = ~np.isnan(curves).any(axis=(1, 2))  # A stated curve may have no value at a negative dose.
    return grid[defined], curves[defined].T


def _logits(model: FittedModel, X: Floats, level: float) -> tuple[Floats, Floats]:
    """With the reach of their intervals. They come from the table of coefficients, if that is complete."""
    known = model.uncertainty
    if not isinstance(known, Uncertainty) or np.isnan(known.standard_errors).any():
        linear, error = model.linear_predictor(X).T
        return linear, NormalDist().inv_cdf((1 + level) / 2) * np.where(error > 0, error, LARGEST)
    if model.origin.intercept:
        stated = encoding_of(model).contrasts(np.eye(len(known.centre)))
        X = np.column_stack([np.ones(len(X)), X]) @ np.linalg.pinv(stated)
    variances = np.maximum(((X @ known.covariance) * X).sum(axis=1), 0.0)
    freedom = known.freedom[known.standard_errors > 0].min(initial=np.inf)
    return X @ known.centre, critical_t(freedom, level) * np.sqrt(variances)


def _read_off(grid: Floats, misses: Floats, low: float, high: float) -> tuple[Floats, Indices]:
    """`misses` are the fit and its two bounds less y, with a row for each y and a column for each point."""
    fit, below, above = misses
    each, margin = np.arange(len(fit)), MARGIN * (high - low)
    crossed = np.diff(fit > 0)
    fitted, near = ((grid[:-1] >= low - reach) & (grid[1:] <= high + reach) for reach in (0, margin))
    # A reading of the last standard falls just beyond it half the time.
    crossed &= np.where((crossed & fitted).any(axis=1)[:, None], fitted, near)
    solutions, at = crossed.sum(axis=1), crossed.argmax(axis=1)

    def zero(values: Floats, at: Indices) -> Floats:
        """Between points `at` and `at` + 1."""
        before, after = values[each, at], values[each, at + 1]
        with np.errstate(all="ignore"):
            return grid[at] + np.nan_to_num(before / (before - after)).clip(0, 1) * (grid[at + 1] - grid[at])

    # The steps in which the band holds y: all those in the fitted range, and any that adjoin them outside.
    held = (np.minimum(below[:, 1:], below[:, :-1]) <= 0) & (np.maximum(above[:, 1:], above[:, :-1]) >= 0)
    steps, inner = np.arange(len(grid) - 1), (held & fitted) | crossed
    first, last = inner.argmax(axis=1), steps[-1] - inner[:, ::-1].argmax(axis=1)
    first = np.where(~held & (steps < first[:, None]), steps + 1, 0).max(axis=1)
    last = np.where(~held & (steps > last[:, None]), steps - 1, steps[-1]).min(axis=1)
    ends = []
    for step, outer, endless in ((first, first, -np.inf), (last, last + 1, np.inf)):
        under, over = below[each, outer] > 0, above[each, outer] < 0
        ends.append(np.select([under, over], [zero(below, step), zero(above, step)], endless))
    estimate = zero(fit, at)
    values = np.column_stack([estimate, np.minimum(ends[0], estimate), np.maximum(ends[1], estimate)])
    return np.where((solutions == 1)[:, None], values, np.nan), solutions


def sound_range(model: FittedModel, column: str) -> tuple[float, float]:
    """Of the sound rows' cells. Under `terms` it is read back from the column's own term."""
    ranges, encoding, cell = model.ranges, encoding_of(model), solved_place(model, column)[1].start
    if not encoding.formula:
        return float(ranges.low[cell]), float(ranges.high[cell])
    own = {factor: span for factor, span in encoding.layout.main_effects.items() if factor.column == column}
    if not own:
        raise ValueError(f"To solve for {column!r}, the terms must hold it alone too, not only in products.")
    factor = min(own, key=lambda factor: factor.power != 1)
    at = own[factor].start
    ends = np.array([ranges.low[at], ranges.high[at]])
    ends = np.sign(ends) * np.abs(ends) ** (1 / factor.power)
    ends = np.exp(ends) if factor.function == "log" else ends**2 if factor.function else ends
    return float(ends.min()), float(ends.max())


def _grid(model: FittedModel, column: str, low: float, high: float) -> Floats:
    if not high > low:
        raise ValueError(f"{column!r} was constant in the fit, so it cannot be solved for.")
    beyond = (high - low) * MARGIN * 0.999 * 2.0 ** np.arange(-2, 6, 0.5)
    parts = [low - beyond, np.linspace(low, high, STEPS), high + beyond]
    if 0 <= low < high / 10:
        parts.append(np.geomspace(low / 1000 or high / 1e6, high, STEPS)[:-1])
    grid = np.unique(np.concatenate(parts))
    for factor in {f for term in encoding_of(model).formula for f in term}:
        grid = grid[~np.isnan(factor.along(grid))] if factor.column == column else grid
    return grid
