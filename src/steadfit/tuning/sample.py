"""The rows that tuning works on: distinct, in a fixed order, and on standardised columns."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from steadfit.arrays import Floats, Indices, typical_sd
from steadfit.data.dense import DenseDesign
from steadfit.data.rows import Rows
from steadfit.solvers.reduction import row_space

# While tuning, no row has more than this share of the weight, unless that is only a few typical weights.
LARGEST_SHARE = 0.02


def sample_size(width: int) -> int:
    return max(2000, 20 * width)


@dataclass(frozen=True)
class Sample:
    """Distinct rows. `rows.weights` sum to the number of observations, `copies.sum()`.

    A repeated row is one observation, left out whole, unless its X also occurs with another y:
    then the data are discrete, and the copies are independent observations that happen to agree.
    """

    rows: Rows
    copies: Floats
    weight_unit: float
    """The caller's weight that one unit of weight here stands for."""

    @classmethod
    def of(cls, rows: Rows) -> tuple["Sample", Indices]:
        """The sample, and each given row's place in it. All weights must be positive."""
        columns = rows.design.to_array().T
        order = rows.y.argsort()
        distinct = np.ones(len(order), dtype=bool)
        shared = np.zeros(len(order), dtype=bool)
        if not np.diff(rows.y[order]).all():
            pattern = _patterns(columns)
            order = np.lexsort((pattern, rows.y))
            distinct[1:] = (np.diff(rows.y[order]) != 0) | (np.diff(pattern[order]) != 0)
            shared = (np.bincount(pattern[order[distinct]]) > 1)[pattern[order]]
        elif (rows.weights != 1).any():
            pattern = _patterns(columns)
            shared = (np.bincount(pattern) > 1)[pattern[order]]
        places = np.empty_like(order)
        places[order] = distinct.cumsum() - 1
        weights, shared = np.bincount(places, rows.weights), shared[distinct]
        if weights.min() < weights.max():
            weights = np.minimum(weights, _weight_cap(weights, shared))
        copies = np.where(shared, np.maximum(weights, 1.0), 1.0)
        unit = float(weights.sum() / copies.sum())
        chosen = order[distinct]
        return cls(
            Rows(DenseDesign(columns.take(chosen, axis=1)), rows.y[chosen], weights / unit), copies, unit
        ), places

    @cached_property
    def columns(self) -> Floats:
        return self.rows.design.to_array().T

    @cached_property
    def count(self) -> float:
        return float(self.copies.sum())

    @cached_property
    def spread(self) -> float:
        """A resistant standard deviation of y."""
        return typical_sd(self.rows.y, self.copies)

    @cached_property
    def own_weights(self) -> Floats:
        """The weight that leaves the fit when one observation is left out."""
        return self.rows.weights / self.copies

    def take(self, rows: Indices) -> "Sample":
        taken, copies = self.rows.take(rows), self.copies[rows]
        factor = float(taken.weights.sum() / copies.sum())
        return Sample(taken.reweighted(taken.weights / factor), copies, self.weight_unit * factor)

    def with_rows(self, rows: Rows) -> "Sample":
        return Sample(rows, self.copies, self.weight_unit)


def _patterns(columns: Floats) -> Indices:
    """Each row's rank among the distinct rows of X."""
    order = np.lexsort(columns[::-1])
    ordered = columns.take(order, axis=1)
    ranks = np.zeros_like(order)
    ranks[order[1:]] = (ordered[:, 1:] != ordered[:, :-1]).any(axis=0).cumsum()
    return ranks


def _weight_cap(weights: np.ndarray, shared: np.ndarray) -> Floats:
    lone = weights[~shared]
    cap = (
        max(5 * float(np.median(lone)), LARGEST_SHARE * float(np.median(lone)) * len(lone))
        if len(lone)
        else np.inf
    )
    return np.where(shared, max(20 * (weights.sum() - weights.max()), weights.min()), cap)


def column_units(sums: Floats, squares: Floats, weight: float, free: int) -> Floats:
    """Standard deviations from the columns' weighted sums and sums of squares; zero for the intercept."""
    mean_square = squares / weight
    variance = mean_square - (sums / weight) ** 2
    units = np.sqrt(
        np.where(variance > 1e-13 * mean_square, variance, np.where(mean_square > 0, mean_square, 1.0))
    )
    units[:free] = 0.0
    return units


def resistant_units(sample: Sample, free: int) -> Floats:
    """Each column's typical distance from the design's origin, which far cells cannot inflate."""
    units = np.array([typical_sd(column, sample.rows.weights) for column in sample.columns])
    units[:free] = 0.0
    return units


@dataclass(frozen=True)
class Basis:
    """Coordinates in which the penalty treats all columns alike, and there are no more columns than rows."""

    units: Floats
    rotation: Floats | None

    @classmethod
    def of(cls, rows: Rows, units: Floats) -> tuple["Basis", Rows]:
        columns = rows.design.to_array().T
        if len(columns) > len(rows.y) + 1:
            columns, _, rotation = row_space(columns, units)
            return cls(units, rotation), Rows(DenseDesign(columns), rows.y, rows.weights)
        return cls(units, None), Rows(
            DenseDesign(columns / np.where(units, units, 1.0)[:, None]), rows.y, rows.weights
        )

    @property
    def free(self) -> int:
        return int(self.units[0] == 0)

    def to_design(self, coef: Floats) -> Floats:
        """Coefficients (along the last axis) for the design's own columns."""
        if self.rotation is not None:
            coef = np.concatenate([coef[..., : self.free], coef[..., self.free :] @ self.rotation.T], axis=-1)
        return coef / np.where(self.units, self.units, 1.0)
