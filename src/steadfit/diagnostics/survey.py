"""The one pass that sets the sound rows beside the suspects, once a model is fitted."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from steadfit.arrays import Floats, Mask
from steadfit.data.rows import Rows
from steadfit.diagnostics.blame import in_users_cells
from steadfit.fitting.training import Context, predicted
from steadfit.inference.columns import Profile
from steadfit.inference.patterns import Clipped, between_neighbours
from steadfit.inference.results import Counts, Ranges
from steadfit.inference.suspects import SuspectFinder, Suspects
from steadfit.losses import Censored
from steadfit.tuning.smoothers.base import Expand

# The correlation between neighbours is measured on about so many rows, in runs of this length.
ROWS_FOR_ORDER, RUN = 20_000, 2500


@dataclass(frozen=True)
class Survey:
    counts: Counts
    ranges: Ranges
    profile: Profile
    """Of the sound rows, as they were centred."""
    suspects: Suspects
    badly_filled_rows: list[int]
    """Those that the fit took for gross errors, though a filled cell explains their miss."""
    correlation: float
    """Between the residuals of neighbouring rows, if it is clear."""


def survey(context: Context) -> Survey:
    training = context.training
    estimate, origin, reject = training.estimate, training.origin, training.settings.reject
    problem, verdict = estimate.problem, training.tuned.sound.verdict
    # A fit that the suspects may have drawn towards themselves cannot say what they should have been.
    censored = isinstance(problem.loss, Censored)
    trusted = (reject or problem.loss.bounded or censored) and problem.loss.level_of_y is None
    expect = (
        partial(predicted, context.expand, problem.link, estimate.coef) if trusted else verdict.fit.predict
    )
    finder = SuspectFinder(expect, training.scale, verdict, origin.y, training.rows.sample(2000).y)
    period = RUN * max(problem.data.shape[0] // ROWS_FOR_ORDER, 1)
    lag_sums = partial(_lag_sums, Clipped.of(problem, estimate.solution.coef), context.expand, period, reject)

    # Its blocks may be large, since only a few of their rows are expanded.
    blocks = training.visit(partial(_surveyed, finder, lag_sums), joining=4)
    counts, weights, profiles, examined, lags = zip(*blocks, strict=True)
    count, profile = sum(counts), Profile.joined(profiles)
    suspects, badly_filled = finder.conclude(examined, profile, count - profile.rows, origin.x), []
    if context.cells_at and suspects.listed:
        listed = in_users_cells(suspects.listed, context, count)
        badly_filled = sorted({each.row for each in suspects.listed} - {each.row for each in listed})
        alike = None if badly_filled else suspects.resemblance
        suspects = replace(
            suspects, count=suspects.count - len(badly_filled), listed=listed, resemblance=alike
        )
    if censored and not problem.linear:  # The scale is that of ln y.
        sized = (
            replace(s, size=float(np.log(s.observed / s.expected)) / training.scale) for s in suspects.listed
        )
        suspects = replace(suspects, listed=tuple(sorted(sized, key=lambda s: -abs(s.size))))
    return Survey(
        Counts(count, sum(weights), suspects.count, reject),
        Ranges(profile.low[origin.intercept :] + origin.x, profile.high[origin.intercept :] + origin.x),
        profile,
        suspects,
        badly_filled,
        between_neighbours(*np.sum(lags, axis=0).tolist()).clear_strength,
    )


def _surveyed(finder: SuspectFinder, lag_sums: partial, rows: Rows, sound: Mask) -> tuple[Any, ...]:
    profile, count = Profile.of(rows, sound), int(np.count_nonzero(rows.weights))
    return count, rows.weight, profile, finder.examine(rows, sound, profile), lag_sums(rows, sound)


def _lag_sums(clipped: Clipped, expand: Expand, period: int, reject: bool, rows: Rows, sound: Mask) -> Floats:
    """Of the fitted rows, in a run at the start of every `period`."""
    rows = rows.reweighted(rows.weights * sound) if reject else rows
    runs = (rows.take(slice(first, first + RUN)) for first in range(0, len(sound), period))
    return sum((np.array(clipped.lag_sums(expand(run))) for run in runs), np.zeros(3))
