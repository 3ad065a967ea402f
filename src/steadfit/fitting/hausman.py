"""Tuning may sharpen the plain fit, never contradict it: each slope is compared with the plain one."""

from dataclasses import dataclass, replace
from functools import partial
from statistics import NormalDist

import numpy as np

from steadfit.arrays import TINY, Floats, Indices, Mask, weighted_mean
from steadfit.data.rows import changed, total
from steadfit.fitting.settings import Settings
from steadfit.inference.covariance import Approach, PlainFit, plain_fit, rescaled
from steadfit.inference.hessian import as_squares
from steadfit.inference.results import Uncertainty
from steadfit.linalg import damped_inverse_root
from steadfit.solvers.likelihood import residuals_at
from steadfit.solvers.problem import SCALE_SAMPLE, Problem
from steadfit.tuning.smoothers.reml import Sums, grouped_ridge
from steadfit.tuning.weighting import Weighting

# How often chance alone may part some slope of a sound tuned fit from the plain one.
FALSE_ALARMS = 0.005
# A slope is held by a pseudo-observation with this many times the information that the rows have on it.
FIRMNESS = 1e4


@dataclass(frozen=True)
class Comparison:
    """The plain fit, and the slopes and contrasts of levels on which other fits must agree with it."""

    plain: PlainFit
    slopes: Floats
    expected: Floats
    """The standard errors of the plain slopes, if the noise is as the tuned fit takes it to be."""
    weight_unit: float

    @classmethod
    def of(
        cls, table: Problem, coef: Floats, weighting: Weighting | None, slopes: Floats, weight_unit: float
    ) -> "Comparison | None":
        """`table` is the plain problem, in which `weight_unit` is one observation. None if it has no answer.

        Under a link, one Newton step from the tuned `coef` stands for the plain fit.
        """
        squares = table if table.linear else as_squares(table, coef)
        if weight_unit != 1:
            squares = replace(squares, data=changed(squares.data, partial(rescaled, 1 / weight_unit)))
        if not isinstance(plain := plain_fit(squares, coef, Approach()), PlainFit):
            return None
        slopes, rows = slopes[plain.identified(slopes)], table.data.sample(SCALE_SAMPLE)
        known = table.loss.dispersion(rows.y)
        classical = replace(plain, approach=Approach(classical=True, dispersion=known)).sandwich
        directions = slopes[:, plain.kept] @ plain.hessian.root.T
        variances = classical.pooled * np.sum(directions**2, axis=1)
        if weighting and weighting.scale:  # A slope may rest on rows that are noisier than most.
            white = plain.hessian.root @ rows.design.to_array().T[plain.kept]
            shares, sizes = (directions @ white) ** 2 * rows.weights, weighting.sizes(rows)
            noise = weighted_mean((residuals_at(rows, table.link, coef) / sizes) ** 2, rows.weights)
            relative = noise * (shares @ sizes**2) / (shares.sum(axis=1) + TINY)
            variances = relative * np.sum(directions**2, axis=1)
        return cls(plain, slopes, np.sqrt(variances), weight_unit)

    def contradicted(self, coef: Floats, standard: Floats | None = None) -> Mask:
        """The slopes that differ from the `standard`'s, by default the plain ones, by more than chance.

        The difference from a more efficient estimate varies at most as the plain one does (Hausman). It must
        be too large for the robust errors too, which allow for groups and for few degrees of freedom.
        """
        values = self.slopes @ (self.plain.coef if standard is None else standard)
        differences, chance = np.abs(self.slopes @ coef - values), _chance(len(values))
        found = beyond_chance(differences, self.expected, values)
        if found.any() and isinstance(robust := self.plain.uncertainty(self.slopes[found]), Uncertainty):
            from scipy.special import stdtrit

            found[found] = differences[found] > -stdtrit(robust.freedom, chance) * robust.standard_errors
        return found


def beyond_chance(differences: Floats, errors: Floats, slopes: Floats) -> Mask:
    """Two-sided z tests with Bonferroni's correction. The last digits of a slope do not count."""
    critical = -NormalDist().inv_cdf(_chance(len(slopes)))
    return differences > np.maximum(critical * errors, 1e-6 * np.abs(slopes))


def _chance(tests: int) -> float:
    return FALSE_ALARMS / 2 / max(tests, 1)


def holding_slopes(
    comparison: Comparison, problem: Problem, coef: Floats, settings: Settings, groups: Indices
) -> tuple[Problem, Floats]:
    """The ridge fit with each slope that contradicts the plain one held at the plain value.

    The strengths are tuned again. So levels whose effects go with a slope, as in a panel, are still pooled,
    but around what that slope leaves of them. This does the work of Mundlak's level means.
    """
    if not (held := comparison.contradicted(coef)).any():
        return problem, coef
    (sums,) = total(as_squares(problem, coef).data, lambda rows: [Sums.of(rows)])
    scales, plain = np.where(problem.units > 0, problem.units, 1.0), comparison.plain
    sums = replace(sums, count=sums.count / comparison.weight_unit)
    strengths = np.where(problem.units > 0, problem.strength, 0.0)
    while True:
        slopes = comparison.slopes[held]
        spreads = np.sum((slopes[:, plain.kept] @ plain.hessian.root.T) ** 2, axis=1)
        pins = slopes * np.sqrt(FIRMNESS * comparison.weight_unit / spreads)[:, None]
        values = pins @ plain.coef
        pinned = (sums + Sums(pins.T @ pins, values @ pins, float(values @ values), 0.0)).in_units(scales)
        if problem.strength:
            strengths = grouped_ridge(
                pinned, settings.intercepts, groups, strengths, settings.curves
            ).strengths
        root = damped_inverse_root(pinned.gram + np.diag(strengths))
        coef = (root @ pinned.score) @ root / scales
        if not (further := comparison.contradicted(coef) & ~held).any():
            break
        held |= further
    units = problem.units * np.sqrt(strengths / problem.strength) if problem.strength else problem.units
    return replace(problem, units=units), coef
