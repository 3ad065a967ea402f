"""Coordinates in which a ridge treats all columns alike, and there are no more columns than rows."""

from dataclasses import dataclass, replace

import numpy as np

from steadfit.arrays import Floats
from steadfit.data.dense import DenseDesign
from steadfit.data.rows import Rows
from steadfit.solvers.reduction import row_space


@dataclass(frozen=True)
class Basis:
    units: Floats
    rotation: Floats | None

    @classmethod
    def of(cls, rows: Rows, units: Floats, rotate: bool = True) -> tuple["Basis", Rows]:
        columns, rotation = rows.design.to_array().T, None
        if rotate and len(columns) > len(rows.y) + 1:
            columns, _, rotation = row_space(columns, units)
        elif ((units != 0) & (units != 1)).any():
            columns = columns / np.where(units, units, 1.0)[:, None]
        return cls(units, rotation), replace(rows, design=DenseDesign(columns))

    @property
    def intercepts(self) -> int:
        return int(self.units[0] == 0)

    def to_design(self, coef: Floats) -> Floats:
        """Coefficients (along the last axis) for the design's own columns."""
        if self.rotation is not None:
            coef = np.concatenate(
                [coef[..., : self.intercepts], coef[..., self.intercepts :] @ self.rotation.T], axis=-1
            )
        return coef / np.where(self.units, self.units, 1.0)
