"""Fits that leave some rows out, and the penalty strength that predicts those rows best."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from steadfit.arrays import Floats, Indices, typical_size
from steadfit.data.rows import Rows
from steadfit.links import Link
from steadfit.losses import Loss, Squared
from steadfit.penalties import L2, Penalty
from steadfit.rules.cross_validation import ERROR_CAP
from steadfit.rules.inputs import distinct_rows
from steadfit.solvers.newton import newton
from steadfit.solvers.problem import Problem
from steadfit.solvers.solve import solve

# More folds are fitted only until this many rows have been held out.
ENOUGH = 4000
MOST_STRIDES = 30
ROUGH_TOL = 3e-3


@dataclass(frozen=True)
class Deal:
    """Distinct rows dealt to folds in order of y, so that neither their order nor their copies matter."""

    keys: Floats
    """A number that tells the rows of X apart."""
    ranks: Indices
    """Each row's rank among the distinct rows."""
    distinct: Indices
    """One row of each rank."""
    own: Floats
    """Each row's weight together with that of its copies."""
    folds: int

    @classmethod
    def of(cls, rows: Rows) -> "Deal":
        sizes = np.sqrt(rows.design.squares(rows.weights))
        keys = rows.design.matvec(
            np.random.default_rng(0).normal(size=len(sizes)) / np.where(sizes, sizes, 1)
        )
        ranks = distinct_rows(keys[:, None], rows.y)
        distinct = np.empty(ranks.max() + 1, np.intp)
        distinct[ranks] = np.arange(len(ranks))
        folds = min(10 if len(distinct) > 10 * ENOUGH else 5, len(distinct))
        return cls(keys, ranks, distinct, np.bincount(ranks, rows.weights).astype(float)[ranks], folds)

    @property
    def used(self) -> range:
        return range(min(self.folds, -(-ENOUGH * self.folds // len(self.distinct))))


@dataclass(frozen=True)
class Fits:
    """A row of coefficients for each fold, and the residuals of the rows that were held out."""

    coefs: Floats
    strength: float
    left_out: Floats


@dataclass(frozen=True)
class Folds:
    rows: Rows
    """Gross errors have no weight."""
    deal: Deal
    units: Floats
    link: Link

    def training(self, fold: int) -> Rows:
        kept = self.rows.weights * (self.deal.ranks % self.deal.folds != fold)
        return self.rows.reweighted(kept) if kept.any() else self.rows

    @cached_property
    def held(self) -> list[Indices]:
        dealt = (self.deal.distinct[fold :: self.deal.folds] for fold in self.deal.used)
        return [rows[self.rows.weights[rows] > 0] for rows in dealt]

    @cached_property
    def _held_rows(self) -> list[Rows]:
        return [self.rows.take(rows) for rows in self.held]

    @cached_property
    def say(self) -> Floats:
        """How much each held row counts. No row counts for much more than the typical one."""
        own = self.deal.own[np.concatenate(self.held)]
        capped = np.minimum(own, 5 * typical_size(own, np.ones(len(own))))
        return capped * len(own) / (capped.sum() or 1.0)

    def fit(
        self, loss: Loss, starts: Floats, strength: float, penalty: Penalty, caution: float = 0.0
    ) -> Fits:
        """The loss must be smooth. It is fitted only as closely as comparing predictions needs."""
        coefs, errors = [], []
        for fold, (start, held) in enumerate(zip(starts, self._held_rows, strict=True)):
            problem = Problem(self.training(fold), loss, strength, self.units, penalty, self.link)
            if penalty != L2():
                coefs.append(solve(problem, start, ROUGH_TOL / 100, 20).coef)
            else:
                one_step = isinstance(loss, Squared) and problem.linear
                coefs.append(newton(problem, start, np.inf if one_step else ROUGH_TOL, 20, caution).coef)
            errors.append(held.y - self.link.predict(held.design.matvec(coefs[-1])))
        return Fits(np.array(coefs), strength, np.concatenate(errors))

    def best_strength(
        self, loss: Loss, starts: Floats, strength: float, penalty: Penalty, stride: float = 3.0
    ) -> Fits:
        """Stride downwards, or else upwards, while the held-out error falls; then interpolate."""
        tried = {0: self.fit(loss, starts, strength, penalty)}
        best = 0
        for direction in (-1, 1):
            while (step := best + direction) not in tried and abs(step) <= MOST_STRIDES:
                tried[step] = self.fit(loss, tried[best].coefs, strength * stride**step, penalty)
                before, after = self._scores(tried[best], tried[step])
                if after < before:
                    best = step
                if after > 0.998 * before:
                    break
        if best - 1 not in tried or best + 1 not in tried:
            return tried[best]
        below, here, above = self._scores(tried[best - 1], tried[best], tried[best + 1])
        offset = (below - above) / (2 * (below + above - 2 * here)) if here < min(below, above) else 0.0
        return replace(tried[best], strength=tried[best].strength * stride**offset)

    def _scores(self, *fits: Fits) -> list[float]:
        """Squared errors, capped so that gross errors not yet found cannot decide."""
        cap = ERROR_CAP * max(typical_size(each.left_out, self.say) for each in fits)
        return [float((each.left_out.clip(-cap, cap) / cap) ** 2 @ self.say) for each in fits]
