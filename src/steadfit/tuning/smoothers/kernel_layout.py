"""A blend's parameters as one vector of logarithms, and what is believed of them before any data."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from steadfit.arrays import Floats, Indices, weighted_mean
from steadfit.kernels import Kernel
from steadfit.terms.blend import KNOTS, Axes, Blend
from steadfit.tuning.smoothers.kernel_axes import MOST_COLUMNS

# For lines, curves, gammas, the broad surface and the fine one: the prior's mean, then its standard
# deviations shared by the whole kind, shared by one column's parameters, and of each parameter alone.
MEANS = np.array([-0.2, -1.0, -0.8, 1.0, -0.5])
OF_KIND = np.array([2.0, 2.0, 1.0, 1.5, 1.5])
OF_COLUMN = np.array([1.0, 1.0, 0.8, 0.0, 0.0])
ALONE = np.array([1.1, 1.1, 0.8, 1.0, 1.0])
# Shared by all the variances, since little is known of how much noise there is.
OF_SIGNAL = 2.5
GAMMAS = 2


@dataclass(frozen=True)
class Layout:
    """The logarithms being tuned: lines, curves and widths, one for each axis, then broad and fine."""

    axes: Axes
    size: float
    """The mean squared length of a row."""

    @classmethod
    def of(cls, axes: Axes, Z: Any, weights: Floats) -> "Layout":
        size = weighted_mean((Z * Z).sum(axis=1), weights) if axes.sparse else len(axes.columns)
        return cls(axes, size or 1.0)

    @cached_property
    def pooled(self) -> bool:
        """Whether all axes share their parameters."""
        return self.axes.sparse or len(np.unique(self.axes.columns)) > MOST_COLUMNS

    @cached_property
    def kinds(self) -> Indices:
        count = 1 if self.pooled else len(self.axes.columns)
        return np.repeat(np.arange(5), (count, len(self.axes.curved), count, 1, 1))

    @cached_property
    def prior(self) -> tuple[Floats, Floats]:
        """Mean and precision. Parameters of one kind, or of one column, are drawn towards each other."""
        kinds, axes = self.kinds, self.axes
        columns = axes.columns[:1] if self.pooled else axes.columns
        columns = np.concatenate([columns, axes.columns[axes.curved], columns, [-1, -2]])
        variances = kinds != GAMMAS
        covariance = (
            OF_SIGNAL**2 * np.outer(variances, variances)
            + OF_KIND[kinds] ** 2 * (kinds == kinds[:, None])
            + np.outer(OF_COLUMN[kinds], OF_COLUMN[kinds]) * (columns == columns[:, None])
            + np.diag(ALONE[kinds] ** 2)
        )
        mean = MEANS[kinds] - (kinds <= GAMMAS) * np.log(self.size)
        return mean, np.linalg.inv(covariance)

    def parts(self, logs: Floats, width: int) -> tuple[Floats, Floats, float, float]:
        """Variances of the terms, gammas, broad and fine, for rows of this many coordinates."""
        values = np.exp(logs)
        lines, curves, gammas = (values[self.kinds == kind] for kind in range(3))
        variances = np.append(np.broadcast_to(lines, width), curves.repeat(len(KNOTS)))
        return variances, np.broadcast_to(gammas, width), float(values[-2]), float(values[-1])

    def gathered(self, by_term: Floats, by_axis: Floats, by_scale: Floats) -> Floats:
        """Rows for each term, axis and scale of the surface, added up into one for each parameter."""
        lines, bumps = by_term[: len(by_axis)], by_term[len(by_axis) :]
        if self.pooled:
            lines, by_axis = lines.sum(axis=0, keepdims=True), by_axis.sum(axis=0, keepdims=True)
        curves = bumps.reshape(-1, len(KNOTS), *by_term.shape[1:]).sum(axis=1)
        return np.concatenate([lines, curves, by_axis, by_scale])

    def narrowed(self, logs: Floats, factor: float) -> Floats:
        """These lines and curves, with the prior's surface at a multiple of its gammas."""
        return np.where(self.kinds < GAMMAS, logs, self.prior[0] + np.log(factor) * (self.kinds == GAMMAS))

    def straightened(self, logs: Floats) -> Floats:
        """With nearly all the variance on lines along the plain columns."""
        faded = logs - 5.0 * (self.kinds != GAMMAS)
        if self.pooled:
            return np.append(logs[0], faded[1:])
        columns, plain = self.axes.columns, np.flatnonzero(self.axes.bends == 0)
        faded[plain] = np.log(np.bincount(columns, np.exp(logs[: len(columns)]))[columns[plain]])
        return faded

    def blend(self, logs: Floats) -> Blend:
        """Scaled so that the variances of its parts add up to 1."""
        variances, gammas, broad, fine = self.parts(logs, len(self.axes.columns))
        total = self.signal(logs)
        return Blend(self.axes, variances / total, Kernel("rbf", gammas.copy()), broad / total, fine / total)

    def signal(self, logs: Floats) -> float:
        """The summed variances of the parts, over the noise's."""
        values = np.exp(logs) * (self.kinds != GAMMAS)
        return float(values.sum() + values[0] * (self.size - 1) * self.pooled)
