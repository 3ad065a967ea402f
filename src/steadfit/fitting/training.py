"""A fit together with its rows: what the diagnostics are computed from."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from steadfit.arrays import Floats, Indices, Mask
from steadfit.data.kinds import Columns
from steadfit.data.rows import Result, Rows, Source, sample_indices
from steadfit.data.threads import by_blocks
from steadfit.fitting.complete import needs_filled_rows
from steadfit.fitting.estimate import Estimate, estimates
from steadfit.fitting.inputs import Origin, Prepared
from steadfit.fitting.monotone import constraints
from steadfit.fitting.settings import Settings, silently
from steadfit.inference.left_out import Neighbourhood
from steadfit.links import Link
from steadfit.losses import Bisquare
from steadfit.terms.encoding import Encoding
from steadfit.tuning.smoothers.base import Expand, RidgeFit
from steadfit.tuning.tune import Sampled, Tuned, tune
from steadfit.tuning.verdict import Verdict


@dataclass(frozen=True)
class Training:
    settings: Settings
    origin: Origin
    rows: Source
    """All the caller's rows on the input columns, those without weight too."""
    fitted: Source
    """Those with weight, suspects included, on the columns that were solved for."""
    estimates: list[Estimate]
    tuning: Callable[[], Tuned]
    """A fit that left nothing open looks for errors only if it is asked about them."""
    identifiers: Columns
    tuning_cost: float = 0.0
    """How many rows' worth of variance was hidden from left-out residuals by tuning a kernel on them."""
    optimism: float = 1.0
    """The factor by which left-out residuals are too small, because the offset was fitted to their rows."""

    @classmethod
    def of(
        cls,
        data: Prepared,
        fitted: Source,
        settings: Settings,
        sampled: Callable[[], Sampled] | None = None,
        expand: Expand | None = None,
    ) -> "Training":
        """`fitted` are the rows with weight, on the columns that are solved for.

        Where those are not the input columns, `expand` leads to them. A model that passes it must also
        apply `link` in its predictions.
        """
        signs, inequalities = constraints(data, settings.monotonic, expand)
        settings = replace(settings, signs=signs, inequalities=inequalities)
        found, tuned = estimates(fitted, settings, sampled, None if expand else data.slopes)
        tuning = partial(tune, fitted, replace(settings, progress=silently), [], sampled)
        return cls(
            settings,
            data.origin,
            data.rows,
            fitted,
            found,
            (lambda: tuned) if tuned else tuning,
            data.identifiers,
        )

    @cached_property
    def tuned(self) -> Tuned:
        return self.tuning()

    @property
    def completed(self) -> "Training":
        """With a value of y in every row, which a censored target lacks."""
        return self

    @property
    def coded(self) -> bool:
        """Whether some categories are held as codes."""
        return bool(self.origin.offsets)

    @property
    def in_memory(self) -> bool:
        return isinstance(self.rows, Rows)

    @property
    def several_levels(self) -> bool:
        return bool(self.settings.several_levels)

    @property
    def levels(self) -> list[float]:
        return [estimate.problem.loss.level_of_y or 0.5 for estimate in self.estimates]

    @cached_property
    def central(self) -> int:
        """The place of `estimate` among all."""
        return nearest_middle(self.levels)

    @property
    def estimate(self) -> Estimate:
        """The one from which intervals, suspects and plots are measured."""
        return self.estimates[self.central]

    @cached_property
    def neighbourhoods(self) -> list[Neighbourhood]:
        return [
            Neighbourhood(each.problem, each.solution.coef, each.choice.weighting) for each in self.estimates
        ]

    @property
    def table_omits_suspects(self) -> bool:
        return self.settings.reject or self.settings.loss is None

    @cached_property
    def table_is_filled(self) -> bool:
        """Whether the table must use rows with filled cells."""
        return needs_filled_rows(self.tuned.sound.data if self.table_omits_suspects else self.fitted)

    @cached_property
    def scale(self) -> float:
        """An MM estimate has a scale of its own."""
        choice = self.estimates[0].choice
        return (choice.sigma if isinstance(choice.loss, Bisquare) else None) or self.tuned.scale

    @cached_property
    def is_sound(self) -> Callable[[Rows], Mask]:
        """For any block of rows. Those that the bisquare loss has let go of are errors too."""
        estimate, verdict = self.estimates[0], self.tuned.sound.verdict
        if not isinstance(loss := estimate.problem.loss, Bisquare) or self.settings.reject:
            return verdict.sound
        return partial(
            _held_by, verdict, replace(verdict.fit, coef=estimate.coef, root=None), float(loss.cutoff)
        )

    @cached_property
    def sound_mask(self) -> Mask:
        """For rows in memory."""
        rows, known = self.rows, self.tuned.sound.mask
        assert isinstance(rows, Rows)
        if known is None or self.is_sound != self.tuned.sound.verdict.sound:
            return np.concatenate(list(rows.map(self.is_sound)))
        if len(known) == len(rows.y):
            return known
        mask = np.concatenate(list(rows.map(self.is_sound)))
        mask[rows.weights > 0] = known
        return mask

    def sample(self, size: int) -> tuple[Rows, Mask]:
        """About so many rows, and which of them are sound."""
        rows = self.rows
        if not isinstance(rows, Rows):
            return (some := rows.sample(size)), self.is_sound(some)
        chosen = sample_indices(len(rows.y), size)
        if np.count_nonzero(rows.weights[chosen]) <= len(chosen) / 2:
            # The sample must not be spent on rows that were never counted.
            chosen = np.flatnonzero(rows.weights)
            chosen = chosen[sample_indices(len(chosen), size)]
        return rows if len(chosen) == len(rows.y) else rows.take(chosen), self.sound_mask[chosen]

    def visit(self, function: Callable[[Rows, Mask], Result], joining: int = 1) -> Iterable[Result]:
        """One pass: the function's result for each block and the mask of its sound rows.

        In memory, `joining` so many of the usual blocks spares the interpreter's time.
        """
        rows = self.rows
        if not isinstance(rows, Rows):
            return rows.map(partial(with_mask, function, self.is_sound))
        sound, step = self.sound_mask, joining * rows.design.block_rows
        return by_blocks(lambda block: function(rows.take(block), sound[block]), rows.shape, step)


@dataclass(frozen=True)
class Context:
    """A training, and what its diagnostics need of the model that was made from it."""

    training: Training
    expand: Expand
    """From the input columns to the design that was solved."""
    unresolved: Callable[[Rows], Floats]
    """As `FittedModel.unresolved`."""
    predict: Callable[[Any], Floats]
    """From the matrix to one prediction for each row."""
    encoding: Encoding | None
    cells_at: Callable[[Indices], Any] | None
    """As in `Prepared`."""
    linear: bool


def predicted(expand: Expand, link: Link, coef: Floats, rows: Rows) -> Floats:
    return link.predict(expand(rows).linear(coef))


def nearest_middle(levels: list[float]) -> int:
    return int(np.abs(np.subtract(levels, 0.5)).argmin())


def _held_by(verdict: Verdict, fit: RidgeFit, cutoff: float, rows: Rows) -> Mask:
    return verdict.sound(rows) & (np.abs(rows.y - fit.predict(rows)) < cutoff)


def with_mask(
    function: Callable[[Rows, Mask], Result], is_sound: Callable[[Rows], Mask], rows: Rows
) -> Result:
    return function(rows, is_sound(rows))
