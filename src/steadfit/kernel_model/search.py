"""Ridge regression on a kernel's columns, started from the verdict of the process that learnt the kernel."""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from steadfit.arrays import Floats, Mask, weighted_mean
from steadfit.data.rows import Rows, Source
from steadfit.data.workers import Workers
from steadfit.kernel_model.low_rank import LowRank
from steadfit.kernel_model.process import LEAST_NOISE, Freedom, Learnt, Process
from steadfit.links import Identity, Log
from steadfit.tuning.cells import Cells
from steadfit.tuning.constants import RANGE_MARGIN, RARE_ERRORS
from steadfit.tuning.families import pilot_family, with_steps
from steadfit.tuning.margins import Margins
from steadfit.tuning.outliers import on_best_scale, settle, with_groups_apart
from steadfit.tuning.sample import Sample, draw_sample, with_rare_rows
from steadfit.tuning.smoothers.base import Expand, LeftOut, Smoother, unchanged
from steadfit.tuning.smoothers.leave_one_out import LeaveOneOut
from steadfit.tuning.smoothers.reml import Ridge, Sums, grouped_ridge
from steadfit.tuning.smoothers.ridge import RidgeSmoother
from steadfit.tuning.spec import Spec
from steadfit.tuning.tails import usual

SAMPLE = 4000
# Measured: the leave-one-out formula understates other losses' residuals by this times edf/n.
FLATTERY = 0.12
# The final columns may take a strength this many times weaker than the process learnt.
MOST_LOOSENING = 10.0
# Residuals under this share of y's size are what the kernel cannot resolve.
RESOLUTION = 1e-3


class KernelSearch:
    """A sample of the input rows, and the kernel that suits it. The search runs only if it is needed."""

    def __init__(self, inputs: Source, spec: Spec, freedom: Freedom | None = None) -> None:
        """Without `freedom`, the blend gets no shapes and is not itself the kernel."""
        self.spec, self.freedom = spec, freedom
        wide = inputs.sample(1).design.wide
        draw = partial(draw_sample, dense=False) if wide else with_rare_rows
        self.sample, self.places = draw(inputs, SAMPLE, spec.seed)

    @cached_property
    def margins(self) -> Margins:
        cells = Cells.of(self.sample, self.spec).without_level_ranges(self.sample)
        margins = replace(Margins.of(self.sample, cells, self.spec), local=True, resolution=RESOLUTION)
        if not (self.spec.loss and self.spec.loss.redescending and margins.cells.priorities is None):
            return margins
        # A kernel would follow a group that lies apart. A redescending loss asks for it to be set aside.
        line = RidgeSmoother.of(margins, self.spec, Identity())
        return with_groups_apart(line, margins, line.start(margins.usual(self.sample.rows.y), margins))

    @cached_property
    def found(self) -> tuple[Learnt, Mask, Margins]:
        """The kernel, the rows that it was learnt from, and the margins with the rows that it cleared."""
        with Workers() as workers:
            if isinstance(self.spec.link, Identity):
                return self._judged(workers, self.margins)
            return self._under_link(workers)

    def _judged(self, workers: Workers, margins: Margins) -> tuple[Learnt, Mask, Margins]:
        margins = replace(margins, limits=self._limits(margins))
        process, y = Process(margins, self.freedom, workers), margins.sample.rows.y
        keep = margins.usual(y) & (y == y.clip(*margins.limits))
        if not process.Z.shape[1]:
            return process.learnt(), keep, margins
        with np.errstate(over="ignore", invalid="ignore"):
            pilot = settle(process, margins, keep)
        keep = pilot.sound & ~margins.far
        learnt = process.learnt()
        inside = [each.holds(margins.table.values) for each in pilot.noise.regions]
        # At the tip of a peak, and without noise, the few centres of the final fit judge worse than this.
        trusted = (pilot.residuals.spreads > 1) & pilot.noise.trusting
        cleared = keep & (np.any(inside, axis=0) | trusted | learnt.noiseless)
        return learnt, keep, replace(margins, cleared=cleared)

    def _limits(self, margins: Margins) -> tuple[float, float]:
        """A kernel bends to any error that it admits. A line cannot, so it tells whether there are many."""
        margins, y = replace(margins, local=False), margins.sample.rows.y
        if margins.cells.priorities is not None or usual(y, margins.counts, 3.0).all():
            return margins.limits
        with np.errstate(over="ignore", invalid="ignore"):
            line = RidgeSmoother.of(margins, self.spec, Identity())
            pilot = settle(line, margins, line.start(margins.usual(y), margins))
            if _are_rare(pilot.sound, margins) or _are_rare(
                sound := on_best_scale(pilot, line, margins).sound, margins
            ):
                return margins.limits
        low, high = float(y[sound].min()), float(y[sound].max())
        return low - RANGE_MARGIN * (high - low), high + RANGE_MARGIN * (high - low)

    def _under_link(self, workers: Workers) -> tuple[Learnt, Mask, Margins]:
        """The process works on a transformed y. Its verdicts only start those under the link."""
        margins, rows = with_steps(self.margins, self.spec.link), self.sample.rows
        y, usable = rows.y, rows.weights * ~(margins.far | margins.filled)
        if isinstance(self.spec.link, Log):
            # Rates are drawn towards the overall one, which gives zeros a logarithm.
            y, exposure = np.maximum(y, 0.0), np.exp(0.0 * y if rows.offset is None else rows.offset)
            weights = usable if usable.any() else rows.weights
            added, longer = weighted_mean(y, weights) / 2 or 1.0, weighted_mean(exposure, weights) / 2
            y = np.log((y + added) / (exposure + longer))
        y = np.where(margins.filled, y.max() + 1, y) - np.median(y)  # Fill values must stay apart from zeros.
        working = replace(
            margins,
            sample=self.sample.with_rows(replace(rows, y=y, offset=None)),
            tie=float(y[margins.tied][0]) if margins.tied.any() and rows.offset is None else np.nan,
            fill_values=y[margins.filled][:1],
            codes=(),
        )
        learnt, keep, _ = self._judged(workers, working)
        return learnt, keep, margins

    def smoother(self, basis: LowRank, expanded: Source) -> RidgeSmoother:
        """`expanded` are all rows on the kernel's columns, which the sample may share."""
        if self.places is not None and isinstance(expanded, Rows):
            design = expanded.design.take(np.unique(self.places, return_index=True)[1])
            rows = replace(self.sample.rows, design=design)
        else:
            rows = basis.expand(self.sample.rows)
        units, groups = self.spec.units(rows), np.zeros(rows.shape[1], np.intp)
        sample, keep = self.sample.with_rows(rows), self.found[1]
        link, learnt = self.spec.link, self.found[0] if self.freedom else None
        smoother = KernelSmoother(
            sample,
            self.spec,
            units,
            groups,
            link,
            basis.expand,
            first=keep,
            learnt=learnt,
            low_rank=basis,
        )
        return smoother.under(link, pilot_family(link, self.found[2]))


@dataclass
class KernelSmoother(RidgeSmoother):
    first: Mask = field(kw_only=True)

    learnt: Learnt | None = field(kw_only=True)
    """If its blend is the kernel, its strength needs only a correction."""

    low_rank: LowRank = field(kw_only=True)

    def left_out(self, keep: Mask) -> LeftOut:
        found = super().left_out(keep)
        if not (self.learnt and isinstance(self.link, Identity)) or self.expand is unchanged:
            return found
        unresolved = partial(self.low_rank.unresolved, strength=self.learnt.strength)
        return replace(found, fit=replace(found.fit, unresolved=unresolved))

    def _ridge(self, keep: Mask) -> Ridge:
        if not (self.learnt and self.basis.rotation is None and isinstance(self.link, Identity)):
            return super()._ridge(keep)
        sums = self._sums(self.rows.reweighted(self.rows.weights * keep), keep)
        start = self._latest[1].strengths if self._latest else np.where(self.units, self.learnt.strength, 0.0)
        # Rows that differ where the kernel cannot would drive its variance up, and the fit would swing.
        least = self.learnt.strength / MOST_LOOSENING * bool(self.learnt.floor)
        return grouped_ridge(sums, self.spec.free, self.groups, start, least=least)

    def _sums(self, rows: Rows, keep: Mask) -> Sums:
        sums = super()._sums(rows, keep)
        if not self.learnt:
            return sums
        weight = sums.count
        if isinstance(self.link, Log):
            # The floor is that of ln y, and the first column holds the link's slope. The surface would
            # plunge without end to meet a zero, so their share of the left-out error counts as noise too.
            zeros = weighted_mean(1.0 * (self.rows.y == 0), rows.weights)
            weight = float(sums.gram[0, 0]) * (1 + zeros / LEAST_NOISE)
        return replace(sums, energy=sums.energy + weight * self.learnt.floor)

    def start(self, usual: Mask, margins: Margins) -> Mask:
        return self.first

    def on(self, sample: Sample, **changes: Any) -> RidgeSmoother:
        """Rows that were weighted or linearised have another noise than that which was learnt."""
        same = changes and isinstance(self.link, Identity)
        return super().on(sample, learnt=self.learnt if same else None, **changes)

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


def _are_rare(sound: Mask, margins: Margins) -> bool:
    """Of the errors in y."""
    wrong = ~(sound | margins.far) | margins.filled
    return bool(np.count_nonzero(wrong) < 2 or margins.counts @ wrong < RARE_ERRORS * margins.counts.sum())


def _with_target(expand: Expand, on_log_scale: Expand, rows: Rows) -> Rows:
    """Wide sparse inputs have no dense columns but the kernel's."""
    return replace(expand(rows), y=on_log_scale(rows).y)
