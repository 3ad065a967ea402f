"""The linear model's survey, on a kernel's columns and with the kernel's own view of gross errors."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from steadfit.arrays import SD_PER_MEDIAN, Floats, Indices, Mask, weighted_quantile
from steadfit.data.base import Source
from steadfit.data.dense import DenseDesign
from steadfit.data.rows import Rows
from steadfit.losses import Loss
from steadfit.terms.low_rank import LowRank, LowRankDesign, Tolerance, cells_of
from steadfit.tuning.bench import Bench, Trial
from steadfit.tuning.cells import Cells
from steadfit.tuning.gross import Verdict, left_out_fit
from steadfit.tuning.judge import Judge
from steadfit.tuning.kernel_gross import Company, mended_surprise, mistyped
from steadfit.tuning.kernel_patches import ONE_PATCH
from steadfit.tuning.kernel_scene import Scene
from steadfit.tuning.kernel_search import Pilot, search
from steadfit.tuning.sample import Basis, Sample
from steadfit.tuning.survey import Survey

SAMPLE = 4000
# The share of the noise's variance that a lower rank may add to the error of a prediction.
LEFT_OUT = 0.003
FLATTERY = 0.12


@dataclass(frozen=True)
class Study:
    """What is learnt from a sample of the input rows. Each part is computed when first needed."""

    inputs: Source
    seed: int
    resistant: bool = False

    @property
    def complete(self) -> bool:
        return isinstance(self.inputs, Rows) and len(self.inputs.y) <= SAMPLE

    @cached_property
    def sampled(self) -> tuple[Sample, Indices]:
        rows = self.inputs.sample(SAMPLE, self.seed)
        rows = rows if rows.weights.all() else rows.take(np.flatnonzero(rows.weights))
        if not rows.design.wide:
            return Sample.of(rows)
        # One projection tells sparse rows apart without making them dense.
        marks = rows.design.matvec(np.random.default_rng(0).random(rows.shape[1]))
        sample, places = Sample.of(replace(rows, design=DenseDesign(marks[None])))
        design = rows.design.take(np.unique(places, return_index=True)[1])
        return sample.with_rows(replace(sample.rows, design=design)), places

    @cached_property
    def scene(self) -> Scene:
        return Scene.of(self.sampled[0], self.resistant)

    @cached_property
    def pilot(self) -> Pilot:
        return search(self.scene)

    @cached_property
    def weight(self) -> float:
        return self.inputs.weight

    def tolerance(self, strength: float) -> Tolerance:
        """`strength` is the noise's variance over the kernel's, for a row of the sample."""
        sample = self.sampled[0]
        return Tolerance(LEFT_OUT * strength, strength * sample.weight_unit / self.weight)


class KernelBench(Bench):
    def try_loss(self, loss: Loss, start: Floats, strength: float, caution: float = 0.0) -> Trial:
        """Left-out residuals are exact for squared loss but flatter others, the more the freer the fit."""
        trial = super().try_loss(loss, start, strength, caution)
        return replace(trial, left_out=trial.left_out * (1 + FLATTERY * self.fit.freedom / self.sample.count))


@dataclass(frozen=True)
class KernelSurvey(Survey):
    study: Study = field(kw_only=True)
    basis: LowRank = field(kw_only=True)

    @property
    def complete(self) -> bool:
        return self.study.complete and isinstance(self.data, Rows)

    @cached_property
    def _sampled(self) -> tuple[Sample, Indices]:
        sample, places = self.study.sampled
        if not self.complete:
            return sample.with_rows(self.basis.expand(sample.rows)), places
        assert isinstance(self.data, Rows)
        design = self.data.design.take(np.unique(places, return_index=True)[1])
        return sample.with_rows(replace(sample.rows, design=design)), places

    @cached_property
    def weight(self) -> float:
        return self.study.weight

    @cached_property
    def _sifted(self) -> tuple[Verdict, Company]:
        """The search's verdict, tightened by the fit to the whole sample if that was seen only in patches."""
        scene, pilot, sample = self.study.scene, self.study.pilot, self.sample
        sound = pilot.sound
        for last in (
            len(sound) <= ONE_PATCH or pilot.noiseless or self.basis.kernel is not pilot.blend,
            True,
        ):
            fit, errors, spreads = left_out_fit(sample, sample.rows, sound, 1)
            freedom = float(sample.copies @ sound) - fit.freedom
            passed, limits, company = scene.sift(
                errors, spreads, sound, pilot.features, freedom, pilot.blend.surface
            )
            passed |= pilot.features
            if last or passed[sound].all():
                break
            sound = sound & passed
        deviations = errors / np.sqrt(1 + spreads)
        scale = SD_PER_MEDIAN * weighted_quantile(
            np.abs(deviations - limits.centre), sample.rows.weights * sound, 0.5
        )
        # Far cells are looked for among the inputs, never among the kernel's columns.
        zeros = np.zeros(len(fit.coef))
        cells = Cells(zeros - np.inf, zeros + np.inf, zeros, zeros)
        # With as many centres as rows, the strength's later digits are rounding noise.
        fit = replace(
            fit, variance=max(fit.variance, 1e-8 * scene.least**2), strength=float(f"{fit.strength:.3e}")
        )
        scale = max(scale, 1e-10 * scene.least)
        return Verdict(sound, deviations, fit, limits, cells, scene.usual_y, scene.tied, scale), company

    @cached_property
    def verdict(self) -> Verdict:
        return self._sifted[0]

    @cached_property
    def bench(self) -> Bench:
        sample, fit = self.sound_sample, self.verdict.pilot
        return KernelBench(sample, Basis(self.sound.units, None), fit)

    @cached_property
    def judge(self) -> Judge:
        verdict, company = self._sifted
        return KernelJudge(
            verdict.pilot,
            verdict.limits,
            verdict.cells,
            self.space.link,
            self.weight / 2,
            basis=self.basis,
            input_cells=self.study.scene.cells,
            company=company if (company.sizes[verdict.sound] > 1).any() else None,
        )


@dataclass(frozen=True, kw_only=True)
class KernelJudge(Judge):
    """Takes input rows as well as expanded ones."""

    basis: LowRank
    input_cells: Cells | None
    company: Company | None
    """None if no row of the sample was pardoned for its company."""

    def examine(self, rows: Rows) -> tuple[Mask, Floats, Mask, int]:
        rows = self.basis.expand(rows)
        assert isinstance(rows.design, LowRankDesign)
        sound, levelled, far, unknown = super().examine(rows)
        X, cells = cells_of(rows.design.inputs), self.input_cells
        if self.company and len(beyond := np.flatnonzero(~sound)):
            sizes = self.limits.fence.fractions(levelled[beyond])
            sound[beyond] = self.company.pardons(self.company.axes.of(X[beyond]), rows.y[beyond], sizes)
        if cells is not None:
            far = rows.design.inputs.outside(np.append(1.0, cells.low), np.append(1.0, cells.high))
            if len(at := np.flatnonzero(far)):
                stated, y = X[at] if isinstance(X, np.ndarray) else X[at].toarray(), rows.y[at]
                (fitted, spreads), variance = self._predict(stated), self.pilot.variance
                mended = mended_surprise(cells, stated, y, self._predict, variance)
                plausible = self.limits.fractions((y - fitted) / np.sqrt(1 + spreads), fitted) <= 1
                sound[at] = (sound[at] | plausible) & ~mistyped(mended, y - fitted, spreads, variance)
                # Where lines have faded, the fit says nothing that could bear a cell out.
                axes = self.basis.kernel.axes
                sound[at] &= axes.sparse or ~axes.overshoot(axes.of(stated)).any(axis=1)
        return sound | (rows.weights > self.majority), levelled, far, unknown

    def _predict(self, X: Floats) -> tuple[Floats, Floats]:
        """The variances include the part of the kernel that the centres leave out."""
        columns = self.basis.columns(X)
        unexplained = np.maximum(self.basis.kernel.diagonal(X) - (columns[1:] ** 2).sum(axis=0), 0.0)
        return self.pilot.coef @ columns, self.pilot.spreads(columns) + unexplained / self.pilot.strength
