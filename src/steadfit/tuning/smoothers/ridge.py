"""Ridge regression on a dense sample, whose left-out residuals are exact: e/(1 − leverage)."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from steadfit.arrays import Floats, Indices, Mask, weighted_mean
from steadfit.data.dense import DenseDesign
from steadfit.data.rows import Rows
from steadfit.links import Identity, Link
from steadfit.losses import Squared
from steadfit.losses.families import Family
from steadfit.solvers.newton import newton
from steadfit.solvers.problem import Problem, constant_fit, linearised, without_offset
from steadfit.tuning.constants import TRIMMED
from steadfit.tuning.marginals import Marginals
from steadfit.tuning.sample import Sample
from steadfit.tuning.smoothers.base import Expand, LeftOut, RidgeFit, unchanged
from steadfit.tuning.smoothers.basis import Basis
from steadfit.tuning.smoothers.leave_one_out import LeaveOneOut
from steadfit.tuning.smoothers.reml import Ridge, Sums, grouped_ridge, ridge
from steadfit.tuning.smoothers.start import resistant_start
from steadfit.tuning.spec import Spec, column_units, moments

# Leaving a row out moves its linear predictor by no more than this, where one Newton step is no guide.
LONGEST_STEP = 5.0


@dataclass
class RidgeSmoother:
    sample: Sample
    """On the columns that are fitted."""
    spec: Spec
    units: Floats
    groups: Indices
    """Columns with the same number from 1 have a strength of their own, and so do all those with 0."""
    link: Link
    expand: Expand = unchanged
    others: Sums | None = None
    """Of sound rows outside the sample, which every fit includes."""
    coef: Floats | None = None
    """Where a link is linearised. Each fit moves it, unless there are `others`."""
    family: Family | None = None
    dispersion: float | None = None
    """The noise's variance, if a family's fit has given it for rows that are now linearised."""
    _latest: tuple[bytes, Ridge, LeftOut] | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        for group in range(1, self.groups.max(initial=0) + 1):
            # Levels are drawn from one distribution, so their effects have one prior however rare they are.
            varies = np.ptp(self.sample.columns[members := self.groups == group], axis=1) > 0
            common = np.sqrt(np.mean(self.units[members][varies] ** 2)) if varies.any() else 1.0
            self.units = np.where(members, common, self.units)
        rotate = self.others is None and not (self.groups.any() and len(self.groups) < 1000)
        self.basis, self.rows = Basis.of(self.sample.rows, self.units, rotate)

    @classmethod
    def of(cls, marginals: Marginals, spec: Spec, link: Link) -> "RidgeSmoother":
        """On columns that are standardised without the far rows."""
        rows = marginals.sample.rows
        units = column_units(*moments(rows.reweighted(rows.weights * ~marginals.far)), spec.intercepts)
        return cls(marginals.sample, spec, units, marginals.cells.groups, link)

    def start(self, marginals: Marginals) -> Mask:
        """The rows near an S-estimate. That would take a point mass for an exact fit, so one is spared it."""
        usual = marginals.usual
        if marginals.tied.any() or np.count_nonzero(usual) <= 5:
            return usual
        rows = without_offset(self.rows)
        if not isinstance(self.link, Identity):
            self.left_out(usual)
            rows = linearised(self.rows, self.link, self.coef, self.family)  # type: ignore[arg-type]
            size = np.sqrt(rows.design.squares(usual / np.count_nonzero(usual)).mean()) or 1.0
            rows = replace(rows, design=rows.design.scaled(np.full(len(usual), 1 / size)))
        sample = self.sample.with_rows(rows)
        start = resistant_start(
            sample if usual.all() else sample.take(np.flatnonzero(usual)), self.spec.intercepts
        )
        near = np.abs(rows.y - rows.design.matvec(start.coef)) <= max(TRIMMED * start.scale, marginals.least)
        return near & ~marginals.far & ~marginals.is_fill

    def left_out(self, keep: Mask) -> LeftOut:
        if self._latest is None or self._latest[0] != keep.tobytes():
            found = self._ridge(keep)
            rows = linearised(self.rows, self.link, found.coef, self.family)
            spreads = DenseDesign(rows.design.to_array().T).spreads(found.root)
            remaining = np.maximum(1 - spreads * self.sample.own_weights * keep, 1e-9)
            linear, variance = self.rows.linear(found.coef), found.variance
            residuals = self.rows.y - self.link.predict(linear)
            if self.family:
                # The step is taken on the link's scale, so that a left-out mean stays within its range.
                misses, slope = self.family.pearson(self.rows.y, linear)
                step = np.nan_to_num(misses / slope * (1 / remaining - 1)).clip(-LONGEST_STEP, LONGEST_STEP)
                residuals = self.rows.y - self.link.predict(linear - step)
                variance = weighted_mean(np.where(keep, residuals, 0.0) ** 2, self.sample.copies * keep)
            else:
                residuals /= remaining
            fit = RidgeFit(
                self.basis.to_design(found.coef),
                self.basis.to_design(found.root),
                max(variance, (1e-9 * self.sample.y_scale) ** 2),
                self.link,
                self.expand,
                self.family,
            )
            fitted = np.where(remaining > 0.9, self.link.predict(linear), self.rows.y - residuals)
            self._latest = keep.tobytes(), found, LeftOut(residuals, spreads / remaining, fit, fitted)
        return self._latest[2]

    @cached_property
    def _informative(self) -> Mask:
        """A level of one row could be an error, and must not loosen its category's penalty to fit itself."""
        columns = self.sample.columns
        return (columns > columns.min(axis=1, keepdims=True)) @ self.sample.copies != 1

    def _ridge(self, keep: Mask) -> Ridge:
        """Under a link, the strengths of the linearised problem and the coefficients take turns."""
        keep = keep & self.family.admits(self.rows.y) if self.family else keep
        rows, intercepts = self.rows.reweighted(self.rows.weights * keep), self.spec.intercepts
        if self.coef is None:
            self.coef = constant_fit(rows, intercepts, self.link, self.family)
        strengths = self._latest[1].strengths if self._latest else None
        dispersion = self.family.dispersion(rows.y[keep]) if self.family else self.dispersion
        for _ in range(5):
            sums = self._sums(linearised(rows, self.link, self.coef, self.family), keep)
            sums = sums + self.others.in_units(np.where(self.units, self.units, 1.0)) if self.others else sums
            if self.groups.any() and self.basis.rotation is None:
                informative = self._informative[intercepts:]
                found = grouped_ridge(
                    sums, intercepts, self.groups, strengths, self.spec.curves, informative, dispersion
                )
            else:
                found = ridge(sums, intercepts, dispersion)
            if isinstance(self.link, Identity) or self.others:
                return found
            strengths, step = found.strengths, found.coef - self.coef
            if step @ sums.gram @ step < 0.1 * found.variance:
                break
            problem = Problem(rows, self.family or Squared(), 1.0, np.sqrt(strengths), link=self.link)
            self.coef = newton(problem, self.coef, 1e-4, 10).coef
        return replace(found, coef=self.coef)

    def _sums(self, rows: Rows, keep: Mask) -> Sums:
        count = float(self.sample.copies @ keep)
        if self.family and self.coef is not None:
            linear = self.rows.linear(self.coef)
            count = self.family.informative(self.rows.y[keep], linear[keep], self.sample.copies[keep])
        return replace(Sums.of(rows), count=count)

    def under(self, link: Link, family: Family | None) -> "RidgeSmoother":
        if (link, family) == (self.link, self.family):
            return self
        return replace(self, link=link, family=family, coef=self.coef if link == self.link else None)

    def on(self, sample: Sample, **changes: Any) -> "RidgeSmoother":
        linear: dict[str, Any] = {"link": Identity(), "expand": unchanged, "coef": None, "family": None}
        return replace(self, sample=sample, **linear, **changes)

    def beside(self, others: Sums, fit: RidgeFit, sample: Sample) -> "RidgeSmoother":
        """The smoother that gave `fit`, on another sample, that also fits the rows of `others`."""
        coef = fit.coef * np.where(self.units, self.units, 1.0)
        return replace(self, sample=sample, others=others, coef=coef)

    def trials(self, keep: Mask, units: Floats) -> LeaveOneOut:
        rows, spec = np.flatnonzero(keep), self.spec
        sample = self.sample if keep.all() else self.sample.take(rows)
        sample = sample.with_rows(
            linearised(sample.rows, self.link, self.left_out(keep).fit.coef, self.family)
        )
        groups = self.groups * (spec.tunes_ridge and spec.standardize)
        units = np.where(groups > 0, self.units, units)
        alike = np.array_equal(groups, self.groups) and (np.abs(units - self.units) <= 0.1 * self.units).all()
        smoother = self
        if not (
            alike
            and isinstance(self.link, Identity)
            and math.isclose(sample.weight_unit, self.sample.weight_unit, rel_tol=1e-5)
        ):
            assert self._latest is not None
            known = self._latest[1].variance * self.sample.weight_unit / sample.weight_unit
            smoother = self.on(sample, units=units, groups=groups, dispersion=known if self.family else None)
            keep = keep[rows]
        residuals, fitted = smoother.left_out(keep).residuals[keep], without_offset(smoother.rows)
        assert smoother._latest is not None
        fitted = fitted if keep.all() else fitted.take(rows)
        return LeaveOneOut(
            sample.with_rows(fitted), smoother.basis, smoother._latest[1], residuals, sample, units
        )
