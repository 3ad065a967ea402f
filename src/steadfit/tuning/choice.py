"""The loss and its penalty, once the errors are known: the steps of "The loss" in docs/default.md."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from steadfit import rules
from steadfit.arrays import Floats
from steadfit.data.checks import are_whole
from steadfit.links import Identity
from steadfit.losses import Bisquare, Loss, Squared, StudentT
from steadfit.tuning.all_rows import Sound
from steadfit.tuning.families import pilot_family, select_family
from steadfit.tuning.marginals import Marginals
from steadfit.tuning.named import cross_validated, mm_start, penalty_strength, staying_errors, with_parameter
from steadfit.tuning.outliers import Outliers
from steadfit.tuning.sample import sample_size
from steadfit.tuning.scale import related_columns
from steadfit.tuning.selection import Compared, is_skewed, select_loss
from steadfit.tuning.smoothers.base import Smoother, unchanged
from steadfit.tuning.smoothers.folds import HeldOut
from steadfit.tuning.smoothers.trials import Trial, Trials
from steadfit.tuning.spec import Spec
from steadfit.tuning.verdict import Reason
from steadfit.tuning.weighting import Weighted, Weighting, by_precision, by_scale


@dataclass(frozen=True)
class Choice:
    """All that one solve needs."""

    loss: Loss
    strength: float | None = None
    """Of the penalty on the summed loss. None if alpha was given."""
    start: Floats | None = None
    compared: tuple[Compared, ...] = ()
    sigma: float | None = None
    """The noise's scale from which a rule set the loss's parameter."""
    skewed: bool = False
    mean_residual: tuple[float, float] | None = None
    weighting: Weighting | None = None
    """The loss and the strength are for the rows after this."""
    units: Floats | None = None
    """Of the penalty, unless they are those of all rows."""


Fallback = Callable[[], Choice]
"""Squared loss on unweighted rows, in case the default's choice contradicts the plain fit."""


@dataclass(frozen=True)
class Chooser:
    outliers: Outliers
    marginals: Marginals
    sound: Sound
    spec: Spec
    weight: float
    """Of the rows that will be fitted."""

    def choose(
        self, smoother: Smoother, losses: list[Loss | None]
    ) -> tuple[tuple[Choice, ...], Fallback | None]:
        """One choice for each of `losses`, where None asks for the best."""
        spec, weighted = self.spec, None
        if isinstance(spec.link, Identity):
            weighted = self._weighted(smoother)
        else:
            with np.errstate(over="ignore", invalid="ignore"):
                pilot = smoother.under(spec.link, pilot_family(spec.link, self.marginals))
                family, compared = select_family(pilot, self.outliers, self.sound.data, spec)
                smoother = pilot.under(spec.link, family)
            if family:  # Its trials are least squares on Pearson's residuals.
                trials = self._trials(smoother, of_family=True)
                choice = replace(self._named(Squared(), trials), loss=family, compared=compared)
                return (self._with_units(choice, trials, losses[0]),), None

        trials = self._trials(smoother, weighted)
        found = (
            self._named(loss, trials, weighted) if loss else self._best(trials, weighted) for loss in losses
        )
        choices = tuple(self._with_units(choice, trials, losses[0]) for choice in found)
        # A fallback holds every trial in memory, so only a choice that may need it has one.
        if weighted or choices[0].loss != Squared():
            return choices, partial(self._plain, smoother, None if weighted else trials)
        return choices, None

    def _weighted(self, smoother: Smoother) -> Weighted | None:
        """The default follows precisions or s(x). A named loss follows only stated precisions."""
        spec, marginals, keep = self.spec, self.marginals, self.outliers.keep
        sample, dense = marginals.sample, marginals.cells.priorities is None
        if not (spec.divides_by_precision if spec.loss else spec.reject or keep.all()):
            return None
        if are_whole(marginals.weights):
            # A point mass has no size of noise.
            return (
                by_scale(smoother, marginals, keep)
                if dense and not (spec.loss or marginals.tied.any())
                else None
            )
        if spec.weights not in ("precision", "auto"):
            return None
        rows = self.sound.data.sample(max(len(sample.copies), sample_size(1)), spec.seed)
        return by_precision(
            smoother, rows.take(np.flatnonzero(rows.weights)), dense, spec.weights == "precision"
        )

    def _trials(
        self, smoother: Smoother, weighted: Weighted | None = None, of_family: bool = False
    ) -> Trials:
        keep = self.outliers.keep
        if weighted:
            smoother, keep = weighted.smoother, np.ones(len(weighted.smoother.sample.copies), bool)
        return HeldOut.by_blocks(smoother.trials(keep, self.sound.units), of_family)

    def _best(self, trials: Trials, weighted: Weighted | None) -> Choice:
        if self.sound.weight < self.weight * (1 - 1e-12):
            # The loss that is best for the sound rows would be wrecked by the errors that stay.
            return self._named(StudentT(), trials, weighted)
        skewed = is_skewed(trials.plain.left_out, trials.counts)
        # A point mass has no density. Under skewed noise of changing size, other losses miss the mean. And
        # they would weight the rows by that size, where that was just refused.
        only_squared = bool(self.marginals.tied.any()) or (skewed if weighted else self._scale_varies())
        intercepts = 0 if weighted else self.spec.intercepts
        trial, compared = select_loss(trials, intercepts, only_squared, not self.outliers.keep.all())
        choice = self._penalised(trial, trials, weighted)
        return replace(choice, compared=compared, skewed=skewed, mean_residual=trials.mean_residual(trial))

    def _named(self, loss: Loss, trials: Trials, weighted: Weighted | None = None) -> Choice:
        spec, fit = self.spec, self.outliers.verdict.fit
        given = Choice(loss) if loss.rule in (None, "auto") else self._by_rule(loss, trials)
        if given.loss.rule or spec.alpha is None:
            staying = (
                None
                if spec.reject
                else staying_errors(self.outliers, self.marginals.sample.copies, given.loss)
            )
            choice = self._penalised(with_parameter(trials, given.loss, staying), trials, weighted)
        else:
            start = fit.coef if fit.link == spec.link else trials.to_design(trials.plain)
            choice = Choice(given.loss, start=start, weighting=weighted.weighting if weighted else None)
        return replace(choice, start=choice.start if given.start is None else given.start, sigma=given.sigma)

    def _plain(self, smoother: Smoother, trials: Trials | None) -> Choice:
        trials = trials or self._trials(smoother)
        return replace(self._named(Squared(), trials), units=trials.units)

    def _by_rule(self, loss: Loss, trials: Trials) -> Choice:
        """The loss with the number that its rule gives, and a start if the rule found one on the way."""
        spec, start, sigma, fit = self.spec, None, self.outliers.scale, self.outliers.verdict.fit
        if isinstance(loss, Bisquare) and fit.root is not None and fit.expand is unchanged:
            start, sigma = mm_start(self.marginals.sample, fit, spec.intercepts)
        elif loss.rule != "classical" and spec.sigma is None:
            sigma = max(trials.noise_sd(), 1e-6 * sigma)
        sigma = spec.sigma or sigma
        if loss.rule == "cv":
            return Choice(cross_validated(trials, loss, sigma, spec.alpha), start=start, sigma=sigma)
        return Choice(rules.by_rule(loss, sigma, self.weight), start=start, sigma=sigma)

    def _penalised(self, trial: Trial, trials: Trials, weighted: Weighted | None) -> Choice:
        """The trial's loss, with the strength of the penalty unless alpha was given."""
        spec, sample = self.spec, self.marginals.sample
        strength, start = trial.strength, trials.to_design(trial)
        if spec.alpha is None and not spec.tunes_ridge:
            growth = self.weight / (sample.weight_unit * float(sample.copies @ self.outliers.keep))
            strength, start = penalty_strength(trials, trial, spec.penalty, growth)
        strength *= (weighted.smoother.sample if weighted else sample).weight_unit
        weighting = weighted.weighting if weighted else None
        return Choice(trial.loss, strength if spec.alpha is None else None, start, weighting=weighting)

    def _with_units(self, choice: Choice, trials: Trials, asked: Loss | None) -> Choice:
        """Errors that stay in the fit count in a column's unit, unless the loss ignores them."""
        ignored = not choice.loss.convex and (asked is None or Reason.WRONG_CELL in self.outliers.reasons)
        own = self.spec.reject or ignored or not np.array_equal(trials.units, self.sound.units)
        return replace(choice, units=trials.units if own else None)

    def _scale_varies(self) -> bool:
        outliers, marginals = self.outliers, self.marginals
        counts, deviations = (
            marginals.sample.copies * outliers.keep,
            np.where(outliers.keep, outliers.deviations, 0.0),
        )
        return (
            related_columns(deviations, counts, outliers.fitted, marginals.table.rank_terms, 5.0) is not None
        )
