"""From a sample's outliers to those of all rows."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from steadfit.arrays import Floats, Indices, Mask, row_hashes, typical_sd
from steadfit.data.dense import DenseDesign
from steadfit.data.expanded import inputs_of
from steadfit.data.rows import Rows, Source, joined, total
from steadfit.linalg import damped_inverse_root
from steadfit.tuning.constants import GATHERED_ROWS, REGION_EVIDENCE, SIMILAR_CUTOFF, SLIGHT_MOVE, TRIMMED
from steadfit.tuning.marginals import Marginals
from steadfit.tuning.noise import NoiseModel
from steadfit.tuning.outliers import Outliers, settle
from steadfit.tuning.rule import Rule
from steadfit.tuning.sample import Sample
from steadfit.tuning.smoothers.base import RidgeFit
from steadfit.tuning.smoothers.reml import Sums
from steadfit.tuning.smoothers.ridge import RidgeSmoother
from steadfit.tuning.spec import Spec


@dataclass(frozen=True)
class Sound:
    """The data, with no weight on the errors."""

    data: Source
    rule: Rule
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
    return Sound(kept, outliers.rule, mask, spec.units(kept), kept.weight)


def sound_of_all(
    data: Source, smoother: RidgeSmoother, marginals: Marginals, outliers: Outliers, spec: Spec
) -> Sound:
    """Apply the sample's rule, and again if the rows that it doubts show a group or a tail that it lacked."""
    rule = replace(outliers.rule, majority=data.weight / 2)
    last = rule.local  # A kernel has no centres for a group that the sample lacks.
    for attempt in range(3):
        examine = partial(_examine, rule, 1 / marginals.sample.count, isinstance(data, Rows))
        sums, dropped, pilot_sums, firsts, squares, gathered, masks = total(data, examine)
        revised = (
            None
            if last
            else reconsidered(rule, smoother, marginals, gathered.least(), sums, pilot_sums or sums)
        )
        if revised is None:
            break
        # Only a new group or fill value can hide another.
        new_group = len(revised.noise.regions) > len(rule.noise.regions)
        new_fill = len(revised.fill_values) > len(rule.fill_values)
        rule, last = revised, attempt == 1 or not (new_group or new_fill)
    mask = np.concatenate(masks) if masks else None
    kept = (
        data.reweighted(data.weights * mask)
        if isinstance(data, Rows) and mask is not None
        else data.transformed(rule.keep_sound)
    )
    units = spec.units_from(firsts, squares, sums.count) if spec.standardize else spec.units(kept)
    return Sound(kept, rule, mask, units, sums.count, sums, dropped)


def _examine(rule: Rule, least_leverage: float, in_memory: bool, rows: Rows) -> tuple[Any, ...]:
    rows = rule.fit.expand(rows)
    sound, doubted, spreads = rule.examine(rows)
    kept = rows.reweighted(rows.weights * sound)
    sums = rule.fit.sums(kept)
    pilot_sums: Sums | int = 0
    if rule.pilot.expand != rule.fit.expand:
        pilot_sums = rule.pilot.sums(kept.reweighted(kept.weights * _fitted_by_pilot(rule, rows.y)))
    squares = sums.gram.diagonal() if rule.fit.linear else rows.design.squares(kept.weights)
    inputs = inputs_of(rows).take(doubted)
    inputs = (
        replace(inputs, design=DenseDesign(inputs.design.to_array().T))
        if rule.cells.priorities is None
        else inputs
    )
    # Rounded, so that the keys do not depend on how the rows were cut into blocks.
    leverages = np.nan_to_num(spreads).clip(0, 1e3).astype(np.float32).astype(float) + least_leverage
    keys = row_hashes([inputs.y, *rule.cells.table(inputs.design) + 0.0]) / 2.0**64 / leverages
    gathered = Gathered([inputs], [keys], [leverages])
    return (
        sums,
        rule.fit.sums(rows.take(np.flatnonzero(~sound))),
        pilot_sums,
        rows.design.rmatvec(kept.weights),
        squares,
        gathered,
        [sound] if in_memory else [],
    )


def _fitted_by_pilot(rule: Rule, y: Floats) -> Mask:
    return (y != rule.tie) | (rule.noise.logarithm is None)


def reconsidered(
    rule: Rule,
    smoother: RidgeSmoother,
    marginals: Marginals,
    gathered: Gathered,
    sums: Sums,
    pilot_sums: Sums,
) -> Rule | None:
    """A new rule, if judging the doubted rows together, against a fit to all rows, moves the fit.

    The sample's other rows stand for the rest. The sums are over all the rows that `rule` keeps.
    """
    sample, (doubted,) = marginals.sample, gathered.parts
    errors = doubted.y - rule.fit.predict(doubted)
    weighted = doubted.reweighted(doubted.weights * gathered.represents)
    least = SLIGHT_MOVE * (len(rule.fit.coef) + 1) * rule.fit.variance * sample.weight_unit
    # The most that any verdict could do is to drop or admit all the rows on one side.
    if (
        not len(errors)
        or _move(rule.fit, sums, weighted, np.sign(errors))
        + _move(rule.fit, sums, weighted, np.ones(len(errors)))
        < 2 * least
    ):
        return None
    plain = np.delete(np.arange(len(sample.copies)), rule.examine(sample.rows)[1])
    others = sample.rows.take(plain)
    others = others.reweighted(others.weights * sample.weight_unit)
    merged, places = Sample.of(joined([others, doubted]), dense=rule.cells.priorities is None)
    remaining = max(rule.majority * 2 - float(doubted.weights @ gathered.represents), others.weight)
    represents = np.append(np.full(len(plain), remaining / (others.weight or 1.0)), gathered.represents)
    counts = merged.copies * np.bincount(places, represents) / np.bincount(places)
    marginals = replace(
        Marginals.of(merged, rule.cells, smoother.spec, counts), resolution=marginals.resolution
    )
    before = rule.sound(merged.rows)
    apart = np.logical_or.reduce([group.holds(marginals.table.values) for group in rule.groups]) & ~before
    marginals = replace(marginals, apart=apart)

    own = rule.pilot.sums(
        merged.rows.reweighted(merged.rows.weights * before * _fitted_by_pilot(rule, merged.rows.y))
    )
    rest = pilot_sums.scaled(1 / merged.weight_unit) + own.scaled(-1.0)
    pilot = settle(smoother.beside(rest, rule.pilot, marginals), marginals, before, rule.noise.logarithm)
    if _same_long_tails(rule.noise, pilot.noise):
        return None
    changed = np.flatnonzero((pilot.sound != before) & ~marginals.far)
    moved = merged.rows.take(changed)
    moved = moved.reweighted(moved.weights * merged.weight_unit * (counts / merged.copies)[changed])
    if _move(rule.fit, sums, moved, np.where(before[changed], -1.0, 1.0)) < least:
        return None
    same = rule.pilot.expand == rule.fit.expand
    fit, scale = pilot.left_out.fit, typical_sd(pilot.left_out.residuals, counts)
    return replace(
        rule,
        fit=fit if same else rule.fit,
        floor=min(rule.floor, max(TRIMMED * scale, marginals.rounding)) if same else rule.floor,
        pilot=fit,
        noise=pilot.noise,
        tie=marginals.tie,
        fill_values=marginals.fill_values,
    )


def _same_long_tails(before: NoiseModel, after: NoiseModel) -> bool:
    """Noise with two long tails gets a loss under which the rows near a cutoff have little pull."""
    ratios = np.array([after.low / before.low, after.high / before.high])
    long = not before.logarithm and min(-before.low, before.high) > before.floor
    return bool(
        long
        and not any(region.evidence > REGION_EVIDENCE for region in after.regions)
        and np.abs(np.log(ratios)).max() < np.log(SIMILAR_CUTOFF)
    )


def _move(fit: RidgeFit, sums: Sums, rows: Rows, signs: Floats) -> float:
    """gᵀG⁻¹g, as adding rows (sign 1) and dropping them (−1) moves a fit by G⁻¹g."""
    own, signed = fit.sums(rows), fit.sums(rows.reweighted(rows.weights * signs))
    step = damped_inverse_root(sums.gram + own.gram) @ (signed.score - signed.gram @ fit.coef)
    return float(step @ step)
