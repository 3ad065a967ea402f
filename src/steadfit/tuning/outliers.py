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
from steadfit.tuning.margins import Margins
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


def find_outliers(smoother: Smoother, margins: Margins) -> Outliers:
    keep = smoother.start(margins.usual(margins.sample.rows.y), margins)
    if not margins.local:
        margins = with_groups_apart(smoother, margins, keep)
    pilot = settle(smoother, margins, keep & ~margins.apart)
    if margins.apart.any() and (accounts_for(pilot, margins.apart) or grows_into(smoother, margins, pilot)):
        keep, margins = pilot.sound | margins.apart, replace(margins, apart=np.zeros_like(keep), groups=())
        pilot = settle(smoother, margins, keep & ~margins.filled)
    if not margins.local and (cleared := _cleared_by_columns(pilot, margins)).any():
        margins = replace(margins, cleared=cleared)
        pilot = settle(smoother, margins, pilot.sound | cleared)
    logged = on_best_scale(pilot, smoother, margins)
    pilot = beside_kernel(pilot, logged, margins) if margins.local and logged is not pilot else logged
    keep, wrong_cells = with_far_rows(smoother, margins, pilot)

    left_out, deviations, scale = _left_out(smoother, margins, keep)
    floor = max(min(TRIMMED * scale, pilot.noise.floor), margins.rounding)
    harmless = (np.abs(left_out.errors) <= floor) & ~(margins.far | margins.filled | margins.apart)
    if pilot.left_out.fit.expand != left_out.fit.expand and (harmless & ~keep).any():
        keep = keep | harmless
        left_out, deviations, scale = _left_out(smoother, margins, keep)
    rule = Rule(
        margins.cells,
        left_out.fit,
        floor,
        pilot.left_out.fit,
        pilot.noise,
        margins.tie,
        margins.fill_values,
        margins.groups,
    )
    return Outliers(keep, wrong_cells, rule, deviations, scale)


def settle(
    smoother: LeavesOut,
    margins: Margins,
    keep: Mask,
    logarithm: Logarithm | None = None,
) -> Pilot:
    """Fit, measure the noise, and judge every row anew, until the verdicts stand."""
    copies, seen = margins.sample.copies, set[bytes]()
    regions: tuple[Region, ...] = ()
    # A point mass has no logarithm worth fitting: it is a second part of the model.
    fitted = ~margins.far & ~(margins.tied & (logarithm is not None))
    for _ in range(MOST_ROUNDS):
        left_out = smoother.left_out(keep & fitted)
        seen = seen | {(keep & fitted).tobytes()} if left_out.settled else set()
        residuals = _residuals(left_out, margins, logarithm)
        lone = LoneRows.of(residuals, margins.noise_counts, keep) if margins.local else None
        residuals = lone.calibrated(residuals) if lone else residuals
        noise, sound = fit_noise(residuals, keep, margins, logarithm, regions, lone)
        sound, regions = sound & ~margins.apart, noise.regions
        if margins.counts @ (~sound & ~margins.filled) > MOST_SET_ASIDE * margins.counts.sum():
            sizes = np.abs(residuals.errors)
            sound = (sizes <= 4 * weighted_quantile(sizes, margins.noise_counts, 0.85)) & ~margins.filled
        changed = (sound != keep) & fitted
        # A few rows that cross the cutoff narrowly change neither the fit nor the noise.
        slight = copies @ changed < 0.01 * copies.sum()
        slight = slight and (np.abs(noise.sizes(residuals)[changed] - 1) < 0.5).all()
        if not (sound & fitted).any():
            sound = keep
        elif (sound & fitted).tobytes() in seen and changed.any():
            # Rows that mask each other go in and out by turns. Those with an ordinary y stay in.
            y, steady = margins.sample.rows.y, sound & keep
            low, high = y.min(where=steady, initial=np.inf), y.max(where=steady, initial=-np.inf)
            sound = np.where(changed, (y >= low) & (y <= high), sound)
        elif not (slight and left_out.settled):
            keep = sound
            continue
        break
    return Pilot(left_out, residuals, noise, sound)


def with_groups_apart(smoother: Smoother, margins: Margins, keep: Mask) -> Margins:
    """Marks the minorities that a clear gap parts from a resistant fit, along a measured column."""
    left_out, copies = smoother.left_out(keep), margins.sample.copies
    deviations = left_out.studentised
    cutoff = max(NEAREST_OUTLIER * typical_sd(deviations, copies * keep), margins.least)
    sizes = np.where(np.abs(deviations) > cutoff, np.abs(left_out.errors), np.abs(deviations)) / cutoff
    groups: list[Region] = []
    apart = np.zeros_like(keep)
    if np.count_nonzero((sizes > CLEAR_GAP) & ~margins.filled) < 3:
        return margins
    sizes, explained = np.copysign(sizes, deviations), margins.tied | margins.filled
    for region in find_regions(margins.table, left_out.errors, np.abs(sizes) > 1, copies * ~margins.filled):
        inside = region.holds(margins.table.values)
        rows, explained, unexplained = (
            inside & (np.abs(sizes) > 1) & ~margins.tied,
            explained | inside,
            ~explained,
        )
        if (
            copies @ (rows | apart) < MOST_SET_ASIDE * copies.sum()
            and 2 * copies @ (rows & unexplained) > copies @ rows
            and lies_apart(region, margins.table.values[:, unexplained], sizes[unexplained])
        ):
            groups, apart = [*groups, region.widened(margins.table.values)], apart | rows
    return replace(margins, apart=apart, groups=tuple(groups)) if groups else margins


def accounts_for(pilot: Pilot, group: Mask) -> bool:
    """Whether a group is within the settled noise. A resistant fit makes any long tail look like a gap."""
    sizes = pilot.noise.sizes(replace(pilot.residuals, spreads=np.zeros(len(group))))
    return bool(np.median(sizes[group]) <= 1)


def grows_into(smoother: Smoother, margins: Margins, pilot: Pilot) -> bool:
    """Whether the line points towards the group apart, and one on a log scale fits it with the others."""
    y, group = margins.sample.rows.y, margins.apart & ~margins.filled
    counts, others = margins.counts * (pilot.sound | group), margins.noise_counts * pilot.sound
    # Growth spreads its far end out, where errors that share a cause lie close together.
    if not (others.any() and group.any()) or y[group].std() < 2 * pilot.noise.sd:
        return False
    distance = np.abs(y[group] - weighted_mean(y, others)).sum()
    target = Logarithm.of(deciles(y[None], counts)[0], counts.sum())
    if not target or np.abs(pilot.left_out.errors[group]).sum() > 0.7 * distance:
        return False
    expand = OnLogScale(margins.cells, target, np.zeros(0, np.intp), ())
    errors = smoother.on_log_scale(expand, margins).left_out((counts > 0) & ~margins.far).errors
    return bool(
        typical_sd(errors / target.slope(y), others) < 2.5 * typical_sd(pilot.left_out.errors, others)
        and typical_sd(errors, counts * group) < 3 * typical_sd(errors, others)
    )


def on_best_scale(pilot: Pilot, smoother: Smoother, margins: Margins) -> Pilot:
    """The pilot, or one on a log scale if that predicts the left-out rows better."""
    counts, y, table = margins.noise_counts, margins.sample.rows.y, margins.table
    used = counts > 0
    beyond = np.abs(pilot.noise.misses(pilot.residuals)) > pilot.noise.floor
    if np.count_nonzero(used) < 6 or not (beyond & ~margins.filled & ~margins.tied).any():
        return pilot
    count, measured = float(margins.sample.copies @ used), np.flatnonzero(table.measured)
    skewed = zip(
        margins.cells.numbers[measured], deciles(table.values[measured][:, used], counts[used]), strict=True
    )
    columns = {at: found for at, each in skewed if (found := Logarithm.of(each, count))}
    targets = dict.fromkeys(
        Logarithm.of(deciles(y[None, used], counts[used])[0], count, margins.step, milder)
        for milder in (1, 4)
    )
    if not (columns or any(targets)):
        return pilot
    # The logarithms were fitted to these rows too, which is worth a few nats. But so were a kernel's widths.
    best = _log_likelihood(pilot, margins) + (0.0 if margins.local else 2 + np.log(count))
    for target in targets:
        expand = OnLogScale(
            margins.cells,
            target,
            np.array(list(columns), np.intp),
            tuple(columns.values()),
            pilot.left_out.fit.linear,
        )
        logged = smoother.on_log_scale(expand, margins)
        keep = trimmed(
            logged, margins.usual(target(y) if target else y) & ~(margins.tied & bool(target)), margins
        )
        other = settle(logged, margins, keep & ~margins.apart, target)
        if (likelihood := _log_likelihood(other, margins)) > best:
            pilot, best = other, likelihood
    return pilot


def beside_kernel(kernel: Pilot, logged: Pilot, margins: Margins) -> Pilot:
    """A line on a log scale is crude beside a kernel, so it does not condemn a row that the kernel meets.

    Among many errors, it must also predict any y beyond those that the kernel kept.
    """
    met = kernel.noise.trusting | ~kernel.noise.doubted(kernel.residuals)
    sound, noise = logged.sound | (kernel.sound & met), logged.noise
    if margins.has_many_errors:
        y = margins.sample.rows.y
        noise = replace(noise, limits=(float(y[kernel.sound].min()), float(y[kernel.sound].max())))
        predicted = np.abs(noise.misses(logged.residuals)) < np.abs(y - np.median(y)) / 2
        sound &= (y == y.clip(*noise.limits)) | predicted
    return replace(logged, noise=noise, sound=sound)


def trimmed(smoother: Smoother, keep: Mask, margins: Margins) -> Mask:
    """A start from two fits, each without the rows that the one before missed by most."""
    counts = margins.noise_counts
    for _ in range(2):
        left_out = smoother.left_out(keep)
        deviations = left_out.studentised
        deviations -= weighted_quantile(deviations, counts, 0.5)
        before, keep = keep, (np.abs(deviations) <= TRIMMED * typical_sd(deviations, counts)) & (counts > 0)
        keep |= before & margins.tied
        if (keep == before).all():
            break
    return keep


def with_far_rows(smoother: Smoother, margins: Margins, pilot: Pilot) -> tuple[Mask, Mask]:
    """The rows to keep, and those whose far cells contradict the fit."""
    sound = pilot.sound
    keep, wrong = sound & ~margins.far, np.zeros_like(sound)
    far = np.flatnonzero(margins.far & ~margins.filled)
    if not keep.any() or not len(far):
        return keep | (not keep.any()), wrong
    rows, alone = margins.sample.rows.take(far), smoother.left_out(keep)
    errors, spreads = alone.errors[far], alone.spreads[far]
    wrong[far] = is_mistyped(
        margins.cells,
        alone.fit,
        pilot.left_out.fit,
        rows,
        errors,
        spreads,
        margins.local,
        margins.tie,
    )
    plausible = (sound[far] | on_the_line(alone.fit, errors, spreads)) & ~margins.apart[far]
    if margins.local and np.count_nonzero(wrong) > 2:
        # Far rows may make a region of their own, in which they predict each other.
        together = smoother.left_out(keep | np.isin(np.arange(len(keep)), far[plausible]))
        evidence = cell_evidence(margins.cells, alone.fit, rows, together.errors[far], together.spreads[far])
        if evidence.clip(-3.0, 3.0).sum() < -3.0:
            wrong[far] &= evidence > 3.0
        wrong[far] &= np.abs(together.errors[far]) > margins.least
    keep[far] = plausible & ~wrong[far]
    return keep, wrong


def trusted_cells(outliers: Outliers, margins: Margins) -> Floats:
    """For each column, limits just short of the far cells that contradict the fit, if several do."""
    limits = np.broadcast_to([[-np.inf], [np.inf]], (2, len(margins.cells.low)))
    if np.count_nonzero(outliers.wrong_cells) >= FEWEST_WRONG_CELLS and margins.cells.priorities is None:
        columns, cells, limits = margins.sample.columns, margins.cells, limits.copy()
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


def _cleared_by_columns(pilot: Pilot, margins: Margins) -> Mask:
    """Dense rows need none of this, since `find_regions` looks at all their columns."""
    design: Any = margins.sample.rows.design
    doubted = ~(pilot.sound | margins.filled | margins.far)
    if margins.cells.priorities is None or not doubted.any():
        return np.zeros_like(doubted)
    from steadfit.tuning.shared_columns import borne_out  # Imports SciPy.

    return borne_out(design.matrix, pilot.left_out.errors, doubted)


def _left_out(smoother: Smoother, margins: Margins, keep: Mask) -> tuple[LeftOut, Floats, float]:
    """The model's own fit, with `Outliers.deviations` and `Outliers.scale`."""
    left_out, weights = smoother.left_out(keep), margins.sample.rows.weights * keep
    deviations = left_out.studentised
    sizes = np.abs(deviations - weighted_quantile(deviations, weights, 0.5))
    return (
        left_out,
        deviations,
        max(SD_PER_MEDIAN * weighted_quantile(sizes, weights, 0.5), 1e-15 * margins.sample.y_scale),
    )


def _residuals(left_out: LeftOut, margins: Margins, logarithm: Logarithm | None) -> Residuals:
    y = margins.sample.rows.y
    fitted = (logarithm(y) if logarithm else y) - left_out.errors
    errors = left_out.errors * ~margins.tied if logarithm else left_out.errors
    return Residuals(y, fitted, errors, left_out.spreads, margins.table.values)


def _log_likelihood(pilot: Pilot, margins: Margins) -> float:
    return pilot.noise.log_likelihood(pilot.residuals, margins.noise_counts, margins.least)
