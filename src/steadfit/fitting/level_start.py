"""The rows from which the effects of coded levels are first fitted, where some rows may be errors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from steadfit.arrays import Floats, Indices, Mask, typical_sd
from steadfit.data.coded import beside_codes
from steadfit.data.rows import Rows, Source, sample_indices
from steadfit.fitting.level_effects import FAR
from steadfit.fitting.settings import Settings
from steadfit.tuning.tune import tune
from steadfit.tuning.verdict import Verdict

ROWS_FOR_VERDICT = 2_000
# Partitions give a sample of this many rows, and some more for each level.
HELD_ROWS, ROWS_PER_LEVEL = 20_000, 30


@dataclass(frozen=True)
class Start:
    """A first guess at the sound rows: those near their levels' medians or, under a link, near a fit without
    levels."""

    verdict: Verdict
    """Of a fit without the levels."""
    medians: list[Floats] | None
    cutoff: float
    votes: list[Floats]
    """For each level: 1 if all its rows are taken, −1 if none is, and otherwise 0."""

    @classmethod
    def of(cls, data: Source, settings: Settings) -> "Start":
        verdict = tune(data.sample(ROWS_FOR_VERDICT, settings.seed), settings, []).sound.verdict
        sizes = [size for _, size in _codes(data.sample(1))]
        rows = data if isinstance(data, Rows) else data.sample(HELD_ROWS + ROWS_PER_LEVEL * max(sizes))
        start = cls(verdict, None, np.inf, [])
        usable = np.flatnonzero(start._usable(rows))
        codes = [own[usable] for own, _ in _codes(rows)]
        unseen = [np.bincount(own, minlength=size) == 0 for own, size in zip(codes, sizes, strict=True)]
        if not verdict.fit.linear or not np.isnan(verdict.tie):  # A point mass would be every level's median.
            # A level most of whose rows are far off is real.
            far = np.where(verdict.sound(rows), -1.0, 1.0)[usable]
            pairs = zip(codes, unseen, strict=True)
            return replace(
                start, votes=[1.0 * ((np.bincount(own, far, len(new)) > 1) | new) for own, new in pairs]
            )
        residuals, medians, cutoff = _polished((rows.y - verdict.fit.predict(rows))[usable], codes, sizes)
        near = np.abs(residuals) <= cutoff
        # A far level needs a second row to vouch for it.
        votes = [
            1.0 * new - ((np.bincount(own, near, len(new)) <= 1) & (np.abs(each) > cutoff))
            for own, each, new in zip(codes, medians, unseen, strict=True)
        ]
        return cls(verdict, medians, cutoff if near.any() else np.inf, votes)

    def __call__(self, rows: Rows) -> Mask:
        codes = [own for own, _ in _codes(rows)]
        if self.medians is None:
            near = self.verdict.sound(rows)
        else:
            effects = sum(each.take(own) for each, own in zip(self.medians, codes, strict=True))
            near = np.abs(rows.y - self.verdict.fit.predict(rows) - effects) <= self.cutoff
        votes = sum(each.take(own) for each, own in zip(self.votes, codes, strict=True))
        return (near + votes > 0) & self._usable(rows)

    def _usable(self, rows: Rows) -> Mask:
        verdict = self.verdict
        usable = ~verdict.cells.far(rows.design) & ~np.isin(rows.y, verdict.fill_values)
        return usable & verdict.fit.family.admits(rows.y) if verdict.fit.family else usable


def _codes(rows: Rows) -> list[tuple[Indices, int]]:
    beside = beside_codes(rows)
    assert beside
    return [(block.codes, block.size) for block in beside.blocks]


def _polished(
    residuals: Floats, codes: Sequence[Indices], sizes: Sequence[int]
) -> tuple[Floats, list[Floats], float]:
    """Tukey's median polish: the residuals, each category's effects, and the cutoff for an outlier."""
    some = sample_indices(len(residuals), 4 * ROWS_FOR_VERDICT)
    ones = np.ones(len(some))
    unit, effects = typical_sd(residuals[some], ones), [np.zeros(size) for size in sizes]
    for at in np.tile(np.argsort(sizes), min(len(sizes), 2)):
        change = (
            unit * _medians((residuals + effects[at].take(codes[at])) / unit, codes[at], sizes[at])
            - effects[at]
        )
        residuals, effects[at] = residuals - change.take(codes[at]), effects[at] + change
    # A row that is its level's median has no residual but rounding.
    return (
        residuals,
        effects,
        FAR * typical_sd(residuals[some], ones * (np.abs(residuals[some]) > 1e-5 * unit)),
    )


def _medians(values: Floats, codes: Indices, size: int) -> Floats:
    """Each level's median, after a zero is added to its values. Of two middle values, that nearer zero is
    taken, so that a single row cannot move its level."""
    stride = 2048.0  # Beyond the range of arcsinh, so one sort serves all.
    levels = np.arange(size)
    ordered = np.sort(np.append(stride * codes + np.arcsinh(values), stride * levels))
    counts = np.bincount(codes, minlength=size) + 1
    firsts = counts.cumsum() - counts
    lower, upper = ordered[firsts + (counts - 1) // 2], ordered[firsts + counts // 2]
    return np.sinh(np.clip(stride * levels, lower, upper) - stride * levels)
