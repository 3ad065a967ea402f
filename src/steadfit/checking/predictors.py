"""The columns from which one column is predicted, and the features that are made of them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from steadfit.arrays import Floats, Indices
from steadfit.checking.cells import Block
from steadfit.checking.margins import Margin, Transform

MOST_NUMBERS, MOST_CATEGORIES, MOST_LEVELS, MOST_PRODUCTS = 20, 6, 60, 4

Feature = Callable[[Floats, Indices], Floats]
"""From standardised inputs and category codes to a block of the design."""


class Inputs(NamedTuple):
    """Standardised columns, with missing cells imputed. For each such cell, `gaps` has its row, and
    `directions` a column of the Cholesky factor of the covariance of that row's imputations."""

    Z: Floats
    gaps: Indices
    directions: Floats


@dataclass(frozen=True)
class Predictors:
    columns: Indices
    margins: list[Margin]
    precision: Floats
    """The inverse correlation matrix of the standardised columns."""
    levels: dict[int, Indices]
    """The commonest codes of each category that is used."""

    @classmethod
    def of(cls, target: int, margins: list[Margin], correlations: Floats, sample: Block) -> "Predictors":
        columns = np.delete(np.arange(len(margins)), target)
        if len(columns) > min(MOST_NUMBERS, len(sample.places) / 4):
            columns = _forward_selection(target, correlations, len(sample.places))
        z = np.nan_to_num(margins[target].standardised(sample.numbers[:, target])).clip(-3, 3)
        levels, explained = {}, {}
        for at, codes in enumerate(sample.codes.T):
            counts, sums = np.bincount(codes), np.bincount(codes, z - z.mean())
            commonest = np.argsort(-counts, kind="stable")[:MOST_LEVELS]
            if len(repeated := commonest[counts[commonest] > 1]) and counts.max() < len(codes):
                levels[at], explained[at] = repeated, np.sum(sums[repeated] ** 2 / counts[repeated] - z.var())
        levels = {at: levels[at] for at in sorted(explained, key=lambda at: -explained[at])[:MOST_CATEGORIES]}
        return cls(columns, [margins[at] for at in columns], np.eye(0), levels).with_correlations(
            correlations
        )

    def with_correlations(self, correlations: Floats) -> "Predictors":
        return replace(
            self, precision=np.asarray(np.linalg.inv(correlations[np.ix_(self.columns, self.columns)]), float)
        )

    def filled(self, numbers: Floats) -> Inputs:
        """A gap gets its mean given the other inputs, as if they were jointly Gaussian."""
        Z = np.empty((len(numbers), len(self.columns)), order="F")
        for at, margin in enumerate(self.margins):
            Z[:, at] = margin.standardised(numbers[:, self.columns[at]])
        gaps, width = np.isnan(Z), Z.shape[1]
        if not len(rows := np.flatnonzero(gaps.any(axis=1))):
            return Inputs(Z, rows, Z[:0])
        Z[gaps] = 0.0
        patterns, which = np.unique(gaps[rows] @ 2 ** np.arange(width), return_inverse=True)
        absent = (patterns[:, None] >> np.arange(width)) % 2 == 1
        both = absent[:, :, None] & absent[:, None]
        covariances = np.linalg.inv(np.where(both, self.precision, np.eye(width)))
        Z[rows] -= np.einsum("rij,rj->ri", (covariances * both)[which], Z[rows] @ self.precision)
        among, columns = np.nonzero(gaps[rows])
        return Inputs(
            Z, rows[among], np.asarray(np.linalg.cholesky(covariances), float)[which[among], :, columns]
        )

    @cached_property
    def for_mean(self) -> list[Feature]:
        """Every input as it is and as a logarithm, so that sums and products are exact, and as a curve."""
        found: list[Feature] = []
        for at, margin in enumerate(self.margins):
            found.append(partial(_column, at))
            if len(margin.knots) > 2:
                found += _powers(at, margin)
                found.append(partial(_product, at, at))
                found.append(partial(_bumps, at, margin.knots, np.gradient(margin.knots)))
            if len(margin.masses):
                found.append(partial(_equal, at, margin.standardised(margin.masses)))
        return found + [partial(_dummies, at, levels) for at, levels in self.levels.items()]

    @cached_property
    def for_scale(self) -> list[Feature]:
        """These take two more inputs: a measure of leverage, and the fitted value."""
        found: list[Feature] = [partial(_linear, at, 3.0) for at in range(len(self.columns))]
        found += [partial(_linear, -2, 6.0), partial(_linear, -1, 3.0)]
        found += [partial(_sizes, slice(-1, None)), *[partial(_sizes, slice(-2))] * bool(self.margins)]
        return found + [partial(_dummies, at, levels) for at, levels in self.levels.items()]


def products(Z: Floats, residuals: Floats, weights: Floats) -> list[Feature]:
    """The products of inputs that a score test finds in the residuals."""
    Z, scores = Z.clip(-3, 3), weights * residuals
    statistics = np.triu(
        ((Z.T * (scores - weights * scores.sum() / weights.sum())) @ Z) ** 2
        / ((Z.T**2 * scores**2) @ Z**2 + 1e-9),
        1,
    )
    best = np.argsort(-statistics, axis=None)[:MOST_PRODUCTS]
    pairs = (
        zip(*np.unravel_index(best[statistics.flat[best] > 9], statistics.shape), strict=True)
        if Z.size
        else ()
    )
    return [partial(_product, *pair) for pair in pairs]


def correlations_of(Z: Floats) -> Floats:
    """From the pairs that are present. Those need not fit together, so eigenvalues are kept above zero."""
    known, Z = np.isfinite(Z).astype(float), np.nan_to_num(Z).clip(-4, 4)
    sizes, axes = np.linalg.eigh(Z.T @ Z / np.maximum(known.T @ known, 1))
    return np.asarray((axes * np.maximum(sizes, max(-sizes[0], 0.003))) @ axes.T)


def _forward_selection(target: int, correlations: Floats, rows: int) -> Indices:
    """While a partial correlation is larger than the best of so many unrelated columns would be."""
    rest, chosen = correlations.copy(), []
    for _ in range(MOST_NUMBERS):
        gains = rest[target] ** 2 / np.maximum(rest.diagonal() * rest[target, target], 1e-12)
        gains[target] = 0.0
        if rows * gains[best := int(gains.argmax())] < 2 * np.log(len(rest)) + 2:
            break
        chosen.append(best)
        rest -= np.outer(rest[best], rest[best] / rest[best, best])
    return np.array(chosen, np.intp)


def _column(at: int, Z: Floats, codes: Indices) -> Floats:
    return Z[:, at, None]


def _linear(at: int, limit: float, Z: Floats, codes: Indices) -> Floats:
    return Z[:, at, None].clip(-limit, limit)


def _product(first: int, second: int, Z: Floats, codes: Indices) -> Floats:
    return (Z[:, first] * Z[:, second])[:, None]


def _powers(at: int, margin: Margin) -> list[Feature]:
    """Those that bend enough to differ from a line and a square."""
    found: list[Feature] = []
    for power in {1.0, 0.0} - {margin.transform.power}:
        transform = replace(margin.transform, power=power)
        low, middle, high = transform(margin.restored(np.array([-1.0, 0.0, 1.0])))
        if abs(low + high - 2 * middle) > 0.03 * (high - low) > 0:
            found.append(partial(_power, at, margin, transform, middle, (high - low) / 2))
    return found


def _power(
    at: int, margin: Margin, transform: Transform, centre: float, scale: float, Z: Floats, codes: Indices
) -> Floats:
    return ((transform(margin.restored(Z[:, at, None])) - centre) / scale).clip(-1e9, 1e9)


def _bumps(at: int, knots: Floats, widths: Floats, Z: Floats, codes: Indices) -> Floats:
    return np.exp(-np.minimum(((Z[:, at] - knots[:, None]) / widths[:, None]) ** 2 / 2, 30)).T


def _equal(at: int, values: Floats, Z: Floats, codes: Indices) -> Floats:
    return (Z[:, at, None] == values).astype(float)


def _sizes(inputs: slice, Z: Floats, codes: Indices) -> Floats:
    return np.abs(Z[:, inputs]).clip(max=3.0)


def _dummies(at: int, levels: Indices, Z: Floats, codes: Indices) -> Floats:
    return (codes[:, at] == levels[:, None]).astype(float).T
