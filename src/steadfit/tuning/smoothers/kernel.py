"""Ridge regression on a kernel's columns, started from the verdict of the process that learnt the kernel."""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from steadfit.arrays import Floats, Mask
from steadfit.data.base import Source
from steadfit.data.rows import Rows
from steadfit.links import Identity
from steadfit.terms.low_rank import LowRank
from steadfit.tuning.cells import Cells
from steadfit.tuning.margins import Margins
from steadfit.tuning.outliers import settle, with_groups_apart
from steadfit.tuning.sample import draw_sample
from steadfit.tuning.smoothers.base import Expand, Smoother
from steadfit.tuning.smoothers.leave_one_out import LeaveOneOut
from steadfit.tuning.smoothers.process import Learnt, Process
from steadfit.tuning.smoothers.ridge import RidgeSmoother
from steadfit.tuning.spec import Spec

SAMPLE = 4000
# Measured: the leave-one-out formula understates other losses' residuals by this times edf/n.
FLATTERY = 0.12
# Residuals under this share of y's size are what the kernel cannot resolve.
RESOLUTION = 1e-3


class KernelSearch:
    """A sample of the input rows, and the kernel that suits it. The search runs only if it is needed."""

    def __init__(self, inputs: Source, spec: Spec) -> None:
        self.spec = spec
        wide = inputs.sample(1).design.wide
        self.sample, self.places = draw_sample(inputs, SAMPLE, spec.seed, dense=not wide)

    @cached_property
    def margins(self) -> Margins:
        margins = replace(Margins.of(self.sample, Cells.of(self.sample, self.spec)), resolution=RESOLUTION)
        if not (self.spec.loss and self.spec.loss.redescending and margins.cells.priorities is None):
            return margins
        # A kernel would follow a group that lies apart. A redescending loss asks for it to be set aside.
        line = RidgeSmoother.of(margins, self.spec, Identity())
        return with_groups_apart(line, margins, line.start(margins.usual(self.sample.rows.y), margins))

    @cached_property
    def found(self) -> tuple[Learnt, Mask, Margins]:
        """The kernel, the rows that it was learnt from, and the margins with the rows that it cleared."""
        margins, process = self.margins, Process(self.margins)
        keep = margins.usual(self.sample.rows.y)
        if not process.Z.shape[1]:
            return process.learnt(keep), keep, margins
        with np.errstate(over="ignore", invalid="ignore"):
            pilot = settle(process, margins, keep)
        keep = pilot.sound & ~margins.far
        learnt, inside = (
            process.learnt(keep),
            [each.holds(margins.table.values) for each in pilot.noise.regions],
        )
        # At the tip of a peak, and without noise, the few centres of the final fit judge worse than this.
        return learnt, keep, replace(margins, cleared=keep & (np.any(inside, axis=0) | learnt.noiseless))

    def smoother(self, basis: LowRank, expanded: Source) -> "KernelSmoother":
        """`expanded` are all rows on the kernel's columns, which the sample may share."""
        if self.places is not None and isinstance(expanded, Rows):
            design = expanded.design.take(np.unique(self.places, return_index=True)[1])
            rows = replace(self.sample.rows, design=design)
        else:
            rows = basis.expand(self.sample.rows)
        units, groups = self.spec.units(rows), np.zeros(rows.shape[1], np.intp)
        sample, keep = self.sample.with_rows(rows), self.found[1]
        return KernelSmoother(
            sample, self.spec, units, groups, Identity(), basis.expand, follows_steps=True, first=keep
        )


@dataclass
class KernelSmoother(RidgeSmoother):
    first: Mask = field(kw_only=True)

    def start(self, usual: Mask, margins: Margins) -> Mask:
        return self.first

    def on_log_scale(self, expand: Expand, margins: Margins) -> Smoother:
        if margins.cells.priorities is None:
            return super().on_log_scale(expand, margins)
        rows = replace(self.sample.rows, y=expand(self.sample.rows).y)
        logged = partial(_with_target, self.expand, expand)
        return RidgeSmoother(
            self.sample.with_rows(rows), self.spec, self.units, self.groups, Identity(), logged
        )

    def trials(self, keep: Mask, units: Floats) -> LeaveOneOut:
        return replace(super().trials(keep, units), flattery=FLATTERY)


def _with_target(expand: Expand, on_log_scale: Expand, rows: Rows) -> Rows:
    """Wide sparse inputs have no dense columns but the kernel's."""
    return replace(expand(rows), y=on_log_scale(rows).y)
