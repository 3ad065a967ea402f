"""The table of coefficients on a design with coded blocks, in the notation of `absorbed`."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import product
from typing import Any

import numpy as np

from steadfit.arrays import TINY, Floats, Mask
from steadfit.data.coded import CodedDesign, coded
from steadfit.data.rows import Rows, changed, joined, total
from steadfit.inference.absorbed import Absorbed
from steadfit.inference.covariance import (
    BY_FAMILY,
    SPARE_ROWS,
    UNSETTLED,
    Approach,
    PlainFit,
    minimum,
    plain_fit,
    rescaled,
)
from steadfit.inference.hessian import SAMPLE_ROWS, spanning, unpenalised
from steadfit.inference.results import Errors, Unavailable, Uncertainty
from steadfit.inference.sandwich import Sandwich, classical, hc2_squares
from steadfit.inference.whole_rows import whole_rows, working_squares
from steadfit.linalg import symmetrised
from steadfit.links import Identity
from steadfit.losses import Bernoulli, Poisson, Squared
from steadfit.solvers.levels import CodedNormal, block_diagonal, is_told
from steadfit.solvers.likelihood import residuals_at
from steadfit.solvers.problem import Problem, without_offset
from steadfit.tuning.weighting import Weighting

# From this many rows on, a sample tells the degrees of freedom. It has so many for each unit of leverage.
MANY_ROWS, ROWS_PER_LEVERAGE = 10_000, 500


@dataclass(frozen=True)
class AbsorbedFit(PlainFit):
    """The within estimator: the plain fit once the levels' fixed effects are taken out of X and y."""

    levels: Absorbed
    least_squares: Floats
    """The dense coefficients of least squares on `levels.data`."""
    solved: Floats | None
    """All the coefficients, under a loss for which those rows give only the errors."""

    @cached_property
    def _independent(self) -> bool:
        """Whether the standard errors assume independent rows."""
        some = self.levels.data.sample(1)
        return self.approach.classical or (some.group is None and some.time is None)

    @property
    def _is_hc2(self) -> bool:
        return self._independent and not self.approach.classical

    @cached_property
    def _noise(self) -> float:
        """The noise's pooled variance, allowing for the levels' degrees of freedom."""
        pooled = classical(self.problem, self.scores, self.hessian, None).pooled
        return self.approach.dispersion or pooled * self.spare / (self.spare - sum(self.levels.ranks))

    @cached_property
    def _meat(self) -> CodedNormal:
        """Σ score·scoreᵀ, where the dense columns are those within levels."""
        return self._last_pass[0]

    @cached_property
    def _last_pass(self) -> list[Any]:
        levels, coef = self.levels, self.least_squares
        sums = partial(_meat_sums, levels.within, levels.inverse, self.root, coef, self._noise, self.approach)
        return total(levels.data, sums)

    @cached_property
    def sandwich(self) -> Sandwich:
        if not self._is_hc2:
            return super().sandwich
        root = self.hessian.root
        covariance = root.T @ (root @ self._meat.gram[np.ix_(self.kept, self.kept)] @ root.T) @ root
        # `uncertainty` enlarges it for the levels' degrees of freedom, for which HC2 has allowed already.
        share = 1 - self.approach.absorbed / self.spare
        parts = covariance * share, root.T, self._noise * share
        problem = self.problem
        if self.approach.weights == "frequency" and problem.data.shape[0] > MANY_ROWS:
            problem = replace(problem, data=joined(self._last_pass[1]).take_columns(self.kept))
        return Sandwich(problem, self.scores, self.hessian, *parts)

    def _of_independent_rows(self, contrasts: Floats) -> tuple[Floats, Floats, Errors]:
        covariance, freedom, errors = super()._of_independent_rows(contrasts)
        return covariance, freedom, "sandwich" if self.solved is not None and errors == "HC2" else errors

    def of_levels(self, restating: list[Floats]) -> Floats:
        """Estimates, standard errors and degrees of freedom of `restating` times each level's coefficients.

        Errors that allow for groups or time cannot be had from one level's rows, and are NaN.
        """
        levels, normal, dense, root = self.levels, self.levels.normal, len(self.gram), self.hessian.root
        pairs = zip(restating, normal.own, strict=True)
        stated = block_diagonal(dense, [np.tile(each, (len(own), 1, 1)) for each, own in pairs])
        by_level = isinstance(levels.inverse, list)
        exact = normal.crossed is None or not by_level
        moves = (stated @ levels.regressions[self.kept].T) @ root.T
        inverse = stated @ (block_diagonal(dense, levels.inverse) if by_level else levels.inverse)
        own, shared = (stated * inverse).sum(axis=1), np.sum(moves**2, axis=1)
        variances, freedom = self._noise * (own + shared), np.full(len(own), self._most_freedom)
        if self._is_hc2 and exact:
            meat, influence = self._meat, moves @ root
            of_dense = influence @ meat.gram[np.ix_(self.kept, self.kept)]
            variances = np.sum(influence * (of_dense - 2 * inverse @ meat.sides[self.kept].T), axis=1)
            variances += ((inverse @ meat.between_levels()) * inverse).sum(axis=1)
            # Satterthwaite's, from the level's rows and the reference's. Exact fits have a pooled variance.
            doubt = 1 / np.where(levels.spare > 1e-6, levels.spare, np.inf)
            doubt = own**2 * doubt + shared**2 * doubt[normal.ridge > 0].max(initial=0.0)
            freedom = 1 / (doubt / np.maximum((own + shared) ** 2, TINY)).clip(1 / self._most_freedom, 1.0)
        told, reference = is_told(stated, levels.unseen_change), normal.ridge > 0
        sure = told & (reference | (exact and self._independent))
        found = np.array(
            [stated @ self._effects * ~reference, np.sqrt(variances.clip(0)) * ~reference, freedom]
        )
        found = np.where([told, sure, sure], found, np.nan)
        return np.hstack(
            [found[:, span][:, : -len(each)] for span, each in zip(normal.spans, restating, strict=True)]
        )

    def across_levels(self, contrasts: Floats, shares: Floats, offset: Floats) -> Uncertainty:
        """As `uncertainty`, plus these `shares` of the levels' effects. For one category without slopes."""
        levels, normal, span = self.levels, self.levels.normal, slice(len(self.gram), -1)
        whole = np.column_stack([contrasts, shares, np.zeros(len(shares))])  # The last is the unseen level.
        own = whole * (normal.ridge == 0)
        own[:, : span.start] = 0.0
        inverse = np.append(np.zeros(span.start), normal.inverses[0].ravel())
        dense = contrasts - own @ levels.regressions[:-1].T
        moves, of_means = dense[:, self.kept] @ self.hessian.root.T, own * inverse
        covariance = self._noise * (moves @ moves.T + of_means @ own.T)
        freedom = np.full(len(shares), self._most_freedom)
        if self._is_hc2:
            influence = of_means.copy()
            influence[:, self.kept] = moves @ self.hessian.root
            even, covariance = (
                covariance,
                influence @ np.array([self._meat.times(row) for row in influence]).T,
            )
            # Satterthwaite's from the levels' parts in the variance: for even noise, or Welch's if fewer.
            counts, spare = normal.squares[span], np.where(levels.spare > 1e-6, levels.spare, np.inf)[span]
            squares = (shares / np.where(counts > 0, counts, np.inf)) ** 2
            for meat, summed in ((self._noise * counts, even), (self._meat.squares[span], covariance)):
                parts = squares * meat
                parts /= np.maximum(summed.diagonal(), parts.sum(axis=1) + TINY)[:, None]
                freedom = 1 / (parts**2 @ (1 / spare)).clip(1 / freedom, 1.0)
        told = np.where(is_told(whole, levels.unseen_change), 1.0, np.nan)
        centre = contrasts @ self.coef + own @ self._effects + offset
        sure = told if self._independent else told * np.nan
        return Uncertainty(centre * told, symmetrised(covariance) * np.outer(sure, sure), freedom * sure)

    def averaged(self, restating: Floats, offset: Floats, shares: list[Floats]) -> Uncertainty | None:
        """As `uncertainty`, at the average over each category's levels in place of its reference.

        None if some effect or slope has no dense columns that could stand for its average.
        """
        levels, normal, design = self.levels, self.levels.normal, coded(self.levels.data.sample(1))
        moves = np.zeros(normal.sides.shape)
        owners = np.repeat(np.arange(len(shares)), [block.depth for block in design.blocks])
        for use, owner in zip(design.uses, owners, strict=True):
            if (stand_in := normal.stand_in(use)) is None:
                return None
            weights = np.append(shares[owner], 0.0) * (levels.unseen_change[use] == 0)
            moves[:, use] += np.outer(stand_in, weights / (weights.sum() or 1.0))
        moves = restating @ moves * (normal.ridge == 0)
        contrasts = restating - moves @ levels.regressions[:-1].T
        centre = restating @ self.coef + moves @ self._effects + offset
        if isinstance(found := self.uncertainty(contrasts, centre - contrasts @ self.coef), Unavailable):
            return None
        of_levels, moved = normal.of_levels(), moves.any(axis=1)
        meat = self._meat.of_levels() if self._is_hc2 else replace(of_levels, ridge=0 * normal.ridge)
        for at in np.flatnonzero(moved):
            moves[at] = of_levels.solved(moves[at])[0]
        added = moves @ np.array([meat.times(each) for each in moves]).T
        added *= 1.0 if self._is_hc2 else self._noise
        # The added part rests on all levels, so its own doubt is slight.
        ratio = added.diagonal() / (found.covariance.diagonal() + 1e-6 * added.diagonal() + TINY)
        freedom = np.minimum(found.freedom * (1 + ratio) ** 2, self._most_freedom)
        freedom[moved & (not self._independent)] = np.nan
        return Uncertainty(found.centre, symmetrised(found.covariance + added), freedom)

    @property
    def _effects(self) -> Floats:
        regressions = self.levels.regressions
        return regressions[-1] - self.least_squares @ regressions[:-1] if self.solved is None else self.solved

    def test(self, tested: Mask, without: Mask) -> tuple[float, float, float]:
        """Degrees of freedom, F and p-value of these columns of the whole design, as in `Absorbed.gain`.

        The sum of squares is set against its mean under the null, by Box's approximation.
        """
        from scipy.special import fdtrc

        normal, dense = self.levels.normal, np.arange(len(tested)) < len(self.gram)
        free = (normal.squares > 0) & (normal.ridge == 0)
        count = int(np.count_nonzero(tested & free & ~dense))
        if not count:  # A dense term adds what the other dense columns do not span.
            columns = (np.flatnonzero(~each[dense]) for each in (without, without | tested))
            wider, narrower = (len(spanning(normal.gram[np.ix_(each, each)])) for each in columns)
            count = wider - narrower
        if not (count and self._independent):
            return count, np.nan, np.nan
        noises = np.full(count, self._noise)
        if self._is_hc2:
            own = (tested if (tested & ~dense).any() else without) & free & ~dense
            noises = self._meat.squares[own] / normal.squares[own]
            noises = noises if len(noises) == count else np.full(count, noises.mean())
        expected = max(noises.sum(), TINY)
        statistic, numerator = self.levels.gain(tested, without) / expected, np.sum((noises / expected) ** 2)
        return (
            count,
            statistic,
            float(fdtrc(1 / max(numerator, TINY), min(self._most_freedom, 1e9), statistic)),
        )


def _meat_sums(
    within: partial, inverse: Any, root: Floats, coef: Floats, noise: float, approach: Approach, rows: Rows
) -> tuple[CodedNormal, list[Rows]]:
    """As `sandwich.robust` under squared loss; and rows drawn by leverage, weighted to stand for all."""
    design, inside = coded(rows), within(rows)
    spreads, each = inside.design.spreads(root), 1.0 if approach.weights == "frequency" else rows.weights
    chances = (ROWS_PER_LEVERAGE * spreads * rows.weights).clip(1 / ROWS_PER_LEVERAGE, 1.0)
    drawn = np.flatnonzero(np.diff(np.floor(chances.cumsum() + 0.5), prepend=0.0))
    some = inside.take(drawn).reweighted(rows.weights[drawn] / chances[drawn])
    if isinstance(inverse, list):
        spreads += sum(block.spreads(own) for block, own in zip(design.blocks, inverse, strict=True))
    else:
        spreads += sum(a[2] * b[2] * inverse[a[1], b[1]] for a, b in product(design.entries(), repeat=2))
    squares = residuals_at(inside, Identity(), coef) ** 2
    own = hc2_squares(squares, spreads * each, each, approach.weights, noise)
    return CodedNormal.of(CodedDesign(inside.design, design.blocks), rows.weights * own), [some]


def absorbed_fit(
    problem: Problem, weighting: Weighting | None, start: Floats, approach: Approach
) -> PlainFit | Unavailable:
    """`problem` has the effects as its offset. `start` is for the whole design."""
    data, loss = changed(problem.data, partial(whole_rows, weighting, False)), problem.loss
    if approach.weights != "frequency":
        count, weight = total(data, lambda rows: (np.count_nonzero(rows.weights), rows.weight))
        data = changed(data, partial(rescaled, count / (weight or 1.0)))
    whole, solved = replace(unpenalised(problem), data=data, units=np.ones(len(start))), None
    if loss == Squared() and problem.linear:
        data = changed(data, without_offset)
    else:
        if (coef := minimum(whole, start)) is None:
            return UNSETTLED
        data, solved = working_squares(whole, coef), None if loss.is_plain else coef
    if approach.classical and isinstance(loss, Poisson | Bernoulli):
        approach = BY_FAMILY

    levels = Absorbed.of(data, approach.weights)
    some, dense = data.sample(SAMPLE_ROWS), len(problem.units)
    rank = levels.rank_beside(replace(some, group=None) if approach.classical else some)
    approach = replace(approach, absorbed=0 if approach.dispersion else rank)
    fit = plain_fit(levels.problem(problem.units), start[:dense], approach)
    if isinstance(fit, Unavailable):
        return fit
    if fit.hessian.count < len(fit.kept) + sum(levels.ranks) + SPARE_ROWS:
        return Unavailable("There are no standard errors: too few rows share a level.")
    if solved is not None:
        solved = levels.normal.against_references(coded(some), solved)
    centre = fit.centre if solved is None else fit.folding @ solved[:dense]
    return AbsorbedFit(
        **vars(replace(fit, centre=centre)), levels=levels, least_squares=fit.coef, solved=solved
    )
