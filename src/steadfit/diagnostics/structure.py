"""What the weights mean, and which rows share their noise: as it was stated, or as the residuals show."""

from dataclasses import replace
from functools import partial

import numpy as np

from steadfit.arrays import TINY, Floats
from steadfit.data.circumstances import group_codes
from steadfit.data.expanded import inputs_of
from steadfit.data.kinds import label_of
from steadfit.data.rows import Rows, changed
from steadfit.fitting.estimate import Estimate
from steadfit.fitting.training import Training
from steadfit.inference.keyed import Keyed, groups, second_groups
from steadfit.inference.patterns import SAMPLE, shared_correlation
from steadfit.inference.results import Reading, Structure
from steadfit.inference.separation import separation
from steadfit.solvers.likelihood import residuals_at
from steadfit.solvers.problem import Problem
from steadfit.terms.encoding import Encoding
from steadfit.terms.formula import Factor
from steadfit.tuning.smoothers.folds import groups_have_columns

# The t statistic beyond which residuals clearly shrink with the weights.
CLEAR = 3.0


def structure_of(training: Training, encoding: Encoding | None) -> Structure:
    """Without the correlation along the rows' order, which the survey finds."""
    estimate = training.estimate
    problem, coef, weighting = estimate.problem, estimate.solution.coef, estimate.choice.weighting
    found = Structure(
        _reading(training, estimate), bool(weighting and weighting.scale), filled=training.table_is_filled
    )
    if separated := separation(problem, coef):
        on_inputs = len(coef) == training.rows.shape[1]
        columns = (separated.columns[:10] - training.settings.intercepts).tolist() if on_inputs else ()
        found = replace(found, separated=separated.rows, separating=tuple(at for at in columns if at >= 0))
    some = problem.data.sample(1)
    if some.group is not None:
        count = len(Keyed.of(problem.data, groups).labels)
        if some.second_group is not None:
            found = replace(found, second_groups=len(Keyed.of(problem.data, second_groups).labels))
        return replace(found, groups=count, group_effects=groups_have_columns(training.rows.sample(SAMPLE)))
    if some.time is not None:
        return replace(found, timed=True)
    for at in _dates(encoding):
        if strength := shared_correlation(
            dated(problem, training.settings.intercepts + at), coef
        ).clear_strength:
            return replace(found, timed=True, date=at, correlation=strength)
    for name, cells in training.identifiers.items() if isinstance(problem.data, Rows) else ():
        labels = np.array([label_of(cell) or f"row {row}" for row, cell in enumerate(cells.tolist())], object)
        grouped = replace(problem, data=replace(problem.data, group=group_codes(labels)))  # type: ignore[type-var]
        if strength := shared_correlation(grouped, coef).clear_strength:
            return replace(found, identifier=name, correlation=strength)
    return found


def dated(problem: Problem, column: int) -> Problem:
    """With one of the input columns as the rows' time."""
    return replace(problem, data=changed(problem.data, partial(with_time, column)))


def with_time(column: int, rows: Rows) -> Rows:
    return replace(rows, time=inputs_of(rows).design.take_columns(np.array([column])).to_array()[:, 0])


def _reading(training: Training, estimate: Estimate) -> Reading | None:
    """Unless it was stated. Weights are taken for precisions where the residuals shrink with them."""
    weights, weighting = training.rows.sample(SAMPLE).weights, estimate.choice.weighting
    if training.settings.weights != "auto":
        return training.settings.weights  # type: ignore[return-value]
    if ((weights == 0) | (weights == 1)).all():
        return None
    if weighting:
        return "sampling" if weighting.scale else "precision"
    return "precision" if _shrink_with_weight(estimate.problem, estimate.solution.coef) else "sampling"


def _shrink_with_weight(problem: Problem, coef: Floats) -> bool:
    """Whether the residuals' size goes nearer weight^−½ than weight⁰.

    Bands must then not count a heavy row many times.
    """
    if problem.loss.is_deviance:
        return False
    rows = problem.data.sample(SAMPLE).with_weight()
    misses, log_weights = np.abs(residuals_at(rows, problem.link, coef)), np.log(rows.weights)
    sizes, log_weights = np.log(misses + 1e-9 * misses.max() + TINY), log_weights - log_weights.mean()
    fall, squares = -float(log_weights @ sizes), float(log_weights @ log_weights)
    return bool(np.ptp(log_weights) and fall > max(squares / 4, CLEAR * sizes.std() * squares**0.5))


def _dates(encoding: Encoding | None) -> list[int]:
    """The columns of the matrix that hold a date, as it is or as the straight part of a curve."""
    if not encoding or not (dates := [column.name for column in encoding.columns if column.kind == "date"]):
        return []
    return [span.start for name in dates if (span := encoding.layout.spans.get((Factor(name),)))]
