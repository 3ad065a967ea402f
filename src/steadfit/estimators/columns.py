"""The columns of `column_names_`: with those that were left out, and without those for a gap's effect."""

from dataclasses import replace
from typing import Any

import numpy as np

from steadfit.arrays import Floats
from steadfit.inference.results import Noise, Uncertainty
from steadfit.inference.suspects import Suspects
from steadfit.model.fitted import FittedModel


class ShownColumns:
    """Translates results from the columns of the matrix."""

    def __init__(self, model: FittedModel) -> None:
        self.model, encoding = model, model.encoding
        self.gaps = encoding.effects if encoding else []
        self.places = np.arange(len(model.origin.x) - len(self.gaps))
        """Where each of the matrix's own columns is shown."""
        self.left_out: dict[int, str] = {}
        if encoding and encoding.left_out and not encoding.formula:
            at = 0
            for name in encoding.given:
                if name in encoding.left_out:
                    self.left_out[at] = name
                at += encoding.places[name][0].width if name in encoding.places else 1
            self.places = np.delete(np.arange(len(self.places) + len(self.left_out)), list(self.left_out))
        coded = zip(
            self.places[list(model.origin.offsets)].tolist(), encoding.coded if encoding else (), strict=True
        )
        self.coded = dict(coded)
        """The categories that are held as codes, by their place before `by_level`."""
        self.widths = np.ones(len(self.places) + len(self.left_out), np.intp)
        self.widths[list(self.coded)] = [len(column.levels) for column in self.coded.values()]
        self.starts = self.widths.cumsum() - self.widths

    @property
    def names(self) -> list[str]:
        names = self.model.names[: len(self.places)]
        for at, name in self.left_out.items():
            names.insert(at, name)
        for at in sorted(self.coded, reverse=True):
            names[at : at + 1] = self.coded[at].level_names
        return names

    def by_level(self, shown: Floats, axis: int = -1) -> Floats:
        """With the entry of each coded category repeated for its levels. An intercept may come first."""
        return shown.repeat(
            np.append(np.ones(shown.shape[axis] - len(self.widths), np.intp), self.widths), axis
        )

    def coefficients(self, fitted: Floats) -> Floats:
        shown = self.by_level(self.values(fitted))
        for at, column in self.coded.items():
            shown[..., self.starts[at] : self.starts[at] + self.widths[at]] = column.effects[:-1]
        return shown

    def values(self, fitted: Floats, first: int = 0, axis: int = -1, otherwise: float = 0.0) -> Floats:
        """The columns lie along `axis`, from position `first`."""
        before = np.array(list(self.left_out), np.intp) - np.arange(len(self.left_out))
        return np.insert(
            fitted.take(np.arange(first + len(self.places)), axis), first + before, otherwise, axis
        )

    def uncertainty(self, found: Uncertainty) -> Uncertainty:
        first = int(self.model.origin.intercept)
        covariance = self.values(self.values(found.covariance, first), first, -2)
        freedom = self.values(found.freedom, first, otherwise=1.0)
        return replace(found, centre=self.values(found.centre, first), covariance=covariance, freedom=freedom)

    def noise(self, found: Noise) -> Noise:
        return replace(found, follows=tuple(dict.fromkeys(map(self._position, found.follows))))

    def suspects(self, found: Suspects) -> Suspects:
        def moved(each: Any, position: Any) -> Any:
            return each and replace(each, column=position(each.column))

        listed = tuple(moved(suspect, self._cell_position) for suspect in found.listed)
        return replace(found, listed=listed, resemblance=moved(found.resemblance, self._position))

    def _position(self, column: int | None) -> int | None:
        if column is not None and column >= len(self.places):
            return self._cell_position(self.gaps[column - len(self.places)].column)
        return None if column is None else int(self.starts[self.places[column]])

    def _cell_position(self, column: int | None) -> int | None:
        """Under `terms`, a cell belongs to no one term: it is numbered among the columns of X."""
        encoding = self.model.encoding
        if column is not None and encoding and encoding.formula:
            return list(encoding.given or encoding.inputs).index(encoding.cell_names[column])
        return self._position(column)
