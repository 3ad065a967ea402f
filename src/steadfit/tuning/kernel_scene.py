"""What a sample shows before any kernel is fitted, and the fence for its residuals afterwards."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from steadfit.arrays import Floats, Mask, typical_size, weighted_quantile
from steadfit.kernels import Kernel
from steadfit.terms.blend import Axes
from steadfit.terms.low_rank import cells_of
from steadfit.tuning.cells import Cells
from steadfit.tuning.fence import Fence, point_mass, residual_reach, usual_range
from steadfit.tuning.gross import Limits
from steadfit.tuning.kernel_axes import learn_axes
from steadfit.tuning.kernel_gross import Company
from steadfit.tuning.sample import Sample

# Sparse rows with more columns than this are never made dense.
MOST_DENSE = 300


@dataclass(frozen=True)
class Scene:
    """A sample, and what its columns and its target show when each is taken on its own."""

    sample: Sample
    X: Any
    axes: Axes
    Z: Any
    cells: Cells | None
    far: Mask
    """The rows with a far cell."""
    usual_y: Fence
    tied: Mask
    condemned: Mask
    """The rows that are errors whatever the fit."""

    @classmethod
    def of(cls, sample: Sample, resistant: bool) -> "Scene":
        """`resistant` takes a group with a detached y for errors even where X tells it from the others."""
        X, y, copies = cells_of(sample.rows.design), sample.rows.y, sample.copies
        cells, far_cells, far = None, None, np.zeros(len(y), dtype=bool)
        if isinstance(X, np.ndarray) or X.shape[1] <= MOST_DENSE:
            X = X if isinstance(X, np.ndarray) else X.toarray()
            cells = Cells.of(X.T, copies)
            far_cells = cells.far(X.T).T
            far |= far_cells.any(axis=1)
            far &= np.count_nonzero(far) <= len(far) / 2
        tied = point_mass(y, copies)
        usual_y = usual_range(y, copies, gap=bool(tied.any()))
        condemned = _detached(y, copies, ~usual_y.holds(y)) & resistant
        if far_cells is not None:
            far_cells = far_cells | condemned[:, None]
        axes = learn_axes(X, copies, far_cells)
        return cls(sample, X, axes, axes.of(X), cells, far, usual_y, tied, condemned)

    @cached_property
    def unit(self) -> float:
        return typical_size(self.sample.rows.y, self.sample.copies)

    @property
    def least(self) -> float:
        """Residuals under this size are rounding, or the kernel's own limit."""
        return 1e-5 * self.unit

    def sift(
        self, errors: Floats, spreads: Floats, sound: Mask, features: Mask, freedom: float, metric: Kernel
    ) -> tuple[Mask, Limits, Company]:
        """The rows whose left-out residuals pass the linear model's fence, or are pardoned."""
        y, copies, tied, far = self.sample.rows.y, self.sample.copies, self.tied, self.far
        heard = (sound | ~far) & ~self.condemned
        deviations, fitted = errors / np.sqrt(1 + spreads), y - errors
        reach = residual_reach(freedom, float(copies @ tied) / self.sample.count)
        limits = Limits.of(deviations, fitted, copies * ~tied * heard, sound, reach, self.least)
        limits = limits.holding(deviations[tied & ~far])
        sizes = limits.fractions(deviations, fitted)
        standing_out = np.maximum(sizes * heard, 1.5 * features)
        company = Company(self.axes, metric, self.Z, y, standing_out)
        # An unusual y must come well inside the fence to return, the more so where the fit is a guess.
        allowed = np.where(sound | self.usual_y.holds(y), 1.0, np.where(spreads > 1, 0.6, 0.8))
        passed, beyond = sizes <= allowed, np.flatnonzero((sizes > 1) & heard)
        passed[beyond] = company.pardons(self.Z[beyond], y[beyond], sizes[beyond])
        return passed, limits, company


def _detached(y: Floats, counts: Floats, unusual: Mask) -> Mask:
    """A sizeable group of rows whose y lie close together, far from all others."""
    if counts @ unusual <= 0.1 * counts.sum():
        return np.zeros(len(y), dtype=bool)
    middle = weighted_quantile(y, counts * unusual, 0.5)
    width = weighted_quantile(np.abs(y - middle), counts * unusual, 0.5)
    return unusual & (np.abs(y - middle) <= 6 * width) & (8 * width < abs(middle))
