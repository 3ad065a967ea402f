"""Which rows of a sample are errors. An error is what X cannot predict."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from steadfit.arrays import SD_PER_MEDIAN, Floats, Mask, typical_sd, weighted_mean, weighted_quantile
from steadfit.tuning.constants import (
    CLEAR_GAP,
    FEWEST_WRONG_CELLS,
    MOST_ROUNDS,
    MOST_SET_ASIDE,
    NEAREST_OUTLIER,
    TRIMMED,
)
from steadfit.tuning.logarithms import Logarithm, OnLogScale, deciles
from steadfit.tuning.marginals import Marginals
from steadfit.tuning.noise import NoiseModel
from steadfit.tuning.noise_fit import fit_noise
from steadfit.tuning.regions import Region, find_regions, lies_apart
from steadfit.tuning.residuals import LoneRows, Residuals
from steadfit.tuning.rule import Rule, cell_evidence, is_mistyped, on_the_line
from steadfit.tuning.smoothers.base import LeavesOut, LeftOut, Smoother


@dataclass(frozen=True)
class Pilot:
    """A fit and its noise, once the rows that they account for have stopped changing."""

    left_out: LeftOut
    residuals: Residuals
    noise: NoiseModel
    sound: Mask
    """By y alone: rows with far cells are among them, though they were not fitted."""


@dataclass(frozen=True)
class Outliers:
    keep: Mask
    wrong_cells: Mask
    """The rows that are set aside for a far cell."""
    rule: Rule
    deviations: Floats
    """Left-out residuals of the model's own fit, each scaled to the noise's variance."""
    scale: float
    """Their standard deviation, from the median of the sound rows."""


def find_outliers(smoother: Smoother, marginals: Marginals) -> Outliers:
    keep = smoother.start(marginals.usual(marginals.sample.rows.y), marginals)
    if not marginals.local:
        marginals = with_groups_apart(smoother, marginals, keep)
    pilot = settle(smoother, marginals, keep & ~marginals.apart)
    if marginals.apart.any() and (
        accounts_for(pilot, marginals.apart) or grows_into(smoother, marginals, pilot)
    ):
        keep, marginals = (
            pilot.sound | marginals.apart,
            replace(marginals, apart=np.zeros_like(keep), groups=()),
        )
        pilot = settle(smoother, marginals, keep & ~marginals.filled)
    if not marginals.local and (cleared := _cleared_by_columns(pilot, marginals)).any():
        marginals = replace(marginals, cleared=cleared)
        pilot = settle(smoother, marginals, pilot.sound | cleared)
    logged = on_best_scale(pilot, smoother, marginals)
    pilot = beside_kernel(pilot, logged, marginals) if marginals.local and logged is not pilot else logged
    keep, wrong_cells = with_far_rows(smoother, marginals, pilot)

    left_out, deviations, scale = _left_out(smoother, marginals, keep)
    floor = max(min(TRIMMED * scale, pilot.noise.floor), marginals.rounding)
    harmless = (np.abs(left_out.residuals) <= floor) & ~(marginals.far | marginals.filled | marginals.apart)
    if pilot.left_out.fit.expand != left_out.fit.expand and (harmless & ~keep).any():
        keep = keep | harmless
        left_out, deviations, scale = _left_out(smoother, marginals, keep)
    rule = Rule(
        marginals.cells,
        left_out.fit,
        floor,
        pilot.left_out.fit,
        pilot.noise,
        marginals.tie,
        marginals.fill_values,
        marginals.groups,
    )
    return Outliers(keep, wrong_cells, rule, deviations, scale)


def settle(
    smoother: LeavesOut,
    marginals: Marginals,
    keep: Mask,
    logarithm: Logarithm | None = None,
) -> Pilot:
    """Fit, measure the noise, and judge every row anew, until the verdicts stand."""
    copies, seen = marginals.sample.copies, set[bytes]()
    regions: tuple[Region, ...] = ()
    # A point mass has no logarithm worth fitting: it is a second part of the model.
    fitted = ~marginals.far & ~(marginals.tied & (logarithm is not None))
    for _ in range(MOST_ROUNDS):
        left_out = smoother.left_out(keep & fitted)
        seen = seen | {(keep & fitted).tobytes()} if left_out.settled else set()
        residuals = _residuals(left_out, marginals, logarithm)
        lone = LoneRows.of(residuals, marginals.noise_counts, keep) if marginals.local else None
        residuals = lone.calibrated(residuals) if lone else residuals
        noise, sound = fit_noise(residuals, keep, marginals, logarithm, regions, lone)
        sound, regions = sound & ~marginals.apart, noise.regions
        if marginals.counts @ (~sound & ~marginals.filled) > MOST_SET_ASIDE * marginals.counts.sum():
            sizes = np.abs(residuals.errors)
            sound = (sizes <= 4 * weighted_quantile(sizes, marginals.noise_counts, 0.85)) & ~marginals.filled
        changed = (sound != keep) & fitted
        # A few rows that cross the cutoff narrowly change neither the fit nor the noise.
        slight = copies @ changed < 0.01 * copies.sum()
        slight = slight and (np.abs(noise.sizes(residuals)[changed] - 1) < 0.5).all()
        if not (sound & fitted).any():
            sound = keep
        elif (sound & fitted).tobytes() in seen and changed.any():
            # Rows that mask each other go in and out by turns. Those with an ordinary y stay in.
            y, steady = marginals.sample.rows.y, sound & keep
            low, high = y.min(where=steady, initial=np.inf), y.max(where=steady, initial=-np.inf)
            sound = np.where(changed, (y >= low) & (y <= high), sound)
        elif not (slight and left_out.settled):
            keep = sound
            continue
        break
    return Pilot(left_out, residuals, noise, sound)


def with_groups_apart(smoother: Smoother, marginals: Marginals, keep: Mask) -> Marginals:
    """Marks the minorities that a clear gap parts from a resistant fit, along a measured column."""
    left_out, copies = smoother.left_out(keep), marginals.sample.copies
    deviations = left_out.studentised
    cutoff = max(NEAREST_OUTLIER * typical_sd(deviations, copies * keep), marginals.least)
    sizes = np.where(np.abs(deviations) > cutoff, np.abs(left_out.residuals), np.abs(deviations)) / cutoff
    groups: list[Region] = []
    apart = np.zeros_like(keep)
    if np.count_nonzero((sizes > CLEAR_GAP) & ~marginals.filled) < 3:
        return marginals
    sizes, explained = np.copysign(sizes, deviations), marginals.tied | marginals.filled
    for region in find_regions(
        marginals.table, left_out.residuals, np.abs(sizes) > 1, copies * ~marginals.filled
    ):
        inside = region.holds(marginals.table.values)
        rows, explained, unexplained = (
            inside & (np.abs(sizes) > 1) & ~marginals.tied,
            explained | inside,
            ~explained,
        )
        if (
            copies @ (rows | apart) < MOST_SET_ASIDE * copies.sum()
            and 2 * copies @ (rows & unexplained) > copies @ rows
            and lies_apart(region, marginals.table.values[:, unexplained], sizes[unexplained])
        ):
            groups, apart = [*groups, region.widened(marginals.table.values)], apart | rows
    return replace(marginals, apart=apart, groups=tuple(groups)) if groups else marginals


def accounts_for(pilot: Pilot, group: Mask) -> bool:
    """Whether a group is within the settled noise. A resistant fit makes any long tail look like a gap."""
    sizes = pilot.noise.sizes(replace(pilot.residuals, spreads=np.zeros(len(group))))
    return bool(np.median(sizes[group]) <= 1)


def grows_into(smoother: Smoother, marginals: Marginals, pilot: Pilot) -> bool:
    """Whether the line points towards the group apart, and one on a log scale fits it with the others."""
    y, group = marginals.sample.rows.y, marginals.apart & ~marginals.filled
    counts, others = marginals.counts * (pilot.sound | group), marginals.noise_counts * pilot.sound
    # Growth spreads its far end out, where errors that share a cause lie close together.
    if not (others.any() and group.any()) or y[group].std() < 2 * pilot.noise.sd:
        return False
    distance = np.abs(y[group] - weighted_mean(y, others)).sum()
    target = Logarithm.of(deciles(y[None], counts)[0], counts.sum())
    if not target or np.abs(pilot.left_out.residuals[group]).sum() > 0.7 * distance:
        return False
    expand = OnLogScale(marginals.cells, target, np.zeros(0, np.intp), ())
    errors = smoother.on_log_scale(expand, marginals).left_out((counts > 0) & ~marginals.far).residuals
    return bool(
        typical_sd(errors / target.slope(y), others) < 2.5 * typical_sd(pilot.left_out.residuals, others)
        and typical_sd(errors, counts * group) < 3 * typical_sd(errors, others)
    )


def on_best_scale(pilot: Pilot, smoother: Smoother, marginals: Marginals) -> Pilot:
    """The pilot, or one on a log scale if that predicts the left-out rows better."""
    counts, y, table = marginals.noise_counts, marginals.sample.rows.y, marginals.table
    used = counts > 0
    beyond = np.abs(pilot.noise.misses(pilot.residuals)) > pilot.noise.floor
    if np.count_nonzero(used) < 6 or not (beyond & ~marginals.filled & ~marginals.tied).any():
        return pilot
    count, measured = float(marginals.sample.copies @ used), np.flatnonzero(table.measured)
    skewed = zip(
        marginals.cells.numbers[measured], deciles(table.values[measured][:, used], counts[used]), strict=True
    )
    columns = {at: found for at, each in skewed if (found := Logarithm.of(each, count))}
    targets = dict.fromkeys(
        Logarithm.of(deciles(y[None, used], counts[used])[0], count, marginals.step, milder)
        for milder in (1, 4)
    )
    if not (columns or any(targets)):
        return pilot
    # The logarithms were fitted to these rows too, which is worth a few nats. But so were a kernel's widths.
    best = _log_likelihood(pilot, marginals) + (0.0 if marginals.local else 2 + np.log(count))
    for target in targets:
        expand = OnLogScale(
            marginals.cells,
            target,
            np.array(list(columns), np.intp),
            tuple(columns.values()),
            pilot.left_out.fit.linear,
        )
        logged = smoother.on_log_scale(expand, marginals)
        keep = trimmed(
            logged, marginals.usual(target(y) if target else y) & ~(marginals.tied & bool(target)), marginals
        )
        other = settle(logged, marginals, keep & ~marginals.apart, target)
        if (likelihood := _log_likelihood(other, marginals)) > best:
            pilot, best = other, likelihood
    return pilot


def beside_kernel(kernel: Pilot, logged: Pilot, marginals: Marginals) -> Pilot:
    """A line on a log scale is crude beside a kernel, so it does not condemn a row that the kernel meets.

    Among many errors, it must also predict any y beyond those that the kernel kept.
    """
    met = kernel.noise.rare_errors | ~kernel.noise.doubted(kernel.residuals)
    sound, noise = logged.sound | (kernel.sound & met), logged.noise
    if marginals.has_many_errors:
        y = marginals.sample.rows.y
        noise = replace(noise, limits=(float(y[kernel.sound].min()), float(y[kernel.sound].max())))
        predicted = np.abs(noise.misses(logged.residuals)) < np.abs(y - np.median(y)) / 2
        sound &= (y == y.clip(*noise.limits)) | predicted
    return replace(logged, noise=noise, sound=sound)


def trimmed(smoother: Smoother, keep: Mask, marginals: Marginals) -> Mask:
    """A start from two fits, each without the rows that the one before missed by most."""
    counts = marginals.noise_counts
    for _ in range(2):
        left_out = smoother.left_out(keep)
        deviations = left_out.studentised
        deviations -= weighted_quantile(deviations, counts, 0.5)
        before, keep = keep, (np.abs(deviations) <= TRIMMED * typical_sd(deviations, counts)) & (counts > 0)
        keep |= before & marginals.tied
        if (keep == before).all():
            break
    return keep


def with_far_rows(smoother: Smoother, marginals: Marginals, pilot: Pilot) -> tuple[Mask, Mask]:
    """The rows to keep, and those whose far cells contradict the fit."""
    sound = pilot.sound
    keep, wrong = sound & ~marginals.far, np.zeros_like(sound)
    far = np.flatnonzero(marginals.far & ~marginals.filled)
    if not keep.any() or not len(far):
        return keep | (not keep.any()), wrong
    rows, alone = marginals.sample.rows.take(far), smoother.left_out(keep)
    errors, spreads = alone.residuals[far], alone.spreads[far]
    wrong[far] = is_mistyped(
        marginals.cells,
        alone.fit,
        pilot.left_out.fit,
        rows,
        errors,
        spreads,
        marginals.local,
        marginals.tie,
    )
    plausible = (sound[far] | on_the_line(alone.fit, errors, spreads)) & ~marginals.apart[far]
    if marginals.local and np.count_nonzero(wrong) > 2:
        # Far rows may make a region of their own, in which they predict each other.
        together = smoother.left_out(keep | np.isin(np.arange(len(keep)), far[plausible]))
        evidence = cell_evidence(
            marginals.cells, alone.fit, rows, together.residuals[far], together.spreads[far]
        )
        if evidence.clip(-3.0, 3.0).sum() < -3.0:
            wrong[far] &= evidence > 3.0
        wrong[far] &= np.abs(together.residuals[far]) > marginals.least
    keep[far] = plausible & ~wrong[far]
    return keep, wrong


def trusted_cells(outliers: Outliers, marginals: Marginals) -> Floats:
    """For each column, limits just short of the far cells that contradict the fit, if several do."""
    limits = np.broadcast_to([[-np.inf], [np.inf]], (2, len(marginals.cells.low)))
    if np.count_nonzero(outliers.wrong_cells) >= FEWEST_WRONG_CELLS and marginals.cells.priorities is None:
        columns, cells, limits = marginals.sample.columns, marginals.cells, limits.copy()
        for limit, sign, usual in zip(limits, (-1, 1), (cells.low, cells.high), strict=True):
            wrong = sign * columns[:, outliers.wrong_cells]
            sound = (sign * columns[:, outliers.keep]).max(axis=1)
            furthest = np.maximum(sign * usual, sound)
            # New rows may reach a few times as far as these. Allow that if most wrong cells lie beyond.
            reached = np.maximum(3 * sound - 2 * sign * cells.means, furthest)
            further, all_beyond = ((wrong > each[:, None]).sum(axis=1) for each in (reached, furthest))
            furthest = np.where(
                (2 * further > all_beyond) & (further >= FEWEST_WRONG_CELLS), reached, furthest
            )
            beyond = wrong > furthest[:, None]
            shown = beyond.sum(axis=1) >= FEWEST_WRONG_CELLS
            nearest = wrong.min(axis=1, where=beyond, initial=np.inf)
            limit[shown] = sign * (0.9 * nearest + 0.1 * furthest)[shown]
    return limits


def _cleared_by_columns(pilot: Pilot, marginals: Marginals) -> Mask:
    """Dense rows need none of this, since `find_regions` looks at all their columns."""
    design: Any = marginals.sample.rows.design
    doubted = ~(pilot.sound | marginals.filled | marginals.far)
    if marginals.cells.priorities is None or not doubted.any():
        return np.zeros_like(doubted)
    from steadfit.tuning.shared_columns import borne_out  # Imports SciPy.

    return borne_out(design.matrix, pilot.left_out.residuals, doubted)


def _left_out(smoother: Smoother, marginals: Marginals, keep: Mask) -> tuple[LeftOut, Floats, float]:
    """The model's own fit, with `Outliers.deviations` and `Outliers.scale`."""
    left_out, weights = smoother.left_out(keep), marginals.sample.rows.weights * keep
    deviations = left_out.studentised
    sizes = np.abs(deviations - weighted_quantile(deviations, weights, 0.5))
    return (
        left_out,
        deviations,
        max(SD_PER_MEDIAN * weighted_quantile(sizes, weights, 0.5), 1e-15 * marginals.sample.y_scale),
    )


def _residuals(left_out: LeftOut, marginals: Marginals, logarithm: Logarithm | None) -> Residuals:
    y = marginals.sample.rows.y
    fitted = (logarithm(y) if logarithm else y) - left_out.residuals
    errors = left_out.residuals * ~marginals.tied if logarithm else left_out.residuals
    return Residuals(y, fitted, errors, left_out.spreads, marginals.table.values)


def _log_likelihood(pilot: Pilot, marginals: Marginals) -> float:
    return pilot.noise.log_likelihood(pilot.residuals, marginals.noise_counts, marginals.least)
