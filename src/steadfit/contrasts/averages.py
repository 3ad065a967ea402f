"""The average row, at which means are adjusted and from which contributions are measured."""

from dataclasses import replace

import numpy as np

from steadfit.arrays import Floats, Mask
from steadfit.contrasts.stated import factor_columns, factors_of
from steadfit.data.rows import Rows, sample_indices
from steadfit.diagnostics.effects import Effects
from steadfit.diagnostics.findings import NOT_SAVED_YET, available
from steadfit.diagnostics.per_row import table_rows
from steadfit.diagnostics.survey import Survey
from steadfit.fitting.inputs import CENTRE_SAMPLE
from steadfit.fitting.training import Context
from steadfit.inference.results import Averages, Unavailable
from steadfit.solvers.levels import is_told
from steadfit.terms.encoding import Encoding

MOST_ROWS, MOST_CELLS = 10_000, 1_000_000
# A number with no more values than this, each seen twice on average, can be compared like a category.
FEW_VALUES = 12


def averages_of(context: Context, survey: Survey, encoding: Encoding, separating: Floats | None) -> Averages:
    """The average row of a sample. If that is not all rows, main effects take their means from the `survey`,
    a pass over all of them.

    `separating` is `PlainFit.unseen_change`, if the table left out rows as separated. They are left out here
    too, since any share of an infinite effect would make every mean infinite.
    """

    def used(rows: Rows, sound: Mask) -> Mask:
        finite = True if separating is None else is_told(rows.design.to_array(), separating)
        return table_rows(training)(rows, sound) & finite

    training, origin = context.training, context.training.origin
    count, width = training.rows.shape
    size = max(min(MOST_ROWS, MOST_CELLS // width), CENTRE_SAMPLE)
    if encoding.formula and context.cells_at:
        chosen = sample_indices(count, size if training.in_memory else CENTRE_SAMPLE)
        cells, weights = np.asarray(encoding.filled(context.cells_at(chosen)), float), np.ones(len(chosen))
        if training.in_memory:
            rows = training.rows.sample(size)
            weights = rows.weights * used(rows, training.sound_mask[chosen])
        weights = weights if weights.any() else np.ones(len(chosen))
    else:
        rows, sound = training.sample(size)
        cells = origin.matrix_of(rows)
        weights = rows.weights * (own_rows if (own_rows := used(rows, sound)).any() else 1.0)
    found = _of_cells(encoding, cells[weights > 0], weights[weights > 0])
    if len(cells) >= count or separating is not None:
        return found
    exact = survey.profile.means[int(origin.intercept) :] + origin.x
    means, first = found.means.copy(), 0
    for factor in factors_of(encoding):
        column = encoding.places[factor.column][0]
        own = slice(first, first := first + (factor.spline or column).width)
        if span := encoding.layout.spans.get((factor,)):
            lacking = column.dummies and column.rarely_missing and not training.table_is_filled
            means[own] = np.append(exact[span][:-1] / (1 - exact[span][-1]), 0.0) if lacking else exact[span]
    return replace(found, means=means)


def of_typical_row(encoding: Encoding, effects: Effects | Unavailable, medians: Floats) -> Averages:
    """For very wide X, and for a model file that holds no averages."""
    typical = effects.typical if isinstance(effects, Effects) else None
    if typical is None and not encoding.formula:
        typical = medians.copy()
        for column, span in encoding.places.values():
            typical[span] = column.shares if column.dummies else typical[span]
    return _of_cells(encoding, available(NOT_SAVED_YET if typical is None else typical)[None], np.ones(1))


def _of_cells(encoding: Encoding, cells: Floats, weights: Floats) -> Averages:
    """From filled cells."""
    shares, values = weights / weights.sum(), {}
    few = (np.diff(np.sort(cells[:64], axis=0), axis=0) != 0).sum(axis=0) < FEW_VALUES
    for name, (column, span) in encoding.places.items():
        if column.kind == "number" and few[span.start]:
            distinct = np.unique(cells[:, span.start].round(12))
            if len(distinct) <= min(FEW_VALUES, len(cells) / 2):
                values[name] = tuple(distinct.tolist())
    if not encoding.formula:
        return Averages(shares @ cells, np.zeros(0), values)
    means, slopes = [], []
    for factor in factors_of(encoding):
        own = cells[:, encoding.places[factor.column][1]]
        means.append(shares @ np.nan_to_num(factor_columns(factor, own)))
        # Central differences. A logarithm or a power changes on the scale of x, and a spline on its range's.
        straight = not factor.function and factor.power == 1
        step = 1e-5 * (
            np.full(own.shape, np.ptp(own) or 1.0) if straight else np.where(own, np.abs(own), 1e-5)
        )
        rise = factor_columns(factor, own + step) - factor_columns(factor, own - step)
        slopes.append(np.ones(own.shape[1]) if factor.plain else shares @ (rise / (2 * step)))
    gaps = shares @ cells[:, len(encoding.cell_names) :]
    return Averages(np.concatenate([*means, gaps]), np.concatenate(slopes), values)
