"""Rows with the columns of their coded levels, and the working responses of a fit to them (as in IRLS)."""

from dataclasses import replace
from functools import partial

import numpy as np

from steadfit.arrays import Floats, weighted_mean
from steadfit.data.coded import in_full, with_blocks
from steadfit.data.rows import Rows, Source, changed
from steadfit.inference.hessian import (
    FLAT,
    SAMPLE_ROWS,
    link_terms,
    refitted,
    rounded,
    without_abandoned,
)
from steadfit.inference.sandwich import POOLING
from steadfit.links import Link
from steadfit.losses import Loss
from steadfit.solvers.likelihood import residuals_at
from steadfit.solvers.problem import Problem, linearised, without_offset
from steadfit.tuning.weighting import Weighting

# A row whose variance under a family has fallen this far below the usual is separated: its level has run off.
SEPARATED = 1e-6


def whole_rows(weighting: Weighting | None, beside_effects: bool, rows: Rows) -> Rows:
    """On the whole design, and weighted. The effects stay in the offset only if asked."""
    whole = with_blocks(rows) if beside_effects else in_full(rows)
    if not weighting:
        return whole
    factors, whole = 1 / weighting.sizes(rows), without_offset(whole)
    weights = rows.weights if weighting.scale else np.sign(rows.weights)
    return replace(whole, design=whole.design.scaled(factors), y=whole.y * factors, weights=weights)


def working_squares(problem: Problem, coef: Floats) -> Source:
    """Rows on which least squares has the errors of this minimum, under its link and its loss."""
    some, loss = problem.data.sample(SAMPLE_ROWS), problem.loss
    if loss.is_plain:
        slopes = link_terms(some, problem.link, coef, loss)[1] ** 2
        least = (
            SEPARATED * float(np.median(slopes[slopes > SEPARATED * slopes.mean()])) if slopes.any() else 0.0
        )
        return changed(problem.data, partial(_pearson_rows, problem.link, loss, coef, least))
    problem, count = without_abandoned(problem, coef), problem.data.weight
    rank = min(len(coef), count / 2)
    smooth = rounded(problem, coef, count, rank)
    near = refitted(problem, smooth, coef, count)
    curvatures = smooth.terms(residuals_at(some, problem.link, near))[2].clip(0)
    mean = max(weighted_mean(curvatures, some.weights), FLAT)
    # These two follow `HessianFactor` and `sandwich.robust`, with the mean leverage for each row's.
    leverage, unevenness = rank / count, max(weighted_mean((curvatures / mean) ** 2, some.weights), 1.0)
    factor = mean * max((1 - leverage * unevenness) / (1 - leverage), 0.25)
    own = (1 - leverage) / (1 + (POOLING * unevenness * leverage) ** 2)
    return changed(
        problem.data, partial(working_rows, problem.link, smooth, near, factor, own / mean, 1 - own)
    )


def _pearson_rows(link: Link, loss: Loss, coef: Floats, least: float, rows: Rows) -> Rows:
    held = link_terms(rows, link, coef, loss)[1] ** 2 > least
    rows = replace(rows, y=np.where(held, rows.y, 1.0), weights=rows.weights * held)
    with np.errstate(all="ignore"):
        rows = linearised(rows, link, coef, loss)
    return replace(rows, y=np.where(held, rows.y, 0.0))


def working_rows(
    link: Link, loss: Loss, coef: Floats, factor: float, own: float, rest: float, rows: Rows
) -> Rows:
    """A Newton step as least squares, with the curvature factor·(own·ψ′ + rest)."""
    _, score, curvature = loss.terms(residuals_at(rows, link, coef))
    roots, rows = np.sqrt(own * curvature.clip(0) + rest), linearised(rows, link, coef)
    design = rows.design.scaled(roots)
    return replace(rows, design=design, y=design.matvec(coef) + score / (factor * roots))
