"""Diagnostics from a fit's training rows. Each is computed when it is first needed."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from steadfit.arrays import Floats, Mask
from steadfit.data.rows import Rows, changed
from steadfit.inference.band import Band, calibrated
from steadfit.inference.columns import Profile
from steadfit.inference.covariance import Approach, uncertainty
from steadfit.inference.left_out import LeftOut, Neighbourhood, by_curvature, by_folds, robustness_weights
from steadfit.inference.results import Counts, Noise, Ranges, Structure, Unavailable, Uncertainty
from steadfit.inference.stiffness import MOST_COLUMNS, link_terms, spreads, too_wide
from steadfit.inference.suspects import Inquiry, Suspects
from steadfit.links import Link
from steadfit.losses import Loss, Squared
from steadfit.model.estimate import Estimate
from steadfit.model.structure import dated, structure_of, with_time
from steadfit.model.training import Training
from steadfit.solvers.problem import Problem
from steadfit.solvers.reduction import is_flat
from steadfit.terms.encoding import Encoding
from steadfit.tuning.weighting import Weighting, weighted

Expand = Callable[[Rows], Rows]


@dataclass(frozen=True)
class RowResults:
    """One entry for each of the caller's rows. Several levels give the first three one column each."""

    fitted: Floats
    residuals: Floats
    robustness_weights: Floats
    inlier_mask: Mask


@dataclass(frozen=True)
class Diagnosis:
    training: Training
    expand: Expand
    """From the input columns to the design that was solved."""
    encoding: Encoding | None

    @cached_property
    def structure(self) -> Structure:
        return structure_of(self.training, self.encoding)

    def _problem(self, estimate: Estimate) -> Problem:
        """With the time that was found, if any."""
        date = self.structure.date
        return (
            estimate.problem if date is None else dated(estimate.problem, self.training.settings.free + date)
        )

    @cached_property
    def _around(self) -> list[Neighbourhood]:
        return [
            Neighbourhood(found.problem, found.solution.coef, found.choice.weighting)
            for found in self.training.estimates
        ]

    @cached_property
    def _profiles(self) -> tuple[Profile, int, float]:
        sound, rows, weights = zip(*self.training.visit(_profile), strict=True)
        return Profile.joined(sound), sum(rows), sum(weights)

    @property
    def sound_profile(self) -> Profile:
        return self._profiles[0]

    @property
    def scale(self) -> float:
        return self.training.scale

    @property
    def counts(self) -> Counts:
        sound, rows, weight = self._profiles
        return Counts(rows, weight, rows - sound.rows, self.training.settings.reject)

    @property
    def ranges(self) -> Ranges:
        sound, origin = self._profiles[0], self.training.origin
        return Ranges(sound.low[origin.intercept :] + origin.x, sound.high[origin.intercept :] + origin.x)

    @cached_property
    def left_out(self) -> LeftOut:
        around, coef = (
            self._around[self.training.central],
            self.training.estimates[self.training.central].coef,
        )
        data = around.problem.data
        # Ten fits in the span of few rows cost far less than one Hessian of many columns.
        refit = too_wide(data) or (is_flat(data) and self.training.rows.shape[1] > max(500, data.shape[0]))
        sound, structure = self.training.sound_rows, self.structure
        if structure.date is not None:
            sound = changed(sound, partial(with_time, self.training.settings.free + structure.date))
        leave_out = by_folds if refit or structure.groups or structure.timed else by_curvature
        left_out = leave_out(around, coef, sound, self.expand, structure.weights == "precision")
        return left_out.charged(self.training.tuning_cost, self.training.optimism)

    @cached_property
    def _calibration(self) -> tuple[Band | Unavailable, Noise]:
        estimate = self.training.estimates[self.training.central]
        return calibrated(
            self.left_out,
            estimate.coef,
            estimate.problem.link,
            estimate.problem.loss,
            self.training.origin.intercept,
        )

    @property
    def band(self) -> Band | Unavailable:
        return self._calibration[0]

    @property
    def noise(self) -> Noise:
        return self._calibration[1]

    @cached_property
    def suspects(self) -> Suspects:
        training = self.training
        estimate = training.estimates[self.training.central]
        loss = estimate.problem.loss
        trusted = (training.settings.reject or loss.bounded) and loss.level_of_y is None
        rule, targets = training.tuned.sound.rule, training.rows.sample(2000).y
        expect = (
            partial(_fitted, self.expand, training.settings.link, estimate.coef)
            if trusted
            else rule.fit.predict
        )
        inquiry = Inquiry(expect, *self._profiles[:2], self.scale, rule, training.origin.y, targets)
        if not (self.counts.suspects or len(inquiry.plain_codes)):
            return Suspects(0, (), None)
        return inquiry.conclude(training.visit(inquiry.examine), training.origin.x)

    def uncertainty(self, restate: Callable[[Floats], Floats]) -> Uncertainty | Unavailable:
        """`restate` turns design coefficients, along the first axis, into those that the caller sees."""
        estimates, origin, settings = self.training.estimates, self.training.origin, self.training.settings
        if too_wide(estimates[0].problem.data):
            return Unavailable(f"Standard errors are not computed for more than {MOST_COLUMNS:,} columns.")
        identity = np.eye(len(estimates[0].coef))
        matrix, offset = restate(identity), origin.y * identity[0]
        weighting = estimates[0].choice.weighting
        approach = Approach(
            tuned=settings.loss is None or settings.loss.rule in ("auto", "cv"),
            to_mean=settings.loss is None and origin.intercept and not weighting,
            textbook=settings.loss == Squared() and settings.alpha == 0,
            weights="frequency" if weighting else self.structure.weights or "frequency",
        )
        found, within = [], self.training.within
        for each in estimates:
            problem, rest = (
                self._undoubted(self._problem(each)),
                (each.solution.coef, matrix, offset, approach),
            )
            found.append(
                within.uncertainty(problem, weighting, *rest)
                if within
                else uncertainty(weighted(problem, weighting), *rest)
            )
        levels = [each for each in found if isinstance(each, Uncertainty)]
        if len(levels) < len(found):
            return next(each for each in found if isinstance(each, Unavailable))
        if not self.training.several_levels:
            return levels[0]
        return Uncertainty(
            *map(np.array, zip(*((u.centre, u.covariance, u.freedom) for u in levels), strict=True))
        )

    def _undoubted(self, problem: Problem) -> Problem:
        """A far cell in a column of small effect cannot be shown to be wrong, yet would feign precision."""
        training = self.training
        if training.settings.loss is not None:
            return problem
        cells = training.tuned.sound.rule.cells
        if problem.normal:  # Which only the sound rows have, on their input columns.
            sound = self.sound_profile
            if (sound.low >= cells.low).all() and (sound.high <= cells.high).all():
                return problem
        rows = problem.data.sample(2000)
        if rows.design.outside(cells.low, cells.high).mean() > 0.25:
            return problem  # So many are a feature of the data.
        return replace(problem, data=problem.data.transformed(partial(_within, cells.low, cells.high)))

    @cached_property
    def per_row(self) -> RowResults:
        training = self.training
        coefs = np.array([estimate.coef for estimate in training.estimates])
        blocks = training.visit(
            partial(
                _row_results,
                self.expand,
                training.settings.link,
                coefs,
                training.estimates[0].choice.weighting,
            )
        )
        fitted, y, mask, sizes = map(np.concatenate, zip(*blocks, strict=True))
        weights = np.column_stack(
            [
                robustness_weights(around, (y - at) / sizes, mask)
                for around, at in zip(self._around, fitted.T, strict=True)
            ]
        )
        if training.settings.reject:
            weights[~mask] = 0.0
        if training.several_levels:
            fitted = uncrossed(fitted, [each.problem.loss.level_of_y or 0.5 for each in training.estimates])
            return RowResults(fitted + training.origin.y, y[:, None] - fitted, weights, mask)
        return RowResults(fitted[:, 0] + training.origin.y, y - fitted[:, 0], weights[:, 0], mask)

    @cached_property
    def leverage(self) -> Floats | Unavailable:
        around, training = self._around[self.training.central], self.training
        if too_wide(around.problem.data):
            return Unavailable(f"Leverage is not computed for more than {MOST_COLUMNS:,} columns.")
        root = around.stiffness.root * around.stiffness.factor**0.5
        problem, reject = around.problem, training.settings.reject
        function = partial(
            _leverage, self.expand, problem.link, problem.loss, around.weighting, around.near, root, reject
        )
        return np.concatenate(list(training.visit(function)))


def uncrossed(predictions: Floats, levels: list[float]) -> Floats:
    """Sorting each row never takes it further from the true, ordered levels."""
    return np.sort(predictions, axis=1)[:, np.argsort(np.argsort(levels))]


def _profile(rows: Rows, sound: Mask) -> tuple[Profile, int, float]:
    return Profile.of(rows, sound), int(np.count_nonzero(rows.weights)), float(rows.weights.sum())


def _within(low: Floats, high: Floats, rows: Rows) -> Rows:
    return rows.reweighted(rows.weights * ~rows.design.outside(low, high))


def _fitted(expand: Expand, link: Link, coef: Floats, rows: Rows) -> Floats:
    return link.predict(expand(rows).linear(coef))


def _row_results(
    expand: Expand, link: Link, coefs: Floats, weighting: Weighting | None, rows: Rows, sound: Mask
) -> tuple:
    rows = expand(rows)
    sizes = weighting.sizes(rows) if weighting else np.ones(len(sound))
    return np.column_stack([link.predict(rows.linear(coef)) for coef in coefs]), rows.y, sound, sizes


def _leverage(
    expand: Expand,
    link: Link,
    loss: Loss,
    weighting: Weighting | None,
    coef: Floats,
    root: Floats,
    reject: bool,
    rows: Rows,
    sound: Mask,
) -> Floats:
    """The diagonal of the hat matrix. A row that was set aside has the leverage it would have if let in."""
    rows = weighting(expand(rows)) if weighting else expand(rows)
    with np.errstate(over="ignore", invalid="ignore"):
        hat = rows.weights * spreads(rows.design, root) * link_terms(rows, link, coef, loss)[1] ** 2
    hat = np.where(rows.weights > 0, hat, 0.0)
    return np.where(sound | (not reject), np.minimum(hat, 1.0), 1 - 1 / (1 + hat))
