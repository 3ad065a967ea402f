"""The level against which a category's coefficients are stated."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from steadfit.arrays import Floats
from steadfit.contrasts.stated import choices, position_of
from steadfit.data.kinds import Columns, label_of
from steadfit.inference.covariance import PlainFit
from steadfit.terms.columns import MISSING, level_weights
from steadfit.terms.encoding import Encoding


def with_references(encoding: Encoding, reference: Any, argument: str = "reference") -> Encoding:
    """`reference` is as for `located`."""
    columns = {column.name: column for column in encoding.columns}
    for name, level in located(encoding, reference, argument).items():
        if columns[name].coded:
            raise ValueError(f"{argument}: {name} is held as codes, always against its commonest level.")
        columns[name] = replace(columns[name], base=columns[name].levels.index(level))
    return replace(encoding, columns=tuple(columns.values()))


def located(encoding: Encoding, reference: Any, argument: str) -> dict[str, str]:
    """Each column's level, from a mapping, or from "column=level" and levels that only one column has."""
    categories, found = {column.name: column for column in encoding.columns if column.levels}, {}
    if not categories:
        raise ValueError(f"{argument}: the fit has no category. A column of numbers must be declared one.")
    if not isinstance(reference, Mapping):
        listed = reference if isinstance(reference, list | tuple) else [reference]
        reference = dict(_with_column(encoding, label_of(each) or "", argument) for each in listed)
    for name, level in reference.items():
        if (column := categories.get(str(name))) is None:
            raise ValueError(f"{argument}: the fit has no category {name!r}. {choices(categories)}")
        found[column.name] = column.levels[position_of(level, column.levels, name, argument)]
    return found


def commonest_levels(columns: Columns) -> dict[str, str]:
    """Of a whole table, so that fits to its parts can share them."""
    counts = {name: level_weights(cells, None) for name, cells in columns.items() if cells.dtype == object}
    return {
        name: min(found, key=lambda each: (each == MISSING, -found[each], each))
        for name, found in counts.items()
    }


def with_references_held(encoding: Encoding, references: Mapping[str, str]) -> Encoding:
    """With those of the references that its categories have."""
    held = {c.name: references[c.name] for c in encoding.columns if references.get(c.name) in c.levels}
    return with_references(encoding, held) if held else encoding


def _with_column(encoding: Encoding, text: str, argument: str) -> tuple[str, str]:
    categories = [column for column in encoding.columns if column.levels]
    owners = [column.name for column in categories if text in column.levels]
    if len(owners) > 1:
        raise ValueError(f"{argument}: several columns have a level {text!r}; write {owners[0]}={text}.")
    if named := [each.name for each in categories if text.startswith(f"{each.name}=") and not owners]:
        return named[0], text[len(named[0]) + 1 :]
    if owners or len(categories) == 1:
        return (owners or [categories[0].name])[0], text
    known = choices(name for column in categories for name in column.level_names)
    raise ValueError(f"{argument}: the fit has no level {text!r}. {known}")


def with_base_levels(restating: Floats, encoding: Encoding, fit: PlainFit) -> Floats:
    """A product that lacks its main effect may add up to other columns, as `treated:year` to the states'.

    Its coefficient at the reference level is then set to zero, by a change that alters no fitted value.
    """
    first, layout = len(restating) - len(encoding.names), encoding.layout
    null = fit.null_space
    null = null[:, null.any(axis=0) & (fit.gram.diagonal() > 0)]
    for term, span in layout.spans.items() if null.size else ():
        columns = [encoding.places[factor.column][0] for factor in term]
        if len(term) < 2 or any(factor.bent for factor in term):
            continue
        places, matches = np.indices([column.width for column in columns]), 0
        for axis, column in enumerate(columns):
            if column.dummies and term[:axis] + term[axis + 1 :] not in layout.spans:
                matches = matches + (places[axis].ravel() == column.reference)
        for at in np.argsort(np.negative(matches), kind="stable")[: np.count_nonzero(matches)].tolist():
            row = first + span.start + at
            if not fit.identified(restating[[row]])[0]:
                moves = restating @ null
                shares = moves @ moves[row] / (moves[row] @ moves[row] or 1.0)
                shares = np.where(np.abs(shares - shares.round()) < 1e-9, shares.round(), shares)
                based = restating - np.outer(shares, restating[row])
                if fit.identified(based).sum() > fit.identified(restating).sum() + 1:
                    restating = based
    return restating
