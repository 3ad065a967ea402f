"""Fitting a target of which some values are limits.

Tuning and the diagnostics need a value in every row. They get the rows completed: on the law's scale, with a
value drawn beyond each limit. No coefficient or standard error rests on those draws.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import cast

import numpy as np

from steadfit.arrays import TINY, Floats, Mask, typical_sd
from steadfit.data.rows import Rows
from steadfit.fitting.estimate import Estimate
from steadfit.fitting.inputs import Prepared
from steadfit.fitting.settings import Settings
from steadfit.fitting.training import Training
from steadfit.inference.left_out import Neighbourhood
from steadfit.links import Identity, Link, Log
from steadfit.losses import Censored, Squared, StudentT
from steadfit.losses.censored import LAWS, OF_LOGARITHM
from steadfit.settings import DomainError
from steadfit.solvers.censored import solve_with_scale
from steadfit.solvers.likelihood import CensoredLikelihood
from steadfit.solvers.problem import Problem
from steadfit.solvers.solution import Solution
from steadfit.solvers.solve import solve
from steadfit.terms.resistant import sound_range
from steadfit.tuning.choice import Choice
from steadfit.tuning.selection import Compared
from steadfit.tuning.tune import Tuned, is_too_wide

FEWEST_OBSERVED = 3
# Measured rows from which the pilot is fitted, and the law chosen.
PILOT_ROWS, LAW_ROWS, ROUGH_TOL = 600, 3000, 1e-5
# Another law must beat the Gaussian by so many nats. The log scale changes what the coefficients mean, so it
# must also gain this much in each row.
CLEAR_GAIN, LOG_GAIN = 3.0, 0.02
# Lest gross errors decide the scale, a row's gain is capped, and one that costs this many nats is left out.
MOST_NATS, FAR = 2.0, 6.5
GOLDEN = (5**0.5 - 1) / 2


@dataclass(frozen=True, kw_only=True)
class CensoredTraining(Training):
    stand_in: Training
    """Least squares on the rows as a pilot completed them. It gives the gross errors and the penalty."""

    @cached_property
    def completed(self) -> Training:
        """With this fit's coefficients, and values drawn from its law."""
        estimate, other = self.estimate, self.stand_in.estimate
        assert isinstance(self.rows, Rows)
        rows = completed(self.rows, estimate.problem, estimate.coef)
        fitted = rows.with_weight()
        problem = replace(other.problem, data=fitted.reweighted(_rows(estimate.problem).weights))
        found = [replace(other, problem=problem, solution=estimate.solution)]
        settings = replace(self.stand_in.settings, reject=self.settings.reject)
        return replace(self.stand_in, settings=settings, rows=rows, fitted=fitted, estimates=found)

    @cached_property
    def neighbourhoods(self) -> list[Neighbourhood]:
        return self.completed.neighbourhoods

    @cached_property
    def scale(self) -> float:
        return float(_likelihood(self.estimate.problem).loss.scale)


def with_censoring(
    data: Prepared, settings: Settings, train: Callable[[Prepared, Settings], Training]
) -> CensoredTraining:
    """`train` is the ordinary fit."""
    named, link = named_law(settings)
    given = _checked(data, link)
    pilot, coef = _pilot(given, link, settings)
    if (
        named is None
        and isinstance(link, Identity)
        and (given.y + data.origin.y)[given.weights > 0].min() > 0
    ):
        amounts = replace(given, y=given.y + data.origin.y)
        other, other_coef = _pilot(amounts, Log(), settings)
        if _logs_fit_better((pilot, coef), (other, other_coef)):
            given, pilot, coef, link = amounts, other, other_coef, other.link
            data = replace(data, origin=replace(data.origin, y=0.0))
    # Gaussian draws, since the pilot's long tails would pass for errors.
    drawn = completed(given, replace(pilot, loss=Censored(scale=_likelihood(pilot).loss.scale)), coef)
    resistant = settings.reject or not (named and named.convex)
    plain = replace(settings, loss=Squared(), link=Identity(), reject=resistant)
    stand_in = train(replace(data, rows=drawn, weighted=drawn.with_weight()), plain)

    fitted, start = given.with_weight(), stand_in.estimate
    kept = fitted.reweighted(fitted.weights * _sound(stand_in)) if settings.reject else fitted
    problem = replace(start.problem, data=kept, link=link, loss=pilot.loss)
    coef, compared = start.coef, tuple[Compared, ...]()
    if named is None:
        settings.progress("Choosing the law")
        few = problem.on_sample(min(_enough(kept, LAW_ROWS), len(kept.y)))
        named, compared, _ = likeliest(few, coef)
    problem, solution = solved(replace(problem, loss=named), coef, settings.tol, settings.max_iter)
    compared = tuple(replace(row, loss=problem.loss) if row.loss == named else row for row in compared)
    return CensoredTraining(
        replace(stand_in.settings, loss=named, link=link, reject=settings.reject),
        data.origin,
        given,
        fitted,
        [Estimate(problem, solution, start.alpha, Choice(problem.loss, None, compared=compared))],
        partial(_tuned, stand_in, fitted),
        data.identifiers,
        stand_in=stand_in,
    )


def completed(rows: Rows, problem: Problem, coef: Floats) -> Rows:
    """Steps of the golden ratio spread the draws more evenly over each tail than chance would."""
    loss, linear = problem.loss, rows.linear(coef)
    assert isinstance(loss, Censored) and rows.censored is not None
    u, at = _likelihood(problem).misses(rows, coef) / float(loss.scale), np.flatnonzero(rows.censored)
    u[at] = loss.beyond(u[at], rows.censored[at], (0.5 + GOLDEN * np.arange(len(at))) % 1)
    return replace(rows, y=linear + float(loss.scale) * u, censored=None)


def named_law(settings: Settings) -> tuple[Censored | None, Link]:
    loss, link = settings.loss, settings.link
    if isinstance(loss, StudentT):
        loss = Censored("student_t", loss.scale, 4.0 if loss.df == "auto" else float(loss.df))
    loss = Censored() if isinstance(loss, Squared) else loss
    if not (isinstance(loss, Censored | None) and isinstance(link, Identity | Log)):
        raise ValueError(
            'A censored target needs a law of the noise: the loss "auto", "squared", "student_t" or '
            "Censored(law), under the identity or the log link."
        )
    return (loss and replace(loss, law=OF_LOGARITHM.get(loss.law, loss.law))), link


def _checked(data: Prepared, link: Link) -> Rows:
    rows = data.rows
    if (
        not isinstance(rows, Rows)
        or is_too_wide(rows)
        or rows.offset is not None
        or rows.second_group is not None
    ):
        raise ValueError(
            "A censored target needs its rows in memory, and takes no exposure, no second grouping and no "
            "wide sparse matrix."
        )
    sides = np.zeros(len(rows.y)) if rows.censored is None else rows.censored
    check_measured(rows.weights * (sides == 0) > 0, FEWEST_OBSERVED)
    if isinstance(link, Log) and len(wrong := np.flatnonzero((rows.y <= 0) & (rows.weights > 0))):
        raise DomainError(
            f"On the log scale y must be above zero, but it is {rows.y[wrong[0]]:g}", int(wrong[0])
        )
    return replace(rows, censored=sides)


def check_measured(measured: Mask, fewest: int) -> None:
    if (count := np.count_nonzero(measured)) < fewest:
        what = f"Only {count} of the targets are not" if count else "Every target is"
        raise ValueError(f"{what} censored. A fit needs {fewest} or more that were measured.")


def _pilot(given: Rows, link: Link, settings: Settings) -> tuple[Problem, Floats]:
    """Under Student's t, which withstands wrong targets, on a sample without the rows that have far cells."""
    rows = given.with_weight().sample(_enough(given, PILOT_ROWS), settings.seed)
    near = ~rows.design.outside(*sound_range(np.sort(rows.design.to_array(), axis=0)))
    rows = rows.take(np.flatnonzero(near)) if near.mean() > 0.7 else rows
    y = np.log(rows.y) if isinstance(link, Log) else rows.y
    y = y.clip(*sound_range(np.sort(y)[:, None]))
    # A slight ridge keeps a level finite whose rows are all censored. Columns that could fit
    # half the measured rows exactly need a real one, or Student's scale falls to 0.
    ridge = rows.shape[1] if rows.shape[1] > max(np.sum(rows.censored == 0) / 2, 5) else 1e-3
    plain = Problem(replace(rows, y=y), Squared(), ridge * float(rows.weights.mean()), settings.units(rows))
    problem = replace(plain, data=rows, loss=Censored("student_t"), link=link)
    problem, solution = solved(problem, solve(plain).coef, ROUGH_TOL, 50)
    return problem, solution.coef


def _enough(rows: Rows, measured: int) -> int:
    """The size of a sample with about so many measured rows, and five for each column."""
    return int(max(measured, 5 * rows.shape[1]) / np.mean(rows.censored == 0))


def solved(problem: Problem, coef: Floats, tol: float, max_iter: int) -> tuple[Problem, Solution]:
    loss, rows = _likelihood(problem).loss, _rows(problem)
    if loss.scale != "auto":
        return problem, solve(problem, coef, tol, max_iter)
    misses = _likelihood(problem).misses(rows, coef)
    misses[np.sign(misses) == -cast(Floats, rows.censored)] = 0.0
    # No row may start far out in a light tail, which for an extreme-value law falls doubly exponentially.
    scale = max(typical_sd(misses, rows.weights), loss.convex * np.abs(misses).max() / 10)
    return solve_with_scale(replace(problem, loss=replace(loss, scale=scale or TINY)), coef, tol, max_iter)


def _costs(problem: Problem, coef: Floats) -> Floats:
    """Minus each row's log-likelihood, as a density of y itself."""
    rows, likelihood = _rows(problem), _likelihood(problem)
    stretch = likelihood.loss.scale * (1.0 if problem.linear else np.where(rows.weights > 0, rows.y, 1.0))
    return likelihood.standardised(rows, coef)[1] + (rows.censored == 0) * np.log(stretch)


def _rows(problem: Problem) -> Rows:
    return cast(Rows, problem.data)


def _likelihood(problem: Problem) -> CensoredLikelihood:
    return cast(CensoredLikelihood, problem.likelihood)


def _logs_fit_better(*pilots: tuple[Problem, Floats]) -> bool:
    """The likeliest law of ln y against that of y, without the rows that are far off on both scales."""
    rows = _rows(pilots[0][0])
    weights = rows.weights * np.any(
        [_likelihood(each).standardised(_rows(each), coef)[1] < FAR for each, coef in pilots], axis=0
    )
    plain, logged = (
        likeliest(replace(each, data=_rows(each).reweighted(weights)), coef)[2] for each, coef in pilots
    )
    gains = weights * (plain - logged).clip(-MOST_NATS, MOST_NATS)
    return bool(gains.sum() > CLEAR_GAIN + LOG_GAIN * weights.sum())


def likeliest(problem: Problem, coef: Floats) -> tuple[Censored, tuple[Compared, ...], Floats]:
    """With the least `_costs` of any. Each law has a mean of 0, so that the intercept keeps its meaning."""
    laws = [Censored(law, centred=True) for law in LAWS]
    fits = (solved(replace(problem, loss=law), coef, ROUGH_TOL, 50) for law in laws)
    costs = np.array([_costs(found, solution.coef) for found, solution in fits])
    gains = (costs[0] - costs) @ _rows(problem).weights
    compared = tuple(
        Compared(law, 1.0, gain, 1.0, True) for law, gain in zip(laws, gains.tolist(), strict=True)
    )
    return laws[int(gains.argmax()) if gains.max() > CLEAR_GAIN else 0], compared, costs[gains.argmax()]


def _sound(stand_in: Training) -> Mask:
    mask = stand_in.tuned.sound.mask
    assert mask is not None
    return mask


def _tuned(stand_in: Training, fitted: Rows) -> Tuned:
    tuned = stand_in.tuned
    sound = fitted.reweighted(fitted.weights * _sound(stand_in))
    return replace(tuned, sound=replace(tuned.sound, data=sound, sums=None))
