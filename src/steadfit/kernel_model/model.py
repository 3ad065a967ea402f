"""Fitting a kernel model."""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
from scipy.special import ndtri

from steadfit.arrays import TINY, Floats, Mask
from steadfit.data.checks import matrix
from steadfit.data.circumstances import has_limits
from steadfit.data.rows import Rows, Source
from steadfit.fitting.inputs import Prepared
from steadfit.fitting.levels import with_levels
from steadfit.fitting.monotone import signed_cells
from steadfit.fitting.prepared import prepare
from steadfit.fitting.settings import Settings, silently
from steadfit.fitting.training import Training, nearest_middle, predicted
from steadfit.inference.quality import Quality
from steadfit.inference.results import Unavailable
from steadfit.kernel_model.blend import Axes, Blend
from steadfit.kernel_model.drift import drift
from steadfit.kernel_model.edges import Edges
from steadfit.kernel_model.low_rank import LowRank, Tolerance, cells_of, choose_centres
from steadfit.kernel_model.process import ColumnFacts
from steadfit.kernel_model.quantiles import with_calibrated_levels
from steadfit.kernel_model.refits import Refit, refitted_error
from steadfit.kernel_model.search import KernelSearch
from steadfit.kernel_model.settings import KernelSettings
from steadfit.kernel_model.with_lookups import with_lookups
from steadfit.kernels import Kernel
from steadfit.kernels import expanded as dense
from steadfit.links import Identity
from steadfit.losses import Censored, Quantile, Squared
from steadfit.losses.piecewise import Levelled
from steadfit.model.fitted import FittedModel, available, shared_fields
from steadfit.tuning.marginals import Marginals
from steadfit.tuning.tune import Sampled

__all__ = ["KernelModel", "KernelSettings", "fit"]

# The kernel's columns are kept if they have no more cells than this; otherwise each pass makes them anew.
MOST_CELLS = 50_000_000
MOST_CENTRES = 1000
# The shape of the fit along a column is read through this many centres.
PROFILES = 16
# The surface is followed for this share of a column's range beyond the rows. One that meets every row
# exactly can swing soon after the last.
MARGIN, NOISELESS_MARGIN = 0.15, 0.02
# Under this penalty a tuned fit meets its rows exactly. Their residuals then say nothing of its error between
# them, which is taken to be this share of y's range.
NOISELESS_STRENGTH, UNRESOLVED = 1e-8, 2.5e-4
# With a given gamma, up to this many rows are fitted exactly.
EXACT_ROWS = 2000
# The share of the noise's variance that a lower rank may add to the error of a prediction.
LEFT_OUT = 0.003
# That share holds while rows × centres² is under this. Past so many rows, the centres get no fewer.
CHEAP_WORK, DEAREST_ROWS = 5e7, 20_000


@dataclass(frozen=True, kw_only=True)
class KernelModel(FittedModel):
    """f(x) = h(intercept + Σ weight·k(centre, x − origin) + lookups), with h the link's inverse."""

    kind = "kernel"

    basis: LowRank
    weights: Floats
    """(centres,), or (levels, centres) for several levels."""
    intercept: float | Floats
    drifts: bool = False
    """Whether intervals widen with the distance from the training rows' range."""
    refit: Refit | None = field(default=None, repr=False, compare=False)
    """Tunes and fits anew on some of the training rows."""

    @cached_property
    def quality(self) -> Quality | Unavailable:
        """Where rows are few and independent, from ten refits."""
        found, related = self.findings.quality, self.findings.structure.whole_blocks
        if related or not (self.refit and self.training and isinstance(found, Quality)):
            return found
        rmse = refitted_error(self.training, self.refit)
        return found if rmse is None else found.with_rmse(rmse)

    def bare(self) -> Self:
        return replace(super().bare(), refit=None)

    def predict(self, X: Any) -> Floats:
        return self._uncrossed(self.link.predict(self._linear(X)))

    def predict_interval(self, X: Any, level: float = 0.9, exposure: Any = None) -> Floats:
        limits = super().predict_interval(X, level, exposure)
        if not self.drifts:
            return limits
        if isinstance(self.link, Identity) and np.max(self.alpha) * self.counts.weight < NOISELESS_STRENGTH:
            least = ndtri((1 + level) / 2) * UNRESOLVED * np.ptp(self.findings.target_range)
            limits = available(self.findings.band).admissible(limits + np.array([-least, least]))
        X, low, high = matrix(X), self.ranges.low, self.ranges.high
        ends = (np.append(1.0, end - self.origin.x) for end in (low, high))
        if not len(beyond := np.flatnonzero(self.centred(X).design.outside(*ends))):
            return limits
        X, centres = dense(X[beyond]), dense(self.basis.centres[:PROFILES])
        typical = self.origin.x + (centres if len(centres) else np.zeros((1, 1)))
        slope = self.link.terms(self._central_linear(typical))[1].mean() + TINY
        error = self.scale / slope / self.counts.rows**0.5
        sds = drift(self._central_linear, typical, X, low, high, error, self.basis.edges)
        reach = ndtri((1 + level) / 2) * sds
        with np.errstate(over="ignore"):
            strayed = self.link.predict(self._central_linear(X)[:, None] + reach[:, None] * [-1, 0, 1])
        strayed *= self.exposed(np.ones(len(limits)), exposure)[beyond, None]
        centre = strayed[:, 1:2]
        limits[beyond] = centre + np.hypot(limits[beyond] - centre, strayed[:, ::2] - centre) * [-1, 1]
        return available(self.findings.band).admissible(limits)

    def _central_linear(self, X: Any) -> Floats:
        levels = self.loss.levels if isinstance(self.loss, Levelled) else [0.5]
        return self._linear(X).reshape(len(X), -1)[:, nearest_middle(levels)]

    def _linear(self, X: Any) -> Floats:
        cells = cells_of(self.centred(X).design)
        linear = (self.basis.combined(cells, self.weights).T + self.basis.looked_up(cells)).T + self.intercept
        if self.origin.offsets:
            effects = [matrix(X)[:, own].sum(axis=1) for own in self.origin.summed]
            linear += np.column_stack(effects).reshape(linear.shape)
        return linear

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

    def unresolved(self, expanded: Rows) -> Floats:
        return self.basis.unresolved(expanded, 1.0)


def fit(X: Any, y: Any, sample_weight: Any, settings: KernelSettings) -> KernelModel:
    if has_limits(y) or isinstance(settings.shared.loss, Censored):
        raise ValueError(
            "A kernel fit takes no censored target. Use a linear fit, with curves among its terms."
        )
    data = prepare(X, y, sample_weight, replace(settings.shared, codes="many"))
    if np.ndim(settings.kernel.gamma) and np.size(settings.kernel.gamma) != len(data.origin.x):
        raise ValueError(
            f"gamma has {np.size(settings.kernel.gamma)} values but X has {len(data.origin.x)} columns."
        )
    if data.encoding and data.encoding.coded:
        bases: list[LowRank] = []
        data, training = with_levels(data, settings.shared, partial(_trained, settings, bases), kernel=True)
        basis = bases[-1]
    else:
        basis, training = _fitted(data, settings)
    coef = np.array([estimate.coef for estimate in training.estimates])
    coef = coef if training.several_levels else coef[0]
    return KernelModel(
        basis=basis,
        weights=coef[..., 1:] @ basis.whitener,
        intercept=coef[..., 0] + training.origin.y,
        drifts=settings.tuned and not basis.kernel.axes.sparse,
        refit=partial(_refitted, data, settings) if settings.tuned and not training.coded else None,
        **shared_fields(data, training),
    )


def _trained(settings: KernelSettings, bases: list[LowRank], data: Prepared) -> Training:
    """The fit's basis is added to `bases`."""
    basis, training = _fitted(data, settings)
    bases.append(basis)
    return training


def _refitted(data: Prepared, settings: KernelSettings, rows: Rows, unseen: Rows) -> Floats:
    """The predictions for the `unseen` rows of a fit to `rows` alone."""
    quietly = replace(settings, shared=replace(settings.shared, progress=silently))
    basis, training = _fitted(replace(data, rows=rows, weighted=rows, cells_at=None), quietly)
    return predicted(basis.expand, training.settings.link, training.estimate.coef, unseen)


def _fitted(data: Prepared, settings: KernelSettings) -> tuple[LowRank, Training]:
    shared = replace(settings.shared, blocks=data.blocks, origin=data.origin.y, gaps=data.gaps)
    blended = settings.tuned and settings.kernel.name == "rbf"
    facts = _column_facts(data, shared)
    search = KernelSearch(data.weighted, shared, facts if blended else None)
    basis, inputs = _basis(search, settings, data, facts.monotone), data.weighted
    expanded: Source
    if isinstance(inputs, Rows) and len(inputs.y) * basis.rank <= MOST_CELLS:
        expanded = basis.expand(inputs)
    else:
        expanded = inputs.transformed(basis.expand)
    default = shared.loss is None and shared.reject and isinstance(shared.link, Identity)
    if default and search.found[0].noiseless:
        shared = replace(shared, loss=Squared())
    training = Training.of(data, expanded, shared, partial(_sampled, search, basis, expanded), basis.expand)
    # Measured: each column's tuned relevance hides about three rows of variance from prediction intervals.
    training = replace(
        training, settings=settings.shared, tuning_cost=3.0 * min(len(data.origin.x), 8) * settings.tuned
    )
    if blended and settings.shared.loss is None and not shared.monotonic:
        basis, training = with_lookups(basis, training, search.marginals.cells)
    quantiles = isinstance(shared.loss, Quantile) and isinstance(shared.link, Identity)
    if quantiles and settings.tuned and shared.alpha is None:
        training = with_calibrated_levels(training, basis.expand)
    return basis, training


def _column_facts(data: Prepared, settings: Settings) -> ColumnFacts:
    dates, monotone = np.zeros((2, len(data.origin.x)), dtype=bool)
    for column, span in data.encoding.places.values() if data.encoding else ():
        dates[span] = column.kind == "date"
    monotone[[at for at, _ in signed_cells(data, settings.monotonic)]] = True
    return ColumnFacts(dates, monotone)


def _sampled(search: KernelSearch, basis: LowRank, expanded: Source) -> Sampled:
    places = search.places if isinstance(expanded, Rows) else None
    return Sampled(search.smoother(basis, expanded), search.found[2], places)


def _basis(search: KernelSearch, settings: KernelSettings, data: Prepared, monotone: Mask) -> LowRank:
    shared, sample = settings.shared, search.sample
    X, weights = cells_of(sample.rows.design), sample.rows.weights
    if settings.tuned:
        shared.progress("Choosing the kernel's widths")
        blend = _reshaped(search.found[0].blend, settings.kernel)
        rows = np.flatnonzero(search.found[1] | _in_company(blend, X, search.marginals))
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
    cheap = (
        (CHEAP_WORK / min(growth, DEAREST_ROWS)) ** 0.5 if settings.tuned and not settings.rank else np.inf
    )
    tolerance = Tolerance(LEFT_OUT * strength, strength / growth, cheap)
    basis = choose_centres(blend, X, weights, tolerance, settings.rank or MOST_CENTRES, shared.seed)
    bounded = settings.tuned and blend.surface.stationary and not blend.axes.sparse
    if not bounded:
        return basis
    share = NOISELESS_MARGIN if search.found[0].noiseless else MARGIN
    return replace(basis, edges=_edges(blend.axes, X, np.where(monotone, 0.0, share)))


def _edges(axes: Axes, X: Floats, shares: Floats) -> Edges:
    """A cycle goes on as it is. A monotone curve is held to its direction only among the rows."""
    low, high = X.min(axis=0), X.max(axis=0)
    margin = np.where(high > low, shares * (high - low), np.inf)
    if axes.shapes is not None:
        margin[axes.columns[axes.unshaped :][axes.shapes[2] > 0]] = np.inf
    return Edges(low - margin, high + margin)


def _in_company(blend: Blend, X: Any, marginals: Marginals) -> Mask:
    """The rows with far cells that lie near others. They may be a sparse region, which needs centres too."""
    found, far = np.zeros_like(marginals.far), np.flatnonzero(marginals.far & ~marginals.apart)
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
