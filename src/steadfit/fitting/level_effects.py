"""The effects of large categories: fitted with the other columns, each category under a ridge of its own."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from steadfit.arrays import TINY, Floats, Indices, Mask, typical_sd
from steadfit.data.rows import Rows, sample_indices
from steadfit.links import Identity, Link
from steadfit.losses.families import Family
from steadfit.solvers.levels import LevelEquations
from steadfit.solvers.likelihood import family_inputs
from steadfit.solvers.problem import constant_fit, link_residuals

# In standard deviations: a level or a row beyond this is not drawn from the distribution of the others.
FAR = 4.0
MOST_STEPS = 100
# In rows. The likelihood can have a second peak, where a column that goes with the levels stands in for them.
# Tuning starts from almost free effects, whose slopes are unbiased.
FIRST_RIDGE = 1e-3
# Under a family, a free level of zeros would run off to where it has no weight, and could not be drawn back.
FIRST_RIDGE_OF_FAMILY = 1.0
# Under a link, no step moves a linear predictor by more than this.
LONGEST_STEP = 3.0
# Strengths are tuned this often at most. Each time they come close to their fixed point.
MOST_TUNINGS = 12


@dataclass(frozen=True)
class LevelFit:
    equations: LevelEquations
    coef: Floats
    ridge: Floats
    residuals: Floats
    """The residuals of all rows, on the link's scale."""
    variance: float
    converged: bool

    @cached_property
    def effects(self) -> Floats:
        return self.equations.effects(self.coef)

    @cached_property
    def spreads(self) -> Floats:
        """For each row, the variance of its levels' effects without it, over that of the noise."""
        equations, spreads = self.equations, np.zeros(len(self.residuals))
        curvatures = equations.counts + self.ridge
        for span, codes in zip(equations.spans, equations.codes, strict=True):
            spreads += 1 / np.maximum(curvatures[span][codes] - equations.weights, 1e-100)
        return spreads

    @cached_property
    def left_out(self) -> Floats:
        """The residuals, had each row had no part in its levels' effects."""
        return self.residuals * (1 + self.equations.weights * self.spreads)

    def offsets(self, linear: bool) -> Floats:
        """Effects for judging the rows by: a row can neither vouch for itself nor suffer for a rare level.

        They leave each row its left-out residual, less the part that doubt about its level accounts for.
        """
        if not linear:
            return self.effects - (self.left_out - self.residuals).clip(-LONGEST_STEP, LONGEST_STEP)
        sizes = np.sqrt(1 + self.spreads)
        most = FAR * self.variance**0.5 * sizes
        return (
            self.effects + self.residuals - self.left_out + self.left_out.clip(-most, most) * (1 - 1 / sizes)
        )


def fit_levels(
    rows: Rows,
    codes: Sequence[Indices],
    sizes: Sequence[int],
    keep: Mask,
    link: Link,
    family: Family | None,
    intercepts: int,
    ridge: Floats | None = None,
) -> LevelFit:
    """Least squares on the kept rows, reweighted under a link. Without a `ridge`, the levels' is tuned."""
    plain, tunings = isinstance(link, Identity), MOST_TUNINGS if ridge is None else 0
    kept = rows if keep.all() else rows.reweighted(rows.weights * keep)
    coef = np.append(constant_fit(kept, intercepts, link, family), np.zeros(sum(sizes)))
    width, count, shift = rows.shape[1], kept.weight, 0.0 if rows.offset is None else rows.offset
    fitted = rows.design.matvec(coef[:width])
    dispersion = family.dispersion(rows.y[keep]) if family else None
    for step in range(MOST_STEPS):
        if not (plain and step):
            working, weights = rows.y, kept.weights
            if not plain:
                y, linear = family_inputs(kept, coef[:width])[0], np.where(keep, fitted + shift, 0.0)
                misses, slope = link_residuals(y, linear, link, family)
                working = fitted + keep * misses / np.maximum(slope, 1e-100)
                weights = weights * slope**2
                if family and step < tunings:
                    count = family.informative(y[keep], linear[keep], kept.weights[keep])
            equations = LevelEquations(rows.design, codes, sizes, weights)
            score = equations.score(working)
        if ridge is None:
            first = FIRST_RIDGE_OF_FAMILY if family else FIRST_RIDGE
            ridge = np.append(np.zeros(width), np.full(sum(sizes), first * weights.sum() / count))
        found, converged = equations.solved(score, ridge, coef if step else None)
        change = rows.design.matvec(found[:width]) + equations.effects(found) - fitted
        length = 1.0 if plain else LONGEST_STEP / max(np.abs(change[keep]).max(), LONGEST_STEP)
        coef, fitted = coef + length * (found - coef), fitted + length * change
        residuals = working - fitted
        squares = float((weights * residuals) @ residuals)
        tuned, variance = _tuned(equations, coef, ridge, squares, count, dispersion, step < tunings)
        settled = plain or (weights * change) @ change <= (1e-4 if tunings else 1e-12) * squares
        if settled and np.allclose(tuned, ridge, 0.15, 0):
            break
        ridge = tuned
    assert ridge is not None
    return LevelFit(equations, coef, ridge, residuals, variance, converged and bool(settled))


def _tuned(
    equations: LevelEquations,
    coef: Floats,
    ridge: Floats,
    squares: float,
    count: float,
    dispersion: float | None,
    moves: bool,
) -> tuple[Floats, float]:
    """The ridge, which `moves` to the fixed point of `grouped_ridge`, and the noise's variance unless known.

    Each category is taken alone, on its levels' mean residuals. A level far beyond the others is not pooled
    with them, if more than one row shows it.
    """
    ridge, shares = ridge.copy(), equations.counts / np.maximum(equations.counts + ridge, TINY)
    spare, usual = count - np.count_nonzero(equations.gram.diagonal()), equations.weights.sum() / count
    variance = dispersion or max(squares / max(spare - shares.sum(), 1.0), TINY)
    for span, codes in zip(equations.spans, equations.codes, strict=True) if moves else ():
        seen = np.flatnonzero(shares[span])
        counts, own, strength = equations.counts[span][seen], shares[span][seen], usual
        means, others = coef[span][seen] / own, shares.sum() - own.sum()
        within = max(squares - float(counts @ (means * (1 - own)) ** 2), 0.0)
        for turn in range(MOST_STEPS):
            far = (means**2 > FAR**2 * variance * (1 / counts + 1 / strength)) & (turn > 2)
            own = np.where(far, 1.0, counts / (counts + strength))
            squares = within + float(counts @ (means * (1 - own)) ** 2)
            estimated = squares / max(spare - others - own.sum(), 1.0)
            variance = dispersion or max(estimated, 1e-18 * np.mean(means**2), TINY)
            effects, before = (means * own)[~far], strength
            strength = (own[~far].sum() + 0.5) / (effects @ effects / variance + 0.5 / usual)
            if turn > 2 and abs(strength - before) < 0.005 * before:
                break
        ridge[span] = strength
        if far.any():
            far &= np.bincount(codes, equations.weights > 0)[seen] > 1
            ridge[span][seen[far]] = variance / means[far] ** 2
    return ridge, variance


def near_medians(residuals: Floats, codes: Sequence[Indices], sizes: Sequence[int], usable: Mask) -> Mask:
    """A start: the usable rows that lie near their levels' medians, unless they are those medians alone."""
    residuals, some = residuals[usable], sample_indices(int(usable.sum()), 20_000)
    codes, ones = [each[usable] for each in codes], np.ones(len(some))
    unit, effects = typical_sd(residuals[some], ones), [np.zeros(size) for size in sizes]
    for at in np.tile(np.argsort(sizes), min(len(sizes), 2)):
        residuals += effects[at][codes[at]]
        effects[at] = unit * _medians(residuals / unit, codes[at], sizes[at])
        residuals -= effects[at][codes[at]]
    # A row that is its level's median has no residual but rounding.
    cutoff = FAR * typical_sd(residuals[some], ones * (np.abs(residuals[some]) > 1e-5 * unit))
    near = np.abs(residuals) <= cutoff
    for own, each in zip(codes, effects, strict=True):
        near &= ((np.bincount(own, near, len(each)) > 1) | (np.abs(each) <= cutoff))[own]
    found = usable.copy()
    found[usable] = near if near.any() else True
    return found


def _medians(values: Floats, codes: Indices, size: int) -> Floats:
    """Of each level's values and a zero, and of two middle ones that nearer zero: one row moves no level."""
    stride = 2048.0  # Beyond the range of arcsinh, so one sort serves all.
    levels = np.arange(size)
    ordered = np.sort(np.append(stride * codes + np.arcsinh(values), stride * levels))
    counts = np.bincount(codes, minlength=size) + 1
    firsts = counts.cumsum() - counts
    lower, upper = ordered[firsts + (counts - 1) // 2], ordered[firsts + counts // 2]
    return np.sinh(np.clip(stride * levels, lower, upper) - stride * levels)
