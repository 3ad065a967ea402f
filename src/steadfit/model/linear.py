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
from steadfit.diagnostics.table import Table
from steadfit.fitting import levels
from steadfit.fitting.inputs import Labelled, Prepared
from steadfit.fitting.prepared import prepare
from steadfit.fitting.settings import Settings
from steadfit.fitting.training import Training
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
    def table(self) -> Table:
        return Table(self._context.training, self._structure)

    @cached_property
    def uncertainty(self) -> Uncertainty | Unavailable:
        if self.findings:
            return self.findings.uncertainty or Unavailable("The model file holds no standard errors.")
        return self._stated_by(self.table)

    @cached_property
    def all_rows(self) -> Floats | None:
        """The table's estimates, standard errors and degrees of freedom, had it kept the suspects too."""
        if self.findings:
            return self.findings.all_rows
        found = self.uncertainty
        if (
            self.counts.suspects
            and self.table.training.table_omits_suspects
            and isinstance(found, Uncertainty)
        ):
            with np.errstate(all="ignore"):
                found = self._stated_by(replace(self.table, with_suspects=True))
        return (
            np.array([found.centre, found.standard_errors, found.freedom])
            if isinstance(found, Uncertainty)
            else None
        )

    def figures(self, level: float) -> dict[str, Floats]:
        """The columns of the table, each shaped like `stated`. What the data cannot tell is NaN."""
        from scipy.special import stdtrit

        known, nothing = self.uncertainty, np.full(self.stated.shape, np.nan)
        estimate = error = low = high = p_value = freedom = nothing
        if isinstance(known, Uncertainty):
            (low, high), estimate = np.moveaxis(known.interval(level), -1, 0), known.centre
            error, p_value = known.standard_errors, known.p_values
            freedom = np.where(error > 0, known.freedom, np.nan)
        kept, kept_error, kept_freedom = [nothing] * 3 if self.all_rows is None else self.all_rows
        half = stdtrit(kept_freedom, (1 + level) / 2) * kept_error
        found = {"estimate": estimate, "std_error": error, "low": low, "high": high, "p_value": p_value}
        found |= {"coef": self.stated, "df": freedom}
        return found | {"all_rows": kept, "all_rows_low": kept - half, "all_rows_high": kept + half}

    def _stated_by(self, table: Table) -> Uncertainty | Unavailable:
        with self.threads():
            if isinstance(first := table.fits[0], Unavailable):
                return first
            contrasts, encoding = self.origin.contrasts(self.encoding), self.encoding
            offset = self.origin.y * (np.arange(len(contrasts)) == 0)
            found = table.uncertainty(contrasts, offset)
        if isinstance(found, Uncertainty) and table.structure.filled and encoding and encoding.filling:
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
