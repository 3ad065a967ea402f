"""Fitted models: what linear and kernel models share, and the linear one."""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Self, TypeVar

import numpy as np

from steadfit.arrays import Floats, Indices, Mask
from steadfit.data.checks import matrix
from steadfit.data.rows import Rows
from steadfit.inference.band import Band
from steadfit.inference.columns import beyond_range
from steadfit.inference.results import Counts, Noise, Ranges, Unavailable, Uncertainty
from steadfit.inference.suspects import Suspects
from steadfit.links import Link
from steadfit.losses import Loss
from steadfit.losses.piecewise import Levelled
from steadfit.model.diagnosis import Diagnosis, Expand, RowResults, uncrossed
from steadfit.model.inputs import Origin
from steadfit.model.training import Training, judged
from steadfit.penalties import Penalty
from steadfit.settings import check_number
from steadfit.solvers.solution import Solution
from steadfit.terms.encoding import Encoding
from steadfit.tuning.selection import Compared

Found = TypeVar("Found")


@dataclass(frozen=True)
class Findings:
    """The diagnostics that are saved with a model."""

    scale: float
    counts: Counts
    noise: Noise
    ranges: Ranges
    band: Band | Unavailable
    uncertainty: Uncertainty | Unavailable | None
    """None for a model without coefficients to show."""


@dataclass(frozen=True)
class KeptRows:
    """The per-row results that a pickle holds in place of the training rows."""

    per_row: RowResults
    leverage: Floats | Unavailable
    suspects: Suspects


@dataclass(kw_only=True)
class FittedModel:
    """Diagnostics come from `training` when first asked for, or from `findings` once the rows are gone."""

    loss: Loss
    alpha: float | Floats
    link: Link
    solution: Solution
    """How the solve ended; with several levels, the one that ended worst."""
    compared: tuple[Compared, ...]
    """The losses that `loss="auto"` tried."""
    origin: Origin = field(repr=False)
    encoding: Encoding | None = None
    parameters: dict[str, Any] = field(default_factory=dict)
    """What the fit was asked for, as the estimator's arguments."""
    given_columns: tuple[str, ...] = ()
    """The names of a frame's columns, those left out too, if new frames must have the same."""
    findings: Findings | None = field(default=None, repr=False)
    training: Training | None = field(default=None, repr=False, compare=False)
    kept_rows: KeptRows | None = field(default=None, repr=False, compare=False)

    def predict(self, X: Any) -> Floats:
        raise NotImplementedError

    def expand(self, rows: Rows) -> Rows:
        """From centred input columns to the design that was solved."""
        return rows

    def predict_interval(self, X: Any, level: float = 0.9) -> Floats:
        check_number("level", level, 0.0, 1.0)
        limits = partial(_limits, available(self.band), self.expand, self.link, level)
        return np.concatenate(list(self._centred(X).map(limits))) + self.origin.y

    def extrapolated(self, X: Any) -> Indices:
        """For each row, the column that lies furthest outside the sound training rows' range, or −1."""
        ranges, free = self.ranges, np.ones(int(self.origin.intercept))
        low, high = (np.append(free, ends - self.origin.x) for ends in (ranges.low, ranges.high))
        columns = np.concatenate(list(self._centred(X).map(partial(beyond_range, low, high))))
        return np.maximum(columns - len(free), -1)

    @property
    def names(self) -> list[str]:
        return self.encoding.names if self.encoding else [f"x{at + 1}" for at in range(len(self.origin.x))]

    @property
    def scale(self) -> float:
        return (self.findings or self._diagnosis).scale

    @property
    def counts(self) -> Counts:
        return (self.findings or self._diagnosis).counts

    @property
    def noise(self) -> Noise:
        return (self.findings or self._diagnosis).noise

    @property
    def ranges(self) -> Ranges:
        return (self.findings or self._diagnosis).ranges

    @property
    def band(self) -> Band | Unavailable:
        return (self.findings or self._diagnosis).band

    @property
    def uncertainty(self) -> Uncertainty | Unavailable | None:
        return None

    @property
    def has_rows(self) -> bool:
        return self.training is not None or self.kept_rows is not None

    @property
    def per_row(self) -> RowResults:
        return (self.kept_rows or self._diagnosis).per_row

    @property
    def leverage(self) -> Floats:
        return available((self.kept_rows or self._diagnosis).leverage)

    @property
    def suspects(self) -> Suspects:
        return (self.kept_rows or self._diagnosis).suspects

    @property
    def inlier_mask(self) -> Mask:
        """A Dask array, not yet computed, if the rows were partitioned."""
        training = self.training
        if training is None:
            return self.per_row.inlier_mask
        if lazily := getattr(training.rows, "per_row", None):
            return lazily(partial(judged, training.survey.sound.judge))
        return training.sound_mask.copy()

    def bare(self) -> Self:
        """A copy that only predicts, and so is cheap to send to workers."""
        return replace(self, findings=None, training=None, kept_rows=None)

    def for_saving(self) -> Self:
        """A copy of plain data, without training rows or per-row results."""
        findings = Findings(self.scale, self.counts, self.noise, self.ranges, self.band, self.uncertainty)
        return replace(self.bare(), findings=findings)

    def __getstate__(self) -> dict[str, Any]:
        if self.training is None:
            return vars(self)
        copy, found = self.for_saving(), self._diagnosis
        if self.training.in_memory:
            copy.kept_rows = KeptRows(found.per_row, found.leverage, found.suspects)
        return vars(copy)

    @cached_property
    def _diagnosis(self) -> Diagnosis:
        if self.training is None:
            raise AttributeError("Results for the training rows are not saved with a model; fit it again.")
        return Diagnosis(self.training, self.bare().expand)

    def _centred(self, X: Any) -> Rows:
        X = matrix(X)
        return self.origin.rows(X, np.zeros(X.shape[0]), np.ones(X.shape[0]))

    def _uncrossed(self, predictions: Floats) -> Floats:
        if isinstance(self.loss, Levelled) and predictions.ndim == 2:
            return uncrossed(predictions, self.loss.levels)
        return predictions


def shared_fields(training: Training) -> dict[str, Any]:
    """The fields of `FittedModel`, for a subclass's constructor."""
    settings, found, several = training.settings, training.estimates, training.several_levels
    worst = max((estimate.solution for estimate in found), key=lambda end: (not end.converged, end.gap))
    return {
        "loss": settings.loss if several else found[0].problem.loss,
        "alpha": np.array([estimate.alpha for estimate in found]) if several else float(found[0].alpha),
        "link": settings.link,
        "solution": replace(worst, duals=None),
        "compared": found[0].compared,
        "origin": training.origin,
        "training": training,
    }


def available(found: Found | Unavailable) -> Found:
    if isinstance(found, Unavailable):
        raise ValueError(found.reason)
    return found


def _limits(band: Band, expand: Expand, link: Link, level: float, rows: Rows) -> Floats:
    return band.limits(rows, expand(rows), link, level)


@dataclass(kw_only=True)
class LinearModel(FittedModel):
    coef: Floats
    """In the caller's units: (columns,), or (levels, columns) for several levels."""
    intercept: float | Floats
    penalty: Penalty

    @classmethod
    def of(cls, training: Training) -> "LinearModel":
        slopes, intercepts = zip(
            *(training.origin.restored(each.coef) for each in training.estimates), strict=True
        )
        several = training.several_levels
        return cls(
            coef=np.array(slopes) if several else slopes[0],
            intercept=np.array(intercepts) if several else intercepts[0],
            penalty=training.settings.penalty,
            **shared_fields(training),
        )

    def predict(self, X: Any) -> Floats:
        return self._uncrossed(self.link.predict(matrix(X) @ self.coef.T + self.intercept))

    @property
    def stated(self) -> Floats:
        """The intercept, if there is one, then the slopes, with categories against their commonest level."""
        if not self.origin.intercept:
            return self.coef
        return self._contrasts(np.concatenate([np.asarray(self.intercept)[None], self.coef.T])).T

    @property
    def stated_names(self) -> list[str]:
        return ["intercept"] * self.origin.intercept + self.names

    @cached_property
    def uncertainty(self) -> Uncertainty | Unavailable:
        if self.findings and self.findings.uncertainty:
            return self.findings.uncertainty
        return self._diagnosis.uncertainty(self._restated)

    def conf_int(self, level: float = 0.95) -> Floats:
        return available(self.uncertainty).interval(level)

    def _restated(self, coef: Floats) -> Floats:
        if not self.origin.intercept:
            return coef
        return self._contrasts(np.concatenate([coef[:1] - self.origin.x @ coef[1:], coef[1:]]))

    def _contrasts(self, values: Floats) -> Floats:
        return self.encoding.contrasts(values) if self.encoding else values
