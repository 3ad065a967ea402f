"""A fit's quality, what it lacks and its effects, from samples of the training rows that are at hand."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from steadfit.arrays import Floats, Indices, Mask
from steadfit.data.partitioned import Partitioned
from steadfit.data.rows import Rows, sample_indices
from steadfit.inference import lacks
from steadfit.inference.columns import beyond_range
from steadfit.inference.lacks import Lacks, Misfit
from steadfit.inference.left_out import SAMPLE_CELLS
from steadfit.inference.quality import MOST_COLUMNS, Quality, least_squares_error, quality
from steadfit.inference.results import Unavailable
from steadfit.inference.stiffness import SAMPLE_ROWS, too_wide
from steadfit.links import Identity, Link
from steadfit.losses.piecewise import Levelled
from steadfit.model import effects
from steadfit.model.diagnosis import Diagnosis, Expand
from steadfit.model.effects import Effects, Places, places_of
from steadfit.model.inputs import CENTRE_SAMPLE
from steadfit.model.structure import with_time
from steadfit.model.training import with_mask
from steadfit.terms.encoding import Encoding

# Enough rows to show any gain that matters.
ROWS_FOR_LACKS = 2000
# With more columns than this, the shares of a fit under a link are those on the link's scale.
MOST_SHUFFLED = 400


@dataclass(frozen=True)
class Assessment:
    diagnosis: Diagnosis
    encoding: Encoding | None
    predict: Callable[[Any], Floats]
    """From the matrix to one prediction for each row."""
    cells_at: Callable[[Indices], Any] | None
    linear: bool

    @property
    def target_range(self) -> Floats:
        return np.add(self.diagnosis.sound_profile.targets, self.diagnosis.training.origin.y)

    @cached_property
    def quality(self) -> Quality | Unavailable:
        training, left_out = self.diagnosis.training, self.diagnosis.left_out
        (count, width), plain = training.rows.shape, None
        if width <= MOST_COLUMNS:
            # The size of the left-out sample, whose rows a partitioned source holds by now.
            size = min(SAMPLE_ROWS, max(2000, SAMPLE_CELLS // max(width, len(training.estimates[0].coef))))
            rows = training.rows.sample(size)
            if (date := self.diagnosis.structure.date) is not None:
                rows = with_time(training.settings.free + date, rows)
            sound = (
                training.sound_mask[sample_indices(count, size)]
                if training.in_memory
                else training.is_sound(rows)
            )
            plain = least_squares_error(rows, sound, len(sound) / count) if rows.offset is None else None
        # The effects of coded levels are an offset too, but no exposure.
        return quality(replace(left_out, rows=None) if training.within else left_out, plain)

    @cached_property
    def lacks(self) -> Lacks:
        training, left_out = self.diagnosis.training, self.diagnosis.left_out
        rows, free = left_out.rows, int(training.origin.intercept)
        if not (self.linear and rows and len(rows.y) >= lacks.FEWEST_ROWS) or rows.shape[1] > MOST_COLUMNS:
            return Lacks()
        if self.diagnosis.noise.shape == "none":
            return Lacks()
        chosen = sample_indices(len(rows.y), max(ROWS_FOR_LACKS, 10 * rows.shape[1]))
        rows, residuals, counts = rows.take(chosen), left_out.residuals[chosen], left_out.counts[chosen]
        estimate = training.estimates[training.central]
        link, columns = estimate.problem.link, rows.design.to_array().T[free:]
        fitted, slopes = link.terms(rows.linear(estimate.coef))
        if self._blocked:  # Trials leave out single rows, and so must what they are compared with.
            residuals = (rows.y - fitted) / max(1 - rows.shape[1] / training.rows.shape[0], 0.5)
        # Under a link, terms add to the linear predictor. Rows count as much as they did in the fit.
        slopes = np.maximum(np.abs(slopes), 1e-3 * np.abs(slopes).mean() or 1.0)
        # A scale that the fit found for itself may be the very term that it lacks.
        given = None if self.diagnosis.structure.by_scale else left_out.sizes
        sizes = 1.0 if given is None else given[chosen] / np.median(given)
        misfit = Misfit.of(columns, residuals / slopes, counts * (slopes / sizes) ** 2)
        found = self._lacking_terms(misfit)
        if isinstance(link, Identity) and free and not isinstance(training.settings.loss, Levelled):
            plain = misfit if left_out.sizes is None else Misfit.of(columns, residuals, counts)
            gain = lacks.log_link_gain(plain, rows.y + training.origin.y, residuals)
            return replace(found, log_gain=gain) if gain > found.terms_gain / 2 else found
        return found

    def _lacking_terms(self, misfit: Misfit) -> Lacks:
        encoding = self.encoding
        layout = (encoding if encoding and encoding.columns else Encoding.of_numbers(self._places)).layout
        spans = {term[0]: span for term, span in layout.spans.items() if len(term) == 1 and not term[0].bent}
        spans = {
            factor: span
            for factor, span in spans.items()
            if span.start not in self.diagnosis.training.origin.offsets
        }
        if self.diagnosis.structure.groups:  # A level's own slope may be of no use to other groups.
            spans = {factor: span for factor, span in spans.items() if span.stop == span.start + 1}
        return Lacks(*lacks.lacking_terms(misfit, spans, layout.terms)) if spans else Lacks()

    @property
    def _blocked(self) -> bool:
        return bool(self.diagnosis.structure.groups or self.diagnosis.structure.timed)

    @cached_property
    def effects(self) -> Effects | Unavailable:
        training, encoding = self.diagnosis.training, self.encoding
        terms = encoding.formula if encoding else ()
        straight = isinstance(training.settings.link, Identity) or training.rows.shape[1] > MOST_SHUFFLED
        if self.linear and (straight or training.within) and not terms:
            return self._straight_effects()
        if too_wide(training.rows) and not terms:
            return Unavailable("The columns of a kernel fit are not ranked when there are so many.")
        pairs = {frozenset((a.column, b.column)) for term in terms for a in term for b in term}
        cells = self._cells_of_terms() if terms else self._cells()
        return effects.shuffled_effects(self._from_cells, self._places, cells, pairs if self.linear else None)

    def row_results(self, lazily: bool) -> Any:
        training = self.diagnosis.training
        estimate = training.estimates[training.central]
        results = partial(
            _row_results, self.diagnosis.expand, estimate.problem.link, estimate.coef, training.origin.y
        )
        if lazily and isinstance(training.rows, Partitioned):
            return training.rows.per_row(partial(with_mask, results, training.is_sound))
        return np.concatenate(list(training.visit(results)))

    def _straight_effects(self) -> Effects:
        training, sound, ranges = self.diagnosis.training, self.diagnosis.sound_profile, self.diagnosis.ranges
        free = int(training.origin.intercept)
        means, coef = sound.means[free:] + training.origin.x, training.estimates[training.central].coef[free:]
        shares = effects.straight_shares(self.encoding, coef, means, sound.deviations[free:])
        if too_wide(training.rows):
            return Effects(shares)
        ends = np.array([ranges.low, ranges.high])
        return effects.straight_effects(self.predict, self._places, shares, means, ends)

    def _cells(self) -> Floats:
        """Sound rows, each as often as its weight says."""
        training = self.diagnosis.training
        rows = training.sound_rows.sample(ROWS_FOR_LACKS)
        reached = rows.weights.cumsum()
        chosen = reached.searchsorted((np.arange(effects.ROWS) + 0.5) * reached[-1] / effects.ROWS)
        return rows.design.take(chosen).to_array()[:, int(training.origin.intercept) :] + training.origin.x

    def _cells_of_terms(self) -> Floats:
        """The rows' own cells, of those that lie within the range of the sound ones."""
        assert self.cells_at and self.encoding
        training, sound = self.diagnosis.training, self.diagnosis.sound_profile
        cells = self.encoding.filled(self.cells_at(sample_indices(training.rows.shape[0], CENTRE_SAMPLE)))
        rows = training.origin.rows(self.encoding.expanded(cells), *np.ones((2, len(cells))))
        within = beyond_range(sound.low, sound.high, rows) < 0
        cells = np.asarray(cells[within] if within.any() else cells, float)
        return cells[np.arange(effects.ROWS) % len(cells)]

    def _from_cells(self, cells: Floats) -> Floats:
        return self.predict(self.encoding.expanded(cells) if self.encoding else cells)

    @cached_property
    def _places(self) -> Places:
        return places_of(self.encoding, len(self.diagnosis.training.origin.x))


def _row_results(expand: Expand, link: Link, coef: Floats, origin: float, rows: Rows, sound: Mask) -> Floats:
    expected = link.predict(expand(rows).linear(coef))
    return np.column_stack([rows.y + origin, expected + origin, sound, rows.weights > 0])
