"""What tuning asks of a smoother, and the fit that one gives."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from steadfit.arrays import Floats, Mask
from steadfit.data.dense import DenseDesign
from steadfit.data.rows import Rows
from steadfit.links import Identity, Link
from steadfit.losses.families import Family
from steadfit.solvers.problem import linearised
from steadfit.tuning.marginals import Marginals
from steadfit.tuning.sample import Sample
from steadfit.tuning.smoothers.reml import Sums
from steadfit.tuning.smoothers.trials import Trials

Expand = Callable[[Rows], Rows]
"""From input rows to the rows that are fitted."""


def unchanged(rows: Rows) -> Rows:
    return rows


@dataclass(frozen=True)
class RidgeFit:
    """A ridge fit, by least squares or a family's deviance. Its methods take input rows."""

    coef: Floats
    root: Floats | None
    """R with RᵀR the inverse of the penalised normal matrix, where that can be had."""
    variance: float
    """Of the noise."""
    link: Link
    expand: Expand = unchanged
    family: Family | None = None
    unresolved: Callable[[Rows], Floats] | None = None
    """The spread of what the expanded rows' columns cannot express."""

    @property
    def linear(self) -> bool:
        return isinstance(self.link, Identity)

    def predict(self, rows: Rows) -> Floats:
        return self.link.predict(self.expand(rows).linear(self.coef))

    def spreads(self, rows: Rows) -> Floats:
        """The variance of each prediction over that of the noise."""
        if self.root is None:
            return np.zeros(len(rows.y))
        expanded = self.expand(rows)
        design = linearised(expanded, self.link, self.coef, self.family).design
        spreads = DenseDesign(design.to_array().T).spreads(self.root)
        return spreads + self.unresolved(expanded) if self.unresolved else spreads

    def sums(self, rows: Rows) -> Sums:
        return Sums.of(linearised(self.expand(rows), self.link, self.coef, self.family))


@dataclass(frozen=True)
class LeftOut:
    """For every row of the sample, its residual from a fit without it, and that fit's spread there."""

    residuals: Floats
    spreads: Floats
    fit: RidgeFit
    fitted: Floats
    """For s(x) to follow. A left-out value mirrors the row's own y, so it serves only at high leverage."""
    settled: bool = True
    """False while the smoother's own parameters are still moving."""

    @property
    def studentised(self) -> Floats:
        return self.residuals / np.sqrt(1 + self.spreads)


class LeavesOut(Protocol):
    def left_out(self, keep: Mask) -> LeftOut: ...


class Smoother(LeavesOut, Protocol):
    sample: Sample

    def start(self, marginals: Marginals) -> Mask:
        """The rows to fit first."""

    def under(self, link: Link, family: Family | None) -> "Smoother":
        """The same rows and columns under this link, fitted by the family's deviance or by least squares."""

    def on(self, sample: Sample) -> "Smoother":
        """A linear smoother of other rows on the same columns."""

    def trials(self, keep: Mask, units: Floats) -> Trials:
        """For trying losses on these rows, under a penalty with these units."""
