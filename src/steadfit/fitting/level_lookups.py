"""From the fitted coefficients of coded levels to the tables in which a model looks them up."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from steadfit.arrays import Floats, Indices
from steadfit.data.coded import CodedDesign
from steadfit.data.kinds import Columns
from steadfit.fitting.inputs import Prepared
from steadfit.fitting.level_effects import LevelFit
from steadfit.terms.coded import ByLevel
from steadfit.terms.encoding import Encoding


def with_tables(
    data: Prepared, design: CodedDesign, coefs: list[Floats], fit: LevelFit, central: int, stated: bool
) -> tuple[Prepared, list[Floats]]:
    """With the effects in the encoding; and the coefficients, with average ones for an unseen level."""
    assert data.encoding
    stacked, learnt, summed = np.array(coefs), {}, []
    uses = ByLevel(data.encoding).uses
    for column, block, span, own in zip(data.encoding.coded, design.blocks, design.spans, uses, strict=True):
        effects = stacked[:, span].reshape(len(coefs), block.size, -1)
        effects[:, -1] = np.array(column.shares) @ effects[:, :-1]
        stacked[:, span] = effects.reshape(len(coefs), -1)
        curvatures = fit.curvatures[span].reshape(block.size, -1)
        told = (fit.sums.normal.squares[span] > 0).reshape(block.size, -1) if stated else curvatures > 0
        variances = np.where(
            told, fit.variance / np.where(told, curvatures, 1.0), effects[central].var(axis=0)
        )
        lookups = np.zeros_like(column.lookups)
        lookups[: len(coefs) * block.depth] = effects.transpose(0, 2, 1).reshape(-1, block.size)
        learnt[column.name] = replace(column, effects=lookups.ravel(), variances=variances.T.ravel())
        summed.append([own[at * block.depth :].diagonal() for at in range(len(coefs))])
    encoding = replace(
        data.encoding, columns=tuple(learnt.get(each.name, each) for each in data.encoding.columns)
    )
    x = data.origin.x.copy()
    for column, own in zip(encoding.coded, uses, strict=True):
        x[own[:, 0]] = column.lookups[:, -1]
    origin = replace(
        data.origin,
        x=x,
        offsets=tuple(np.concatenate([own.ravel() for own in uses]).tolist()),
        summed=tuple(tuple(np.concatenate(each).tolist()) for each in zip(*summed, strict=True)),
        central=central,
    )
    cells_at = data.table_at and partial(_cells_at, encoding, data.table_at)
    return replace(data, encoding=encoding, origin=origin, cells_at=cells_at), list(stacked)


def _cells_at(encoding: Encoding, table_at: Callable[[Indices], Columns], rows: Indices) -> Floats:
    return encoding.cells(table_at(rows))
