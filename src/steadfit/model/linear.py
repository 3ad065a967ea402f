"""The linear model, and fitting it."""

from contextlib import ExitStack, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from steadfit.arrays import Floats
from steadfit.data.checks import matrix
from steadfit.data.rows import Rows
from steadfit.data.threads import threads_for
from steadfit.diagnostics import fills
from steadfit.diagnostics.diagnosis import uncertainty_of
from steadfit.fitting import levels
from steadfit.fitting.inputs import Labelled, Prepared
from steadfit.fitting.prepared import prepare
from steadfit.fitting.settings import Settings
from steadfit.fitting.training import Training
from steadfit.inference.hessian import MOST_COLUMNS, too_wide
from steadfit.inference.results import Unavailable, Uncertainty
from steadfit.model.fitted import FittedModel, shared_fields
from steadfit.penalties import Penalty
from steadfit.solvers.solution import Status
from steadfit.tuning.tune import is_too_wide

# A dense system of this size takes 0.8 GB, and minutes to factorise.
LARGEST_SYSTEM = 10_000


@dataclass(kw_only=True)
class LinearModel(FittedModel):
    is_linear = True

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
        if self.findings:
            return self.findings.uncertainty or Unavailable("The model file holds no standard errors.")
        training, encoding = self._context.training, self.encoding
        if too_wide(training.rows):
            return Unavailable(f"Standard errors are not computed for more than {MOST_COLUMNS:,} columns.")
        restate = np.eye(training.rows.shape[1])
        if self.origin.intercept:
            restate[0, 1:] = -self.origin.x
            restate = self._contrasts(restate)
        sound = self._survey.profile if training.settings.loss is None else None
        with self.threads():
            found = uncertainty_of(training, self._structure, restate, sound)
        if isinstance(found, Uncertainty) and encoding and encoding.filling and encoding.filling.gaps:
            factor = fills.inflation(encoding, self._usual_variances, self.scale, self.counts.rows)
            return replace(found, covariance=found.covariance * factor)
        return found

    def _contrasts(self, values: Floats) -> Floats:
        return self.encoding.contrasts(values) if self.encoding else values


def fit(X: Any, y: Any, sample_weight: Any, settings: Settings) -> LinearModel:
    X = levels.with_codes(X, settings) if isinstance(X, Labelled) else X
    with ExitStack() as held:
        if isinstance(X, np.ndarray) and X.ndim == 2 and not settings.formula:
            held.enter_context(threads_for(X.shape))
        data = prepare(X, y, sample_weight, settings)
        if isinstance(data.rows, Rows):  # Only now is the width of categories and terms known.
            held.enter_context(threads_for(data.rows.shape))
        coded = data.encoding and data.encoding.coded
        found = levels.with_effects(data, X.columns, settings) if coded else None
        model = _beside_levels(found, data, settings) if found else LinearModel.of(trained(data, settings))
        model.adopt(found.data if found else data)
    return model


def _beside_levels(found: levels.WithLevels, data: Prepared, settings: Settings) -> LinearModel:
    training = replace(trained(found.data, settings), within=found.within, optimism=found.optimism)
    model = replace(LinearModel.of(training), exposure=None if data.rows.sample(1).offset is None else "")
    if not found.converged:
        model.solution = replace(model.solution, status=Status.ITERATION_LIMIT)
    return model


def trained(data: Prepared, settings: Settings) -> Training:
    rows = data.weighted
    count, slopes = rows.shape[0], rows.shape[1] - settings.fit_intercept
    if not is_too_wide(rows) and (min(count, slopes) if isinstance(rows, Rows) else slopes) > LARGEST_SYSTEM:
        raise ValueError(
            f"X has {count:,} rows and {slopes:,} columns, counting each level. "
            f"The limit is {LARGEST_SYSTEM:,} columns, or that many rows in memory; a sparse matrix has none."
        )
    with threads_for(rows.shape) if isinstance(rows, Rows) else nullcontext():
        return Training.of(
            data, rows, replace(settings, blocks=data.blocks, origin=data.origin.y, gaps=data.gaps)
        )
