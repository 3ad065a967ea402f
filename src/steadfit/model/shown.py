"""Results by the columns that the user knows, and the table of coefficients in that order."""

from dataclasses import replace
from typing import Any

import numpy as np

from steadfit.inference.results import Noise
from steadfit.inference.suspects import Suspects
from steadfit.model.fitted import FittedModel
from steadfit.model.input_columns import encoding_of, given_names
from steadfit.terms.coded import ByLevel


class ShownColumns:
    """Translates results from the columns of the matrix to those of `column_names_`.

    These include the columns that were left out and each level of a coded category, but no gap's own column.
    """

    def __init__(self, model: FittedModel) -> None:
        self.model, self.encoding = model, (encoding := encoding_of(model))
        self.own = len(model.origin.x) - len(encoding.effects)
        self.left_out: dict[int, str] = {}
        at = 0
        for name in encoding.given if encoding.left_out and not encoding.formula else ():
            if name in encoding.left_out:
                self.left_out[at] = name
            at += len(encoding.places[name][0].levels) or 1 if name in encoding.places else 1
        self.by_level = ByLevel(encoding)
        columns = self.by_level.columns if encoding.coded else np.arange(len(model.origin.x))
        self.count = len(columns)
        self.rows = np.arange(self.count - len(encoding.effects))
        """For each shown column, its row of the table after the intercept, or −1."""
        if self.left_out:
            self.rows = np.insert(self.rows, list(self.left_out) - np.arange(len(self.left_out)), -1)
        self.sources = np.where(self.rows < 0, -1, columns[self.rows])
        """And its column of the matrix."""

    @property
    def names(self) -> list[str]:
        names = self.values(
            np.array(self.by_level.names if self.encoding.coded else self.model.names, object)
        )
        names[list(self.left_out)] = list(self.left_out.values())
        return names.tolist()

    def values(self, table: np.ndarray, axis: int = -1, otherwise: float = 0.0) -> np.ndarray:
        """The table's rows lie along `axis`, perhaps after an intercept. Columns left out get `otherwise`."""
        first = table.shape[axis] - self.count
        shown = table.take(np.append(np.arange(first), first + self.rows), axis)
        shown.swapaxes(axis, 0)[first:][list(self.left_out)] = otherwise
        return shown

    def noise(self, found: Noise) -> Noise:
        return replace(found, follows=tuple(dict.fromkeys(map(self._position, found.follows))))

    def suspects(self, found: Suspects) -> Suspects:
        listed = tuple(replace(each, column=self._cell_position(each.column)) for each in found.listed)
        if alike := found.resemblance:
            alike = replace(alike, column=self._position(alike.column))
        column = found.goes_with and (int(self._position(found.goes_with[0]) or 0), found.goes_with[1])
        return replace(found, listed=listed, resemblance=alike, goes_with=column)

    def _position(self, column: int | None) -> int | None:
        if column is not None and column >= self.own:
            return self._cell_position(self.encoding.effects[column - self.own].column)
        return None if column is None else int(np.argmax(self.sources == column))

    def _cell_position(self, column: int | None) -> int | None:
        """Under `terms`, a cell belongs to no one term: it is numbered among the columns of X."""
        if column is not None and self.encoding.formula:
            return given_names(self.model).index(self.encoding.cell_names[column])
        return self._position(column)


def coefficient_table(model: Any, level: float) -> dict[str, np.ndarray]:
    """The columns of `coef_table`, for a linear model or a stated curve."""
    if not model.is_linear:
        return model.figures(level)
    shown = ShownColumns(model)
    terms, coef = ["intercept"] * model.origin.intercept + shown.names, shown.values(model.table_coef)
    columns = {"level": np.repeat(model.loss.levels, len(terms))} if coef.ndim == 2 else {}
    columns["term"] = np.resize(np.array(terms, object), coef.size)
    for name, values in (model.figures(level) | model.all_rows_figures(level)).items():
        figure = shown.values(values, otherwise=np.nan if name in ("p_value", "df") else 0.0)
        if name in ("estimate", "coef"):
            figure = np.where(shown.values(np.isnan(values)) | (name == "coef"), coef, figure)
        columns[name] = figure.ravel()
    return columns
