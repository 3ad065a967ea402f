"""Fitting a kernel model."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from steadfit import rules
from steadfit.arrays import Floats, Mask
from steadfit.data.base import Source
from steadfit.data.rows import Rows
from steadfit.kernels import Kernel
from steadfit.losses import Bisquare, Squared
from steadfit.model.estimate import estimates
from steadfit.model.fitted import FittedModel, shared_fields
from steadfit.model.inputs import Origin
from steadfit.model.kernel_settings import KernelSettings
from steadfit.model.prepared import prepare
from steadfit.model.settings import Settings
from steadfit.model.training import Training, judged
from steadfit.terms.blend import Blend
from steadfit.terms.low_rank import LowRank, Tolerance, cells_of, choose_centres
from steadfit.tuning.kernel_survey import KernelSurvey, Study

__all__ = ["KernelModel", "KernelSettings", "fit"]

# The kernel's columns are kept if they have no more cells than this; otherwise each pass makes them anew.
MOST_CELLS = 50_000_000
MOST_CENTRES = 1000
# With a given gamma, up to this many rows are fitted exactly.
EXACT_ROWS = 2000


@dataclass(kw_only=True)
class KernelModel(FittedModel):
    """f(x) = intercept + Σ weight·k(centre, x − origin)."""

    basis: LowRank
    weights: Floats
    """(centres,), or (levels, centres) for several levels."""
    intercept: float | Floats

    def predict(self, X: Any) -> Floats:
        cells = cells_of(self._centred(X).design)
        return self._uncrossed(self.basis.combined(cells, self.weights) + self.intercept)

    @property
    def gamma(self) -> Floats:
        """For each column in the caller's units; for one with a logarithmic axis, at its median."""
        axes, surface = self.basis.kernel.axes, self.basis.kernel.surface
        stretch = np.where(axes.bends != 0, np.abs(axes.bends) + np.abs(axes.anchors), 1.0) * axes.scales
        with np.errstate(over="ignore", divide="ignore"):
            gammas = surface.gamma / stretch ** (1 if surface.name == "laplacian" else 2)
        return np.bincount(axes.columns, gammas, len(self.origin.x)).astype(float)

    def expand(self, rows: Rows) -> Rows:
        return self.basis.expand(rows)


@dataclass(frozen=True)
class KernelTraining(Training):
    @cached_property
    def sound_mask(self) -> Mask:
        sound = self.survey.sound
        if sound.mask is not None:
            return super().sound_mask
        return np.concatenate(list(self.rows.map(partial(judged, sound.judge))))


def fit(X: Any, y: Any, sample_weight: Any, settings: KernelSettings) -> KernelModel:
    shared = settings.shared
    data = prepare(X, y, sample_weight, shared)
    if np.ndim(settings.kernel.gamma) and np.size(settings.kernel.gamma) != len(data.origin.x):
        raise ValueError(
            f"gamma has {np.size(settings.kernel.gamma)} values but X has {len(data.origin.x)} columns."
        )
    study = Study(data.weighted, shared.seed, bool(shared.loss and shared.loss.redescending))
    basis = _basis(study, settings, data.origin)
    inputs = data.weighted
    expanded: Source
    if isinstance(inputs, Rows) and len(inputs.y) * basis.rank <= MOST_CELLS:
        expanded = basis.expand(inputs)
    else:
        expanded = inputs.transformed(basis.expand)
    survey = KernelSurvey(expanded, shared.space, shared.seed, study=study, basis=basis)
    found = estimates(survey, _settled(shared, survey))
    # Measured: each column's tuned relevance hides about three rows of variance from prediction intervals.
    tuning_cost = 3.0 * min(len(data.origin.x), 8) * settings.tuned
    training = KernelTraining(shared, data.origin, data.rows, survey, found, tuning_cost=tuning_cost)
    coef = np.array([estimate.coef for estimate in training.estimates])
    coef = coef if training.several_levels else coef[0]
    return KernelModel(
        basis=basis,
        weights=coef[..., 1:] @ basis.whitener,
        intercept=coef[..., 0] + data.origin.y,
        encoding=data.encoding,
        cells_at=data.cells_at,
        **shared_fields(training),
    )


def _settled(shared: Settings, survey: KernelSurvey) -> Settings:
    """Fills in what the linear model takes from an unpenalised fit, which a kernel would overfit."""
    loss = shared.loss
    if loss is None:
        return replace(shared, loss=Squared()) if survey.study.pilot.noiseless else shared
    if isinstance(loss, Bisquare) and loss.rule:
        return replace(shared, loss=rules.by_rule(loss, shared.sigma or survey.verdict.scale, survey.weight))
    if loss.rule in (None, "auto", "classical"):
        return shared
    return replace(shared, sigma=shared.sigma or survey.verdict.pilot.variance**0.5)


def _basis(study: Study, settings: KernelSettings, origin: Origin) -> LowRank:
    shared, sample = settings.shared, study.sampled[0]
    X, weights = cells_of(sample.rows.design), sample.rows.weights
    if settings.tuned:
        shared.progress("Choosing the kernel's widths")
        blend, sound = _reshaped(study.pilot.blend, settings.kernel), np.flatnonzero(study.pilot.sound)
        X, weights = X[sound], weights[sound]
    else:
        blend = Blend.plain(settings.kernel, origin.x, sparse=not isinstance(X, np.ndarray))
    if not settings.tuned and study.complete and X.shape[0] <= EXACT_ROWS:
        return choose_centres(blend, X, weights, Tolerance(), settings.rank or EXACT_ROWS, shared.seed)
    if shared.alpha is None:
        strength = study.pilot.strength * float(np.median(blend.diagonal(X)) if not settings.tuned else 1.0)
    else:
        strength = shared.alpha * study.weight / sample.weight_unit
        strength = min(strength, study.pilot.strength) if settings.tuned else strength / 100
    return choose_centres(
        blend, X, weights, study.tolerance(strength), settings.rank or MOST_CENTRES, shared.seed
    )


def _reshaped(tuned: Blend, kernel: Kernel) -> Blend:
    """Another kernel on the axes, and with the relative widths, that were tuned for the RBF blend."""
    if kernel.name == "rbf":
        return tuned
    gammas = np.asarray(tuned.surface.gamma)
    if kernel.name == "laplacian":
        gammas = np.sqrt(gammas / max(len(gammas), 1)) / 2
    else:
        gammas = gammas / (gammas.sum() or 1.0)
    if not kernel.stationary:
        gammas = gammas * (tuned.axes.bends == 0)
    return Blend(tuned.axes, np.zeros_like(tuned.variances), replace(kernel, gamma=gammas), 1.0, 0.0)
