"""Tuning and solving for sparse X that is too wide for a dense sample."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from steadfit import rules
from steadfit.arrays import Floats, Mask, weighted_mean
from steadfit.data.rows import Rows
from steadfit.links import Identity
from steadfit.losses import Loss, Power, Squared
from steadfit.model.estimate import Estimate, estimates
from steadfit.model.inputs import Prepared
from steadfit.model.settings import Settings
from steadfit.model.training import Training
from steadfit.penalties import L2
from steadfit.solvers.problem import Problem
from steadfit.solvers.solve import solve
from steadfit.tuning.held_out import HeldOutBench
from steadfit.tuning.named import settle
from steadfit.tuning.selection import Choice, select_loss
from steadfit.tuning.space import Space
from steadfit.tuning.survey import Survey
from steadfit.tuning.wide_gross import WideVerdict, find_wide_errors

# Lower powers take many times as long as a power of exactly 1, for much the same fit.
LEAST_POWER = 1.15


@dataclass(frozen=True)
class WideSurvey:
    rows: Rows
    space: Space

    @cached_property
    def verdict(self) -> WideVerdict:
        return find_wide_errors(self.rows, self.space)

    @cached_property
    def bench(self) -> HeldOutBench:
        return HeldOutBench(self.verdict.folds, self.verdict.ridge, 1e-6 * self.verdict.scale)

    def estimate(self, settings: Settings) -> Estimate:
        loss, alpha = settings.loss, settings.alpha
        tunes = loss is None or loss.rule or alpha is None
        rows, start, shift, compared = self.rows, None, 0.0, Choice.compared
        if tunes or settings.reject or not (loss and loss.convex and isinstance(settings.link, Identity)):
            settings.progress("Looking for gross errors")
            start = self.verdict.ridge.coefs.mean(axis=0)
            rows = self.verdict.folds.rows if settings.reject else rows
        if loss is not None and loss.rule not in (None, "auto"):
            loss = self._by_rule(loss, settings, rows.weight)
        if loss is None or loss.rule or alpha is None:
            settings.progress("Choosing the loss and the penalty")
            choice = (
                select_loss(self.bench, self.space.free) if loss is None else self._settled(loss, settings)
            )
            trial, compared = choice.trial, choice.compared
            if alpha is None and settings.penalty != L2():
                trial = self.bench.under_penalty(trial, settings.penalty)
            loss, start = trial.loss, trial.coef.mean(axis=0)
            alpha = trial.strength / rows.weight if alpha is None else alpha
            if settings.loss is None and settings.fit_intercept and not isinstance(loss, Squared):
                shift = self.bench.shift_to_mean(trial)
        # A redescending loss ignores rows with far cells, so they must not inflate a column's penalty.
        units = self.verdict.folds.units if settings.reject or not loss.convex else self.space.units(rows)
        settings.progress("Solving")
        problem = Problem(rows, loss, alpha * rows.weight, units, settings.penalty, settings.link)
        return Estimate(
            problem, solve(problem, start, settings.tol, settings.max_iter), alpha, shift, compared
        )

    def _by_rule(self, loss: Loss, settings: Settings, weight: float) -> Loss:
        verdict = self.verdict
        spread = weighted_mean((verdict.deviations * verdict.sound) ** 2, verdict.folds.rows.weights) ** 0.5
        sigma = settings.sigma or (verdict.scale if loss.rule == "classical" else spread or verdict.scale)
        if loss.rule == "cv":
            return self.bench.cross_validated(loss, sigma, settings.alpha)
        return rules.by_rule(loss, sigma, weight)

    def _settled(self, loss: Loss, settings: Settings) -> Choice:
        """Gross errors that stay in the fit have a say, as if they lay just beyond the fence."""
        verdict, deal = self.verdict, self.verdict.folds.deal
        dealt = deal.distinct[np.arange(len(deal.distinct)) % deal.folds < len(deal.used)]
        staying = verdict.deviations[dealt[~verdict.sound[dealt] & (not settings.reject)]]
        fence = verdict.limits.fence
        say = staying.clip(1.5 * fence.low, 1.5 * fence.high), np.ones(len(staying))
        choice = settle(self.bench, loss, say)
        found = choice.trial.loss
        if loss.rule and isinstance(found, Power) and float(found.power) < LEAST_POWER:
            return settle(self.bench, replace(found, power=1.0), say)
        return choice


@dataclass(frozen=True)
class WideTraining(Training):
    wide: WideSurvey

    @classmethod
    def of(cls, data: Prepared, settings: Settings) -> "WideTraining":
        assert isinstance(data.weighted, Rows)
        wide, survey = WideSurvey(data.weighted, settings.space), Survey(data.weighted, settings.space)
        return cls(settings, data.origin, data.rows, survey, estimates(survey, settings, wide.estimate), wide)

    @cached_property
    def scale(self) -> float:
        return self.wide.verdict.scale

    @cached_property
    def resistant_coef(self) -> Floats:
        return self.wide.verdict.ridge.coefs.mean(axis=0)

    @cached_property
    def sound_mask(self) -> Mask:
        rows, verdict = self.rows, self.wide.verdict
        assert isinstance(rows, Rows)
        fitted = self.settings.link.predict(rows.design.matvec(self.resistant_coef))
        mask = verdict.limits.fractions(rows.y - fitted, fitted) <= 1
        mask[rows.weights > 0] = verdict.sound
        return mask
