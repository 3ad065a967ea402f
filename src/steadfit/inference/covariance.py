"""The fit without its penalty, and how uncertain its coefficients are."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from steadfit.arrays import Floats, Indices, Mask, weighted_mean
from steadfit.data.rows import Rows, changed, total
from steadfit.inference.correlated import clustered, serial
from steadfit.inference.hessian import (
    AMPLE_ROWS,
    FLAT,
    SAMPLE_ROWS,
    HessianFactor,
    as_squares,
    link_terms,
    refitted,
    rounded,
    spanning,
    unpenalised,
    without_abandoned,
)
from steadfit.inference.keyed import Keyed, groups, periods
from steadfit.inference.results import Reading, Unavailable, Uncertainty
from steadfit.inference.sandwich import Sandwich, ScoreFunction, sandwich
from steadfit.inference.separation import separation
from steadfit.linalg import damped_inverse_root
from steadfit.links import Link
from steadfit.losses import Loss, OneSidedHuber, Power, Squared
from steadfit.losses.families import Family
from steadfit.losses.piecewise import Piecewise
from steadfit.solvers.problem import NormalEquations, Problem, residuals_at
from steadfit.solvers.solve import TOL, solve

SPARE_ROWS = 2
# A loss that was picked for suiting these rows understates its variance by about this many rows' worth.
TUNING_COST = 5.0
LEAST_PERIODS = 3
UNSETTLED = Unavailable("There are no standard errors: the unpenalised fit does not converge.")


@dataclass(frozen=True)
class Approach:
    tuned: bool
    """The loss or its parameter was picked on these very rows."""
    to_mean: bool
    """The intercept aims at the rows' mean, whatever the loss."""
    textbook: bool
    """All rows are taken to have one variance, as in ordinary least squares."""
    weights: Reading = "frequency"


def uncertainty(
    problem: Problem, coef: Floats, restate: Floats, offset: Floats, approach: Approach
) -> Uncertainty | Unavailable:
    """For the coefficients `restate @ coef + offset`, without any constraint on them.

    Errors are clustered if the rows have a `group`, and otherwise serial if they have a `time`.
    """
    if isinstance(problem.loss, Family):
        return _by_pearson(problem, coef, restate, offset, approach)
    if problem.normal and approach.weights == "frequency":
        # Tuning leaves these sums only where rows are many, so that those without weight may be counted too.
        gram, rows, count, squares = problem.normal.gram, problem.data.shape[0], problem.normal.weight, 0.0
    else:
        sums = total(problem.data, partial(_plain_sums, problem.link, coef))
        gram, score, sum_of_squares, rows, count, squares = sums
        problem = replace(
            problem, normal=NormalEquations(problem.data, coef, gram, score, sum_of_squares, count)
        )
    effective = count
    if approach.weights != "frequency" and rows:
        problem = replace(problem, data=changed(problem.data, partial(_rescaled, rows / count)))
        count, effective = rows, count / squares * count  # Kish's effective number of rows.
    kept = spanning(gram)
    if not len(kept) or count < len(kept) + SPARE_ROWS or rows <= len(kept):
        wanted = len(kept) if rows > len(kept) else len(coef)
        return Unavailable(
            f"There are too few rows for standard errors: {rows:,} fitted, and {wanted + SPARE_ROWS:,} "
            f"needed for {wanted:,} coefficients."
        )
    folding = _folding(gram, kept)
    plain = unpenalised(problem)
    plain = plain if len(kept) == len(coef) else plain.on_columns(kept)
    centre = folding @ coef
    if approach.to_mean and isinstance(plain.loss, OneSidedHuber):
        # Its slopes are those of the mean only if the spread is constant, to a degree that no test can show.
        plain = replace(plain, loss=Squared())
    elif approach.tuned:
        plain = replace(plain, loss=_tempered(plain, centre, effective))
    solved = not (approach.tuned or problem.strength or problem.constrained) and plain.loss == problem.loss
    if not (minimum := _at_minimum(plain, centre, solved, approach, effective, min(rows, effective))):
        return UNSETTLED
    centre, found = minimum
    hessian_factor, smooth = found.hessian_factor, found.scores.bending

    known = np.where(_identified(restate, gram, kept, folding), 1.0, np.nan)
    restate = restate[:, kept]
    if isinstance(restated := _restated(found, restate), Unavailable):
        return restated
    covariance, freedom = restated
    covariance *= np.outer(known, known) * (1 + approach.tuned * TUNING_COST / count)
    # Under a high power the few rows that bear on the fit also dominate its variance.
    steep = isinstance(smooth, Power) and float(smooth.power) > 2
    most = (hessian_factor.count - len(kept)) / hessian_factor.unevenness ** (1.5 if steep else 1.0)
    most *= 1.0 if approach.textbook and found.scores.reading != "sampling" else effective / count
    np.fill_diagonal(covariance, np.maximum(covariance.diagonal(), 0.0))
    return Uncertainty(restate @ centre * known + offset, covariance, np.minimum(freedom, most).clip(1.0))


def _at_minimum(
    plain: Problem, centre: Floats, solved: bool, approach: Approach, count: float, rows: float
) -> tuple[Floats, Sandwich] | None:
    """The minimum, which is `centre` if that is `solved`, and the sandwich there. None if the solve fails."""
    ample, found = rows > AMPLE_ROWS * len(centre) and not plain.loss.rough, None
    if (
        ample
        and not solved
        and plain.loss != Squared()
        and (near := _sandwich_at(plain, approach, count, centre))
    ):
        # Among ample rows, a Newton step of under a standard error lands on the minimum.
        centre = near.scores.coef + near.step
        found = near if (near.step**2 <= near.covariance.diagonal()).all() else None
    if not (found or solved):
        if (minimum := _minimum(plain, centre, max(0.2 / count, TOL) if ample else TOL)) is None:
            return None
        centre = minimum
    if found := found or _sandwich_at(plain, approach, count, centre):
        return centre + found.shift * (plain.units == 0), found
    # Where too few rows bear on the fit, as when a tube holds them all, only least squares can be assessed.
    return _at_minimum(replace(plain, loss=Squared()), centre, False, approach, count, rows)


def _minimum(plain: Problem, start: Floats, tol: float = TOL) -> Floats | None:
    solution = solve(plain, start, tol)
    return solution.coef if solution.converged or solution.gap < 1e-6 else None


def _sandwich_at(plain: Problem, approach: Approach, count: float, centre: Floats) -> Sandwich | None:
    """None if no more rows bear on the fit than it has coefficients, which is excused under squared loss."""
    loss, held = plain.loss, without_abandoned(plain, centre)
    smooth = loss if approach.tuned else rounded(held, centre, count, len(centre))
    near = refitted(held, smooth, centre, count)
    hessian_factor = HessianFactor.of(replace(held, loss=smooth), near)
    if loss != Squared() and _bearing(held, near, hessian_factor) < len(centre) + 1:
        return None
    # Only under squared loss does a row's pull shrink with its precision.
    reading = "sampling" if approach.weights == "precision" and smooth != Squared() else approach.weights
    scores = ScoreFunction(loss if loss.convex else smooth, smooth, plain.link, near, reading)
    return sandwich(
        held, scores, hessian_factor, approach.textbook and reading != "sampling", approach.to_mean
    )


def _restated(found: Sandwich, restate: Floats) -> tuple[Floats, Floats] | Unavailable:
    """The covariance, and the degrees of freedom that groups or periods leave."""
    data, some = found.problem.data, found.problem.data.sample(1)
    if some.group is not None:
        if len((keyed := Keyed.of(data, groups)).labels) < 2:
            return Unavailable("There are no standard errors: all fitted rows are in one group.")
        return clustered(keyed, found, restate)
    if some.time is not None:
        if len((keyed := Keyed.of(data, periods(data))).labels) < LEAST_PERIODS:
            return Unavailable(f"Standard errors along a time need {LEAST_PERIODS} different times or more.")
        return serial(keyed, found, restate)
    return restate @ found.covariance @ restate.T, np.full(len(restate), np.inf)


def _by_pearson(
    problem: Problem, coef: Floats, restate: Floats, offset: Floats, approach: Approach
) -> Uncertainty | Unavailable:
    """At its minimum a deviance is least squares on Pearson's residuals, which allows for overdispersion.

    Separated rows are left out, and with them the coefficients that they would send to infinity.
    """
    plain = unpenalised(problem)
    if (minimum := _minimum(plain, coef)) is None:
        return UNSETTLED
    data, coef = plain.data, minimum
    if separated := separation(plain, coef):
        if separated.complete:
            return Unavailable("There are no standard errors: the columns separate the outcomes completely.")
        data = changed(data, separated.without)
    squares = as_squares(replace(plain, data=data), coef)
    return uncertainty(squares, coef, restate, offset, Approach(False, False, False, approach.weights))


def _rescaled(factor: float, rows: Rows) -> Rows:
    return rows.reweighted(rows.weights * factor)


def _plain_sums(link: Link, coef: Floats, rows: Rows) -> tuple:
    residuals, slope = link_terms(rows, link, coef)
    design, weights, weighted = rows.design, rows.weights, rows.weights * residuals
    normal = design.gram(weights * slope * slope), design.rmatvec(weighted), weighted @ residuals
    return *normal, int(np.count_nonzero(weights)), rows.weight, float(weights @ weights)


def _folding(gram: Floats, kept: Indices) -> Floats:
    """Turns coefficients for all columns into ones for the kept columns that predict the same."""
    folding = np.eye(len(gram))[kept]
    if len(rest := np.flatnonzero(~folding.any(axis=0))):
        root, sizes = damped_inverse_root(gram[np.ix_(kept, kept)]), np.sqrt(gram.diagonal())
        shares = root.T @ (root @ gram[np.ix_(kept, rest)])
        folding[:, rest] = shares * (np.abs(shares) * sizes[kept, None] > 1e-6 * sizes[rest])
    return folding


def _identified(restate: Floats, gram: Floats, kept: Indices, folding: Floats) -> Mask:
    """The combinations that do not depend on which of some collinear columns was dropped."""
    change = np.abs(restate[:, kept] @ folding - restate)
    ambiguous = change > 1e-6 * (np.abs(restate[:, kept]) @ np.abs(folding) + np.abs(restate))
    # A constant column has no effect by convention, so it leaves the intercept identified.
    if gram[0, 0]:
        ambiguous[0, gram.diagonal() == 0] = False
    return ~np.asarray(ambiguous.any(axis=1))


def _bearing(problem: Problem, coef: Floats, hessian_factor: HessianFactor) -> float:
    """About how many observations hold the fit in place."""
    loss = problem.loss
    if loss.level_of_y is not None:
        return hessian_factor.count
    share = (hessian_factor.mean_curvature > FLAT) / hessian_factor.unevenness
    if isinstance(loss, Piecewise) and loss.shape.tube:
        rows = problem.data.sample(SAMPLE_ROWS)
        outside = np.abs(residuals_at(rows, problem.link, coef)) >= loss.shape.tube
        share = min(share, weighted_mean(outside.astype(np.float64), rows.weights))
    return share * hessian_factor.count


def _tempered(problem: Problem, coef: Floats, count: float) -> Loss:
    """A tuned loss, eased until enough rows bear on the fit for its variance to be measured honestly."""
    loss, spare = problem.loss, count / len(coef)
    if isinstance(loss, Power) and float(loss.power) > 2:
        power = min(float(loss.power), spare**0.5 - 0.5)
        return replace(loss, power=power) if power > 2 else Squared()
    return rounded(problem, coef, count, len(coef))
