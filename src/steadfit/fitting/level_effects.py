"""Random effects for categories with many levels, as ridge regression.

Each category's effects, and each of its slopes by level, have their own ridge: the noise's variance over
theirs. Shrinking them in this way is called pooling.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from steadfit.arrays import TINY, Floats, Mask
from steadfit.data.coded import CodedDesign, coded
from steadfit.data.rows import Rows, Source, total
from steadfit.fitting.hausman import beyond_chance
from steadfit.inference.hessian import SAMPLE_ROWS, link_terms
from steadfit.links import Identity, Link
from steadfit.losses import Loss
from steadfit.losses.families import Family
from steadfit.solvers.levels import CodedNormal, is_told
from steadfit.solvers.problem import constant_fit

# In standard deviations: a level or a row beyond this is not drawn from the distribution of the others.
FAR = 4.0
MOST_STEPS = 100
# The first ridge, as a number of rows. The likelihood can have a second peak, where a column that is
# correlated with the levels stands in for them. So tuning starts near fixed effects, whose slopes are
# unbiased.
FIRST_RIDGE = 1e-3
# In a GLM, an unpenalised level whose y are all 0 would run to −∞, lose its weight, and never return.
# And with this many coefficients for each row, fixed effects would leave no noise to measure.
FIRM_FIRST_RIDGE, SATURATED = 1.0, 0.9
# Under a link, no step moves a linear predictor by more than this.
LONGEST_STEP = 3.0
# Strengths are tuned this often at most. Each time they come close to their fixed point.
MOST_TUNINGS = 12
# A coefficient is held by a ridge of this many times its column's sum of squares.
FIRMNESS = 1e6
# Of conjugate gradients, while the ridge is still being tuned.
ROUGH_TOL = 1e-7


@dataclass(frozen=True)
class LevelSums:
    """The normal equations of one step of reweighted least squares from `about`."""

    about: Floats
    normal: CodedNormal
    score: Floats
    squares: float
    count: float
    """Of the observations that tell of the noise."""
    rows: Floats
    """How many have each coded column's level."""

    @classmethod
    def of(cls, data: Source, link: Link, family: Family | None, about: Floats) -> "LevelSums":
        return cls(about, *total(data, partial(_sums, link, family, about)))

    def solved(
        self, ridge: Floats, prior: Floats, start: Floats, tol: float = ROUGH_TOL
    ) -> tuple[Floats, bool]:
        """The minimiser of the squares plus Σ ridge·(coef − prior)², and whether it was reached."""
        score = self.score - ridge * (self.about - prior)
        step, converged = self.normal.with_ridge(ridge).solved(score, start - self.about, tol)
        return self.about + step, converged

    def squares_at(self, coef: Floats) -> float:
        step = coef - self.about
        return max(
            self.squares - float(step @ (2 * self.score - self.normal.times(step))), 1e-15 * self.squares
        )


def admitted(loss: Loss, rows: Rows) -> Rows:
    """Without weight where y lies outside the loss's domain."""
    return rows.reweighted(rows.weights * loss.admits(rows.y))


def _sums(link: Link, family: Family | None, coef: Floats, rows: Rows) -> tuple:
    design, count = coded(rows), rows.weight
    if family:
        used = family.admits(rows.y) & (rows.weights > 0)
        rows = replace(rows, y=np.where(used, rows.y, 1.0), weights=rows.weights * used)
        count = family.informative(rows.y[used], rows.linear(coef)[used], rows.weights[used])
    residuals, slope = link_terms(rows, link, coef, family)
    weighted, present = rows.weights * residuals, np.sign(rows.weights)
    normal, score = CodedNormal.of(design, rows.weights * slope**2), design.rmatvec(weighted * slope)
    return normal, score, float(weighted @ residuals), count, design.members(present)


@dataclass(frozen=True)
class LevelFit:
    sums: LevelSums
    link: Link
    family: Family | None
    coef: Floats
    ridge: Floats
    variance: float
    prior: Floats
    """The fixed-effects estimates of the coefficients that are `held` at them, and otherwise zero."""
    held: Mask

    @cached_property
    def curvatures(self) -> Floats:
        return self.sums.normal.squares + self.ridge

    def left_out(self, rows: Rows, keep: Mask) -> tuple[Floats, Floats, Floats]:
        """Each row's residual on the link's scale; the same with the row left out of its levels' effects; and
        the variance of those effects over the noise's. `keep` marks the rows that were fitted."""
        design, spreads = coded(rows), np.zeros(len(keep))
        if isinstance(self.link, Identity):
            residuals, own = rows.y - rows.linear(self.coef), rows.weights * keep
        else:
            keep = keep & self.family.admits(rows.y) if self.family else keep
            kept = replace(rows, y=np.where(keep, rows.y, 1.0), weights=rows.weights * keep)
            misses, slope = link_terms(kept, self.link, self.coef, self.family)
            residuals, own = misses / np.maximum(slope, 1e-100), kept.weights * slope**2
        for _, places, values in design.entries():
            spreads += values**2 / np.maximum(self.curvatures.take(places) - own * values**2, 1e-100)
        return residuals, residuals * (1 + own * spreads), spreads

    def offsets(self, rows: Rows, keep: Mask) -> Floats:
        """The levels' effects as an offset for finding outliers.

        They are leave-one-out, so that a row cannot draw its level's effect towards itself. The residual is
        then shrunk to the noise's own variance, so that a row is not suspected for being in a rare level.
        """
        effects, (residuals, left_out, spreads) = coded(rows).effects(self.coef), self.left_out(rows, keep)
        if not isinstance(self.link, Identity):
            return effects - (left_out - residuals).clip(-LONGEST_STEP, LONGEST_STEP)
        sizes = np.sqrt(1 + spreads)
        most = FAR * self.variance**0.5 * sizes
        return effects + residuals - left_out + left_out.clip(-most, most) * (1 - 1 / sizes)

    def optimism(self, rows: Rows) -> float:
        """How much larger these rows' residuals are when each has no part in its levels' effects."""
        *residuals, spreads = self.left_out(rows, rows.weights > 0)
        weights = rows.weights * link_terms(rows, self.link, self.coef, self.family)[1] ** 2
        weights *= weights * spreads < 1e9  # Without a penalty a lone row has no such residual.
        inside, outside = (float((weights * each) @ each) for each in residuals)
        return max(outside / max(inside, TINY), 1.0) ** 0.5


def fit_levels(
    data: Source,
    link: Link,
    family: Family | None,
    intercepts: int,
    dense_ridge: Floats | float = 0.0,
    slopes: Floats | None = None,
    start: Floats | None = None,
) -> LevelFit:
    """Fits the effects and their ridges, by reweighted least squares under a link.

    `slopes` are contrasts of the dense columns. Any that pooling would bias are held at their fixed-effects
    estimates.
    """
    plain, some = isinstance(link, Identity), data.sample(SAMPLE_ROWS)
    some = admitted(family, some) if family else some
    design, dispersion = coded(some), family.dispersion(some.y[some.weights > 0]) if family else None
    coef = constant_fit(some, intercepts, link, family) if start is None else start
    sums = LevelSums.of(data, link, family, coef)
    ridge, prior, held = np.zeros(len(coef)), np.zeros(len(coef)), np.zeros(len(coef), bool)
    ridge[: design.dense.shape[1]] = dense_ridge
    saturated = np.count_nonzero(sums.normal.squares) > SATURATED * sums.count
    tuned = _stepped if saturated and not family else _tuned
    for span in design.uses:
        ridge[span] = (FIRM_FIRST_RIDGE if family or saturated else FIRST_RIDGE) * _usual(sums, span)
    tunings = MOST_TUNINGS
    for _ in range(MOST_STEPS):
        step, settled = sums.solved(ridge, prior, coef)[0] - coef, True
        if not plain:
            step *= LONGEST_STEP / max(
                np.abs(design.matvec(step)[some.weights > 0]).max(initial=0.0), LONGEST_STEP
            )
            settled = float(step @ sums.normal.times(step)) <= 1e-4 * sums.squares
        coef, before, tunings = coef + step, ridge, tunings - 1
        ridge, variance = tuned(sums, design, coef, ridge, dispersion, tunings >= 0)
        if settled and np.allclose(ridge, before, 0.15, 0):
            bent, standard = (
                (np.zeros_like(held), prior) if slopes is None else _bent(sums, coef, slopes, variance)
            )
            if not (bent := bent & ~held).any():
                break
            held, prior, tunings = held | bent, np.where(bent, standard, prior), MOST_TUNINGS
            ridge[bent] = FIRMNESS * sums.normal.squares[bent]
        sums = sums if plain else LevelSums.of(data, link, family, coef)
    return LevelFit(sums, link, family, coef, before, variance, prior, held)


def _bent(sums: LevelSums, coef: Floats, slopes: Floats, variance: float) -> tuple[Mask, Floats]:
    """The columns whose slopes differ beyond chance from the fixed-effects fit's (Hausman), and that fit."""
    dense, (plain, _) = slopes.shape[1], sums.solved(0 * coef, 0 * coef, coef)
    errors = np.sqrt(variance * np.sum((slopes @ sums.normal.root.T) ** 2, axis=1))
    bent = slopes[beyond_chance(np.abs(slopes @ (coef - plain)[:dense]), errors, slopes @ coef[:dense])]
    if len(bent):  # A column that is constant within levels has no such slope.
        bent = bent[is_told(bent, sums.normal.unseen_change()[:dense])]
    return np.pad(bent.any(axis=0), (0, len(coef) - dense)), plain


def _usual(sums: LevelSums, span: slice) -> float:
    """What one observation adds to the squares of these columns."""
    return max(float(sums.normal.squares[span].sum()) / sums.count, 1e-100)


def _stepped(
    sums: LevelSums, design: CodedDesign, coef: Floats, ridge: Floats, dispersion: float | None, moves: bool
) -> tuple[Floats, float]:
    """As `_tuned`, by one step of Fellner and Schall. In a saturated design no slope can be taken alone."""
    normal, ridge, freedom = sums.normal.with_ridge(ridge), ridge.copy(), np.ones(len(coef))
    for span, inverse in zip(normal.spans, normal.inverses, strict=True):
        freedom[span] -= ridge[span] * inverse.diagonal(0, 1, 2).ravel()
    variance = dispersion or max(sums.squares_at(coef) / max(sums.count - freedom.sum(), 1.0), TINY)
    for span in design.uses if moves else ():
        squares = coef[span] @ coef[span] / variance
        ridge[span] = (freedom[span].sum() + 0.5) / (squares + 0.5 / _usual(sums, span))
    return ridge, variance


def _tuned(
    sums: LevelSums, design: CodedDesign, coef: Floats, ridge: Floats, dispersion: float | None, moves: bool
) -> tuple[Floats, float]:
    """The ridge, which `moves` to the fixed point of `grouped_ridge`, and the noise's variance unless known.

    Each effect or slope of a category is taken alone, on its levels' mean residuals. A level far beyond the
    others is not pooled with them, if more than one row shows it.
    """
    diagonal, squares = sums.normal.squares, sums.squares_at(coef)
    ridge, shares = ridge.copy(), diagonal / np.maximum(diagonal + ridge, TINY)
    variance = dispersion or max(squares / max(sums.count - shares.sum(), 1.0), TINY)
    for span in design.uses if moves else ():
        seen, usual = np.flatnonzero(shares[span]), _usual(sums, span)
        if not len(seen):
            continue
        counts, own, strength = diagonal[span][seen], shares[span][seen], usual
        means, spare = coef[span][seen] / own, sums.count - shares.sum() + own.sum()
        within = max(squares - float(counts @ (means * (1 - own)) ** 2), 0.0)
        for turn in range(MOST_STEPS):
            far = (means**2 > FAR**2 * variance * (1 / counts + 1 / strength)) & (turn > 2)
            own = np.where(far, 1.0, counts / (counts + strength))
            squares = within + float(counts @ (means * (1 - own)) ** 2)
            estimated = squares / max(spare - own.sum(), 1.0)
            variance = dispersion or max(estimated, 1e-18 * usual * np.mean(means**2), TINY)
            effects, before = (means * own)[~far], strength
            strength = (own[~far].sum() + 0.5) / (effects @ effects / variance + 0.5 / usual)
            if turn > 2 and abs(strength - before) < 0.005 * before:
                break
        ridge[span], far = strength, far & (sums.rows[span][seen] > 1)
        ridge[span][seen[far]] = variance / means[far] ** 2
    return ridge, variance
