"""A linear fit as its table states it: the coefficients, their covariance, and rows to multiply them by."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np

from steadfit.arrays import Floats, Mask
from steadfit.data.checks import is_sparse
from steadfit.data.kinds import label_of, spelling_key
from steadfit.diagnostics.findings import available
from steadfit.fitting.training import Training
from steadfit.inference.covariance import PlainFit
from steadfit.inference.levels import AbsorbedFit
from steadfit.inference.results import Averages, Ranges, Unavailable, Uncertainty
from steadfit.linalg import symmetrised
from steadfit.links import Link
from steadfit.solvers.levels import is_told
from steadfit.terms.columns import Column
from steadfit.terms.encoding import Encoding
from steadfit.terms.formula import Factor, Term
from steadfit.terms.layout import TermLayout, consecutive

MOST_NAMED = 40


@dataclass(frozen=True)
class HeldRows:
    """The unpenalised fit behind the table of coefficients, while its rows are in memory."""

    fit: PlainFit
    restating: Floats
    offset: Floats
    """The stated coefficients are restating·coef + offset."""
    inflation: float
    """The factor by which variances grow to allow for imputed cells."""
    training: Training

    def suspects(self) -> Floats:
        """The design's rows that were set aside."""
        rows, sound = self.training.sample(self.training.rows.shape[0])
        gone = ~sound & (rows.weights > 0) & self.training.table_omits_suspects
        return rows.design.to_array()[gone]

    def uncertainty(self, contrasts: Floats, offset: Floats | float = 0.0) -> Uncertainty:
        """Of contrasts of the design's coefficients."""
        found = available(self.fit.uncertainty(contrasts, offset))
        return replace(found, covariance=found.covariance * self.inflation)

    def predicting(self, stated: Floats) -> Uncertainty:
        """The uncertainty of predictions. A coefficient that the fit does not identify takes the predicting
        model's value, from `stated`."""
        fit, of_kept = self.fit, self.restating[:, self.fit.kept]
        found = restated(self.uncertainty(fit.folding), of_kept)
        centre = found.centre + stated - of_kept @ fit.folding @ self.training.estimate.coef
        return replace(
            found, centre=centre, unseen_change=_exact_product(self.restating, fit.unseen_change, 1e-6)
        )


@dataclass(frozen=True)
class StatedFit:
    """The fit from which tests and comparisons are made. Of several quantiles, that nearest the median."""

    encoding: Encoding
    """With a name for each column, even of an array."""
    intercepts: int
    link: Link
    coef: Floats
    """Those of the model that predicts. The table's estimates are in `known`."""
    known: Uncertainty | Unavailable
    averages: Averages
    ranges: Ranges
    held: HeldRows | None
    freedoms: Mapping[str, float]
    """From `freedoms_to_save`, once the rows are gone."""
    saved_predicting: Uncertainty | None

    @cached_property
    def layout(self) -> TermLayout:
        """Stated coefficients belong to products of the numbers as given, not centred."""
        terms = self.encoding.layout.terms
        return TermLayout(
            tuple(tuple(replace(f, centre=0.0) for f in t) for t in terms), self.encoding.places
        )

    def span(self, term: Term) -> slice:
        """Among the coefficients."""
        own = self.layout.spans[term]
        return slice(own.start + self.intercepts, own.stop + self.intercepts)

    def column(self, name: Any, argument: str = "column") -> Column:
        if (place := self.encoding.places.get(str(name))) is None:
            raise ValueError(f"{argument}: the fit has no column {name!r}. {choices(self.encoding.places)}")
        return place[0]

    def rows(self, filled: Any) -> Floats:
        """From filled cells to the rows that multiply the coefficients."""
        filled = filled.toarray() if is_sparse(filled) else filled
        X = self.layout.matrix(filled, len(self.encoding.effects), 0) if self.encoding.formula else filled
        return np.column_stack([np.ones((len(X), self.intercepts)), X])

    @cached_property
    def factor_means(self) -> dict[Factor, Floats]:
        return self._by_factor(self.averages.means)

    @cached_property
    def _factor_slopes(self) -> dict[Factor, Floats]:
        """The means of their derivatives."""
        averages = self.averages
        return self._by_factor(averages.slopes if len(averages.slopes) else np.ones(len(averages.means)))

    def _by_factor(self, values: Floats) -> dict[Factor, Floats]:
        factors = factors_of(self.encoding)
        spans = consecutive([(each.spline or self.column(each.column)).width for each in factors])
        if len(self.averages.means) != spans[-1].stop + len(self.encoding.effects):
            raise ValueError("The model is damaged: its averages do not fit its columns.")
        return {factor: values[span] for factor, span in zip(factors, spans, strict=True)}

    @property
    def gap_means(self) -> Floats:
        return self.averages.means[len(self.averages.means) - len(self.encoding.effects) :]

    def average_row(self, fixed: Mapping[str, float], along: str | None = None) -> Floats:
        """With some columns fixed at a value or a level's position; or that row's mean slope `along` one.

        The columns of a product are averaged each on its own, as under emmeans' outer weights.
        """
        values, slopes = dict(self.factor_means), self._factor_slopes
        for factor in (each for each in values if each.column in fixed):
            column, at = self.column(factor.column), fixed[factor.column]
            if column.levels:
                values[factor] = np.eye(1, column.width, int(at))[0]
            else:
                values[factor] = factor_columns(factor, np.array([[at]]))[0]
        parts = [np.full(self.intercepts, float(along is None))]
        for term in self.layout.terms:
            block = _product(values[factor] for factor in term) * (along is None)
            for changed in (factor for factor in term if factor.column == along):  # The product rule.
                block = block + _product((slopes if f is changed else values)[f] for f in term)
            parts.append(block)
        gaps = [
            along is None and self.encoding.cell_names[g.column] not in fixed for g in self.encoding.effects
        ]
        return np.concatenate([*parts, self.gap_means * gaps])

    def level_rows(self, column: Column, values: Iterable[float], fixed: Mapping[str, float]) -> Floats:
        """The average row at each of these. A category held as codes appends a 0/1 column for each level."""
        if not column.coded:
            return np.array([self.average_row({column.name: at, **fixed}) for at in values])
        marks = np.equal.outer(list(values), np.arange(len(column.levels)))
        return np.hstack([np.tile(self.average_row(fixed) * ~self._coded, (len(marks), 1)), marks])

    @property
    def baseline(self) -> float:
        return float(self.average_row({}) @ self.coef)

    def uncertainty(self, contrasts: Floats) -> Uncertainty:
        """Of these contrasts of the stated coefficients. Those that the rows do not identify are NaN."""
        known = available(self.known)
        contrasts, shares = np.hsplit(contrasts, [len(self.coef)])  # As from `level_rows`.
        if (held := self.held) and isinstance(held.fit, AbsorbedFit) and shares.size:
            dense = contrasts @ held.restating * ~self._coded
            found = held.fit.across_levels(dense, shares, contrasts @ held.offset)
            return replace(found, covariance=found.covariance * held.inflation)
        if known.averaged and self.averages_levels(contrasts):
            return replace(restated(known.averaged, contrasts * ~self._coded), errors=known.errors)
        if held and not self.serial:
            found = held.uncertainty(_exact_product(contrasts, held.restating), contrasts @ held.offset)
        else:
            found = self._without_rows(known, contrasts)
        if not self.predicting or self.predicting.unseen_change is None:
            return found
        return found.only_where(is_told(contrasts, self.predicting.unseen_change))

    def _without_rows(self, known: Uncertainty, contrasts: Floats) -> Uncertainty:
        found = restated(known, contrasts)
        if not self.predicting:
            return found
        whole = replace(restated(self.predicting, contrasts), errors=known.errors)
        # Coefficients that are not identified may still add up to a contrast that is.
        if np.isnan(found.centre).any() and self.predicting.unseen_change is not None:
            return whole
        if self.serial and contrasts[:, : self.intercepts].any():
            return replace(found, covariance=whole.covariance + 0 * found.covariance)
        return found

    def averages_levels(self, contrasts: Floats) -> bool:
        """Whether these involve the average over the levels of a category that is held as codes."""
        return bool(
            self.encoding.coded and (contrasts[:, self._coded].any() or contrasts[:, : self.intercepts].any())
        )

    @cached_property
    def _coded(self) -> Mask:
        found = np.zeros(len(self.coef), bool)
        for column in self.encoding.coded:
            found[self.intercepts + self.layout.coded_columns(column.name)] = True
        return found

    @property
    def serial(self) -> bool:
        return isinstance(self.known, Uncertainty) and self.known.errors == "Newey-West"

    @cached_property
    def predicting(self) -> Uncertainty | None:
        """The covariance for predictions, where the table's will not do; otherwise None.

        The table's has gaps at coefficients that are not identified. Under serial correlation it is
        prewhitened one coefficient at a time, so the errors of an intercept far from the data would not
        cancel the slopes'.
        """
        if not (self.held and isinstance(self.known, Uncertainty)):
            return self.saved_predicting
        # The variance of a row's own level is added later, in place of the reference level's.
        if self.encoding.coded:
            found, about = self.known.averaged, np.eye(len(self.coef)) * ~self._coded
            if self.serial or not found or np.isnan((found.centre + found.freedom)[~self._coded]).any():
                about[: self.intercepts] -= self.average_row({}) * ~self._coded
                found = self.held.predicting(self.coef)
            return replace(restated(found, about), centre=self.coef, unseen_change=None)
        return self.held.predicting(self.coef) if self.serial or np.isnan(self.known.centre).any() else None


def _product(factors: Iterable[Floats]) -> Floats:
    return reduce(lambda left, right: np.outer(left, right).ravel(), factors)


def _exact_product(left: Floats, right: Floats, rounding: float = 1e-11) -> Floats:
    """With zeros where terms cancel. What rounding leaves of one would make a contrast look unidentified."""
    product = left @ right
    return product * (np.abs(product) > rounding * (np.abs(left) @ np.abs(right)))


def restated(known: Uncertainty, contrasts: Floats) -> Uncertainty:
    """Without the rows, each contrast has the fewest degrees of freedom of the coefficients in it."""
    involved = (contrasts != 0) & (known.covariance.diagonal(0, -2, -1) != 0)[..., None, :]
    found = replace(
        known,
        centre=np.nan_to_num(known.centre) @ contrasts.T,
        covariance=symmetrised(contrasts @ np.nan_to_num(known.covariance) @ contrasts.T),
        freedom=np.where(involved, known.freedom[..., None, :], np.inf).min(axis=-1),
    )
    return found.only_where(~(involved & np.isnan(known.centre)[..., None, :]).any(axis=-1))


def factors_of(encoding: Encoding) -> list[Factor]:
    return list(dict.fromkeys(factor for term in encoding.layout.terms for factor in term))


def factor_columns(factor: Factor, cells: Floats) -> Floats:
    """From the cells of its input column."""
    if factor.plain:
        return cells
    values = factor.along(cells[:, 0])
    return factor.spline.columns(values).T if factor.spline else values[:, None]


def term_name(term: Term) -> str:
    return ":".join(factor.name for factor in term)


def position_of(level: Any, labels: Iterable[str], column: str, argument: str) -> int:
    """However the level is spelled, as in `predict`."""
    labels, label = list(labels), label_of(level) or ""
    keys = [spelling_key(each) for each in labels]
    if label not in labels and spelling_key(label) not in keys:
        raise ValueError(f"{argument}: {column} has no level {level!r}. {choices(labels)}")
    return labels.index(label) if label in labels else keys.index(spelling_key(label))


def choices(names: Iterable[str]) -> str:
    shown = list(map(repr, names))
    more = f" and {len(shown) - MOST_NAMED:,} more" if shown[MOST_NAMED:] else ""
    return f"It has {', '.join(shown[:MOST_NAMED])}{more}."
