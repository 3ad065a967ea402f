"""A sample, and what y and the columns show before anything is fitted."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from steadfit.arrays import Floats, Mask, typical_size, weighted_mean
from steadfit.data.checks import are_whole
from steadfit.data.rows import Rows
from steadfit.terms.codes import codes_among, is_nines
from steadfit.tuning.cells import Cells
from steadfit.tuning.constants import MOST_REPEATS
from steadfit.tuning.extremes import is_remote, repeated_values, usual
from steadfit.tuning.regions import Region, SortedCells
from steadfit.tuning.sample import Sample
from steadfit.tuning.spec import Spec


@dataclass(frozen=True)
class Marginals:
    sample: Sample
    counts: Floats
    """How many observations of the whole data each row stands for."""
    cells: Cells
    table: SortedCells
    far: Mask
    """The rows with a far cell."""
    tie: float
    """The value of y's point mass, or NaN."""
    fill_values: Floats
    codes: tuple[float, ...]
    """The fill values that are errors even where X predicts them."""
    origin: float
    """What has been subtracted from y."""
    groups_apart: tuple[Region, ...] = ()
    cleared: Mask | bool = False
    """The rows that an earlier, closer fit found to be real."""
    local: bool = False
    limits: tuple[float, float] = (-np.inf, np.inf)
    """These two are as in `Verdict`."""
    resolution: float = 1e-9
    """The share of y's size under which residuals are rounding."""

    @classmethod
    def of(cls, sample: Sample, cells: Cells, spec: Spec, counts: Floats | None = None) -> "Marginals":
        counts = sample.copies if counts is None else counts
        far = cells.far(sample.rows.design)
        if counts @ far > counts.sum() / 2:
            cells, far = cells.none_far(), np.zeros_like(far)
        table, y = SortedCells(cells.table(sample.rows.design), len(cells.numbers)), sample.rows.y
        tie, fill_values = repeated_values(y, counts)
        codes = negative_codes(sample.rows, spec)
        tie, fill_values = np.nan if tie in codes else tie, np.union1d(fill_values, codes)
        if is_remote(tie, y, counts * ~np.isin(y, fill_values)):
            tie, fill_values = np.nan, np.append(fill_values, tie)
        return cls(sample, counts, cells, table, far, tie, fill_values, codes, spec.origin)

    @cached_property
    def apart(self) -> Mask:
        inside = [group.holds(self.table.values) for group in self.groups_apart]
        return np.any([np.zeros_like(self.far), *inside], axis=0)

    @cached_property
    def weights(self) -> Floats:
        """As the caller gave them."""
        return self.sample.rows.weights * self.sample.weight_unit

    @cached_property
    def typical_weight(self) -> float:
        """The median, or 0 if the weights count repeats. Whole ones that differ vastly, as 10⁶/x², do not."""
        repeats = are_whole(self.weights) and self.weights.max() <= MOST_REPEATS * self.weights.min()
        return 0.0 if repeats else float(np.median(self.weights))

    @cached_property
    def sd_of_y(self) -> float:
        y, counts = self.sample.rows.y, self.noise_counts * self.usual
        y, counts = y[counts > 0], counts[counts > 0]
        return (
            weighted_mean((y - weighted_mean(y, counts)) ** 2, counts) ** 0.5 + self.rounding
            if len(y)
            else self.rounding
        )

    def evidence_counts(self, kind: Mask) -> Floats:
        """Counts for comparing these rows with the others, which may have been sampled at another rate."""
        rates = self.counts / self.sample.copies
        return self.counts / np.where(kind, rates[kind].max(), rates[~kind].max(initial=1.0))

    @cached_property
    def tied(self) -> Mask:
        return self.sample.rows.y == self.tie

    @cached_property
    def tied_share(self) -> float:
        return float(self.counts @ self.tied / self.counts.sum())

    @cached_property
    def is_fill(self) -> Mask:
        return np.isin(self.sample.rows.y, self.fill_values)

    @cached_property
    def noise_counts(self) -> Floats:
        """The counts of the rows that tell of the noise, scaled so that none claims more than was seen."""
        counts = self.counts * ~(self.tied | self.is_fill | self.far | self.apart)
        counts = counts if counts.any() else self.counts * ~self.is_fill
        return counts / (counts / self.sample.copies).max()

    @cached_property
    def step(self) -> float:
        """The least difference between values of y that repeat, or else the last of many decimal digits."""
        gaps = np.diff(self.sample.rows.y)
        gaps = gaps[gaps > 0]
        if not len(gaps) or 3 * len(gaps) < self.sample.count:
            return float(gaps.min()) if len(gaps) else 0.0
        digits = 10.0 ** (np.floor(np.log10(self.sample.y_scale)) - np.arange(2, 7))
        multiples = gaps[:20] / digits[:, None]
        whole = (np.abs(multiples - multiples.round()) < 1e-4).all(axis=1)
        # Several values that were rounded add up to a few units of that digit.
        return 2 * float(digits.max(where=whole, initial=0.0)) if len(gaps) >= 20 else 0.0

    @cached_property
    def rounding(self) -> float:
        """The size of residuals that arithmetic alone can leave."""
        return self.resolution * typical_size(self.sample.rows.y, self.counts * ~self.is_fill)

    @property
    def least(self) -> float:
        """No residual up to this size is an error."""
        return max(self.rounding, self.step)

    @cached_property
    def usual(self) -> Mask:
        """The rows with no far cell whose y is ordinary."""
        y = self.sample.rows.y
        ordinary = usual(y, self.noise_counts, 5.0)
        # Errors are a larger share of the untied rows, and may widen their limit.
        if 0 < self.tied.mean() < 0.7:
            ordinary &= usual(y, self.counts * ~(self.is_fill | self.far), 4.0)
        return ordinary | (self.tied & ~self.far)


def negative_codes(rows: Rows, spec: Spec) -> tuple[float, ...]:
    """Values of the sorted y that mean "not measured", even where X predicts them.

    −999 is one. The one negative value among amounts may be a refund, so it is one only if most of its rows
    lack a cell of X too. A positive 999 may be a price, so that is left to X.
    """
    y, given = rows.y, rows.y + spec.origin
    if given[0] >= 0 or not (y[1:] == y[:-1]).any():
        return ()
    marks = rows.design.take_columns(np.arange(-spec.gaps, 0) % rows.shape[1]).to_array()
    lacking = (marks > marks.min(axis=0)).any(axis=1)
    negative = (code for code in codes_among(given.round(9), any_code=False) if code < 0)
    values = {code: float(y[np.abs(given - code).argmin()]) for code in negative}
    return tuple(
        value for code, value in values.items() if is_nines(code) or lacking[y == value].mean() > 0.5
    )
