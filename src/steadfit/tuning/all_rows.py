"""From a sample's outliers to those of all rows."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from steadfit.arrays import Floats, Indices, Mask, row_hashes
from steadfit.data.dense import DenseDesign
from steadfit.data.expanded import inputs_of
from steadfit.data.rows import Rows, Source, joined, total
from steadfit.linalg import damped_inverse_root
from steadfit.tuning.constants import GATHERED_ROWS, REGION_EVIDENCE, SIMILAR_CUTOFF, SLIGHT_MOVE
from steadfit.tuning.marginals import Marginals
from steadfit.tuning.minorities import with_real_minorities
from steadfit.tuning.outliers import Outliers, settle
from steadfit.tuning.sample import Sample
from steadfit.tuning.smoothers.base import RidgeFit
from steadfit.tuning.smoothers.reml import Sums
from steadfit.tuning.smoothers.ridge import RidgeSmoother
from steadfit.tuning.spec import Spec
from steadfit.tuning.verdict import Reason, Verdict


@dataclass(frozen=True)
class Sound:
    """The data, with no weight on the errors."""

    data: Source
    verdict: Verdict
    mask: Mask | None
    """Which rows are sound, if they are in memory."""
    units: Floats
    weight: float
    sums: Sums | None = None
    """Of their normal equations, if they are more than the sample."""
    dropped: Sums | None = None
    """The same for the errors."""


@dataclass(frozen=True)
class Gathered:
    """Doubted rows, by priority sampling: those of least key, which is a random number over their leverage.

    So the rows of a level that the sample lacks come first. Identical rows are one, with their summed weight.
    """

    parts: list[Rows]
    keys: list[Floats]
    leverages: list[Floats]

    def __add__(self, other: "Gathered") -> "Gathered":
        both = Gathered(self.parts + other.parts, self.keys + other.keys, self.leverages + other.leverages)
        return both.least() if sum(map(len, both.keys)) > 4 * GATHERED_ROWS else both

    def least(self) -> "Gathered":
        rows, leverages = joined(self.parts), np.concatenate(self.leverages)
        keys, first, places = np.unique(np.concatenate(self.keys), return_index=True, return_inverse=True)
        rows = rows.take(first[:GATHERED_ROWS]).reweighted(
            np.bincount(places, rows.weights)[:GATHERED_ROWS].astype(float)
        )
        return Gathered([rows], [keys[:GATHERED_ROWS]], [leverages[first[:GATHERED_ROWS]]])

    @property
    def represents(self) -> Floats:
        """One over each row's chance of being gathered."""
        (keys,), (leverages,) = self.keys, self.leverages
        return (
            np.maximum(1 / (keys[-1] * leverages), 1.0) if len(keys) == GATHERED_ROWS else np.ones(len(keys))
        )


def sound_of_sample(rows: Rows, places: Indices, outliers: Outliers, spec: Spec) -> Sound:
    """Where the sample holds every row."""
    heavy = np.bincount(places, rows.weights) > rows.weight / 2
    mask = (outliers.keep | heavy)[places]
    kept = rows if mask.all() else rows.reweighted(rows.weights * mask)
    return Sound(kept, outliers.verdict, mask, spec.units(kept), kept.weight)


def sound_of_all(
    data: Source, smoother: RidgeSmoother, marginals: Marginals, outliers: Outliers, spec: Spec
) -> Sound:
    """Apply the sample's verdict, and again if the rows that it doubts show a new group or tail."""
    verdict = replace(outliers.verdict, majority=data.weight / 2)
    last = verdict.local  # A kernel has no centres for a group that the sample lacks.
    for attempt in range(3):
        examine = partial(_examine, verdict, 1 / marginals.sample.count, isinstance(data, Rows))
        sums, dropped, firsts, squares, gathered, masks = total(data, examine)
        revised = None if last else reconsidered(verdict, smoother, marginals, gathered.least(), sums)
        if revised is None:
            break
        # Only a new group or fill value can hide another.
        new_group = len(revised.regions) > len(verdict.regions)
        new_fill = len(revised.fill_values) > len(verdict.fill_values)
        verdict, last = revised, attempt == 1 or not (new_group or new_fill)
    mask = np.concatenate(masks) if masks else None
    kept = (
        data.reweighted(data.weights * mask)
        if isinstance(data, Rows) and mask is not None
        else data.transformed(verdict.keep_sound)
    )
    units = spec.units_from(firsts, squares, sums.count) if spec.standardize else spec.units(kept)
    return Sound(kept, verdict, mask, units, sums.count, sums, dropped)


def _examine(verdict: Verdict, least_leverage: float, in_memory: bool, rows: Rows) -> tuple[Any, ...]:
    rows = verdict.fit.expand(rows)
    sound, doubted, spreads = verdict.examine(rows)
    kept = rows.reweighted(rows.weights * sound)
    sums = verdict.fit.sums(kept)
    squares = sums.gram.diagonal() if verdict.fit.linear else rows.design.squares(kept.weights)
    inputs = inputs_of(rows).take(doubted)
    inputs = (
        replace(inputs, design=DenseDesign(inputs.design.to_array().T))
        if verdict.cells.priorities is None
        else inputs
    )
    # Rounded, so that the keys do not depend on how the rows were cut into blocks.
    leverages = np.nan_to_num(spreads).clip(0, 1e3).astype(np.float32).astype(float) + least_leverage
    keys = row_hashes([inputs.y, *verdict.cells.table(inputs.design) + 0.0]) / 2.0**64 / leverages
    gathered = Gathered([inputs], [keys], [leverages])
    return (
        sums,
        verdict.fit.sums(rows.take(np.flatnonzero(~sound))),
        rows.design.rmatvec(kept.weights),
        squares,
        gathered,
        [sound] if in_memory else [],
    )


def reconsidered(
    verdict: Verdict,
    smoother: RidgeSmoother,
    marginals: Marginals,
    gathered: Gathered,
    sums: Sums,
) -> Verdict | None:
    """A new verdict, if judging the doubted rows together, against a fit to all rows, moves the fit.

    The sample's other rows stand for the rest. The sums are over all the rows that `verdict` keeps.
    """
    sample, (doubted,) = marginals.sample, gathered.parts
    errors = doubted.y - verdict.fit.predict(doubted)
    weighted = doubted.reweighted(doubted.weights * gathered.represents)
    least = SLIGHT_MOVE * (len(verdict.fit.coef) + 1) * verdict.fit.variance * sample.weight_unit
    # The most that any verdict could do is to drop or admit all the rows on one side.
    if (
        not len(errors)
        or _move(verdict.fit, sums, weighted, np.sign(errors))
        + _move(verdict.fit, sums, weighted, np.ones(len(errors)))
        < 2 * least
    ):
        return None
    plain = np.delete(np.arange(len(sample.copies)), verdict.examine(sample.rows)[1])
    others = sample.rows.take(plain)
    others = others.reweighted(others.weights * sample.weight_unit)
    merged, places = Sample.of(joined([others, doubted]), dense=verdict.cells.priorities is None)
    remaining = max(verdict.majority * 2 - float(doubted.weights @ gathered.represents), others.weight)
    represents = np.append(np.full(len(plain), remaining / (others.weight or 1.0)), gathered.represents)
    counts = merged.copies * np.bincount(places, represents) / np.bincount(places)
    of_all = Marginals.of(merged, verdict.cells, smoother.spec, counts)
    of_all = replace(of_all, resolution=marginals.resolution, groups_apart=verdict.groups_apart)
    if np.isfinite(of_all.tie):  # Beside a point mass, these rows may lack the values that showed a fill.
        of_all = replace(of_all, fill_values=np.union1d(of_all.fill_values, verdict.fill_values))
    before = verdict.sound(merged.rows)
    own = verdict.fit.sums(merged.rows.reweighted(merged.rows.weights * before))
    rest = sums.scaled(1 / merged.weight_unit) + own.scaled(-1.0)
    revised, residuals, sound = settle(smoother.beside(rest, verdict.fit, merged), of_all, before)
    revised = with_real_minorities(revised, residuals, sound, of_all)
    if _same_long_tails(verdict, revised):
        return None
    sound |= revised.by_target(residuals) == Reason.SOUND
    changed = np.flatnonzero((sound != before) & ~of_all.far)
    moved = merged.rows.take(changed)
    moved = moved.reweighted(moved.weights * merged.weight_unit * (counts / merged.copies)[changed])
    if _move(verdict.fit, sums, moved, np.where(before[changed], -1.0, 1.0)) < least:
        return None
    noise = replace(revised.noise, typical_weight=verdict.noise.typical_weight)
    return replace(revised, noise=noise, majority=verdict.majority)


def _same_long_tails(before: Verdict, after: Verdict) -> bool:
    """Noise with two long tails gets a loss under which the rows near a cutoff have little influence."""
    old, new = before.noise, after.noise
    similar = np.abs(np.log([new.low / old.low, new.high / old.high])).max() < np.log(SIMILAR_CUTOFF)
    regions = any(region.evidence > REGION_EVIDENCE for region in after.regions)
    return bool(similar and min(-old.low, old.high) > old.floor and not regions)


def _move(fit: RidgeFit, sums: Sums, rows: Rows, signs: Floats) -> float:
    """gᵀG⁻¹g, as adding rows (sign 1) and dropping them (−1) moves a fit by G⁻¹g."""
    own, signed = fit.sums(rows), fit.sums(rows.reweighted(rows.weights * signs))
    step = damped_inverse_root(sums.gram + own.gram) @ (signed.score - signed.gram @ fit.coef)
    return float(step @ step)
