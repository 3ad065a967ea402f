"""What tuning is asked for."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from steadfit.arrays import Floats
from steadfit.data.rows import Rows, Source, total
from steadfit.links import Identity, Link
from steadfit.losses import Loss, Squared
from steadfit.losses.families import Family
from steadfit.penalties import L2, Penalty
from steadfit.terms.blocks import Block


@dataclass(frozen=True, kw_only=True)
class Spec:
    loss: Loss | None
    """None chooses the loss."""
    penalty: Penalty
    alpha: float | None
    """None chooses the strength."""
    link: Link
    reject: bool
    sigma: float | None
    fit_intercept: bool
    standardize: bool
    seed: int
    progress: Callable[[str], None]
    blocks: tuple[Block, ...] = ()
    origin: float = 0.0
    """What has been subtracted from y."""
    gaps: int = 0
    """How many of the last columns mark the rows with a missing cell or a code."""
    weights: str = "auto"
    """How the weights are to be read."""

    @property
    def intercepts(self) -> int:
        """How many leading columns of the design are not penalised."""
        return int(self.fit_intercept)

    @property
    def curves(self) -> list[int]:
        """The blocks that bend a curve, counting from 1."""
        return [number for number, block in enumerate(self.blocks, 1) if block.kind == "curve"]

    @property
    def needs_tuning(self) -> bool:
        """Whether anything is left open, be it only the start of a problem that is not convex."""
        loss = self.loss
        stated = loss is not None and not loss.rule and self.alpha is not None and not self.reject
        stated = stated and not self.divides_by_precision
        convex = isinstance(loss, Family) or (
            loss is not None and loss.convex and isinstance(self.link, Identity)
        )
        return not (stated and convex)

    @property
    def divides_by_precision(self) -> bool:
        """Whether a named loss is applied to residual·√weight. For squared loss that changes nothing."""
        loss = self.loss
        robust = loss is not None and loss.convex and not isinstance(loss, Squared)
        return self.weights == "precision" and robust and isinstance(self.link, Identity)

    @property
    def tunes_ridge(self) -> bool:
        return self.alpha is None and self.penalty == L2()

    def units(self, data: Source) -> Floats:
        """What turns each coefficient into the one that is penalised. Takes one pass if standardising."""
        if not self.standardize:
            return (np.arange(data.shape[1]) >= self.intercepts).astype(float)
        return self.units_from(*total(data, moments))

    def units_from(self, sums: Floats, squares: Floats, weight: float) -> Floats:
        """Standard deviations, from the columns' `moments`. A curve's columns share one."""
        units = column_units(sums, squares, weight, self.intercepts)
        for block in self.blocks:
            if block.kind == "curve":
                own = units[self.intercepts :][block.span]
                own[:] = np.sqrt(np.mean(own**2))
        return units


def moments(rows: Rows) -> tuple[Floats, Floats, float]:
    return rows.design.rmatvec(rows.weights), rows.design.squares(rows.weights), rows.weight


def column_units(sums: Floats, squares: Floats, weight: float, intercepts: int) -> Floats:
    """Standard deviations from the columns' weighted sums and sums of squares; zero for the intercept."""
    mean_square = squares / weight
    variance = mean_square - (sums / weight) ** 2
    units = np.sqrt(
        np.where(variance > 1e-13 * mean_square, variance, np.where(mean_square > 0, mean_square, 1.0))
    )
    units[:intercepts] = 0.0
    return units
