"""Fitting a kernel model."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from steadfit.arrays import Floats, Mask
from steadfit.data.base import Source
from steadfit.data.rows import Rows
from steadfit.kernels import Kernel
from steadfit.losses import Squared
from steadfit.model.fitted import FittedModel, shared_fields
from steadfit.model.inputs import Prepared
from steadfit.model.kernel_settings import KernelSettings
from steadfit.model.prepared import prepare
from steadfit.model.training import Training
from steadfit.terms.blend import Blend
from steadfit.terms.low_rank import LowRank, Tolerance, cells_of, choose_centres
from steadfit.tuning.margins import Margins
from steadfit.tuning.smoothers.kernel import KernelSearch
from steadfit.tuning.tune import Sampled

__all__ = ["KernelModel", "KernelSettings", "fit"]

# The kernel's columns are kept if they have no more cells than this; otherwise each pass makes them anew.
MOST_CELLS = 50_000_000
MOST_CENTRES = 1000
# With a given gamma, up to this many rows are fitted exactly.
EXACT_ROWS = 2000
# The share of the noise's variance that a lower rank may add to the error of a prediction.
LEFT_OUT = 0.003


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


def fit(X: Any, y: Any, sample_weight: Any, settings: KernelSettings) -> KernelModel:
    shared = settings.shared
    data = prepare(X, y, sample_weight, shared)
    if np.ndim(settings.kernel.gamma) and np.size(settings.kernel.gamma) != len(data.origin.x):
        raise ValueError(
            f"gamma has {np.size(settings.kernel.gamma)} values but X has {len(data.origin.x)} columns."
        )
    shared = replace(shared, blocks=data.blocks)
    search = KernelSearch(data.weighted, shared)
    basis, inputs = _basis(search, settings, data), data.weighted
    expanded: Source
    if isinstance(inputs, Rows) and len(inputs.y) * basis.rank <= MOST_CELLS:
        expanded = basis.expand(inputs)
    else:
        expanded = inputs.transformed(basis.expand)
    if shared.loss is None and search.found[0].noiseless:
        shared = replace(shared, loss=Squared())
    training = Training.of(data, expanded, shared, partial(_sampled, search, basis, expanded))
    # Measured: each column's tuned relevance hides about three rows of variance from prediction intervals.
    training = replace(
        training, settings=settings.shared, tuning_cost=3.0 * min(len(data.origin.x), 8) * settings.tuned
    )
    coef = np.array([estimate.coef for estimate in training.estimates])
    coef = coef if training.several_levels else coef[0]
    model = KernelModel(
        basis=basis,
        weights=coef[..., 1:] @ basis.whitener,
        intercept=coef[..., 0] + data.origin.y,
        **shared_fields(training),
    )
    model.adopt(data)
    return model


def _sampled(search: KernelSearch, basis: LowRank, expanded: Source) -> Sampled:
    places = search.places if isinstance(expanded, Rows) else None
    return Sampled(search.smoother(basis, expanded), search.found[2], places)


def _basis(search: KernelSearch, settings: KernelSettings, data: Prepared) -> LowRank:
    shared, sample = settings.shared, search.sample
    X, weights = cells_of(sample.rows.design), sample.rows.weights
    if settings.tuned:
        shared.progress("Choosing the kernel's widths")
        blend = _reshaped(search.found[0].blend, settings.kernel)
        rows = np.flatnonzero(search.found[1] | _in_company(blend, X, search.margins))
        X, weights = X[rows], weights[rows]
    else:
        blend = Blend.plain(settings.kernel, data.origin.x, sparse=not isinstance(X, np.ndarray))
    if not settings.tuned and search.places is not None and X.shape[0] <= EXACT_ROWS:
        return choose_centres(blend, X, weights, Tolerance(), settings.rank or EXACT_ROWS, shared.seed)
    # The noise's variance over the kernel's, for a row of the sample.
    growth = data.weighted.weight / sample.weight_unit
    if shared.alpha is None:
        strength = search.found[0].strength * float(
            np.median(blend.diagonal(X)) if not settings.tuned else 1.0
        )
    else:
        strength = shared.alpha * growth
        strength = min(strength, search.found[0].strength) if settings.tuned else strength / 100
    tolerance = Tolerance(LEFT_OUT * strength, strength / growth)
    return choose_centres(blend, X, weights, tolerance, settings.rank or MOST_CENTRES, shared.seed)


def _in_company(blend: Blend, X: Any, margins: Margins) -> Mask:
    """The rows with far cells that lie near others. They may be a sparse region, which needs centres too."""
    found, far = np.zeros_like(margins.far), np.flatnonzero(margins.far & ~margins.apart)
    if blend.surface.stationary and len(far):
        Z = blend.axes.of(X[far])
        found[far] = blend.surface.block(Z, Z).sum(axis=1) > 1.5
    return found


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
