"""Results with an entry for each of the caller's rows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from steadfit.arrays import Floats, Mask
from steadfit.data.coded import with_own_effects
from steadfit.data.partitioned import Partitioned
from steadfit.data.rows import Rows
from steadfit.fitting.training import Context, Training, predicted, with_mask
from steadfit.inference.hessian import MOST_COLUMNS, link_terms, too_wide
from steadfit.inference.results import Unavailable
from steadfit.links import Identity, Link
from steadfit.losses import Loss
from steadfit.losses.base import secant
from steadfit.tuning.smoothers.base import Expand
from steadfit.tuning.weighting import Weighting


@dataclass(frozen=True)
class RowResults:
    """Several levels give `residuals` and `robustness_weights` a column each."""

    y: Floats
    fitted: Floats
    """A column for each level, before they are put in order. Both are measured from `origin`."""
    origin: float
    sound: Mask
    weighted: Mask
    used: Mask
    sizes: Floats | None
    """Of the noise that the fit assumed, unless that is the same in all rows."""
    leverage: Floats | Unavailable
    losses: list[Loss]
    """For each level, the loss from which the robustness weights follow."""
    levels: list[float] | None
    """None if there is only one."""
    set_aside: bool

    @property
    def residuals(self) -> Floats:
        if self.levels:
            return self.y[:, None] - uncrossed(self.fitted, self.levels)
        return self.y - self.fitted[:, 0]

    @property
    def robustness_weights(self) -> Floats:
        errors = (self.y - self.fitted.T) / (1.0 if self.sizes is None else self.sizes)
        weights = np.column_stack(list(map(partial(_reweighting, self.sound), self.losses, errors)))
        weights[~self.sound & self.set_aside] = 0.0
        return weights if self.levels else weights[:, 0]

    def table(self, level: int) -> Floats:
        """As `row_table`, for the level in this place."""
        observed, expected = self.y + self.origin, self.fitted[:, level] + self.origin
        return np.column_stack([observed, expected, self.sound, self.weighted, self.used])


def uncrossed(predictions: Floats, levels: list[float]) -> Floats:
    """Sorting each row never takes it further from the true, ordered levels."""
    return np.sort(predictions, axis=1)[:, np.argsort(np.argsort(levels))]


def _reweighting(sound: Mask, loss: Loss, errors: Floats) -> Floats:
    """Each residual's weight in reweighted least squares, over the largest among zero and the sound ones."""
    errors = np.append(errors, 0.0)
    with np.errstate(over="ignore", invalid="ignore"):
        _, slope, curvature = loss.terms(errors)
        weights = np.maximum(secant(errors, slope - slope[-1], curvature), 0.0)
    return weights[:-1] / (weights[np.append(sound, True)].max() or 1.0)


def row_results(context: Context) -> RowResults:
    """One pass."""
    training = context.training
    around, reject = training.neighbourhoods[training.central], training.settings.reject
    problem, coefs = around.problem, [(estimate.coef, estimate.effects) for estimate in training.estimates]
    root = None if too_wide(problem.data) else around.hessian_factor.root * around.hessian_factor.factor**0.5
    hat = None if root is None else partial(_leverage, problem.link, problem.loss, around.near, root, reject)
    results = partial(
        _block_results,
        table_rows(training),
        context.expand,
        training.settings.link,
        coefs,
        around.weighting,
        hat,
    )
    blocks = zip(*training.visit(results), strict=True)
    y, fitted, sound, weighted, used, sizes, leverage = map(np.concatenate, blocks)
    return RowResults(
        y,
        fitted,
        training.origin.y,
        sound,
        weighted,
        used,
        sizes if around.weighting else None,
        leverage if hat else Unavailable(f"Leverage is not computed for more than {MOST_COLUMNS:,} columns."),
        [each.reweighting for each in training.neighbourhoods],
        training.levels if training.several_levels else None,
        reject,
    )


def table_rows(training: Training) -> Callable[[Rows, Mask], Mask]:
    return partial(_used, training.table_omits_suspects, training.table_is_filled)


def _used(omits_suspects: bool, filled: bool, rows: Rows, sound: Mask) -> Mask:
    """The rows that are in the table's fit."""
    complete = True if filled or rows.incomplete is None else rows.incomplete == 0
    return (rows.weights > 0) & (sound | (not omits_suspects)) & complete


def _block_results(
    used: Callable[[Rows, Mask], Mask],
    expand: Expand,
    link: Link,
    coefs: list[tuple[Floats, Floats | None]],
    weighting: Weighting | None,
    hat: partial | None,
    rows: Rows,
    sound: Mask,
) -> tuple[Any, ...]:
    rows = expand(rows)
    fitted = np.column_stack(
        [link.predict(with_own_effects(effects, rows).linear(coef)) for coef, effects in coefs]
    )
    leverage = hat(weighting(rows) if weighting else rows, sound) if hat else ()
    return (
        rows.y,
        fitted,
        sound,
        rows.weights > 0,
        used(rows, sound),
        weighting.sizes(rows) if weighting else (),
        leverage,
    )


def _leverage(
    link: Link, loss: Loss, coef: Floats, root: Floats, reject: bool, rows: Rows, sound: Mask
) -> Floats:
    """The diagonal of the hat matrix. A row that was set aside has the leverage it would have if let in."""
    with np.errstate(over="ignore", invalid="ignore"):
        hat = rows.weights * rows.design.spreads(root)
        if not isinstance(link, Identity):
            hat *= link_terms(rows, link, coef, loss)[1] ** 2
    hat[rows.weights == 0] = 0.0
    aside = np.flatnonzero(~sound & reject)
    hat[aside] = 1 - 1 / (1 + hat[aside])
    return np.minimum(hat, 1.0)


def row_table(context: Context, lazily: bool) -> Any:
    """Columns of observed, expected, sound, weighted and used. `lazily` gives a Dask array of partitions."""
    training = context.training
    expect = partial(predicted, context.expand, training.settings.link, training.estimate.coef)
    table = partial(_block_table, table_rows(training), expect, training.origin.y)
    if lazily and isinstance(training.rows, Partitioned):
        return training.rows.per_row(partial(with_mask, table, training.is_sound))
    return np.concatenate(list(training.visit(table)))


def _block_table(
    used: Callable[[Rows, Mask], Mask], expect: partial, origin: float, rows: Rows, sound: Mask
) -> Floats:
    return np.column_stack(
        [rows.y + origin, expect(rows) + origin, sound, rows.weights > 0, used(rows, sound)]
    )
