"""Ridge regression on a kernel's columns, started from the verdict of the process that learnt the kernel."""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from steadfit.arrays import Floats, Mask, weighted_mean
from steadfit.data.rows import Rows, Source
from steadfit.data.workers import Workers
from steadfit.kernel_model.low_rank import LowRank
from steadfit.kernel_model.process import LEAST_NOISE, ColumnFacts, Learnt, Process
from steadfit.links import Identity, Log
from steadfit.solvers.problem import without_offset
from steadfit.tuning.cells import Cells
from steadfit.tuning.constants import RANGE_MARGIN, RARE_ERRORS
from steadfit.tuning.extremes import usual
from steadfit.tuning.families import pilot_family, with_steps
from steadfit.tuning.marginals import Marginals
from steadfit.tuning.outliers import Outliers, find_outliers, settle
from steadfit.tuning.sample import Sample, draw_sample, with_rare_rows
from steadfit.tuning.smoothers.base import LeftOut, unchanged
from steadfit.tuning.smoothers.leave_one_out import LeaveOneOut
from steadfit.tuning.smoothers.reml import Ridge, Sums, grouped_ridge
from steadfit.tuning.smoothers.ridge import RidgeSmoother
from steadfit.tuning.spec import Spec
from steadfit.tuning.verdict import Reason

SAMPLE = 4000
# Measured: the leave-one-out formula understates other losses' residuals by this times edf/n.
OPTIMISM = 0.12
# The final columns may take a strength this many times weaker than the process learnt.
MOST_LOOSENING = 10.0
# Residuals under this share of y's size are what the kernel cannot resolve.
RESOLUTION = 1e-3


class KernelSearch:
    """A sample of the input rows, and the kernel that suits it. The search runs only if it is needed."""

    def __init__(self, inputs: Source, spec: Spec, facts: ColumnFacts | None = None) -> None:
        """Without `facts`, the blend gets no shapes and is not itself the kernel."""
        self.spec, self.facts = spec, facts
        wide = inputs.sample(1).design.wide
        draw = partial(draw_sample, dense=False) if wide else with_rare_rows
        self.sample, self.places = draw(inputs, SAMPLE, spec.seed)

    @cached_property
    def marginals(self) -> Marginals:
        cells = Cells.of(self.sample, self.spec).without_level_ranges(self.sample)
        marginals = replace(Marginals.of(self.sample, cells, self.spec), local=True, resolution=RESOLUTION)
        if not (self.spec.loss and self.spec.loss.redescending and marginals.cells.priorities is None):
            return marginals
        # A kernel would follow a group that lies apart. A redescending loss asks for it to be set aside.
        return replace(marginals, groups_apart=self._by_line(marginals).verdict.groups_apart)

    @cached_property
    def found(self) -> tuple[Learnt, Mask, Marginals]:
        """The kernel, the rows that it was learnt from, and the marginals with the rows that it cleared."""
        with Workers() as workers:
            if isinstance(self.spec.link, Identity) and self.sample.rows.offset is None:
                return self._judged(workers, self.marginals)
            return self._under_link(workers)

    def _judged(self, workers: Workers, marginals: Marginals) -> tuple[Learnt, Mask, Marginals]:
        marginals, keep = self._after_line(marginals)
        process = Process(marginals, self.facts, workers)
        if not process.Z.shape[1]:
            return process.learnt(), keep, marginals
        with np.errstate(over="ignore", invalid="ignore"):
            verdict, residuals, sound = settle(process, marginals, keep)
        keep, learnt = sound & ~marginals.far, process.learnt()
        inside = [each.holds(marginals.table.values) for each in verdict.regions]
        # At the tip of a peak, and without noise, the few centres of the final fit judge worse than this.
        cleared = keep & (np.any(inside, axis=0) | (residuals.spreads > 1) | learnt.noiseless)
        return learnt, keep, replace(marginals, cleared=cleared)

    def _by_line(self, marginals: Marginals) -> Outliers:
        marginals = replace(marginals, local=False)
        with np.errstate(over="ignore", invalid="ignore"):
            return find_outliers(RidgeSmoother.of(marginals, self.spec, Identity()), marginals)

    def _after_line(self, marginals: Marginals) -> tuple[Marginals, Mask]:
        """With the rows to fit first. A kernel bends to any error that it admits, and a line cannot.

        So a far cell or an unusual y is believed at once only if a line bears it out.
        """
        y, keep = marginals.sample.rows.y, marginals.usual
        plain = usual(y, marginals.counts, 3.0).all() and not marginals.far.any()
        if marginals.cells.priorities is not None or plain:
            return marginals, keep
        line = self._by_line(marginals)
        marginals = replace(marginals, far=marginals.far & ~line.keep)
        keep = marginals.usual | (line.keep & (np.abs(y - line.fitted) < np.abs(y - np.median(y)) / 2))
        wrong = np.isin(line.reasons, (Reason.FAR_TARGET, Reason.FILL_VALUE))
        if np.count_nonzero(wrong) < 2 or marginals.counts @ wrong < RARE_ERRORS * marginals.counts.sum():
            return marginals, keep
        low, high = float(y[~wrong].min()), float(y[~wrong].max())
        limits = low - RANGE_MARGIN * (high - low), high + RANGE_MARGIN * (high - low)
        return replace(marginals, limits=limits), keep & ~wrong

    def _under_link(self, workers: Workers) -> tuple[Learnt, Mask, Marginals]:
        """The process works on a transformed y. Its verdicts only start those under the link."""
        marginals, rows = with_steps(self.marginals, self.spec.link), self.sample.rows
        y, usable = rows.y, rows.weights * ~(marginals.far | marginals.is_fill)
        if isinstance(self.spec.link, Log):
            # Rates are drawn towards the overall one, which gives zeros a logarithm.
            y, exposure = np.maximum(y, 0.0), np.exp(0.0 * y if rows.offset is None else rows.offset)
            weights = usable if usable.any() else rows.weights
            added, longer = weighted_mean(y, weights) / 2 or 1.0, weighted_mean(exposure, weights) / 2
            y = np.log((y + added) / (exposure + longer))
        elif isinstance(self.spec.link, Identity):
            y = without_offset(rows).y
        # Fill values must stay apart from zeros.
        y = np.where(marginals.is_fill, y.max() + 1, y) - np.median(y)
        working = replace(
            marginals,
            sample=self.sample.with_rows(replace(rows, y=y, offset=None)),
            tie=float(y[marginals.tied][0]) if marginals.tied.any() and rows.offset is None else np.nan,
            fill_values=y[marginals.is_fill][:1],
            codes=(),
        )
        learnt, keep, _ = self._judged(workers, working)
        return learnt, keep, marginals

    def smoother(self, basis: LowRank, expanded: Source) -> RidgeSmoother:
        """`expanded` are all rows on the kernel's columns, which the sample may share."""
        if self.places is not None and isinstance(expanded, Rows):
            design = expanded.design.take(np.unique(self.places, return_index=True)[1])
            rows = replace(self.sample.rows, design=design)
        else:
            rows = basis.expand(self.sample.rows)
        units, groups = self.spec.units(rows), np.zeros(rows.shape[1], np.intp)
        sample, keep = self.sample.with_rows(rows), self.found[1]
        link, learnt = self.spec.link, self.found[0] if self.facts else None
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
        return grouped_ridge(sums, self.spec.intercepts, self.groups, start, least=least)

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
        return replace(sums, sum_of_squares=sums.sum_of_squares + weight * self.learnt.floor)

    def start(self, marginals: Marginals) -> Mask:
        return self.first

    def on(self, sample: Sample, **changes: Any) -> RidgeSmoother:
        """Rows that were weighted or linearised have another noise than that which was learnt."""
        same = changes and isinstance(self.link, Identity)
        return super().on(sample, learnt=self.learnt if same else None, **changes)

    def trials(self, keep: Mask, units: Floats) -> LeaveOneOut:
        return replace(super().trials(keep, units), optimism=OPTIMISM)
