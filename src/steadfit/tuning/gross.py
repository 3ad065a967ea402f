"""Which rows of the sample are gross errors."""

from dataclasses import dataclass, replace

import numpy as np

from steadfit.arrays import SD_PER_MEDIAN, Floats, Mask, typical_size, weighted_quantile
from steadfit.data.rows import Rows
from steadfit.links import Identity
from steadfit.losses import Huber
from steadfit.solvers.newton import newton
from steadfit.solvers.problem import Problem, linearised
from steadfit.tuning.cells import Cells
from steadfit.tuning.fan import Fan
from steadfit.tuning.fence import Fence, grown_fence, out_to_a_gap, point_mass, residual_reach, usual_range
from steadfit.tuning.misfit import is_misfit
from steadfit.tuning.ridge import Ridge, normal_sums, ridge
from steadfit.tuning.sample import Basis, Sample
from steadfit.tuning.space import Space
from steadfit.tuning.start import resistant_start

MOST_ROUNDS = 12
# Rows that the resistant start found beyond a clear gap return only if they come this far inside the fence.
RETURN = 0.8


@dataclass(frozen=True)
class Limits:
    """Where residuals stop being noise."""

    centre: float
    fan: Fan
    reach: float
    fence: Fence

    @classmethod
    def of(
        cls, deviations: Floats, fitted: Floats, counts: Floats, sound: Mask, reach: float, least: float
    ) -> "Limits":
        """`counts` is each row's say. The fence grows anew from the core, so errors cannot hold it out."""
        inside = counts * sound
        if not inside.any():
            return cls(0.0, Fan(), reach, Fence(-least, least))
        centre = weighted_quantile(deviations, inside, 0.5)
        fan = Fan.of(fitted, deviations - centre, inside)
        levelled = fan.levelled(deviations - centre, fitted)
        return cls(
            centre,
            fan,
            reach,
            grown_fence(levelled, counts, 4 * typical_size(levelled, inside), reach, least),
        )

    def levelled(self, deviations: Floats, fitted: Floats) -> Floats:
        return self.fan.levelled(deviations - self.centre, fitted)

    def fractions(self, deviations: Floats, fitted: Floats) -> Floats:
        """How far out each residual lies; 1 is on the fence."""
        return self.fence.fractions(self.levelled(deviations, fitted))

    def holding(self, tied: Floats) -> "Limits":
        """Wide enough for a point mass, even where the other values lie close together far from it."""
        return self.reaching(2 * (float(np.median(tied)) - self.centre)) if len(tied) else self

    def reaching(self, deviation: float) -> "Limits":
        return replace(self, fence=Fence(min(self.fence.low, deviation), max(self.fence.high, deviation)))


@dataclass(frozen=True)
class Verdict:
    """The sound rows of a sample, and the fit and limits that told them from the rest."""

    sound: Mask
    deviations: Floats
    """Left-out residuals, each scaled to the noise's variance."""
    pilot: Ridge
    """The ridge fit to the sound rows, on the design's own columns."""
    limits: Limits
    cells: Cells
    usual_y: Fence
    tied: Mask
    """The rows in y's point mass, if it has one."""
    scale: float


def find_gross_errors(sample: Sample, space: Space) -> Verdict:
    rows, copies = sample.rows, sample.copies
    cells = Cells.of(sample.columns, copies)
    far = np.asarray(cells.far(sample.columns).any(axis=0))
    if np.count_nonzero(far) > len(far) / 2:
        far[:] = False
    tied = point_mass(rows.y, copies)
    usual_y = usual_range(rows.y, copies, gap=bool(tied.any()))
    sound = usual_y.holds(rows.y) & ~far
    if not sound.any():
        sound[:] = True
    usual = rows.reweighted(rows.weights * sound)
    units = space.units(usual)
    coef = space.first_fit(usual, units)
    basis, standard = Basis.of(linearised(rows, space.link, coef), units)
    least = 1e-9 * typical_size(rows.y, copies)

    apart = ~sound & ~far
    if not tied.any() and np.count_nonzero(sound) > 5:
        sound, apart = _sound_at_start(sample.with_rows(standard), space.free, sound, far, least)

    seen, misfit = set(), None
    for _ in range(MOST_ROUNDS):
        seen.add(sound.tobytes())
        if not isinstance(space.link, Identity):
            coef = space.refit(rows.reweighted(rows.weights * sound), units, coef)
            basis, standard = Basis.of(linearised(rows, space.link, coef), units)
        count = float(copies @ sound)
        fit, errors, spreads = left_out_fit(sample, standard, sound, space.free)
        variance = max(fit.variance, least**2)
        deviations, fitted = errors / np.sqrt(1 + spreads), rows.y - errors
        reach = residual_reach(count - fit.freedom, float(copies @ tied) / sample.count)
        limits = Limits.of(deviations, fitted, copies * ~tied * (sound | ~far), sound, reach, least)
        limits = limits.holding(deviations[tied & ~far])
        fractions = limits.fractions(deviations, fitted)
        if misfit is None:
            near = ~far & (fractions < 8)
            if is_misfit(fractions[near], fitted[near], rows.y[near], copies[near]):
                misfit = float(np.abs(deviations[near]).max())
        if misfit is not None:
            limits = limits.reaching(2 * misfit).reaching(-2 * misfit)
            fractions = limits.fractions(deviations, fitted)
        passed = fractions <= np.where(apart, RETURN, 1.0)
        if far.any():
            suspect = sample.columns[:, far], errors[far], spreads[far]
            passed[far] &= ~cells.mistyped(*suspect, basis.to_design(fit.coef), variance)
        if passed.tobytes() in seen or not passed.any():
            break
        sound = passed

    pilot = replace(fit, variance=variance, coef=basis.to_design(fit.coef), root=basis.to_design(fit.root))
    weights = rows.weights * sound
    scale = SD_PER_MEDIAN * weighted_quantile(
        np.abs(deviations - weighted_quantile(deviations, weights, 0.5)), weights, 0.5
    )
    return Verdict(sound, deviations, pilot, limits, cells, usual_y, tied, max(scale, least * 1e-6))


def _sound_at_start(sample: Sample, free: int, usual: Mask, far: Mask, least: float) -> tuple[Mask, Mask]:
    """The rows to fit first, and the rows beyond a clear gap.

    A resistant fit may settle on one part of curved data, so its word alone condemns only the latter.
    Other rows outside its fence must also lie outside that of a convex fit.
    """
    rows, counts = sample.rows, sample.copies * ~far
    start = resistant_start(sample if usual.all() else sample.take(np.flatnonzero(usual)), free)
    errors = rows.y - rows.design.matvec(start.coef)
    fence = grown_fence(errors, counts, 3 * start.scale, least=least)
    sound = fence.holds(errors) & ~far
    apart = ~out_to_a_gap(errors[~far], fence).holds(errors) & ~far
    doubtful = ~(sound | apart | far)
    if counts @ doubtful < 0.03 * sample.count:
        sound |= doubtful  # Too few to hide each other from the rounds that follow.
    else:
        units = (np.arange(len(start.coef)) >= free).astype(float)
        rest = rows.reweighted(rows.weights * (sound | doubtful))
        coef = newton(
            Problem(rest, Huber(start.scale), start.strength, units), start.coef, 1e-2, 8, caution=1.0
        ).coef
        errors = rows.y - rows.design.matvec(coef)
        sound |= doubtful & grown_fence(errors, counts, 5 * typical_size(errors, counts), least=least).holds(
            errors
        )
    return sound, apart


def left_out_fit(sample: Sample, rows: Rows, sound: Mask, free: int) -> tuple[Ridge, Floats, Floats]:
    """Ridge on the sound rows; for every row, its residual and its prediction's variance without it."""
    fit = ridge(*normal_sums(rows.reweighted(rows.weights * sound)), float(sample.copies @ sound), free)
    spreads = fit.spreads(rows.design.to_array().T)
    remaining = np.maximum(1 - spreads * sample.own_weights * sound, 1e-9)
    return fit, (rows.y - rows.design.matvec(fit.coef)) / remaining, spreads / remaining
