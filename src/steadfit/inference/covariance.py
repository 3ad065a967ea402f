"""The fit behind the table of coefficients, which has no penalty, and how uncertain its contrasts are."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from steadfit.arrays import Floats, Indices, Mask, weighted_mean
from steadfit.data.checks import are_whole
from steadfit.data.rows import Rows, changed, total
from steadfit.inference import correlated, sandwich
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
from steadfit.inference.results import Errors, Reading, Unavailable, Uncertainty
from steadfit.inference.sandwich import Sandwich, ScoreFunction
from steadfit.inference.separation import separation
from steadfit.linalg import damped_inverse_root, symmetrised
from steadfit.links import Link
from steadfit.losses import Power, Squared
from steadfit.losses.families import Bernoulli, Poisson
from steadfit.losses.piecewise import Piecewise
from steadfit.solvers.likelihood import residuals_at
from steadfit.solvers.problem import NormalEquations, Problem
from steadfit.solvers.solve import TOL, solve

SPARE_ROWS = 2
# Shares of known numbers of trials get binomial errors, unless Pearson's χ² is this unlikely.
OVERDISPERSED = 0.05
UNSETTLED = Unavailable("There are no standard errors: the unpenalised fit does not converge.")


@dataclass(frozen=True)
class Approach:
    weights: Reading = "frequency"
    classical: bool = False
    """The rows are taken to be independent, with noise of one size."""
    dispersion: float | None = None
    """That noise's variance at a weight of 1, if it is known."""
    absorbed: int = 0
    """The degrees of freedom of effects that were taken out of the columns beforehand, with the intercept."""


BY_FAMILY = Approach(classical=True, dispersion=1.0)
"""Poisson's or the binomial errors, in which the variance follows from the mean."""


@dataclass(frozen=True)
class PlainFit:
    """An unpenalised, unconstrained fit. Of linearly dependent columns, only those in `kept` are fitted."""

    scores: ScoreFunction
    problem: Problem
    hessian: HessianFactor
    approach: Approach
    centre: Floats
    kept: Indices
    folding: Floats
    """Turns coefficients for all columns into ones for the kept columns that predict the same."""
    gram: Floats
    """XᵀWX of all columns."""

    @property
    def coef(self) -> Floats:
        """For all columns; 0 for one that follows from the others."""
        return np.bincount(self.kept, self.centre, len(self.gram)).astype(float)

    @property
    def root(self) -> Floats:
        """`hessian.root`, with zeros for the columns that were not kept."""
        root = np.zeros((len(self.hessian.root), len(self.gram)))
        root[:, self.kept] = self.hessian.root
        return root

    @property
    def null_space(self) -> Floats:
        """For each column that was dropped, a change of the coefficients that changes no fitted value."""
        changes = np.eye(len(self.gram))
        changes[self.kept] -= self.folding
        return changes

    @property
    def unseen_change(self) -> Floats:
        """A random change in the `null_space`. A contrast that it leaves as it was is identified."""
        sizes = np.sqrt(np.where(self.gram.diagonal() > 0, self.gram.diagonal(), 1.0))
        return self.null_space @ (np.random.default_rng(0).uniform(1, 2, len(sizes)) / sizes)

    @property
    def spare(self) -> float:
        """The residual degrees of freedom, before any absorbed effects take theirs."""
        return self.hessian.count - len(self.kept)

    @cached_property
    def sandwich(self) -> Sandwich:
        if self.approach.classical:
            return sandwich.classical(self.problem, self.scores, self.hessian, self.approach.dispersion)
        return sandwich.robust(self.problem, self.scores, self.hessian)

    def identified(self, contrasts: Floats) -> Mask:
        """Those that do not depend on which of some collinear columns was dropped."""
        own = contrasts[:, self.kept]
        change = np.abs(own @ self.folding - contrasts)
        ambiguous = change > 1e-6 * (np.abs(own) @ np.abs(self.folding) + np.abs(contrasts))
        # A constant column has no effect by convention, so it leaves the intercept identified.
        if self.gram[0, 0] and self.problem.units[0] == 0:
            ambiguous[np.ix_(contrasts[:, 0] != 0, self.gram.diagonal() == 0)] = False
        return ~np.asarray(ambiguous.any(axis=1))

    def uncertainty(self, contrasts: Floats, offset: Floats | float = 0.0) -> Uncertainty | Unavailable:
        """Of `contrasts @ coef + offset`. Errors allow for the rows' groups and time, if they have any."""
        identified, contrasts = self.identified(contrasts), contrasts[:, self.kept]
        found = None if self.approach.classical else correlated.covariance(self.sandwich, contrasts)
        if isinstance(found, Unavailable):
            return found
        covariance, freedom, errors = found or self._of_independent_rows(contrasts)
        spare = self.spare
        covariance *= spare / (spare - self.approach.absorbed) if spare else 1.0
        np.fill_diagonal(covariance, np.maximum(covariance.diagonal(), 0.0))
        centre, freedom = contrasts @ self.centre + offset, np.minimum(freedom, self._most_freedom).clip(1.0)
        whole = Uncertainty(centre, symmetrised(covariance), freedom, errors, round(self.hessian.count))
        return whole.only_where(identified)

    def _of_independent_rows(self, contrasts: Floats) -> tuple[Floats, Floats, Errors]:
        covariance = contrasts @ self.sandwich.covariance @ contrasts.T
        ample = np.full(len(contrasts), np.inf)
        if self.approach.classical:
            return covariance, ample, "family" if self.approach.dispersion else "classical"
        if isinstance(self.scores.smooth, Squared):
            return covariance, self.sandwich.freedom(contrasts), "HC2"
        return covariance, ample, "sandwich"

    @property
    def _most_freedom(self) -> float:
        if self.approach.dispersion:
            return np.inf
        smooth, spare = self.scores.smooth, self.spare - self.approach.absorbed
        if isinstance(smooth, Squared):
            return spare
        if self.approach.weights != "frequency":  # Kish's effective number of rows.
            weights = self.problem.data.sample(SAMPLE_ROWS).with_weight().weights
            spare *= weights.mean() ** 2 / np.mean(weights**2)
        # Under a high power the few rows that bear on the fit also dominate its variance.
        steep = isinstance(smooth, Power) and float(smooth.power) > 2
        return spare / self.hessian.unevenness ** (1.5 if steep else 1.0)


def plain_fit(problem: Problem, start: Floats, approach: Approach) -> PlainFit | Unavailable:
    if problem.loss.is_deviance:
        return _by_pearson(problem, start, approach)
    if problem.normal and approach.weights == "frequency":
        # Tuning leaves these sums only where rows are many, so that those without weight may be counted too.
        gram, rows, count = problem.normal.gram, problem.data.shape[0], problem.normal.weight
    else:
        gram, score, squares, rows, count = total(problem.data, partial(_plain_sums, problem.link, start))
        factor = 1.0 if approach.weights == "frequency" or not rows else rows / count
        data = problem.data if factor == 1 else changed(problem.data, partial(rescaled, factor))
        gram, count = gram * factor, count * factor
        normal = NormalEquations(data, start, gram, score * factor, squares * factor, count)
        problem = replace(problem, data=data, normal=normal)
    kept, spare = spanning(gram), 0 if approach.dispersion else SPARE_ROWS
    if not len(kept) or count < len(kept) + spare - 1e-9 or rows < len(kept) + bool(spare):
        wanted = len(kept) if rows > len(kept) else len(start)
        return Unavailable(
            f"There are too few rows for standard errors: {rows:,} fitted, and {wanted + SPARE_ROWS:,} "
            f"needed for {wanted:,} coefficients."
        )
    folding, plain = _folding(gram, kept), unpenalised(problem)
    plain = plain if len(kept) == len(start) else plain.on_columns(kept)
    # Where too few rows bear on the fit, as when a tube holds them all, only least squares can be assessed.
    for each in (plain, replace(plain, loss=Squared())):
        ample = each.loss != Squared() and not each.loss.rough and rows > AMPLE_ROWS * len(kept)
        if (centre := minimum(each, folding @ start, max(0.2 / count, TOL) if ample else TOL)) is None:
            break
        held = without_abandoned(each, centre)
        smooth = rounded(held, centre, count, len(centre))
        near = refitted(held, smooth, centre, count)
        hessian = HessianFactor.of(replace(held, loss=smooth), near)
        if each.loss == Squared() or _bearing(held, near, hessian) >= len(centre) + 1:
            loss = each.loss if each.loss.convex else smooth
            scores = ScoreFunction(loss, smooth, each.link, near, approach.weights)
            return PlainFit(scores, held, hessian, approach, centre, kept, folding, gram)
    return UNSETTLED


def minimum(plain: Problem, start: Floats, tol: float = TOL) -> Floats | None:
    """None unless the solver came near enough to it for standard errors."""
    solution = solve(plain, start, tol)
    return solution.coef if solution.converged or solution.gap < 1e-6 else None


def _by_pearson(problem: Problem, start: Floats, approach: Approach) -> PlainFit | Unavailable:
    """At its minimum a deviance is least squares on Pearson's residuals, which allows for overdispersion.

    Separated rows are left out, and with them the coefficients that they would send to infinity.
    """
    plain = unpenalised(problem)
    if (coef := minimum(plain, start)) is None:
        return UNSETTLED
    data = plain.data
    if separated := separation(plain, coef):
        if separated.complete:
            return Unavailable("There are no standard errors: the columns separate the outcomes completely.")
        data = changed(data, separated.without)
    squares = as_squares(replace(plain, data=data), coef)
    fixed = approach.classical and isinstance(plain.loss, Poisson | Bernoulli)
    if fixed or (
        isinstance(plain.loss, Bernoulli) and _are_binomial(data.sample(SAMPLE_ROWS), plain.loss, coef)
    ):
        approach = BY_FAMILY
    return plain_fit(squares, coef, approach)


def _are_binomial(rows: Rows, family: Bernoulli, coef: Floats) -> bool:
    """Whether y are shares of as many independent trials as their weights say."""
    from scipy.special import chdtrc

    rows = rows.with_weight()
    y, trials = rows.y, rows.weights
    # Shares are often written with two decimals.
    whole = are_whole(trials) and (np.abs(y * trials - (y * trials).round()) <= 0.0051 * trials).all()
    if not (whole and rows.group is None and rows.time is None and ((y > 0.01) & (y < 0.99)).any()):
        return False
    pearson = family.pearson(y, rows.linear(coef))[0] ** 2 @ trials
    return len(y) <= len(coef) or chdtrc(len(y) - len(coef), pearson) > OVERDISPERSED


def rescaled(factor: float, rows: Rows) -> Rows:
    return rows.reweighted(rows.weights * factor)


def _plain_sums(link: Link, coef: Floats, rows: Rows) -> tuple:
    residuals, slope = link_terms(rows, link, coef)
    design, weights, weighted = rows.design, rows.weights, rows.weights * residuals
    normal = design.gram(weights * slope * slope), design.rmatvec(weighted), weighted @ residuals
    return *normal, int(np.count_nonzero(weights)), rows.weight


def _folding(gram: Floats, kept: Indices) -> Floats:
    folding = np.eye(len(gram))[kept]
    if len(rest := np.flatnonzero(~folding.any(axis=0))):
        root, sizes = damped_inverse_root(gram[np.ix_(kept, kept)]), np.sqrt(gram.diagonal())
        shares = root.T @ (root @ gram[np.ix_(kept, rest)])
        folding[:, rest] = shares * (np.abs(shares) * sizes[kept, None] > 1e-6 * sizes[rest])
    return folding


def _bearing(problem: Problem, coef: Floats, hessian: HessianFactor) -> float:
    """About how many observations hold the fit in place."""
    loss = problem.loss
    if loss.level_of_y is not None:
        return hessian.count
    share = (hessian.mean_curvature > FLAT) / hessian.unevenness
    if isinstance(loss, Piecewise) and loss.shape.tube:
        rows = problem.data.sample(SAMPLE_ROWS)
        outside = np.abs(residuals_at(rows, problem.link, coef)) >= loss.shape.tube
        share = min(share, weighted_mean(outside.astype(np.float64), rows.weights))
    return share * hessian.count
