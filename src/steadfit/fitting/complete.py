"""Which rows lack no cell. The table of coefficients rests on them, since a fill can bias any slope."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from steadfit.arrays import Floats
from steadfit.data.rows import Rows, Source, changed
from steadfit.inference.hessian import SAMPLE_ROWS
from steadfit.terms.encoding import Encoding
from steadfit.terms.filling import Gap

# Complete rows are too few if they are under half of all, and under this many for each coefficient.
ROWS_PER_COEFFICIENT = 10


def marker(encoding: Encoding, count: int) -> Callable[[Any], dict[str, Floats]]:
    """From some cells of `count` rows to the field `incomplete` of `Rows`, unless no row can be.

    A column that is mostly empty is not asked for: being empty is then one of its ordinary values.
    """
    gaps = encoding.filling.gaps if encoding.filling else ()
    empty = np.bincount([gap.column for gap in gaps], [gap.count for gap in gaps]) if gaps else np.zeros(0)
    levels = [
        span.stop - 1 for column, span in encoding.places.values() if column.dummies and column.rarely_missing
    ]
    return partial(_marked, encoding, [gap for gap in gaps if 0 < empty[gap.column] <= count / 2], levels)


def _marked(encoding: Encoding, gaps: list[Gap], levels: list[int], cells: Any) -> dict[str, Floats]:
    lacking = [encoding.filling.rows_with(gap, cells) for gap in gaps if encoding.filling]
    lacking += [cells[:, at] == 1 for at in levels]
    return {"incomplete": np.any(lacking, axis=0).astype(float)} if lacking else {}


def needs_filled_rows(data: Source) -> bool:
    if data.sample(1).incomplete is None:
        return False
    (count, width), rows = data.shape, data.sample(SAMPLE_ROWS)
    share = np.sign(_complete(rows).weights).sum() / max(np.sign(rows.weights).sum(), 1.0)
    return bool(share * count < max(min(ROWS_PER_COEFFICIENT * width, count / 2), min(width + 2, count)))


def complete_rows(data: Source) -> Source:
    return data if data.sample(1).incomplete is None else changed(data, _complete)


def _complete(rows: Rows) -> Rows:
    return rows if rows.incomplete is None else rows.reweighted(rows.weights * (1 - rows.incomplete))
