"""The spread between a category's levels, and between their slopes: uncorrelated variance components."""

import numpy as np

from steadfit.arrays import Floats
from steadfit.contrasts.stated import StatedFit
from steadfit.inference.censored import CensoredFit
from steadfit.inference.hessian import spanning
from steadfit.linalg import damped_inverse_root
from steadfit.terms.formula import Factor, Term

# Fewer levels say too little of the law that they were drawn from.
FEWEST_LEVELS = 5
MOST_STEPS, SETTLED = 60, 1e-3


def spreads_of(stated: StatedFit) -> dict[Term, float]:
    """By REML on the table's rows, on the link's scale. A category held as codes was fitted with its own."""
    layout = stated.encoding.layout
    found: dict[Term, float] = {}
    for column in stated.encoding.coded:
        unseen, uses = (
            column.variances.reshape(-1, len(column.levels) + 1)[:, -1],
            layout.coded_columns(column.name)[0],
        )
        for term, span in layout.spans.items():
            if len(own := unseen[(uses >= span.start) & (uses < span.stop)]) == 1:
                found[term] = float(own[0]) ** 0.5
    terms = [term for term in layout.terms if _is_random(stated, term)]
    if not (terms and stated.held and stated.intercepts) or isinstance(stated.held.fit, CensoredFit):
        return found
    fit, change = stated.held.fit, np.eye(len(stated.coef))
    for term in terms:
        categories = tuple(factor for factor in term if stated.column(factor.column).dummies)
        if len(term) == len(categories) + 1 and categories in layout.spans:
            (number,) = (factor for factor in term if factor not in categories)
            centred = layout.centres(term)
            moved = centred.get(term.index(number), 0.0) - origin_of(stated, number)
            change[stated.span(categories), stated.span(term)] = moved * np.eye(
                len(change[stated.span(term)])
            )
    blocks = np.full(len(change), -1)
    for at, term in enumerate(terms):
        blocks[stated.span(term)] = at
    gram, score = change.T @ fit.gram @ change, change.T @ fit.gram @ fit.coef
    # The other columns are fixed effects, and are taken out first.
    fixed = np.flatnonzero(blocks < 0)
    fixed, random = fixed[spanning(gram[np.ix_(fixed, fixed)])], np.flatnonzero(blocks >= 0)
    root = damped_inverse_root(gram[np.ix_(fixed, fixed)])
    white, explained = root @ gram[np.ix_(fixed, random)], root @ score[fixed]
    noise = fit.sandwich.pooled / fit.hessian.factor**2
    spare = fit.spare - fit.approach.absorbed
    squares = noise * fit.spare + fit.coef @ fit.gram @ fit.coef - explained @ explained
    variances = _reml(
        gram[np.ix_(random, random)] - white.T @ white,
        score[random] - explained @ white,
        blocks[random],
        float(squares),
        spare + len(fit.kept) - len(fixed),
        fit.approach.dispersion,
    )
    return found | dict(zip(terms, np.sqrt(variances).tolist(), strict=True))


def origin_of(stated: StatedFit, number: Factor) -> float:
    """Where the spread of levels with different slopes is measured: at 0, unless the data lie far off."""
    mean, span = float(stated.factor_means[number][0]), stated.layout.spans.get((number,))
    reach = float((stated.ranges.high - stated.ranges.low)[span.start]) if span else np.inf
    return 0.0 if abs(mean) <= reach else mean


def _is_random(stated: StatedFit, term: Term) -> bool:
    many = any(stated.column(factor.column).width >= FEWEST_LEVELS for factor in term)
    return many and not any(factor.bent or stated.column(factor.column).coded for factor in term)


def _reml(
    gram: Floats, score: Floats, blocks: np.ndarray, squares: float, spare: float, dispersion: float | None
) -> Floats:
    """Schall's iteration for REML: a block's variance is the sum of its squared effects over their effective
    degrees of freedom."""
    information = np.bincount(blocks, gram.diagonal().clip(0)) / np.bincount(blocks)
    if not (squares > 0 and information.max() > 0):
        return np.full(len(information), np.nan)
    usual = np.maximum(information, 1e-12 * information.max())
    ridge = usual.copy()
    for _ in range(MOST_STEPS):
        root = damped_inverse_root(gram + np.diag(ridge[blocks]))
        effects = (root @ score) @ root
        counts = np.bincount(blocks, 1 - ridge[blocks] * np.sum(root**2, axis=0)).clip(1e-9)
        noise = dispersion or max(squares - float(effects @ score), 1e-14 * squares) / spare
        variances, before = np.bincount(blocks, effects**2) / counts, ridge
        ridge = noise / np.maximum(variances, 1e-4 * noise / usual)
        if np.allclose(ridge, before, SETTLED, 0):
            break
    # Under a hundredth of a level's own error variance, the iteration is on its way to zero.
    return np.where(counts > 1e-6, variances * (variances * usual > 0.01 * noise), np.nan)
