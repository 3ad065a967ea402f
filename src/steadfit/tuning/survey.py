"""What is learnt about the data before any loss is chosen. Each part is computed when first needed."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from steadfit.arrays import Floats, Indices, Mask
from steadfit.data.base import Source
from steadfit.data.rows import Rows
from steadfit.linalg import damped_inverse_root
from steadfit.links import Identity
from steadfit.losses import Huber
from steadfit.solvers.newton import newton
from steadfit.solvers.problem import Problem, linearised
from steadfit.tuning.bench import Bench
from steadfit.tuning.gross import Verdict, find_gross_errors
from steadfit.tuning.judge import Census, Judge, take_census
from steadfit.tuning.sample import Sample, column_units, sample_size
from steadfit.tuning.space import Space


@dataclass(frozen=True)
class Sound:
    """The data with the weights of gross errors set to zero."""

    data: Source
    judge: Judge
    mask: Mask | None
    """Which rows are sound, if the data are in memory."""
    units: Floats
    weight: float
    coef: Floats
    """Their ridge fit."""
    gram: Floats | None = None
    """XᵀWX, if they are more than the sample."""


@dataclass(frozen=True)
class Survey:
    data: Source
    space: Space
    seed: int = 0

    @property
    def complete(self) -> bool:
        """Whether the sample holds every row."""
        return isinstance(self.data, Rows) and len(self.data.y) <= sample_size(self.data.shape[1])

    @cached_property
    def _sampled(self) -> tuple[Sample, Indices]:
        count, width = self.data.shape
        size = sample_size(width)
        if count > 4 * size:
            # Keeps tuning cheap beside a pass over all rows.
            size = min(size, max(20 * width, 50_000 // width))
        rows = self.data.sample(size, self.seed)
        return Sample.of(rows if rows.weights.all() else rows.take(np.flatnonzero(rows.weights)))

    @property
    def sample(self) -> Sample:
        return self._sampled[0]

    @cached_property
    def verdict(self) -> Verdict:
        return find_gross_errors(self.sample, self.space)

    @cached_property
    def weight(self) -> float:
        """The total weight of all rows."""
        return self.data.weight

    @cached_property
    def sound_sample(self) -> Sample:
        """The sample's sound rows, linearised under a link."""
        sample, sound = self.sample, self.verdict.sound
        if not sound.all():
            sample = sample.take(np.flatnonzero(sound))
        return sample.with_rows(linearised(sample.rows, self.space.link, self.verdict.pilot.coef))

    @cached_property
    def bench(self) -> Bench:
        return Bench.of(self.sound_sample, self.sound.units)

    @property
    def has_mistyped_cells(self) -> bool:
        verdict = self.verdict
        return bool(verdict.cells.far(self.sample.columns[:, ~verdict.sound]).any())

    def strays_from_mean(self, coef: Floats) -> bool:
        """Whether slopes differ from least squares by more than chance, which only all rows can show."""
        gram, free = self.sound.gram, self.space.free
        if gram is None:
            return False
        change = coef - self.sound.coef
        excess = change @ gram @ change - free * (gram[0] @ change) ** 2 / (gram[0, 0] or 1.0)
        return bool(excess > (2 * len(coef) + 8) * self.verdict.pilot.variance * self.sample.weight_unit)

    @cached_property
    def judge(self) -> Judge:
        verdict = self.verdict
        judge = Judge(verdict.pilot, verdict.limits, verdict.cells, self.space.link, self.weight / 2)
        if self.complete:
            return judge
        rare = (self.sample.columns != 0) @ (verdict.sound * self.sample.copies) < 10
        return replace(judge, rare=rare, plausible_y=verdict.usual_y.times(20))

    @cached_property
    def sound(self) -> Sound:
        data, judge = self.data, self.judge
        if not self.complete:
            return self._judged(judge)
        assert isinstance(data, Rows)
        mask = np.ones(len(data.y), dtype=bool)
        mask[data.weights > 0] = self.verdict.sound[self._sampled[1]]
        kept = _keep(data, mask, self._sampled[1])
        return Sound(
            kept, judge, mask, self.space.units(kept), float(kept.weights.sum()), self.verdict.pilot.coef
        )

    def _judged(self, judge: Judge) -> Sound:
        """Judge all rows, and again with their own fit if the sample missed a tail or a rare category."""
        sample = self.sample
        for last in (False, False, True):
            census = take_census(self.data, judge, sample, self.verdict)
            units = self._units_of(census, judge)
            coef, root = self._ridge_of(census, units)
            if last or not (census.misjudged > 0.02 or census.unknown):
                break
            if census.unknown:
                # Those rows came in unjudged, and errors among them would drag a whole category along.
                kept = self.data.transformed(judge.keep_sound)
                problem = Problem(kept, Huber(self.verdict.scale), self._strength, units, link=judge.link)
                coef = newton(problem, coef, 0.0, 4, caution=1.0).coef
            judge = judge.revised(coef, root * np.sqrt(sample.weight_unit), census.fence)
        if isinstance(self.data, Rows) and census.sound is not None:
            kept = self.data.reweighted(self.data.weights * census.sound)
        else:
            kept = self.data.transformed(judge.keep_sound)
        return Sound(kept, judge, census.sound, units, census.weight, coef, census.gram)

    def _units_of(self, census: Census, judge: Judge) -> Floats:
        if self.space.standardize and isinstance(self.space.link, Identity):
            return column_units(census.sums, census.gram.diagonal(), census.weight, self.space.free)
        return self.space.units(self.data.transformed(judge.keep_sound))

    @property
    def _strength(self) -> float:
        return self.verdict.pilot.strength * self.sample.weight_unit

    def _ridge_of(self, census: Census, units: Floats) -> tuple[Floats, Floats]:
        root = damped_inverse_root(census.gram + np.diag(self._strength * units * units))
        return (root @ census.pull) @ root, root


def _keep(rows: Rows, mask: Mask, places: Indices) -> Rows:
    """Zero the weights outside the mask, after adding to it any row that outweighs all others together."""
    weighted = np.flatnonzero(rows.weights)
    mask[weighted] |= (np.bincount(places, rows.weights[weighted]) > rows.weights.sum() / 2)[places]
    return rows if mask.all() else rows.reweighted(rows.weights * mask)
