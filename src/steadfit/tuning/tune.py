"""The one flow: sample, find the errors, carry the verdict to all rows, choose the loss and its penalty."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from steadfit.arrays import Floats, Indices
from steadfit.data.rows import Rows, Source
from steadfit.losses import Loss
from steadfit.solvers.corners import is_wide
from steadfit.tuning.all_rows import Sound, sound_of_all, sound_of_sample
from steadfit.tuning.cells import Cells
from steadfit.tuning.choice import Choice, Chooser, Fallback
from steadfit.tuning.families import pilot_family, with_steps
from steadfit.tuning.marginals import Marginals
from steadfit.tuning.outliers import find_outliers
from steadfit.tuning.sample import draw_sample, sample_size
from steadfit.tuning.smoothers.base import Smoother
from steadfit.tuning.smoothers.ridge import RidgeSmoother
from steadfit.tuning.spec import Spec
from steadfit.tuning.verdict import Reason

# Sparse data with no more cells than this, zeros included, are tuned like dense data whatever their width.
FEW_CELLS = 2**20


class Sampled(NamedTuple):
    smoother: Smoother
    marginals: Marginals
    places: Indices | None
    """Each row's place in the sample, if it holds them all."""


@dataclass(frozen=True)
class Tuned:
    sound: Sound
    scale: float
    """The noise's standard deviation, from the median."""
    variance: float
    """Of the noise in a row of weight 1."""
    trusted: Floats
    """A row of lows and one of highs for the input columns. Cells beyond them proved to be wrong."""
    weight_unit: float
    """The weight of one independent observation."""
    choices: tuple[Choice, ...] = ()
    fallback: Fallback | None = None


def tune(
    data: Source, spec: Spec, losses: list[Loss | None], sampled: Callable[[], Sampled] | None = None
) -> Tuned:
    """One choice for each of `losses`, where None asks for the best. With none, only the errors are found."""
    spec.progress("Looking for gross errors")
    smoother, marginals, places = sampled() if sampled else smoother_for(data, spec)
    with np.errstate(over="ignore", invalid="ignore"):
        outliers = find_outliers(smoother, marginals)
    if isinstance(data, Rows) and places is not None:
        sound = sound_of_sample(data, places, outliers, spec)
    else:
        assert isinstance(smoother, RidgeSmoother)
        sound = sound_of_all(data, smoother, marginals, outliers, spec)
    sample = marginals.sample
    tuned = Tuned(
        sound,
        outliers.scale,
        variance=outliers.verdict.fit.variance * sample.weight_unit,
        trusted=marginals.cells.trusted(sample, outliers.keep, outliers.reasons == Reason.WRONG_CELL),
        weight_unit=data.weight / (data.shape[0] if places is None else sample.count),
    )
    if not losses:
        return tuned

    spec.progress("Choosing the loss and the penalty")
    chooser = Chooser(outliers, marginals, sound, spec, sound.weight if spec.reject else data.weight)
    choices, fallback = chooser.choose(smoother, losses)
    return replace(tuned, choices=choices, fallback=fallback)


def smoother_for(data: Source, spec: Spec) -> Sampled:
    """The only branch on how X is stored."""
    count, width = data.shape
    if is_too_wide(data):
        from steadfit.tuning.smoothers.sparse import SparseSmoother  # Imports Numba.

        sample, places = draw_sample(data, count, spec.seed, dense=False)
        marginals = with_steps(Marginals.of(sample, Cells.of(sample, spec), spec), spec.link)
        family = pilot_family(spec.link, marginals)
        return Sampled(SparseSmoother(sample, spec, spec.link, family=family), marginals, places)
    size = sample_size(width)
    if count > 4 * size:
        size = min(size, max(20 * width, 50_000 // width))  # Keeps tuning cheap beside a pass over all rows.
    sample, places = draw_sample(data, size, spec.seed)
    marginals = with_steps(Marginals.of(sample, Cells.of(sample, spec), spec), spec.link)
    smoother = RidgeSmoother.of(marginals, spec, spec.link).under(
        spec.link, pilot_family(spec.link, marginals)
    )
    return Sampled(smoother, marginals, places)


def is_too_wide(data: Source) -> bool:
    """For a dense sample."""
    count, width = data.shape
    return is_wide(data) and count * width > FEW_CELLS and count >= 10
