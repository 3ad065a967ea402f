"""A Wald test for each whole term, of type II: after all the terms that do not contain it."""

import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from steadfit.arrays import Floats, Indices, Mask
from steadfit.contrasts.freedom import LevelNoise
from steadfit.contrasts.spreads import spreads_of
from steadfit.contrasts.stated import StatedFit, term_name
from steadfit.diagnostics.findings import available
from steadfit.inference.levels import AbsorbedFit
from steadfit.inference.results import TermTest, Uncertainty
from steadfit.linalg import damped_inverse_root, independent_columns, inverse_root
from steadfit.terms.formula import Term

# A gentle bend lies in so many of a spline's first columns, and would drown in a test of them all.
SMOOTHEST = 3


def is_one_slope(stated: StatedFit, term: Term) -> bool:
    """Whether the test is that of a number's coefficient, which the table already holds."""
    plain = not any(factor.bent or stated.column(factor.column).levels for factor in term)
    return plain and not (stated.encoding.formula and _containing(stated, term))


def tests_beyond_slopes(stated: StatedFit) -> tuple[TermTest, ...]:
    """Those that need the rows, and so are saved with a model."""
    terms = [term for term in stated.layout.terms if not is_one_slope(stated, term)]
    if not (terms and isinstance(stated.known, Uncertainty)):
        return ()
    spreads = spreads_of(stated)
    return tuple(replace(_test(stated, term), spread=spreads.get(term, np.nan)) for term in terms)


def all_tests(stated: StatedFit, others: Iterable[TermTest]) -> list[TermTest]:
    known, by_name, found = available(stated.known), {test.term: test for test in others}, []
    with np.errstate(all="ignore"):
        squares, p_values = (known.centre / known.standard_errors) ** 2, known.p_values
    for term in stated.layout.terms:
        if is_one_slope(stated, term):
            at = stated.span(term).start
            found.append(TermTest(term_name(term), 1, float(squares[at]), float(p_values[at])))
        else:
            found.append(by_name.get(term_name(term)) or _test(stated, term))
    return found


def term_table(stated: StatedFit, others: Iterable[TermTest]) -> dict[str, np.ndarray]:
    tests = all_tests(stated, others)
    kinds = {"term": object, "df": int, "statistic": float, "p_value": float, "spread": float}
    return {name: np.array([getattr(test, name) for test in tests], kind) for name, kind in kinds.items()}


def _containing(stated: StatedFit, term: Term) -> list[Term]:
    return [other for other in stated.layout.terms if len(other) > len(term) and set(other) > set(term)]


def _test(stated: StatedFit, term: Term) -> TermTest:
    known, held, span, name = available(stated.known), stated.held, stated.span(term), term_name(term)
    if any(
        stated.column(factor.column).coded for each in (term, *_containing(stated, term)) for factor in each
    ):
        if not (held and isinstance(held.fit, AbsorbedFit)):
            return TermTest(
                name, math.prod(max(len(stated.column(factor.column).levels) - 1, 1) for factor in term)
            )
        return TermTest(
            name, *held.fit.test(_whole(stated, [term]), _whole(stated, _containing(stated, term)))
        )
    own = span.start + np.flatnonzero(known.covariance.diagonal()[span] != 0)
    if not (_containing(stated, term) or np.isnan(known.centre[own]).any()):
        found, contrasts = _part(known, own), held.restating[own] if held else None
    elif held and len(after := _after_others(stated, term, held.fit.gram)):
        found, contrasts = held.uncertainty(after, after[:, 0] * held.offset[0]), after
    else:
        return TermTest(name, 0 if held else len(own))
    count = len(found.centre)
    if not count or np.isnan(found.freedom + found.centre).any():
        return TermTest(name, count)
    noise = LevelNoise.of(stated, [factor.column for factor in term])
    statistic, p_value = _f_test(stated, found, contrasts, noise, any(factor.bent for factor in term))
    if len(term) == 1 and term[0].bent and count > SMOOTHEST:
        some = None if contrasts is None else contrasts[:SMOOTHEST]
        gentle = _f_test(stated, _part(found, np.arange(SMOOTHEST)), some, noise, True)
        if not gentle[1] > p_value:
            count, (statistic, p_value) = SMOOTHEST, gentle
        p_value = float(np.minimum(2 * p_value, 1.0))  # Bonferroni, for the two tests.
    return TermTest(name, count, statistic, p_value)


def _whole(stated: StatedFit, terms: list[Term]) -> Mask:
    """Their columns in the design that has a block for each coded category."""
    dense, parts = np.zeros(len(stated.coef), bool), []
    for term in terms:
        dense[stated.span(term)] = True
    for column in stated.encoding.coded:
        uses = stated.intercepts + stated.layout.coded_columns(column.name)[0]
        parts.append(np.tile(dense[uses], len(column.levels) + 1))
    return np.concatenate([dense, *parts])


def _part(known: Uncertainty, at: Indices) -> Uncertainty:
    return replace(
        known, centre=known.centre[at], covariance=known.covariance[np.ix_(at, at)], freedom=known.freedom[at]
    )


def _after_others(stated: StatedFit, term: Term, gram: Floats) -> Floats:
    """TᵀX, for independent columns T of the term with those of the terms that do not contain it taken out."""
    others, own = np.ones(len(gram), bool), np.arange(len(gram))[stated.span(term)]
    for each in (term, *_containing(stated, term)):
        others[stated.span(each)] = False
    order = np.append(np.flatnonzero(others), own)
    kept = order[independent_columns(gram[np.ix_(order, order)], dependent=1e-10)]
    before, own = kept[others[kept]], kept[~others[kept]]
    white = damped_inverse_root(gram[np.ix_(before, before)]) @ gram[before]
    contrasts = gram[own] - white[:, own].T @ white
    # What rounding leaves of a zero would make the contrast look unidentified.
    sizes = np.sqrt(gram.diagonal())
    return contrasts * (np.abs(contrasts) > 1e-11 * np.outer(sizes[own], sizes)) * ~others


def _f_test(
    stated: StatedFit, found: Uncertainty, contrasts: Floats | None, noise: LevelNoise | None, bent: bool
) -> tuple[float, float]:
    """F and its p-value. `contrasts` are those of the design's coefficients, if the rows are at hand."""
    from scipy.special import chdtrc, fdtrc

    count, freedom = len(found.centre), found.freedom
    root, numerator = inverse_root(found.covariance), float(len(found.centre))
    statistic = np.nan if root is None else float(np.sum((root @ found.centre) ** 2)) / count
    if count == 1 or found.errors in ("classical", "family", "likelihood", None):
        if noise and contrasts is not None:
            freedom = noise.singly(contrasts, freedom)
        denominator = float(freedom.min())
    else:
        # Each level's variance is estimated from its own rows, which for levels of one size gives these
        # Wishart degrees of freedom η. Clusters and periods serve all levels at once, as rows serve all the
        # columns of a spline.
        apart = (count + 1) ** 2 / 4 if found.errors in ("HC2", "sandwich") and not bent else count
        even = eta = float(apart / np.sum(1 / freedom))
        if noise and contrasts is not None:
            even, eta = noise.jointly(contrasts)
        elif found.errors == "sandwich":
            even = eta = min(eta, freedom.min())
        if root is not None and even - count + 1 >= max(3, count / 2):
            denominator = max(eta - count + 1, 1.0)
            statistic *= denominator / (denominator + count - 1)  # Hotelling's T².
        elif stated.held and contrasts is not None:
            statistic, numerator = _box_statistic(
                stated.held.fit.hessian.root @ contrasts.T[stated.held.fit.kept], found
            )
            denominator = noise.of_trace(contrasts) if noise else eta
        else:
            return np.nan, np.nan
    if np.isinf(denominator):
        return statistic, float(chdtrc(numerator, statistic * numerator))
    return statistic, float(fdtrc(numerator, denominator, statistic))


def _box_statistic(directions: Floats, found: Uncertainty) -> tuple[float, float]:
    """For a covariance too uncertain to invert: the term's sum of squares over its mean under the null.

    Also its degrees of freedom, by Box's approximation (Brunner, Dette and Munk).
    """
    root = damped_inverse_root(directions.T @ directions)
    relative = root @ found.covariance @ root.T
    if not (trace := float(np.trace(relative))) > 0:
        return np.nan, 1.0
    return float(np.sum((root @ found.centre) ** 2)) / trace, 1 / float(np.sum((relative / trace) ** 2))
