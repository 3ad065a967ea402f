"""The linear model, and fitting it."""

from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from steadfit.arrays import Floats
from steadfit.contrasts.averages import averages_of, of_typical_row
from steadfit.contrasts.comparisons import freedoms_to_save
from steadfit.contrasts.references import with_base_levels, with_references
from steadfit.contrasts.stated import HeldRows, StatedFit, restated
from steadfit.contrasts.term_tests import tests_beyond_slopes
from steadfit.data.checks import matrix
from steadfit.data.circumstances import has_limits
from steadfit.data.rows import Rows, threads_of
from steadfit.data.threads import threads_for
from steadfit.diagnostics import fills
from steadfit.diagnostics.diagnosis import quality_alone
from steadfit.diagnostics.findings import Findings
from steadfit.diagnostics.table import Table
from steadfit.fitting.censored import with_censoring
from steadfit.fitting.inputs import Prepared
from steadfit.fitting.levels import with_levels
from steadfit.fitting.prepared import prepare
from steadfit.fitting.settings import Settings
from steadfit.fitting.training import Training
from steadfit.inference.covariance import PlainFit
from steadfit.inference.hessian import too_wide
from steadfit.inference.levels import AbsorbedFit
from steadfit.inference.quality import Quality
from steadfit.inference.results import TermTest, Unavailable, Uncertainty, critical_t
from steadfit.losses import Censored
from steadfit.model.fitted import FittedModel, shared_fields
from steadfit.model.input_columns import encoding_of, named_encoding
from steadfit.penalties import Penalty
from steadfit.terms.coded import ByLevel
from steadfit.tuning.tune import is_too_wide

# A dense system of this size takes 0.8 GB, and minutes to factorise.
LARGEST_SYSTEM = 10_000


@dataclass(frozen=True, kw_only=True)
class LinearModel(FittedModel):
    is_linear = True
    kind = "linear"

    coef: Floats
    """In the caller's units: (columns,), or (levels, columns) for several levels."""
    intercept: float | Floats
    penalty: Penalty

    @classmethod
    def of(cls, data: Prepared, training: Training) -> "LinearModel":
        slopes, intercepts = zip(
            *(training.origin.restored(each.coef, at) for at, each in enumerate(training.estimates)),
            strict=True,
        )
        several = training.several_levels
        return cls(
            coef=np.array(slopes) if several else slopes[0],
            intercept=np.array(intercepts) if several else intercepts[0],
            penalty=training.settings.penalty,
            **shared_fields(data, training),
        )

    def predict(self, X: Any) -> Floats:
        return self._uncrossed(self.link.predict(matrix(X) @ self.coef.T + self.intercept))

    @property
    def stated(self) -> Floats:
        """The intercept, if there is one, then the slopes, with categories against their commonest level."""
        if not self.origin.intercept:
            return self.coef
        return encoding_of(self).contrasts(np.concatenate([np.asarray(self.intercept)[None], self.coef.T])).T

    @cached_property
    def by_level(self) -> ByLevel:
        return ByLevel(encoding_of(self))

    @property
    def table_names(self) -> list[str]:
        """Of the table's rows: those of `stated`, but with one for each coded level."""
        return ["intercept"] * self.origin.intercept + (
            self.by_level.names if self.origin.offsets else self.names
        )

    @property
    def table_coef(self) -> Floats:
        return self.by_level.coefficients(self.stated)

    def singly(self, known: Uncertainty) -> Floats:
        """The estimate, standard error and degrees of freedom in each row of the table."""
        return self.by_level.values(known.singly, known.of_levels)

    @cached_property
    def table(self) -> Table:
        return Table(self._context.training, self._structure)

    @cached_property
    def uncertainty(self) -> Uncertainty | Unavailable:
        if self.saved:
            return self.saved.uncertainty or Unavailable("The model file holds no standard errors.")
        return self._stated_by(self.table)

    @cached_property
    def _table_of_all(self) -> Table | None:
        """The table's fit with the suspects kept. None if that is the same fit."""
        differs = self.counts.suspects and self.table.training.table_omits_suspects
        return replace(self.table, with_suspects=True) if differs else None

    @cached_property
    def all_rows(self) -> Floats | None:
        """The table's estimates, standard errors and degrees of freedom, had it kept the suspects too."""
        if self.saved:
            return self.saved.all_rows
        with np.errstate(all="ignore"):
            found = self._stated_by(self._table_of_all, False) if self._table_of_all else self.uncertainty
        return found.singly if isinstance(found, Uncertainty) else None

    @property
    def all_rows_estimates(self) -> Floats | None:
        """The estimates of `all_rows`, if there are suspects. Their errors would cost another pass."""
        if not (self.counts.suspects and isinstance(self.uncertainty, Uncertainty)):
            return None
        if not self.training:
            found = None if self.all_rows is None else self.all_rows[0]
        else:
            with self.threads(), np.errstate(all="ignore"):
                found = self._table_of_all.estimates(*self._restating) if self._table_of_all else None
        return None if found is None else self.by_level.values(found)

    @cached_property
    def _restating(self) -> tuple[Floats, Floats]:
        """From the design's coefficients to the stated ones: a matrix and an offset."""
        contrasts, encoding = self.origin.contrasts(self.encoding), self.encoding
        if encoding and encoding.formula and isinstance(fit := self.table.fits[self.central_level], PlainFit):
            contrasts = with_base_levels(contrasts, encoding, fit)
        return contrasts, self.origin.y * (np.arange(len(contrasts)) == 0)

    def figures(self, level: float) -> dict[str, Floats]:
        """The columns of the table, each shaped like `table_coef`. What the data cannot tell is NaN."""
        known, coef = self.uncertainty, self.table_coef
        estimate = error = low = high = p_value = freedom = np.full(coef.shape, np.nan)
        if isinstance(known, Uncertainty):
            estimate, error, freedom = self.singly(known)
            each = Uncertainty(estimate[..., None], error[..., None, None] ** 2, freedom[..., None])
            (low, high), p_value = np.moveaxis(each.interval(level)[..., 0, :], -1, 0), each.p_values[..., 0]
            freedom = np.where(error > 0, freedom, np.nan)
        found = {"estimate": estimate, "std_error": error, "low": low, "high": high, "p_value": p_value}
        return found | {"coef": coef, "df": freedom}

    def all_rows_figures(self, level: float) -> dict[str, Floats]:
        unknown = np.full((3, *self.stated.shape), np.nan)
        same = None if self.counts.suspects else getattr(self.uncertainty, "of_levels", None)
        estimate, error, freedom = self.by_level.values(
            unknown if self.all_rows is None else self.all_rows, same
        )
        half = critical_t(freedom, level) * error
        return {"all_rows": estimate, "all_rows_low": estimate - half, "all_rows_high": estimate + half}

    def _stated_by(self, table: Table, with_levels: bool = True) -> Uncertainty | Unavailable:
        with self.threads():
            if isinstance(first := table.fits[0], Unavailable):
                return first
            found = table.uncertainty(*self._restating)
            if (
                with_levels
                and isinstance(fit := table.fits[self.central_level], AbsorbedFit)
                and isinstance(found, Uncertainty)
            ):
                of_levels = table.of_levels(self.by_level.restating(self._restating[0]))
                of_levels[1] *= self._fill_inflation**0.5
                shares = [np.array(column.shares) for column in encoding_of(self).coded]
                found = replace(found, of_levels=of_levels, averaged=fit.averaged(*self._restating, shares))
        if isinstance(found, Uncertainty) and self._fill_inflation != 1:
            return replace(found, covariance=found.covariance * self._fill_inflation)
        return found

    @cached_property
    def _fill_inflation(self) -> float:
        if self._structure.filled and self.encoding and self.encoding.filling:
            return fills.inflation(self.encoding, self.central, self.scale, self.counts.rows)
        return 1.0

    @cached_property
    def stated_fit(self) -> StatedFit:
        """What means, comparisons, tests and contributions are functions of."""
        encoding, known, level, held = named_encoding(self), self.uncertainty, self.central_level, None
        averages = self.saved.averages if self.saved else None
        if self.training and isinstance(fit := self.table.fits[level], PlainFit):
            held = HeldRows(fit, *self._restating, self._fill_inflation, self.training)
        if self.training and not too_wide(self.training.rows):
            separated = self._structure.separated and not encoding.coded
            separating = held.fit.unseen_change if held and separated else None
            with self.threads():
                averages = averages_of(self._context, self._survey, encoding, separating)
        return StatedFit(
            encoding,
            int(self.origin.intercept),
            self.link,
            np.atleast_2d(self.stated)[level],
            known.at_level(level) if isinstance(known, Uncertainty) else known,
            averages or of_typical_row(encoding, self.findings.effects, self.origin.x),
            self.ranges,
            held,
            self.saved.freedoms if self.saved else {},
            self.saved.predicting if self.saved else None,
        )

    @property
    def quality_alone(self) -> Quality | Unavailable:
        return quality_alone(self._context, self._structure)

    @cached_property
    def tests(self) -> tuple[TermTest, ...]:
        """Of the terms that are more than one slope."""
        if self.saved:
            return self.saved.tests
        with self.threads():
            return () if too_wide(self._context.training.rows) else tests_beyond_slopes(self.stated_fit)

    @property
    def predicting(self) -> Uncertainty | Unavailable:
        """The table's coefficients for predicting: those that it cannot tell are the model's own."""
        return self.stated_fit.predicting or self.stated_fit.known

    def against(self, reference: Any, argument: str = "reference") -> Self:
        """The same fit, stated against other levels."""
        other = replace(self, encoding=with_references(encoding_of(self), reference, argument))
        if self.training or not isinstance(known := self.uncertainty, Uncertainty):
            return other
        change = np.eye(self.stated.shape[-1])
        change = other.stated_fit.layout.contrasts(change) if self.origin.intercept else change
        found, whole = restated(known, change), self.all_rows
        found = replace(found, averaged=known.averaged and restated(known.averaged, change))
        found = replace(found, of_levels=None) if encoding_of(self).formula else found
        if not self.counts.suspects:
            whole = found.singly
        elif whole is not None:  # Their covariances are not kept, so a changed one has no interval.
            same = np.where((change == np.eye(len(change))).all(axis=1) | ~change.any(axis=1), 1.0, np.nan)
            whole = np.array([whole[0] @ change.T, whole[1] * same * change.any(axis=1), whole[2]])
        return replace(other, saved=replace(self.findings, uncertainty=found, all_rows=whole))

    def _findings_to_save(self) -> Findings:
        found = replace(self.findings, uncertainty=self.uncertainty, all_rows=self.all_rows, tests=self.tests)
        if too_wide(self._context.training.rows):
            return found
        stated = self.stated_fit
        return replace(
            found, averages=stated.averages, predicting=stated.predicting, freedoms=freedoms_to_save(stated)
        )


def fit(X: Any, y: Any, sample_weight: Any, settings: Settings) -> LinearModel:
    censored = isinstance(settings.loss, Censored) or has_limits(y)
    settings = replace(settings, codes="never") if censored else settings
    with ExitStack() as held:
        if isinstance(X, np.ndarray) and X.ndim == 2 and not settings.formula:
            held.enter_context(threads_for(X.shape))
        data = prepare(X, y, sample_weight, settings)
        held.enter_context(threads_of(data.rows))  # Only now is the width of categories and terms known.
        train = partial(with_censoring, train=trained) if censored else trained
        if data.encoding and data.encoding.coded:
            data, training = with_levels(data, settings, partial(trained, settings=settings))
        else:
            training = train(data, settings)
        return LinearModel.of(data, training)


def trained(data: Prepared, settings: Settings) -> Training:
    rows = data.weighted
    count, slopes = rows.shape[0], rows.shape[1] - settings.fit_intercept
    if not is_too_wide(rows) and (min(count, slopes) if isinstance(rows, Rows) else slopes) > LARGEST_SYSTEM:
        raise ValueError(
            f"X has {count:,} rows and {slopes:,} columns, counting each level. "
            f"The limit is {LARGEST_SYSTEM:,} columns, or that many rows in memory; a sparse matrix has none."
        )
    with threads_of(rows):
        return Training.of(
            data, rows, replace(settings, blocks=data.blocks, origin=data.origin.y, gaps=data.gaps)
        )
