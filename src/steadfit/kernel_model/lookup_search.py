"""Pooled effects on a fit's residuals, for detail that many rows show and a few centres cannot hold.

The effects of a lookup's cells are independent, with one variance from the marginal likelihood.
"""

from collections.abc import Iterator
from itertools import combinations
from typing import Any

import numpy as np

from steadfit.arrays import TINY, Floats, Indices
from steadfit.kernel_model.lookup import Bins, Lookup

# A number is cut into so many stretches of equally many rows.
STRETCHES = (4, 16, 64)
# Pairs are made from the columns that explain most on their own. The best candidates are looked at again.
MOST_PAIRED, SHORTLIST, MOST_LOOKUPS = 10, 30, 12
# A lookup must gain this many nats, which no search of noise finds, and this share of the variance.
LEAST_GAIN, LEAST_SHARE = 15.0, 0.005
ROWS_PER_CELL = 2
# This share of the residuals is clipped at each end, since one far row would vouch for a cell of its own.
CLIPPED = 0.002
# Candidate ratios of the noise's variance to the effects'.
STRENGTHS = np.geomspace(0.3, 3000, 9)[:, None]

WHOLE = Bins(np.zeros(0, np.intp), np.zeros(0), np.zeros(1), np.zeros(1))


def fit_lookups(
    X: Any, y: Floats, residuals: Floats, weights: Floats, groups: Indices
) -> tuple[tuple[Lookup, ...], float]:
    """The lookups, and the share of each row's own noise that they take up. See `Cells.groups`."""
    found = [list(_bins(X, columns)) for columns in _inputs(groups)]
    codes = {bins: bins.of(X) for bins in (WHOLE, *(bins for each in found for bins in each))}
    residuals = residuals.clip(*np.quantile(residuals, (CLIPPED, 1 - CLIPPED)))
    y, residuals = (each - np.average(each, weights=weights) for each in (y, residuals))

    def cells(pair: tuple[Bins, Bins]) -> Indices:
        return codes[pair[0]] * pair[1].size + codes[pair[1]]

    def gain(pair: tuple[Bins, Bins]) -> float:
        return _evidence(cells(pair), residuals, weights)[0]

    found.sort(key=lambda each: -max((_evidence(codes[bins], y, weights)[0] for bins in each), default=0))
    pairs = [(bins, WHOLE) for each in found for bins in each]
    pairs += [(a, b) for one, other in combinations(found[:MOST_PAIRED], 2) for a in one for b in other]
    pairs = [(a, b) for a, b in pairs if (a.size - 1) * (b.size - 1) * ROWS_PER_CELL <= len(y)]
    pairs = sorted(pairs, key=gain, reverse=True)[:SHORTLIST]
    effects: dict[tuple[Bins, Bins], Floats] = {}
    shrunk, needed = {}, max(LEAST_GAIN, LEAST_SHARE * len(y) / 2)
    while pairs and len(effects) < MOST_LOOKUPS and gain(best := max(pairs, key=gain)) > needed:
        pairs.remove(best)
        counts = np.bincount(cells(best), weights, best[0].size * best[1].size)
        effects[best] = np.zeros(len(counts))
        shrunk[best] = counts, counts + _evidence(cells(best), residuals, weights)[1]
        for pair, old in effects.items():  # One sweep of backfitting.
            at, (counts, totals) = cells(pair), shrunk[pair]
            effects[pair] = (np.bincount(at, weights * residuals, len(old)) + counts * old) / totals
            residuals -= (effects[pair] - old)[at]
    left = np.prod([1 - np.sum(counts / totals) / len(y) for counts, totals in shrunk.values()])
    lookups = tuple(Lookup(a, b, each.reshape(a.size, b.size)) for (a, b), each in effects.items())
    return lookups, 1 - float(left)


def _inputs(groups: Indices) -> list[Indices]:
    """The columns of each number and of each category."""
    categories = [np.flatnonzero(groups == group) for group in np.unique(groups[groups > 0])]
    return [*np.flatnonzero(groups == 0)[:, None], *categories]


def _bins(X: Any, columns: Indices) -> Iterator[Bins]:
    # With irrational factors, the blend of levels that stands for a new one matches none of them.
    factors = np.log(np.arange(len(columns)) + np.e)
    values = X[:, columns] @ factors
    distinct = np.unique(values)
    if 1 < len(distinct) <= len(values) / ROWS_PER_CELL:
        yield Bins(columns, factors, distinct, distinct)
    for count in STRETCHES if len(columns) == 1 else ():
        if count < len(distinct):
            cuts = np.unique(np.quantile(values, np.arange(1, count) / count))
            yield Bins(columns, factors, np.append(-np.inf, cuts), np.append(cuts, np.inf))


def _evidence(cells: Indices, residuals: Floats, weights: Floats) -> tuple[float, float]:
    """The nats that effects of these cells gain at the best strength, and that strength."""
    weighted = weights * residuals
    counts, sums = np.bincount(cells, weights), np.bincount(cells, weighted)
    counts, sums = counts[counts > 0], sums[counts > 0]
    explained = (1 / (counts + STRENGTHS)) @ sums**2 / (weighted @ residuals + TINY)
    gains = -(len(cells) * np.log1p(-explained) + np.log1p(counts / STRENGTHS).sum(axis=1)) / 2
    return float(gains.max()), float(STRENGTHS[gains.argmax(), 0])
