"""What a fit lacks and how its columns act, from samples of the training rows."""

from dataclasses import replace
from functools import partial

import numpy as np

from steadfit.arrays import Floats
from steadfit.data.coded import beside_codes
from steadfit.data.rows import sample_indices
from steadfit.diagnostics import effects
from steadfit.diagnostics.effects import Effects, places_of
from steadfit.diagnostics.fills import Predict
from steadfit.diagnostics.survey import Survey
from steadfit.fitting.inputs import CENTRE_SAMPLE
from steadfit.fitting.training import Context, Training
from steadfit.inference import lacks
from steadfit.inference.columns import Profile, beyond_range
from steadfit.inference.covariance import PlainFit
from steadfit.inference.hessian import too_wide
from steadfit.inference.lacks import Lacks, Misfit
from steadfit.inference.left_out import LeftOutRows
from steadfit.inference.quality import MOST_COLUMNS
from steadfit.inference.results import Structure, Unavailable
from steadfit.losses.piecewise import Levelled
from steadfit.terms.encoding import Encoding, with_named_columns

# Enough rows to show any gain that matters.
ENOUGH_ROWS = 2000
# With more columns than this, the shares of a fit under a link are those on the link's scale.
MOST_SHUFFLED = 400


def lacks_of(context: Context, structure: Structure, left_out: LeftOutRows) -> Lacks:
    training, rows = context.training, left_out.rows
    if not rows or len(rows.y) < lacks.FEWEST_ROWS or rows.shape[1] > MOST_COLUMNS:
        return Lacks()
    chosen = sample_indices(len(rows.y), max(ENOUGH_ROWS, 10 * rows.shape[1]))
    rows, residuals, counts = rows.take(chosen), left_out.residuals[chosen], left_out.counts[chosen]
    problem, intercepts = training.estimate.problem, training.settings.intercepts
    columns = rows.design.to_array().T[intercepts:]
    fitted, slopes = problem.link.terms(rows.linear(training.estimate.coef))
    if structure.whole_blocks:  # Trials leave out single rows, and so must what they replace.
        residuals = (rows.y - fitted) / max(1 - rows.shape[1] / training.rows.shape[0], 0.5)
    # Under a link, terms add to the linear predictor. Rows count as much as they did in the fit.
    slopes = np.maximum(np.abs(slopes), 1e-3 * np.abs(slopes).mean() or 1.0)
    # A scale that the fit found for itself may be the very term that it lacks.
    given = None if structure.by_scale else left_out.sizes
    sizes = 1.0 if given is None else given[chosen] / np.median(given)
    misfit = Misfit.of(columns, residuals / slopes, counts * (slopes / sizes) ** 2)
    found = _lacking_terms(context, misfit, columns, bool(structure.groups))
    if problem.linear and intercepts and not isinstance(training.settings.loss, Levelled):
        plain = misfit if left_out.sizes is None else Misfit.of(columns, residuals, counts)
        y = rows.y + training.origin.y
        gain = lacks.log_link_gain(plain, y, residuals)
        if lacks.are_impossible_chances(y, fitted + training.origin.y):
            return replace(found, log_gain=max(gain, lacks.NO_GAIN))
        return replace(found, log_gain=gain) if gain > found.terms_gain / 2 else found
    return found


def _lacking_terms(context: Context, misfit: Misfit, columns: Floats, grouped: bool) -> Lacks:
    origin = context.training.origin
    encoding, coded = with_named_columns(context.encoding, len(origin.x)), origin.offsets
    spans = {each: span for each, span in encoding.layout.main_effects.items() if span.start not in coded}
    cells = {each: columns[span.start] + origin.x[span.start] for each, span in spans.items() if each.plain}
    whole = [
        each for each, own in cells.items() if (np.abs(own - own.round()) <= 1e-9 + 1e-12 * np.abs(own)).all()
    ]
    whole = [each for each in whole if encoding.places[each.column][0].kind == "number"]
    gains = {each: lacks.labels_gain(misfit, cells[each], len(whole)) for each in whole}
    if any(gains.values()) and not grouped:
        return Lacks(terms_gain=max(gains.values()), labels=max(gains, key=gains.__getitem__).column)
    spans = {each: span for each, span in spans.items() if not gains.get(each)}
    if grouped:  # A level's own slope may be of no use to other groups.
        spans = {factor: span for factor, span in spans.items() if span.stop == span.start + 1}
    terms = encoding.layout.terms
    straight = (span for each, span in spans.items() if (replace(each, bent=True),) not in terms)
    tried = any(len(np.unique(columns[span.start])) > 2 for span in straight)
    return Lacks(*lacks.lacking_terms(misfit, spans, terms), bends_tried=tried) if spans else Lacks()


def effects_of(context: Context, survey: Survey, fit: PlainFit | Unavailable | None) -> Effects | Unavailable:
    """Shares are those of the predictions. Curves follow the table's `fit`, so that the two agree."""
    training, encoding = context.training, context.encoding
    shown = _as_in_table(context, fit) if isinstance(fit, PlainFit) else context.predict
    terms = encoding.formula if encoding else ()
    straight = training.estimate.problem.linear or training.rows.shape[1] > MOST_SHUFFLED
    if context.linear and straight and not terms:
        return _straight_effects(context, survey, shown)
    if too_wide(training.rows) and not terms:
        return Unavailable("The columns of a kernel fit are not ranked when there are so many.")
    pairs = {frozenset((a.column, b.column)) for term in terms for a in term for b in term}
    return effects.shuffled_effects(
        partial(_from_cells, encoding, context.predict),
        partial(_from_cells, encoding, shown),
        places_of(encoding, len(training.origin.x)),
        _cells_of_terms(context, survey.profile) if terms else _cells(training, encoding),
        pairs if context.linear else None,
    )


def _from_cells(encoding: Encoding | None, predict: Predict, cells: Floats) -> Floats:
    return predict(encoding.expanded(cells) if encoding else cells)


def _as_in_table(context: Context, fit: PlainFit) -> Predict:
    """The model itself where the user chose its penalty, and where only a penalty makes a curve smooth."""
    training, settings = context.training, context.training.settings
    bends = context.encoding and any(block.kind == "curve" for block in context.encoding.blocks)
    if bends or not (settings.tunes_ridge or settings.alpha == 0) or training.estimate.problem.constrained:
        return context.predict
    # What the table cannot tell, such as the effect of a gap, stays as it is in the model.
    coef = training.estimate.coef.copy()
    coef[fit.kept] += fit.centre - fit.folding @ coef
    slopes, intercept = training.origin.restored(coef)
    return lambda X: settings.link.predict(X @ slopes + intercept)


def _straight_effects(context: Context, survey: Survey, predict: Predict) -> Effects:
    training, sound = context.training, survey.profile
    intercepts, x = training.settings.intercepts, training.origin.x
    means, coef = sound.means[intercepts:] + x, training.origin.restored(training.estimate.coef)[0]
    shares = effects.straight_shares(context.encoding, coef, means, sound.deviations[intercepts:])
    if too_wide(training.rows):
        return Effects(shares)
    ends = np.array([survey.ranges.low, survey.ranges.high])
    return effects.straight_effects(predict, places_of(context.encoding, len(x)), shares, means, ends)


def _cells(training: Training, encoding: Encoding | None) -> Floats:
    """Sound rows, each as often as its weight says."""
    rows, sound = training.sample(ENOUGH_ROWS)
    reached = (rows.weights * sound).cumsum()
    chosen = reached.searchsorted((np.arange(effects.ROWS) + 0.5) * reached[-1] / effects.ROWS)
    rows = rows.take(chosen)
    cells = training.origin.matrix_of(rows)
    if encoding and (beside := beside_codes(rows)):
        for column, block in zip(encoding.coded, beside.blocks, strict=True):
            cells[:, encoding.places[column.name][1]] = column.lookups.T[block.codes]
    return cells


def _cells_of_terms(context: Context, sound: Profile) -> Floats:
    """The rows' own cells, of those that lie within the range of the sound ones."""
    training, encoding = context.training, context.encoding
    assert context.cells_at and encoding
    cells = encoding.filled(context.cells_at(sample_indices(training.rows.shape[0], CENTRE_SAMPLE)))
    rows = training.origin.rows(encoding.expanded(cells), *np.ones((2, len(cells))))
    within = beyond_range(sound.low, sound.high, rows) < 0
    cells = np.asarray(cells[within] if within.any() else cells, float)
    return cells[np.arange(effects.ROWS) % len(cells)]
