"""What a fit leaves behind, from which diagnostics are computed if they are asked for."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np

from steadfit.arrays import Floats, Mask
from steadfit.data.base import Result, Source
from steadfit.data.rows import Rows
from steadfit.losses.piecewise import Levelled
from steadfit.model.estimate import Estimate
from steadfit.model.inputs import Origin
from steadfit.model.settings import Settings
from steadfit.tuning.judge import Judge
from steadfit.tuning.survey import Survey


@dataclass(frozen=True)
class Training:
    settings: Settings
    origin: Origin
    rows: Source
    """All the caller's rows on the input columns, those without weight too."""
    survey: Survey
    estimates: list[Estimate]
    tuning_cost: float = field(default=0.0, kw_only=True)
    """How many rows' worth of variance was hidden from left-out residuals by tuning a kernel on them."""

    @property
    def in_memory(self) -> bool:
        return isinstance(self.rows, Rows)

    @property
    def several_levels(self) -> bool:
        loss = self.settings.loss
        return isinstance(loss, Levelled) and np.ndim(loss.level) > 0

    @cached_property
    def central(self) -> int:
        """The estimate from which intervals, suspects and plots are measured."""
        return nearest_middle([estimate.problem.loss.level_of_y or 0.5 for estimate in self.estimates])

    @cached_property
    def scale(self) -> float:
        return self.survey.verdict.scale

    @cached_property
    def resistant_coef(self) -> Floats:
        """A fit on which gross errors have had no effect."""
        return self.survey.sound.coef

    @cached_property
    def sound_mask(self) -> Mask:
        """For rows in memory."""
        rows, sound = self.rows, self.survey.sound
        assert isinstance(rows, Rows) and sound.mask is not None
        if len(sound.mask) == len(rows.y):
            return sound.mask
        mask = np.concatenate(list(rows.map(partial(judged, sound.judge))))
        mask[rows.weights > 0] = sound.mask
        return mask

    @cached_property
    def sound_rows(self) -> Source:
        """The rows, with no weight on gross errors."""
        rows = self.rows
        if not isinstance(rows, Rows):
            return rows.transformed(self.survey.sound.judge.keep_sound)
        rows = rows.reweighted(rows.weights * self.sound_mask)
        # Samples are drawn by position, so they must not be spent on rows that were never counted.
        return rows if rows.weights.astype(bool).mean() > 0.5 else rows.take(np.flatnonzero(rows.weights))

    def visit(self, function: Callable[[Rows, Mask], Result]) -> Iterable[Result]:
        """One pass: the function's result for each block and the mask of its sound rows."""
        rows = self.rows
        if not isinstance(rows, Rows):
            return rows.map(partial(_visit_judged, function, self.survey.sound.judge))
        step = rows.design.block_rows
        blocks = (slice(first, first + step) for first in range(0, len(rows.y), step))
        return (function(rows.take(block), self.sound_mask[block]) for block in blocks)


def nearest_middle(levels: list[float]) -> int:
    return int(np.abs(np.subtract(levels, 0.5)).argmin())


def judged(judge: Judge, rows: Rows) -> Mask:
    return judge.examine(rows)[0]


def _visit_judged(function: Callable[[Rows, Mask], Result], judge: Judge, rows: Rows) -> Result:
    return function(rows, judged(judge, rows))
