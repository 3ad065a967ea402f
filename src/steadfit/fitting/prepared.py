"""The caller's data as centred rows, however they are stored."""

from functools import partial
from typing import Any

import numpy as np

from steadfit.data.checks import are_whole, is_dask, matrix, targets_and_weights
from steadfit.data.circumstances import Target, check_groups, row_fields
from steadfit.data.lazy import taken
from steadfit.fitting.complete import marker
from steadfit.fitting.inputs import Labelled, Origin, Prepared, beside_blocks
from steadfit.fitting.scan import Counted, sampled
from steadfit.fitting.settings import Settings
from steadfit.links import Identity
from steadfit.terms.encoding import Encoding


def prepare(X: Any, y: Any, sample_weight: Any, settings: Settings, as_given: bool = False) -> Prepared:
    """X is an array, a sparse matrix, named columns, a Dask collection, or partitions with their own y.
    y may be a `Target`.

    `as_given` is scikit-learn's convention: weights are not rescaled, and every cell is a number.
    """
    if is_dask(X):
        X = Counted.of(X, y, sample_weight, settings)
    if isinstance(X, Counted):
        return sampled(X, settings, as_given)
    policy = None if as_given else settings.filling
    fill = policy is not None
    if not isinstance(X, Labelled):
        X = matrix(X, gaps=fill or settings.formula is not None)
    count = len(next(iter(X.columns.values()))) if isinstance(X, Labelled) else X.shape[0]
    target = Target.of(y)
    y, weights = targets_and_weights(target.y, sample_weight, count)
    fields, used = row_fields(target.circumstances, count), slice(None) if weights.all() else weights > 0
    if sample_weight is not None and not as_given:
        weights = weights / settings.weight_unit(float(weights[used].mean()), are_whole(weights))
    settings.check_target(y, weights)
    check_groups(fields["group"][used] if "group" in fields else None)
    identifiers, table = {}, X.columns if isinstance(X, Labelled) else {}
    if isinstance(X, Labelled):
        encoding = settings.with_codes(X.encoding, int(np.count_nonzero(weights)))
        cells = encoding.cells(table, gaps=fill)
        identifiers = {name: X.columns[name][used] for name in encoding.left_out if name in X.columns}
    else:
        encoding = Encoding.of_array(X.shape[1], settings.formula)
        cells = encoding.cells(X, gaps=fill) if settings.formula else X
    encoding = encoding.trained(cells, y, weights, policy, settings.fit_intercept)
    if encoding.changes_cells:
        cells = cells.copy() if cells is X else cells  # They are kept, and the caller may write to X.
    X = encoding.expanded(encoding.filled(cells)) if encoding.changes_cells else cells
    fields |= marker(encoding, int(np.count_nonzero(weights)))(cells)
    origin = Origin.of(X, y, weights, settings.fit_intercept, isinstance(settings.link, Identity))
    rows = beside_blocks(origin.rows(X, y, weights, **fields), encoding, table, cells)
    cells_at = cells.__getitem__ if encoding.changes_cells else None
    kept = encoding if encoding.columns or fill else None
    own = {name: np.array(table[name]) for name in encoding.inputs} if cells_at and encoding.coded else None
    table_at = partial(taken, own) if own else None
    return Prepared(origin, rows, rows.with_weight(), kept, encoding.blocks, cells_at, identifiers, table_at)
