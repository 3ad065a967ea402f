"""A blend's parameters as one vector of logarithms, and what is believed of them before any data."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from steadfit.arrays import Floats, Indices, Mask
from steadfit.kernel_model.blend import KNOTS, Axes, Blend
from steadfit.kernels import Kernel

# For lines, curves, gammas, the broad surface and the fine one: the prior's mean, then its standard
# deviations shared by the whole kind, shared by one column's parameters, and of each parameter alone.
MEANS = np.array([-0.2, -1.0, -0.8, 1.0, -0.5])
OF_KIND = np.array([2.0, 2.0, 1.0, 1.5, 1.5])
OF_COLUMN = np.array([1.0, 1.0, 0.8, 0.0, 0.0])
ALONE = np.array([1.1, 1.1, 0.8, 1.0, 1.0])
# Shared by all the variances, since little is known of how much noise there is.
OF_SIGNAL = 2.5
# The prior expects less of a shape than of a plain axis, in lines and in widths.
OF_SHAPE = -1.5
GAMMAS = 2


@dataclass(frozen=True)
class Layout:
    """The logarithms being tuned: a line for each block of axes, curves, a gamma for each, broad and fine."""

    axes: Axes
    blocks: Indices
    """Each axis's block. The levels of a category are one, and so is a shape."""
    sizes: Floats
    """What each block adds to the mean squared length of a row."""

    @classmethod
    def of(cls, axes: Axes, blocks: Indices, Z: Any, weights: Floats) -> "Layout":
        """`Z` are the usual rows."""
        return cls(axes, blocks, np.bincount(blocks, weights @ (Z * Z) / weights.sum()).clip(1.0))

    def with_block(self, axes: Axes, logs: Floats, variance: float) -> tuple["Layout", Floats]:
        """With the new axes as one more block, whose lines start at this variance."""
        count, added = len(self.sizes), len(axes.columns) - len(self.blocks)
        grown = Layout(axes, np.append(self.blocks, [count] * added), np.append(self.sizes, 1.0))
        gamma = MEANS[GAMMAS] + OF_SHAPE - np.log(self.sizes[self.plain].sum())
        return grown, np.insert(logs, [count, len(logs) - 2], [np.log(variance), gamma])

    @cached_property
    def firsts(self) -> Indices:
        return np.unique(self.blocks, return_index=True)[1]

    @cached_property
    def plain(self) -> Mask:
        """The blocks that are no shapes."""
        return self.firsts < self.axes.unshaped

    @cached_property
    def kinds(self) -> Indices:
        return np.repeat(np.arange(5), (len(self.sizes), len(self.axes.curved), len(self.sizes), 1, 1))

    @cached_property
    def of_terms(self) -> Indices:
        """The parameter that is each term's variance."""
        return np.append(self.blocks, np.flatnonzero(self.kinds == 1).repeat(len(KNOTS)))

    @cached_property
    def of_axes(self) -> Indices:
        """The parameter that is each axis's gamma."""
        return np.flatnonzero(self.kinds == GAMMAS)[self.blocks]

    @cached_property
    def of_shapes(self) -> Mask:
        """The parameters that belong to shapes."""
        return np.concatenate([~self.plain, self.axes.curved < 0, ~self.plain, [False, False]])

    @cached_property
    def prior(self) -> tuple[Floats, Floats]:
        """Mean and precision. Parameters of one kind, or of one column, are drawn towards each other."""
        kinds, axes, shapes = self.kinds, self.axes, self.of_shapes
        columns = axes.columns[self.firsts]
        columns = np.concatenate([columns, axes.columns[axes.curved], columns, [-1, -2]])
        variances = kinds != GAMMAS
        covariance = (
            OF_SIGNAL**2 * np.outer(variances, variances)
            + OF_KIND[kinds] ** 2 * (kinds == kinds[:, None]) * (shapes == shapes[:, None])
            + np.outer(OF_COLUMN[kinds], OF_COLUMN[kinds]) * (columns == columns[:, None])
            + np.diag(ALONE[kinds] ** 2)
        )
        mean = (
            MEANS[kinds] + OF_SHAPE * shapes - (kinds <= GAMMAS) * np.log(self.sizes[self.plain].sum() or 1)
        )
        return mean, np.linalg.inv(covariance)

    def narrowed(self, logs: Floats, factor: float) -> Floats:
        """These lines and curves, and otherwise the prior with a multiple of the plain axes' gammas."""
        narrowed = self.prior[0] + np.log(factor) * ((self.kinds == GAMMAS) & ~self.of_shapes)
        return np.where((self.kinds < GAMMAS) & ~self.of_shapes, logs, narrowed)

    def straightened(self, logs: Floats) -> Floats:
        """With nearly all the variance on lines along the plain columns."""
        faded, columns = logs - 5.0 * (self.kinds != GAMMAS), self.axes.columns[self.firsts]
        straight = np.flatnonzero(self.plain & (self.axes.bends[self.firsts] == 0))
        faded[straight] = np.log(np.bincount(columns, np.exp(logs[: len(columns)]))[columns[straight]])
        return faded

    def blend(self, logs: Floats) -> Blend:
        """Scaled so that the variances of its parts add up to 1."""
        shares, surface = np.exp(logs) / self.signal(logs), Kernel("rbf", np.exp(logs[self.of_axes]))
        return Blend(self.axes, shares[self.of_terms], surface, float(shares[-2]), float(shares[-1]))

    def signal(self, logs: Floats) -> float:
        """The summed variances of the parts, over the noise's."""
        values = np.exp(logs) * (self.kinds != GAMMAS)
        return float(values.sum() + values[: len(self.sizes)] @ (self.sizes - 1))
