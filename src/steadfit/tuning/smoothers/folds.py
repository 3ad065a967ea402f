"""Any smooth loss and penalty with a fold left out at a time: for wide sparse rows, groups and times."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from steadfit.arrays import TINY, Floats, Indices, Mask, typical_size, weighted_mean
from steadfit.data.rows import Rows
from steadfit.links import Identity, Link
from steadfit.losses import Loss, Squared
from steadfit.losses.families import Family
from steadfit.penalties import L2, Penalty
from steadfit.rules.cross_validation import ERROR_CAP
from steadfit.solvers.newton import newton
from steadfit.solvers.problem import Problem, linearised
from steadfit.solvers.solve import solve
from steadfit.tuning.sample import Sample
from steadfit.tuning.smoothers.trials import Trial, Trials, off_zero, rounded_for, strongest

# More folds are fitted only until this many rows have been held out.
ENOUGH = 4000
MOST_STRIDES = 30
L1_STRIDE = 1.6
ROUGH_TOL = 3e-3


def blocks_of(rows: Rows, count: int) -> Callable[[Rows], Indices] | None:
    """Gives any rows their fold, so that groups or stretches of time stay whole. None if there are none."""
    if rows.group is not None and len(labels := np.unique(rows.group[rows.weights > 0])) > 1:
        return partial(_by_group, labels, count)
    if rows.time is not None and len(times := np.unique(rows.time[rows.weights > 0])) > 1:
        return partial(
            _by_stretch, np.unique(times[np.maximum(np.arange(1, count) * len(times) // count, 1)])
        )
    return None


def groups_have_columns(rows: Rows) -> bool:
    """Whether most groups have an effect of their own. Leaving them out whole would shrink that away."""
    if rows.group is None:
        return False
    labels, places = np.unique(rows.group, return_inverse=True)
    # A column is one group's own if the group's number does not vary over its non-zero cells.
    total, first, second = (rows.design.squares(places.astype(float) ** power) for power in range(3))
    own = (total > 0) & (total * second - first**2 <= 1e-12 * total * second)
    return 2 * len(np.unique(np.round(first[own] / total[own]))) > len(labels)


def _by_group(labels: Indices, count: int, rows: Rows) -> Indices:
    assert rows.group is not None
    return labels.searchsorted(rows.group) % min(count, len(labels))


def _by_stretch(starts: Floats, rows: Rows) -> Indices:
    assert rows.time is not None
    return starts.searchsorted(rows.time, "right")


@dataclass(frozen=True)
class Folds:
    """Rows without group or time are dealt to the folds in order of y. Coefficients have a row for each."""

    sample: Sample
    keep: Mask
    units: Floats
    link: Link

    @cached_property
    def _folds(self) -> Indices:
        rows, count = self.sample.rows, len(self.keep)
        folds = min(10 if count > 10 * ENOUGH else 5, count)
        blocks = blocks_of(rows.reweighted(self.keep.astype(float)), folds)
        return blocks(rows) if blocks else np.arange(count) % folds

    def training(self, fold: int) -> Rows:
        rows = self.sample.rows
        kept = self.keep & (self._folds != fold)
        return rows.reweighted(rows.weights * (kept if kept.any() else self.keep))

    @cached_property
    def held(self) -> list[Indices]:
        count = self._folds.max() + 1
        used = min(count, -(-ENOUGH * count // len(self.keep)))
        return [np.flatnonzero(self.keep & (self._folds == fold)) for fold in range(used)]

    @cached_property
    def _held_rows(self) -> list[Rows]:
        return [self.sample.rows.take(rows) for rows in self.held]

    @cached_property
    def counts(self) -> Floats:
        return self.sample.copies[np.concatenate(self.held)]

    def fit(
        self, loss: Loss, starts: Floats, strength: float, penalty: Penalty, caution: float = 0.0
    ) -> Trial:
        """The loss must be smooth. It is fitted only as closely as comparing predictions needs."""
        coefs, residuals = np.empty(starts.shape), []
        for fold, (start, held) in enumerate(zip(starts, self._held_rows, strict=True)):
            problem = Problem(self.training(fold), loss, strength, self.units, penalty, self.link)
            if penalty != L2():
                coefs[fold] = solve(problem, start, ROUGH_TOL / 100, 20).coef
            else:
                one_step = isinstance(loss, Squared) and problem.linear
                coefs[fold] = newton(problem, start, np.inf if one_step else ROUGH_TOL, 20, caution).coef
            residuals.append(held.y - self.link.predict(held.linear(coefs[fold])))
        return Trial(loss, coefs, strength, off_zero(np.concatenate(residuals), 1e-9 * self.sample.y_scale))

    def best_strength(
        self, loss: Loss, starts: Floats, strength: float, penalty: Penalty, stride: float = 3.0
    ) -> Trial:
        """Stride downwards, or else upwards, while the held-out error falls; then interpolate."""
        tried = {0: self.fit(loss, starts, strength, penalty)}
        best = 0
        for direction in (-1, 1):
            while (step := best + direction) not in tried and abs(step) <= MOST_STRIDES:
                tried[step] = self.fit(loss, tried[best].coef, strength * stride**step, penalty)
                before, after = self._scores(tried[best], tried[step])
                if after < before:
                    best = step
                    tried = {at: trial for at, trial in tried.items() if abs(at - best) <= 1}
                if after > 0.998 * before:
                    break
        if best - 1 not in tried or best + 1 not in tried:
            return tried[best]
        below, here, above = self._scores(tried[best - 1], tried[best], tried[best + 1])
        offset = (below - above) / (2 * (below + above - 2 * here)) if here < min(below, above) else 0.0
        return replace(tried[best], strength=tried[best].strength * stride**offset)

    def _scores(self, *fits: Trial) -> list[float]:
        """A family's deviance; or squared errors, capped so that gross errors not yet found cannot decide."""
        if isinstance(family := fits[0].loss, Family):
            return [self._deviance(family, each.coef) for each in fits]
        cap = ERROR_CAP * max(typical_size(each.left_out, self.counts) for each in fits)
        return [float((each.left_out.clip(-cap, cap) / cap) ** 2 @ self.counts) for each in fits]

    def _deviance(self, family: Family, coefs: Floats) -> float:
        fits = zip(self._held_rows, coefs, strict=True)
        by_fold = [family.deviance_terms(held.y, held.linear(coef))[0] for held, coef in fits]
        return float(np.concatenate(by_fold) @ self.counts)


@dataclass(frozen=True)
class HeldOut:
    """`Trials` by folds."""

    folds: Folds
    plain: Trial
    deviations: Floats
    """The sound rows' left-out residuals, each scaled to the noise's variance."""
    crowding: float = 0.0

    @classmethod
    def by_blocks(cls, trials: Trials, of_family: bool) -> Trials:
        """The same trials with whole groups or stretches left out, where the rows have any.

        A family's rows are linearised about a fit to them all. They echo it, so may only raise the penalty.
        """
        rows, counts, plain = trials.rows, trials.counts, trials.plain
        if isinstance(trials, cls) or not blocks_of(rows, 2) or groups_have_columns(rows):
            return trials
        folds = Folds(Sample(rows, counts, 1.0), np.ones(len(counts), bool), trials.units, Identity())
        starts = np.tile(trials.to_design(plain), (len(folds.held), 1))
        first = folds.fit(Squared(), starts, plain.strength, L2())
        best = folds.best_strength(Squared(), first.coef, plain.strength, L2())
        # Folds are few, and one odd season among them would shrink every slope. So the gain must be clear.
        places = np.repeat(np.arange(len(folds.held)), [len(held) for held in folds.held])
        gains = np.bincount(places, folds.counts * (first.left_out**2 - best.left_out**2))
        clear = gains.mean() > 2 * gains.std() / max(len(gains) - 1, 1) ** 0.5
        allowed = best.strength > first.strength or not of_family
        return cls(folds, best if clear and allowed else first, plain.left_out)

    @cached_property
    def rows(self) -> Rows:
        folds = self.folds
        return linearised(folds.sample.rows.take(np.flatnonzero(folds.keep)), folds.link, self.plain.coef[0])

    @property
    def units(self) -> Floats:
        return self.folds.units

    @property
    def counts(self) -> Floats:
        return self.folds.counts

    def try_loss(self, loss: Loss, start: Floats, strength: float, caution: float = 0.0) -> Trial:
        return self.folds.fit(loss, start, strength, L2(), caution)

    def to_design(self, trial: Trial) -> Floats:
        return trial.coef.mean(axis=0)

    def noise_sd(self) -> float:
        return weighted_mean(self.deviations**2, self.rows.weights) ** 0.5

    def mean_residual(self, trial: Trial) -> tuple[float, float] | None:
        folds, counts = self.folds, self.counts
        if not folds.sample.rows.design.wide:
            return None
        mean = weighted_mean(trial.left_out, counts)
        variance = weighted_mean((trial.left_out - mean) ** 2, counts)
        slope = folds.link.terms(folds.sample.rows.take(folds.held[0]).linear(trial.coef[0]))[1].mean()
        return float(mean / (slope or 1.0)), float(counts.sum() * mean**2 / (variance + TINY))

    def under_penalty(self, trial: Trial, penalty: Penalty) -> tuple[float, Floats]:
        folds, held = self.folds, self.units > 0
        rounded = rounded_for(trial.loss, trial.left_out, self.counts)
        if penalty.l1_share:
            # A threshold a little above the noise in a column's pull.
            squares = self.rows.design.squares(self.rows.weights)
            size = typical_size(squares[held] / self.units[held] ** 2, np.ones(np.count_nonzero(held)))
            score = weighted_mean(rounded.terms(trial.left_out)[1] ** 2, self.counts)
            strength = 2 * (size * score) ** 0.5 / max(penalty.l1_share, 0.1) or trial.strength
            strength = min(strength, strongest(penalty, trial, 1.0))
            # From a flat fit, a loss that is not convex would let go of every row.
            starts = trial.coef * ~held if rounded.convex else trial.coef
            best = folds.best_strength(rounded, starts, strength, penalty, L1_STRIDE)
        else:
            sizes = (trial.coef[0] * self.units)[held]
            slopes = penalty.terms(penalty.admissible(sizes))[1]
            ratio = np.abs(sizes).sum() / (np.abs(slopes).sum() + TINY) or 1.0
            best = folds.best_strength(rounded, trial.coef, trial.strength * ratio, penalty)
        return best.strength, self.to_design(best)
