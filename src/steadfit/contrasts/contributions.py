"""How much of each row's linear predictor is due to each input column."""

from itertools import combinations
from math import comb

import numpy as np

from steadfit.arrays import Floats
from steadfit.contrasts.stated import StatedFit, factor_columns
from steadfit.data.checks import is_sparse
from steadfit.terms.formula import Factor, Term
from steadfit.terms.layout import check_cells


def contributions(stated: StatedFit, filled: Floats) -> dict[str, Floats]:
    """Shapley's values against the average row. With its `baseline` they add up to the linear predictor."""
    check_cells(filled.shape[0] * filled.shape[1])
    encoding, means = stated.encoding, stated.factor_means
    cells = filled.toarray() if is_sparse(filled) else np.asarray(filled, float)  # type: ignore[attr-defined]
    found, own = {name: np.zeros(len(cells)) for name in encoding.places}, {}
    for factor in means:
        given = cells[:, encoding.places[factor.column][1]]
        if not factor.plain:
            factor.checked(given[:, 0], 0)
        own[factor] = factor_columns(factor, given)
    for term in stated.layout.terms:
        coef, names = stated.coef[stated.span(term)], list(dict.fromkeys(factor.column for factor in term))
        for size in range(len(names) + 1):
            for present in combinations(names, size):
                value = _value(term, coef, {f: (own if f.column in present else means)[f] for f in term})
                for name in names:  # Each subset is weighed by the share of the orders in which it occurs.
                    sign, others = (1, size - 1) if name in present else (-1, size)
                    found[name] += sign * value / (len(names) * comb(len(names) - 1, others))
    first = len(stated.coef) - len(encoding.effects)
    for at, (gap, mean) in enumerate(zip(encoding.effects, stated.gap_means, strict=True)):
        flags = cells[:, len(encoding.cell_names) + at]
        found[encoding.cell_names[gap.column]] += stated.coef[first + at] * (flags - mean)
    return found


def _value(term: Term, coef: Floats, values: dict[Factor, Floats]) -> Floats:
    """The coefficients times the product of the factors' columns, which have one row or one for each row."""
    found = coef[None]
    for factor in term if len(coef) else ():
        columns = np.atleast_2d(values[factor])
        found = (columns[:, None] @ found.reshape(len(found), columns.shape[1], -1))[:, 0]
    return found.sum(axis=1)
