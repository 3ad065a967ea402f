"""Log scales for skewed values. On them, long tails, growing noise and many bends are ordinary."""

from dataclasses import dataclass, replace

import numpy as np

from steadfit.arrays import Floats, Indices
from steadfit.data.dense import DenseDesign
from steadfit.data.expanded import inputs_of
from steadfit.data.rows import Rows
from steadfit.tuning.cells import Cells
from steadfit.tuning.constants import SKEWED


@dataclass(frozen=True)
class Logarithm:
    """asinh((value − origin)/unit) − level: a logarithm that goes on, mirrored, through its origin."""

    origin: float
    unit: float
    """Negative if the long tail is the lower one."""
    level: float = 0.0

    @classmethod
    def of(cls, deciles: Floats, count: float, step: float = 0.0, milder: float = 1.0) -> "Logarithm | None":
        """The one that makes the first, fifth and ninth decile symmetric, if they are clearly not.

        Its origin comes from the values and is not zero, so that adding a constant to them changes nothing.
        `step` is that of rounded values.
        """
        near, middle, far = deciles if deciles[2] - deciles[1] > deciles[1] - deciles[0] else deciles[::-1]
        short, long = abs(middle - near), abs(far - middle)
        if long <= (SKEWED + 2 / count**0.5) * short or not long:
            return None
        offset = (
            milder
            * np.sign(far - middle)
            * max(short * (short / (long - short)), short / 20, long / 1e4, step / 2)
        )
        return cls(near - offset, offset / 2, float(np.arcsinh(2 * (middle - near) / offset + 2)))

    def __call__(self, values: Floats) -> Floats:
        return np.arcsinh((values - self.origin) / self.unit) - self.level

    def inverse(self, logs: Floats) -> Floats:
        return np.sinh((logs + self.level).clip(-100, 100)) * self.unit + self.origin

    def slope(self, values: Floats) -> Floats:
        """The size of the derivative."""
        return 1 / np.hypot(values - self.origin, self.unit)


def deciles(columns: Floats, counts: Floats) -> Floats:
    """The first, fifth and ninth decile of each row."""
    if counts.min() == counts.max():
        return np.sort(columns, axis=1)[:, (np.array([0.1, 0.5, 0.9]) * len(counts)).astype(np.intp)]
    return np.quantile(columns, (0.1, 0.5, 0.9), axis=1, weights=counts, method="inverted_cdf").T


@dataclass(frozen=True)
class OnLogScale:
    """Turns input rows into ones with the logarithms of skewed columns added, and of y if it is skewed."""

    cells: Cells
    target: Logarithm | None
    columns: Indices
    logarithms: tuple[Logarithm, ...]
    linear: bool = False
    """Whether an offset is in the units of y. Beside the logarithm of y it is then only one more column."""

    def __call__(self, rows: Rows) -> Rows:
        rows = inputs_of(rows)
        y = self.target(rows.y) if self.target else rows.y
        if self.cells.priorities is not None:
            return replace(rows, y=y)
        columns = rows.design.to_array().T
        logs = [logarithm(columns[at]) for at, logarithm in zip(self.columns, self.logarithms, strict=True)]
        if self.linear and self.target and rows.offset is not None:
            logs, rows = [*logs, rows.offset], replace(rows, offset=None)
        clipped = columns.clip(self.cells.low[:, None], self.cells.high[:, None])
        return replace(rows, design=DenseDesign(np.vstack([clipped, *logs])), y=y)
