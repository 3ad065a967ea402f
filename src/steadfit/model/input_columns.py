"""A fitted model's input columns, alike for a frame, an array and a model that keeps no encoding."""

from collections.abc import Sequence
from typing import Any

from steadfit.data.checks import matrix
from steadfit.model.fitted import FittedModel
from steadfit.terms.columns import Column
from steadfit.terms.encoding import Encoding, with_named_columns

_UNCHANGED = Encoding(())


def encoding_of(model: FittedModel) -> Encoding:
    return model.encoding or _UNCHANGED


def named_encoding(model: FittedModel) -> Encoding:
    """With a name for each column, even if the model was fitted to an array."""
    return with_named_columns(model.encoding, len(model.origin.x))


def filled_cells(model: FittedModel, given: Any) -> Any:
    return model.encoding.filled_cells(given) if model.encoding else matrix(given)


def input_names(model: FittedModel) -> Sequence[str]:
    """The columns that the fit uses."""
    return model.encoding.inputs if model.encoding else model.names


def given_names(model: FittedModel) -> Sequence[str]:
    """All the columns of the caller's X."""
    return encoding_of(model).given or input_names(model)


def column_named(model: FittedModel, name: str) -> Column:
    """Any name but that of a frame's column stands for plain numbers."""
    place = encoding_of(model).places.get(name)
    return place[0] if place else Column(name, "number")
