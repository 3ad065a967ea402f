"""Which rows of a sample are errors. An error is what X cannot predict."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from steadfit.arrays import SD_PER_MEDIAN, Floats, Indices, Mask, typical_sd, weighted_quantile
from steadfit.tuning.bends import on_a_bend
from steadfit.tuning.constants import (
    CELL_MARGIN,
    FEWEST_WRONG_CELLS,
    MOST_ROUNDS,
    MOST_SET_ASIDE,
    NEAREST_OUTLIER,
    TRIMMED,
)
from steadfit.tuning.far_groups import centred, with_regions
from steadfit.tuning.groups_apart import find_groups_apart
from steadfit.tuning.marginals import Marginals
from steadfit.tuning.minorities import with_real_minorities
from steadfit.tuning.noise import Residuals, fit_noise, gaussian_noise
from steadfit.tuning.odd_cells import with_odd_cell
from steadfit.tuning.regions import Region
from steadfit.tuning.sample import Sample
from steadfit.tuning.slips import with_slips
from steadfit.tuning.smoothers.base import LeavesOut, LeftOut, Smoother
from steadfit.tuning.verdict import Reason, Verdict


@dataclass(frozen=True)
class Outliers:
    verdict: Verdict
    reasons: Indices
    deviations: Floats
    """Left-out residuals of a fit to the sound rows, each scaled to the noise's variance."""
    scale: float
    """Their standard deviation, from the median."""
    fitted: Floats

    @property
    def keep(self) -> Mask:
        return self.reasons == Reason.SOUND


def find_outliers(smoother: Smoother, marginals: Marginals) -> Outliers:
    """The steps of "Gross errors" in docs/default.md."""
    start = smoother.start(marginals)
    residuals = _residuals(smoother.left_out(start & ~marginals.far), marginals)
    if apart := find_groups_apart(residuals, gaussian_noise(residuals, start, marginals), marginals):
        marginals = replace(marginals, groups_apart=apart)

    verdict, residuals, sound = settle(smoother, marginals, start)
    if (shared := _borne_out_by_sparse_columns(residuals, sound, marginals)).any():
        marginals = replace(marginals, cleared=shared | marginals.cleared)
        verdict, residuals, sound = settle(smoother, marginals, sound | shared)

    regions = verdict.regions
    verdict = with_real_minorities(verdict, residuals, sound, marginals)

    reasons = verdict.classify(marginals.sample.rows, residuals)
    reasons[(sound & ~marginals.far) | marginals.cleared] = Reason.SOUND
    reasons[_borne_out_by_each_other(smoother, verdict, reasons, marginals)] = Reason.SOUND
    reasons[on_a_bend(residuals, reasons == Reason.SOUND, marginals)] = Reason.SOUND
    reasons *= (reasons == Reason.SOUND).any()  # If no row is sound, none stands out.

    kept = reasons == Reason.SOUND
    reasons[kept & with_odd_cell(smoother.left_out(kept), kept, marginals)] = Reason.WRONG_CELL

    # The rows that were judged last move the fit, and with it the residuals by which a region knows its rows.
    left_out = smoother.left_out(reasons == Reason.SOUND)
    moved = centred(regions, verdict, _residuals(left_out, marginals), marginals)
    verdict = replace(verdict, fit=left_out.fit, regions=moved + verdict.regions[len(regions) :])
    deviations, sample = left_out.studentised, marginals.sample
    return Outliers(verdict, reasons, deviations, _scale(deviations, reasons, sample), left_out.fitted)


def _scale(deviations: Floats, reasons: Indices, sample: Sample) -> float:
    weights = sample.rows.weights * (reasons == Reason.SOUND)
    sizes = np.abs(deviations - weighted_quantile(deviations, weights, 0.5))
    return max(SD_PER_MEDIAN * weighted_quantile(sizes, weights, 0.5), 1e-15 * sample.y_scale)


def settle(smoother: LeavesOut, marginals: Marginals, keep: Mask) -> tuple[Verdict, Residuals, Mask]:
    """Fit, measure the noise, and judge every target anew, until the sound rows stay the same.

    Rows with far cells are not fitted meanwhile, since one of them could turn the fit.
    """
    sample, fitted, seen = marginals.sample, ~marginals.far, set[bytes]()
    y = sample.rows.y
    regions: tuple[Region, ...] = ()
    for _ in range(MOST_ROUNDS):
        left_out = smoother.left_out(keep & fitted)
        seen = seen | {(keep & fitted).tobytes()} if left_out.settled else set()
        residuals = _residuals(left_out, marginals)
        noise = fit_noise(residuals, keep, marginals)
        verdict = Verdict(
            marginals.cells,
            left_out.fit,
            noise,
            marginals.tie,
            marginals.fill_values,
            marginals.codes,
            regions,
            marginals.groups_apart,
            marginals.local,
            marginals.limits,
        )
        verdict = with_slips(with_regions(verdict, residuals, marginals), residuals, marginals)
        regions = verdict.regions
        sound = (verdict.by_target(residuals) == Reason.SOUND) | marginals.cleared
        if marginals.counts @ (~sound & ~marginals.is_fill) > MOST_SET_ASIDE * marginals.counts.sum():
            # The fit has settled on one part of the data, so the noise is taken from nearly all of it.
            floor = NEAREST_OUTLIER * weighted_quantile(
                np.abs(residuals.values), marginals.noise_counts, 0.85
            )
            verdict = replace(verdict, noise=replace(noise, floor=max(floor, noise.floor)))
            sound = verdict.by_target(residuals) == Reason.SOUND

        changed = (sound != keep) & fitted
        if not (sound & fitted).any():
            return verdict, residuals, keep
        if changed.any() and (sound & fitted).tobytes() in seen:
            # Rows that mask each other go in and out by turns. Those with an ordinary y stay in.
            steady = y[sound & keep] if (sound & keep).any() else y
            return verdict, residuals, np.where(changed, y == y.clip(steady.min(), steady.max()), sound)
        # A few rows that cross the cutoff narrowly change neither the fit nor the noise.
        few = sample.copies @ changed < 0.01 * sample.count
        if left_out.settled and few and (np.abs(verdict.distances(residuals)[changed] - 1) < 0.5).all():
            break
        keep = sound
    return verdict, residuals, sound


def _residuals(left_out: LeftOut, marginals: Marginals) -> Residuals:
    y, table = marginals.sample.rows.y, marginals.table.values
    return Residuals(y, left_out.fitted, left_out.residuals, left_out.spreads, marginals.weights, table)


def trimmed(smoother: Smoother, marginals: Marginals) -> Mask:
    """A start from two fits, each without the rows that the one before missed by most."""
    counts, keep = marginals.noise_counts, marginals.usual
    for _ in range(2):
        deviations = smoother.left_out(keep).studentised
        deviations -= weighted_quantile(deviations, counts, 0.5)
        before, keep = keep, (np.abs(deviations) <= TRIMMED * typical_sd(deviations, counts)) & (counts > 0)
        keep |= before & marginals.tied
        if (keep == before).all():
            break
    return keep


def _borne_out_by_each_other(
    smoother: Smoother, verdict: Verdict, reasons: Indices, marginals: Marginals
) -> Indices:
    """The rows whose far cells contradict the others' fit, but which a kernel predicts from one another."""
    y = marginals.sample.rows.y
    doubted = (reasons == Reason.WRONG_CELL) & (y == y.clip(*verdict.noise.plausible))
    if len(rows := np.flatnonzero(doubted)) < FEWEST_WRONG_CELLS or not marginals.local:
        return rows[:0]
    together = smoother.left_out((reasons == Reason.SOUND) | doubted)
    misses, spreads = together.residuals[rows], together.spreads[rows]
    against = verdict.evidence_against_cells(marginals.sample.rows.take(rows), misses, spreads)
    clear = 2 * CELL_MARGIN
    return rows[
        (against.clip(-clear, clear).sum() < -clear) & (against < clear) | (np.abs(misses) <= marginals.least)
    ]


def _borne_out_by_sparse_columns(residuals: Residuals, sound: Mask, marginals: Marginals) -> Mask:
    """Dense rows need none of this, since the search for regions looks at all their columns."""
    design: Any = marginals.sample.rows.design
    doubted = ~(sound | marginals.is_fill | marginals.far)
    if marginals.local or marginals.cells.priorities is None or not doubted.any():
        return np.zeros_like(doubted)
    from steadfit.tuning.shared_columns import borne_out  # Imports SciPy.

    return borne_out(design.matrix, residuals.values, doubted)
