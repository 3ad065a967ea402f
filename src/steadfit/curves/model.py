"""A fitted curve."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from steadfit.arrays import Floats, Mask
from steadfit.curves.evaluation import evaluated
from steadfit.curves.form import Form, form_of
from steadfit.curves.problem import Layout
from steadfit.curves.rows import CurveRows
from steadfit.curves.table import SAVED_LEVELS, CurveErrors, columns
from steadfit.data.checks import is_sparse, matrix
from steadfit.data.dense import DenseDesign
from steadfit.data.rows import Rows
from steadfit.diagnostics.findings import Findings
from steadfit.inference.quality import Quality
from steadfit.inference.results import Counts, Ranges, Unavailable
from steadfit.model.fitted import FittedModel
from steadfit.model.input_columns import encoding_of
from steadfit.settings import check_number
from steadfit.terms.columns import Column
from steadfit.terms.encoding import Encoding

CELLS_AT_ONCE = 4_000_000


def split(encoding: Encoding, form: Form, cells: Floats) -> tuple[Floats, Floats]:
    """The formula's columns, and each row's share in each level of the category."""
    spans = [span for column, span in encoding.places.values() if column.levels]
    x = cells[:, [encoding.places[name][1].start for name in form.columns]]
    return x, cells[:, spans[0]] if spans else np.ones((len(cells), 1))


@dataclass(frozen=True, kw_only=True)
class CurveModel(FittedModel):
    """A fitted curve. The diagnostics that all models share see its linearisation at the `solution`."""

    kind = "curve"

    layout: Layout
    misfit: float = 0.0
    """As in `adequacy.misfit`."""
    flat: tuple[int, ...] = ()
    """The levels that show no curve."""
    saved_errors: CurveErrors | None = field(default=None, repr=False)
    rows: CurveRows | None = field(default=None, repr=False, compare=False)

    def predict(self, X: Any) -> Floats:
        X, step = matrix(X), CELLS_AT_ONCE // len(self.solution.coef)
        X = X.toarray() if is_sparse(X) else X
        return np.concatenate([self._evaluated(X[at : at + step])[0] for at in range(0, len(X) or 1, step)])

    def expand(self, rows: Rows) -> Rows:
        values, jacobian = self._evaluated(rows.design.to_array())
        return Rows(DenseDesign(jacobian), rows.y, rows.weights, values)

    def _evaluated(self, cells: Floats) -> tuple[Floats, Floats]:
        """A row of an unseen level gets the average of the levels' curves."""
        x, members = split(encoding_of(self), self.layout.form, cells)
        rows, level = members.nonzero()
        values, jacobian = evaluated(self.layout.points(x[rows], level), self.solution.coef)
        if (named := self.layout.form.named) and named.dose:
            values[x[rows, 0] < 0] = np.nan
        if len(rows) == len(x):
            return values, jacobian
        shares, firsts = members[rows, level], rows.searchsorted(np.arange(len(x)))
        return np.add.reduceat(values * shares, firsts), np.add.reduceat(jacobian * shares, firsts, axis=1)

    @property
    def category(self) -> Column | None:
        return next((column for column in encoding_of(self).columns if column.levels), None)

    @cached_property
    def terms(self) -> list[str]:
        """A name for each coefficient, such as "ec50" or "ec50:drug=A"."""
        levels = [f":{name}" for name in self.category.level_names] if self.category else [""]
        names = self.layout.form.parameters
        return [name + level for name in names for level in ([""] if name in self.layout.shared else levels)]

    @property
    def errors(self) -> CurveErrors:
        found = self.rows.errors if self.rows else self.saved_errors
        assert found
        return found

    def bounds(self, level: float) -> Floats:
        """Of the coefficients."""
        check_number("level", level, 0.0, 1.0)
        if level not in self._bounds:
            found = partial(self.rows.bounds if self.rows else self.errors.interpolated, level)
            self._bounds[level] = self._opened(found)
        return self._bounds[level]

    def _opened(self, bounds: Callable[[], Floats]) -> Floats:
        return np.where(self._void[:, None], [-np.inf, np.inf], 0.0 if self._void.all() else bounds())

    @cached_property
    def _void(self) -> Mask:
        """The coefficients that belong only to levels without a curve. A straight line has none such."""
        void = np.full(len(self.layout.linear), bool(self.flat) and not self.layout.linear.all())
        if self.flat:
            void[np.delete(self.layout.places, self.flat, axis=0)] = False
        return void

    @cached_property
    def _bounds(self) -> dict[float, Floats]:
        return {}

    def undetermined(self, level: float = 0.95) -> list[str]:
        return [self.terms[at] for at in np.flatnonzero(np.isinf(self.bounds(level)).any(axis=1))]

    def figures(self, level: float) -> dict[str, np.ndarray]:
        """The columns of `coef_table`. Those of all rows need the rows, if some were set aside."""
        found, rows = columns(self.layout, self.errors, self.bounds(level)), self.rows
        whole = np.array([found[name] for name in ("estimate", "low", "high")])
        if self.counts.suspects and self.counts.set_aside:
            whole[:] = np.nan
            if rows and not rows.loss_errors:
                errors = CurveErrors.of(rows.all_rows, rows.settings.classical)
                bounds = self._opened(partial(errors.profiled, rows.all_rows, level))
                whole = self.layout.natural(np.vstack([errors.coef, bounds.T]))
        # Otherwise flat curves, whose EC50 is noise, would lead a list of compounds sorted by it.
        meaningless = self._void & ~self.layout.linear
        found["estimate"] = np.where(meaningless, np.nan, found["estimate"])
        whole[0, meaningless] = np.nan
        more = dict(zip(("all_rows", "all_rows_low", "all_rows_high"), whole, strict=True))
        return {"term": np.array(self.terms, object), **found, **more}

    @property
    def scale(self) -> float:
        return (self.rows or self.findings).scale

    @property
    def counts(self) -> Counts:
        return (self.rows or self.findings).counts

    @property
    def quality(self) -> Quality | Unavailable:
        return (self.rows or self.findings).quality

    @property
    def total_noise(self) -> Unavailable:
        return Unavailable("The total of a stated curve has no interval.")

    @property
    def ranges(self) -> Ranges:
        return self.findings.ranges

    def _diagnose(self) -> Findings:
        assert self.rows
        return self.rows.findings(self.predict, encoding_of(self).places)

    def checked_sizes(self) -> dict[str, int | None]:
        """Of a model from a file. The compiled loops trust their indices, so its parts must agree."""
        form, levels = self.layout.form, len(self.category.levels) if self.category else 1
        numbers = tuple(column.name for column in encoding_of(self).columns if not column.levels)
        if (
            form != form_of(form.curve, numbers, form.fixed)
            or self.layout.levels != levels
            or not {*self.flat} <= {*range(levels)}
        ):
            raise ValueError("its curve does not fit its columns")
        return {"design": len(self.layout.logged), "saved_levels": len(SAVED_LEVELS), "sides": 2}

    def bare(self) -> Self:
        return replace(super().bare(), rows=None)

    def for_saving(self) -> Self:
        bounds = np.array([self.bounds(level) for level in SAVED_LEVELS.tolist()])
        return replace(super().for_saving(), saved_errors=replace(self.errors, bounds=bounds))
