"""A design that was computed from other columns, such as a kernel's, and remembers them."""

from dataclasses import dataclass, replace

from steadfit.arrays import Indices
from steadfit.data.dense import DenseDesign
from steadfit.data.rows import Design, Rows


@dataclass(frozen=True)
class ExpandedDesign(DenseDesign):
    inputs: Design

    def take(self, rows: Indices | slice) -> "ExpandedDesign":
        return ExpandedDesign(super().take(rows).columns, self.inputs.take(rows))


def inputs_of(rows: Rows) -> Rows:
    """The same rows on their input columns, if they have been expanded."""
    return replace(rows, design=rows.design.inputs) if isinstance(rows.design, ExpandedDesign) else rows
